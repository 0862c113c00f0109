"""Format 2 (release 0.2.0). Its prediction records are those of format 1."""

from collections.abc import Iterator
from pathlib import Path

from dgwseg.storage.job import read_job_record, read_training_record

VERSION = 2
NETWORK_DEFAULTS = {"predict_diameter": False}
"""The values of the network settings that model cards of formats 1 and 2 lack."""
WHEEL_LEVEL = 2
"""The directory level that named the wheel. There was no setting for it."""
SEARCH_SPACE = {
    "lr": "tag(log, interval(1e-3, 1.6e-2))",
    "encoder_lr_share": "tag(log, interval(0.005, 0.15))",
    "magnify": "0.75, 1.0, 1.4",
    "network.frozen_stages": "2, 3, 4",
    "augment.zoom": "0.5, 1.0, 1.5",
    "augment.lighting": "0.5, 1.0, 2.0",
}
"""The default search space, as Hydra override expressions."""
SEARCH_BUDGET = {"trials": 30, "epochs": 18, "finalists": 3}
"""The defaults of these `search` keys."""
QUICK_EPOCHS = 10
CHECKSUM_DIRECTORY = ".written"
"""Mirrors the output directory. Each file lists the checksums of the versions that dgwseg wrote at that path."""


def is_format_2_or_earlier(directory: Path) -> bool:
    """Return whether the output directory was started in format 1 or 2, even if it has been migrated since.

    These formats read no directory level below the second, and did not link the versions of one image.
    """
    job = read_job_record(directory)
    return bool(job) and job.get("first_format", job["format_version"]) <= VERSION


def read_epochs(directory: Path) -> int:
    """Return the epoch count that a run, cross-validation or sweep was started with, or 0 for another job."""
    return read_training_record(directory)["settings"].get("epochs", 0)


def iter_checksums(directory: Path) -> Iterator[tuple[str, str]]:
    """Yield the relative path and the checksum of every version of a file that dgwseg wrote."""
    root = directory / CHECKSUM_DIRECTORY
    for path in sorted(root.rglob("[!.]*")):
        if path.is_file():
            for checksum in path.read_text(encoding="ascii", errors="replace").split():
                yield path.relative_to(root).as_posix(), checksum
