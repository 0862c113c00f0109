"""The decision rule that compares an estimate with the limits of a specification."""

import math
from dataclasses import dataclass
from enum import Enum, auto

from dgwseg.metrology.estimate import Estimate

MODEL_DOMINANCE_RATIO = 1.2
"""The model's error limits a decision if the margin exceeds the sampling margin by this factor."""


@dataclass(frozen=True, kw_only=True)
class EstimateWithBudget(Estimate):
    """An estimate with its uncertainty budget. The margins are half-widths in the unit of the value."""

    margin: float
    """From sampling and the model's error. The rest of the interval is an allowance for systematic error."""
    sampling_margin: float
    """The part of `margin` that shrinks with the square root of the number of images."""
    is_allowance_reducible: bool = False
    """Whether the user can reduce the allowance for systematic error by giving more information."""


@dataclass(frozen=True, kw_only=True)
class AcceptBand:
    """An estimate conforms if its value lies in this range and its margin is at most `max_margin`."""

    lower: float
    upper: float
    max_margin: float
    min_target_margin: float = 0.0
    """Lower limit of the margin that more images aim at, while the margin exceeds `max_margin`.

    So imprecise a value will still move, so its present distance from a limit says little.
    """


@dataclass(frozen=True, kw_only=True)
class RejectBand:
    """An estimate fails if its value lies outside this range, and its whole interval outside the guarded range."""

    lower: float
    upper: float
    guard_factor: float = 1.0
    """Conforming values lie at least this factor inside both limits."""

    @property
    def guarded_lower(self) -> float:
        return self.lower * self.guard_factor

    @property
    def guarded_upper(self) -> float:
        return self.upper / self.guard_factor


class Decision(Enum):
    ACCEPTED = auto()
    REJECTED = auto()
    BETWEEN_BANDS = auto()
    """The value is outside the accept band but inside the reject band, so no precision would decide."""
    LIMITED_BY_ALLOWANCE = auto()
    """The estimate is precise, but a reducible allowance is most of its interval."""
    IMPRECISE = auto()


@dataclass(frozen=True, kw_only=True)
class Conformity:
    decision: Decision
    sample_size_factor: float = math.inf
    """For an imprecise estimate, the factor by which the number of images must grow. Infinite if none is enough."""
    target_margin: float = math.nan
    """For an imprecise estimate, the margin that would decide."""
    is_limited_by_model: bool = False
    """For an imprecise estimate, whether the model's error is a substantial part of its margin."""


def assess_conformity(estimate: EstimateWithBudget, accept_band: AcceptBand, reject_band: RejectBand) -> Conformity:
    """Return whether `estimate` conforms to the bands and, if it is too imprecise to decide, what that would take.

    `reject_band` must contain `accept_band`.
    """
    value = estimate.value
    is_in_accept_band = accept_band.lower <= value <= accept_band.upper
    is_precise = estimate.margin <= accept_band.max_margin
    if is_in_accept_band and is_precise:
        return Conformity(decision=Decision.ACCEPTED)
    is_too_low = value < reject_band.lower and estimate.high < reject_band.guarded_lower
    is_too_high = value > reject_band.upper and estimate.low > reject_band.guarded_upper
    if is_too_low or is_too_high:
        return Conformity(decision=Decision.REJECTED)
    if not is_in_accept_band and reject_band.lower <= value <= reject_band.upper:
        return Conformity(decision=Decision.BETWEEN_BANDS)
    if is_precise and estimate.is_allowance_reducible and estimate.margin < estimate.half_width / 2:
        return Conformity(decision=Decision.LIMITED_BY_ALLOWANCE)

    if is_in_accept_band:
        target_margin = accept_band.max_margin
    else:
        distance = max(reject_band.guarded_lower - value, value - reject_band.guarded_upper)
        allowance = estimate.half_width - estimate.margin
        target_margin = max(distance - allowance, 0 if is_precise else accept_band.min_target_margin)
    squared_model_margin = max(estimate.margin**2 - estimate.sampling_margin**2, 0)
    squared_sampling_target = target_margin**2 - squared_model_margin
    sample_size_factor = math.inf
    if squared_sampling_target > 0:
        sample_size_factor = estimate.sampling_margin**2 / squared_sampling_target
    return Conformity(
        decision=Decision.IMPRECISE,
        sample_size_factor=sample_size_factor,
        target_margin=target_margin,
        is_limited_by_model=estimate.margin > MODEL_DOMINANCE_RATIO * estimate.sampling_margin,
    )
