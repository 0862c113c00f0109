"""The combination of consecutive steps into totals from the first stage."""

from collections.abc import Sequence

import numpy as np

from dgwseg.metrology.estimate import Estimate

MIN_SURVIVAL = 1e-12


def sum_estimates(estimates: Sequence[Estimate]) -> Estimate:
    """Return the sum of independent estimates. The margins below and above add in quadrature (Zou and Donner 2008)."""
    values, lows, highs = np.array([(estimate.value, estimate.low, estimate.high) for estimate in estimates]).T
    total = float(values.sum())
    return Estimate(total, total - float(np.linalg.norm(values - lows)), total + float(np.linalg.norm(highs - values)))


def compound_fractions(fractions: Sequence[Estimate]) -> Estimate:
    """Return the fraction of grits that have had an event, from the fraction that had it in each step.

    This is the product-limit estimate (Kaplan and Meier 1958), which allows for grits that leave the field of view.
    """
    bounds = np.array([(fraction.value, fraction.low, fraction.high) for fraction in fractions])
    hazard = sum_estimates([Estimate(*row) for row in -np.log(np.maximum(1 - bounds, MIN_SURVIVAL))])
    return Estimate(*(-np.expm1(-np.maximum([hazard.value, hazard.low, hazard.high], 0))).tolist())
