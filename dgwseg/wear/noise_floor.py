"""The repeatability of a comparison, and the smallest changes that count in it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist

from dgwseg.wear.observation import Observation

MIN_AREA_CHANGE = 0.2
"""A smaller relative change in area is no breakage and no exposure, however repeatable the outlines are."""
THRESHOLD_IN_SIGMAS = 3
QN_FACTOR = 2.2219
"""Makes the first quartile of the pairwise distances a standard deviation (Rousseeuw and Croux 1993)."""
MIN_SAMPLE_COUNT = 5
MAX_SAMPLE_COUNT = 1000
MIN_LABELED_DIAMETER_PX = 3
"""In the pixels of the coarser image. The absence of a smaller label is not evidence of a change."""
MIN_PREDICTED_DIAMETER_PX = 9
"""The same limit for a model's predictions, in network pixels."""


@dataclass(frozen=True, kw_only=True)
class NoiseFloor:
    """Lengths are in the earlier image's pixels. NaN means unknown."""

    registration_px: float
    """The median distance between corresponding points after registration."""
    outline_px: float
    """The standard deviation of a grit's equivalent radius between the two views."""
    area_change: float
    """The relative change in area from which the median grit is broken or more exposed."""
    brightness_change: float
    """The relative change in brightness that confirms a change. NaN without images."""
    min_diameter_px: float
    """Smaller grits are not tracked."""


def estimate_outline_noise(radius_changes: NDArray[np.float64]) -> float:
    """Return the standard deviation of the unchanged grits' `radius_changes`, or NaN if there are too few.

    The estimator Qn needs neither a centre nor a majority of unchanged grits.
    """
    if len(radius_changes) < MIN_SAMPLE_COUNT:
        return np.nan
    samples = radius_changes[:: len(radius_changes) // MAX_SAMPLE_COUNT + 1]
    return QN_FACTOR * float(np.quantile(pdist(samples[:, None]), 0.25))


def compute_area_thresholds(radii: NDArray[np.float64], outline_noise: float) -> NDArray[np.float64]:
    """Return the relative change in area that is beyond the noise, for grits with these equivalent `radii`."""
    return np.fmax(MIN_AREA_CHANGE, 2 * THRESHOLD_IN_SIGMAS * outline_noise / radii)


def get_min_diameter(observation: Observation) -> float:
    """Return the diameter, in the image's pixels, from which its grits are tracked."""
    if observation.source.model:
        return MIN_PREDICTED_DIAMETER_PX / (observation.source.scale or 1)
    return MIN_LABELED_DIAMETER_PX
