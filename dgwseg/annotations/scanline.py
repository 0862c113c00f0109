"""Exact scanline conversion of polygons to runs of pixels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.shapes import Shape
from dgwseg.imaging.arrays import ImageShape

PixelRuns = NDArray[np.int64]
"""Of shape (runs, 4): the index of a shape, the row, the first column, and the column after the last."""

SHAPE_BATCH_SIZE = 500
RUN_BATCH_SIZE = 2**12
MAX_INDEXED_RUN_LENGTH = 100
"""Longer runs are filled faster one by one, as slices, than all together by their indices."""


def compute_pixel_runs(shapes: Sequence[Shape], image_shape: ImageShape) -> PixelRuns:
    """Return the runs of pixels whose centres are inside each shape.

    A centre on an edge belongs to the shape to its left or above it, so adjacent shapes never share or skip a pixel.
    """
    batches = [np.empty((0, 4), np.int64)]
    for first_index in range(0, len(shapes), SHAPE_BATCH_SIZE):
        runs = _scan_shapes(shapes[first_index : first_index + SHAPE_BATCH_SIZE], image_shape)
        runs[:, 0] += first_index
        batches.append(runs)
    return np.concatenate(batches)


def compute_run_areas(runs: PixelRuns, shape_count: int) -> NDArray[np.float64]:
    """Return the number of pixels of each shape."""
    return np.bincount(runs[:, 0], weights=runs[:, 3] - runs[:, 2], minlength=shape_count)


def fill_runs(labels: NDArray, runs: PixelRuns) -> None:
    """Write the value in the first column of each run to its pixels. Later runs overwrite earlier ones."""
    pixels = labels.reshape(-1, copy=False) if labels.flags.c_contiguous else None
    for first_index in range(0, len(runs), RUN_BATCH_SIZE):
        batch = runs[first_index : first_index + RUN_BATCH_SIZE]
        values, rows, starts, stops = batch.T
        lengths = stops - starts
        if pixels is None or lengths.mean() > MAX_INDEXED_RUN_LENGTH:
            for value, row, start, stop in batch.tolist():
                labels[row, start:stop] = value
            continue
        indices = np.repeat(rows * labels.shape[1] + stops - np.cumsum(lengths), lengths)
        indices += np.arange(len(indices))
        pixels[indices] = np.repeat(values.astype(labels.dtype), lengths)  # of repeated indices, the last is assigned


def _scan_shapes(shapes: Sequence[Shape], image_shape: ImageShape) -> PixelRuns:
    """Return the runs of all `shapes` from one vectorized pass, by the even-odd rule within each polygon."""
    rings = []
    polygon_of_ring = []
    shape_of_polygon: list[int] = []
    for shape_index, shape in enumerate(shapes):
        for polygon in shape.polygons:
            for ring in polygon:
                if len(ring) >= 3:
                    rings.append(ring)
                    polygon_of_ring.append(len(shape_of_polygon))
            shape_of_polygon.append(shape_index)
    if not rings:
        return np.empty((0, 4), np.int64)

    ring_lengths = np.array([len(ring) for ring in rings])
    vertices = np.concatenate(rings)
    polygon_indices = np.repeat(polygon_of_ring, ring_lengths)
    next_indices = np.arange(1, len(vertices) + 1)
    next_indices[np.cumsum(ring_lengths) - 1] -= ring_lengths
    edge_indices, rows, columns = _find_crossings(vertices, next_indices, image_shape)

    # Sorting one packed key by polygon, row and column is several times faster than np.lexsort.
    row_bits, column_bits = (int(length).bit_length() for length in image_shape)
    keys = np.sort(((polygon_indices[edge_indices] << row_bits | rows) << column_bits) | columns)
    is_run = keys[1::2] > keys[::2]
    entries = keys[::2][is_run]
    exits = keys[1::2][is_run]
    column_mask = (1 << column_bits) - 1
    shape_indices = np.array(shape_of_polygon)[entries >> (row_bits + column_bits)]
    run_rows = (entries >> column_bits) & ((1 << row_bits) - 1)
    return np.column_stack([shape_indices, run_rows, entries & column_mask, exits & column_mask])


def _find_crossings(
    vertices: NDArray[np.float64], next_indices: NDArray[np.intp], image_shape: ImageShape
) -> tuple[NDArray[np.int64], ...]:
    """Return where edges cross the rows of pixel centres: the edge's first vertex, the row, and the next column."""
    height, width = image_shape
    x, y = np.ascontiguousarray(vertices.T)
    vertex_rows = (y + 0.5).clip(0, height).astype(np.int64)
    row_steps = vertex_rows[next_indices] - vertex_rows
    starts = np.flatnonzero(row_steps)
    ends = next_indices[starts]
    is_downward = row_steps[starts] > 0
    tops = np.where(is_downward, starts, ends)
    bottoms = starts + ends - tops
    row_counts = np.abs(row_steps[starts])
    edges = np.repeat(np.arange(len(row_counts)), row_counts)
    rows = np.arange(len(edges)) + (vertex_rows[tops] - np.cumsum(row_counts) + row_counts)[edges]
    x_top = x[tops]
    y_top = y[tops]
    crossings = x_top[edges] + (rows + 0.5 - y_top[edges]) * (x[bottoms] - x_top)[edges] / (y[bottoms] - y_top)[edges]
    return starts[edges], rows, (crossings + 0.5).clip(0, width).astype(np.int64)
