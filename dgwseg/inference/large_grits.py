"""Merging a coarser scale into the maps, for images whose largest grits exceed what the network sees at once."""

import cv2
import numpy as np
from numpy.typing import NDArray

from dgwseg.imaging.arrays import RGBImage
from dgwseg.imaging.transforms import resize
from dgwseg.inference.backends.base import Backend
from dgwseg.inference.logit_maps import ZERO_LOGIT_LEVEL, LogitMaps
from dgwseg.inference.postprocessing import compute_areas_and_confidences, label_instances
from dgwseg.inference.size_distribution import SizeDistribution
from dgwseg.inference.sliding_window import predict_maps
from dgwseg.models.card import Thresholds

LARGE_DIAMETER = 80
"""Diameter in the network's pixels above which a grit is taken from the coarser scale."""
MIN_LARGE_FRACTION = 0.005
"""The coarser scale is skipped where large grits cover less of the image than this."""
SCALE_RATIO = 3
MIN_CONFIDENCE = 0.9


def has_large_grits(sizes: SizeDistribution, scale: float) -> bool:
    return sizes.get_fraction_above(LARGE_DIAMETER / scale) >= MIN_LARGE_FRACTION


def merge_large_grits(
    backend: Backend, pixels: RGBImage, maps: LogitMaps, thresholds: Thresholds, scale: float, gain: float
) -> None:
    """Make the interior of each large grit one core in `maps`, which were predicted at `scale`.

    The outline stays that of `maps`, which is more precise, unless they miss most of the grit.
    """
    height, width = pixels.shape[:2]
    coarse_shape = (max(1, round(height * scale / SCALE_RATIO)), max(1, round(width * scale / SCALE_RATIO)))
    coarse_maps = predict_maps(backend, resize(pixels, coarse_shape), gain=gain)
    coarse_labels = label_instances(coarse_maps, thresholds, 1)
    areas, confidence = compute_areas_and_confidences(coarse_labels, coarse_maps[0])
    is_large = (areas >= np.pi / 4 * (LARGE_DIAMETER / SCALE_RATIO) ** 2) & (confidence >= MIN_CONFIDENCE)
    if not is_large.any():
        return
    large_ids = (coarse_labels * is_large[coarse_labels]).astype(np.float32)  # OpenCV's morphology takes no int32
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
    is_interior = (large_ids > 0) & (cv2.morphologyEx(large_ids, cv2.MORPH_GRADIENT, kernel) == 0)
    votes = np.where(resize(maps[0], coarse_shape)[is_interior] >= ZERO_LOGIT_LEVEL, 1, -1)
    is_missed = np.bincount(coarse_labels[is_interior], votes, minlength=len(is_large)) < 0
    if is_missed.any():
        _saturate_maps(maps[:1], is_missed[coarse_labels])
    _saturate_maps(maps, is_interior)


def _saturate_maps(maps: LogitMaps, coarse_mask: NDArray[np.bool_]) -> None:
    """Set `maps` to their highest level inside `coarse_mask`, which is enlarged to their shape."""
    levels = resize(255 * coarse_mask.view(np.uint8), maps.shape[1:])
    cv2.threshold(levels, 127, 255, cv2.THRESH_BINARY, dst=levels)
    np.maximum(maps, levels, out=maps)
