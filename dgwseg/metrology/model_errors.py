"""The error model: how far the figures from true labels may lie from those from a model's predictions.

Every error is derived in one way. A Monte Carlo sample of the ratio of the true to the observed value is drawn from the
model's error profile, and summarized as a `RelativeError`, which widens the sampling interval.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.provenance import ModelRecord
from dgwseg.metrology.array_types import FloatArray
from dgwseg.metrology.estimate import Estimate
from dgwseg.metrology.image_pool import ImagePool
from dgwseg.metrology.quantiles import argsort_weighted, compute_weighted_quantiles
from dgwseg.metrology.size_classes import (
    SIZE_CLASS_COUNT,
    SIZE_CLASS_EDGES,
    SIZE_CLASS_MIDPOINTS,
    ErrorProfile,
    classify_diameters,
    estimate_true_counts,
    find_first_detected_class,
)

MONTE_CARLO_SAMPLE_COUNT = 200
ERROR_RATE_LOG_STD = 0.45
"""Standard deviation of the logarithm of the error rates on one wheel type, relative to those on validation."""
MAX_SUPPORT_POINT_COUNT = 200
"""The observed size distribution is compressed to at most this many weighted diameters."""
EMPTY_CLASS_DIAMETER_FACTORS = (0.89, 1, 1.12)
"""The diameters that represent a size class without observed grits, relative to its midpoint."""
MIN_SUPPORT_WEIGHT = 1e-6


@dataclass(frozen=True, kw_only=True)
class RelativeError:
    """The true value's difference from the observed one, relative to that: its median, and 95% margins around it."""

    bias: float = 0.0
    lower_margin: float = 0.0
    upper_margin: float = 0.0

    @classmethod
    def from_ratios(cls, ratios: FloatArray) -> RelativeError:
        """Return the summary of a Monte Carlo sample of the true value over the observed value."""
        low, median, high = np.percentile(ratios, [2.5, 50, 97.5]).tolist()
        return cls(bias=median - 1, lower_margin=median - low, upper_margin=high - median)

    def widen_interval(self, observed: Estimate) -> Estimate:
        """Return the observed value with an interval that also covers this error."""
        value = observed.value
        corrected_value = value * (1 + self.bias)
        low = min(corrected_value - math.hypot(value - observed.low, self.lower_margin * value), observed.low)
        high = max(corrected_value + math.hypot(observed.high - value, self.upper_margin * value), observed.high)
        return Estimate(value, low, high).clip(0, math.inf)


@dataclass(frozen=True, kw_only=True)
class ImageScatter:
    """Standard deviations of a model's relative error in one image's total."""

    per_image: float = 0.0
    per_grit: float = 0.0

    def compute_variance(self, grit_counts: FloatArray) -> FloatArray:
        """Return the variance of the relative error for images with these expected numbers of grits."""
        return self.per_image**2 + self.per_grit**2 / grit_counts


@dataclass(frozen=True, kw_only=True)
class ModelErrors:
    """A model's error in each quantity of one wheel. The defaults describe manual labels, which count as exact."""

    count: RelativeError = RelativeError()
    area: RelativeError = RelativeError()
    size: RelativeError = RelativeError()
    spacing: RelativeError = RelativeError()
    count_scatter: ImageScatter = ImageScatter()
    area_scatter: ImageScatter | None = None
    """None for manual labels."""
    percentiles: Mapping[int, RelativeError] = field(default_factory=dict)
    """The errors of the diameter percentiles by number, which false negatives shift."""
    disagreement: float = 0.0
    """1 minus the object F1 in an audit's frames."""
    detection_limit: float = math.nan
    """The diameter below which most grits are missed, in the pool's unit."""


class _ErrorSampler:
    """Seeded Monte Carlo samples from an error profile. The results depend on the order of the calls."""

    def __init__(self, profile: ErrorProfile, grit_count: int) -> None:
        self._profile = profile
        self._grit_count = grit_count
        self._rng = np.random.default_rng(0)

    def sample_ratios(self, quantity: str) -> FloatArray:
        """Return samples of the true over the observed value of `quantity`: "count", "area" or "size"."""
        mean, wheel_std, grit_std = self._profile[quantity]
        std = math.hypot(wheel_std, grit_std / math.sqrt(max(self._grit_count, 1)))
        return 1 + mean + std * self._rng.standard_normal(MONTE_CARLO_SAMPLE_COUNT)

    def sample_true_counts(self, observed_counts: FloatArray) -> FloatArray:
        """Return samples of the true grit counts, with shape (samples, size classes)."""
        false_negative_factors = self._sample_rate_factors("missed")
        false_positive_factors = self._sample_rate_factors("invented")
        return estimate_true_counts(self._profile, observed_counts, false_negative_factors, false_positive_factors)

    def _sample_rate_factors(self, key: str) -> FloatArray:
        """Return a log-normal factor for the wheel type, times the gamma posterior of each class's Poisson rate."""
        wheel_factors = np.exp(ERROR_RATE_LOG_STD * self._rng.standard_normal((MONTE_CARLO_SAMPLE_COUNT, 1)))
        gamma_shape = np.add(self._profile[key], 1)
        class_factors = self._rng.gamma(gamma_shape, 1 / gamma_shape, (MONTE_CARLO_SAMPLE_COUNT, SIZE_CLASS_COUNT))
        return wheel_factors * class_factors


def estimate_model_errors(pool: ImagePool, models: Sequence[ModelRecord], percentiles: Sequence[int]) -> ModelErrors:
    """Return the errors of `models`, which must be known. Of several, the one with the lowest object F1 is used."""
    if not models:
        return ModelErrors()
    profile = min(models, key=lambda model: model.scores.get("val_object_f1", 0)).errors
    sampler = _ErrorSampler(profile, pool.interior_count)
    if not pool.interior_count:
        return ModelErrors(area=RelativeError.from_ratios(sampler.sample_ratios("area")))

    diameters = pool.diameters
    # Each grit's scale converts from the pool's unit to pixels of the network's input.
    grit_scales = pool.repeat_per_grit([image.source.scale or 1 for image in pool.images] / pool.pixel_sizes)
    median_scale = float(np.median(grit_scales))
    size_classes = classify_diameters(diameters * grit_scales)
    observed_counts = np.bincount(size_classes, pool.edge_weights, SIZE_CLASS_COUNT).astype(float)

    true_counts = sampler.sample_true_counts(observed_counts)
    size_ratios = sampler.sample_ratios("size")
    count_correction = estimate_true_counts(profile, observed_counts).sum() / observed_counts.sum()
    count_ratios = count_correction * sampler.sample_ratios("count")
    area_ratios = sampler.sample_ratios("area")

    distribution = _compress_size_distribution(diameters, pool.edge_weights, size_classes, median_scale)
    observed_percentiles, true_percentiles = distribution.compute_percentiles(true_counts, percentiles)
    return ModelErrors(
        count=RelativeError.from_ratios(count_ratios),
        area=RelativeError.from_ratios(area_ratios),
        size=RelativeError.from_ratios(size_ratios),
        # Distances vary as the inverse square root of the density.
        spacing=RelativeError.from_ratios(count_ratios.clip(0.01) ** -0.5),
        count_scatter=_compute_count_scatter(profile),
        area_scatter=ImageScatter(per_image=profile["area"][1], per_grit=profile["area"][2]),
        percentiles={
            percentile: RelativeError.from_ratios(
                true_percentiles[:, index] * size_ratios / observed_percentiles[index]
            )
            for index, percentile in enumerate(percentiles)
        },
        detection_limit=_find_detection_limit_px(profile) / median_scale,
    )


def estimate_audited_errors(agreement: float, count_ratio: Estimate) -> ModelErrors:
    """Return the errors in spacing and between images, which reviewed frames show only indirectly.

    `agreement` is the model's object F1 in the frames, and `count_ratio` the corrected over the observed density.
    """
    scatter = ImageScatter(per_image=ERROR_RATE_LOG_STD * 2 * (1 - agreement))
    high, median, low = (max(ratio, 0.01) ** -0.5 for ratio in (count_ratio.low, count_ratio.value, count_ratio.high))
    return ModelErrors(
        spacing=RelativeError(bias=median - 1, lower_margin=median - low, upper_margin=high - median),
        count_scatter=scatter,
        area_scatter=scatter,
        disagreement=1 - agreement,
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class _SizeDistribution:
    """A size distribution as weighted support points, with points in every class."""

    diameters: FloatArray
    size_classes: NDArray[np.intp]
    observed_weights: FloatArray
    class_fractions: FloatArray
    """Each point's fraction of the weight of its size class."""
    order: NDArray[np.intp]
    """The indices that sort `diameters`."""

    def compute_percentiles(
        self, class_counts: FloatArray, percentiles: Sequence[int]
    ) -> tuple[FloatArray, FloatArray]:
        """Return the observed percentiles, and those after reweighting the classes to each row of `class_counts`."""
        probabilities = np.divide(percentiles, 100)
        reweighted = class_counts[:, self.size_classes] * self.class_fractions
        return (
            self._compute_quantiles(self.observed_weights, probabilities),
            np.array([self._compute_quantiles(weights, probabilities) for weights in reweighted]),
        )

    def _compute_quantiles(self, weights: FloatArray, probabilities: FloatArray) -> FloatArray:
        if weights.max() <= MIN_SUPPORT_WEIGHT:
            return np.full(len(probabilities), self.diameters.min())
        return compute_weighted_quantiles(
            self.diameters, weights, probabilities, order=self.order, min_weight=MIN_SUPPORT_WEIGHT
        )


def _compress_size_distribution(
    diameters: FloatArray, weights: FloatArray, size_classes: NDArray[np.intp], scale: float
) -> _SizeDistribution:
    """Return a distribution in which the observed grits represent their class, and fixed points an empty class."""
    order = argsort_weighted(diameters, weights)
    chunks = np.array_split(order, min(len(order), MAX_SUPPORT_POINT_COUNT))
    chunk_medians = [chunk[len(chunk) // 2] for chunk in chunks]
    chunk_weights = [weights[chunk].sum() for chunk in chunks]
    filler_diameters = np.outer(SIZE_CLASS_MIDPOINTS / scale, EMPTY_CLASS_DIAMETER_FACTORS)
    filler_classes = np.repeat(np.arange(SIZE_CLASS_COUNT), len(EMPTY_CLASS_DIAMETER_FACTORS))

    point_diameters = np.append(diameters[chunk_medians], filler_diameters)
    point_classes = np.append(size_classes[chunk_medians], filler_classes)
    observed_weights = np.append(chunk_weights, np.zeros(len(filler_classes)))
    class_fractions = np.append(chunk_weights, np.full(len(filler_classes), 1e-9))
    class_fractions /= np.bincount(point_classes, class_fractions)[point_classes]
    return _SizeDistribution(
        diameters=point_diameters,
        size_classes=point_classes,
        observed_weights=observed_weights,
        class_fractions=class_fractions,
        order=np.argsort(point_diameters),
    )


def _find_detection_limit_px(profile: ErrorProfile) -> float:
    """Return the diameter in the network's input below which most grits are missed, or NaN if there is none."""
    first_detected = find_first_detected_class(profile)
    if first_detected and sum(profile["missed"][:first_detected]):
        return SIZE_CLASS_EDGES[first_detected - 1]
    return math.nan


def _compute_count_scatter(profile: ErrorProfile) -> ImageScatter:
    """Return validation's scatter, plus that of the error rates, which a few validation images underestimate."""
    _, per_image, per_grit = profile["count"]
    error_rate = (sum(profile["invented"]) + sum(profile["missed"])) / max(sum(profile["found"]), 1)
    return ImageScatter(per_image=math.hypot(per_image, ERROR_RATE_LOG_STD * error_rate), per_grit=per_grit)
