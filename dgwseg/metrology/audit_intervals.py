"""The critical values of an audit's confidence intervals, which hold whenever the reviewer decides to stop.

A fixed critical value fails a reviewer who stops at the first interval that looks good. So the critical value follows
a boundary in the number of frames, which a Gaussian random walk crosses with a probability of 5% over its whole path.
The boundary is lowest at the planned number of frames. Before that it is O'Brien and Fleming's, and after it, it rises
to a constant. tests/metrology/test_audit_intervals.py simulates the crossing probability.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, stdtrit

from dgwseg.metrology.array_types import FloatArray

MIN_FRAME_COUNT = 8
"""Minimum number of reviewed frames for an interval."""
PLANNED_CRITICAL_VALUE = 2.45
MAX_CRITICAL_VALUE = 3.3
BOUNDARY_GROWTH_EXPONENT = 0.25


def compute_boundary(frame_counts: ArrayLike, planned_count: int) -> FloatArray:
    """Return the critical value of a standard normal statistic after each of `frame_counts` frames."""
    progress = np.divide(frame_counts, planned_count)
    extended = np.minimum(PLANNED_CRITICAL_VALUE * progress**BOUNDARY_GROWTH_EXPONENT, MAX_CRITICAL_VALUE)
    return np.where(progress < 1, PLANNED_CRITICAL_VALUE / np.sqrt(progress), extended)


@dataclass(frozen=True, kw_only=True)
class AuditProgress:
    """The number of frames that have been reviewed, that were planned before the first, and that tile the specimen."""

    reviewed_count: int
    planned_count: int
    population_count: int

    def compute_critical_value(self, degrees_of_freedom: float) -> float:
        """Return the quantile of Student's t that has the tail probability of the boundary."""
        boundary = compute_boundary(self.reviewed_count, self.planned_count)
        # Long before the planned count, the tail probability would underflow.
        finite_boundary = min(float(boundary), 2 * MAX_CRITICAL_VALUE)
        quantile = -stdtrit(max(degrees_of_freedom, 1), ndtr(-finite_boundary))
        return float(quantile * boundary / finite_boundary)

    def count_additional_frames(self, margin_ratio: float) -> int:
        """Return the expected number of further frames that multiply a margin by `margin_ratio`, which is below 1."""
        counts = np.arange(self.reviewed_count, self.population_count + 1)
        boundaries = compute_boundary(counts, self.planned_count)
        critical_values = boundaries * (1 + (boundaries**2 + 1) / (4 * counts))  # Student's t to first order
        margins = critical_values * np.sqrt(1 / counts - 1 / self.population_count)
        return int(np.argmax(margins <= margin_ratio * margins[0]))

    @property
    def is_sufficient(self) -> bool:
        """Whether there are enough frames for an interval."""
        return self.reviewed_count >= min(MIN_FRAME_COUNT, self.population_count)


def combine_degrees_of_freedom(estimated_variance: float, degrees_of_freedom: float, known_variance: float) -> float:
    """Return Satterthwaite's degrees of freedom for the sum of an estimated and a known variance."""
    if estimated_variance <= 0:
        return math.inf
    return degrees_of_freedom * (1 + known_variance / estimated_variance) ** 2
