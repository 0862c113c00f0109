"""The states of worn grits, and the geometry that each gives a scene."""

from dataclasses import replace
from enum import IntEnum

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.ndimage import find_objects

from dgwseg.annotations.class_map import ClassMap, build_class_map
from dgwseg.annotations.class_names import DEFAULT_CLASS_NAMES
from dgwseg.annotations.label_image import LabelImage, compute_label_areas, relabel_sequential
from dgwseg.synth.scene import UP, Field, Scene
from dgwseg.synth.textures import generate_noise

STATE_PROBABILITIES = (0.35, 0.25, 0.15, 0.13, 0.12)
"""The mean fraction of each `GritState`."""
STATE_CONCENTRATION = 60
"""The parameter of the Dirichlet distribution from which each image's fractions are drawn."""
FLAT_AREA_RANGE = (0.2, 0.55)
"""The area of a wear flat, as a fraction of its grit's."""
CHIPPED_AREA_RANGE = (0.55, 0.85)
CHIP_DEPTH = 0.03
"""The standard deviation of a micro-fractured surface's height, in grit sizes."""


class GritState(IntEnum):
    """The values are indices into `DEFAULT_CLASS_NAMES`."""

    WHOLE = 0
    FLAT = 1
    MICRO_FRACTURED = 2
    MACRO_FRACTURED = 3
    PULL_OUT = 4


def sample_grit_states(label_count: int, rng: Generator) -> NDArray[np.int64]:
    """Return a random `GritState` for each of the labels 0 to `label_count` − 1."""
    probabilities = rng.dirichlet(np.multiply(STATE_PROBABILITIES, STATE_CONCENTRATION))
    return rng.choice(len(GritState), label_count, p=probabilities)


def apply_grit_states(scene: Scene, states: NDArray[np.integer], rng: Generator) -> Scene:
    """Return a copy of `scene` in which each grit has the geometry of `states[label]`.

    A pull-out becomes a cavity with label 0, and `cavity_labels` has its former label. The random draws do not depend
    on `states`, so an equal `rng` gives each grit the same geometry in every scene in which it has the same state.
    """
    size = len(scene.labels)
    height = scene.height.copy()
    bottom = scene.height - scene.thickness
    pixel_states = np.where(scene.labels > 0, states[scene.labels], GritState.WHOLE)
    roughness = CHIP_DEPTH * scene.grit_size_px * generate_noise(size, max(1.2, scene.grit_size_px / 12), rng)
    ripples = 0.5 * CHIP_DEPTH * scene.grit_size_px * generate_noise(size, scene.grit_size_px / 3, rng)
    random_values = rng.random((len(states), 2))
    for label, window in enumerate(find_objects(scene.labels), start=1):
        if window is None:
            continue
        mask = scene.labels[window] == label
        heights = height[window][mask]
        severity, direction = random_values[label]
        match states[label]:
            case GritState.FLAT:
                limit = np.quantile(heights, 1 - np.interp(severity, (0, 1), FLAT_AREA_RANGE))
            case GritState.MICRO_FRACTURED:
                level = np.quantile(heights, 1 - np.interp(severity, (0, 1), CHIPPED_AREA_RANGE))
                limit = (level + heights) / 2 + roughness[window][mask]
            case GritState.MACRO_FRACTURED:
                limit = _compute_cleavage_plane(mask, heights, severity, 2 * np.pi * direction) + ripples[window][mask]
            case _:
                continue
        height[window][mask] = np.minimum(heights, np.maximum(limit, 0.05 * heights.max()))

    is_worn = height < scene.height
    is_pulled_out = pixel_states == GritState.PULL_OUT
    is_cavity = is_pulled_out & (bottom < 0)
    flat_mask = is_worn & (pixel_states == GritState.FLAT)
    normals = np.where(is_worn[..., None], _compute_normals(height), scene.front_normals)
    normals[flat_mask | is_pulled_out] = UP
    normals[is_cavity] = scene.back_normals[is_cavity]
    return replace(
        scene,
        labels=np.where(is_pulled_out, 0, scene.labels),
        height=np.where(is_pulled_out, np.minimum(bottom, 0), height),
        front_normals=normals,
        thickness=np.where(is_pulled_out, 0, np.maximum(height - bottom, 0)),
        flat_mask=flat_mask,
        chipped_mask=is_worn & (pixel_states == GritState.MICRO_FRACTURED),
        cleavage_mask=is_worn & (pixel_states == GritState.MACRO_FRACTURED),
        cavity_labels=np.where(is_cavity, scene.labels, 0),
    )


def build_state_classes(
    object_labels: LabelImage, states: NDArray[np.integer], flat_mask: NDArray[np.bool_]
) -> tuple[LabelImage, ClassMap]:
    """Return the grits' sequential labels and their classes. `object_labels` has the grits and the cavities."""
    visible_labels = np.flatnonzero(compute_label_areas(object_labels)[1:]) + 1
    class_names = [DEFAULT_CLASS_NAMES[state] for state in states[visible_labels]]
    return build_class_map(
        relabel_sequential(object_labels), class_names, flat_mask & (object_labels > 0), all_names=DEFAULT_CLASS_NAMES
    )


def _compute_cleavage_plane(mask: NDArray[np.bool_], heights: Field, severity: float, angle: float) -> Field:
    """Return, at the pixels of `mask`, a plane that descends from half the grit's height or so to the bond."""
    rows, columns = np.nonzero(mask)
    positions = columns * np.cos(angle) + rows * np.sin(angle)
    fractions = (positions - positions.min()) / max(np.ptp(positions), 1)
    return heights.max() * (0.75 - 0.3 * severity) * (1 - fractions)


def _compute_normals(height: Field) -> Field:
    y_slope, x_slope = np.gradient(height)
    normals = np.stack([-x_slope, -y_slope, np.ones_like(height)], axis=-1)
    return normals / np.linalg.norm(normals, axis=-1, keepdims=True)
