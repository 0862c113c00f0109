"""The job record of an output directory: started.json, which holds the command and its settings."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dgwseg.exceptions import InputError
from dgwseg.storage.manifest import JOB_FILENAME


def read_job_record(directory: Path) -> dict[str, Any]:
    """Return the content of started.json, or an empty dict if `directory` is not an output directory."""
    path = directory / JOB_FILENAME
    if not path.is_file():
        return {}
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged: it is not valid JSON. Move it, or give another out=.") from error


def read_training_record(directory: Path) -> dict[str, Any]:
    """Return the job record that has a run's recipe. That of a cross-validation is in its first fold."""
    return read_job_record(directory / "folds" / "1") or read_job_record(directory)


def describe_changed_settings(stored_settings: Mapping[str, Any], current_settings: Mapping[str, Any]) -> Iterator[str]:
    """Yield one message for each setting whose value has changed.

    Only keys in both mappings are compared, so that a release can add a setting and still resume stored jobs.
    """
    for key in sorted(stored_settings.keys() & current_settings.keys()):
        if stored_settings[key] != current_settings[key]:
            yield f"{key} was {stored_settings[key]}, and is now {current_settings[key]}"
