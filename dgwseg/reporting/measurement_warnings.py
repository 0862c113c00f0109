"""The warnings about a wheel's figures. Each names the quantities that it affects, and is shown beside them."""

from collections.abc import Iterator

import numpy as np

from dgwseg.config.grades import NARROW_GRADES
from dgwseg.metrology.model_validation import UNKNOWN_ERROR_ADVICE
from dgwseg.metrology.verdicts import build_too_few_grits_verdict
from dgwseg.metrology.wheel import WheelMeasurement
from dgwseg.reporting.extension_registry import EXTENSIONS
from dgwseg.reporting.result_extension import MeasurementWarning, Quantity
from dgwseg.reporting.verdict_text import describe_rejection, describe_verdict, is_segmented_by_height
from dgwseg.text import format_list

MIN_GRIT_LENGTH_PX = 10
MAX_CONCENTRATION = 175
PLAUSIBLE_DIAMETER_RANGE_UM = (0.05, 3000)
MAX_MERGED_FRACTION = 0.1
MAX_LISTED_LABEL_WARNINGS = 2
OOD_ADVICE = "Take the images again, or label a few and fine-tune the model with init_from=."
HEIGHT_SEGMENTATION_ADVICE = "Check the outlines in the report. For intervals and verdicts, add photographs or masks."
EXCLUDED_IMAGES_LABEL = "images left out"


QUANTITY_BY_COLUMN_PREFIX = {
    "grits_per_": Quantity.COUNT,
    "area_fraction": Quantity.AREA,
    "concentration": Quantity.AREA,
    "sieve_size": Quantity.GRADE,
    "grade": Quantity.GRADE,
    "nearest_neighbour": Quantity.SPACING,
    "mixing": Quantity.SPACING,
    "d": Quantity.SIZE,
}


def collect_warnings(wheel: WheelMeasurement) -> list[MeasurementWarning]:
    checks = (_check_model, _check_coverage, _check_labels, _check_calibration, _check_sampling, _check_plausibility)
    extension_checks = (extension.collect_warnings for extension in EXTENSIONS)
    return [warning for check in (*checks, *extension_checks) for warning in check(wheel)]


def collect_messages(wheel: WheelMeasurement) -> list[str]:
    """Return the messages of the warnings, followed by the notes."""
    return [*(warning.message for warning in collect_warnings(wheel)), *_iter_notes(wheel)]


def get_column_quantity(column: str) -> Quantity:
    """Return the quantity that a column of the results, or the subject of a verdict, belongs to."""
    return next(quantity for prefix, quantity in QUANTITY_BY_COLUMN_PREFIX.items() if column.startswith(prefix))


def format_warning_labels(warnings: list[MeasurementWarning], quantity: Quantity) -> str:
    """Return the labels of the warnings that affect `quantity`, as one line."""
    return "; ".join(dict.fromkeys(warning.label for warning in warnings if warning.quantities & quantity))


def _iter_notes(wheel: WheelMeasurement) -> Iterator[str]:
    """Yield the notes that do not affect the validity of any figure."""
    if wheel.config.surface == "unknown" and not is_segmented_by_height(wheel):
        yield (
            "Naming the surface would add: with surface=section, the grade and concentration; with surface=face, a "
            "lower bound for the grade and an apparent concentration; with surface=electroplated, the grade."
        )
    if not wheel.is_calibrated:
        yield "There is no pixel size, so sizes are in pixels. pixel_size_um= would give µm and grits per mm²."
    for image in wheel.pool.images:
        if image.source.duplicate_names:
            yield f"Not counted, as a copy of {image.source.name}: {', '.join(image.source.duplicate_names)}."
    for extension in EXTENSIONS:
        yield from extension.collect_notes(wheel)


def _check_model(wheel: WheelMeasurement) -> Iterator[MeasurementWarning]:
    consequence = "The figures may be far off, and no interval, grade, concentration or verdict is given."
    if wheel.unknown_error_reason:
        yield MeasurementWarning(
            quantities=Quantity.ALL,
            label="unvalidated model",
            text=f"{describe_rejection(wheel)} {consequence}",
            advice=HEIGHT_SEGMENTATION_ADVICE if is_segmented_by_height(wheel) else UNKNOWN_ERROR_ADVICE,
        )
    if wheel.ood_images:
        sources = [image.source for image in wheel.ood_images]
        images = format_list([f"{source.name} ({', '.join(source.ood_reasons)})" for source in sources])
        text = f"The model does not suit {images}."
        if wheel.is_out_of_distribution:
            yield MeasurementWarning(
                quantities=Quantity.ALL,
                label="unsuitable model",
                text=f"{text} {consequence}",
                advice=OOD_ADVICE,
            )
        else:
            yield MeasurementWarning(quantities=Quantity.ALL, label=EXCLUDED_IMAGES_LABEL, text=text)
    if wheel.detection_limit > 0:
        limit = f"{wheel.detection_limit:.2g}" if wheel.detection_limit < 10 else f"{wheel.detection_limit:.0f}"
        unit = "µm" if wheel.is_calibrated else "pixels"
        yield MeasurementWarning(
            quantities=Quantity.COUNT | Quantity.SIZE | Quantity.SPACING,
            label="small grits missed",
            text=f"The model misses most grits under {limit} {unit}. The intervals allow for that.",
        )


def _check_coverage(wheel: WheelMeasurement) -> Iterator[MeasurementWarning]:
    if wheel.unlabelled_images:
        yield MeasurementWarning(
            quantities=Quantity.ALL,
            label=EXCLUDED_IMAGES_LABEL,
            text=f"There are no complete labels for {format_list(wheel.unlabelled_images)}.",
        )
    if wheel.uncalibrated_images:
        yield MeasurementWarning(
            quantities=Quantity.ALL,
            label=EXCLUDED_IMAGES_LABEL,
            text=f"There is no pixel size for {format_list(wheel.uncalibrated_images)}.",
            advice="Give it in table=.",
        )


def _check_labels(wheel: WheelMeasurement) -> Iterator[MeasurementWarning]:
    texts = [text for image in wheel.pool.images for text in image.source.label_warnings]
    if len(texts) > MAX_LISTED_LABEL_WARNINGS:
        texts[MAX_LISTED_LABEL_WARNINGS:] = [f"There are {len(texts) - MAX_LISTED_LABEL_WARNINGS} more such warnings."]
    if texts:
        image_names = [image.source.name for image in wheel.pool.images if image.source.label_warnings]
        yield MeasurementWarning(
            quantities=Quantity.ALL,
            label="doubtful labels",
            text=f"There were warnings about the labels of {format_list(image_names)}.",
            advice=" ".join(texts),
        )
    if wheel.sieve.merged_fraction > MAX_MERGED_FRACTION:
        yield MeasurementWarning(
            quantities=Quantity.COUNT | Quantity.SIZE | Quantity.SPACING,
            label="merged grits",
            text=f"{wheel.sieve.merged_fraction:.0%} of the grit area has concave outlines, as where touching grits "
            "share one label. The grade leaves these out, but the count and sizes do not.",
        )


def _check_calibration(wheel: WheelMeasurement) -> Iterator[MeasurementWarning]:
    if not wheel.is_calibrated and len(wheel.pool.images) > 1:
        yield MeasurementWarning(
            quantities=Quantity.SCALED,
            label="magnification assumed",
            text="The images are pooled as if all had the same magnification.",
        )
    if sources := [image.source for image in wheel.pool.images if image.source.overridden_pixel_size_um]:
        first = sources[0]
        image_names = format_list([source.name for source in sources])
        yield MeasurementWarning(
            quantities=Quantity.SCALED,
            label="pixel size overridden",
            text=f"The pixel size used differs from the one recorded in {image_names}: "
            f"{first.pixel_size_um:.4g} µm in place of {first.overridden_pixel_size_um:.4g} µm for {first.name}.",
        )


def _check_sampling(wheel: WheelMeasurement) -> Iterator[MeasurementWarning]:
    pool = wheel.pool
    if not wheel.has_enough_grits:
        verdict = describe_verdict(wheel, "mixing", build_too_few_grits_verdict(wheel))
        yield MeasurementWarning(
            quantities=Quantity.ALL,
            label="few grits",
            text=f"Neither grade nor mixing can be told. {verdict.statement}",
            advice=verdict.advice,
        )
    elif len(pool.images) == 1:
        yield MeasurementWarning(
            quantities=Quantity.ALL,
            label="one image",
            text="The figures describe one location, and cannot show how the wheel varies between locations.",
        )
    if pool.interior_count < pool.grit_count / 3:
        yield MeasurementWarning(
            quantities=Quantity.SCALED,
            label="small field",
            text="Most grits touch the edge, so the largest may never be seen whole.",
            advice="Use a lower magnification.",
        )
    if pool.interior_count and np.median(pool.collect_property("feret_max", dimension=0)) < MIN_GRIT_LENGTH_PX:
        yield MeasurementWarning(
            quantities=Quantity.SIZE | Quantity.GRADE | Quantity.AREA,
            label="low resolution",
            text=f"Most grits are under {MIN_GRIT_LENGTH_PX} pixels long, so their sizes and shapes are rough.",
        )


def _check_plausibility(wheel: WheelMeasurement) -> Iterator[MeasurementWarning]:
    sieve = wheel.sieve
    if sieve.is_blend and wheel.has_enough_grits:
        yield MeasurementWarning(
            quantities=Quantity.GRADE, label="no grade", text="The sizes spread too far for any one grade."
        )
    elif sieve.size.is_known and not NARROW_GRADES[0].lower_um <= sieve.size.value < NARROW_GRADES[-1].upper_um:
        yield MeasurementWarning(
            quantities=Quantity.GRADE, label="no grade", text="The size lies outside the FEPA grades D46 to D1181."
        )
    if wheel.config.surface == "section" and wheel.concentration.value > MAX_CONCENTRATION:
        yield MeasurementWarning(
            quantities=Quantity.AREA,
            label="implausible",
            text=f"C{wheel.concentration.value:.0f} is more than wheels are made with.",
            advice="Check the surface and the outlines.",
        )
    if (wheel.config.spec.concentration or 0) > MAX_CONCENTRATION:
        yield MeasurementWarning(
            quantities=Quantity.AREA,
            label="implausible specification",
            text=f"The specified C{wheel.config.spec.concentration:g} is more than wheels are made with.",
        )
    min_diameter_um, max_diameter_um = PLAUSIBLE_DIAMETER_RANGE_UM
    is_plausible_size = min_diameter_um <= wheel.diameters_by_number[50].value <= max_diameter_um
    if wheel.is_calibrated and wheel.pool.interior_count and not is_plausible_size:
        yield MeasurementWarning(
            quantities=Quantity.SCALED,
            label="implausible",
            text="No abrasive grit has this size.",
            advice="Check the pixel size and its unit.",
        )
