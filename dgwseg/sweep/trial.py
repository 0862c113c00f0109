"""The record of one trial."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from dgwseg.sweep.space import Params

type TrialState = Literal["running", "paused", "complete", "stopped", "failed"]
type RankKey = tuple[float, float]
"""A score, and the IoU that breaks ties. Higher is better."""

DIVERGENCE_NOTE_PREFIX = "diverged"


@dataclass
class Trial:
    """One configuration and its progress. The field names are stored in the study, so they must not change."""

    number: int
    params: Params
    state: TrialState = "running"
    curve: list[float] = field(default_factory=list)
    """The value of `search.metric` after each epoch."""
    val_iou: float | None = None
    """The best pixel IoU of any epoch."""
    val_f1: float | None = None
    """The pixel F1 of the epoch with the best IoU."""
    epochs: int = 0
    """The number of epochs that the trial runs unless it is stopped early."""
    pause_at: int | None = None
    """The epoch after which the trial pauses until it is promoted."""
    spans: list[list[float]] = field(default_factory=list)
    """The start timestamp and the duration, in seconds, of each interval in which the trial ran."""
    note: str = ""
    """The cause of the failure, if the trial failed."""
    mlflow_run: str | None = None
    iou_curve: list[float] = field(default_factory=list)
    """The pixel IoU after each epoch. It can be empty in a stored trial."""

    @property
    def duration_seconds(self) -> float:
        return round(sum(duration for _, duration in self.spans), 2)

    @property
    def score(self) -> float | None:
        """The best value of `search.metric`, or None before the first epoch has ended."""
        return max(self.curve, default=None)

    @property
    def has_crashed(self) -> bool:
        """Whether the trial failed for a reason other than divergence."""
        return self.state == "failed" and not self.note.startswith(DIVERGENCE_NOTE_PREFIX)

    def get_rank_key(self, epoch_count: int | None = None) -> RankKey:
        """Return the best score of the first `epoch_count` epochs, or of all, and the best IoU, which breaks ties.

        Ties are common early in training: `val_score` is 0 until the network is confident of a grit's core.
        """
        return max(self.curve[:epoch_count]), max(self.iou_curve[:epoch_count], default=self.val_iou or 0.0)


def select_inactive_trials(trials: Sequence[Trial]) -> list[Trial]:
    """Return the trials that are not running. These include paused trials, which may be resumed."""
    return [trial for trial in trials if trial.state != "running"]


def rank_complete_trials(trials: Sequence[Trial]) -> list[Trial]:
    """Return the complete trials, best first."""
    return sorted((trial for trial in trials if trial.state == "complete"), key=Trial.get_rank_key, reverse=True)


def compute_elapsed_seconds(trials: Sequence[Trial]) -> dict[int, float]:
    """Return the sweep's running time at the end of each trial, by trial number.

    Intervals in which several trials ran count once, and intervals in which none ran do not count.
    """
    spans = sorted((start, duration, trial.number) for trial in trials for start, duration in trial.spans)
    total_seconds = 0.0
    latest_end = 0.0
    elapsed_by_number = {trial.number: 0.0 for trial in trials}
    for start, duration, number in spans:
        end = start + duration
        total_seconds += max(0, end - max(latest_end, start))
        latest_end = max(latest_end, end)
        elapsed_by_number[number] = total_seconds - (latest_end - end)
    return elapsed_by_number
