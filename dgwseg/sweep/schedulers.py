"""Schedulers decide at which epochs a trial is paused, resumed or stopped.

A rung is an epoch after which trials are compared. R is `search.max_resource`, and η is `search.eta`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from dgwseg.config.search import SearchConfig
from dgwseg.sweep.forecast import forecast_score
from dgwseg.sweep.trial import RankKey, Trial

MIN_TRIALS_PER_ETA = 4
"""No trial is promoted until η times this many have started, since the best of the first few is often poor."""


class Scheduler(Protocol):
    def get_rank_key(self, trial: Trial, rung_epoch: int | None = None) -> RankKey:
        """Return the key by which `trial` is compared at a rung or, with None, by which the sampler learns from it."""

    def get_rung_epochs(self, trial_number: int) -> list[int]:
        """Return the epochs after which this trial is compared with others, in ascending order."""

    def get_pause_epoch(self, trial: Trial) -> int | None:
        """Return the epoch after which `trial` pauses next, or None if it does not pause again."""

    def should_stop(self, trial: Trial, trials: Sequence[Trial]) -> bool:
        """Return whether `trial` ends after the last epoch of its curve. `trials` may include a copy of it."""

    def select_trial_to_resume(self, trials: Sequence[Trial], all_trials_started: bool) -> Trial | None:
        """Return the paused trial that continues next, if any."""


@dataclass(frozen=True, kw_only=True)
class PausingScheduler:
    """The base of the schedulers that pause every trial at each rung."""

    rung_epochs: list[int]
    eta: int

    def get_rung_epochs(self, trial_number: int) -> list[int]:
        return self.rung_epochs

    def get_pause_epoch(self, trial: Trial) -> int | None:
        return next((epoch for epoch in self.rung_epochs if epoch > len(trial.curve)), None)

    def should_stop(self, trial: Trial, trials: Sequence[Trial]) -> bool:
        return False


class HalvingScheduler(PausingScheduler):
    """Run every trial to the first rung, and then ever fewer to each later one (Jamieson and Talwalkar, 2016).

    No epoch goes to an early leader that later trials overtake. The first rung and the sampler compare trials by
    `forecast_score`. Later rungs use the latest score, since a curve's slope is by then mostly noise.
    """

    def get_rank_key(self, trial: Trial, rung_epoch: int | None = None) -> RankKey:
        first_rung_epoch = next(iter(self.rung_epochs), None)
        epoch_count = rung_epoch or first_rung_epoch
        curve = trial.curve[:epoch_count]
        _, best_iou = trial.get_rank_key(epoch_count)
        return forecast_score(curve) if epoch_count == first_rung_epoch else curve[-1], best_iou

    def select_trial_to_resume(self, trials: Sequence[Trial], all_trials_started: bool) -> Trial | None:
        """Return a paused trial among the best ⌈n/2ηᵏ⌉ of the k-th rung, once no trial is on its way to that rung."""
        if not all_trials_started:
            return None
        for rung_number, rung_epoch in enumerate(self.rung_epochs, start=1):
            if any(trial.state == "running" and len(trial.curve) < rung_epoch for trial in trials):
                return None
            ranking = [trial for trial in _rank_trials_at_rung(self, trials, rung_epoch) if trial.state != "failed"]
            for trial in ranking[: math.ceil(len(trials) / (2 * self.eta**rung_number))]:
                if trial.state == "paused" and len(trial.curve) == rung_epoch:
                    return trial
        return None


class PromotionScheduler(PausingScheduler):
    """Pause every trial at each rung and promote the best, as in ASHA (Li et al., 2020)."""

    def get_rank_key(self, trial: Trial, rung_epoch: int | None = None) -> RankKey:
        return trial.get_rank_key(rung_epoch)

    def select_trial_to_resume(self, trials: Sequence[Trial], all_trials_started: bool) -> Trial | None:
        """Return a paused trial among the best 1/η of its rung, from the highest rung that has one.

        It must also be the best of the last rung, or among the best η of the rung before, and so on. Without this
        limit, 1/η of a growing rung includes ever more trials that cannot win, and training them delays new trials.
        """
        if len(trials) < MIN_TRIALS_PER_ETA * self.eta and not all_trials_started:
            return None
        for depth, rung_epoch in enumerate(reversed(self.rung_epochs)):
            ranking = _rank_trials_at_rung(self, trials, rung_epoch)
            promotion_count = min(len(ranking) // self.eta, self.eta**depth)
            for trial in ranking[:promotion_count]:
                if trial.state == "paused" and len(trial.curve) == rung_epoch:
                    return trial
        return None


@dataclass(frozen=True, kw_only=True)
class StoppingScheduler:
    """Stop a trial at a rung if it ranks low in its bracket. Trials never pause."""

    brackets: list[list[int]]
    """The rung epochs of consecutive trials, repeated cyclically. Trials with the same rungs are compared."""
    eta: int

    def get_rank_key(self, trial: Trial, rung_epoch: int | None = None) -> RankKey:
        return trial.get_rank_key(rung_epoch)

    def get_rung_epochs(self, trial_number: int) -> list[int]:
        return self.brackets[trial_number % len(self.brackets)]

    def get_pause_epoch(self, trial: Trial) -> int | None:
        return None

    def should_stop(self, trial: Trial, trials: Sequence[Trial]) -> bool:
        """Return whether the trial's best score is below the (⌊n/η⌋ + 1)-th best of the n scores at this rung."""
        epoch = len(trial.curve)
        rung_epochs = self.get_rung_epochs(trial.number)
        if epoch not in rung_epochs:
            return False
        scores = [trial.curve[-1]]
        for competitor in trials:
            is_in_bracket = self.get_rung_epochs(competitor.number) == rung_epochs
            if competitor.number != trial.number and is_in_bracket and len(competitor.curve) >= epoch:
                scores.append(competitor.curve[epoch - 1])
        scores.sort(reverse=True)
        return max(trial.curve) < scores[len(scores) // self.eta]

    def select_trial_to_resume(self, trials: Sequence[Trial], all_trials_started: bool) -> Trial | None:
        return None


def build_scheduler(config: SearchConfig) -> Scheduler:
    """Return the scheduler that `search.early_stopping` names."""
    match config.early_stopping:
        case "halving":
            return HalvingScheduler(rung_epochs=_compute_halving_rung_epochs(config), eta=config.eta)
        case "promote":
            return PromotionScheduler(rung_epochs=_compute_rung_epochs(config, config.s), eta=config.eta)
        case "paper":
            return StoppingScheduler(brackets=[_compute_rung_epochs(config, config.s)], eta=config.eta)
        case "hyperband":
            return StoppingScheduler(brackets=_compute_hyperband_brackets(config), eta=config.eta)
        case "none":
            return StoppingScheduler(brackets=[[]], eta=config.eta)


def rank_paused_trials(scheduler: Scheduler, trials: Sequence[Trial]) -> list[Trial]:
    """Return the paused trials, ordered by their percentile rank in their own rung, best first."""

    def compute_percentile_rank(trial: Trial) -> float:
        ranking = _rank_trials_at_rung(scheduler, trials, len(trial.curve))
        return (ranking.index(trial) + 0.5) / len(ranking)

    return sorted((trial for trial in trials if trial.state == "paused"), key=compute_percentile_rank)


def _rank_trials_at_rung(scheduler: Scheduler, trials: Sequence[Trial], rung_epoch: int) -> list[Trial]:
    """Return the trials that have reached `rung_epoch`, best first."""
    rung_trials = [trial for trial in trials if len(trial.curve) >= rung_epoch]
    return sorted(rung_trials, key=lambda trial: scheduler.get_rank_key(trial, rung_epoch), reverse=True)


def _compute_rung_epochs(config: SearchConfig, rung_count: int) -> list[int]:
    """Return R/ηˢ … R/η, where s is `rung_count`."""
    return [config.max_resource // config.eta**power for power in range(rung_count, 0, -1)]


def _compute_halving_rung_epochs(config: SearchConfig) -> list[int]:
    """Return R/ηˢ and its multiples by powers of √η below R: 3, 5, 9 and 15 by default."""
    return sorted({int(config.max_resource / config.eta ** (power / 2)) for power in range(1, 2 * config.s + 1)})


def _compute_hyperband_brackets(config: SearchConfig) -> list[list[int]]:
    """Return the rung epochs of each trial in one round of Hyperband, the most aggressive bracket first.

    The bracket with s rungs has ⌈(s_max + 1)/(s + 1) · ηˢ⌉ trials.
    """
    max_rung_count = math.floor(math.log(config.max_resource, config.eta) + 1e-9)
    brackets = []
    for rung_count in range(max_rung_count, -1, -1):
        trial_count = math.ceil((max_rung_count + 1) / (rung_count + 1) * config.eta**rung_count)
        brackets += [_compute_rung_epochs(config, rung_count)] * trial_count
    return brackets
