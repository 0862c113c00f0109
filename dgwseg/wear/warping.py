"""Resampling of images and label images with a smooth map."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.label_image import IGNORE_LABEL, LabelImage
from dgwseg.imaging.transforms import downscale
from dgwseg.wear.transform import Points

type PointMap = Callable[[Points], Points]
"""From the coordinates of the output to those of the input."""

GRID_STEP = 16
"""The map is evaluated at this spacing in output pixels, and interpolated linearly in between."""
BLOCK_ROW_COUNT = 32 * GRID_STEP
OUTSIDE_LABEL = -(2**30)
"""A negative label whose bits are also a finite float32."""


def warp_image(image: NDArray, point_map: PointMap, shape: tuple[int, ...]) -> NDArray:
    """Return `image` resampled to `shape`, with area averaging if that reduces it. Uncovered pixels are 0."""
    center = complex(shape[1], shape[0]) / 2
    start, end = point_map(np.array([center, center + 1]))
    scale = min(1.0, 1 / abs(end - start))
    if scale > 0.9:
        return _remap(image, point_map, shape, cv2.INTER_LINEAR, 0)
    return _remap(downscale(image, scale), lambda points: scale * point_map(points), shape, cv2.INTER_LINEAR, 0)


def warp_labels(labels: LabelImage, point_map: PointMap, shape: tuple[int, ...]) -> LabelImage:
    """Return `labels` resampled to `shape`. Pixels that `labels` does not cover are `IGNORE_LABEL`."""
    # Nearest-neighbour interpolation copies bits, so the int32 labels can pass through OpenCV as float32.
    border_value = float(np.int32(OUTSIDE_LABEL).view(np.float32))
    warped = _remap(labels.view(np.float32), point_map, shape, cv2.INTER_NEAREST, border_value).view(np.int32)
    return np.maximum(warped, IGNORE_LABEL, out=warped)


def warp_mask(mask: NDArray[np.bool_], point_map: PointMap, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Return `mask` resampled to `shape`. Pixels that it does not cover are False."""
    return _remap(mask.view(np.uint8), point_map, shape, cv2.INTER_NEAREST, 0).view(np.bool_)


def _remap(
    array: NDArray, point_map: PointMap, shape: tuple[int, ...], interpolation: int, border_value: float
) -> NDArray:
    height, width = shape[:2]
    output = np.empty((height, width, *array.shape[2:]), array.dtype)
    columns = np.arange(-GRID_STEP, width + GRID_STEP, GRID_STEP) + GRID_STEP / 2
    for top in range(0, height, BLOCK_ROW_COUNT):
        row_count = min(BLOCK_ROW_COUNT, height - top)
        rows = np.arange(top - GRID_STEP, top + row_count + GRID_STEP, GRID_STEP) + GRID_STEP / 2
        # OpenCV's origin is the centre of the first pixel.
        grid = point_map(columns + 1j * rows[:, None]) - (0.5 + 0.5j)
        block = np.s_[GRID_STEP : GRID_STEP + row_count, GRID_STEP : GRID_STEP + width]
        x, y = (
            cv2.resize(values.astype(np.float32), None, fx=GRID_STEP, fy=GRID_STEP)[block]
            for values in (grid.real, grid.imag)
        )
        output[top : top + row_count] = cv2.remap(array, x, y, interpolation, borderValue=border_value)
    return output
