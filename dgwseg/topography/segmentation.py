"""Finding the grits in a height map that has no photograph."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from scipy.ndimage import find_objects

from dgwseg.annotations.label_image import (
    IGNORE_LABEL,
    MIN_COMPONENT_AREA,
    LabelImage,
    compute_label_areas,
    label_components,
    select_labels,
)
from dgwseg.imaging.arrays import ImageShape, apply_lookup_table
from dgwseg.imaging.transforms import resize, resize_labels
from dgwseg.metrology.array_types import BoolArray
from dgwseg.topography.filters import MAD_TO_SIGMA, fill_missing_points, filter_median
from dgwseg.topography.height_map import HeightArray

SAMPLE_SIDE_LENGTH = 1000
"""Statistics are taken on a grid of at most about this many rows and columns."""
OUTLINE_SIGMAS = 3.0
"""A grit's outline lies this many standard deviations of the bond above the bond."""
MIN_OUTLINE_HEIGHT = 0.04
"""The lower limit of that height, relative to the height of a typical grit."""
PEAK_SIGMAS = 6.0
MIN_PEAK_HEIGHT = 0.12
"""As the two constants above, for a grit's highest point. A lower object is roughness or waviness of the bond."""
MIN_HEIGHT_RATIO = 0.01
"""A grit's height over the typical diameter. The texture of a smooth surface without grits is lower."""
MIN_RELATIVE_AREA = 0.03
"""Relative to the area of a typical grit. A smaller object is debris, or a cluster of spikes."""
MAX_GAP_AREA = 2.0
"""In areas of a typical grit. A larger area without measured points is not specimen."""
WORKING_DIAMETER = 18
"""Touching grits are separated at the resolution at which a typical grit has this many pixels."""
MAX_SADDLE_RATIO = 0.9
"""Two summits belong to one grit if the saddle between them exceeds this fraction of the lower summit."""
HEIGHT_EXPONENT = 0.4
"""The weight of the height in the surface whose saddles separate grits. The rest is the distance from the bond."""
BOND_LEVEL_ITERATION_COUNT = 3
NEIGHBOR_OFFSETS = ((-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1))


def segment_relief(
    relief_um: HeightArray, roughness_um: float, shape: ImageShape, pixel_size_um: float | None = None
) -> LabelImage:
    """Return the objects that stand out of the bond, on the grid of square pixels `shape`.

    `relief_um` is a map without its form, about which the bond has the standard deviation `roughness_um`. With
    `pixel_size_um`, the size of a pixel of `shape`, objects that are too low for their width are omitted.
    """
    filtered = filter_median(relief_um, 3)
    missing_mask = resize_labels(np.isnan(filtered).view(np.uint8), shape) > 0
    # Interpolation would widen each grit by its steep flank.
    heights = resize(fill_missing_points(filtered), shape, cv2.INTER_NEAREST_EXACT)
    del filtered
    diameter = _estimate_diameter(heights > _find_thresholds(heights, roughness_um)[0])
    bond_level, roughness_um = _estimate_bond_level(heights, missing_mask, roughness_um, diameter)
    heights -= resize(bond_level, shape)
    outline_um, peak_um = _find_thresholds(heights, roughness_um)
    grit_mask = heights > outline_um
    diameter = _estimate_diameter(grit_mask)
    peak_um = max(peak_um, MIN_HEIGHT_RATIO * diameter * (pixel_size_um or 0))
    typical_area = math.pi / 4 * diameter**2

    gaps = label_components(missing_mask)
    is_large_gap = compute_label_areas(gaps) > MAX_GAP_AREA * typical_area
    is_large_gap[0] = False
    missing_mask = apply_lookup_table(is_large_gap, gaps)
    del gaps
    grit_mask &= ~missing_mask
    labels = _separate_grits(heights, grit_mask, diameter)
    is_grit = compute_label_areas(labels) >= max(MIN_COMPONENT_AREA, MIN_RELATIVE_AREA * typical_area)
    is_grit &= np.bincount(labels[heights > peak_um], minlength=len(is_grit)) > 1
    is_grit[0] = False
    labels = select_labels(labels, is_grit)
    _fill_holes(labels)
    labels[missing_mask & (labels == 0)] = IGNORE_LABEL
    return labels


def _subsample[Array: NDArray](array: Array) -> Array:
    step = math.ceil(max(array.shape) / SAMPLE_SIDE_LENGTH)
    return array[::step, ::step]


def _find_thresholds(heights: HeightArray, roughness_um: float) -> tuple[float, float]:
    """Return the height of the outlines, and the height that a grit must reach."""
    samples = _subsample(heights)
    raised = samples[samples > OUTLINE_SIGMAS * roughness_um]
    typical_height_um = float(np.quantile(raised, 0.9)) if len(raised) else 0.0
    return (
        max(OUTLINE_SIGMAS * roughness_um, MIN_OUTLINE_HEIGHT * typical_height_um),
        max(PEAK_SIGMAS * roughness_um, MIN_PEAK_HEIGHT * typical_height_um),
    )


def _estimate_diameter(mask: BoolArray) -> float:
    """Return the typical diameter of the objects, even if they touch, from the distance to their outlines."""
    distances = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 5)
    samples = _subsample(distances)
    samples = samples[samples > 0]
    # The mean distance in a disc is a sixth of its diameter, and a pixel's center is half a pixel inside.
    return max(6 * (float(samples.mean()) - 0.5), 3.0) if len(samples) else 3.0


def _estimate_bond_level(
    heights: HeightArray, missing_mask: BoolArray, roughness_um: float, diameter: float
) -> tuple[HeightArray, float]:
    """Return a reduced map of the bond's waviness, and the standard deviation of the bond about it."""
    step = max(1, round(diameter / 8))
    samples = np.ascontiguousarray(heights[step // 2 :: step, step // 2 :: step])
    is_measured = ~missing_mask[step // 2 :: step, step // 2 :: step]
    level = np.zeros_like(samples)
    for _ in range(BOND_LEVEL_ITERATION_COUNT):
        is_bond = is_measured & (np.abs(samples - level) <= OUTLINE_SIGMAS * roughness_um)
        if not is_bond.any():
            break
        weights = cv2.GaussianBlur(is_bond.astype(np.float32), (0, 0), diameter / step)
        level = cv2.GaussianBlur(samples * is_bond, (0, 0), diameter / step) / (weights + np.float32(0.01))
        residual_um = MAD_TO_SIGMA * float(np.median(np.abs(_subsample(samples - level)[_subsample(is_bond)])))
        roughness_um = max(residual_um, roughness_um / 2)
    return level, roughness_um


def _separate_grits(heights: HeightArray, grit_mask: BoolArray, diameter: float) -> LabelImage:
    """Return the components of `grit_mask`, divided where a neck of the outline and a valley separate two summits."""
    shape = (heights.shape[0], heights.shape[1])
    scale = min(1.0, WORKING_DIAMETER / diameter)
    working_shape = (max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale)))
    mask = resize(grit_mask.view(np.uint8) * np.uint8(255), working_shape) > 0
    distances = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    distances = np.minimum(distances, max(working_shape))
    surface = resize(heights, working_shape).clip(min=0) ** HEIGHT_EXPONENT * distances ** (1 - HEIGHT_EXPONENT)
    surface = np.asarray(cv2.GaussianBlur(surface, (0, 0), diameter * scale / 24), np.float32)
    basins, summit_heights = _find_basins(surface, mask)
    labels = resize_labels(apply_lookup_table(_merge_basins(basins, surface, summit_heights), basins), shape)
    return labels * grit_mask


def _find_basins(surface: HeightArray, mask: BoolArray) -> tuple[LabelImage, HeightArray]:
    """Return the label of the summit that steepest ascent within `mask` reaches from each pixel, and its height.

    This is a watershed by pointer jumping, which is five times as fast as scikit-image's priority queue.
    """
    padded = np.pad(np.where(mask, surface, np.float32(-1)), 1, constant_values=-1)
    heights = padded.ravel()
    pixels = np.flatnonzero(heights >= 0)
    best_slopes = np.zeros(len(pixels), np.float32)
    targets = pixels.copy()
    pixel_heights = heights[pixels]
    for row_offset, column_offset in NEIGHBOR_OFFSETS:
        neighbors = pixels + (row_offset * padded.shape[1] + column_offset)
        slopes = (heights[neighbors] - pixel_heights) / np.float32(math.hypot(row_offset, column_offset))
        np.copyto(targets, neighbors, where=slopes > best_slopes)
        np.maximum(best_slopes, slopes, out=best_slopes)
    basins = np.zeros(len(heights), np.int32)
    basins[pixels] = np.arange(len(pixels))
    parents = basins[targets]
    while not np.array_equal(grandparents := parents[parents], parents):
        parents = grandparents
    is_summit = targets == pixels
    basins[pixels] = np.cumsum(is_summit, dtype=np.int32)[parents]
    return basins.reshape(padded.shape)[1:-1, 1:-1], np.append(np.float32(0), pixel_heights[is_summit])


def _merge_basins(basins: LabelImage, surface: HeightArray, summit_heights: HeightArray) -> NDArray[np.int32]:
    """Return the new label of each basin, after merging neighbours in descending order of their saddle."""
    summit_heights = summit_heights.copy()
    saddles: dict[tuple[int, int], float] = {}
    for first, second in ((np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:])):
        is_border = (basins[first] != basins[second]) & (basins[first] > 0) & (basins[second] > 0)
        border_heights = np.minimum(surface[first][is_border], surface[second][is_border])
        pairs = np.sort([basins[first][is_border], basins[second][is_border]], axis=0)
        for first_basin, second_basin, height in zip(*pairs.tolist(), border_heights.tolist(), strict=True):
            saddles[first_basin, second_basin] = max(height, saddles.get((first_basin, second_basin), 0))
    groups = DisjointSet(range(len(summit_heights)))
    for pair in sorted(saddles, key=saddles.__getitem__, reverse=True):
        heights = summit_heights[[groups[basin] for basin in pair]]
        if saddles[pair] > MAX_SADDLE_RATIO * heights.min():
            groups.merge(*pair)
            summit_heights[groups[pair[0]]] = heights.max()
    return np.array([groups[basin] for basin in range(len(summit_heights))], np.int32)


def _fill_holes(labels: LabelImage) -> None:
    """Assign to each grit the bond that it alone encloses, in place. An instrument may see through a grit's center."""
    for label, box in enumerate(find_objects(labels), start=1):
        mask = (labels[box] == label).view(np.uint8)
        contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(mask, contours, -1, 1, cv2.FILLED)
        labels[box][(mask > 0) & (labels[box] == 0)] = label
