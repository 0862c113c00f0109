"""The `search.*` keys: how a sweep searches and when it ends."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from dgwseg.exceptions import validate_setting

MIN_VALUES = {"trials": 1, "max_resource": 1, "eta": 2, "s": 0, "epochs": 1, "finalists": 1, "reruns": 0}
"""The lower bound of each integer setting."""


@dataclass
class SearchConfig:
    """The search space, budget and early stopping of a sweep."""

    space: dict[str, str] = field(default_factory=dict)
    """The dimensions by config key, in the syntax of Hydra's sweep overrides."""
    trials: int = 16
    """The total number of trials, over all workers and restarts."""
    target_iou: float | None = None
    """No trial starts once a complete trial has reached this validation IoU."""
    minutes: float | None = None
    """The time budget. No trial starts once the trials have run for this long."""
    metric: Literal["val_score", "val_fair_iou", "val_iou"] = "val_score"
    """The score by which trials are ranked."""
    early_stopping: Literal["halving", "promote", "paper", "hyperband", "none"] = "halving"
    """The rule that decides which trials continue at a rung, which is an epoch after which trials are compared."""
    max_resource: int = 27
    """R in the paper. With eta and s, it puts the rungs at R/η, R/η², … R/ηˢ epochs."""
    eta: int = 3
    """η in the paper. About one trial in η continues at a rung."""
    s: int = 2
    """The first rung is at R/ηˢ epochs."""
    epochs: int = 9
    """Each trial's epoch count, unless the recipe or the space sets one."""
    from_defaults: bool = True
    """Run the first trial with the values that the command has without `--multirun`."""
    start: dict[str, Any] = field(default_factory=dict)
    """Overrides for that first trial."""
    average_weights: bool = True
    """Score a short trial by its weights averaged over each epoch, which are less noisy than those of one step."""
    finalists: int = 2
    """The number of leading trials that are run again. The first trial, at the default settings, is always one."""
    reruns: int = 2
    """The number of additional seeds for each finalist."""
    rotate_validation: bool = True
    """With fewer than ten validation images, each rerun also validates on another fold of the images."""

    def __post_init__(self) -> None:
        for key, min_value in MIN_VALUES.items():
            value = getattr(self, key)
            validate_setting(value >= min_value, f"search.{key}", value, f"an integer of {min_value} or more")
        validate_setting(
            self.target_iou is None or 0 < self.target_iou <= 1,
            "search.target_iou",
            self.target_iou,
            "a number above 0 and at most 1",
        )
        validate_setting(
            self.minutes is None or 0 < self.minutes < math.inf, "search.minutes", self.minutes, "a number above 0"
        )
        validate_setting(
            self.s < 20 and self.eta**self.s <= self.max_resource,
            "search.s",
            self.s,
            "an integer with search.eta to the power of search.s at most search.max_resource",
        )
