"""Hypothesis tests of whether a wheel's grits are more clustered than random placement explains."""

import math
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from scipy.special import chdtrc, stdtrit

from dgwseg.metrology.array_types import FloatArray
from dgwseg.metrology.image_pool import ImagePool
from dgwseg.metrology.model_errors import ImageScatter, ModelErrors

# Minimum effect sizes. A smaller effect is no fault even if it is significant, since discs only approximate grits.
NEIGHBOR_RATIO_THRESHOLD = 0.9
GAP_RATIO_THRESHOLD = 1.2
DENSITY_VARIATION_THRESHOLD = 0.1

SIGNIFICANCE_LEVEL = 0.0017
"""The level of each of the three tests, which gives a family-wise error rate of 1 in 200."""
EVEN_MIXING_GAP_RATIO = 1.08
"""The gaps in evenly mixed simulated wheels, relative to those between randomly placed discs."""
EVEN_MIXING_STD_RATIO = 1.6
"""The standard deviation of the statistics in such wheels, relative to that for the discs."""


class MixingFault(Enum):
    CLUSTERS = auto()
    GAPS = auto()
    DENSITY_VARIES_BETWEEN_IMAGES = auto()


@dataclass(frozen=True, kw_only=True)
class MixingResult:
    clark_evans: float = math.nan
    neighbor_ratio: float = math.nan
    """The nearest-neighbour distance, relative to that after random placement. Clusters lower it."""
    gap_ratio: float = math.nan
    """The squared distance from specimen points to the next grit, relative to the same. Empty regions raise it."""
    faults: tuple[MixingFault, ...] = ()
    is_inconclusive: bool = False
    """Whether the grits show a fault that the errors of an audited model could also have caused."""


def assess_mixing(pool: ImagePool, errors: ModelErrors) -> MixingResult:
    """Return the spacing statistics of `pool`, and the faults that they show."""
    images = [image for image in pool.images if image.spacing]
    spacings = [image.spacing for image in images if image.spacing]
    if not images:
        return MixingResult()
    interior_counts = np.array([np.count_nonzero(image.edge_weights) for image in images])
    image_weights = interior_counts / interior_counts.sum()
    clark_evans = image_weights @ [
        image.grits.nearest_neighbor_distance.mean() / image.poisson_neighbor_distance for image in images
    ]
    neighbor_ratio, gap_ratio = image_weights @ [
        spacing.observed / spacing.simulated.mean(axis=0) for spacing in spacings
    ]

    variance = np.zeros(2)
    degrees_of_freedom = 0
    for weight, spacing in zip(image_weights, spacings, strict=True):
        if (replicate_count := len(spacing.simulated)) > 1:
            simulated_ratios = spacing.simulated / spacing.simulated.mean(axis=0)
            variance += weight**2 * simulated_ratios.var(axis=0, ddof=1) * (1 + 1 / replicate_count)
            degrees_of_freedom += replicate_count - 1
    critical_value = stdtrit(max(degrees_of_freedom, 1), 1 - SIGNIFICANCE_LEVEL)
    neighbor_margin, gap_margin = EVEN_MIXING_STD_RATIO * critical_value * np.sqrt(variance)

    neighbor_excess = min(NEIGHBOR_RATIO_THRESHOLD, 1 - neighbor_margin) / neighbor_ratio
    gap_excess = gap_ratio / max(GAP_RATIO_THRESHOLD, EVEN_MIXING_GAP_RATIO * np.exp(gap_margin))
    # A false grit beside a true one shortens two distances, and a missed grit widens a gap, which is squared.
    model_excess = 1 / (1 - errors.disagreement) ** 2
    faults = []
    if neighbor_excess > model_excess:
        faults.append(MixingFault.CLUSTERS)
    if gap_excess > model_excess:
        faults.append(MixingFault.GAPS)
    if _has_varying_density(pool, errors):
        faults.append(MixingFault.DENSITY_VARIES_BETWEEN_IMAGES)
    return MixingResult(
        clark_evans=float(clark_evans),
        neighbor_ratio=float(neighbor_ratio),
        gap_ratio=float(gap_ratio),
        faults=tuple(faults),
        is_inconclusive=not faults and bool(max(neighbor_excess, gap_excess) > 1),
    )


def _has_varying_density(pool: ImagePool, errors: ModelErrors) -> bool:
    """Return whether the images' densities differ by more than chance and the model's error explain.

    For predicted labels, the area fractions must differ too. Small false positives and split grits change the count of
    an image but hardly its area, whereas uneven mixing changes both.
    """
    if not _is_overdispersed(pool, pool.edge_weights, errors.count_scatter):
        return False
    if errors.area_scatter is None:
        return True
    return _is_overdispersed(pool, pool.edge_weights * pool.grit_areas, errors.area_scatter)


def _is_overdispersed(pool: ImagePool, values: FloatArray, scatter: ImageScatter) -> bool:
    """Return whether the sums of the grits' `values` vary more between images than a compound Poisson model allows.

    Grits that cannot overlap vary less than that model, so the test is conservative.
    """
    image_count = len(pool.images)
    totals = pool.sum_per_image(values)
    squares = pool.sum_per_image(values**2)
    variance_to_mean = np.divide(
        squares, totals, out=np.full(image_count, squares.sum() / totals.sum()), where=totals > 0
    )
    area_fractions = pool.specimen_areas / pool.specimen_areas.sum()
    expected = area_fractions * totals.sum()
    model_variance = expected**2 * scatter.compute_variance(area_fractions * pool.edge_weights.sum())
    dispersion = np.sum((totals - expected) ** 2 / (expected * variance_to_mean + model_variance))
    degrees_of_freedom = image_count - 1
    excess_variance = (dispersion - degrees_of_freedom) / pool.interior_count
    return bool(
        degrees_of_freedom
        and chdtrc(degrees_of_freedom, dispersion) < SIGNIFICANCE_LEVEL
        and excess_variance > DENSITY_VARIATION_THRESHOLD**2
    )
