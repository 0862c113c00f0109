"""Tuning changes a threshold only if the validation images give evidence for it."""

import numpy as np
import pytest

from dgwseg.config.network import NetworkConfig
from dgwseg.data.coverage import Coverage
from dgwseg.data.metadata import ImageMetadata
from dgwseg.data.sample import Sample
from dgwseg.data.splitting import Split
from dgwseg.inference.logit_maps import probability_to_level
from dgwseg.inference.postprocessing import extract_instances
from dgwseg.models.card import ModelCard
from dgwseg.training.finalization import _search_on_checked_regions
from dgwseg.training.thresholds import search_inference_settings


def tune_thresholds(all_maps, all_labels, is_partial):
    return search_inference_settings(lambda _: all_maps, all_labels, is_partial=is_partial).thresholds


def generate_square_maps(*probabilities):
    """Return the maps and the labels of a row of squares with these grit probabilities."""
    labels = np.zeros((20, 20 * len(probabilities)), np.int32)
    maps = np.zeros((2, *labels.shape), np.uint8)
    for index, probability in enumerate(probabilities):
        square = np.s_[5:15, 20 * index + 5 : 20 * index + 15]
        maps[0][square] = probability_to_level(probability)
        maps[1][square] = probability_to_level(0.95)
        labels[square] = index + 1
    return maps, labels


@pytest.mark.parametrize("partial", [False, True])
def test_tune_thresholds_removes_low_confidence_instances_by_default(partial):
    validation_maps, labels = generate_square_maps(0.99, 0.99, 0.99)
    test_maps, _ = generate_square_maps(0.99, 0.65, 0.99)
    assert extract_instances(test_maps, tune_thresholds([validation_maps], [labels], partial)).max() == 2


@pytest.mark.parametrize("partial", [False, True])
def test_tune_thresholds_keeps_low_confidence_instances_that_are_labeled(partial):
    maps, labels = generate_square_maps(0.99, 0.65, 0.99)
    assert extract_instances(maps, tune_thresholds([maps], [labels], partial)).max() == 3


@pytest.mark.parametrize("partial, expected_count", [(False, 2), (True, 3)])
def test_tune_thresholds_counts_false_positives_only_for_complete_labels(partial, expected_count):
    maps, labels = generate_square_maps(0.99, 0.99, 0.83)
    labels[labels == 3] = 0
    assert extract_instances(maps, tune_thresholds([maps], [labels], partial)).max() == expected_count


@pytest.mark.parametrize(("affected_image_count", "expected_count"), [(1, 3), (5, 2)])
def test_search_changes_a_threshold_only_if_several_images_gain(affected_image_count, expected_count):
    affected_maps, labels = generate_square_maps(0.99, 0.99, 0.83)
    labels[labels == 3] = 0
    correct_maps, _ = generate_square_maps(0.99, 0.99, 0.01)
    all_maps = [affected_maps] * affected_image_count + [correct_maps] * (8 - affected_image_count)
    assert extract_instances(affected_maps, tune_thresholds(all_maps, [labels] * 8, False)).max() == expected_count


@pytest.mark.parametrize("grit_count, is_sparse, expected_count", [(30, False, 30), (29, False, 0), (30, True, 0)])
def test_tune_sparse_thresholds_requires_enough_checked_grits(monkeypatch, grit_count, is_sparse, expected_count):
    maps, labels = generate_square_maps(*[0.78] * grit_count)
    monkeypatch.setattr("dgwseg.training.finalization.predict_maps_batch", lambda backend, images, scale: [maps])
    sample = Sample(
        metadata=ImageMetadata(name="row"),
        pixels=np.zeros((*labels.shape, 3), np.uint8),
        labels=labels,
        coverage=Coverage(is_sparse=is_sparse),
    )
    monkeypatch.setattr("dgwseg.training.finalization.select_scorable_samples", list)
    settings = _search_on_checked_regions(None, ModelCard(NetworkConfig()), Split(train=[sample], val=[]))
    assert extract_instances(maps, settings.thresholds).max() == expected_count


@pytest.mark.parametrize(("missed_count", "expected_magnification"), [(0, 1), (2, 4 / 3)])
def test_search_magnifies_only_a_model_that_misses_grits(missed_count, expected_magnification):
    complete_maps, labels = generate_square_maps(*[0.99] * 10)
    maps, _ = generate_square_maps(*[0.99] * (10 - missed_count), *[0.01] * missed_count)
    requested_magnifications = set()

    def predict_maps(magnification):
        requested_magnifications.add(magnification)
        return [maps if magnification == 1 else complete_maps]

    assert search_inference_settings(predict_maps, [labels], tunes_scale=True).magnification == expected_magnification
    assert requested_magnifications == {1, expected_magnification}
