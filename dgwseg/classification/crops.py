"""Square crops in which objects have a standard size, orientation and exposure."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import find_objects

from dgwseg.annotations.label_image import LabelImage, compute_equivalent_diameter
from dgwseg.imaging.arrays import RGBImage
from dgwseg.imaging.transforms import resize

type Window = tuple[slice, slice]

CROP_SIZE = 64
CROP_DIAMETERS = 1.5
"""The side length of a crop, in equivalent diameters of a typical object."""
DIAMETER_RATIO_RANGE = (0.6, 1.25)
"""Within these multiples of the typical diameter, objects share one magnification. Others are resized to the limit."""
MAX_LENGTH_FRACTION = 0.95
"""A crop is enlarged until an elongated object spans at most this fraction of it."""
CONTEXT_WIDTH_PX = 3
"""Beyond this distance from the object, a crop fades to the colour of the surroundings, which hides its neighbours."""
MEAN_BRIGHTNESS = 128
MAX_GAIN = 6


@dataclass(frozen=True, eq=False, kw_only=True)
class ObjectCrop:
    """One object, centred, with its major axis horizontal, and with its exposure normalized."""

    label: int
    window: Window
    """The object's bounding box in the image."""
    to_window: NDArray[np.float64]
    """The affine matrix from the crop's x and y to those of `window`."""
    pixels: RGBImage
    mask: NDArray[np.bool_]
    surrounding_color: NDArray[np.float32]
    relative_diameter: float
    """The equivalent diameter over the typical one."""

    def warp_to_crop(self, window_values: NDArray) -> NDArray[np.float32]:
        """Return an array of the shape of `window`, resampled to the crop."""
        return _warp(window_values.astype(np.float32), self.to_window, cv2.BORDER_CONSTANT)

    def warp_to_window(self, crop_values: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return an array of the crop's shape, resampled to `window`."""
        height, width = (extent.stop - extent.start for extent in self.window)
        warped = cv2.warpAffine(crop_values, self.to_window, (width, height), borderMode=cv2.BORDER_REPLICATE)
        return np.asarray(warped, np.float32)


def iter_crops(
    pixels: RGBImage,
    labels: LabelImage,
    typical_diameter: float | None = None,
    is_selected: NDArray[np.bool_] | None = None,
) -> Iterator[ObjectCrop]:
    """Yield the crop of each label. `is_selected` has label i + 1 at index i, and defaults to all.

    Without `typical_diameter`, in pixels, every object has the same size in its crop.
    """
    for index, window in enumerate(find_objects(labels)):
        if window and (is_selected is None or is_selected[index]):
            yield _crop_object(pixels, np.asarray(labels[window]) == index + 1, index + 1, window, typical_diameter)


def _crop_object(
    pixels: RGBImage, window_mask: NDArray[np.bool_], label: int, window: Window, typical_diameter: float | None
) -> ObjectCrop:
    moments = cv2.moments(window_mask.view(np.uint8), binaryImage=True)
    area = moments["m00"]
    center = np.array([moments["m10"], moments["m01"]]) / area
    anisotropy = complex(moments["mu20"] - moments["mu02"], 2 * moments["mu11"])
    angle = np.angle(anisotropy) / 2
    major_axis = 4 * math.sqrt((moments["mu20"] + moments["mu02"] + abs(anisotropy)) / (2 * area))
    diameter = float(compute_equivalent_diameter(area))
    min_ratio, max_ratio = DIAMETER_RATIO_RANGE
    crop_diameter = min(max(typical_diameter or diameter, diameter / max_ratio), diameter / min_ratio)
    step = max(CROP_DIAMETERS * crop_diameter, major_axis / MAX_LENGTH_FRACTION) / CROP_SIZE
    rotation = step * np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    to_window = np.column_stack([rotation, center - rotation @ np.full(2, (CROP_SIZE - 1) / 2)])

    corner = np.array([window[1].start, window[0].start])
    radius = step * CROP_SIZE / math.sqrt(2) + 2
    left, top = np.maximum(corner + center - radius, 0).astype(int)
    right, bottom = (corner + center + radius + 1).astype(int)
    to_context = to_window.copy()
    to_context[:, 2] += corner - (left, top)
    colors = _warp(pixels[top:bottom, left:right], to_context, cv2.BORDER_REFLECT).astype(np.float32)

    # Smoothing makes a drawn polygon and a predicted outline alike.
    coverage = cv2.GaussianBlur(_warp(window_mask.astype(np.float32), to_window, cv2.BORDER_CONSTANT), (0, 0), 1)
    mask = coverage > coverage.max() / 2
    if not mask.any():  # scattered pixels, which all lie between the crop's samples
        mask[CROP_SIZE // 2, CROP_SIZE // 2] = True
    distances = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3)
    opacity = np.clip((CONTEXT_WIDTH_PX + 2 - distances) / 4, 0, 1)[..., None]
    surrounding_color = np.median(colors[::2, ::2][~mask[::2, ::2]], axis=0)
    colors = surrounding_color + opacity * (colors - surrounding_color)
    gain = min(MAX_GAIN, MEAN_BRIGHTNESS / max(1, float(colors.mean())), 255 / max(1, float(colors.max())))
    return ObjectCrop(
        label=label,
        window=window,
        to_window=to_window,
        pixels=np.asarray(cv2.convertScaleAbs(colors, alpha=gain), np.uint8),
        mask=mask,
        surrounding_color=np.minimum(gain * surrounding_color, 255),
        relative_diameter=diameter / (typical_diameter or diameter),
    )


def _warp(source: NDArray, to_source: NDArray[np.float64], border_mode: int) -> NDArray:
    """Return the crop that `to_source` samples from `source`, which is first reduced if it would alias."""
    step = math.hypot(*to_source[:, 0])
    if step > 1:
        height, width = source.shape[:2]
        source = resize(source, (math.ceil(height / step), math.ceil(width / step)))
        factors = np.array([source.shape[1] / width, source.shape[0] / height])
        to_source = factors[:, None] * to_source
        to_source[:, 2] += (factors - 1) / 2  # pixel centres have integer coordinates
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(source, to_source, (CROP_SIZE, CROP_SIZE), flags=flags, borderMode=border_mode)
