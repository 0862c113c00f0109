"""Class fractions and their intervals, against closed forms and simulated coverage."""

import numpy as np
import pytest
from scipy.stats import binomtest

from dgwseg.annotations.class_counts import ClassCounts
from dgwseg.annotations.provenance import ModelRecord
from dgwseg.classification.fractions import estimate_class_fractions

NAMES = ("whole", "flat", "pull-out")


def make_counts(counts, wear_flat_areas=None):
    return ClassCounts(
        names=NAMES,
        non_grit_names=frozenset({"pull-out"}),
        counts=dict(zip(NAMES, counts, strict=True)),
        areas={name: 100 * count for name, count in zip(NAMES, counts, strict=True)},
        squared_areas={name: 100**2 * count for name, count in zip(NAMES, counts, strict=True)},
        unclassified_count=0,
        wear_flat_areas=wear_flat_areas,
        grit_area=100 * sum(counts[:2]),
        specimen_area=100_000,
    )


def make_model(confusion):
    return ModelRecord("model", False, {}, classes={"names": list(NAMES), "confusion": confusion, "design_effect": 1})


def test_one_image_has_the_exact_binomial_interval():
    classes = estimate_class_fractions([make_counts([30, 15, 5], np.array([40, 0, 60]))])
    flat = classes.fractions["flat"]
    assert (flat.value, flat.low, flat.high) == pytest.approx((0.3, *binomtest(15, 50).proportion_ci()))
    assert classes.non_grit_area_fractions["pull-out"].value == 0.005
    assert classes.wear_flat_fraction.value == 0.001


def test_areas_are_weighted_by_the_pixel_size():
    images = [make_counts([1, 1, 0], np.array([1000])), make_counts([1, 1, 0], np.array([0]))]
    assert estimate_class_fractions(images, pixel_sizes_um=[2, 1]).wear_flat_fraction.value == pytest.approx(0.008)


def test_intervals_cover_fractions_that_differ_between_images():
    rng = np.random.default_rng(0)
    is_covered = []
    for _ in range(300):
        images = [make_counts(rng.multinomial(100, rng.dirichlet([10, 6, 4]))) for _ in range(6)]
        flat = estimate_class_fractions(images).fractions["flat"]
        is_covered.append(flat.low <= 0.3 <= flat.high)
    assert 0.92 <= np.mean(is_covered) <= 0.99


def test_intervals_cover_a_wheel_whose_fractions_differ_from_those_of_training():
    rng = np.random.default_rng(0)
    rates = np.array([[0.9, 0.08, 0.02], [0.3, 0.68, 0.02], [0.05, 0.05, 0.9]])
    fractions = np.array([0.15, 0.75, 0.1])
    estimates = []
    for _ in range(40):
        model = make_model([rng.multinomial(count, row) for count, row in zip([300, 80, 40], rates, strict=True)])
        images = [make_counts(rng.multinomial(200, fractions @ rates)) for _ in range(5)]
        estimates.append(estimate_class_fractions(images, model).fractions["flat"])
    assert np.mean([estimate.value for estimate in estimates]) == pytest.approx(0.527, abs=0.01)
    assert np.mean([estimate.low <= 0.75 <= estimate.high for estimate in estimates]) >= 0.9
    assert np.mean([estimate.high for estimate in estimates]) < 0.9


def test_classifier_with_little_validation_gives_no_interval():
    classes = estimate_class_fractions([make_counts([30, 15, 5], np.array([9]))], make_model(np.eye(3) * 5))
    assert classes.fractions["flat"].value == 0.3
    assert not any(
        estimate.has_interval
        for estimate in (
            *classes.fractions.values(),
            *classes.non_grit_area_fractions.values(),
            classes.wear_flat_fraction,
        )
    )
