"""The crystals' mean sieve size, estimated from their sections or outlines."""

import math
from dataclasses import dataclass, field

import numpy as np

from dgwseg.metrology.array_types import BoolArray, FloatArray
from dgwseg.metrology.estimate import Estimate
from dgwseg.metrology.grit_pool import GritPool, WeightedProperty
from dgwseg.metrology.image_pool import ImagePool
from dgwseg.metrology.model_errors import RelativeError
from dgwseg.metrology.wheel_audit import WheelAudit


@dataclass(frozen=True, kw_only=True)
class ValueBySurface:
    """A constant that has one value for plane sections of crystals, and another for their projected outlines."""

    section: float
    outline: float

    def get_value(self, surface: str) -> float:
        return self.section if surface == "section" else self.outline


WIDTH_FACTORS = {
    "sphere": ValueBySurface(section=0.888, outline=0.98),
    "blocky": ValueBySurface(section=0.945, outline=1.11),
    "cuboctahedron": ValueBySurface(section=0.957, outline=1.125),
    "truncated_octahedron": ValueBySurface(section=0.857, outline=1.0),
    "cube": ValueBySurface(section=0.963, outline=1.19),
    "octahedron": ValueBySurface(section=0.82, outline=0.975),
    "irregular": ValueBySurface(section=0.815, outline=1.02),
}
"""The area-weighted mean of the minimum Feret diameter over the sieve size, for randomly oriented crystals.

tests/benchmarks/shape_factors.py computes them.
"""
DEFAULT_WIDTH_FACTOR = ValueBySurface(section=0.912, outline=1.06)
"""For crystals of unknown shape, since outlines do not distinguish a cuboctahedron from a truncated octahedron."""
SHAPES_BY_MIN_ASPECT_RATIO = {
    0.92: ("sphere",),
    0.77: ("blocky", "cuboctahedron", "truncated_octahedron"),
    0.0: ("cube", "octahedron", "irregular", "blocky"),
}
"""The candidate shapes for a mean aspect ratio of at least the key."""
WIDTH_FACTOR_TOLERANCE = ValueBySurface(section=0.02, outline=0.05)
"""Relative uncertainty of the factor of a known shape: crystals vary, and plated ones tend to lie on a face."""
MAX_WIDTH_VARIATION = ValueBySurface(section=0.36, outline=0.28)
"""Coefficient of variation of the widths. That of a single grade, even a wide one, is well below it."""


@dataclass(frozen=True, kw_only=True)
class SieveSize:
    size: Estimate = field(default_factory=Estimate)
    """The mean sieve size in µm. Its interval covers the sampling error, the model's error and the crystals' shape."""
    relative_margin: float = math.nan
    """The interval's relative half-width without the allowance for shape."""
    relative_sampling_margin: float = math.nan
    """The part of `relative_margin` that more images would reduce."""
    is_blend: bool = False
    """Whether the sizes vary too much for one grade."""
    merged_fraction: float = 0.0
    """The fraction of the interior grits' area that is excluded as too concave for single crystals."""


def estimate_sieve_size(
    pool: ImagePool, surface: str, shape: str, size_error: RelativeError, audit: WheelAudit | None = None
) -> SieveSize:
    """Return the mean sieve size from the area-weighted mean of the minimum Feret diameters.

    Weighting by area makes the estimate insensitive to the tiny sections that people and models miss. With `audit`,
    every mean is corrected, and `size_error` is not used.
    """

    def estimate_mean(get_property: WeightedProperty) -> Estimate:
        observed = pool.estimate_mean(*get_property(pool, pool)) if pool.interior_count else Estimate()
        return audit.correct_mean(observed, get_property) if audit else observed

    observed_width = estimate_mean(_get_widths)
    if not observed_width.value > 0:
        return SieveSize()
    width = observed_width if audit else size_error.widen_interval(observed_width)
    squared_variation = estimate_mean(_get_squared_width_deviations)
    # An audit's estimate of the variation is imprecise, and a blend fails a wheel, so its lower bound decides.
    width_variation = math.sqrt(squared_variation.low if audit else squared_variation.value)
    factor = _estimate_width_factor(surface, shape, estimate_mean(_get_aspect_ratios).value)
    return SieveSize(
        size=Estimate(width.value / factor.value, width.low / factor.high, width.high / factor.low),
        relative_margin=width.half_width / width.value,
        relative_sampling_margin=observed_width.margin_without_audit / observed_width.value,
        is_blend=surface != "face" and width_variation > MAX_WIDTH_VARIATION.get_value(surface),
        merged_fraction=estimate_mean(_get_merged_flags).value,
    )


def _find_single_crystals(pool: GritPool, reference: GritPool) -> BoolArray:
    """Return which grits of `pool` are about as convex as the median grit of `reference`."""
    median_solidity = np.median(reference.collect_property("solidity", dimension=0)[reference.edge_weights > 0])
    return pool.collect_property("solidity", dimension=0) >= min(0.9, median_solidity - 0.05)


def _compute_crystal_weights(pool: GritPool, reference: GritPool) -> FloatArray:
    return pool.edge_weights * pool.grit_areas * _find_single_crystals(pool, reference)


def _get_widths(pool: GritPool, reference: GritPool) -> tuple[FloatArray, FloatArray]:
    return pool.collect_property("feret_min"), _compute_crystal_weights(pool, reference)


def _get_squared_width_deviations(pool: GritPool, reference: GritPool) -> tuple[FloatArray, FloatArray]:
    """Return each width's squared relative deviation from the mean width of `reference`."""
    widths, weights = _get_widths(pool, reference)
    reference_widths, reference_weights = _get_widths(reference, reference)
    return (widths / np.average(reference_widths, weights=reference_weights) - 1) ** 2, weights


def _get_aspect_ratios(pool: GritPool, reference: GritPool) -> tuple[FloatArray, FloatArray]:
    return pool.collect_property("aspect_ratio", dimension=0), _compute_crystal_weights(pool, reference)


def _get_merged_flags(pool: GritPool, reference: GritPool) -> tuple[FloatArray, FloatArray]:
    return 1.0 - _find_single_crystals(pool, reference), pool.edge_weights * pool.grit_areas


def _estimate_width_factor(surface: str, shape: str, aspect_ratio: float) -> Estimate:
    """Return the mean width over the sieve size, with its range over the shapes that the crystals may have."""
    if shape in WIDTH_FACTORS:
        shapes: tuple[str, ...] = (shape,)
    else:
        shapes = next(names for minimum, names in SHAPES_BY_MIN_ASPECT_RATIO.items() if aspect_ratio >= minimum)
    factors = [WIDTH_FACTORS[name].get_value(surface) for name in shapes]
    factor = factors[0] if len(factors) == 1 else DEFAULT_WIDTH_FACTOR.get_value(surface)
    tolerance = WIDTH_FACTOR_TOLERANCE.get_value(surface)
    return Estimate(factor, min(*factors, factor * (1 - tolerance)), max(*factors, factor * (1 + tolerance)))
