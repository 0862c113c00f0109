"""The config of dgwseg-train."""

from dataclasses import dataclass, field, fields
from typing import Any

import yaml

from dgwseg.config.data import DataConfig
from dgwseg.config.flattening import flatten_dict
from dgwseg.config.network import NetworkConfig
from dgwseg.config.pretraining import PretrainingConfig
from dgwseg.config.search import SearchConfig
from dgwseg.config.synth import SynthSettings
from dgwseg.config.tracking import TrackingConfig
from dgwseg.config.training import DEMO_EPOCHS, DEMO_IMAGE_COUNT, Recipe
from dgwseg.exceptions import redact_passwords, validate_setting

MISSING = "???"
"""OmegaConf's placeholder for a required value."""


@dataclass
class TrainConfig(Recipe):
    """The settings of dgwseg-train: a recipe, its data and its output directory."""

    out: str = MISSING
    folds: int | None = None
    """The number of cross-validation folds. None trains on one split."""
    sam_weights: str | None = None
    """The directory of the model that converts points to outlines. None downloads it on first use."""
    data: DataConfig = field(default_factory=DataConfig)
    synth: SynthSettings = field(default_factory=lambda: SynthSettings(count=DEMO_IMAGE_COUNT))
    """The simulated wheels to train on if `data.images` is None."""
    tracking: TrackingConfig = field(default_factory=TrackingConfig)
    search: SearchConfig = field(default_factory=SearchConfig)
    pretraining: PretrainingConfig | None = None
    """Set by `experiment=pretrain`, which makes a model like the packaged one."""

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_setting(
            self.folds is None or 2 <= self.folds <= 20, "folds", self.folds, "an integer from 2 to 20, or null"
        )

    def get_default_epochs(self) -> int:
        return super().get_default_epochs() if self.data.images else DEMO_EPOCHS

    def to_recipe(self) -> Recipe:
        """Return the resolved settings that determine the trained weights, given the data."""
        resolved = self.resolve()
        return Recipe(**{recipe_field.name: getattr(resolved, recipe_field.name) for recipe_field in fields(Recipe)})

    def find_unused_settings(self) -> dict[str, str]:
        unused = super().find_unused_settings()
        if self.data.images is not None:
            unused["synth"] = "data.images is given"
        else:
            reading_keys = vars(self.data).keys() - {"images", "val_fraction", "split_seed", "labelled"}
            keys = ["sam_weights", *(f"data.{key}" for key in reading_keys)]
            unused |= dict.fromkeys(keys, "data.images is not given")
        if self.folds:
            unused["data.val_fraction"] = f"folds={self.folds} is given"
        return unused

    def find_ignored_overrides(self, is_sweep: bool = False) -> dict[str, str]:
        """Return each `key=value` that differs from its default and has no effect, with the reason."""
        unused = self.find_unused_settings()
        if not is_sweep:
            unused["search"] = "--multirun is not given"
        default_network = NetworkConfig(architecture=self.network.architecture)
        defaults = flatten_dict(TrainConfig(network=default_network).to_dict())
        overrides = {}
        for key, value in flatten_dict(self.to_dict()).items():
            reason = unused.get(key) or unused.get(key.partition(".")[0])
            # conf/search/default.yaml fills search.space in every command, and the dataclass does not.
            if reason and value != defaults.get(key) and not key.startswith("search.space."):
                overrides[f"{key}={value}"] = reason
        return overrides

    def get_effective_settings(self) -> dict[str, Any]:
        """Return the settings that take effect in a single run, as nested dicts."""
        settings = self.to_dict()
        for dotted_key in ["search", *self.find_unused_settings()]:
            group, _, key = dotted_key.rpartition(".")
            parent = settings[group] if group else settings
            del parent[key]
        return settings

    def to_yaml(self) -> str:
        """Return the effective settings as YAML, without the passwords of URLs."""
        return redact_passwords(yaml.safe_dump(self.get_effective_settings(), sort_keys=False, allow_unicode=True))
