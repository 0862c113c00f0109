"""Scale estimation from predicted diameters, with the packaged model on discs of known size."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from skimage.draw import disk
from support import generate_disc_sample

import dgwseg
from dgwseg.inference.size_distribution import SizeDistribution, pool_typical_diameter


@pytest.fixture(scope="module")
def pretrained_model():
    return dgwseg.load_model(device="cpu")


def build_distribution(area_fractions_by_diameter):
    return SizeDistribution(
        diameters=np.array(list(area_fractions_by_diameter), float),
        area_fractions=np.array(list(area_fractions_by_diameter.values())),
        typical_diameter=np.nan,
    )


@pytest.mark.parametrize("magnification", [1, 2, 4, 7])
def test_diameter_and_count_follow_magnification(pretrained_model, magnification):
    sample = generate_disc_sample(0, (144, 144))
    image = cv2.resize(sample.pixels, None, fx=magnification, fy=magnification, interpolation=cv2.INTER_CUBIC)
    true_diameter = 2 * np.sqrt(np.bincount(sample.labels.ravel())[1:].mean() / np.pi) * magnification
    assert pretrained_model.estimate_sizes(image).typical_diameter == pytest.approx(true_diameter, rel=0.25)
    assert pretrained_model.predict(image).max() == sample.labels.max()


def test_large_grit_among_small_ones_is_one_object(pretrained_model):
    sample = generate_disc_sample(1, (384, 384))
    image = sample.pixels.copy()
    rng = np.random.default_rng(0)
    for radius, intensity in ((112, 70), (100, 180)):
        rows, columns = disk((192, 192), radius)
        image[rows, columns] = rng.normal(intensity, 12, (len(rows), 1)).clip(0, 255)
    labels = pretrained_model.predict(image)
    (label_id,) = np.unique(labels[disk((192, 192), 92)])
    assert np.count_nonzero(labels == label_id) == pytest.approx(np.pi * 100**2, rel=0.05)


def test_pooling_converts_pixels_to_micrometres_and_counts_copies_once():
    fine = (build_distribution({40: 0.2}), 1.0)
    coarse = (build_distribution({10: 0.2}), 4.0)
    larger = (build_distribution({160: 0.8}), 1.0)
    assert pool_typical_diameter([fine, coarse], None) == pytest.approx(40)
    assert pool_typical_diameter([fine, larger, (replace(larger[0]), 1.0)], None) == pytest.approx(80)


def test_minor_mode_does_not_shift_the_typical_diameter():
    assert pool_typical_diameter([(build_distribution({5: 0.02, 40: 0.4}), 1.0)], None) == pytest.approx(40)


def test_nominal_size_decides_between_modes_but_hides_no_wrong_grade():
    two_modes = [(build_distribution({20: 0.05, 80: 0.2}), 1.0)]
    assert pool_typical_diameter(two_modes, None) == pytest.approx(40)
    assert pool_typical_diameter(two_modes, 80) == pytest.approx(80)
    assert pool_typical_diameter([(build_distribution({20: 0.2}), 1.0)], 80) == pytest.approx(20)
