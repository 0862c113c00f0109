from collections import Counter

import pytest

from dgwseg.config.search import SearchConfig
from dgwseg.sweep.forecast import forecast_score
from dgwseg.sweep.schedulers import build_scheduler, rank_paused_trials
from dgwseg.sweep.trial import Trial


@pytest.mark.parametrize(
    "settings, expected_epochs",
    [
        ({}, [3, 5, 9, 15]),
        ({"early_stopping": "promote"}, [3, 9]),
        ({"early_stopping": "paper", "max_resource": 16, "eta": 2, "s": 3}, [2, 4, 8]),
        ({"early_stopping": "none"}, []),
    ],
)
def test_rung_epochs_follow_from_r_eta_and_s(settings, expected_epochs):
    assert build_scheduler(SearchConfig(**settings)).get_rung_epochs(5) == expected_epochs


def test_hyperband_round_has_the_published_bracket_sizes():
    scheduler = build_scheduler(SearchConfig(early_stopping="hyperband"))
    bracket_sizes = Counter(tuple(scheduler.get_rung_epochs(number)) for number in range(49))
    assert bracket_sizes == {(1, 3, 9): 27, (3, 9): 12, (9,): 6, (): 4}


@pytest.mark.parametrize(
    "curve, expected",
    [([0, 0, 0.65], False), ([0, 0, 0.59], True), ([0.6, 0, 0], False), ([0, 0], False), ([0, 0, 0, 0], False)],
)
def test_should_stop_follows_the_papers_rule(curve, expected):
    """Six trials reach epoch 3, so the threshold is the third best score at that epoch."""
    trials = [Trial(number, {}, "complete", [0, 0, score]) for number, score in enumerate([0.8, 0.7, 0.6, 0.2, 0.1])]
    scheduler = build_scheduler(SearchConfig(early_stopping="paper"))
    assert scheduler.should_stop(Trial(5, {}, curve=curve), trials) == expected


def test_hyperband_compares_trials_within_their_bracket():
    scheduler = build_scheduler(SearchConfig(early_stopping="hyperband"))
    first_bracket = [Trial(number, {}, "complete", [0.9] * 3) for number in range(5)]
    assert scheduler.should_stop(Trial(26, {}, curve=[0.1] * 3), first_bracket)
    assert not scheduler.should_stop(Trial(27, {}, curve=[0.1] * 3), first_bracket)


def test_promotion_breaks_ties_by_iou_at_the_rung():
    trials = [
        Trial(number, {}, "paused", [0, 0, 0], val_iou=number / 20, iou_curve=[0, 0, number / 20])
        for number in range(12)
    ]
    for trial in trials[:3]:  # their epochs after the rung must not affect the ranking at the rung
        trial.state = "complete"
        trial.curve += [0.8] * 9
        trial.iou_curve += [0.9] * 9
        trial.val_iou = 0.9
    scheduler = build_scheduler(SearchConfig(early_stopping="promote"))
    assert scheduler.select_trial_to_resume(trials, all_trials_started=False).number == 11
    assert [trial.number for trial in rank_paused_trials(scheduler, trials)] == list(range(11, 2, -1))


def test_forecast_is_exact_for_an_exponentially_decaying_error():
    curve = [1 - 0.5 * 0.8**epoch for epoch in range(6)]
    assert forecast_score(curve[:3]) == pytest.approx(curve[5])


def test_halving_waits_for_the_rung_and_prefers_a_rising_curve():
    scheduler = build_scheduler(SearchConfig())
    trials = [
        Trial(0, {}, "paused", [0.8, 0.8, 0.8]),
        Trial(1, {}, "paused", [0.5, 0.65, 0.75]),
        Trial(2, {}, "running", [0.1]),
    ]
    assert scheduler.select_trial_to_resume(trials, all_trials_started=True) is None
    trials[2].state = "failed"
    assert scheduler.select_trial_to_resume(trials, all_trials_started=False) is None
    assert scheduler.select_trial_to_resume(trials, all_trials_started=True).number == 1
