import cv2
import numpy as np
import pytest
from references.repeated_views import build_view_map, change_illumination, remap_image, remap_labels
from support import generate_disc_sample

from dgwseg.annotations.label_image import relabel_sequential
from dgwseg.metrology.image_measurement import MeasurementSource
from dgwseg.wear.observation import Observation
from dgwseg.wear.registration import register_observations
from dgwseg.wear.transform import to_points
from dgwseg.wear.warping import warp_labels

GRID_PITCH = 32
GRID_COUNT = 9


def build_observation(labels, image=None, pixel_size_um=None):
    source = MeasurementSource(name="spot", pixel_size_um=pixel_size_um)
    return Observation(spot="spot", stage="stage", source=source, labels=labels, image=image)


def generate_grid(seed, jitter):
    """Return discs on a square grid, whose positions and radii have the standard deviation `jitter`."""
    rng = np.random.default_rng(seed)
    labels = np.zeros((GRID_PITCH * GRID_COUNT,) * 2, np.int32)
    for label, cell in enumerate(np.ndindex(GRID_COUNT, GRID_COUNT), start=1):
        x, y, radius = np.rint(16 * rng.normal([*(np.add(cell, 0.5) * GRID_PITCH), 9], jitter)).astype(int).tolist()
        cv2.circle(labels, (x, y), radius, label, cv2.FILLED, shift=4)
    return labels


def compute_max_error(fit, view_map, earlier_shape):
    """Return the largest distance between the fitted and the true map, where the earlier image is."""
    rows, columns = np.mgrid[: view_map.shape[0] : 9, : view_map.shape[1] : 9]
    expected = view_map[rows, columns] + 0.5
    is_inside = ((expected > 0) & (expected < earlier_shape[1::-1])).all(axis=-1)
    return np.abs(fit.transform.apply(columns + 0.5 + 1j * (rows + 0.5)) - to_points(expected))[is_inside].max()


@pytest.mark.parametrize(
    "geometry",
    [
        {"tilt_degrees": 20, "degrees": 130, "shift": 0.2j},
        {"distortion": 0.02},
        {"zoom": 0.6, "tilt_degrees": 10, "distortion": -0.02, "degrees": 40},
        {"zoom": 1.8, "degrees": -100},
    ],
)
def test_register_observations_recovers_tilt_distortion_and_an_unknown_zoom(geometry):
    labels = generate_disc_sample(0, (384, 384)).labels
    view_map = build_view_map(labels.shape, **geometry)
    fit = register_observations(build_observation(labels), build_observation(remap_labels(labels, view_map)))
    assert compute_max_error(fit, view_map, labels.shape) < 1
    points = np.array([10 + 20j, 300 + 350j])
    assert fit.transform.apply(fit.transform.apply_inverse(points)) == pytest.approx(points, abs=0.05)


@pytest.mark.parametrize("jitter", [0, 0.7, 2])
def test_register_observations_rejects_unrelated_fields_of_a_grid(jitter):
    assert not register_observations(*(build_observation(generate_grid(seed, jitter)) for seed in (1, 2)))


def test_register_observations_finds_the_right_cell_of_a_grid():
    labels = generate_grid(3, 0.7)
    view_map = build_view_map(labels.shape, degrees=90, shift=0.157, tilt_degrees=8)
    fit = register_observations(build_observation(labels), build_observation(remap_labels(labels, view_map)))
    assert compute_max_error(fit, view_map, labels.shape) < 1


def generate_texture(seed):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(0, 1, (200, 200)), (0, 0), 2)
    return np.dstack([np.clip(120 + 250 * noise, 0, 255).astype(np.uint8)] * 3)


def test_register_observations_uses_the_bond_of_a_spot_without_grits():
    image = generate_texture(0)
    no_grits = np.zeros(image.shape[:2], np.int32)
    view_map = build_view_map(image.shape, degrees=70, tilt_degrees=10)
    view = change_illumination(remap_image(image, view_map), np.random.default_rng(0))
    earlier = build_observation(no_grits, image)
    assert (
        compute_max_error(register_observations(earlier, build_observation(no_grits, view)), view_map, image.shape) < 1
    )

    other_image = generate_texture(1)
    other_image[-24:] = image[-24:]  # a caption that both images have
    assert not register_observations(earlier, build_observation(no_grits, other_image))


def test_warp_labels_equals_a_quarter_turn_and_ignores_uncovered_pixels():
    labels = relabel_sequential(generate_disc_sample(1, (96, 600)).labels)
    warped = warp_labels(labels, lambda points: 600 + 1j * points, (610, 96))
    np.testing.assert_array_equal(warped[:600], np.rot90(labels))
    assert (warped[600:] == -1).all()
