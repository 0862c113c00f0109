"""The search loop's decisions: which trial runs next, and when the search ends."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from dgwseg.config.search import SearchConfig
from dgwseg.exceptions import InputError
from dgwseg.sweep.sampler import SamplerFactory, propose_params
from dgwseg.sweep.schedulers import HalvingScheduler, Scheduler, build_scheduler
from dgwseg.sweep.space import Params, SearchSpace
from dgwseg.sweep.trial import RankKey, Trial, compute_elapsed_seconds, rank_complete_trials, select_inactive_trials

SPACE_EXHAUSTED_REASON = "every configuration has been tried"
MAX_INITIAL_CRASH_COUNT = 3
"""The sweep is aborted if this many trials at its start all crash with the same message."""


@dataclass(frozen=True, kw_only=True)
class SearchStrategy:
    """Combines a sampler and a scheduler. It has no state, so every worker derives the same decisions from a study."""

    space: SearchSpace
    config: SearchConfig
    sampler_factory: SamplerFactory | None
    """None proposes the configurations in grid order."""
    seed: int
    initial_params: Params | None = None
    """The configuration of the first trial. None leaves it to the sampler."""

    @cached_property
    def scheduler(self) -> Scheduler:
        return build_scheduler(self.config)

    def select_next_job(self, trials: Sequence[Trial]) -> Trial | Params | None:
        """Return a paused trial to resume, the configuration of a new trial, or None if nothing can start now."""
        has_ended = self.get_end_reason(trials) is not None
        all_trials_started = len(trials) >= min(self.config.trials, self.space.distinct_count)
        if isinstance(self.scheduler, HalvingScheduler) and has_ended and not self._has_reached_target(trials):
            all_trials_started = True  # the time limit has ended the first rung, and the later ones are still to run
        if all_trials_started or not has_ended:
            promoted_trial = self.scheduler.select_trial_to_resume(trials, all_trials_started)
            if promoted_trial is not None:
                return promoted_trial
        if not has_ended:
            if self.initial_params and not trials:
                return self.initial_params
            return propose_params(self.space, trials, self.sampler_factory, self.seed, self.scheduler.get_rank_key)
        required_complete_count = self.config.finalists if all_trials_started else 1
        if len(rank_complete_trials(trials)) >= required_complete_count:
            return None
        if any(trial.state == "running" for trial in trials):
            return None
        paused_trials = [trial for trial in trials if trial.state == "paused"]
        return max(paused_trials, key=self._get_progress_key, default=None)

    def _get_progress_key(self, trial: Trial) -> tuple[int, RankKey]:
        return len(trial.curve), self.scheduler.get_rank_key(trial, len(trial.curve))

    def get_end_reason(self, trials: Sequence[Trial]) -> str | None:
        """Return why no new trial may start, or None if one may."""
        if self._has_reached_target(trials):
            return f"a trial reached the target IoU of {self.config.target_iou:g}"
        if len(trials) >= self.space.distinct_count:
            return SPACE_EXHAUSTED_REASON
        if len(trials) >= self.config.trials:
            return f"all {self.config.trials} trials have run"
        if self.config.minutes:
            elapsed_seconds = max(compute_elapsed_seconds(select_inactive_trials(trials)).values(), default=0)
            if elapsed_seconds >= 60 * self.config.minutes:
                return f"its time limit of {self.config.minutes:g} minutes has been reached"
        return None

    def _has_reached_target(self, trials: Sequence[Trial]) -> bool:
        target_iou = self.config.target_iou or math.inf
        return any((trial.val_iou or 0) >= target_iou for trial in rank_complete_trials(trials))


def check_crash_count(trials: Sequence[Trial], max_crash_count: float) -> None:
    """Raise InputError if more than `max_crash_count` trials have crashed, or the first ones all in the same way.

    Divergence does not count: it is a result for one configuration, whereas a crash may recur in every trial.
    """
    crashed_trials = [trial for trial in trials if trial.has_crashed]
    is_systematic = (
        len(crashed_trials) == len(select_inactive_trials(trials)) == MAX_INITIAL_CRASH_COUNT
        and len({trial.note for trial in crashed_trials}) == 1
    )
    if is_systematic or len(crashed_trials) > max_crash_count:
        raise InputError(
            f"The sweep was aborted because {len(crashed_trials)} of its trials have failed. "
            f"Last error: {crashed_trials[-1].note}"
        )
