"""Hooks that resume a run or sweep of an earlier release with the split that it was started with."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from dgwseg.config.data import DataConfig
from dgwseg.data.exclusions.data_bar import detect_data_bar_height
from dgwseg.data.exclusions.excluded_regions import get_data_bar_height
from dgwseg.data.sample import Sample
from dgwseg.data.splitting import Split, crop_into_two_parts, split_into_folds
from dgwseg.migrations import format_1, format_2
from dgwseg.models.card import CARD_FILENAME, read_model_card
from dgwseg.storage.job import read_job_record
from dgwseg.text import format_list

SOURCES_UNREAD_BY_FORMAT_2 = ("JEOL metadata", "Hitachi metadata", "TESCAN metadata")

type SplitNames = dict[str, list[str]]
"""The names of the samples in the subsets `train` and `val`."""


def may_divide_checked_region(output_directory: Path) -> bool:
    """Return whether a sparse split may divide one checked region, which formats 1 and 2 never did."""
    return not format_2.is_format_2_or_earlier(output_directory)


def restore_splits(splits: dict[Path, Split], samples: Sequence[Sample], data_config: DataConfig) -> dict[Path, Split]:
    """Return `splits`, by output directory, with those that an earlier release started replaced by the stored ones.

    A stored split is restored only if it divides the same images. The resume check still compares the content of both
    subsets with the stored fingerprints. Folds that have not started are recomputed around the restored ones.
    """
    restored_splits = {}
    for directory, split in splits.items():
        if stored_split := _restore_from_split_file(directory, split, samples, data_config):
            restored_splits[directory] = _restore_fingerprints(directory, stored_split, samples)
    if any(split.names != splits[directory].names for directory, split in restored_splits.items()):
        splits = _recompute_remaining_folds(splits, restored_splits, samples, data_config.split_seed)
    splits = splits | restored_splits

    format_1_splits = {}
    for directory, split in splits.items():
        if stored_settings := format_1.read_settings(directory):
            format_1_splits[directory] = _restore_format_1_split(directory, split, samples, stored_settings)
    if format_1_splits:
        splits = _recompute_remaining_folds(splits, format_1_splits, samples, format_1.FOLD_SEED)
    return splits


def _recompute_remaining_folds(
    splits: dict[Path, Split], restored_splits: dict[Path, Split], samples: Sequence[Sample], seed: int
) -> dict[Path, Split]:
    """Return `restored_splits` and, for the other keys of `splits`, folds that validate on the remaining samples."""
    splits = splits | restored_splits
    if directories := [directory for directory in splits if directory not in restored_splits]:
        validated_names = {sample.name for split in restored_splits.values() for sample in split.val}
        folds = split_into_folds(samples, len(directories), seed, validated_names)
        splits.update(zip(directories, folds, strict=True))
    return splits


def _read_split_names(directory: Path) -> SplitNames | None:
    path = directory / "split.json"
    return json.loads(path.read_bytes()) if path.exists() else None


def _restore_from_split_file(
    directory: Path, current_split: Split, samples: Sequence[Sample], data_config: DataConfig
) -> Split | None:
    """Return the split in the split.json of a directory of format 1 or 2, or None if it does not apply."""
    if not format_2.is_format_2_or_earlier(directory):
        return None
    names = _read_split_names(directory)
    # A split whose settings the user has changed is not restored, so that the resume check refuses it.
    if names is None or _has_changed_split_settings(directory, data_config):
        return None
    if names == current_split.names:
        return current_split
    candidates = [[*current_split.train, *current_split.val]]
    if any(name.endswith(" [part 2]") for name in names["val"]):
        candidates.append(
            [part for sample in samples for part in crop_into_two_parts(sample, data_config.val_fraction)]
        )
    for candidate_samples in candidates:
        samples_by_name = {sample.name: sample for sample in candidate_samples}
        if samples_by_name.keys() == {*names["train"], *names["val"]}:
            return Split(
                train=[samples_by_name[name] for name in names["train"]],
                val=[samples_by_name[name] for name in names["val"]],
                warnings=[f"{directory} keeps the split that an earlier release started it with."],
            )
    return None


def _restore_fingerprints(directory: Path, split: Split, samples: Sequence[Sample]) -> Split:
    """Return `split` with the stored fingerprints of `directory`, if format 2 read any of `samples` differently.

    They cover the ignored data bar and the pixel size, so they cannot be reproduced then, and only names are compared.
    """
    stored_settings = read_job_record(directory)["settings"]
    stored_fingerprints = {key: stored_settings.get(key, value) for key, value in split.fingerprints.items()}
    if stored_fingerprints == split.fingerprints:
        return split
    names = [sample.name for sample in samples if _differs_from_format_2(sample)]
    if not names:
        return split
    warning = (
        f"An earlier release started {directory}, and found another data bar or pixel size in {format_list(names, 4)}. "
        "So it cannot be verified that the images and labels are unchanged."
    )
    return replace(split, stored_fingerprints=stored_fingerprints, warnings=[*split.warnings, warning])


def _differs_from_format_2(sample: Sample) -> bool:
    metadata = sample.metadata
    return (
        metadata.pixel_size_source in SOURCES_UNREAD_BY_FORMAT_2
        or metadata.pixel_size_question is not None
        or detect_data_bar_height(sample.pixels, is_basic=True) != get_data_bar_height(metadata.excluded_regions)
    )


def _has_changed_split_settings(directory: Path, data_config: DataConfig) -> bool:
    path = directory / "config.yaml"
    if not path.exists():
        return False
    stored = yaml.safe_load(path.read_bytes())["data"]
    return any(stored[key] != getattr(data_config, key) for key in stored.keys() & {"val_fraction", "split_seed"})


def _restore_format_1_split(
    directory: Path, split: Split, samples: Sequence[Sample], stored_settings: Mapping[str, Any]
) -> Split:
    """Return the stored split of a directory of format 1, in the order of `samples`, or else `split`.

    If format 1 read any of the files differently, its fingerprints cannot be reproduced, and only names are compared.
    """
    samples_without_test = [sample for sample in samples if sample.metadata.split != "test"]
    names = _read_split_names(directory) or _infer_sweep_split_names(directory, samples_without_test)
    current_names = sorted(sample.name for sample in samples_without_test)
    if names["train"] and sorted(names["train"] + names["val"]) == current_names:
        split = Split(
            train=[sample for sample in samples_without_test if sample.name in names["train"]],
            val=[sample for sample in samples_without_test if sample.name in names["val"]],
        )
    if split.names == names and not all(sample.metadata.has_stable_fingerprint for sample in samples):
        split = replace(split, stored_fingerprints={key: stored_settings[key] for key in split.fingerprints})
    return split


def _infer_sweep_split_names(directory: Path, samples: Sequence[Sample]) -> SplitNames:
    """Return the split of an unfinished sweep of format 1, which only the model cards of its best trials record."""
    trained_hashes: set[str] = set()
    for card_path in directory.glob(f"leaders/*/{CARD_FILENAME}"):
        trained_hashes.update(read_model_card(card_path.parent).trained_on)
    names: SplitNames = {"train": [], "val": []}
    for sample in samples:
        names["train" if sample.hash in trained_hashes else "val"].append(sample.name)
    return names
