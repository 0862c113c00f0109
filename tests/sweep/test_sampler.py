import math

import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution
from optuna.samplers import RandomSampler, TPESampler

from dgwseg.sweep.sampler import CandidateGPSampler, ForecastGPSampler, compute_normal_scores, propose_params
from dgwseg.sweep.space import SearchSpace, freeze_params
from dgwseg.sweep.trial import Trial

DISCRETE_SPACE = SearchSpace(
    {"batch": CategoricalDistribution([8, 2, 4]), "name": CategoricalDistribution(["a", "b", "c"])}
)
CONTINUOUS_SPACE = SearchSpace(
    {"lr": FloatDistribution(1e-5, 1e-1, log=True), "batch": CategoricalDistribution([2, 4, 8])}
)
SAMPLER_FACTORIES = {
    "gp": lambda seed, candidates: CandidateGPSampler(candidates, seed=seed, n_startup_trials=4),
    "forecast": lambda seed, candidates: ForecastGPSampler(candidates, seed=seed, n_startup_trials=4),
    "tpe": lambda seed, candidates: TPESampler(seed=seed, n_startup_trials=4),
    "random": lambda seed, candidates: RandomSampler(seed),
    "grid": None,
}


def run_search(space, sampler_factory, objective, max_trial_count):
    trials = []
    while len(trials) < max_trial_count and (params := propose_params(space, trials, sampler_factory, seed=0)):
        trials.append(Trial(len(trials), params, "complete", [objective(params)]))
    return trials


@pytest.mark.parametrize("sampler_name", SAMPLER_FACTORIES)
def test_propose_params_exhausts_the_space_without_repeats(sampler_name):
    trials = run_search(DISCRETE_SPACE, SAMPLER_FACTORIES[sampler_name], lambda params: params["batch"] / 10, 50)
    assert len(trials) == len({freeze_params(trial.params) for trial in trials}) == 9


def test_gaussian_process_converges_on_the_optimum():
    def objective(params):
        return -abs(math.log10(params["lr"] / 2e-3))

    trials = run_search(CONTINUOUS_SPACE, SAMPLER_FACTORIES["gp"], objective, 14)
    assert sorted(trial.score for trial in trials)[-4] > -0.2  # a random search does as well in 4% of runs


def test_encode_orders_numeric_choices():
    assert [DISCRETE_SPACE.encode({"batch": batch})["batch"] for batch in (2, 4, 8)] == [0, 1, 2]


def test_normal_scores_include_stopped_and_failed_trials():
    trials = [
        Trial(0, {}, "complete", [0.5, 0.8]),
        Trial(1, {}, "complete", [0.1, 0.3]),
        Trial(2, {}, "stopped", [0.4]),
        Trial(3, {}, "failed"),
    ]
    scores = compute_normal_scores(trials)
    assert scores[0] > scores[2] > scores[1] > scores[3]


def test_normal_scores_break_ties_by_iou():
    trials = [Trial(0, {}, "complete", [0, 0], val_iou=0.16), Trial(1, {}, "complete", [0, 0], val_iou=0.66)]
    scores = compute_normal_scores(trials)
    assert scores[1] > scores[0]
