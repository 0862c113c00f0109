"""Build a sweep's plan from the command line and Hydra's config."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra import compose
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path_from_sources
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.utils import get_class
from hydra_plugins.hydra_optuna_sweeper._impl import create_params_from_overrides
from omegaconf import DictConfig
from optuna.distributions import CategoricalDistribution

from dgwseg.cli.app import to_dataclass
from dgwseg.cli.arguments import normalize_component_override, quote_literal, unquote_argument
from dgwseg.cli.messages import join_shell_words
from dgwseg.config.components import OptimizerConfig
from dgwseg.config.jobs import TrainConfig
from dgwseg.exceptions import redact_passwords, validate_setting
from dgwseg.migrations.recipes import extends_default_space, get_stored_search_space
from dgwseg.sweep.plan import SweeperOptions, SweepPlan, create_plan
from dgwseg.sweep.space import Params

KEY_ALIASES = {"batch": "batch_size", "duration": "epochs", "learning_rate": "lr"}
"""The dimension that each of these overrides sets."""
FIXED_SWEEPER_SETTINGS = {"direction": "maximize", "custom_search_space": None}
"""Settings that Hydra's Optuna sweeper requires, and the only value of each that is supported."""


@dataclass(frozen=True, kw_only=True)
class HydraComposer:
    """Applies a trial's params as Hydra overrides."""

    config_name: str
    config_directories: list[str]
    fixed_overrides: list[str]
    """The overrides that all trials share."""
    default_params: Params
    """The values of swept keys that apply unless a trial has its own."""

    def compose_config(self, params: Params) -> TrainConfig:
        if not GlobalHydra.instance().is_initialized():  # in a worker's process
            ConfigStore.instance().store(name="train_schema", node=TrainConfig)
            sources = [*(f"file://{directory}" for directory in self.config_directories), "pkg://dgwseg.conf"]
            Hydra.create_main_hydra2("train", create_config_search_path_from_sources(sources))
        return to_dataclass(compose(self.config_name, [*self.fixed_overrides, *self._format_overrides(params)]))

    def build_command(self, params: Params) -> str:
        """Return the command line of a single run. It keeps `search=`, since the paper's spaces also set the recipe."""
        options = [f"--config-dir={directory}" for directory in self.config_directories]
        if self.config_name != "train":
            options.append(f"--config-name={self.config_name}")
        overrides = [
            override for override in self.fixed_overrides if not override.lstrip("+").startswith(("search.", "out="))
        ]
        overrides += self._format_overrides(params)
        return redact_passwords(join_shell_words(["dgwseg-train", *options, *map(unquote_argument, overrides)]))

    def _format_overrides(self, params: Params) -> list[str]:
        overrides = [f"{key}={_format_value(value)}" for key, value in (self.default_params | params).items()]
        return [normalize_component_override(override) for override in overrides]


def build_sweep_plan(config: DictConfig, arguments: Sequence[str]) -> SweepPlan:
    """Return the plan for the composed `config` and the overrides in `arguments`, which may be swept."""
    sweeper_options = _read_sweeper_options(config.hydra.sweeper)
    overrides = OverridesParser.create().parse_overrides(list(arguments))
    overridden_keys = {KEY_ALIASES.get(override.key_or_group, override.key_or_group) for override in overrides}
    fixed_overrides = []
    swept_overrides = []
    for override in overrides:
        if override.input_line and override.is_sweep_override():
            swept_overrides.append(override.input_line)
        elif override.input_line:
            fixed_overrides.append(override.input_line)

    preset_space = dict(config.search.space)
    is_custom_space = False
    if config.hydra.runtime.choices["search"] == "default":
        is_custom_space = (
            bool(swept_overrides) and "search" not in overridden_keys and not extends_default_space(Path(config.out))
        )
        preset_space = {} if is_custom_space else get_stored_search_space(Path(config.out)) or preset_space
    preset_space = {**preset_space, **(config.hydra.sweeper.params or {})}
    preset_overrides = [f"{key}={values}" for key, values in preset_space.items() if key not in overridden_keys]
    dimensions, constants, _ = create_params_from_overrides([*preset_overrides, *swept_overrides])

    dimensions = {key.removeprefix("++"): distribution for key, distribution in dimensions.items()}
    fixed_overrides += [normalize_component_override(f"{key}={value}") for key, value in constants.items()]
    fixed_overrides = [override for override in fixed_overrides if not override.startswith("out=")]
    fixed_overrides.append(f"out={quote_literal(str(Path(config.out).absolute()))}")
    default_params = {}
    default_optimizer_keys = {f"optimizer.{key}" for key in OptimizerConfig().values}
    has_other_key = any(key.startswith("optimizer.") for key in overridden_keys - default_optimizer_keys)
    if has_other_key and isinstance(distribution := dimensions.get("optimizer"), CategoricalDistribution):
        default_params["optimizer"] = distribution.choices[0]  # the default optimizer may reject the key
    config_sources = config.hydra.runtime.config_sources
    composer = HydraComposer(
        config_name=config.hydra.job.config_name,
        config_directories=[source.path for source in config_sources if source.provider == "command-line"],
        fixed_overrides=fixed_overrides,
        default_params=default_params,
    )
    return create_plan(
        composer, dimensions, sweeper_options, overridden_keys=overridden_keys, is_custom_space=is_custom_space
    )


def _read_sweeper_options(sweeper_config: DictConfig) -> SweeperOptions:
    for key, expected in FIXED_SWEEPER_SETTINGS.items():
        value = sweeper_config[key]
        validate_setting(value == expected, f"hydra.sweeper.{key}", value, _format_value(expected))
    sampler_config = sweeper_config.sampler
    return SweeperOptions(
        sampler_class=get_class(sampler_config._target_),
        sampler_options={
            key: value for key, value in sampler_config.items() if not key.startswith("_") and value is not None
        },
        trial_count=sweeper_config.n_trials,
        max_failure_rate=sweeper_config.max_failure_rate,
        storage_url=sweeper_config.storage,
        study_name=sweeper_config.study_name,
    )


def _format_value(value: Any) -> str:
    return "null" if value is None else str(value)
