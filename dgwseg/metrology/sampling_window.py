"""The part of an image that is specimen, and the edge correction for the grits that its border cuts."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import RegularGridInterpolator

from dgwseg.imaging.cylinder import Cylinder
from dgwseg.metrology.array_types import BoolArray, FloatArray, IntArray

POSITION_SAMPLE_COUNT = 250_000
"""Approximate number of box positions that are tested in a window that is not a rectangle."""
BOX_SIZE_GRID_LENGTH = 6
"""Number of box widths, and of heights, that are tested in such a window. Other sizes are interpolated."""
MAX_EDGE_WEIGHT = 10
"""Without a limit, one grit that nearly fills its image can outweigh the grits of all other images."""


class SamplingWindow:
    """The specimen pixels of an image, in any shape. `origin` and `size` give their bounding box as (x, y)."""

    def __init__(self, specimen_mask: BoolArray, cylinder: Cylinder | None = None) -> None:
        left, top, width, height = cv2.boundingRect(specimen_mask.view(np.uint8))
        self.origin = np.array([left, top])
        self.size = np.array([width, height])
        self.area = int(np.count_nonzero(specimen_mask))
        self.surface_area = cylinder.compute_surface_area(specimen_mask) if cylinder else float(self.area)
        """The area on the tool in square pixels, which exceeds `area` if the tool is round."""
        cropped_mask = specimen_mask[top : top + height, left : left + width]
        is_rectangle = self.area == cropped_mask.size
        self._integral_image = None if is_rectangle else cv2.integral(cropped_mask.view(np.uint8))

    def contains_boxes(self, top_left: IntArray, sizes: IntArray | int) -> BoolArray:
        """Return whether each box, given by its top left pixel and its (width, height), lies inside the window."""
        start = top_left - self.origin
        stop = start + sizes
        is_inside = ((start >= 0) & (stop <= self.size)).all(axis=1)
        if (integral := self._integral_image) is not None:
            left, top = start[is_inside].T
            right, bottom = stop[is_inside].T
            areas = integral[bottom, right] - integral[top, right] - integral[bottom, left] + integral[top, left]
            is_inside[is_inside] = areas == (right - left) * (bottom - top)
        return is_inside

    def compute_edge_weights(self, boxes: IntArray) -> FloatArray:
        """Return each box's Miles–Lantuéjoul weight: the inverse of its probability of lying in the interior.

        A box is interior if specimen surrounds it on all sides. The others have weight 0. The weights correct for
        large grits touching the border, and being dropped, more often than small ones.
        """
        padded_sizes = boxes[:, 2:] + 2
        is_interior = self.contains_boxes(boxes[:, :2] - 1, padded_sizes)
        weights = np.zeros(len(boxes))
        if is_interior.any():
            weights[is_interior] = self.area / np.maximum(self._count_positions(padded_sizes[is_interior]), 1)
        return np.minimum(weights, MAX_EDGE_WEIGHT)

    def _count_positions(self, sizes: IntArray) -> FloatArray:
        """Return the number of positions at which a box of each size lies inside the window."""
        if (integral := self._integral_image) is None:
            return (self.size - sizes + 1).prod(axis=1).astype(float)
        widths, heights = (
            np.unique(np.geomspace(1, max_length, BOX_SIZE_GRID_LENGTH).round().astype(int))
            for max_length in sizes.max(axis=0)
        )
        counts = [[self._count_sampled_positions(integral, width, height) for height in heights] for width in widths]
        return RegularGridInterpolator((widths, heights), counts)(sizes) * self.area / max(counts[0][0], 1)

    def _count_sampled_positions(self, integral: NDArray, width: int, height: int) -> int:
        """Return the number of points of a regular grid at which a box of this size lies inside the window."""
        step = max(1, round(np.sqrt(self.area / POSITION_SAMPLE_COUNT)))
        left = slice(step // 2, -width, step)
        right = slice(step // 2 + width, None, step)
        top = slice(step // 2, -height, step)
        bottom = slice(step // 2 + height, None, step)
        areas = integral[bottom, right] - integral[top, right] - integral[bottom, left] + integral[top, left]
        return int(np.count_nonzero(areas == width * height))
