"""Estimates pooled over images, with 95% confidence intervals from the variance within and between the images."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from dgwseg.metrology.array_types import FloatArray, IntArray
from dgwseg.metrology.estimate import Estimate
from dgwseg.metrology.grit_pool import GritPool
from dgwseg.metrology.image_measurement import BLOCKS_PER_AXIS, ImageMeasurement
from dgwseg.metrology.quantiles import argsort_weighted, compute_weighted_quantiles

MIN_GRITS_FOR_INTERVAL = 10
DENSITY_UNIT_AREA = 1e6
"""µm² in a mm², and pixels in a megapixel."""


class ImagePool(GritPool[ImageMeasurement]):
    """The images of one wheel in one unit of length: µm if all are calibrated, and pixels if none is.

    Variances are estimated over sampling units, each of which is a square of blocks of one image.
    """

    def __init__(self, images: Sequence[ImageMeasurement]) -> None:
        super().__init__(images, [image.block_specimen_areas.sum() for image in images])

        # An image with a large fraction of the area is divided into more units, so that there are always enough.
        area_fractions = self.specimen_areas / self.specimen_areas.sum()
        units_per_axis = np.select(
            [area_fractions > 0.26, area_fractions > 0.065], [BLOCKS_PER_AXIS, BLOCKS_PER_AXIS // 2], 1
        )
        unit_counts = units_per_axis**2
        block_rows, block_columns = np.divmod(np.arange(BLOCKS_PER_AXIS**2), BLOCKS_PER_AXIS)
        unit_rows = block_rows * units_per_axis[:, None] // BLOCKS_PER_AXIS
        unit_columns = block_columns * units_per_axis[:, None] // BLOCKS_PER_AXIS
        first_units = np.cumsum(unit_counts) - unit_counts
        unit_indices = unit_rows * units_per_axis[:, None] + unit_columns + first_units[:, None]
        self._unit_by_block = unit_indices.ravel()
        self._unit_by_grit = np.concatenate(
            [units[image.block_indices] for units, image in zip(unit_indices, images, strict=True)]
        )
        self._image_by_unit = np.repeat(np.arange(len(images)), unit_counts)

    def estimate_density(self) -> Estimate:
        """Return the number of grits per µm², or per pixel."""
        weights = np.concatenate([localize_edge_weights(image.edge_weights) for image in self.images])
        return self._estimate_ratio(self._sum_grit_values(weights), self._unit_areas)

    def estimate_area_fraction(self) -> Estimate:
        grit_areas = self._sum_block_areas([image.block_grit_areas for image in self.images])
        return self._estimate_ratio(grit_areas, self._unit_areas).clip(0, 1)

    def estimate_mean(self, values: FloatArray, weights: FloatArray) -> Estimate:
        """Return the weighted mean of per-grit `values`, which may be NaN where the weight is 0."""
        weighted_values = np.where(weights > 0, values * weights, 0)
        return self._estimate_ratio(self._sum_grit_values(weighted_values), self._sum_grit_values(weights))

    def estimate_quantiles(
        self, values: FloatArray, weights: FloatArray, probabilities: Sequence[float]
    ) -> list[Estimate]:
        """Return the weighted quantiles of per-grit `values`, with Woodruff's intervals.

        The interval of the fraction of grits below each quantile is mapped back through the quantile function.
        """
        order = argsort_weighted(values, weights)
        if not len(order):
            return [Estimate() for _ in probabilities]
        quantiles = compute_weighted_quantiles(values, weights, probabilities, order=order)
        fractions_below = [
            self.estimate_mean((values < quantile) + 0.5 * (values == quantile), weights) for quantile in quantiles
        ]
        margins = np.maximum([fraction.half_width for fraction in fractions_below], 1 / len(order))
        bounds = compute_weighted_quantiles(values, weights, np.add(probabilities, [-margins, margins]), order=order)
        estimates = []
        for index, (low, high) in enumerate(bounds.T.tolist()):
            slope = (high - low) / 2 / margins[index]
            residuals = fractions_below[index].scale(-slope).residuals
            estimates.append(Estimate(float(quantiles[index]), low, high, residuals))
        return estimates

    def compute_margin(self, residuals: FloatArray, unit_weights: FloatArray | None = None) -> float:
        """Return the 95% margin of error of a sum of `residuals`, one per sampling unit, or NaN for too few grits.

        `unit_weights` sum to 1, and default to the units' fractions of the specimen area. The variance between images
        counts as far as it exceeds that between units.
        """
        if unit_weights is None:
            unit_weights = self._unit_areas / self.specimen_areas.sum()
        variance, degrees_of_freedom = estimate_variance(residuals, unit_weights)
        if self.interior_count < MIN_GRITS_FOR_INTERVAL or not degrees_of_freedom:
            return math.nan
        image_variance, image_degrees_of_freedom = estimate_variance(
            _sum_by_group(self._image_by_unit, residuals), _sum_by_group(self._image_by_unit, unit_weights)
        )
        if image_variance > variance:
            # Satterthwaite's degrees of freedom for a sum of two variances.
            degrees_of_freedom = image_variance**2 / (
                variance**2 / degrees_of_freedom + (image_variance - variance) ** 2 / image_degrees_of_freedom
            )
            variance = image_variance
        return float(stdtrit(max(degrees_of_freedom, 1), 0.975) * math.sqrt(variance))

    @cached_property
    def _unit_areas(self) -> FloatArray:
        return self._sum_block_areas([image.block_specimen_areas for image in self.images])

    def _sum_grit_values(self, values: FloatArray) -> FloatArray:
        """Return the sum of per-grit `values` in each sampling unit."""
        return _sum_by_group(self._unit_by_grit, values, len(self._image_by_unit))

    def _sum_block_areas(self, block_areas_px: Sequence[FloatArray]) -> FloatArray:
        """Return the sum of per-block areas in each sampling unit, in the square of the pool's unit."""
        return _sum_by_group(self._unit_by_block, (np.array(block_areas_px) * self.pixel_sizes[:, None] ** 2).ravel())

    def _estimate_ratio(self, numerators: FloatArray, denominators: FloatArray) -> Estimate:
        """Return the ratio of two sums over the sampling units."""
        if not denominators.any():
            return Estimate()
        total = denominators.sum()
        ratio = float(numerators.sum() / total)
        residuals = (numerators - ratio * denominators) / total
        return Estimate.from_margin(ratio, self.compute_margin(residuals, denominators / total), residuals)


def localize_edge_weights(weights: FloatArray) -> FloatArray:
    """Return weights of the same total with the edge correction on the cut grits, so that local sums are unbiased."""
    is_interior = weights > 0
    if is_interior.all():
        return weights
    return np.where(is_interior, 1, (weights.sum() - is_interior.sum()) / np.count_nonzero(~is_interior))


def estimate_variance(residuals: FloatArray, weights: FloatArray) -> tuple[float, float]:
    """Return the leverage-corrected variance of a sum of independent residuals, and its degrees of freedom."""
    if weights.max() > 1 - 1e-9:
        return 0.0, 0.0
    return float(np.sum(residuals**2 / (1 - weights))), float(1 / np.sum(weights**2) - 1)


def _sum_by_group(group_indices: IntArray, values: FloatArray, group_count: int = 0) -> FloatArray:
    return np.bincount(group_indices, values, group_count).astype(float)
