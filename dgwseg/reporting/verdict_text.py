"""The reasons for verdicts, as the sentences that the results store."""

import math
from dataclasses import dataclass

from dgwseg.config.grades import CONCENTRATION_PER_VOLUME_FRACTION
from dgwseg.metrology.estimate import Estimate
from dgwseg.metrology.mixing import MixingFault
from dgwseg.metrology.verdicts import FAILED_OUTCOMES, Outcome, Reason, Verdict, assess_wheel, build_concentration_band
from dgwseg.metrology.wheel import MIN_GRITS_FOR_VERDICT, UnmeasuredWheel, Wheel, WheelMeasurement
from dgwseg.reporting.page import format_count
from dgwseg.text import format_list
from dgwseg.topography.height_dataset import SEGMENTATION_RECORD

REASON_TEMPLATES = {
    Reason.UNCALIBRATED: "There is no pixel size.",
    Reason.UNKNOWN_SURFACE: "The surface is not named.",
    Reason.TOO_FEW_GRITS: "Grits inside the field: {interior_count}. At least {min_grit_count} are needed.",
    Reason.TOO_FEW_INTERIOR_GRITS: "Only {interior_count} grits lie inside the field.",
    Reason.ESTIMATE: "{finding}",
    Reason.COARSER_THAN_NOMINAL: "{finding} Grit that meets the standard can read so coarse.",
    Reason.UNKNOWN_SHAPE: "{finding} The answer depends on the crystals' shape.",
    Reason.SAMPLING_ERROR: "{finding} The interval is too wide.",
    Reason.MODEL_ERROR: "{finding} The interval is too wide.",
    Reason.AUDIT_ERROR: "{finding} The interval is too wide.",
    Reason.VALUE_AT_LIMIT: "{finding} The interval is too wide, and the value lies at the limit.",
    Reason.LOWER_BOUND_TOO_COARSE: "{finding}",
    Reason.LOWER_BOUND_INCONCLUSIVE: "{finding} A face cannot rule this out, but only a section can confirm it.",
    Reason.BLEND: "The sizes spread too far for any one grade.",
    Reason.APPARENT_CONCENTRATION: "A face gives only an apparent concentration.",
    Reason.SINGLE_LAYER: "An electroplated wheel has one layer, and so no concentration.",
    Reason.UPPER_BOUND_TOO_LOW: "{finding}",
    Reason.NO_SPACING_STATISTICS: "No image has three grits inside the field.",
    Reason.MODEL_DISAGREES: "The model's errors could cause or hide uneven mixing.",
    Reason.MIXING_FAULTS: "Beyond what chance explains, {mixing_faults}.",
    Reason.NO_MIXING_FAULTS: "No more clusters or bare patches were found than random placement gives.",
}
"""What was found, for any reader. `{finding}` is the measured value, followed by the limits of the specification."""
ADVICE_TEMPLATES = {
    Reason.UNCALIBRATED: "Give pixel_size_um=.",
    Reason.UNKNOWN_SURFACE: "Give surface=section, face or electroplated.",
    Reason.TOO_FEW_GRITS: "{image_advice}",
    Reason.TOO_FEW_INTERIOR_GRITS: "Use a lower magnification.",
    Reason.COARSER_THAN_NOMINAL: "To decide, give spec.size_min_um and size_max_um.",
    Reason.UNKNOWN_SHAPE: "To decide, give shape=.",
    Reason.SAMPLING_ERROR: "About {more_images} like these should decide.",
    Reason.MODEL_ERROR: (
        "More images would not decide: the model's own error is too large. "
        "Audit these images with dgwseg-audit, or label more and train it again."
    ),
    Reason.AUDIT_ERROR: "About {additional_frame_count} more frames of the audit should decide.",
    Reason.MODEL_DISAGREES: "Train it on the audit's labels, and audit it again.",
    Reason.VALUE_AT_LIMIT: "More images would hardly decide.",
    Reason.APPARENT_CONCENTRATION: "Measure a polished section.",
    Reason.NO_SPACING_STATISTICS: "Use a lower magnification.",
}
"""What the operator can do about it. A certificate omits this."""
MIXING_FAULT_TEXTS = {
    MixingFault.CLUSTERS: "grits lie in clusters",
    MixingFault.GAPS: "some patches are bare and others crowded",
    MixingFault.DENSITY_VARIES_BETWEEN_IMAGES: "some images hold many more grits than others",
}


@dataclass(frozen=True, kw_only=True)
class VerdictText:
    outcome: Outcome
    statement: str
    advice: str = ""

    @property
    def reason(self) -> str:
        return f"{self.statement} {self.advice}".rstrip()

    @property
    def is_failed(self) -> bool:
        return self.outcome in FAILED_OUTCOMES


def describe_verdicts(wheel: Wheel) -> dict[str, VerdictText]:
    """Return the verdicts of `wheel` by subject, with their reasons in words."""
    return {subject: describe_verdict(wheel, subject, verdict) for subject, verdict in assess_wheel(wheel).items()}


def describe_verdict(wheel: Wheel, subject: str, verdict: Verdict) -> VerdictText:
    """Return the `verdict` of `wheel` on `subject` in words."""
    if isinstance(wheel, UnmeasuredWheel) or verdict.reason is Reason.UNUSABLE_MASKS:
        return VerdictText(outcome=verdict.outcome, statement=describe_rejection(wheel) or "")
    template = REASON_TEMPLATES[verdict.reason]
    finding = ""
    if "{finding}" in template:
        finding = _describe_sieve_size(wheel) if subject == "grade" else _describe_concentration(wheel)
    image_count = verdict.additional_image_count
    more_images = format_count(image_count or 0, "more image")
    values = vars(verdict) | {
        "finding": finding,
        "interior_count": wheel.interior_count,
        "min_grit_count": MIN_GRITS_FOR_VERDICT,
        "image_advice": "" if image_count is None else f"About {more_images} would give them.",
        "more_images": more_images,
        "mixing_faults": " and ".join(MIXING_FAULT_TEXTS[fault] for fault in wheel.mixing.faults),
    }
    return VerdictText(
        outcome=verdict.outcome,
        statement=template.format_map(values),
        advice=ADVICE_TEMPLATES.get(verdict.reason, "").format_map(values),
    )


def describe_rejection(wheel: Wheel) -> str | None:
    """Return why `wheel` gets no verdict, grade, mixing result or interval, or None if it gets them."""
    if isinstance(wheel, UnmeasuredWheel):
        if wheel.unlabelled_images:
            image_names = format_list(wheel.unlabelled_images)
            return f"This wheel was not measured: there are no complete labels for {image_names}."
        return "This wheel was not measured: none of the images in use belongs to it."
    if wheel.unknown_error_reason and is_segmented_by_height(wheel):
        return "The grits were found by their height alone, which was checked only on simulated wheels."
    if wheel.unknown_error_reason:
        return wheel.unknown_error_reason
    return "The model does not suit these images." if wheel.is_out_of_distribution else None


def is_segmented_by_height(wheel: WheelMeasurement) -> bool:
    """Return whether the grits of `wheel` were found in height maps, without a trained model."""
    return SEGMENTATION_RECORD in wheel.models


def _describe_sieve_size(wheel: WheelMeasurement) -> str:
    size = wheel.sieve.size
    limits = wheel.config.spec.describe_size_limits()
    if wheel.is_face:
        decimals = 0 if size.low >= 20 else 1
        return f"The mean sieve size is at least {size.low:.{decimals}f} µm. {limits}"
    return f"The mean sieve size is {_format_with_interval(size)} µm. {limits}"


def _describe_concentration(wheel: WheelMeasurement) -> str:
    band = build_concentration_band(wheel.config.spec)
    limits = f"C{wheel.config.spec.concentration:g} allows {band.lower:.4g} to {band.upper:.4g}."
    if wheel.has_enough_grits:
        return f"The concentration is {_format_with_interval(wheel.concentration)}. {limits}"
    upper_bound = math.ceil(wheel.max_area_fraction * CONCENTRATION_PER_VOLUME_FRACTION)
    return f"The area examined holds so few grits that the concentration is at most {upper_bound}. {limits}"


def _format_with_interval(estimate: Estimate) -> str:
    if estimate.value >= 20:
        decimals = 0
    elif estimate.value >= 2:
        decimals = 1
    else:
        decimals = 2
    return f"{estimate.value:.{decimals}f} ({estimate.low:.{decimals}f} to {estimate.high:.{decimals}f})"
