import numpy as np
import pytest
from references.audit_trials import AuditTrials, create_trials, generate_labels
from scipy import stats

from dgwseg.auditing.frames import draw_stratified_order, tile_wheels


@pytest.mark.parametrize("miss_rate", [0, 1])
def test_frames_cover_each_specimen_pixel_once(miss_rate):
    labels = generate_labels(0, miss_rate=miss_rate, side_length=720)
    rows, columns = np.indices(labels.shape)
    labels[np.abs(rows - 0.5 * columns - 150) > 110] = -1
    coverage = np.zeros(labels.shape, int)
    for frame in AuditTrials([labels], [labels]).draw_frames(0):
        assert (labels[frame.box.slices] >= 0).any()
        coverage[frame.box.slices] += 1
    assert (coverage[labels >= 0] == 1).all()


def test_frames_hold_about_eight_grits():
    trials = create_trials()
    frames = trials.review_frames(trials.draw_frames(0)).frames
    counts = [frame.model.area_fractions.sum() for frame in frames]
    assert np.mean(counts) == pytest.approx(8, abs=0.5)
    assert np.std(counts) < 1.5


def test_frame_size_overrides_number_of_predictions():
    (frames,) = tile_wheels(list(create_trials(1, miss_rate=1).images.values()), frame_size=36)
    assert np.array([frame.box.shape for frame in frames]) == pytest.approx(36, abs=2)


def test_stratified_order_is_uniform_and_evenly_spread():
    rng = np.random.default_rng(0)
    orders = np.array([draw_stratified_order(11, rng) for _ in range(2200)])
    assert (np.sort(orders, axis=1) == np.arange(11)).all()
    for position in (0, 3, 10):
        assert stats.chisquare(np.bincount(orders[:, position])).pvalue > 0.001
    prefix = np.sort(draw_stratified_order(1000, rng)[:16])
    assert np.diff(prefix, append=prefix[0] + 1000).max() < 2 * 1000 / 16 + 2


def test_wheels_of_lot_take_turns():
    labels = [generate_labels(seed) for seed in range(3)]
    frames = AuditTrials(labels, labels, ["A", "B", "C"]).draw_frames(0)
    for frame_count in (6, 12):
        assert np.bincount([int(frame.image_name) for frame in frames[:frame_count]]).tolist() == [frame_count // 3] * 3
