"""Marking the border of the specimen in a preview."""

import cv2
import numpy as np

from dgwseg.data.exclusions.excluded_regions import (
    CERTAIN_REGION_TYPES,
    UNCERTAIN_REGION_TYPES,
    ExcludedRegions,
    build_exclusion_mask,
)
from dgwseg.imaging.arrays import RGBImage

EXCLUDED_COLOR = (0, 230, 118)
UNCLEAR_COLOR = (255, 171, 0)
HATCH_PERIOD_PX = 12


def draw_specimen_outline(preview: RGBImage, regions: ExcludedRegions, image_shape: tuple[int, ...]) -> None:
    """Outline the specimen in `preview`, a resized image of `image_shape`, and hatch what may be background."""
    scale = preview.shape[1] / image_shape[1]
    line_width = max(preview.shape) // 512 + 1
    kernel = np.ones((2 * line_width + 1, 2 * line_width + 1), np.uint8)
    for region_types, color in ((CERTAIN_REGION_TYPES, EXCLUDED_COLOR), (UNCERTAIN_REGION_TYPES, UNCLEAR_COLOR)):
        if regions.keys().isdisjoint(region_types):
            continue
        mask = build_exclusion_mask(regions, preview.shape, region_types, scale)
        is_marked = cv2.erode(mask.view(np.uint8), kernel) == 0
        if region_types == UNCERTAIN_REGION_TYPES:
            diagonals = np.add.outer(np.arange(mask.shape[0]), np.arange(mask.shape[1]))
            is_marked |= diagonals // line_width % HATCH_PERIOD_PX == 0
        preview[mask & is_marked] = color
