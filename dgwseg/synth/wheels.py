"""Simulated micrographs of grinding wheels, with exact masks and the true quantities."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dgwseg.annotations.class_counts import count_classes
from dgwseg.annotations.class_map import ClassMap
from dgwseg.annotations.label_image import LabelImage, select_labels
from dgwseg.config.grades import CONCENTRATION_PER_VOLUME_FRACTION, find_grade
from dgwseg.config.synth import SynthSettings
from dgwseg.data.metadata import ImageMetadata
from dgwseg.data.sample import Sample
from dgwseg.imaging.arrays import RGBImage
from dgwseg.synth.crystals import compute_mean_caliper_diameter, compute_mean_volume
from dgwseg.synth.grit_states import apply_grit_states, build_state_classes, sample_grit_states
from dgwseg.synth.height_maps import compute_true_protrusions, simulate_height_map
from dgwseg.synth.render import render_scene
from dgwseg.synth.round_tool import simulate_round_tool
from dgwseg.synth.scene import Scene, generate_bonded_scene, generate_plated_scene
from dgwseg.topography.height_map import HeightMap

WHEEL_TYPE_CYCLE = ("I", "II", "III", "I", "II", "I", "II", "I", "II", "I", "II", "I")
GRIT_SIZE_RANGES_PX = {"I": (42, 66), "II": (18, 28), "III": (22, 34)}
"""The range of the mean grit size for each wheel type, if `pixel_size_um` is not set."""
SECTION_PROBABILITY = 0.3
"""The probability that a metal-bond image shows a polished section, with `surface=mixed`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Simulation:
    """One simulated image."""

    sample: Sample
    ground_truth: dict[str, Any]
    """The image's entry in truth.json. Its lists follow the labels, and its totals include grits without a label."""
    height_map: HeightMap | None = None


def simulate_samples(settings: SynthSettings) -> list[Sample]:
    """Return the images and labels that `dgwseg-synth` writes for `settings`."""
    return [simulation.sample for simulation in iter_simulations(settings)]


def iter_simulations(config: SynthSettings) -> Iterator[Simulation]:
    """Yield `config.count` images. Each depends on the seed and its index, so a larger count only adds images."""
    for index in range(config.count):
        yield _simulate_round_tool(config, index) if config.geometry == "cylinder" else _simulate_image(config, index)


def _simulate_round_tool(config: SynthSettings, index: int) -> Simulation:
    tool, image, pixel_size_um = simulate_round_tool(config, index)
    labels = select_salient_grits(image.labels, image.pixels, config.labelled_share)
    name = f"simulated_{index:04d}_round_tool"
    ground_truth = {
        "image": name,
        "type": "III",
        "surface": "electroplated",
        "pixel_size_um": pixel_size_um,
        "grits_in_view": int(image.labels.max()),
        "grits_labelled": int(labels.max()),
        "specimen_fraction": float(image.specimen_mask.mean()),
        "tool_diameter_um": tool.diameter_um,
        "grits_per_mm": tool.grits_per_mm,
        "grits_per_mm2": tool.grits_per_mm2,
    }
    metadata = ImageMetadata(name=name, wheel_type="III", pixel_size_um=pixel_size_um, simulated=True)
    return Simulation(sample=Sample(metadata=metadata, pixels=image.pixels, labels=labels), ground_truth=ground_truth)


def _simulate_image(config: SynthSettings, index: int) -> Simulation:
    rng = np.random.default_rng([config.seed, index])
    # The states and the heights have their own generators, so that neither changes the other random draws.
    state_rng, height_rng = rng.spawn(2)
    wheel_type = get_wheel_type(config, index)
    scene, pixel_size_um = simulate_scene(config, wheel_type, rng)
    all_labels = scene.labels
    class_map = None
    if config.classes:
        states = sample_grit_states(int(scene.labels.max()) + 1, state_rng)
        scene = apply_grit_states(scene, states, state_rng)
        assert scene.cavity_labels is not None and scene.flat_mask is not None
        all_labels, class_map = build_state_classes(scene.labels + scene.cavity_labels, states, scene.flat_mask)
    pixels = render_scene(scene, rng)
    labels = select_salient_grits(all_labels, pixels, config.labelled_share)
    name = f"simulated_{index:04d}_type_{wheel_type}"
    ground_truth: dict[str, Any] = {
        "image": name,
        "type": wheel_type,
        "surface": scene.surface,
        "pixel_size_um": pixel_size_um,
        "grits_in_view": int(all_labels.max()),
        "grits_labelled": int(labels.max()),
        "area_fraction": float(np.mean(all_labels > 0)),
    }
    if class_map:
        ground_truth |= describe_classes(all_labels, class_map) | {"class_names": class_map.get_label_names(labels)}
        is_unlabelled = (all_labels > 0) & (labels == 0)
        class_map = class_map.transform(lambda plane: plane * ~is_unlabelled)
    height_map = None
    if config.heights:
        relief_um = scene.height * pixel_size_um
        height_map = simulate_height_map(relief_um, all_labels, pixel_size_um, height_rng)
        ground_truth["protrusions_um"] = compute_true_protrusions(relief_um, labels)
    metadata = ImageMetadata(name=name, wheel_type=wheel_type, pixel_size_um=pixel_size_um, simulated=True)
    sample = Sample(metadata=metadata, pixels=pixels, labels=labels, class_map=class_map)
    return Simulation(sample=sample, ground_truth=ground_truth, height_map=height_map)


def describe_classes(labels: LabelImage, class_map: ClassMap) -> dict[str, Any]:
    """Return the entries of truth.json for the classes and the wear flats of a fully labelled image."""
    counts = count_classes(labels, class_map).counts
    object_count = max(1, sum(counts.values()))
    return {
        "class_names": class_map.get_label_names(labels),
        "class_counts": dict(counts),
        "class_fractions": {name: count / object_count for name, count in counts.items()},
        "wear_flat_fraction": 0.0 if class_map.wear_flats is None else float(class_map.wear_flats.mean()),
    }


def get_wheel_type(config: SynthSettings, index: int) -> str:
    """Return the wheel type of the image or spot `index`."""
    cycle = [wheel_type for wheel_type in WHEEL_TYPE_CYCLE if wheel_type in config.types]
    return cycle[index % len(cycle)]


def simulate_scene(config: SynthSettings, wheel_type: str, rng: np.random.Generator) -> tuple[Scene, float]:
    """Return the geometry of one image of `wheel_type`, and its pixel size in µm."""
    grade = find_grade(config.grade)
    pixel_size_um = config.pixel_size_um
    if not pixel_size_um:
        grit_size_px = rng.uniform(*GRIT_SIZE_RANGES_PX[wheel_type])
        pixel_size_um = float(f"{grade.middle_um / grit_size_px:.3g}")
    sieve_range = (grade.lower_um / pixel_size_um, grade.upper_um / pixel_size_um)
    if wheel_type == "III":
        scene = generate_plated_scene(
            shape=config.shape, sieve_range=sieve_range, clustering=config.clustering, size=config.size, rng=rng
        )
        return scene, pixel_size_um
    surface = config.surface
    if surface == "mixed":
        surface = "section" if rng.random() < SECTION_PROBABILITY and not config.classes else "face"
    scene = generate_bonded_scene(
        surface=surface,
        shape=config.shape,
        sieve_range=sieve_range,
        volume_fraction=config.concentration / CONCENTRATION_PER_VOLUME_FRACTION,
        clustering=config.clustering,
        size=config.size,
        rng=rng,
        is_pristine=config.classes,
    )
    return scene, pixel_size_um


def compute_wheel_ground_truth(config: SynthSettings) -> dict[str, object]:
    """Return the true quantities of the whole wheel. Concentration and sections per mm² apply to the metal bond."""
    grade = find_grade(config.grade)
    sieve_range_mm = (grade.lower_um / 1000, grade.upper_um / 1000)
    volume_fraction = config.concentration / CONCENTRATION_PER_VOLUME_FRACTION
    crystals_per_mm3 = volume_fraction / compute_mean_volume(config.shape, sieve_range_mm)
    return {
        "grade": grade.name,
        "mean_sieve_size_um": grade.middle_um,
        "concentration": config.concentration,
        "volume_fraction": volume_fraction,
        "crystals_per_mm3": crystals_per_mm3,
        "sections_per_mm2": crystals_per_mm3 * compute_mean_caliper_diameter(config.shape, sieve_range_mm),
    }


def select_salient_grits(labels: LabelImage, pixels: RGBImage, fraction: float) -> LabelImage:
    """Return the labels of the `fraction` of grits that a person would label first: large ones of high contrast."""
    if fraction == 1 or not labels.any():
        return labels
    areas = np.bincount(labels.ravel())
    mean_brightness = np.bincount(labels.ravel(), pixels.mean(axis=2).ravel()) / np.maximum(areas, 1)
    salience = (areas * (20 + np.abs(mean_brightness - mean_brightness[0])))[1:]
    selected_count = max(1, round(fraction * len(salience)))
    is_selected = np.zeros(len(areas), bool)
    is_selected[np.argsort(-salience)[:selected_count] + 1] = True
    return select_labels(labels, is_selected)
