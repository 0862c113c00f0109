"""The files of Segment Anything 2.1. This module does not import torch."""

from pathlib import Path

from dgwseg.exceptions import InputError
from dgwseg.models.hub import fetch_hub_file

SAM_REPOSITORY = "facebook/sam2.1-hiera-tiny"
SAM_WEIGHTS_FILENAME = "model.safetensors"
SAM_FILENAMES = ("config.json", SAM_WEIGHTS_FILENAME)
MANUAL_DOWNLOAD_HINT = (
    f"On a computer with internet access, download {' and '.join(SAM_FILENAMES)} from huggingface.co/{SAM_REPOSITORY} "
    "into a directory. Copy it to this computer, and set sam_weights=DIRECTORY."
)
LOAD_ERROR_MESSAGE = f"The model that outlines a grit from a click could not be loaded. {MANUAL_DOWNLOAD_HINT}"


def find_sam_directory(weights_directory: str | Path | None) -> Path:
    """Return `weights_directory`, or else the Hub cache's directory, after checking that it has the model's files."""
    if weights_directory:
        directory = Path(weights_directory)
    else:
        try:
            paths = [fetch_hub_file(SAM_REPOSITORY, filename, "the outlining model") for filename in SAM_FILENAMES]
        except Exception as error:  # the Hub client propagates the errors of many libraries
            raise InputError(LOAD_ERROR_MESSAGE) from error
        directory = paths[-1].parent
    if not all((directory / filename).is_file() for filename in SAM_FILENAMES):
        raise InputError(LOAD_ERROR_MESSAGE)
    return directory
