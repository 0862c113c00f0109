"""Detecting blank margins, such as those that stitching or a rotation leaves."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.masks.statistics import get_border_values
from dgwseg.data.exclusions.color_masks import JPEG_NOISE, BinaryMask, Window, match_color, pad_box
from dgwseg.imaging.arrays import RGBImage

SQUARE_KERNEL = np.ones((3, 3), np.uint8)
MIN_SEGMENT_LENGTH_PX = 12
"""Minimum length of a part of a margin's contour that counts as straight."""
COLOR_TOLERANCES = (JPEG_NOISE, 5, 1)
"""Tried in order. A wide tolerance accepts JPEG noise, and a narrow one excludes a specimen of a similar color."""


def detect_blank_margins(pixels: RGBImage) -> Iterator[tuple[Window, BinaryMask]]:
    """Yield the window and the mask of each uniform area that touches the border and has sharp, straight edges.

    An overexposed or uniform background has one color too, but its edges are gradual or follow the grits.
    """
    min_contact_length = max(32, min(pixels.shape[:2]) // 10)
    packed_colors, counts = np.unique(get_border_values(pixels) @ [65536, 256, 1], return_counts=True)
    for index in np.argsort(-counts)[:3]:
        if counts[index] < min_contact_length:
            continue
        color = packed_colors[index] >> np.array([16, 8, 0]) & 255
        for tolerance in COLOR_TOLERANCES:
            if margins := _find_margins_of_color(pixels, color, tolerance, min_contact_length):
                yield from margins
                break


def _find_margins_of_color(
    pixels: RGBImage, color: NDArray, tolerance: int, min_contact_length: int
) -> list[tuple[Window, BinaryMask]]:
    blank_mask = cv2.morphologyEx(match_color(pixels, color, tolerance), cv2.MORPH_OPEN, SQUARE_KERNEL)
    _, components, stats, _ = cv2.connectedComponentsWithStats(blank_mask, connectivity=4)
    contact_lengths = np.bincount(get_border_values(components), minlength=len(stats))
    areas = stats[:, cv2.CC_STAT_AREA]
    interior_area = areas[1:][contact_lengths[1:] == 0].sum()
    margins = []
    for label in np.flatnonzero(contact_lengths[1:] >= min_contact_length) + 1:
        has_long_contact = contact_lengths[label] >= min(pixels.shape[:2]) / 2
        if not has_long_contact and interior_area > areas[label] / 2:
            continue  # the color of grits or highlights, one of which lies at the border
        window = pad_box(stats[label, :4], 4, 4, pixels.shape)
        mask = (components[window] == label).view(np.uint8)
        if _has_straight_edge(mask, has_long_contact) and _has_sharp_edge(mask, pixels[window], color, tolerance):
            margins.append((window, np.asarray(cv2.dilate(mask, SQUARE_KERNEL), np.uint8)))
    return margins


def _has_straight_edge(mask: BinaryMask, allow_oblique: bool) -> bool:
    """Return whether the mask has at most two contours, which are mostly long lines apart from the image's border."""
    contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    contours = [contour for contour in contours if cv2.arcLength(contour, True) > 2 * MIN_SEGMENT_LENGTH_PX]
    if not 1 <= len(contours) <= 2:
        return False
    total_length = 0.0
    straight_length = 0.0
    max_coordinates = np.array(mask.shape[::-1]) - 1
    min_oblique_length = max(4 * MIN_SEGMENT_LENGTH_PX, max_coordinates.min() / 8)
    for contour in contours:
        starts = cv2.approxPolyDP(contour, 2, True)[:, 0]
        ends = np.roll(starts, 1, axis=0)
        is_on_border = ((np.maximum(starts, ends) <= 2) | (np.minimum(starts, ends) >= max_coordinates - 2)).any(axis=1)
        extents = np.abs(ends - starts)[~is_on_border]
        lengths = np.hypot(*extents.T)
        is_axis_aligned = (extents.min(axis=1) <= 2 + lengths / 50) & (lengths >= MIN_SEGMENT_LENGTH_PX)
        total_length += lengths.sum()
        straight_length += lengths[is_axis_aligned | (allow_oblique & (lengths >= min_oblique_length))].sum()
    return straight_length > 0.7 * total_length


def _has_sharp_edge(mask: BinaryMask, pixels: RGBImage, color: NDArray, tolerance: int) -> bool:
    """Return whether the pixels 2 to 3 px outside the mask differ clearly from `color`."""
    ring = cv2.dilate(mask, SQUARE_KERNEL, iterations=3) > cv2.dilate(mask, SQUARE_KERNEL)
    return bool(ring.any() and np.median(np.abs(pixels[ring] - color).max(axis=1)) > tolerance + JPEG_NOISE)
