from dataclasses import replace

import numpy as np
import pytest
from references.known_heights import PROFILES, build_known_surface

from dgwseg.annotations.label_image import IGNORE_LABEL
from dgwseg.exceptions import InputError
from dgwseg.metrology.image_measurement import MeasurementSource, measure_image
from dgwseg.topography.filters import filter_median
from dgwseg.topography.height_map import HeightMap
from dgwseg.topography.image_topography import measure_topography
from dgwseg.topography.leveled_map import level_height_map
from dgwseg.topography.wheel_topography import WheelTopography


@pytest.fixture(scope="module")
def surface():
    return build_known_surface()


def compute_errors(surface, height_map=None, labels=None):
    topography = measure_topography(height_map or surface.height_map, surface.labels if labels is None else labels)
    return np.abs(topography.protrusion_um[1:] - surface.protrusions_um)


@pytest.mark.parametrize("profile", PROFILES)
def test_median_protrusion_error_is_under_one_micrometre(profile):
    assert np.median(compute_errors(build_known_surface(profile))) < 1


@pytest.mark.parametrize(
    "conditions",
    [{"spike_width_px": 3}, {"spike_fraction": 0.1}, {"missing_fraction": 0.2}, {"radius_um": 650}, {"waviness_um": 5}],
    ids=str,
)
def test_no_protrusion_is_spoiled_by_artefacts_or_form(conditions):
    assert compute_errors(build_known_surface(**conditions)).max() < 1.2


def test_form_radius_and_missing_fraction_are_recovered(surface):
    topography = measure_topography(surface.height_map, surface.labels)
    assert topography.form_radius_um == pytest.approx(10_000, rel=0.02)
    assert topography.missing_fraction == pytest.approx(0.03, abs=0.002)
    assert topography.bond_roughness_um == pytest.approx(0.2, rel=0.1)


def test_form_is_fitted_to_the_bond_although_grits_lack_labels(surface):
    labels = np.where(np.arange(480) < 215, 0, surface.labels)
    errors = compute_errors(surface, labels=labels)
    assert np.isnan(errors).sum() == 24
    assert np.nanmax(errors) < 0.5


def test_cavities_do_not_lower_the_bond_level(surface):
    values_um = surface.height_map.values_um.copy()
    rows, columns = np.indices(values_um.shape)
    is_cavity = (np.hypot(rows - 135, columns - 135) < 45) & (surface.labels == 0) & (columns < 148)
    values_um[is_cavity] -= 30
    assert compute_errors(surface, replace(surface.height_map, values_um=values_um)).max() < 0.5


def test_map_may_have_another_resolution_than_the_labels(surface):
    height_map = replace(surface.height_map, values_um=surface.height_map.values_um[::2], pixel_height_um=4.0)
    assert np.median(compute_errors(surface, height_map)) < 0.5


def test_measure_crop_finds_the_protrusions_of_grits_that_the_levelling_lacked(surface):
    height_map = replace(surface.height_map, values_um=surface.height_map.values_um[::2], pixel_height_um=4.0)
    leveled = level_height_map(height_map, np.where(surface.labels % 3, surface.labels, 0))
    crop = surface.labels[270:324, 54:216]
    grit_labels = np.unique(crop)[1:]
    protrusions_um = leveled.measure_crop(crop, 54, 270).protrusion_um[grit_labels]
    assert protrusions_um == pytest.approx(surface.protrusions_um[grit_labels - 1], abs=0.6)


def test_grit_without_measured_points_has_no_protrusion(surface):
    values_um = np.where(surface.labels == 5, np.float32(np.nan), surface.height_map.values_um)
    errors = compute_errors(surface, replace(surface.height_map, values_um=values_um))
    assert np.flatnonzero(np.isnan(errors)).tolist() == [4]


def test_ignored_area_does_not_affect_the_form(surface):
    is_background = np.broadcast_to(np.arange(480) >= 162, surface.labels.shape)
    values_um = np.where(is_background, np.float32(-300), surface.height_map.values_um)
    labels = np.where(is_background, IGNORE_LABEL, surface.labels)
    topography = measure_topography(replace(surface.height_map, values_um=values_um), labels)
    grit_labels = np.unique(labels[labels > 0])
    assert topography.protrusion_um[grit_labels] == pytest.approx(surface.protrusions_um[grit_labels - 1], abs=0.5)


def test_mirrored_map_is_reoriented_with_a_warning():
    surface = build_known_surface(shape=(342, 450), diameter_px=20)
    mirrored = replace(surface.height_map, values_um=surface.height_map.values_um[::-1])
    topography = measure_topography(mirrored, surface.labels)
    assert topography.protrusion_um[1:] == pytest.approx(surface.protrusions_um, abs=1)
    assert "mirrored top to bottom" in topography.warnings[0]


def test_map_of_another_field_is_a_question(surface):
    other_map = build_known_surface(diameter_px=23, seed=1).height_map
    with pytest.raises(InputError, match="does not fit"):
        measure_topography(other_map, surface.labels)


def test_polished_section_has_no_protrusion(surface):
    values_um = np.random.default_rng(0).normal(7, 0.05, surface.labels.shape).astype(np.float32)
    topography = measure_topography(
        replace(surface.height_map, values_um=values_um, is_unit_assumed=True), surface.labels
    )
    assert np.abs(topography.protrusion_um[1:]).max() < 0.2


@pytest.mark.parametrize("factor", [1e-6, 1e-3, 1e3])
def test_implausible_assumed_unit_is_a_question(surface, factor):
    values_um = surface.height_map.values_um * np.float32(factor)
    with pytest.raises(InputError, match="height_unit="):
        measure_topography(replace(surface.height_map, values_um=values_um, is_unit_assumed=True), surface.labels)


def test_inverted_map_has_a_warning(surface):
    topography = measure_topography(
        replace(surface.height_map, values_um=-surface.height_map.values_um), surface.labels
    )
    assert "below the bond" in topography.warnings[0]


def test_filter_median_skips_missing_points():
    values = np.random.default_rng(0).normal(size=(9, 9)).astype(np.float32)
    values[3, 3:5] = values[6:, :4] = np.nan
    filtered = filter_median(values, 3)
    assert filtered[4, 4] == np.nanmedian(values[3:6, 3:6])
    assert np.isnan(filtered[7, 1])


def test_cutting_edges_and_chip_space_match_the_geometry_of_pillars():
    labels = np.zeros((400, 500), np.int32)
    for index in range(4):
        labels[100:120, 100 + 80 * index : 120 + 80 * index] = index + 1
    values_um = np.array([0, 10, 20, 30, 40], np.float32)[labels] + 0.01 * np.arange(500, dtype=np.float32)
    topography = measure_topography(HeightMap(values_um=values_um, pixel_width_um=2, pixel_height_um=2), labels)
    wheel = WheelTopography(
        [measure_image(MeasurementSource(name="a", pixel_size_um=2), labels).with_attachment(topography)]
    )

    edge_weight = 400 * 500 / (379 * 479)
    expected_densities = np.array([1, 1, 2, 4]) * edge_weight / 0.8
    assert wheel.compute_cutting_edge_densities(np.array([0, 5, 15, 35])) == pytest.approx(expected_densities)
    pillar_fraction = 20 * 20 / (400 * 500)
    expected_spaces = [40 - 100 * pillar_fraction, 15 - 55 * pillar_fraction]
    assert wheel.compute_chip_spaces(np.array([0, 25])) == pytest.approx(expected_spaces, abs=0.02)
    assert wheel.estimate_mean_protrusion().value == pytest.approx(25, abs=0.01)
    assert wheel.estimate_relative_protrusion().value == pytest.approx(25 / (80 / np.sqrt(np.pi)), rel=0.001)
