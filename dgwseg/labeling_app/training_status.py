"""The status file through which the training process reports to the window, and to its own successors."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from dgwseg.storage.files import write_json

TRAINING_DIRECTORY = ".training"
STATUS_PATH = f"{TRAINING_DIRECTORY}/state.json"
"""Relative to the project's directory."""
MIN_TRAINING_GRITS = 10


@dataclass(frozen=True, kw_only=True)
class BackgroundTrainingStatus:
    grit_count: int | None = None
    """The number of grits that the latest model was trained on. None before the first round has finished."""
    draft_directory: str | None = None
    """The run of the latest model, relative to the project, if that model was too short to replace `model/`."""
    is_published_model_short: bool = False
    """Whether `model/` comes from a short round, since no full-length round has finished yet."""
    progress: float | None = None
    """The completed fraction of the current round. None between rounds."""
    error: str | None = None


def write_status(project_directory: Path, status: BackgroundTrainingStatus) -> None:
    write_json(project_directory / STATUS_PATH, asdict(status))


def read_status(project_directory: Path) -> BackgroundTrainingStatus:
    """Return the latest status, or the default one if no round has started."""
    try:
        return BackgroundTrainingStatus(**json.loads((project_directory / STATUS_PATH).read_bytes()))
    except FileNotFoundError:
        return BackgroundTrainingStatus()
