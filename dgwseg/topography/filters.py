"""Filters for heights with missing points and spikes."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from dgwseg.imaging.transforms import resize
from dgwseg.topography.height_map import HeightArray

MAD_TO_SIGMA = 1.4826
NOISE_SAMPLE_COUNT = 200_000


def filter_median(values: HeightArray, size: int) -> HeightArray:
    """Return the median of each window of `size` (3 or 5) pixels, and NaN where over half of its points are missing."""
    is_missing = np.isnan(values)
    if not is_missing.any():
        return np.asarray(cv2.medianBlur(np.ascontiguousarray(values), size), np.float32)
    # OpenCV has no median that skips NaN. Infinities of alternating sign leave the median of the other points.
    padded = np.where(is_missing, np.float32(np.inf), values)
    for window in (np.s_[::2, ::2], np.s_[1::2, 1::2]):
        padded[window][is_missing[window]] = -np.inf
    median = np.asarray(cv2.medianBlur(padded, size), np.float32)
    missing_counts = cv2.boxFilter(
        is_missing.astype(np.uint8), -1, (size, size), normalize=False, borderType=cv2.BORDER_REPLICATE
    )
    median[missing_counts > size**2 // 2] = np.nan
    return median


def fill_missing_points(values: HeightArray) -> HeightArray:
    """Return `values` with each NaN interpolated from an image pyramid of the measured points, or 0 if none is."""
    is_missing = np.isnan(values)
    if not is_missing.any():
        return values
    filled = np.where(is_missing, np.float32(0), values)
    if is_missing.all():
        return filled
    coarse_shape = ((values.shape[0] + 1) // 2, (values.shape[1] + 1) // 2)
    weights = resize((~is_missing).astype(np.float32), coarse_shape)
    coarse = np.divide(resize(filled, coarse_shape), weights, out=np.full_like(weights, np.nan), where=weights > 0)
    np.copyto(filled, resize(fill_missing_points(coarse), (values.shape[0], values.shape[1])), where=is_missing)
    return filled


def estimate_noise(values: HeightArray, mask: NDArray[np.bool_]) -> float:
    """Return the standard deviation of the uncorrelated noise within `mask`, from the median third difference."""
    step = math.ceil(values.size / NOISE_SAMPLE_COUNT)
    rows = values[::step]
    differences = np.abs(np.diff(rows, 3, axis=1))[mask[::step, 1:-2]]
    differences = differences[np.isfinite(differences)]
    return MAD_TO_SIGMA * float(np.median(differences)) / math.sqrt(20) if len(differences) else 0.0
