"""The class fractions and wear flats in the results of dgwseg-measure."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dgwseg.annotations.class_counts import ClassCounts
from dgwseg.classification.fractions import ClassFractions, estimate_class_fractions
from dgwseg.metrology.estimate import Estimate
from dgwseg.metrology.image_measurement import ImageMeasurement
from dgwseg.metrology.model_validation import explain_unknown_error
from dgwseg.metrology.wheel import WheelMeasurement
from dgwseg.reporting.class_scores import describe_class_scores
from dgwseg.reporting.result_extension import MeasurementWarning, Quantity, ResultExtension, WheelResult


def estimate_wheel_classes(wheel: WheelMeasurement) -> ClassFractions | None:
    """Return the fractions of a wheel's classes and wear flats, or None if its images have none."""
    images = [image for image in wheel.pool.images if image.get_attachment(ClassCounts)]
    if not images:
        return None
    # Predictions of different classifiers have no common confusion matrix, and so no interval.
    models = [image.source.model for image in images if image.source.model]
    has_one_classifier = all(model.classes == models[0].classes for model in models)
    estimate_fractions = partial(
        estimate_class_fractions,
        [_get_class_counts(image) for image in wheel.pool.images],
        pixel_sizes_um=wheel.pool.pixel_sizes.tolist(),
    )
    if (classes := estimate_fractions(model=models[0] if models else None)) is None:
        return None
    # An audit finds the error of the classes, but not that of the wear flats.
    is_simulated = all(image.source.simulated for image in images)
    is_validated = not any(explain_unknown_error(model, simulated_images=is_simulated) for model in models)
    if not (wheel.is_trusted and is_validated and has_one_classifier):
        classes = classes.drop_intervals()
    if wheel.audit and (observed := estimate_fractions()):
        classes = replace(
            classes,
            fractions=_correct_estimates(observed.fractions, wheel.audit.correct_class_fraction),
            non_grit_area_fractions=_correct_estimates(
                observed.non_grit_area_fractions, wheel.audit.correct_class_area_fraction
            ),
        )
    return classes


def _correct_estimates(
    estimates: Mapping[str, Estimate], correct: Callable[[Estimate, str], Estimate]
) -> dict[str, Estimate]:
    """Return the audit's estimates. If its reviews have no classes, the model's values remain, without intervals."""
    corrected = {name: correct(estimate, name) for name, estimate in estimates.items()}
    return {name: item if item.is_known else Estimate(estimates[name].value) for name, item in corrected.items()}


def _get_class_counts(image: ImageMeasurement) -> ClassCounts:
    return image.get_attachment(ClassCounts) or ClassCounts(
        unclassified_count=len(image.grits),
        grit_area=int(image.grits.area.sum()),
        specimen_area=int(image.block_specimen_areas.sum()),
    )


class ClassResults(ResultExtension):
    """Adds each grit's class and wear flat, and each wheel's fractions."""

    def collect_grit_columns(self, image: ImageMeasurement) -> Mapping[str, np.ndarray]:
        columns = {}
        if counts := image.get_attachment(ClassCounts):
            indices = image.grits.label - 1
            if counts.names:
                columns["class_name"] = np.array(counts.grit_class_names, object)[indices]
            if counts.wear_flat_areas is not None:
                columns["wear_flat_fraction"] = counts.wear_flat_areas[indices] / image.grits.area
        return columns

    def collect_results(self, wheel: WheelMeasurement) -> Iterator[WheelResult]:
        if (classes := estimate_wheel_classes(wheel)) is None:
            return
        for name, estimate in classes.fractions.items():
            label = f"Class {name}" + (" (no grit)" if name in classes.non_grit_area_fractions else "")
            yield WheelResult(
                key="class_fractions", member=name, label=label, estimate=estimate, unit="%", quantity=Quantity.CLASS
            )
        for name, estimate in classes.non_grit_area_fractions.items():
            yield WheelResult(
                key="non_grit_area_fractions",
                member=name,
                label=f"Area of {name}",
                estimate=estimate,
                unit="%",
                quantity=Quantity.CLASS,
            )
        if classes.wear_flat_fraction:
            yield WheelResult(
                key="wear_flat_fraction",
                label="Area of wear flats",
                estimate=classes.wear_flat_fraction,
                unit="%",
                quantity=Quantity.CLASS,
            )

    def collect_summary_fields(self, wheel: WheelMeasurement) -> Mapping[str, Any]:
        classes = estimate_wheel_classes(wheel)
        if not (classes and classes.counts):
            return {}
        return {"class_counts": classes.counts, "unclassified_grits": classes.unclassified_count}

    def collect_warnings(self, wheel: WheelMeasurement) -> Iterator[MeasurementWarning]:
        if (classes := estimate_wheel_classes(wheel)) is None:
            return
        if classes.unclassified_count:
            text = (
                f"{classes.unclassified_count:,} grits have no class. The class fractions are those of the other "
                f"{sum(classes.counts.values()):,} objects."
            )
            advice = "Give every grit a class. Fiji removes the classes of a predicted mask when it saves the file."
            yield MeasurementWarning(quantities=Quantity.CLASS, label="partly classified", text=text, advice=advice)
        estimates = {"the class fractions": classes.fractions.values(), "the wear flats": [classes.wear_flat_fraction]}
        subjects = [
            subject
            for subject, items in estimates.items()
            if any(item and item.value > 0 and not item.has_interval for item in items)
        ]
        if subjects and wheel.is_trusted:
            yield MeasurementWarning(
                quantities=Quantity.CLASS,
                label="not validated",
                text=f"The figures for {' and '.join(subjects)} are the model's own, and their error is unknown.",
                advice="Train on more classes and flats in checked regions, or review the classes in an audit.",
            )

    def describe_method(self, wheel: WheelMeasurement) -> Mapping[str, str]:
        if estimate_wheel_classes(wheel) is None:
            return {}
        sentences = [
            "A class's fraction is its count over that of all classified objects. Objects that are no grit, such as "
            "pull-outs, count there, but in no density, size or concentration. Areas are fractions of the specimen.",
            *(sentence for model in wheel.models for sentence in describe_class_scores(model.classes)[:1]),
        ]
        return {"Classes and wear flats": " ".join(sentences)}
