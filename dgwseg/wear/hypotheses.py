"""Tentative correspondences between two patterns of grits, from similar triangles of neighbours."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from dgwseg.wear.transform import Points, to_coordinates

NEIGHBOR_COUNT = 6
MAX_CENTRAL_GRITS = 300
"""Number of grits around the centre of the later image from which hypotheses are generated."""
MAX_HYPOTHESES = 8
MAX_ZOOM = 5
VOTE_RADIUS_FRACTION = 0.1
"""Two votes agree if they place the central grits this fraction of their radius apart, which allows for tilt."""


def iter_hypotheses(
    earlier_points: Points,
    earlier_diameters: NDArray,
    later_points: Points,
    later_diameters: NDArray,
    zoom: float | None,
) -> Iterator[tuple[Points, Points]]:
    """Yield the later and the earlier vertices of the triangle pairs that vote for one similarity transform.

    The transform with the most votes comes first. `zoom` is the later pixel size divided by the earlier, if known.
    """
    central_indices = np.argsort(np.abs(later_points - later_points.mean()))[:MAX_CENTRAL_GRITS]
    central_points = later_points[central_indices]
    earlier_vertices, earlier_descriptors = _build_triangles(earlier_points, earlier_diameters)
    later_vertices, later_descriptors = _build_triangles(central_points, later_diameters[central_indices])
    if zoom:
        later_descriptors *= zoom
    else:
        earlier_descriptors /= earlier_descriptors.sum(axis=1, keepdims=True)
        later_descriptors /= later_descriptors.sum(axis=1, keepdims=True)
    match_count = int(np.clip(len(earlier_points) // 300, 4, 48))
    _, matched_indices = KDTree(earlier_descriptors, balanced_tree=False).query(later_descriptors, match_count)
    sources = later_vertices.repeat(match_count, axis=0)
    targets = earlier_vertices[matched_indices.ravel()]

    centered_sources = sources - sources.mean(axis=1, keepdims=True)
    rotations = (targets * centered_sources.conj()).sum(axis=1) / (np.abs(centered_sources) ** 2).sum(axis=1)
    is_plausible = np.abs(np.log(np.abs(rotations) / (zoom or 1) + 1e-9)) < np.log(1.2 if zoom else MAX_ZOOM)
    if not is_plausible.any():
        return
    sources = sources[is_plausible]
    targets = targets[is_plausible]
    rotations = rotations[is_plausible]
    center = central_points.mean()
    radius = float(np.median(np.abs(central_points - center)))
    mapped_centers = targets.mean(axis=1) + rotations * (center - sources.mean(axis=1))
    votes = np.hstack([to_coordinates(mapped_centers), to_coordinates(radius * rotations)])
    vote_radii = VOTE_RADIUS_FRACTION * radius * np.abs(rotations)
    vote_tree = KDTree(votes)
    vote_counts = np.asarray(vote_tree.query_ball_point(votes, vote_radii, return_length=True))
    for _ in range(MAX_HYPOTHESES):
        peak = vote_counts.argmax()
        if vote_counts[peak] == 0:
            return
        cluster = vote_tree.query_ball_point(votes[peak], vote_radii[peak])
        yield sources[cluster].ravel(), targets[cluster].ravel()
        vote_counts[vote_tree.query_ball_point(votes[peak], 2 * vote_radii[peak])] = 0  # non-maximum suppression


def _build_triangles(points: Points, diameters: NDArray) -> tuple[Points, NDArray]:
    """Return the triangles of each grit and every two of its neighbours: their vertices, and their descriptors.

    The vertices are anticlockwise. A descriptor has the three side lengths and the three grit radii.
    """
    coordinates = to_coordinates(points)
    _, neighbor_indices = KDTree(coordinates).query(coordinates, min(NEIGHBOR_COUNT + 1, len(points)))
    neighbor_pairs = combinations(range(1, neighbor_indices.shape[1]), 2)
    vertex_indices = np.concatenate([neighbor_indices[:, [0, *pair]] for pair in neighbor_pairs])
    first, second, third = points[vertex_indices].T
    is_clockwise = ((second - first).conj() * (third - first)).imag < 0
    vertex_indices[is_clockwise] = vertex_indices[is_clockwise][:, [0, 2, 1]]
    vertices = points[vertex_indices]
    side_lengths = np.abs(vertices - np.roll(vertices, 1, axis=1))
    return vertices, np.hstack([side_lengths, diameters[vertex_indices] / 2])
