"""The size, shape and position of every grit, in pixels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from dgwseg.annotations.label_image import IGNORE_LABEL, LabelImage, compute_equivalent_diameter
from dgwseg.metrology.array_types import BoolArray, FloatArray, IntArray
from dgwseg.metrology.feret import measure_hulls

STRIP_PIXEL_COUNT = 1 << 20
"""Number of pixels in the strips that a label image is processed in, so that each fits in the CPU cache."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RegionProperties:
    """Arrays with one entry per grit. The image's top left corner is (0, 0), so its first pixel is at (0.5, 0.5)."""

    label: IntArray
    centroid: FloatArray
    """Shape (grits, 2): x, y."""
    bounding_box: IntArray
    """Shape (grits, 4): left, top, width, height."""
    area: FloatArray
    feret_min: FloatArray
    feret_max: FloatArray
    convex_area: FloatArray
    perimeter: FloatArray
    touches_border: BoolArray
    """Whether the grit touches the edge of the image or an ignored pixel."""
    nearest_neighbor_distance: FloatArray
    """The distance between centroids. NaN if the image has only one grit."""

    def __len__(self) -> int:
        return len(self.label)

    def select(self, indices: NDArray[np.intp]) -> RegionProperties:
        """Return the properties of the grits at `indices`."""
        return RegionProperties(**{field.name: getattr(self, field.name)[indices] for field in fields(self)})

    @property
    def centroid_x(self) -> FloatArray:
        return self.centroid[:, 0]

    @property
    def centroid_y(self) -> FloatArray:
        return self.centroid[:, 1]

    @property
    def equivalent_diameter(self) -> FloatArray:
        return compute_equivalent_diameter(self.area)

    @property
    def aspect_ratio(self) -> FloatArray:
        return self.feret_min / self.feret_max

    @property
    def solidity(self) -> FloatArray:
        return np.minimum(self.area / self.convex_area, 1)

    @property
    def circularity(self) -> FloatArray:
        return np.minimum(4 * np.pi * self.area / self.perimeter**2, 1)


def measure_regions(labels: LabelImage) -> RegionProperties:
    """Return the properties of all grits, computed from a run-length encoding. Labels need not be consecutive."""
    runs = np.concatenate([_encode_runs(strip, top) for top, strip in _iter_strips(labels)], axis=1)
    ignored_runs = runs[1:, runs[0] == IGNORE_LABEL]
    run_labels, rows, lefts, rights = runs[:, np.argsort(runs[0], kind="stable")[np.count_nonzero(runs[0] < 0) :]]
    first_runs = np.flatnonzero(np.diff(run_labels, prepend=0))
    label_ids = run_labels[first_runs].astype(np.int64)
    run_lengths = (rights - lefts + 1).astype(float)

    area = np.add.reduceat(run_lengths, first_runs)
    run_midpoints = np.column_stack([(lefts + rights) / 2, rows]) + 0.5
    centroid = np.add.reduceat(run_midpoints * run_lengths[:, None], first_runs) / area[:, None]
    top_left = np.column_stack([np.minimum.reduceat(lefts, first_runs), rows[first_runs]])
    bottom_right = np.column_stack([np.maximum.reduceat(rights, first_runs), np.maximum.reduceat(rows, first_runs)])

    run_endpoints = np.column_stack([lefts, rows, rights, rows]).reshape(-1, 2)
    endpoint_offsets = [*(2 * first_runs).tolist(), len(run_endpoints)]
    hulls = [
        cv2.convexHull(points) for points in (run_endpoints[start:stop] for start, stop in pairwise(endpoint_offsets))
    ]
    feret_min, feret_max, convex_area = measure_hulls(hulls)
    run_perimeters = _compute_run_perimeters(run_labels, rows, lefts, rights, labels.shape)
    run_touches_border = _find_border_runs(rows, lefts, rights, ignored_runs, labels.shape)
    neighbor_distance = KDTree(centroid, balanced_tree=False).query(centroid, k=2)[0][:, 1]
    neighbor_distance[np.isinf(neighbor_distance)] = np.nan
    return RegionProperties(
        label=label_ids,
        centroid=centroid,
        bounding_box=np.hstack([top_left, bottom_right - top_left + 1]).astype(np.int64),
        area=area,
        feret_min=feret_min,
        feret_max=feret_max,
        convex_area=convex_area,
        perimeter=np.add.reduceat(run_perimeters, first_runs),
        touches_border=np.logical_or.reduceat(run_touches_border, first_runs),
        nearest_neighbor_distance=neighbor_distance,
    )


def _iter_strips(labels: LabelImage) -> Iterator[tuple[int, LabelImage]]:
    """Yield the index of each strip's first row, and the strip."""
    row_count = max(1, STRIP_PIXEL_COUNT // labels.shape[1])
    for top in range(0, len(labels), row_count):
        yield top, labels[top : top + row_count]


def _encode_runs(strip: LabelImage, top: int) -> NDArray[np.int32]:
    """Return the horizontal runs of non-zero labels, with shape (4, runs): label, row, first and last column."""
    is_run_start = np.ones(strip.shape, bool)
    np.not_equal(strip[:, 1:], strip[:, :-1], out=is_run_start[:, 1:])
    starts = np.flatnonzero(is_run_start)
    lengths = np.diff(starts, append=strip.size)
    run_labels = strip.ravel()[starts]
    selected = np.flatnonzero(run_labels)
    rows, lefts = np.divmod(starts[selected].astype(np.int32), strip.shape[1])
    return np.array([run_labels[selected], rows + top, lefts, lefts + lengths[selected] - 1], np.int32)


def _build_overlap_counter(starts: FloatArray, stops: FloatArray) -> Callable[[FloatArray, FloatArray], FloatArray]:
    """Return a function that gives the overlap of intervals with these, which are sorted and do not overlap."""
    knots = np.column_stack([starts, stops]).ravel()
    lengths = stops - starts
    cumulative_lengths = np.cumsum(lengths)
    totals = np.column_stack([cumulative_lengths - lengths, cumulative_lengths]).ravel()
    return lambda lows, highs: np.interp(highs, knots, totals) - np.interp(lows, knots, totals)


def _compute_run_perimeters(
    run_labels: NDArray, rows: NDArray, lefts: NDArray, rights: NDArray, shape: tuple[int, ...]
) -> FloatArray:
    """Return each run's contribution to the Crofton perimeter of its grit, from four directions.

    In each direction, a line enters the grit at every pixel whose predecessor is not in it, and leaves it as often.
    """
    if not len(rows):
        return np.empty(0)
    # All rows of all grits lie on one axis, in order, with a gap after each row and an empty row after each grit.
    row_stride = shape[1] + 2
    row_steps = np.diff(rows, prepend=0)
    row_steps[np.diff(run_labels, prepend=0) != 0] = 2
    offsets = np.cumsum(row_steps, dtype=float) * row_stride
    starts = offsets + lefts
    stops = offsets + rights + 1
    count_overlap = _build_overlap_counter(starts, stops)
    vertical, *diagonals = (
        stops - starts - count_overlap(starts - shift, stops - shift)
        for shift in (row_stride, row_stride - 1, row_stride + 1)
    )
    return np.pi / 4 * (1 + vertical + np.sqrt(0.5) * sum(diagonals))


def _find_border_runs(
    rows: NDArray, lefts: NDArray, rights: NDArray, ignored_runs: NDArray, shape: tuple[int, ...]
) -> BoolArray:
    """Return whether each run is 4-adjacent to the image's edge or to one of `ignored_runs`: row, left and right."""
    touches_border = (rows == 0) | (rows == shape[0] - 1) | (lefts == 0) | (rights == shape[1] - 1)
    if not ignored_runs.size:
        return touches_border
    row_stride = float(shape[1] + 2)
    ignored_rows, ignored_lefts, ignored_rights = ignored_runs
    count_overlap = _build_overlap_counter(
        ignored_rows * row_stride + ignored_lefts, ignored_rows * row_stride + ignored_rights + 1
    )
    starts = rows * row_stride + lefts
    stops = rows * row_stride + rights + 1
    for start_shift, stop_shift in ((-1, 1), (-row_stride, -row_stride), (row_stride, row_stride)):
        touches_border |= count_overlap(starts + start_shift, stops + stop_shift) > 0
    return touches_border
