"""Shaded pictures of a relief."""

import numpy as np

from dgwseg.imaging.arrays import ImageShape, RGBImage, iter_row_blocks
from dgwseg.imaging.transforms import fit_shape, resize
from dgwseg.topography.filters import filter_median
from dgwseg.topography.height_map import HeightArray, HeightMap

PREVIEW_SIDE_LENGTH = 640
COLORMAP_NAME = "viridis"
GRAY_RANGE = (70, 215)
MISSING_COLOR = (205, 205, 205)
LIMIT_QUANTILES = (0.01, 0.999)
LIMIT_SAMPLE_COUNT = 500_000
LIGHT_DIRECTION = (-0.5, -0.5, 0.707)
"""x, y and z. The light comes from the upper left, with which a viewer reads raised areas as raised."""
AMBIENT_LIGHT = 0.45
UNCALIBRATED_RANGE_PX = 15
"""Without a pixel size, the range of the colour scale is shaded as if it were this many pixels high."""


def make_preview(relief_um: HeightArray, shape: ImageShape) -> HeightArray:
    """Return the relief without spikes, in the proportions of `shape` and at most `PREVIEW_SIDE_LENGTH` wide."""
    preview_shape = fit_shape(shape, min(PREVIEW_SIDE_LENGTH, max(shape)))
    row_step, column_step = np.maximum(np.floor_divide(relief_um.shape, preview_shape) // 2, 1).tolist()
    samples = relief_um[row_step // 2 :: row_step, column_step // 2 :: column_step]
    return resize(filter_median(samples, 3), preview_shape)


def find_color_limits(relief_um: HeightArray) -> tuple[float, float]:
    """Return the heights of both ends of a colour scale, which exclude the most extreme points."""
    samples = relief_um.ravel()[:: relief_um.size // LIMIT_SAMPLE_COUNT + 1]
    samples = samples[~np.isnan(samples)]
    low, high = np.quantile(samples, LIMIT_QUANTILES).tolist() if len(samples) else (0.0, 0.0)
    return low, high if high > low else low + 1


def shade_relief(
    relief_um: HeightArray,
    pixel_size_um: float | None,
    limits_um: tuple[float, float] | None = None,
    *,
    is_gray: bool = False,
) -> RGBImage:
    """Return a picture of a relief with square pixels, coloured by height between `limits_um` and lit obliquely."""
    from matplotlib import colormaps

    low, high = limits_um or find_color_limits(relief_um)
    pixel_size_um = pixel_size_um or (high - low) / UNCALIBRATED_RANGE_PX
    colors = colormaps[COLORMAP_NAME](np.linspace(0, 1, 256), bytes=True)[:, :3]
    if is_gray:
        colors = np.linspace(*GRAY_RANGE, 256).astype(np.uint8)[:, None].repeat(3, axis=1)
    light_x, light_y, light_z = LIGHT_DIRECTION
    picture = np.empty((*relief_um.shape, 3), np.uint8)
    for rows in iter_row_blocks(picture):
        top = max(rows.start - 1, 0)
        block = np.s_[rows.start - top : rows.stop - top]
        y_slope, x_slope = np.array(np.gradient(relief_um[top : rows.stop + 1], pixel_size_um))[:, block]
        incidence = (light_z - light_x * x_slope - light_y * y_slope) / np.sqrt(1 + x_slope**2 + y_slope**2)
        brightness = AMBIENT_LIGHT + (1 - AMBIENT_LIGHT) * np.nan_to_num(incidence / light_z, nan=1).clip(min=0)
        indices = np.nan_to_num((relief_um[rows] - low) * (255 / (high - low))).clip(0, 255).astype(np.uint8)
        picture[rows] = np.minimum(colors.take(indices, axis=0) * brightness[..., None], 255)
        picture[rows][np.isnan(relief_um[rows])] = MISSING_COLOR
    return picture


def shade_height_map(height_map: HeightMap, relief_um: HeightArray) -> RGBImage:
    """Return the picture of a map's relief in `height_map.square_shape`, for a map without a photograph.

    It is grey, so that coloured outlines can be drawn on it.
    """
    filtered_um = resize(filter_median(relief_um, 3), height_map.square_shape)
    return shade_relief(filtered_um, height_map.square_pixel_size_um, is_gray=True)
