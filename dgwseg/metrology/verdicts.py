"""Verdicts on a wheel's grade, concentration and mixing. `reporting.verdict_text` puts their reasons into words."""

import math
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto

from dgwseg.config.grades import CONCENTRATION_PER_VOLUME_FRACTION, Grade
from dgwseg.config.measurement import Spec
from dgwseg.metrology.conformity import (
    AcceptBand,
    Conformity,
    Decision,
    EstimateWithBudget,
    RejectBand,
    assess_conformity,
)
from dgwseg.metrology.wheel import MIN_GRITS_FOR_VERDICT, UnmeasuredWheel, Wheel, WheelMeasurement

MAX_RELATIVE_GRADE_MARGIN = 0.09
"""Maximum relative margin of a mean sieve size that confirms a standard grade."""
SIEVE_GUARD_FACTOR = 1.07
"""Graded crystals fill their band, so their mean size lies at least this factor inside both sieves."""
MIN_SIEVE_RATIO_FOR_BLEND = 1.45
"""A blend of grades fails a band whose upper limit is less than this factor above its lower limit."""
MAX_ADDITIONAL_IMAGE_FACTOR = 50
"""More images are recommended only up to this multiple of the present number."""


class Outcome(StrEnum):
    """The result of a verdict. The values are stored in the results."""

    CONSISTENT = "consistent"
    NOT_CONSISTENT = "not consistent"
    TOO_FEW = "too few grits to tell"
    UNDECIDED = "undecided"
    NO_VERDICT = "no verdict"
    EVEN = "evenly mixed"
    UNEVEN = "unevenly mixed"


FAILED_OUTCOMES = (Outcome.NOT_CONSISTENT, Outcome.UNEVEN)
OUTCOMES_WORST_FIRST = (*FAILED_OUTCOMES, Outcome.NO_VERDICT, Outcome.TOO_FEW, Outcome.UNDECIDED, Outcome.CONSISTENT)


class Reason(Enum):
    """The basis of a verdict."""

    UNUSABLE_MASKS = auto()
    UNCALIBRATED = auto()
    UNKNOWN_SURFACE = auto()
    TOO_FEW_GRITS = auto()
    TOO_FEW_INTERIOR_GRITS = auto()
    # The decisions of assess_conformity.
    ESTIMATE = auto()
    COARSER_THAN_NOMINAL = auto()
    UNKNOWN_SHAPE = auto()
    SAMPLING_ERROR = auto()
    MODEL_ERROR = auto()
    AUDIT_ERROR = auto()
    VALUE_AT_LIMIT = auto()
    # Grade.
    LOWER_BOUND_TOO_COARSE = auto()
    LOWER_BOUND_INCONCLUSIVE = auto()
    BLEND = auto()
    # Concentration.
    APPARENT_CONCENTRATION = auto()
    SINGLE_LAYER = auto()
    UPPER_BOUND_TOO_LOW = auto()
    # Mixing.
    NO_SPACING_STATISTICS = auto()
    MODEL_DISAGREES = auto()
    MIXING_FAULTS = auto()
    NO_MIXING_FAULTS = auto()


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    reason: Reason
    additional_image_count: int | None = None
    """The estimated number of further images that would give a decision."""
    additional_frame_count: int | None = None
    """The same for the reviewed frames of an audit."""


VERDICT_BY_DECISION = {
    Decision.ACCEPTED: Verdict(Outcome.CONSISTENT, Reason.ESTIMATE),
    Decision.REJECTED: Verdict(Outcome.NOT_CONSISTENT, Reason.ESTIMATE),
    Decision.BETWEEN_BANDS: Verdict(Outcome.NO_VERDICT, Reason.COARSER_THAN_NOMINAL),
    Decision.LIMITED_BY_ALLOWANCE: Verdict(Outcome.NO_VERDICT, Reason.UNKNOWN_SHAPE),
}
NO_CONCENTRATION_REASON_BY_SURFACE = {
    "unknown": Reason.UNKNOWN_SURFACE,
    "face": Reason.APPARENT_CONCENTRATION,
    "electroplated": Reason.SINGLE_LAYER,
}


def assess_wheel(wheel: Wheel) -> dict[str, Verdict]:
    """Return the verdicts by subject: "grade" and "concentration" if they are specified, and "mixing"."""
    spec = wheel.config.spec
    if isinstance(wheel, UnmeasuredWheel) or not wheel.is_trusted:
        is_requested = {"grade": bool(spec.band), "concentration": bool(spec.concentration), "mixing": True}
        verdict = Verdict(Outcome.NO_VERDICT, Reason.UNUSABLE_MASKS)
        return {subject: verdict for subject in is_requested if is_requested[subject]}
    verdicts = {}
    if spec.band:
        verdicts["grade"] = _assess_grade(wheel, spec.band)
    if spec.concentration:
        verdicts["concentration"] = _assess_concentration(wheel)
    verdicts["mixing"] = _assess_mixing(wheel)
    return verdicts


def compute_overall_outcome(wheel: Wheel) -> Outcome | None:
    """Return the worst outcome, or None for a measured wheel that has no specification and no fault."""
    if isinstance(wheel, UnmeasuredWheel) or not wheel.is_trusted:
        return Outcome.NO_VERDICT
    outcomes = [
        verdict.outcome
        for subject, verdict in assess_wheel(wheel).items()
        if subject != "mixing" or verdict.outcome == Outcome.UNEVEN
    ]
    return min(outcomes, key=OUTCOMES_WORST_FIRST.index, default=None)


def build_concentration_band(spec: Spec) -> AcceptBand:
    """Return the accept band of `spec`, which must have a concentration."""
    assert spec.concentration is not None
    tolerance = spec.tolerance_percent / 100
    return AcceptBand(
        lower=spec.concentration * (1 - tolerance),
        upper=spec.concentration * (1 + tolerance),
        max_margin=spec.concentration * tolerance,
        min_target_margin=spec.concentration * tolerance / 2,
    )


def build_too_few_grits_verdict(wheel: WheelMeasurement) -> Verdict:
    """Return the verdict for a wheel with fewer than MIN_GRITS_FOR_VERDICT interior grits."""
    pool = wheel.pool
    if pool.grit_count > 3 * MIN_GRITS_FOR_VERDICT > 3 * pool.interior_count:
        return Verdict(Outcome.NO_VERDICT, Reason.TOO_FEW_INTERIOR_GRITS)
    additional_image_count = None
    if wheel.interior_count:
        additional_image_count = math.ceil(len(pool.images) * (1.2 * MIN_GRITS_FOR_VERDICT / wheel.interior_count - 1))
    return Verdict(Outcome.TOO_FEW, Reason.TOO_FEW_GRITS, additional_image_count)


def _assess_grade(wheel: WheelMeasurement, grade: Grade) -> Verdict:
    if not wheel.is_calibrated:
        return Verdict(Outcome.NO_VERDICT, Reason.UNCALIBRATED)
    if wheel.config.surface == "unknown":
        return Verdict(Outcome.NO_VERDICT, Reason.UNKNOWN_SURFACE)
    if not wheel.has_enough_grits:
        return build_too_few_grits_verdict(wheel)
    sieve = wheel.sieve
    size = sieve.size
    if grade.mesh:
        # The standard's test sieves are coarser than the nominal ones, so a wheel fails only beyond the next grade.
        reject_band = RejectBand(lower=grade.lower_um, upper=grade.next_upper_um, guard_factor=SIEVE_GUARD_FACTOR)
        max_relative_margin = MAX_RELATIVE_GRADE_MARGIN
    else:
        reject_band = RejectBand(lower=grade.lower_um, upper=grade.upper_um)
        max_relative_margin = (grade.upper_um - grade.lower_um) / 2 / grade.middle_um
    if wheel.is_face:
        if size.low > reject_band.upper:
            return Verdict(Outcome.NOT_CONSISTENT, Reason.LOWER_BOUND_TOO_COARSE)
        return Verdict(Outcome.NO_VERDICT, Reason.LOWER_BOUND_INCONCLUSIVE)
    if sieve.is_blend and grade.upper_um < MIN_SIEVE_RATIO_FOR_BLEND * grade.lower_um:
        return Verdict(Outcome.NOT_CONSISTENT, Reason.BLEND)
    estimate = EstimateWithBudget(
        value=size.value,
        low=size.low,
        high=size.high,
        margin=sieve.relative_margin * size.value,
        sampling_margin=sieve.relative_sampling_margin * size.value,
        is_allowance_reducible=wheel.config.shape == "unknown",
    )
    accept_band = AcceptBand(lower=grade.lower_um, upper=grade.upper_um, max_margin=max_relative_margin * size.value)
    return _assess_estimate(wheel, estimate, accept_band, reject_band)


def _assess_concentration(wheel: WheelMeasurement) -> Verdict:
    if reason := NO_CONCENTRATION_REASON_BY_SURFACE.get(wheel.config.surface):
        return Verdict(Outcome.NO_VERDICT, reason)
    accept_band = build_concentration_band(wheel.config.spec)
    if not wheel.has_enough_grits:
        if wheel.max_area_fraction * CONCENTRATION_PER_VOLUME_FRACTION < accept_band.lower:
            return Verdict(Outcome.NOT_CONSISTENT, Reason.UPPER_BOUND_TOO_LOW)
        return build_too_few_grits_verdict(wheel)
    concentration = wheel.concentration
    sampling_margin = concentration.margin_without_audit
    if not wheel.audit:
        sampling_margin = wheel.pool.estimate_area_fraction().half_width * CONCENTRATION_PER_VOLUME_FRACTION
    estimate = EstimateWithBudget(
        value=concentration.value,
        low=concentration.low,
        high=concentration.high,
        margin=concentration.half_width,
        sampling_margin=sampling_margin,
    )
    reject_band = RejectBand(lower=accept_band.lower, upper=accept_band.upper)
    return _assess_estimate(wheel, estimate, accept_band, reject_band)


def _assess_mixing(wheel: WheelMeasurement) -> Verdict:
    if not wheel.has_enough_grits:
        return build_too_few_grits_verdict(wheel)
    if not wheel.has_trusted_positions or wheel.mixing.is_inconclusive:
        return Verdict(Outcome.NO_VERDICT, Reason.MODEL_DISAGREES)
    if math.isnan(wheel.mixing.gap_ratio):
        return Verdict(Outcome.NO_VERDICT, Reason.NO_SPACING_STATISTICS)
    if wheel.mixing.faults:
        return Verdict(Outcome.UNEVEN, Reason.MIXING_FAULTS)
    return Verdict(Outcome.EVEN, Reason.NO_MIXING_FAULTS)


def _assess_estimate(
    wheel: WheelMeasurement, estimate: EstimateWithBudget, accept_band: AcceptBand, reject_band: RejectBand
) -> Verdict:
    """Return the verdict on `estimate`. If more audit frames would decide it, they are recommended before images."""
    conformity = assess_conformity(estimate, accept_band, reject_band)
    if wheel.audit and conformity.decision is Decision.IMPRECISE:
        squared_target = conformity.target_margin**2 - estimate.sampling_margin**2
        squared_audit_margin = estimate.margin**2 - estimate.sampling_margin**2
        if 0 < squared_target < squared_audit_margin:
            margin_ratio = math.sqrt(squared_target / squared_audit_margin)
            frame_count = wheel.audit.lot.record.progress.count_additional_frames(margin_ratio)
            return Verdict(Outcome.UNDECIDED, Reason.AUDIT_ERROR, additional_frame_count=max(frame_count, 1))
        conformity = assess_conformity(replace(estimate, sampling_margin=estimate.margin), accept_band, reject_band)
    return _convert_to_verdict(conformity, len(wheel.pool.images))


def _convert_to_verdict(conformity: Conformity, image_count: int) -> Verdict:
    if conformity.decision is not Decision.IMPRECISE:
        return VERDICT_BY_DECISION[conformity.decision]
    additional_images = image_count * (conformity.sample_size_factor - 1)
    if additional_images <= MAX_ADDITIONAL_IMAGE_FACTOR * image_count:
        return Verdict(Outcome.UNDECIDED, Reason.SAMPLING_ERROR, max(1, math.ceil(additional_images)))
    if conformity.is_limited_by_model:
        return Verdict(Outcome.UNDECIDED, Reason.MODEL_ERROR)
    return Verdict(Outcome.UNDECIDED, Reason.VALUE_AT_LIMIT)
