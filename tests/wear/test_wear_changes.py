from dataclasses import replace

import cv2
import numpy as np
import pytest
from references.repeated_views import build_view_map, change_illumination, remap_image, remap_labels
from support import generate_disc_sample

from dgwseg.annotations.class_map import build_class_map
from dgwseg.annotations.label_image import relabel_sequential
from dgwseg.annotations.provenance import ModelRecord
from dgwseg.metrology.image_measurement import MeasurementSource
from dgwseg.metrology.region_properties import measure_regions
from dgwseg.reporting.wear_summary import build_wear_summary
from dgwseg.wear.noise_floor import estimate_outline_noise
from dgwseg.wear.observation import Observation
from dgwseg.wear.registration import register_observations
from dgwseg.wear.tracker import WearTracker

SAMPLE = generate_disc_sample(3, (288, 288))
GRIT_COUNT = int(SAMPLE.labels.max())
MODEL = ModelRecord(name="model", simulated=False, scores={})
X_OFFSETS = np.arange(288) + 0.5 - np.append(0, measure_regions(SAMPLE.labels).centroid_x)[SAMPLE.labels]
"""The distance of each pixel to the right of its grit's centroid."""
CAVITY_BRIGHTNESS = 15


def build_observation(labels, image=None, model=None, class_map=None):
    source = MeasurementSource(name="spot", model=model, scale=2)
    return Observation(spot="spot", stage="", source=source, labels=labels, image=image, class_map=class_map)


def track_observations(*observations):
    tracker = WearTracker([str(index) for index in range(len(observations))])
    for stage, observation in zip(tracker.stages, observations, strict=True):
        predecessor = tracker.get_predecessor("spot", stage)
        tracker.add_observation(
            replace(observation, stage=stage), predecessor and register_observations(predecessor, observation)
        )
    return build_wear_summary(tracker)["steps"]


def count_events(step):
    return [step[event] for event in ("lost", "new", "broken", "more_exposed")]


@pytest.mark.parametrize("crack_width", [0, 2, None])
def test_every_grit_that_is_cut_in_two_is_broken(crack_width):
    later = SAMPLE.labels * (X_OFFSETS < 0)
    if crack_width is not None:
        later = np.where(crack_width > X_OFFSETS, later, (SAMPLE.labels + GRIT_COUNT) * (SAMPLE.labels > 0))
    (step,) = track_observations(build_observation(SAMPLE.labels), build_observation(relabel_sequential(later)))
    assert (step["lost"], step["new"], step["broken_share"]) == (0, 0, 1)
    assert step["broken"] > 0.95 * GRIT_COUNT


@pytest.mark.parametrize("zoom", [0.6, 1.8])
def test_changes_in_the_masks_do_not_count_if_the_images_are_unchanged(zoom):
    earlier = np.where((SAMPLE.labels == 30) | ((SAMPLE.labels == 31) & (X_OFFSETS > 0)), 0, SAMPLE.labels)
    later = np.where((SAMPLE.labels == 50) | ((SAMPLE.labels == 51) & (X_OFFSETS > 0)), 0, SAMPLE.labels)
    view_map = build_view_map(later.shape, zoom=zoom, degrees=90, tilt_degrees=10)
    later = remap_labels(later, view_map)
    view = change_illumination(remap_image(SAMPLE.pixels, view_map), np.random.default_rng(1))
    (step,) = track_observations(build_observation(earlier), build_observation(later))
    assert count_events(step) == [1, 1, 1, 1]
    assert step["noise_floor"]["brightness_change"] is None

    (step,) = track_observations(
        build_observation(earlier, SAMPLE.pixels, MODEL), build_observation(later, view, MODEL)
    )
    assert count_events(step) == [0, 0, 0, 0]
    assert step["unconfirmed"] == 4


def test_cavities_count_although_the_model_outlines_them():
    broken_image = SAMPLE.pixels.copy()
    broken_image[(SAMPLE.labels == 30) | ((SAMPLE.labels == 50) & (X_OFFSETS > 0))] = CAVITY_BRIGHTNESS
    lost_image = broken_image.copy()
    lost_image[SAMPLE.labels == 50] = CAVITY_BRIGHTNESS
    images = (SAMPLE.pixels, broken_image, broken_image, lost_image)
    steps = track_observations(*(build_observation(SAMPLE.labels, image, MODEL) for image in images))
    assert [count_events(step) for step in steps] == [[1, 0, 1, 0], [0, 0, 0, 0], [1, 0, 0, 0]]


def test_area_threshold_rises_with_the_noise_of_the_outlines():
    rng = np.random.default_rng(0)
    grits = measure_regions(SAMPLE.labels)
    later = np.zeros_like(SAMPLE.labels)
    for label, center, diameter in zip(grits.label, grits.centroid - 0.5, grits.equivalent_diameter, strict=True):
        x, y, radius = np.rint(16 * np.append(center, diameter / 2 + rng.normal(-0.5, 0.8))).astype(int).tolist()
        cv2.circle(later, (x, y), radius, int(label), cv2.FILLED, shift=4)
    assert np.mean(np.abs(measure_regions(later).area / grits.area - 1) > 0.2) > 0.25
    (step,) = track_observations(build_observation(SAMPLE.labels), build_observation(later))
    assert step["noise_floor"]["outline_px"] == pytest.approx(0.8, rel=0.25)
    assert sum(count_events(step)) <= 2


def test_estimate_outline_noise_tolerates_changed_grits():
    changes = np.random.default_rng(0).normal(0, 0.3, 600)
    assert estimate_outline_noise(changes) == pytest.approx(0.3, rel=0.1)
    changes[:270] -= 4
    assert estimate_outline_noise(changes) < 0.7


def test_predicted_class_changes_only_where_the_image_does():
    later_names = ["whole"] * GRIT_COUNT
    later_names[29] = later_names[49] = "flat"
    later_image = SAMPLE.pixels.copy()
    later_image[SAMPLE.labels == 30] = 255
    observations = [
        build_observation(SAMPLE.labels, image, MODEL, build_class_map(SAMPLE.labels, names)[1])
        for image, names in ((SAMPLE.pixels, ["whole"] * GRIT_COUNT), (later_image, later_names))
    ]
    (step,) = track_observations(*observations)
    assert step["class_transitions"]["whole"]["flat"] == 1
    assert count_events(step) == [0, 0, 0, 0]


def test_light_that_darkens_every_grit_makes_no_cavities():
    later_image = np.where(SAMPLE.labels[..., None] > 0, SAMPLE.pixels // 6, SAMPLE.pixels)
    earlier, later = (build_observation(SAMPLE.labels, image, MODEL) for image in (SAMPLE.pixels, later_image))
    assert count_events(*track_observations(earlier, later)) == [0, 0, 0, 0]
