"""Detecting the data bar that a microscope adds below the image."""

import cv2
import numpy as np
from numpy.typing import NDArray

from dgwseg.data.exclusions.color_masks import FOREGROUND_TOLERANCE, JPEG_NOISE
from dgwseg.imaging.arrays import RGBImage

MAX_CANDIDATE_ROWS = 8


def detect_data_bar_height(pixels: RGBImage, *, is_basic: bool = False) -> int:
    """Return the number of rows in the data bar, or 0 if there is none.

    A data bar is text on a uniform background across the full width of the bottom, optionally below a separator line.
    `is_basic` omits the tests for downsized images and for protruding grits, as stored runs of earlier releases did.
    """
    bottom_quarter = pixels[len(pixels) * 3 // 4 :, :: pixels.shape[1] // 1000 + 1].astype(np.int16)
    sorted_samples = np.sort(bottom_quarter[:, :: bottom_quarter.shape[1] // 32 + 1], axis=1)
    row_colors = sorted_samples[:, sorted_samples.shape[1] // 2]

    is_uniform = (_compute_color_distance(bottom_quarter, row_colors[:, None]) <= JPEG_NOISE).mean(axis=1) > 0.85
    # In a downsized image, text can touch the bar's edge, so that the bar does not begin with a uniform row.
    color_range_below = (np.maximum.accumulate(row_colors[::-1]) - np.minimum.accumulate(row_colors[::-1]))[::-1]
    if not is_basic:
        is_uniform |= color_range_below.max(axis=1) <= JPEG_NOISE // 2
    is_edge = (_compute_color_distance(bottom_quarter[:-3], row_colors[3:, None]) > 2 * JPEG_NOISE).mean(axis=1) > 0.7
    for row in np.flatnonzero((is_uniform[3:] & is_edge)[:-6])[:MAX_CANDIDATE_ROWS] + 3:
        # The row is either the bar's background, whose edge blurs into the row above, or a separator line.
        for background_color, blurred_row_count in ((row_colors[row], 1), (row_colors[row + 2], 0)):
            distances = _compute_color_distance(bottom_quarter[row - 1 :], background_color)
            foreground_mask = distances > FOREGROUND_TOLERANCE
            has_bar_colors = np.mean(distances[1:] <= JPEG_NOISE) > 0.5 and foreground_mask[4:].mean() > 0.002
            if has_bar_colors and (is_basic or _has_lettering(foreground_mask)):
                return int(len(bottom_quarter) - row + blurred_row_count)
    return 0


def _has_lettering(foreground_mask: NDArray[np.bool_]) -> bool:
    """Return whether a bar has foreground that is detached from the image, unlike grits that protrude from a tool.

    `foreground_mask` starts with the row above the bar.
    """
    components = cv2.connectedComponents(foreground_mask.view(np.uint8))[1]
    is_detached = foreground_mask & ~np.isin(components, components[0])
    return bool(is_detached.mean() > 0.001)


def _compute_color_distance(pixels: NDArray[np.int16], color: NDArray[np.int16]) -> NDArray[np.int16]:
    """Return each pixel's largest difference from `color` in any channel."""
    return np.maximum.reduce(list(np.abs(pixels - color).transpose(2, 0, 1)))
