"""The fraction of each class and of the wear flats, pooled over images, with 95% confidence intervals."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, ndtri, stdtrit

from dgwseg.annotations.class_counts import ClassCounts
from dgwseg.annotations.class_names import sort_class_names
from dgwseg.annotations.provenance import ModelRecord
from dgwseg.metrology.estimate import Estimate
from dgwseg.text import normalize_name

type FloatArray = NDArray[np.float64]

TAIL_PROBABILITY = 0.025
DRAW_COUNT = 400
EM_ITERATION_COUNT = 150
MIN_VALIDATED_OBJECTS = 30
MIN_VALIDATED_FLATS = 10


@dataclass(frozen=True, kw_only=True)
class ClassFractions:
    """The classes and wear flats of a set of images."""

    counts: dict[str, int]
    """Empty if there are fewer than two classes."""
    fractions: dict[str, Estimate]
    """Each class's count over that of all classified objects, including those that are no grit."""
    non_grit_area_fractions: dict[str, Estimate]
    """The fraction of the specimen that each class covers that is no grit."""
    wear_flat_fraction: Estimate | None
    unclassified_count: int

    def drop_intervals(self) -> ClassFractions:
        """Return the same values without intervals, for masks whose error is unknown."""
        return replace(
            self,
            fractions={name: Estimate(item.value) for name, item in self.fractions.items()},
            non_grit_area_fractions={name: Estimate(item.value) for name, item in self.non_grit_area_fractions.items()},
            wear_flat_fraction=self.wear_flat_fraction and Estimate(self.wear_flat_fraction.value),
        )


def estimate_class_fractions(
    images: Sequence[ClassCounts], model: ModelRecord | None = None, pixel_sizes_um: Sequence[float] | None = None
) -> ClassFractions | None:
    """Return the pooled fractions, or None if `images` have no wear flats and no class other than one of grits.

    The intervals allow for sampling, and for the cross-validated error of `model` if that predicted the classes.
    """
    names = sort_class_names(name for image in images for name in image.names)
    non_grit_keys = {normalize_name(name) for image in images for name in image.non_grit_names}
    if len(names) < 2 and not non_grit_keys:
        names = ()
    has_flats = any(image.wear_flat_areas is not None for image in images)
    if not (names or has_flats):
        return None
    pixel_areas = np.ones(len(images)) if pixel_sizes_um is None else np.square(pixel_sizes_um)
    specimen_areas = pixel_areas * [image.specimen_area for image in images]
    counts = _tabulate([image.counts for image in images], names)
    fractions = [estimate_proportion(class_counts, counts.sum(axis=1)) for class_counts in counts.T]
    sampling_fractions = fractions
    if model and names:
        fractions = _allow_for_confusion(fractions, counts, names, model.classes)

    areas = _tabulate([image.areas for image in images], names)
    squared_areas = _tabulate([image.squared_areas for image in images], names)
    area_fractions = {}
    for index, name in enumerate(names):
        if normalize_name(name) in non_grit_keys:
            estimate = _estimate_area_fraction(
                pixel_areas * areas[:, index], pixel_areas**2 * squared_areas[:, index], specimen_areas
            )
            area_fractions[name] = _widen_alike(estimate, sampling_fractions[index], fractions[index])
    return ClassFractions(
        counts=dict(zip(names, counts.sum(axis=0).astype(int).tolist(), strict=True)),
        fractions=dict(zip(names, fractions, strict=True)),
        non_grit_area_fractions=area_fractions,
        wear_flat_fraction=_estimate_wear_flats(images, pixel_areas, specimen_areas, model) if has_flats else None,
        unclassified_count=sum(image.unclassified_count for image in images) if names else 0,
    )


def _tabulate(mappings: Sequence[Mapping[str, float]], names: Sequence[str]) -> FloatArray:
    """Return the value of each class in each image, of the shape (images, classes)."""
    rows = [{normalize_name(name): value for name, value in mapping.items()} for mapping in mappings]
    return np.array([[row.get(normalize_name(name), 0) for name in names] for row in rows], float)


def _compute_efficiency(numerators: FloatArray, denominators: FloatArray, independent_variance: float) -> float:
    """Return the factor, at most 1, by which differences between images reduce the effective number of objects.

    `independent_variance` is the variance of the sum of `numerators` if the objects are independent. The image-level
    variance includes the ratio of the t and normal quantiles (Korn and Graubard, Survey Methodology 24, 1998).
    """
    weights = denominators / denominators.sum()
    image_count = np.count_nonzero(weights)
    if image_count < 2 or not independent_variance:
        return 1
    residuals = numerators - weights * numerators.sum()
    excess_variance = np.sum(residuals**2 / (1 - weights)) - independent_variance
    if excess_variance <= 0:
        return 1
    variance = independent_variance + excess_variance
    degrees_of_freedom = (image_count - 1) * (variance / excess_variance) ** 2  # Satterthwaite
    quantile_ratio = stdtrit(degrees_of_freedom, TAIL_PROBABILITY) / ndtri(TAIL_PROBABILITY)
    return float(independent_variance / variance / quantile_ratio**2)


def _compute_binomial_interval(fraction: float, total: float) -> Estimate:
    """Return the Clopper–Pearson interval. `total` need not be an integer."""
    count = fraction * total
    low = betaincinv(count, total - count + 1, TAIL_PROBABILITY) if fraction > 0 else 0
    high = betaincinv(count + 1, total - count, 1 - TAIL_PROBABILITY) if fraction < 1 else 1
    return Estimate(fraction, float(low), float(high))


def _get_effective_total(counts: FloatArray, totals: FloatArray) -> float:
    total = totals.sum()
    return total * _compute_efficiency(counts, totals, counts.sum() * (1 - counts.sum() / total))


def estimate_proportion(counts: FloatArray, totals: FloatArray) -> Estimate:
    """Return the sum of `counts` over that of `totals`, which have one entry for each image."""
    if not totals.any():
        return Estimate()
    return _compute_binomial_interval(float(counts.sum() / totals.sum()), _get_effective_total(counts, totals))


def _estimate_area_fraction(areas: FloatArray, squared_areas: FloatArray, specimen_areas: FloatArray) -> Estimate:
    """Return the area fraction of objects that occur at random, given each image's sums over them.

    Without any object, their size is unknown, and so is the upper bound.
    """
    if not specimen_areas.any():
        return Estimate()
    if not areas.any():
        return Estimate(0)
    fraction = float(areas.sum() / specimen_areas.sum())
    object_count = areas.sum() ** 2 / squared_areas.sum()
    object_count *= _compute_efficiency(areas, specimen_areas, squared_areas.sum())
    return _compute_binomial_interval(fraction, object_count / fraction)


def _allow_for_confusion(
    fractions: list[Estimate], counts: FloatArray, names: Sequence[str], validation: Mapping[str, Any]
) -> list[Estimate]:
    """Return `fractions` with intervals that also hold the true fractions that explain the predicted ones.

    A classifier's rate of confusing two classes does not depend on their fractions, which differ between wheels. So
    each random draw of the confusion matrix and of the predicted fractions is inverted by expectation–maximization.
    """
    confusion = np.array(validation.get("confusion", []), float)
    if confusion.sum() < MIN_VALIDATED_OBJECTS or list(names) != validation["names"] or not counts.any():
        return [Estimate(fraction.value) for fraction in fractions]
    rng = np.random.default_rng(0)
    class_count = len(names)
    values = np.array([fraction.value for fraction in fractions])
    effective_totals = np.array([_get_effective_total(column, counts.sum(axis=1)) for column in counts.T])
    predicted = _draw_dirichlet(rng, values * np.average(effective_totals, weights=values) + 1 / class_count)
    rates = _draw_dirichlet(rng, confusion / validation["design_effect"] + 1 / class_count)
    draws = _draw_dirichlet(rng, np.ones(class_count))  # classes that cannot be told apart stay at random fractions
    for _ in range(EM_ITERATION_COUNT):
        expected = np.einsum("dt,dtp->dp", draws, rates)
        draws *= np.einsum("dtp,dp->dt", rates, predicted / np.maximum(expected, 1e-12))
    lows, highs = np.quantile(draws, [TAIL_PROBABILITY, 1 - TAIL_PROBABILITY], axis=0).tolist()
    return [
        Estimate(fraction.value, min(fraction.low, low), max(fraction.high, high))
        for fraction, low, high in zip(fractions, lows, highs, strict=True)
    ]


def _draw_dirichlet(rng: np.random.Generator, concentrations: FloatArray) -> FloatArray:
    """Return `DRAW_COUNT` draws, each of the shape of `concentrations` and with a sum of 1 along the last axis."""
    draws = rng.gamma(concentrations, size=(DRAW_COUNT, *concentrations.shape)) + 1e-300
    return draws / draws.sum(axis=-1, keepdims=True)


def _widen_alike(estimate: Estimate, original: Estimate, widened: Estimate) -> Estimate:
    """Return `estimate` with each bound scaled by the factor that turned the bound of `original` into `widened`."""
    if not estimate.value:
        return estimate
    low = estimate.low * widened.low / original.low if original.low else 0
    return Estimate(estimate.value, low, estimate.high * widened.high / original.high).clip(0, 1)


def _estimate_wear_flats(
    images: Sequence[ClassCounts], pixel_areas: FloatArray, specimen_areas: FloatArray, model: ModelRecord | None
) -> Estimate:
    flat_areas = [np.zeros(0) if image.wear_flat_areas is None else image.wear_flat_areas * 1.0 for image in images]
    estimate = _estimate_area_fraction(
        pixel_areas * [areas.sum() for areas in flat_areas],
        pixel_areas**2 * [areas @ areas for areas in flat_areas],
        specimen_areas,
    )
    if not (model and estimate.has_interval):
        return estimate
    validation = model.classes.get("wear_flats", {})
    sensitivity = validation.get("recall", 0) - validation.get("false_positive_rate", 0)
    if validation.get("grit_count", 0) < MIN_VALIDATED_FLATS or sensitivity <= 0:
        return Estimate(estimate.value)
    grit_fraction = pixel_areas @ [image.grit_area for image in images] / specimen_areas.sum()
    corrected = (estimate.value - validation["false_positive_rate"] * grit_fraction) / sensitivity
    margin = validation["area_margin"] * estimate.value
    low = min(estimate.value, corrected) - math.hypot(estimate.value - estimate.low, margin)
    high = max(estimate.value, corrected) + math.hypot(estimate.high - estimate.value, margin)
    return Estimate(estimate.value, low, high).clip(0, 1)
