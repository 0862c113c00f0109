"""Learning classes and wear flats from objects of known geometry."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from dgwseg.annotations.annotation import Mark
from dgwseg.annotations.class_map import build_class_map
from dgwseg.classification.crops import iter_crops
from dgwseg.classification.descriptors import GROUP_WEIGHTS
from dgwseg.classification.kernel_ridge import KERNEL_GAMMA, RIDGE, fit_kernel_ridge
from dgwseg.classification.learner import ClassLearner, select_flat_reference_grits
from dgwseg.data.metadata import ImageMetadata
from dgwseg.data.sample import Sample

CLASS_NAMES = ["whole", "flat", "pull-out"]


def draw_sample(seed, scale=1.0, gain=1.0):
    """Return nine discs: green, green with a bright flat, or dark."""
    rng = np.random.default_rng(seed)
    size = round(150 * scale)
    objects = np.zeros((size, size), np.int32)
    wear_flats = np.zeros((size, size), np.uint8)
    names = rng.permutation(CLASS_NAMES * 3).tolist()
    for index, name in enumerate(names):
        center = np.array(divmod(index, 3)) * 50 + 25 + rng.uniform(-3, 3, 2)
        cv2.circle(objects, (center * scale).astype(int).tolist(), round(rng.uniform(13, 17) * scale), index + 1, -1)
        if name == "flat":
            flat_center = (center + rng.uniform(-4, 4, 2)) * scale
            cv2.circle(wear_flats, flat_center.astype(int).tolist(), round(rng.uniform(5, 8) * scale), 1, -1)
    colors = np.array([(150, 120, 80)] + [(30, 25, 20) if name == "pull-out" else (90, 130, 100) for name in names])
    pixels = np.where(wear_flats[..., None] > 0, 220, colors[objects]) + rng.normal(0, 4, (size, size, 3))
    labels, class_map = build_class_map(objects, names, wear_flats > 0)
    pixels = (gain * pixels).clip(0, 255).astype(np.uint8)
    return Sample(metadata=ImageMetadata(name=str(seed)), pixels=pixels, labels=labels, class_map=class_map)


@pytest.fixture(scope="module")
def classifier():
    return ClassLearner().fit([draw_sample(seed) for seed in range(4)])


@pytest.mark.parametrize(("scale", "gain"), [(1, 1), (3, 0.5), (0.6, 1.1)])
def test_classes_and_flats_are_predicted_at_any_magnification_and_exposure(classifier, scale, gain):
    sample = draw_sample(10, scale, gain)
    labels, class_map = classifier.predict(sample.pixels, sample.class_map.merge_non_grit_objects(sample.labels))
    assert np.array_equal(labels, sample.labels)
    assert np.array_equal(class_map.indices, sample.class_map.indices)
    expected_flats = sample.class_map.wear_flats
    assert (class_map.wear_flats & expected_flats).sum() / (class_map.wear_flats | expected_flats).sum() > 0.8


def test_image_without_objects_has_the_classes_and_no_flats(classifier):
    _, class_map = classifier.predict(np.zeros((20, 20, 3), np.uint8), np.zeros((20, 20), np.int32))
    assert class_map.names == tuple(CLASS_NAMES)
    assert not class_map.wear_flats.any()


def test_degenerate_objects_are_classified(classifier):
    labels = np.zeros((40, 300), np.int32)
    labels[0, 0] = 1
    labels[5, :] = 2
    labels[[20, 39], [3, 299]] = 3
    _, class_map = classifier.predict(np.zeros((40, 300, 3), np.uint8), labels)
    assert class_map.indices[labels > 0].all()


def test_one_class_gives_no_classifier():
    sample = draw_sample(0)
    _, class_map = build_class_map(sample.labels, ["whole"] * 6)
    assert ClassLearner().fit([replace(sample, class_map=class_map)]) is None


def test_unclassified_objects_are_the_grits_if_only_pull_outs_have_a_class():
    sample = draw_sample(0)
    objects = sample.class_map.merge_non_grit_objects(sample.labels)
    _, class_map = build_class_map(objects, [""] * 6 + ["pull-out"] * 3)
    classifier = ClassLearner().fit([replace(sample, class_map=class_map)])
    other = draw_sample(1)
    labels, predicted_map = classifier.predict(other.pixels, other.class_map.merge_non_grit_objects(other.labels))
    assert np.array_equal(labels, other.labels)
    assert predicted_map.get_label_names(labels) == ["grit"] * 6


def test_grits_without_a_flat_are_references_only_where_flats_are_labeled():
    labels = np.arange(1, 7, dtype=np.int32)[None]
    _, class_map = build_class_map(labels, ["", "", "", "flat", "whole", "flat"], labels == 1)
    marks = np.where(np.isin(labels, [2, 4]), Mark.CHECKED, 0).astype(np.uint8)
    sample = Sample(metadata=ImageMetadata(name="a"), pixels=None, labels=labels, marks=marks, class_map=class_map)
    assert select_flat_reference_grits(sample, labels).tolist() == [1, 1, 1, 0, 1, 0]
    assert select_flat_reference_grits(sample.with_coverage(is_sparse=True), labels).tolist() == [1, 1, 0, 0, 1, 0]


def test_crop_aligns_the_major_axis_and_maps_back_to_the_image():
    labels = cv2.ellipse(np.zeros((400, 400), np.int32), (180, 220), (150, 60), 35, 0, 360, 1, -1)
    (crop,) = iter_crops(np.full((400, 400, 3), 100, np.uint8), labels)
    assert crop.mask.any(axis=0).sum() / crop.mask.any(axis=1).sum() == pytest.approx(2.5, rel=0.06)
    restored = crop.warp_to_window(crop.mask.astype(np.float32)) > 0.5
    assert np.mean(restored == (labels[crop.window] > 0)) > 0.98


def test_closed_form_cross_validation_equals_refitting():
    rng = np.random.default_rng(0)
    descriptors = [rng.normal(size=(60, 3)).astype(np.float32) for _ in GROUP_WEIGHTS]
    class_indices = rng.integers(3, size=60)
    folds = np.arange(60) % 4
    model, held_out = fit_kernel_ridge(descriptors, class_indices, 3, folds)
    kernel = np.exp(-KERNEL_GAMMA * cdist(model.support, model.support)) + 1
    for fold in range(4):
        is_train = folds != fold
        weights = np.linalg.solve(
            kernel[is_train][:, is_train] + RIDGE * np.eye(45), np.eye(3)[class_indices[is_train]]
        )
        assert np.array_equal(held_out[~is_train], (kernel[~is_train][:, is_train] @ weights).argmax(axis=1))
