"""Maps of an image's color and detail, from which its background is detected."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from dgwseg.imaging.arrays import RGBImage
from dgwseg.imaging.transforms import fit_shape, make_thumbnail, resize

type FloatMap = NDArray[np.float32]
type Mask = NDArray[np.bool_]

THUMBNAIL_SIDE_PX = 640
GRID_SIDE_PX = 192
"""The longer side of the maps. Lengths in the modules that use them are in cells of this grid."""
DETAIL_FLOOR = 0.08
"""The detail, in grey levels, that quantization to 8 bits causes."""
BLOB_OCTAVE_COUNT = 3
BLOB_SIGMA_PX = 1.6
MIN_BLOB_CONTRAST = 0.2
"""Relative to the mean brightness of the area in which blobs are counted, or to `DARK_LEVEL` if that is higher."""
DARK_LEVEL = 40


@dataclass(frozen=True, kw_only=True, eq=False)
class Appearance:
    """The maps of one image. All but `thumbnail` have the grid's shape."""

    thumbnail: RGBImage
    valid_mask: Mask
    """False on margins and scale bars."""
    color: FloatMap
    """Luma and two chroma channels."""
    log_detail: FloatMap
    """The logarithm of the local amplitude of the thumbnail's finest features."""

    @cached_property
    def grey(self) -> FloatMap:
        return np.asarray(cv2.cvtColor(self.thumbnail, cv2.COLOR_RGB2GRAY), np.float32)

    def count_blobs(self, mask: Mask) -> int:
        """Return the number of distinct round spots in `mask`, at the scale that has the most.

        They are maxima of the Hessian's weaker principal curvature, which is zero on straight edges and grooves.
        """
        grey = self.grey
        # A disc of contrast c has a scale-normalized curvature of about c / 4.
        min_curvature = MIN_BLOB_CONTRAST * max(float(self.color[mask, 0].mean()), DARK_LEVEL) / 4 / BLOB_SIGMA_PX**2
        counts = []
        for _ in range(BLOB_OCTAVE_COUNT):
            grey = np.asarray(cv2.pyrDown(grey), np.float32)
            smoothed = blur_map(grey, BLOB_SIGMA_PX)
            xx, yy, xy = (cv2.Sobel(smoothed, -1, *order, scale=1 / 4) for order in ((2, 0), (0, 2), (1, 1)))
            curvature = np.abs(xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)
            is_peak = (curvature == cv2.dilate(curvature, np.ones((7, 7), np.uint8))) & (curvature > min_curvature)
            counts.append(np.count_nonzero(is_peak & erode_mask(resize_mask(mask, grey.shape), 2.5 * BLOB_SIGMA_PX)))
        return int(max(counts))


def compute_appearance(pixels: RGBImage, valid_mask: Mask) -> Appearance:
    """Return the maps of an image without its data bar. `valid_mask` may have any resolution."""
    thumbnail = make_thumbnail(pixels, THUMBNAIL_SIDE_PX)
    grid_shape = fit_shape(pixels.shape, GRID_SIDE_PX)
    color = np.asarray(cv2.cvtColor(resize(thumbnail, grid_shape), cv2.COLOR_RGB2YCrCb), np.float32)
    grey = np.asarray(cv2.cvtColor(thumbnail, cv2.COLOR_RGB2GRAY), np.float32)
    detail = resize(np.abs(blur_map(grey, 0.8) - blur_map(grey, 1.5)), grid_shape)
    return Appearance(
        thumbnail=thumbnail,
        valid_mask=~dilate_mask(~resize_mask(valid_mask, grid_shape), 2),
        color=blur_map(color, 0.7),
        log_detail=np.log(blur_map(detail, 1) + DETAIL_FLOOR),
    )


def blur_map(values: NDArray, sigma: float) -> FloatMap:
    return np.asarray(cv2.GaussianBlur(values.astype(np.float32, copy=False), (0, 0), sigma), np.float32)


def resize_mask(mask: Mask, shape: tuple[int, ...]) -> Mask:
    return resize(mask.view(np.uint8) * np.uint8(255), (shape[0], shape[1])) > 127


def compute_distances(mask: Mask) -> FloatMap:
    """Return each cell's distance from the nearest cell of `mask`."""
    return np.asarray(cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5), np.float32)


def dilate_mask(mask: Mask, radius: float) -> Mask:
    return compute_distances(mask) <= radius


def erode_mask(mask: Mask, radius: float) -> Mask:
    return ~dilate_mask(~mask, radius)
