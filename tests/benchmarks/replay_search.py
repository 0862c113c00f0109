"""Replay the default search on a table of learning curves, with the sweep's own sampler and scheduler.

`points` has a row of settings from 0 to 1 for each configuration, and `train(row)` yields its scores, epoch by epoch.
"""

from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from optuna.distributions import FloatDistribution
from optuna.samplers import GPSampler

from dgwseg.config.search import SearchConfig
from dgwseg.sweep.local_plan import read_sweeper_default
from dgwseg.sweep.sampler import build_sampler
from dgwseg.sweep.search import SearchStrategy
from dgwseg.sweep.space import SearchSpace
from dgwseg.sweep.trial import Trial

FULL_TRAINING_COUNT = 10
"""The budget of a replay."""


@dataclass(frozen=True)
class TabularSpace(SearchSpace):
    """A space that has only the table's configurations."""

    configurations: list = field(default_factory=list)

    @property
    def distinct_count(self):
        return len(self.configurations)

    def iter_grid(self):
        return iter(self.configurations)

    def decode(self, point):
        return min(self.configurations, key=lambda params: sum((params[key] - point[key]) ** 2 for key in point))


def search(points, train, epochs, seed):
    configurations = [{f"x{axis}": value for axis, value in enumerate(point)} for point in points.tolist()]
    sampler_options = {"n_startup_trials": read_sweeper_default("sampler/bayes", "n_startup_trials")}
    # As many trials as leave the later rungs their part of the budget, which is about an epoch for each trial.
    trial_count = FULL_TRAINING_COUNT * epochs // 4
    strategy = SearchStrategy(
        space=TabularSpace(dict.fromkeys(configurations[0], FloatDistribution(0, 1)), configurations=configurations),
        config=SearchConfig(trials=trial_count, finalists=3),
        sampler_factory=partial(build_sampler, GPSampler, sampler_options, uses_forecasts=True),
        seed=seed,
    )
    trials = []
    score_iterators = []
    while (job := strategy.select_next_job(trials)) is not None:
        if isinstance(job, Trial):
            trial = job
        else:
            trial = Trial(len(trials), job)
            trials.append(trial)
            score_iterators.append(train(configurations.index(job)))
        last_epoch = strategy.scheduler.get_pause_epoch(trial) or epochs
        trial.curve += islice(score_iterators[trial.number], last_epoch - len(trial.curve))
        trial.state = "paused" if len(trial.curve) < epochs else "complete"
