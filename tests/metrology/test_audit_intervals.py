import numpy as np
import pytest
from scipy import stats

from dgwseg.metrology.audit_intervals import MIN_FRAME_COUNT, AuditProgress, compute_boundary


@pytest.mark.parametrize("planned_count", [8, 16, 40])
def test_random_walk_crosses_boundary_in_about_5_percent_of_paths(planned_count):
    counts = np.arange(1, 16 * planned_count)
    sums = np.random.default_rng(0).standard_normal((6000, len(counts))).cumsum(axis=1)
    statistics = (np.abs(sums) / np.sqrt(counts))[:, MIN_FRAME_COUNT - 1 :]
    boundary = compute_boundary(counts[MIN_FRAME_COUNT - 1 :], planned_count)
    assert 0.025 < (statistics > boundary).any(axis=1).mean() < 0.055
    assert (statistics > 1.96).any(axis=1).mean() > 0.25


def test_critical_value_has_tail_probability_of_boundary():
    progress = AuditProgress(reviewed_count=16, planned_count=16, population_count=100)
    assert stats.t.sf(progress.compute_critical_value(15), 15) == pytest.approx(stats.norm.sf(2.45))


def test_critical_value_is_finite_long_before_planned_count():
    progress = AuditProgress(reviewed_count=8, planned_count=4000, population_count=10_000)
    assert 50 < progress.compute_critical_value(7) < np.inf


@pytest.mark.parametrize("margin_ratio", [0.9, 0.7, 0.4])
def test_additional_frames_give_requested_margin(margin_ratio):
    def compute_margin(count):
        progress = AuditProgress(reviewed_count=count, planned_count=16, population_count=200)
        return progress.compute_critical_value(count - 1) * np.sqrt(1 / count - 1 / 200)

    progress = AuditProgress(reviewed_count=16, planned_count=16, population_count=200)
    additional_count = progress.count_additional_frames(margin_ratio)
    assert compute_margin(16 + additional_count) / compute_margin(16) == pytest.approx(margin_ratio, rel=0.04)
