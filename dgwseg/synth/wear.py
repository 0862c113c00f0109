"""Spots of a simulated wheel, imaged again after each stage of wear."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.class_names import DEFAULT_CLASS_NAMES
from dgwseg.annotations.label_image import compute_label_areas, relabel_sequential
from dgwseg.config.synth import SynthSettings, WearSimulationConfig
from dgwseg.data.metadata import ImageMetadata
from dgwseg.data.sample import Sample
from dgwseg.imaging.arrays import RGBImage
from dgwseg.synth.grit_states import GritState, apply_grit_states, build_state_classes
from dgwseg.synth.height_maps import compute_true_protrusions, simulate_height_map
from dgwseg.synth.render import render_scene
from dgwseg.synth.scene import UP, Scene
from dgwseg.synth.wheels import Simulation, describe_classes, get_wheel_type, simulate_scene

SCENE_SIZE_FACTOR = 1.7
"""The scene's width relative to an image's, which leaves a margin for the shift and the rotation."""
MAX_SHIFT_FRACTION = 0.1
"""Maximum shift of an image along each axis, as a fraction of its size."""
MAX_LIGHT_ROTATION = 0.4
"""In radians."""


@dataclass(frozen=True, eq=False, kw_only=True)
class _Stage:
    """The whole scene at one stage. The arrays have an item for each label of the unworn scene."""

    scene: Scene
    is_newly_lost: NDArray[np.bool_]
    is_newly_exposed: NDArray[np.bool_]
    is_newly_broken: NDArray[np.bool_]
    states: NDArray[np.int64]
    earlier_states: NDArray[np.int64]
    height_losses_px: NDArray[np.float64]
    """The decrease of each grit's highest point since the previous stage."""


def simulate_wear(config: SynthSettings, wear_config: WearSimulationConfig) -> Iterator[Simulation]:
    """Yield each stage of each spot.

    In the ground truth, `grits` maps the labels 1, 2, ... to ids that are the same in all stages of the spot. `lost`,
    `new` and `broken` list such ids.
    """
    for spot_index in range(config.count):
        yield from _simulate_spot(config, wear_config, spot_index)


def _simulate_spot(config: SynthSettings, wear_config: WearSimulationConfig, spot_index: int) -> Iterator[Simulation]:
    scene_config = replace(config, surface="face" if config.surface == "mixed" else config.surface)
    scene_config.size = round(SCENE_SIZE_FACTOR * config.size)  # set after validation: it may exceed an image's limit
    rng = np.random.default_rng([config.seed, spot_index])
    height_rng = np.random.default_rng([config.seed, spot_index, 2])
    wheel_type = get_wheel_type(config, spot_index)
    unworn_scene, pixel_size_um = simulate_scene(scene_config, wheel_type, rng)
    state_seed = [config.seed, spot_index, 3] if config.classes or config.heights else None
    previous_ids: list[int] = []
    for stage_index, stage in enumerate(_iter_stages(unworn_scene, wear_config, rng, state_seed)):
        scene = stage.scene
        # The same seed at every stage gives the bond the same texture.
        texture_rng = np.random.default_rng([config.seed, spot_index, 1])
        scene_pixels = render_scene(scene, texture_rng, rng.uniform(-MAX_LIGHT_ROTATION, MAX_LIGHT_ROTATION))
        pixels, sample_plane = _sample_view(scene_pixels, config.size, rng)
        grit_ids = sample_plane(scene.labels)
        labels = relabel_sequential(grit_ids.copy())
        visible_ids = (np.flatnonzero(compute_label_areas(grit_ids)[1:]) + 1).tolist()
        is_first_seen = [stage_index == 0 or bool(stage.is_newly_exposed[grit_id]) for grit_id in visible_ids]
        name = f"stage_{stage_index}/spot_{spot_index}"
        ground_truth: dict[str, Any] = {
            "image": name,
            "grits": visible_ids,
            "lost": [grit_id for grit_id in previous_ids if stage.is_newly_lost[grit_id]],
            "new": [grit_id for grit_id in visible_ids if stage.is_newly_exposed[grit_id]],
            "broken": [grit_id for grit_id in visible_ids if stage.is_newly_broken[grit_id]],
        }
        previous_ids = visible_ids.copy()
        class_map = None
        if config.classes:
            assert scene.cavity_labels is not None and scene.flat_mask is not None
            object_ids = grit_ids + sample_plane(scene.cavity_labels)
            labels, class_map = build_state_classes(object_ids, stage.states, sample_plane(scene.flat_mask))
            ground_truth |= describe_classes(labels, class_map)
            earlier_names = [DEFAULT_CLASS_NAMES[state] for state in stage.earlier_states[visible_ids]]
            ground_truth["earlier_class_names"] = _replace_by_none(earlier_names, is_first_seen)
        height_map = None
        if config.heights:
            relief_um = sample_plane(scene.height) * pixel_size_um
            height_map = simulate_height_map(relief_um, labels, pixel_size_um, height_rng)
            ground_truth["protrusions_um"] = compute_true_protrusions(relief_um, labels)
            losses_um = np.round(stage.height_losses_px[visible_ids] * pixel_size_um, 3).tolist()
            ground_truth["height_losses_um"] = _replace_by_none(losses_um, is_first_seen)
        metadata = ImageMetadata(name=name, wheel_type=wheel_type, pixel_size_um=pixel_size_um, simulated=True)
        sample = Sample(metadata=metadata, pixels=pixels, labels=labels, class_map=class_map)
        yield Simulation(sample=sample, ground_truth=ground_truth, height_map=height_map)


def _iter_stages(
    scene: Scene, config: WearSimulationConfig, rng: np.random.Generator, state_seed: list[int] | None
) -> Iterator[_Stage]:
    """Yield the stages of `scene`. With `state_seed`, grits also pass through the states of `GritState`."""
    label_count = int(scene.labels.max()) + 1
    # The grits that are exposed at a later stage are covered by bond until then.
    is_exposed_later = rng.random(label_count) < 1 - 1 / (1 + config.new * (config.stages - 1))
    first_stages = np.where(is_exposed_later, rng.integers(1, max(config.stages, 2), label_count), 0)
    fragment_mask = _sample_fragment_mask(scene, rng)
    is_lost = np.zeros(label_count, bool)
    is_broken = np.zeros(label_count, bool)
    states = np.full(label_count, GritState.WHOLE)
    height = scene.height
    earlier_tops = _compute_tops(scene, label_count)
    for stage in range(config.stages):
        can_wear = (first_stages < stage) & ~is_lost
        is_newly_lost = (rng.random(label_count) < config.lost) & can_wear
        is_newly_broken = (rng.random(label_count) < config.broken) & can_wear & ~(is_newly_lost | is_broken)
        is_lost |= is_newly_lost
        is_broken |= is_newly_broken
        earlier_states = states
        removed_mask = is_broken[scene.labels] & fragment_mask
        if state_seed:
            draws = np.random.default_rng([*state_seed, stage + 1]).random((2, label_count))
            is_whole = can_wear & (states == GritState.WHOLE)
            states = np.select(
                [is_lost, is_broken, is_whole & (draws[0] < config.broken), is_whole & (draws[1] < 2 * config.lost)],
                [GritState.PULL_OUT, GritState.MACRO_FRACTURED, GritState.MICRO_FRACTURED, GritState.FLAT],
                states,
            )
            worn_scene = apply_grit_states(scene, states, np.random.default_rng(state_seed))
            height = np.minimum(height, worn_scene.height)  # a fracture restores nothing that a flat has removed
            worn_scene = replace(worn_scene, height=height)
        else:
            worn_scene = scene
            removed_mask |= is_lost[scene.labels]
        worn_scene = _apply_wear(worn_scene, (first_stages > stage)[scene.labels], removed_mask, label_count - 1)
        tops = _compute_tops(worn_scene, label_count)
        yield _Stage(
            scene=worn_scene,
            is_newly_lost=is_newly_lost,
            is_newly_exposed=(first_stages == stage) & (stage > 0),
            is_newly_broken=is_newly_broken,
            states=states,
            earlier_states=earlier_states,
            height_losses_px=earlier_tops - tops,
        )
        earlier_tops = tops


def _compute_tops(scene: Scene, label_count: int) -> NDArray[np.float64]:
    tops = np.zeros(label_count, scene.height.dtype)
    np.maximum.at(tops, scene.labels.ravel(), scene.height.ravel())
    return tops.astype(float)


def _replace_by_none(values: list[Any], is_replaced: list[bool]) -> list[Any]:
    return [None if flag else value for value, flag in zip(values, is_replaced, strict=True)]


def _sample_view(
    pixels: RGBImage, size: int, rng: np.random.Generator
) -> tuple[RGBImage, Callable[[NDArray], NDArray]]:
    """Return a crop with a random rotation, shift, exposure and noise, and a function that crops other planes alike."""
    scene_size = len(pixels)
    matrix = cv2.getRotationMatrix2D((scene_size / 2, scene_size / 2), rng.uniform(0, 360), 1).astype(float)
    matrix[:, 2] += (size - scene_size) / 2 + rng.uniform(-MAX_SHIFT_FRACTION, MAX_SHIFT_FRACTION, 2) * size
    exposed = cv2.warpAffine(pixels, matrix, (size, size), flags=cv2.INTER_CUBIC) * rng.uniform(0.75, 1.15)
    noisy = np.clip(exposed + rng.normal(0, 2, exposed.shape), 0, 255)

    def sample_plane(plane: NDArray) -> NDArray:
        return cv2.warpAffine(plane.astype(np.float32), matrix, (size, size), flags=cv2.INTER_NEAREST).astype(
            plane.dtype
        )

    return noisy.astype(np.uint8), sample_plane


def _sample_fragment_mask(scene: Scene, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Return the part of each grit that is removed if it breaks: all beyond a random line near its centroid."""
    labels = scene.labels
    areas = np.maximum(compute_label_areas(labels), 1)
    rows, columns = np.indices(labels.shape)
    angles = rng.uniform(0, 2 * np.pi, len(areas))[labels]
    projections = columns * np.cos(angles) + rows * np.sin(angles)
    centroid_projections = np.bincount(labels.ravel(), projections.ravel()) / areas
    return projections - centroid_projections[labels] > 0.1 * np.sqrt(areas)[labels]


def _apply_wear(
    scene: Scene, covered_mask: NDArray[np.bool_], removed_mask: NDArray[np.bool_], max_label: int
) -> Scene:
    """Return `scene` with bond over the grit pixels in `covered_mask`, and holes at those in `removed_mask`."""
    covered_mask = covered_mask & (scene.labels > 0)
    removed_mask = removed_mask & (scene.labels > 0)
    labels = np.where(covered_mask | removed_mask, 0, scene.labels)
    # No image includes this corner. With a constant maximum label, each grit is rendered in one color at all stages.
    labels[0, 0] = max_label
    height = np.where(removed_mask, -0.5 * scene.thickness, scene.height)
    normals = np.where(removed_mask[..., None], scene.back_normals, scene.front_normals)
    return replace(
        scene,
        labels=labels,
        height=np.where(covered_mask, 0, height).astype(np.float32),
        front_normals=np.where(covered_mask[..., None], UP, normals),
    )
