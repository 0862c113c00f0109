"""The estimator, on generated labels whose true figures are known."""

from dataclasses import replace

import numpy as np
import pytest
from references.audit_trials import AuditTrials, create_trials, generate_labels

from dgwseg.annotations.class_map import build_class_map
from dgwseg.auditing.outline import OutlineIndex
from dgwseg.config.measurement import MeasurementConfig, Spec
from dgwseg.metrology.comparison import compute_differences
from dgwseg.metrology.estimate import Estimate
from dgwseg.metrology.verdicts import Outcome, Reason, assess_wheel
from dgwseg.metrology.wheel import measure_wheel

SECTION = MeasurementConfig(surface="section")


@pytest.fixture(scope="module")
def trials():
    """A model that misses 15% of the grits, adds specks, and draws the grits too large."""
    truths = [generate_labels(seed) for seed in range(6)]
    predictions = [generate_labels(seed, miss_rate=0.15, speck_rate=0.1, radius_factor=1.1) for seed in range(6)]
    return AuditTrials(truths, predictions, pixel_size_um=8)


def score_audits(trials, audit_count, frame_count=16, wheel="wheel"):
    """Return the relative errors and audit margins, each of shape (audits, figures)."""
    orders = (trials.draw_frames(seed)[:frame_count] for seed in range(audit_count))
    scores = np.array([trials.score_audit(frames, frame_count, wheel) for frames in orders])
    return scores[..., 0], scores[..., 1]


def measure_audited_wheel(trials, frames, config=SECTION, wheel="wheel", **record_fields):
    lot = trials.review_frames(frames, **record_fields)
    return measure_wheel(wheel, [image.with_attachment(lot) for image in trials.measurements[wheel]], config)


def test_estimates_are_unbiased_and_intervals_cover(trials):
    errors, margins = score_audits(trials, 150)
    assert np.abs(errors.mean(axis=0)).max() < 0.01
    assert (np.abs(errors) <= margins).mean(axis=0).min() >= 0.95
    assert (margins.mean(axis=0) < 4.5 * errors.std(axis=0)).all()


def test_intervals_cover_at_every_look(trials):
    orders = [trials.draw_frames(seed) for seed in range(50)]
    scores = np.array([[trials.score_audit(frames[:count]) for count in (8, 13, 16, 20, 30)] for frames in orders])
    assert (np.abs(scores[..., 0]) <= scores[..., 1]).all(axis=1).mean() >= 0.93


def test_unrelated_model_is_no_worse_than_none():
    truths = [generate_labels(seed) for seed in range(3)]
    unrelated = AuditTrials(truths, [np.roll(generate_labels(seed + 10), 12, axis=1) for seed in range(3)])
    errors, margins = score_audits(unrelated, 60)
    empty = create_trials(3, miss_rate=1)
    empty.frames_by_wheel = unrelated.frames_by_wheel
    empty.frame_counts = unrelated.frame_counts
    empty_errors, empty_margins = score_audits(empty, 60)
    assert (np.abs(errors) <= margins).mean() >= 0.93
    assert (np.abs(empty_errors) <= empty_margins).mean() >= 0.93
    assert (np.median(margins, axis=0) < 1.05 * np.median(empty_margins, axis=0)).all()


def test_frames_without_corrections_leave_margin_of_three_grits():
    perfect = create_trials()
    frames = perfect.draw_frames(0)[:16]
    lot = perfect.review_frames(frames)
    density, area_fraction, median = perfect.correct_figures(lot)
    assert [density.value, area_fraction.value] == pytest.approx(
        [truth.value for truth in perfect.true_figures["wheel"][:2]]
    )
    grit_count = sum(frame.truth.area_fractions @ frame.truth.edge_weights for frame in lot.frames)
    unreviewed_fraction = 1 - 16 / perfect.frame_counts.total()
    for estimate in (density, area_fraction):
        assert estimate.audit_margin / estimate.value == pytest.approx(
            3 * unreviewed_fraction**0.5 / grit_count, rel=0.2
        )
    assert median.audit_margin > 0


def test_review_of_all_frames_gives_figures_of_true_labels(trials):
    wheel = measure_audited_wheel(trials, trials.draw_frames(0))
    expected = measure_wheel("wheel", trials.true_measurements["wheel"], SECTION)
    assert wheel.density.value == pytest.approx(expected.density.value)
    assert wheel.concentration.value == pytest.approx(expected.concentration.value)
    assert wheel.sieve.size.value == pytest.approx(expected.sieve.size.value)
    for name in ("diameters_by_number", "diameters_by_volume"):
        for percentile, diameter in getattr(expected, name).items():
            assert getattr(wheel, name)[percentile].value == pytest.approx(diameter.value, rel=0.01)
    assert np.median(wheel.size_distribution[0]) == pytest.approx(expected.diameters_by_number[50].value, rel=0.01)
    assert wheel.density.audit_margin == 0
    assert wheel.density.half_width > 0


def test_variation_between_images_is_in_interval_without_model():
    truths = [generate_labels(seed, miss_rate=miss_rate) for seed, miss_rate in enumerate([0, 0.2, 0.6, 0.8])]
    empty = AuditTrials(truths, [np.zeros_like(truth) for truth in truths])
    density = empty.correct_figures(empty.review_frames(empty.draw_frames(0)))[0]
    assert density.half_width == pytest.approx(empty.true_figures["wheel"][0].half_width, rel=0.3)


def test_model_error_that_varies_by_image_leaves_interval_with_more_frames():
    truths = [generate_labels(seed) for seed in range(3)]
    uneven = AuditTrials(truths, [generate_labels(seed, speck_rate=0.4 * seed) for seed in range(3)])
    density = uneven.correct_figures(uneven.review_frames(uneven.draw_frames(0)))[0]
    true_margin = uneven.true_figures["wheel"][0].half_width
    assert uneven.model_figures["wheel"][0].half_width > 5 * true_margin
    assert 0.8 * true_margin < density.half_width < 1.6 * true_margin


def test_missed_planted_errors_widen_interval_and_then_reject_audit(trials):
    frames = trials.draw_frames(0)[:16]
    attentive, careless, blind = (
        measure_audited_wheel(trials, frames, planted_count=4, caught_count=count) for count in (4, 3, 2)
    )
    assert careless.density.audit_margin > attentive.density.audit_margin / 0.75
    assert not blind.is_trusted
    assert not blind.density.has_interval
    assert "2 of 4 planted errors" in blind.unknown_error_reason


def test_recommended_frames_decide_verdict(trials):
    true_concentration = 400 * trials.true_figures["wheel"][1].value
    config = MeasurementConfig(surface="section", spec=Spec(concentration=true_concentration, tolerance_percent=13))
    frames = trials.draw_frames(1)
    verdict = assess_wheel(measure_audited_wheel(trials, frames[:10], config))["concentration"]
    assert verdict.reason is Reason.AUDIT_ERROR
    assert 2 <= verdict.additional_frame_count < 40
    wheel = measure_audited_wheel(trials, frames[: 10 + round(1.5 * verdict.additional_frame_count)], config)
    assert assess_wheel(wheel)["concentration"].outcome is Outcome.CONSISTENT


def test_model_that_finds_nothing_gives_grade_but_no_mixing_verdict():
    truths = [generate_labels(seed) for seed in range(2)]
    empty = AuditTrials(truths, [np.zeros_like(truth) for truth in truths], pixel_size_um=8)
    wheel = measure_audited_wheel(empty, empty.draw_frames(0)[:16])
    expected = measure_wheel("wheel", empty.true_measurements["wheel"], SECTION)
    assert wheel.sieve.size.low < expected.sieve.size.value < wheel.sieve.size.high
    assert wheel.grade
    assert assess_wheel(wheel)["mixing"].reason is Reason.MODEL_DISAGREES


@pytest.mark.parametrize(("is_truly_bare", "expected_outcome"), [(True, Outcome.UNEVEN), (False, Outcome.NO_VERDICT)])
def test_patch_without_predictions_fails_mixing_only_if_model_is_right(is_truly_bare, expected_outcome):
    labels = generate_labels(0, side_length=480)
    prediction = labels.copy()
    prediction[96:312, 96:312] = 0
    patchy = AuditTrials([prediction if is_truly_bare else labels], [prediction])
    wheel = measure_audited_wheel(patchy, patchy.draw_frames(0)[:16])
    assert assess_wheel(wheel)["mixing"].outcome is expected_outcome


def test_false_grits_on_bare_bond_fail_concentration():
    predictions = [generate_labels(seed) for seed in range(2)]
    bare = AuditTrials([np.zeros_like(labels) for labels in predictions], predictions, pixel_size_um=8)
    config = MeasurementConfig(surface="section", spec=Spec(grade="D126", concentration=100))
    wheel = measure_audited_wheel(bare, bare.draw_frames(0)[:16], config)
    assert wheel.density.value == 0
    assert assess_wheel(wheel)["concentration"].outcome is Outcome.NOT_CONSISTENT
    assert assess_wheel(wheel)["grade"].outcome is Outcome.TOO_FEW


def test_class_fractions_are_corrected_for_pull_outs_taken_as_grits():
    objects = generate_labels(0, side_length=384)
    true_names = ["pull-out" if index % 4 == 0 else "whole" for index in range(objects.max())]
    trials = AuditTrials([objects], [objects])
    predicted_map = build_class_map(objects, ["whole"] * len(true_names))[1]
    trials.images["0"] = replace(trials.images["0"], class_map=predicted_map)
    trials.true_outlines["0"] = OutlineIndex(*build_class_map(objects, true_names))
    wheel = measure_audited_wheel(trials, trials.draw_frames(0)[:24])
    fraction = wheel.audit.correct_class_fraction(Estimate(0), "pull-out")
    assert 0 < fraction.low < 0.25 < fraction.high < 0.5
    assert wheel.density.value == pytest.approx(0.75e6 * trials.model_figures["wheel"][0].value, rel=0.1)


def create_lot(miss_rates):
    """Return trials of wheels W0, W1, ..., each of two images in which the model misses this fraction of grits."""
    seeds = range(2 * len(miss_rates))
    predictions = [generate_labels(seed, miss_rate=miss_rates[seed // 2]) for seed in seeds]
    return AuditTrials([generate_labels(seed) for seed in seeds], predictions, [f"W{seed // 2}" for seed in seeds])


def test_lot_intervals_cover_wheel_on_which_model_fails():
    lot = create_lot([0.4, 0.05, 0.05, 0.05, 0.05])
    errors, margins = score_audits(lot, 50, frame_count=20, wheel="W0")
    assert (np.abs(errors) <= margins).mean() >= 0.93


def test_wheel_without_frames_has_variation_between_wheels_in_interval():
    margins = []
    for miss_rates in ([0.15] * 5, [0.0, 0.1, 0.2, 0.35, 0.5]):
        lot = create_lot(miss_rates)
        frames = [frame for frame in lot.draw_frames(0)[:80] if frame.image_name not in ("4", "5")]
        error, margin = lot.score_audit(frames, len(frames), "W2")[0, :2]
        assert abs(error) < margin
        margins.append(margin)
    assert margins[1] > 2 * margins[0]


def test_difference_between_wheels_uses_corrected_values():
    lot = create_lot([0.5, 0.0])
    wheel, reference = (measure_audited_wheel(lot, lot.draw_frames(0), wheel=name) for name in ("W0", "W1"))
    expected = lot.true_figures["W0"][1].value - lot.true_figures["W1"][1].value
    assert compute_differences(wheel, reference)["area_fraction"].value == pytest.approx(expected)
