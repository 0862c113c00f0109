"""The geometry of a wheel's surface, pixel by pixel. Lengths are in pixels, and the bond's surface is z = 0."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.label_image import LabelImage, relabel_sequential
from dgwseg.synth.crystals import Crystals, FloatArray, SieveRange, compute_mean_volume, sample_crystals
from dgwseg.synth.packing import resolve_overlaps, sample_centers

type Field = NDArray[np.floating]

SLAB_DEPTH = 4.5
"""The depth of the periodic box in grit sizes, at which crystals do not interact with their own periodic images."""
MIN_EXPOSED_FRACTION = 0.25
"""Dressing smears bond over a crystal that protrudes by less than this fraction of its size."""
MIN_EMBEDDED_FRACTION = 0.32
"""Dressing pulls out a crystal that is embedded by less than this fraction of its size."""
WEAR_FLAT_HEIGHT = 0.42
"""The height, in grit sizes, at which the crystals of a dressed face are worn flat."""
UP = np.array([0, 0, 1], np.float32)


@dataclass(frozen=True, eq=False, kw_only=True)
class Scene:
    """The buffers from which an image is rendered. Each has the image's height and width."""

    surface: str
    grit_size_px: float
    """The mean sieve size."""
    labels: LabelImage
    height: Field
    """Positive on grits, and negative in the holes of lost grits."""
    front_normals: Field
    """Shape (height, width, 3): the normal of the facet that faces the camera, on grits and in holes."""
    back_normals: Field
    """The normal of the facet that is seen through a grit."""
    thickness: Field
    flat_mask: NDArray[np.bool_] | None = None
    """The wear flats. This field and the following ones are set together, by `apply_grit_states`."""
    chipped_mask: NDArray[np.bool_] | None = None
    """The surfaces of micro-fractures."""
    cleavage_mask: NDArray[np.bool_] | None = None
    """The surfaces of macro-fractures."""
    cavity_labels: LabelImage | None = None
    """The former label of each pulled-out grit, in its cavity."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RayIntersections:
    """The heights and normals at which vertical rays enter and leave one crystal, within a window of the image."""

    window: tuple[slice, slice]
    top: Field
    bottom: Field
    """Not below `top` where the ray misses the crystal."""
    front_normals: Field
    back_normals: Field


def generate_bonded_scene(
    *,
    surface: str,
    shape: str,
    sieve_range: SieveRange,
    volume_fraction: float,
    clustering: float,
    size: int,
    rng: np.random.Generator,
    is_pristine: bool = False,
) -> Scene:
    """Return a polished `section` or a dressed `face` through a packing of crystals.

    With `is_pristine`, a face has neither flats nor holes, so that `apply_grit_states` accounts for all of its wear.
    """
    grit_size = sum(sieve_range) / 2
    box = np.array([size + 4 * grit_size, size + 4 * grit_size, SLAB_DEPTH * grit_size])
    # The box is a sample of a large wheel, so it has the wheel's concentration only on average.
    count = rng.poisson(volume_fraction * box.prod() / compute_mean_volume(shape, sieve_range))
    crystals = sample_crystals(shape, max(count, 1), sieve_range, rng)
    centers = resolve_overlaps(crystals, sample_centers(crystals, box, clustering, rng), box)
    centers = centers - (box - (size, size, 0)) / 2
    upward_extents, downward_extents = crystals.compute_support(np.array([UP, -UP], float)).T
    exposed_fractions = (centers[:, 2] + upward_extents) / crystals.sieve_sizes
    embedded_fractions = (downward_extents - centers[:, 2]) / crystals.sieve_sizes

    scene = create_empty_scene(surface, grit_size, size)
    is_visible = (embedded_fractions > 0) & (exposed_fractions > (MIN_EXPOSED_FRACTION if surface == "face" else 0))
    for index in np.flatnonzero(is_visible & is_in_frame(centers, crystals.radii, size)).tolist():
        rays = cast_rays(crystals, index, centers[index], size)
        if surface == "section":
            _add_grit(scene, rays, index + 1, (rays.bottom < 0) & (rays.top > 0), max_height=0)
        elif embedded_fractions[index] > MIN_EMBEDDED_FRACTION:
            _add_grit(
                scene, rays, index + 1, rays.top > 0, max_height=np.inf if is_pristine else WEAR_FLAT_HEIGHT * grit_size
            )
        elif not is_pristine:
            _add_hole(scene, rays)
    return replace(scene, labels=relabel_sequential(scene.labels))


def generate_plated_scene(
    *, shape: str, sieve_range: SieveRange, clustering: float, size: int, rng: np.random.Generator
) -> Scene:
    """Return one dense layer of touching crystals, each embedded in nickel up to about its middle."""
    grit_size = sum(sieve_range) / 2
    box = np.full(2, size + 4 * grit_size)
    projected_area = 1.25 * compute_mean_volume(shape, sieve_range) ** (2 / 3)
    count = round(rng.uniform(0.5, 0.68) * box.prod() / projected_area)
    crystals = sample_crystals(shape, count, sieve_range, rng)
    positions = resolve_overlaps(crystals, sample_centers(crystals, box, clustering, rng), box, collision_scale=0.9)
    center_heights = rng.uniform(0.15, 0.3, len(crystals)) * crystals.sieve_sizes
    centers = np.column_stack([positions - 2 * grit_size, center_heights])

    scene = create_empty_scene("electroplated", grit_size, size)
    for index in np.flatnonzero(is_in_frame(centers, crystals.radii, size)).tolist():
        rays = cast_rays(crystals, index, centers[index], size)
        _add_grit(scene, rays, index + 1, rays.top > 0, max_height=10 * grit_size)
    return replace(scene, labels=relabel_sequential(scene.labels))


def create_empty_scene(surface: str, grit_size: float, size: int) -> Scene:
    return Scene(
        surface=surface,
        grit_size_px=grit_size,
        labels=np.zeros((size, size), np.int32),
        height=np.zeros((size, size), np.float32),
        front_normals=np.tile(UP, (size, size, 1)),
        back_normals=np.tile(UP, (size, size, 1)),
        thickness=np.zeros((size, size), np.float32),
    )


def is_in_frame(centers: FloatArray, radii: FloatArray, size: int) -> NDArray[np.bool_]:
    return np.abs(centers[:, :2] - size / 2).max(axis=1) < size / 2 + radii


def cast_rays(crystals: Crystals, index: int, center: FloatArray, size: int) -> RayIntersections:
    """Return the intersections of crystal `index`, at `center`, with a vertical ray through each pixel near it."""
    habit = crystals.habits[crystals.habit_indices[index]]
    sieve_size = crystals.sieve_sizes[index]
    radius = habit.radius * sieve_size
    columns, rows = (
        slice(max(0, int(coordinate - radius)), min(size, int(coordinate + radius) + 1)) for coordinate in center[:2]
    )
    x = (np.arange(columns.start, columns.stop) + 0.5 - center[0]).astype(np.float32)[None, :]
    y = (np.arange(rows.start, rows.stop) + 0.5 - center[1]).astype(np.float32)[:, None]
    if len(habit.normals):
        normals = (habit.normals @ crystals.rotations[index].T).astype(np.float32)
        distances = (habit.distances * sieve_size).astype(np.float32)
        faces_up = normals[:, 2] > 0
        height, front_normals = _find_nearest_facet(normals[faces_up], distances[faces_up], x, y)
        depth, back_normals = _find_nearest_facet(normals[~faces_up], distances[~faces_up], x, y)
    else:
        squared_height = np.float32(radius**2) - x**2 - y**2
        height = np.sign(squared_height) * np.sqrt(np.abs(squared_height))
        depth = height
        front_normals = np.stack(np.broadcast_arrays(x, y, height), axis=-1) / np.float32(radius)
        back_normals = front_normals * np.array([1, 1, -1], np.float32)
    z = np.float32(center[2])
    return RayIntersections(
        window=(rows, columns),
        top=z + height,
        bottom=z - depth,
        front_normals=front_normals,
        back_normals=-back_normals,
    )


def _find_nearest_facet(normals: Field, distances: Field, x: Field, y: Field) -> tuple[Field, Field]:
    """Return the vertical distance from the crystal's mid-plane to the nearest of these planes, and its normal."""
    x_slopes, y_slopes, intercepts = np.array([normals[:, 0], normals[:, 1], distances])[..., None, None] / (
        np.abs(normals[:, 2, None, None]) + np.float32(1e-6)
    )
    plane_distances = (intercepts - x_slopes * x) - y_slopes * y
    return plane_distances.min(axis=0), normals[plane_distances.argmin(axis=0)]


def _add_grit(
    scene: Scene, rays: RayIntersections, label: int, is_exposed: NDArray[np.bool_], max_height: float
) -> None:
    """Draw a crystal, truncated at `max_height`, wherever it is exposed and no higher crystal occludes it."""
    window = rays.window
    top = np.minimum(rays.top, max_height)
    is_visible = is_exposed & (rays.top > rays.bottom) & (top >= scene.height[window]) & (rays.bottom < max_height)
    is_truncated = (rays.top > max_height)[is_visible, None]
    scene.labels[window][is_visible] = label
    scene.height[window][is_visible] = top[is_visible]
    scene.thickness[window][is_visible] = (top - rays.bottom)[is_visible]
    scene.front_normals[window][is_visible] = np.where(is_truncated, UP, rays.front_normals[is_visible])
    scene.back_normals[window][is_visible] = rays.back_normals[is_visible]


def _add_hole(scene: Scene, rays: RayIntersections) -> None:
    """Draw the cavity that a pulled-out crystal leaves in the bond."""
    window = rays.window
    is_hole = (rays.bottom < np.minimum(rays.top, 0)) & (scene.labels[window] == 0)
    scene.height[window][is_hole] = rays.bottom[is_hole]
    scene.front_normals[window][is_hole] = rays.back_normals[is_hole]
