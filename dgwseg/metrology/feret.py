"""Feret diameters and convex areas with subpixel accuracy.

The convex hull of a grit's pixel centres is up to a pixel too narrow, and that of its pixel corners as much too wide.
The true outline lies between the centres that are inside and those that are outside. So each edge of the inner hull is
offset halfway to the next row of centres, and each vertex by an amount that grows with its exterior angle. This is
exact for axis-aligned rectangles.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dgwseg.metrology.array_types import FloatArray

CURVATURE_OFFSET_FACTOR = 0.7
"""Additional offset of a hull edge on a curved outline, relative to a straight one. Fitted on discs and polygons."""
CORNER_CORRECTION_PX = 0.45
"""Added to a minimum width that ends in a corner, since the minimum tends to select the worst-sampled corner."""
MAX_VERTEX_PAIRS_PER_BATCH = 500_000


def measure_hulls(hulls: Sequence[np.ndarray]) -> FloatArray:
    """Return the minimum Feret diameter, maximum Feret diameter and area of each hull, with shape (3, hulls).

    `hulls` holds convex hulls of pixel centres, as cv2.convexHull returns them.
    """
    vertex_counts = np.array([len(hull) for hull in hulls], int)
    measurements = np.empty((3, len(hulls)))
    for vertex_count in np.unique(vertex_counts):
        indices = np.flatnonzero(vertex_counts == vertex_count)
        batch_count = min(len(indices), len(indices) * vertex_count**2 // MAX_VERTEX_PAIRS_PER_BATCH + 1)
        for batch in np.array_split(indices, batch_count):
            vertices = np.array([hulls[index] for index in batch.tolist()]).reshape(len(batch), vertex_count, 2)
            measurements[:, batch] = _measure_polygons(vertices) if vertex_count > 2 else _measure_segments(vertices)
    return measurements


def _measure_segments(endpoints: NDArray[np.int32]) -> FloatArray:
    """Return the measurements of hulls that degenerate to a point or a line segment."""
    width, height = np.ptp(endpoints, axis=1).T + 1
    return np.array([np.ones(len(endpoints)), np.hypot(width, height), np.maximum(width, height)])


def _measure_polygons(vertices: NDArray[np.int32]) -> FloatArray:
    """Return the measurements of hulls with shape (polygons, vertices, 2). Points are complex numbers x + iy."""
    edge_steps = np.roll(vertices, -1, axis=1) - vertices
    corners = (vertices - vertices[:, :1]) @ np.array([1, 1j])
    edges = edge_steps @ np.array([1, 1j])
    normals = -1j * edges / np.abs(edges)
    half_row_spacing = 0.5 * np.gcd(edge_steps[..., 0], edge_steps[..., 1]) / np.abs(edges)
    exterior_angles = np.abs(np.angle(edges / np.roll(edges, 1, axis=1)))

    edge_offsets = normals * half_row_spacing
    corner_directions = edge_offsets + np.roll(edge_offsets, 1, axis=1)
    sharpness = np.minimum(exterior_angles / (np.pi / 2), 1.5)
    offset_corners = corners + corner_directions / np.abs(corner_directions) * np.sqrt(0.5) * sharpness
    smoothness = np.maximum(np.cos(np.maximum(exterior_angles, np.roll(exterior_angles, -1, axis=1))), 0)
    offset_midpoints = corners + edges / 2 + edge_offsets * (1 + CURVATURE_OFFSET_FACTOR * smoothness)

    outline = np.stack([offset_corners, offset_midpoints], axis=2).reshape(len(vertices), -1)
    min_projections = _compute_dot_products(outline, normals).min(axis=1)
    widths = (offset_midpoints * normals.conj()).real - min_projections
    min_width_normal = np.take_along_axis(normals, widths.argmin(axis=1)[:, None], axis=1)
    feret_min = widths.min(axis=1) + CORNER_CORRECTION_PX * _compute_cornerness(outline * -min_width_normal.conj())
    squared_norms = offset_corners.real**2 + offset_corners.imag**2
    partial_distances = squared_norms[:, :, None] - 2 * _compute_dot_products(offset_corners, offset_corners)
    feret_max = np.sqrt((partial_distances.max(axis=1) + squared_norms).max(axis=1))
    area = 0.5 * (outline.conj() * np.roll(outline, -1, axis=1)).imag.sum(axis=1)
    return np.array([feret_min, feret_max, area])


def _compute_dot_products(first: NDArray[np.complex128], second: NDArray[np.complex128]) -> FloatArray:
    """Return the dot products of all pairs of points, with shape (polygons, first points, second points)."""
    return np.stack([first.real, first.imag], axis=2) @ np.stack([second.real, second.imag], axis=1)


def _compute_cornerness(outline: NDArray[np.complex128]) -> FloatArray:
    """Return 1 where the rightmost point of an outline is a corner, down to 0 where it lies on a curve or an edge."""
    offsets = outline - np.take_along_axis(outline, outline.real.argmax(axis=1)[:, None], axis=1)
    distance_outside_wedge = (offsets.real * np.cos(0.4) + np.abs(offsets.imag) * np.sin(0.4)).max(axis=1)
    return np.maximum(1 - distance_outside_wedge / 0.5, 0)
