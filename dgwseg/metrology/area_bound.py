"""An upper bound on the area fraction where too few grits were found for an interval."""

import math

from scipy.special import gammaincinv

from dgwseg.config.grades import NARROW_GRADES, Grade
from dgwseg.metrology.grit_pool import GritPool

MIN_GRITS_FOR_SIZE = 5
"""About half of all sections exceed the mean area, so the largest of this many does with a probability of 97%."""


def compute_max_area_fraction(pool: GritPool, grade: Grade | None) -> float:
    """Return the Poisson upper limit of the grit count, times a bound on the mean grit area, over the specimen area.

    Where too few interior grits show their size, the upper sieve of `grade`, or of the coarsest grade, bounds it. That
    needs a pixel size, without which the result is NaN.
    """
    max_grit_area = float(pool.grit_areas.max(initial=0))
    if pool.interior_count < MIN_GRITS_FOR_SIZE:
        if not pool.is_calibrated:
            return math.nan
        max_grit_area = max(max_grit_area, (grade or NARROW_GRADES[-1]).upper_um ** 2)
    max_grit_count = gammaincinv(pool.grit_count + 1, 0.975)
    return float(max_grit_count * max_grit_area / pool.specimen_areas.sum())
