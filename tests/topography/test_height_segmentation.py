from dataclasses import replace

import numpy as np
import pytest
from references.known_heights import build_known_surface

from dgwseg.annotations.label_image import IGNORE_LABEL
from dgwseg.config.synth import SynthSettings
from dgwseg.metrics.scores import compute_pooled_scores, score_image
from dgwseg.synth.wheels import iter_simulations
from dgwseg.topography.form import fit_form, remove_form
from dgwseg.topography.height_map import HeightMap
from dgwseg.topography.segmentation import segment_relief


def segment_map(height_map):
    form = fit_form(height_map.values_um)
    return segment_relief(remove_form(height_map, form), form.roughness_um, height_map.square_shape)


def score_labels(expected_labels, labels):
    return compute_pooled_scores([score_image(expected_labels, labels)])


@pytest.mark.parametrize("conditions", [{"profile": "cone"}, {"waviness_um": 3}, {"radius_um": 900}], ids=str)
def test_segment_relief_finds_every_grit_at_its_size(conditions):
    surface = build_known_surface(**conditions)
    scores = score_labels(surface.labels, segment_map(surface.height_map))
    assert scores["object_f1"] == 1
    assert abs(scores["size_bias"]) < 0.08


def test_segment_relief_separates_touching_grits():
    (simulation,) = iter_simulations(SynthSettings(count=1, types="III", heights=True))
    assert score_labels(simulation.sample.labels, segment_map(simulation.height_map))["object_f1"] > 0.9


def test_segment_relief_finds_nothing_on_a_rough_plane():
    values_um = np.random.default_rng(0).normal(size=(200, 200)) + 0.3 * np.arange(200)
    assert not segment_map(HeightMap(values_um=values_um.astype(np.float32))).any()


def test_segment_relief_omits_objects_that_are_too_low_for_their_width():
    height_map = build_known_surface().height_map
    form = fit_form(height_map.values_um)
    relief_um = remove_form(height_map, form)
    assert segment_relief(relief_um, form.roughness_um, height_map.shape, pixel_size_um=2).max() == 48
    assert segment_relief(relief_um, form.roughness_um, height_map.shape, pixel_size_um=2000).max() == 0


def test_segment_relief_bridges_small_gaps_and_ignores_unscanned_areas():
    surface = build_known_surface()
    values_um = surface.height_map.values_um.copy()
    values_um[:, 432:] = np.nan
    row, column = np.argwhere(surface.labels == 1).mean(axis=0).astype(int)
    values_um[row - 6 : row + 6, column - 6 : column + 6] = np.nan
    labels = segment_map(replace(surface.height_map, values_um=values_um))
    assert (labels[:, 433:] == IGNORE_LABEL).all()
    assert labels[row, column] > 0
    assert labels.max() == surface.labels.max()
