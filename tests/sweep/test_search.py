from collections import Counter

import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution
from optuna.samplers import RandomSampler

from dgwseg.config.search import SearchConfig
from dgwseg.exceptions import InputError
from dgwseg.sweep.search import SearchStrategy, check_crash_count
from dgwseg.sweep.space import SearchSpace
from dgwseg.sweep.trial import Trial, rank_complete_trials

SPACE = SearchSpace({"lr": FloatDistribution(0.01, 0.2, step=0.01), "batch": CategoricalDistribution([2, 4, 8])})
EPOCH_COUNT = 12


def build_strategy(**settings):
    config = SearchConfig(**{"trials": 30, "finalists": 3} | settings)
    return SearchStrategy(space=SPACE, config=config, sampler_factory=lambda seed, _: RandomSampler(seed), seed=0)


def replay_search(get_curve, **settings):
    """Return the trials of a search in which trial `number` has the learning curve `get_curve(number)`."""
    strategy = build_strategy(**settings)
    trials = []
    while (job := strategy.select_next_job(trials)) is not None:
        if isinstance(job, Trial):
            trial = job
        else:
            trial = Trial(len(trials), job)
            trials.append(trial)
        trial.curve = get_curve(trial.number)[: strategy.scheduler.get_pause_epoch(trial)]
        trial.state = "paused" if len(trial.curve) < EPOCH_COUNT else "complete"
    return trials


def test_get_end_reason_names_the_limit_that_was_reached():
    trials = [
        Trial(0, {}, "complete", [0.4], val_iou=0.4, spans=[[0, 50]]),
        Trial(1, {}, "complete", [0.6], val_iou=0.6, spans=[[30, 40]]),
        Trial(2, {}, "complete", [0.5], val_iou=0.5, spans=[[900, 10], [1000, 10]]),
    ]
    assert "3 trials" in build_strategy(trials=3).get_end_reason(trials)
    assert "target" in build_strategy(target_iou=0.55).get_end_reason(trials)
    assert "minutes" in build_strategy(minutes=1.5).get_end_reason(trials)
    assert build_strategy(minutes=1.6, target_iou=0.7).get_end_reason(trials) is None


def test_search_promotes_a_slow_starter_to_the_win():
    def get_curve(number):
        return [0.68] * 3 + [0.9] * 9 if number == 20 else [0.7 - number / 60] * EPOCH_COUNT

    trials = replay_search(get_curve, early_stopping="promote")
    assert rank_complete_trials(trials)[0].number == 20
    assert Counter(len(trial.curve) for trial in trials) == {3: 26, 9: 1, 12: 3}


def test_halving_gives_later_epochs_only_to_the_best_of_all_trials():
    trials = replay_search(lambda number: [number / 50] * EPOCH_COUNT)
    assert [len(trial.curve) for trial in trials] == [3] * 25 + [5, 5, 12, 12, 12]


def test_halving_finishes_its_rungs_after_the_time_limit():
    trials = [Trial(number, {}, "paused", [number / 10] * 3, spans=[[60 * number, 60]]) for number in range(7)]
    trials[6].state = "complete"
    assert build_strategy(minutes=5, finalists=1).select_next_job(trials).number == 5


@pytest.mark.parametrize("trial_count, expected_numbers", [(1, [0]), (2, [1, 0]), (5, [4, 3, 2])])
def test_short_search_completes_its_finalists(trial_count, expected_numbers):
    trials = replay_search(lambda number: [number / 10] * EPOCH_COUNT, trials=trial_count)
    assert [trial.number for trial in rank_complete_trials(trials)] == expected_numbers


def test_check_crash_count_raises_for_crashes_but_not_for_divergence():
    check_crash_count([Trial(number, {}, "failed", note="diverged in epoch 1") for number in range(3)], 15)
    with pytest.raises(InputError, match="no memory"):
        check_crash_count([Trial(number, {}, "failed", note="no memory") for number in range(3)], 15)
