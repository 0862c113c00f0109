"""Build a sweep's plan from a config object, without Hydra."""

from copy import deepcopy
from dataclasses import dataclass, fields, is_dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from optuna.samplers import GPSampler

from dgwseg.config.components import COMPONENT_CLASSES
from dgwseg.config.flattening import flatten_dict
from dgwseg.config.groups import read_group_option
from dgwseg.config.jobs import TrainConfig
from dgwseg.config.network import NetworkConfig
from dgwseg.config.training import Recipe
from dgwseg.exceptions import InputError
from dgwseg.migrations.recipes import get_stored_search_space
from dgwseg.sweep.plan import SweeperOptions, SweepPlan, create_plan
from dgwseg.sweep.space import Params
from dgwseg.sweep.space_parser import parse_dimension


@dataclass(frozen=True)
class DataclassComposer:
    """Applies a trial's params to a copy of `base_config`."""

    base_config: TrainConfig

    def compose_config(self, params: Params) -> TrainConfig:
        config = deepcopy(self.base_config)
        recipe_keys = [recipe_field.name for recipe_field in fields(Recipe)]
        top_level_values = {}
        group_values: dict[str, dict[str, Any]] = {}
        for key, value in params.items():
            name, _, nested_key = key.partition(".")
            if name not in recipe_keys or (nested_key and not _is_group(config, name)):
                raise InputError(f"There is no setting '{key}' to sweep. Choose from: {', '.join(recipe_keys)}.")
            if nested_key:
                group_values.setdefault(name, {})[nested_key] = value
            else:
                top_level_values[name] = value
        config = replace(config, **top_level_values)
        network_values = group_values.get("network", {})
        default_depth = NetworkConfig(architecture=config.network.architecture).depth
        if "architecture" in network_values and config.network.depth == default_depth:
            network_values.setdefault("depth", None)  # each architecture has its own default depth
        groups: dict[str, Any] = {
            name: _get_group_values(config, name) | values for name, values in group_values.items()
        }
        return replace(config, **groups)

    def build_command(self, params: Params) -> str:
        """Return a Python call, since the data may be arrays, which no command line can name."""
        config = self.compose_config(params)
        settings = config.to_dict()
        if settings["optimizer"] != Recipe().optimizer.to_dict():  # `to_dict` omits the optimizer's own rate
            settings["optimizer"] = config.optimizer.values
        arguments = [f"{key}={settings[key]!r}" for key, value in Recipe().to_dict().items() if settings[key] != value]
        return f"dgwseg.train(images, masks, out, dgwseg.Recipe({', '.join(arguments)}))"


def _is_group(config: TrainConfig, name: str) -> bool:
    return name in COMPONENT_CLASSES or is_dataclass(getattr(config, name))


def _get_group_values(config: TrainConfig, name: str) -> dict[str, Any]:
    group = getattr(config, name)
    return group.values if name in COMPONENT_CLASSES else vars(group)


def create_local_plan(config: TrainConfig) -> SweepPlan:
    """Return the plan for `config.search.space`, with the command's default sampler and storage.

    An empty space means the default one, without the dimensions that `config` sets to other than their defaults.
    """
    overridden_keys = _find_overridden_keys(config)
    space = config.search.space
    if not space:
        current_space = read_group_option("search", "default")["search"]["space"]
        default_space = get_stored_search_space(Path(config.out)) or current_space
        space = {key: values for key, values in default_space.items() if key not in overridden_keys}
    options = SweeperOptions(
        sampler_class=GPSampler,
        sampler_options={"n_startup_trials": read_sweeper_default("sampler/bayes", "n_startup_trials")},
        trial_count=config.search.trials,
        max_failure_rate=read_sweeper_default("dgwseg", "max_failure_rate"),
    )
    return create_plan(
        DataclassComposer(replace(config, out=str(Path(config.out).absolute()))),
        {key: parse_dimension(key, values) for key, values in space.items()},
        options,
        overridden_keys=overridden_keys | config.search.space.keys(),
        is_custom_space=bool(config.search.space),
    )


def read_sweeper_default(config_name: str, key: str) -> Any:
    """Return the value of `key` in conf/hydra/sweeper/<config_name>.yaml."""
    path = files("dgwseg.conf").joinpath(f"hydra/sweeper/{config_name}.yaml")
    return yaml.safe_load(path.read_text(encoding="utf-8"))[key]


def _find_overridden_keys(config: TrainConfig) -> set[str]:
    """Return the dotted keys whose values differ from their defaults."""
    defaults = flatten_dict(TrainConfig().to_dict())
    return {key for key, value in flatten_dict(config.to_dict()).items() if value != defaults.get(key)}
