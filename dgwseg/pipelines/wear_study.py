"""The identity of a wear study, so that its results are replaced only by those of the same study."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from dgwseg.data.dataset import DatasetRecord
from dgwseg.exceptions import InputError
from dgwseg.storage.manifest import ManifestRecord, compute_file_checksum
from dgwseg.storage.output_directory import OutputDirectory

STUDY_KEY = "wear study"
"""The key of the study's record in the manifest."""


def describe_study(
    records_by_stage: Mapping[str, Sequence[DatasetRecord]], height_paths: Mapping[str, Path]
) -> ManifestRecord:
    """Return, for each stage, the checksums of its files by their absolute paths."""
    return {
        stage: {
            str(path.resolve()): compute_file_checksum(path)
            for record in records
            for path in (record.image, record.labels, height_paths.get(record.name))
            if isinstance(path, Path) and path.is_file()
        }
        for stage, records in records_by_stage.items()
    }


def require_same_study(output: OutputDirectory, study: ManifestRecord) -> None:
    """Raise `InputError` if `output` holds the results of another study.

    A study may gain stages and spots, move, and have its masks corrected. It is the same one while some file is
    unchanged, and each earlier stage still has a file with the same content or the same path.
    """
    stored_study = output.manifest.get_records().get(STUDY_KEY)
    if not stored_study or not (output.path / "summary.json").exists():
        return
    paths = {path for files in study.values() for path in files}
    checksums = {checksum for files in study.values() for checksum in files.values()}
    has_unchanged_file = any(checksums.intersection(files.values()) for files in stored_study.values())
    has_every_stage = all(
        checksums.intersection(files.values()) or paths.intersection(files) for files in stored_study.values()
    )
    if not (has_unchanged_file and has_every_stage):
        raise _build_study_mismatch_error(output)


def require_same_tracks(output: OutputDirectory, staged_tracks: Path) -> None:
    """Raise `InputError` if `output` holds results that have no record of their study, and whose tracks differ."""
    has_record = STUDY_KEY in output.manifest.get_records()
    tracks = output.path / staged_tracks.name
    if not has_record and tracks.exists() and compute_file_checksum(tracks) != compute_file_checksum(staged_tracks):
        raise _build_study_mismatch_error(output)


def _build_study_mismatch_error(output: OutputDirectory) -> InputError:
    return InputError(f"{output.path} holds the results of another wear study. Set out= to another directory.")
