"""A sweep's plan: everything that a worker needs, apart from the data."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import quote

from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, GridSampler

from dgwseg.config.flattening import flatten_dict
from dgwseg.config.jobs import TrainConfig
from dgwseg.exceptions import InputError, validate_setting
from dgwseg.migrations.recipes import get_stored_crops_per_epoch, restore_recipe, restore_search_budget
from dgwseg.sweep.finalists import select_top_trials
from dgwseg.sweep.sampler import SamplerFactory, build_sampler
from dgwseg.sweep.search import SearchStrategy
from dgwseg.sweep.space import Params, SearchSpace
from dgwseg.sweep.storage import TrialStore
from dgwseg.sweep.trial import Trial

DEFAULT_STUDY_NAME = "dgwseg"
SHARED_KEYS = ("data", "synth", "search", "tracking", "out", "folds", "init_from", "classify", "seed", "device")
"""The top-level config keys that cannot be swept."""
CROPS_PER_EPOCH_KEY = "augment.crops_per_epoch"
TRIAL_CROPS_PER_EPOCH = 96
"""Unless the user gives a duration, trials have short epochs, so that they reach their rungs early."""
EXHAUSTIVE_SEARCH_DEFAULTS: dict[str, Any] = {"early_stopping": "none", "reruns": 0, "from_defaults": False}


class ConfigComposer(Protocol):
    """Applies a trial's params to the config that all trials share."""

    def compose_config(self, params: Params) -> TrainConfig:
        """Return a new config with `params` applied."""

    def build_command(self, params: Params) -> str:
        """Return the command that trains one model with `params`."""


@dataclass(frozen=True, kw_only=True)
class SweeperOptions:
    """The settings of `hydra.sweeper` that a plan uses."""

    sampler_class: type[BaseSampler]
    sampler_options: dict[str, Any]
    trial_count: int
    max_failure_rate: float
    storage_url: str | None = None
    """None uses study.db in the output directory."""
    study_name: str | None = None


@dataclass(frozen=True, kw_only=True)
class SweepPlan:
    """It is pickled and sent to each worker."""

    base_config: TrainConfig
    """The resolved config of a trial without params."""
    composer: ConfigComposer
    space: SearchSpace
    initial_params: Params | None
    sampler_factory: SamplerFactory | None
    storage_url: str
    study_name: str
    max_failure_rate: float
    trial_overrides: Params
    """The overrides that make a trial shorter than a full run. Empty if the user has given a duration."""

    @property
    def output_directory(self) -> Path:
        return Path(self.base_config.out)

    @property
    def name(self) -> str:
        return self.output_directory.name

    def format_run_name(self, trial_number: int, rerun_number: int | None = None) -> str:
        """Return the name of a trial's run in MLflow, which tells it from the trials of other sweeps."""
        rerun_suffix = f", rerun {rerun_number}" if rerun_number else ""
        return f"{self.name}: trial {trial_number}{rerun_suffix}"

    @property
    def max_crash_count(self) -> float:
        return self.max_failure_rate * self.base_config.search.trials

    @cached_property
    def strategy(self) -> SearchStrategy:
        return SearchStrategy(
            space=self.space,
            config=self.base_config.search,
            sampler_factory=self.sampler_factory,
            seed=self.base_config.seed,
            initial_params=self.initial_params,
        )

    def build_trial_config(self, params: Params, seed_offset: int = 0) -> TrainConfig:
        """Return the resolved config of a trial or, with `seed_offset`, of a rerun."""
        config = self.build_full_length_config(params | self.trial_overrides)
        config.seed += seed_offset
        return config.resolve()

    def build_full_length_config(self, params: Params) -> TrainConfig:
        config = self.composer.compose_config(params)
        restore_recipe(config)
        return config

    def select_top_trials(self, trials: Sequence[Trial]) -> list[Trial]:
        return select_top_trials(trials, self.base_config.search.finalists, self.initial_params)

    def open_store(self, *, for_reruns: bool = False) -> TrialStore:
        """Return the study of the trials, or that of the finalists' reruns."""
        return TrialStore(self.storage_url, f"{self.study_name}-reruns" if for_reruns else self.study_name)

    def get_draft_directory(self, trial_number: int) -> Path:
        """Return the directory for the weights of a top trial, which have not been finalized."""
        return self.output_directory / "leaders" / str(trial_number)

    def get_checkpoint_path(self, trial_number: int) -> Path:
        return self.output_directory / ".paused" / f"{trial_number}.pt"

    def get_resume_settings(self) -> dict[str, Any]:
        """Return what all trials of a study must share, besides the recipe and the data. The keys are stored.

        The conditions that end the search, and the numbers of finalists and reruns, may change on resumption.
        """
        search_config = self.base_config.search
        shared_names = ("metric", "early_stopping", "max_resource", "eta", "s", "average_weights", "rotate_validation")
        return {
            "search": {name: getattr(search_config, name) for name in shared_names},
            "the space": str(sorted(self.space.describe().items())),
        }


def create_plan(
    composer: ConfigComposer,
    dimensions: dict[str, BaseDistribution],
    options: SweeperOptions,
    *,
    overridden_keys: Collection[str],
    is_custom_space: bool,
) -> SweepPlan:
    """Return the plan for a search over `dimensions`.

    `overridden_keys` are the config keys that the user has set or swept. `is_custom_space` is whether the user's swept
    keys are the whole space. If such a space fits within the trial count, each configuration runs once at full length,
    as in Hydra's basic sweeper.
    """
    _validate_dimensions(dimensions)
    config = composer.compose_config({})
    validate_setting(config.folds is None, "folds", config.folds, "null in a sweep, so give folds without --multirun")
    config.search.trials = options.trial_count
    restore_search_budget(config, overridden_keys)
    restore_recipe(config)
    space = SearchSpace(dimensions, has_constant_lr=_has_constant_lr(config, dimensions))

    is_exhaustive = is_custom_space and space.size <= config.search.trials
    if is_exhaustive:
        for name, value in EXHAUSTIVE_SEARCH_DEFAULTS.items():
            if f"search.{name}" not in overridden_keys:
                config.search = replace(config.search, **{name: value})

    trial_overrides: Params = {}
    has_duration = config.epochs is not None or "epochs" in dimensions
    if not has_duration and (not is_exhaustive or "search.epochs" in overridden_keys):
        config.epochs = config.search.epochs
        trial_overrides["epochs"] = config.epochs
        if CROPS_PER_EPOCH_KEY not in {*overridden_keys, *dimensions} and config.augment.crops_per_epoch:
            config.augment.crops_per_epoch = get_stored_crops_per_epoch(Path(config.out)) or TRIAL_CROPS_PER_EPOCH
            trial_overrides[CROPS_PER_EPOCH_KEY] = config.augment.crops_per_epoch
    config = config.resolve()

    initial_params = _get_initial_params(config, space)
    space = space.expand_to_include({key: value for key, value in initial_params.items() if key not in overridden_keys})
    if config.search.start and not space.contains(initial_params):
        raise InputError(f"search.start={config.search.start} lies outside the space, which is {space.describe()}.")
    has_initial_trial = (config.search.from_defaults or config.search.start) and space.contains(initial_params)

    is_grid = options.sampler_class is GridSampler
    if is_grid and space.distinct_count == math.inf:
        raise InputError("The grid sampler needs a list of values in every dimension, such as lr=1e-3,1e-4.")
    sampler_factory = None
    if not is_grid and not is_exhaustive:
        uses_forecasts = config.search.early_stopping == "halving"
        sampler_factory = partial(
            build_sampler, options.sampler_class, options.sampler_options, uses_forecasts=uses_forecasts
        )

    database_path = Path(config.out, "study.db")
    return SweepPlan(
        base_config=config,
        composer=composer,
        space=space,
        initial_params=initial_params if has_initial_trial else None,
        sampler_factory=sampler_factory,
        storage_url=options.storage_url or f"sqlite:///{quote(database_path.as_posix(), safe='/:')}",
        study_name=options.study_name or DEFAULT_STUDY_NAME,
        max_failure_rate=options.max_failure_rate,
        trial_overrides=trial_overrides,
    )


def _validate_dimensions(dimensions: Collection[str]) -> None:
    for key in dimensions:
        validate_setting(
            key.partition(".")[0] not in SHARED_KEYS, key, "…", "one value, since all trials must share it"
        )
    if not dimensions:
        raise InputError("Every dimension is pinned, so there is nothing to search. Omit --multirun.")


def _has_constant_lr(config: TrainConfig, dimensions: Collection[str]) -> bool:
    """Return whether every trial has a constant learning rate."""
    is_schedule_swept = any(key.startswith(("lr_schedule", "experiment")) for key in dimensions)
    return config.lr_schedule.is_constant and not is_schedule_swept


def _get_initial_params(config: TrainConfig, space: SearchSpace) -> Params:
    """Return the value of each dimension in `search.start`, or else in `config`."""
    start_values = flatten_dict(config.search.start)
    for key in start_values:
        validate_setting(key in space.dimensions, f"search.start.{key}", "…", f"one of {', '.join(space.dimensions)}")
    values = flatten_dict(config.to_dict()) | start_values
    return {key: values.get(key, values.get(f"{key}.name")) for key in space.dimensions}
