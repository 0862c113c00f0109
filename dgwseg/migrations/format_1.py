"""Format 1 (release 0.1.0), whose output directories list neither their outputs nor the checksums of most files."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dgwseg.exceptions import translate_read_errors
from dgwseg.storage.job import read_training_record
from dgwseg.storage.manifest import compute_file_checksum

VERSION = 1
RECORD_DIRECTORY = ".done"
"""Holds one JSON record for each predicted image."""
IMAGE_DIRECTORIES = {
    "dgwseg-predict": ("masks", "previews", "probabilities", "geojson", "rois"),
    "dgwseg-train": ("figures",),
}
"""The outputs of each command that hold images."""
TIMESTAMP_TOLERANCE_SECONDS = 2
DEMO_IMAGE_COUNT = 120
SEARCH_SPACE = {
    "lr": "tag(log, interval(2e-4, 4e-2))",
    "encoder_lr_share": "tag(log, interval(0.003, 0.3))",
    "batch_size": "2, 4, 8",
    "augment.zoom": "0.5, 1.0, 1.5",
    "augment.lighting": "0.5, 1.0, 2.0",
}
"""The default search space, as Hydra override expressions."""
FOLD_SEED = 0
NETWORK_DEFAULTS = {"last_stage_blocks": None}
"""The values of the network settings that model cards of format 1 lack."""
TRIAL_ATTRIBUTE = "dgwseg"
"""The Optuna user attribute that holds the whole record of a trial."""


def read_settings(directory: Path) -> dict[str, Any]:
    """Return the settings of a run, cross-validation or sweep that was started in format 1, or else an empty dict."""
    job = read_training_record(directory)
    return job["settings"] if job.get("first_format", job.get("format_version")) == VERSION else {}


def iter_checksums(directory: Path, outputs: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield the relative path and the checksum of each file that dgwseg wrote.

    Only predictions have stored checksums. A report was written after its tables, so a newer table was edited.
    """
    for record in read_prediction_records(directory).values():
        yield from record.get("files", {}).items()
    names = set(outputs) - {"folds"}
    if (directory / RECORD_DIRECTORY).exists():
        names -= set(IMAGE_DIRECTORIES["dgwseg-predict"])
    report = directory / "report.html"
    finish_time = report.stat().st_mtime + TIMESTAMP_TOLERANCE_SECONDS if report.exists() else math.inf
    for name in sorted(names):
        for path in (directory / name, *(directory / name).rglob("*")):
            if path.is_file() and not (path.suffix == ".csv" and path.stat().st_mtime > finish_time):
                yield path.relative_to(directory).as_posix(), compute_file_checksum(path)


def read_prediction_records(directory: Path) -> dict[str, dict[str, Any]]:
    """Return the record of each predicted image, by its case-folded name."""
    records = {}
    for path in sorted((directory / RECORD_DIRECTORY).rglob("[!.]*.json")):
        with translate_read_errors(path, "the record of a prediction"):
            record = json.loads(path.read_bytes())
            records[record["image"].casefold()] = record
    return records


def find_model_id(
    directory: Path, name: str, checksum: str, migrated_records: Mapping[str, Mapping[str, Any]]
) -> str | None:
    """Return the id of the model that predicted the file `name`, if the file still has its stored checksum.

    Predictions of format 1 have no embedded provenance. `migrated_records` are those in the directory's manifest.
    """
    image_name = name.partition("/")[2].removesuffix("_RoiSet.zip").removesuffix(".geojson").removesuffix(".tif")
    record = migrated_records.get(image_name.casefold(), {})
    if (path := directory / RECORD_DIRECTORY / f"{image_name}.json").is_file():
        record = json.loads(path.read_bytes())
    return record["stamp"][2] if record.get("files", {}).get(name) == checksum else None
