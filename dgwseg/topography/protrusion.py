"""The top of each grit, and the level of the bond around it.

Grits of similar size are processed together, as a stack of equal windows of shape (grits, rows, columns).
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.ndimage import find_objects

from dgwseg.annotations.label_image import LabelImage, compute_equivalent_diameter, compute_label_areas
from dgwseg.imaging.arrays import BLOCK_ELEMENT_COUNT
from dgwseg.metrology.array_types import BoolArray, FloatArray, IntArray
from dgwseg.topography.filters import filter_median
from dgwseg.topography.height_map import HeightArray

type MedianFilters = tuple[tuple[int, int], ...]
"""The subsampling step and the window size of each filter, from the widest to the narrowest."""

SAMPLES_PER_DIAMETER = 24
"""A larger grit is subsampled to about this resolution, so that the median filters' windows grow with the grit."""
MIN_DIAMETER_PER_WINDOW = 2.2
"""A median filter is used only on a grit that is this many times as wide as its window."""
MIN_MEASURED_FRACTION = 0.25
"""A grit with a smaller fraction of measured points has no heights."""
MIN_BOND_POINT_COUNT = 12
"""With fewer points of bond around a grit, the form is its bond level."""
CAVITY_SIGMAS = 4
"""A point that lies this many standard deviations of the bond below the form is in a cavity."""
BOND_MARGIN = 0.08
"""The width of the band around each outline that does not count as bond, in median grit diameters."""
BOND_WINDOW_FACTOR = 1.7
"""The size of the window in which a grit's bond level is taken, relative to its rounded bounding box."""
TIP_ALLOWANCE = 2.0
"""A median filter lowers a tip by at most this multiple of the filtered surface's descent over the window's width."""
NOISE_ALLOWANCE = 2
"""In standard deviations of the noise."""
RING_ANGLES = np.arange(12) * np.pi / 6
APEX_RING_OFFSETS = np.array([(1, 2, 2, 1, -1, -2, -2, -1), (2, 1, -1, -2, -2, -1, 1, 2)])
MIN_POINTED_RATIO = 0.55
"""The descent from the top to that ring, over the descent from there to twice its radius, is 1/3 on a dome and 0.7 to 1
on a cone."""
APEX_SHARPNESS = 0.5


@dataclass(frozen=True, eq=False, kw_only=True)
class GritHeights:
    """Arrays that are indexed by label. NaN marks a label that is absent, or that has too few measured points."""

    top_um: FloatArray
    """The height of the grit's top over the form."""
    protrusion_um: FloatArray
    """The height of its top over the bond around it."""
    mean_height_um: FloatArray
    """The mean height of its surface over the bond around it."""
    measured_fraction: FloatArray


@dataclass(frozen=True, eq=False, kw_only=True)
class _GritBatch:
    labels: IntArray
    centers: IntArray
    """Shape (grits, 2): the row and the column of the center of each bounding box."""
    box_shape: IntArray
    """The numbers of rows and columns that hold any of the bounding boxes."""
    filters: MedianFilters

    def extract_windows(self, array: NDArray, shape: IntArray) -> NDArray:
        """Return the window of `shape` around each grit, which is moved inside `array` at its edges."""
        shape = np.minimum(shape, array.shape)
        rows, columns = np.clip(self.centers - shape // 2, 0, array.shape - shape).T
        return sliding_window_view(array, tuple(shape))[rows, columns]


def build_bond_mask(labels: LabelImage) -> BoolArray:
    """Return the bond without a band around the outlines, which are never exact, unless that leaves too little."""
    areas = compute_label_areas(labels)[1:]
    is_bond = labels == 0
    if not areas.any():
        return is_bond
    margin = math.ceil(BOND_MARGIN * compute_equivalent_diameter(np.median(areas[areas > 0])))
    eroded = cv2.erode(is_bond.view(np.uint8), np.ones((2 * margin + 1, 2 * margin + 1), np.uint8)) > 0
    return eroded if np.count_nonzero(eroded) > 0.05 * np.count_nonzero(is_bond) else is_bond


def measure_grit_heights(
    relief_um: HeightArray,
    labels: LabelImage,
    bond_mask: BoolArray,
    *,
    noise_um: float,
    roughness_um: float,
    label_count: int,
) -> GritHeights:
    """Return the heights of the labels 0 to `label_count` − 1.

    `noise_um` is the noise of one point on a grit, and `roughness_um` the bond's standard deviation about the form.
    """
    top_um, bond_um, mean_um, measured_fraction = np.full((4, label_count), np.nan)
    bond_relief_um = np.where(bond_mask, relief_um, np.float32(np.nan))
    for batch in _iter_batches(labels):
        widest_step, widest_size = batch.filters[0]
        step, _ = batch.filters[-1]
        shape = batch.box_shape + widest_step * widest_size + 1
        heights = batch.extract_windows(relief_um, shape)
        window_labels = batch.extract_windows(labels, shape)
        masks = window_labels == batch.labels[:, None, None].astype(labels.dtype)
        measured_fraction[batch.labels] = (masks & ~np.isnan(heights)).sum(axis=(1, 2)) / masks.sum(axis=(1, 2))
        heights[~masks & (window_labels != 0)] = 0  # A taller neighbour would raise the median at the shared outline.
        top_um[batch.labels], mean_um[batch.labels] = _measure_surfaces(heights, masks, batch.filters, noise_um)
        bond_heights = batch.extract_windows(bond_relief_um, (BOND_WINDOW_FACTOR * batch.box_shape).astype(int))
        bond_um[batch.labels] = _find_bond_levels(bond_heights[:, ::step, ::step], roughness_um)
    is_unmeasured = measured_fraction < MIN_MEASURED_FRACTION
    top_um[is_unmeasured] = np.nan
    mean_um[is_unmeasured] = np.nan
    return GritHeights(
        top_um=top_um,
        protrusion_um=top_um - bond_um,
        mean_height_um=mean_um - bond_um,
        measured_fraction=measured_fraction,
    )


def _iter_batches(labels: LabelImage) -> Iterator[_GritBatch]:
    """Yield all grits, grouped by their filters and their rounded bounding box, in batches that fit the CPU cache."""
    diameters = compute_equivalent_diameter(compute_label_areas(labels)).tolist()
    groups = defaultdict(list)
    for label, box in enumerate(find_objects(labels), start=1):
        if box is not None:
            filters = _select_filters(diameters[label])
            multiple = 8 * filters[-1][0]
            box_shape = tuple(multiple * math.ceil((axis.stop - axis.start) / multiple) for axis in box)
            groups[filters, box_shape].append((label, *((axis.start + axis.stop) // 2 for axis in box)))
    for (filters, box_shape), grits in groups.items():
        for batch in batched(grits, math.ceil(BLOCK_ELEMENT_COUNT / 4 / math.prod(box_shape)), strict=False):
            table = np.array(batch)
            yield _GritBatch(labels=table[:, 0], centers=table[:, 1:], box_shape=np.array(box_shape), filters=filters)


def _select_filters(diameter: float) -> MedianFilters:
    if diameter >= 2 * 5 * MIN_DIAMETER_PER_WINDOW:
        step = round(diameter / SAMPLES_PER_DIAMETER)
        return (2 * step, 5), (step, 5)
    if diameter >= 5 * MIN_DIAMETER_PER_WINDOW:
        return (1, 5), (1, 3)
    return ((1, 3),)


def _find_bond_levels(bond_heights: HeightArray, roughness_um: float) -> FloatArray:
    """Return the median of the bond in each window, without the cavities of lost neighbours. NaN is no bond."""
    heights = np.sort(bond_heights.reshape(len(bond_heights), -1), axis=1)
    counts = np.count_nonzero(~np.isnan(heights), axis=1)
    cavity_counts = np.count_nonzero(heights < -CAVITY_SIGMAS * roughness_um, axis=1)
    indices = np.column_stack([(cavity_counts + counts) // 2, counts // 4, counts // 2, 3 * counts // 4])
    intact_median, low, median, high = np.take_along_axis(heights, indices.clip(max=heights.shape[1] - 1), axis=1).T
    # If nearly all points are low, either the bond is eroded there and they agree, or they are walls of cavities.
    is_eroded = (counts >= MIN_BOND_POINT_COUNT) & (high - low < CAVITY_SIGMAS * roughness_um)
    return np.select([counts - cavity_counts >= MIN_BOND_POINT_COUNT, is_eroded], [intact_median, median], 0.0)


def _measure_surfaces(
    heights: HeightArray, masks: BoolArray, filters: MedianFilters, noise_um: float
) -> tuple[FloatArray, FloatArray]:
    """Return the top and the mean height of each window's grit, without spikes. This overwrites `heights`.

    A median filter removes spikes, but also the tip. So each filter only sets a limit, from its maximum and the slope
    of the flanks, above which points are spikes. The top is the highest remaining point near the last maximum.
    """
    for step, size in filters:
        filtered = _filter_windows(heights[:, ::step, ::step], size)
        is_usable = masks[:, ::step, ::step] & ~np.isnan(filtered)
        usable_heights = np.where(is_usable, filtered, -np.inf).reshape(len(heights), -1)
        rows, columns = np.divmod(usable_heights.argmax(axis=1), filtered.shape[2])
        top_um = np.where(is_usable.any(axis=(1, 2)), usable_heights.max(axis=1), np.nan)
        ring_offsets = np.rint((size - 1) * np.array([np.sin(RING_ANGLES), np.cos(RING_ANGLES)])).astype(int)
        # An upper quantile, because half of the ring around a point on a flat's rim lies beyond that rim.
        ring_um = _compute_ring_quantiles(filtered, rows, columns, ring_offsets, 0.7)
        limit_um = top_um + TIP_ALLOWANCE * np.fmax(top_um - ring_um, 0) + NOISE_ALLOWANCE * noise_um
        heights[heights > limit_um[:, None, None]] = np.nan
    with np.errstate(invalid="ignore"):
        mean_um = np.where(is_usable, filtered, 0).sum(axis=(1, 2), dtype=float) / is_usable.sum(axis=(1, 2))

    offsets = np.indices((4 * step + 1, 4 * step + 1)).reshape(2, -1) - 2 * step
    candidates = _take_neighbors(heights, step * rows, step * columns, offsets)
    candidates[np.isnan(candidates) | ~_take_neighbors(masks, step * rows, step * columns, offsets)] = -np.inf
    highest_um = candidates.max(axis=1)
    row_offsets, column_offsets = offsets[:, candidates.argmax(axis=1)]
    apex_um = _estimate_apex_excess(heights, step * rows + row_offsets, step * columns + column_offsets, noise_um)
    # The maximum of n equally high points exceeds their height by about √(1.2·ln n) times the noise.
    equal_counts = np.count_nonzero(candidates > highest_um[:, None] - 3 * noise_um, axis=1).clip(min=1)
    refined_um = highest_um + np.where(apex_um > 0, apex_um, -noise_um * np.sqrt(1.2 * np.log(equal_counts)))
    return np.maximum(top_um, refined_um), mean_um


def _estimate_apex_excess(heights: HeightArray, rows: IntArray, columns: IntArray, noise_um: float) -> FloatArray:
    """Return the height of a pointed tip, which lies between pixels, over its highest pixel. It is 0 for other tops.

    The flanks are extrapolated linearly from two rings. A real tip is blunter, so `APEX_SHARPNESS` of that counts.
    """
    highest_um = heights[np.arange(len(heights)), rows, columns]
    inner_um, outer_um = (
        _compute_ring_quantiles(heights, rows, columns, scale * APEX_RING_OFFSETS, 0.5) for scale in (1, 2)
    )
    descent_um = inner_um - outer_um
    is_pointed = (highest_um - 2 * noise_um - inner_um > MIN_POINTED_RATIO * descent_um) & (descent_um > 3 * noise_um)
    # An apex is at most √½ pixels from the nearest pixel, and the rings are √5 pixels apart.
    excess_um = np.clip(inner_um + descent_um - highest_um, 0, descent_um / math.sqrt(10))
    return np.where(is_pointed, APEX_SHARPNESS * excess_um, 0)


def _compute_ring_quantiles(
    windows: HeightArray, rows: IntArray, columns: IntArray, offsets: IntArray, probability: float
) -> FloatArray:
    """Return a quantile of the measured points at `offsets` from one point of each window, or NaN if there is none."""
    ring = np.sort(_take_neighbors(windows, rows, columns, offsets), axis=1)
    ranks = probability * (np.count_nonzero(~np.isnan(ring), axis=1) - 1)
    indices = np.column_stack([np.floor(ranks), np.ceil(ranks)]).astype(int)
    return np.take_along_axis(ring, indices, axis=1).mean(axis=1, dtype=float)


def _filter_windows(heights: HeightArray, size: int) -> HeightArray:
    """Return `filter_median` of each window, from one call on all of them, with replicated rows between them."""
    margin = size // 2
    row_count = heights.shape[1]
    # With an even number of rows, a window's result does not depend on its index in the stack.
    padded = np.pad(heights, ((0, 0), (margin, margin + row_count % 2), (0, 0)), mode="edge")
    filtered = filter_median(padded.reshape(-1, padded.shape[2]), size)
    return filtered.reshape(padded.shape)[:, margin : margin + row_count]


def _take_neighbors(windows: NDArray, rows: IntArray, columns: IntArray, offsets: IntArray) -> NDArray:
    """Return, in shape (windows, offsets), the values at `offsets` (2, offsets) from one point of each window."""
    neighbor_rows = np.clip(rows[:, None] + offsets[0], 0, windows.shape[1] - 1)
    neighbor_columns = np.clip(columns[:, None] + offsets[1], 0, windows.shape[2] - 1)
    return windows[np.arange(len(windows))[:, None], neighbor_rows, neighbor_columns]
