"""Hooks that resume a run or sweep of an earlier format with the defaults that it was started with."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from dgwseg.config.search import SearchConfig
from dgwseg.config.training import AUTO, DEMO_EPOCHS, DEMO_IMAGE_COUNT, STANDARD_EPOCHS
from dgwseg.migrations import format_1, format_2

if TYPE_CHECKING:
    from dgwseg.config.jobs import TrainConfig

QUICK_EPOCHS = 2
"""What `duration=quick` gives for the default network, before `restore_recipe` has reset its `init_from`."""
CURRENT_EPOCH_COUNTS = {32: STANDARD_EPOCHS, 12: format_2.QUICK_EPOCHS, 120: 100, 8: DEMO_EPOCHS}
"""The epoch count of each duration preset, by the count that it had in format 1."""


def restore_recipe(config: TrainConfig) -> None:
    """Set in `config`, in place, the defaults of the earlier format in which `config.out` was started, if any."""
    if format_2.is_format_2_or_earlier(Path(config.out)):
        config.network.predict_diameter = False
        config.search.average_weights = False
        config.search.rotate_validation = False
        if config.search.early_stopping == SearchConfig.early_stopping:
            config.search.early_stopping = "promote"
        if config.init_from == AUTO:
            config.init_from = None
        stored_epochs = format_2.read_epochs(Path(config.out))
        was_quick = CURRENT_EPOCH_COUNTS.get(stored_epochs, stored_epochs) == format_2.QUICK_EPOCHS
        if was_quick and config.epochs == QUICK_EPOCHS:
            config.epochs = format_2.QUICK_EPOCHS
    stored_settings = format_1.read_settings(Path(config.out))
    if not stored_settings:
        return
    config.level_exposure = False
    config.scale_each_image = False
    config.network.last_stage_blocks = None
    if "search.metric" in stored_settings:
        config.search.metric = stored_settings["search.metric"]
        config.search.early_stopping = stored_settings["search.early_stopping"]
        config.search.epochs = stored_settings["epochs"]
    if config.synth.count == DEMO_IMAGE_COUNT:
        config.synth.count = format_1.DEMO_IMAGE_COUNT
    default_epochs = STANDARD_EPOCHS if config.data.images else DEMO_EPOCHS
    if CURRENT_EPOCH_COUNTS.get(stored_settings.get("epochs", 0)) == (config.epochs or default_epochs):
        config.epochs = stored_settings["epochs"]


def restore_search_budget(config: TrainConfig, overridden_keys: Collection[str]) -> None:
    """Set in `config.search`, in place, the default budget of the earlier format in which `config.out` was started."""
    if format_2.is_format_2_or_earlier(Path(config.out)):
        for name, value in format_2.SEARCH_BUDGET.items():
            if getattr(config.search, name) == getattr(SearchConfig, name) and f"search.{name}" not in overridden_keys:
                setattr(config.search, name, value)


def has_full_sparse_lr(output_directory: Path) -> bool:
    """Return whether the run was started in a format whose default `lr` was the same for sparse labels."""
    return format_2.is_format_2_or_earlier(output_directory)


def get_stored_search_space(output_directory: Path) -> dict[str, str] | None:
    """Return the default search space that `output_directory` was started with, or None if it is the current one."""
    if format_1.read_settings(output_directory):
        return dict(format_1.SEARCH_SPACE)
    return dict(format_2.SEARCH_SPACE) if format_2.is_format_2_or_earlier(output_directory) else None


def extends_default_space(output_directory: Path) -> bool:
    """Return whether the sweep was started in a format in which swept overrides always added to the default space."""
    return bool(format_1.read_settings(output_directory))


def get_stored_crops_per_epoch(output_directory: Path) -> int | None:
    """Return the epoch length of a sweep that was started in format 1, or None for any other directory."""
    return format_1.read_settings(output_directory).get("augment.crops_per_epoch")
