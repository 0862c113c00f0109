"""Select the best trials, rerun them with other seeds, and rank them by their mean scores."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from dgwseg.sweep.space import Params
from dgwseg.sweep.trial import Trial, rank_complete_trials, select_inactive_trials

type MetricName = Literal["score", "val_iou"]


@dataclass(frozen=True, kw_only=True)
class Finalist:
    trial: Trial
    reruns: list[Trial]

    @property
    def runs(self) -> list[Trial]:
        """The trial and its reruns: one run for each seed."""
        return [self.trial, *self.reruns]

    def get_values(self, metric_name: MetricName) -> list[float]:
        """Return the metric of each run. A run that failed counts as zero."""
        return [getattr(run, metric_name) if run.state == "complete" else 0.0 for run in self.runs]

    def compute_mean(self, metric_name: MetricName) -> float:
        return statistics.mean(self.get_values(metric_name))

    def compute_standard_deviation(self, metric_name: MetricName) -> float | None:
        """Return the sample standard deviation over the seeds, or None without reruns."""
        return statistics.stdev(self.get_values(metric_name)) if self.reruns else None


def select_top_trials(trials: Sequence[Trial], count: int, initial_params: Params | None) -> list[Trial]:
    """Return the best `count` complete trials.

    If `count` is above 1, a complete trial with `initial_params` is always included, so that the winner has to
    exceed its mean score.
    """
    ranking = rank_complete_trials(trials)
    top_trials = ranking[:count]
    initial_trials = [trial for trial in ranking[count:] if trial.params == initial_params]
    if initial_trials and len(top_trials) > 1:
        return top_trials[:-1] + initial_trials
    return top_trials


def select_next_rerun(top_trials: Sequence[Trial], rerun_count: int, reruns: Sequence[Trial]) -> Params | None:
    """Return the params of a rerun that has not started, or None if each trial has `rerun_count` reruns.

    The params are `trial`, the number of the original trial, and `rerun`, the offset that is added to its seed.
    """
    started_params = [rerun.params for rerun in reruns]
    for seed_offset in range(1, rerun_count + 1):
        for trial in top_trials:
            params = {"trial": trial.number, "rerun": seed_offset}
            if params not in started_params:
                return params
    return None


def rank_finalists(top_trials: Sequence[Trial], reruns: Sequence[Trial]) -> list[Finalist]:
    """Return the finalists by mean score and then by mean IoU, the winner first."""
    ended_reruns = select_inactive_trials(reruns)
    finalists = [
        Finalist(trial=trial, reruns=[rerun for rerun in ended_reruns if rerun.params["trial"] == trial.number])
        for trial in top_trials
    ]
    return sorted(
        finalists, key=lambda finalist: (finalist.compute_mean("score"), finalist.compute_mean("val_iou")), reverse=True
    )


def estimate_seed_noise(finalists: Sequence[Finalist], has_folds: bool = False) -> float | None:
    """Return twice the standard deviation of the difference between two seeds' scores.

    Only complete runs count. The result is None unless a finalist has two of them. With `has_folds`, each rerun has
    its own validation images, and the effect that these have on all finalists is removed, which takes two finalists.
    """
    scores = [[max(run.curve) for run in finalist.runs if run.state == "complete"] for finalist in finalists]
    if has_folds:
        run_count = max(len(finalist.runs) for finalist in finalists)
        complete_rows = [row for row in scores if len(row) == run_count]
        scores = [[a - b for a, b in zip(*pair, strict=True)] for pair in combinations(complete_rows, 2)]
    variances = [statistics.variance(row) for row in scores if len(row) > 1]
    if not variances:
        return None
    difference_variance = statistics.mean(variances) * (1 if has_folds else 2)
    return 2 * difference_variance**0.5
