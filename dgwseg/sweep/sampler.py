"""Propose the next configuration with one of Optuna's samplers, and never the same configuration twice.

The sampler uses an in-memory study that is rebuilt from all trials for each proposal. It therefore learns from paused,
stopped and failed trials, sees ranks in place of numeric choices, and draws new values after a restart.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import optuna
from optuna.samplers import BaseSampler, GPSampler
from optuna.trial import TrialState, create_trial
from scipy.stats import norm, rankdata

from dgwseg.sweep.space import Params, SearchSpace, freeze_params
from dgwseg.sweep.trial import RankKey, Trial

optuna.logging.set_verbosity(optuna.logging.WARNING)

MAX_CANDIDATE_COUNT = 4096
MAX_PROPOSAL_ATTEMPTS = 20
FORECAST_PRIORS = {"length_scale": (0.8, 0.7), "signal": (1.0, 0.5), "noise": (0.25, 0.7)}
"""The median and the standard deviation of the logarithm of each log-normal prior, for standardized scores."""

type SamplerFactory = Callable[[int, list[Params]], BaseSampler]
"""Build a sampler from a seed and the encoded configurations that have not been tried."""
type RankKeyGetter = Callable[[Trial], RankKey]


class CandidateGPSampler(GPSampler):
    """Optuna's Gaussian process (Matérn 5/2, expected improvement), restricted to the points in `candidates`."""

    def __init__(self, candidates: list[Params], **options: Any) -> None:
        super().__init__(**options)
        self.candidates = candidates

    def _optimize_acqf(self, acqf: Any, best_params: Any) -> Any:
        placeholder_trials = [create_trial(value=0)] * len(self.candidates)
        normalized_points = acqf.search_space.get_normalized_params(placeholder_trials, self.candidates)
        return normalized_points[np.argmax(acqf.eval_acqf_no_grad(normalized_points))]


class ForecastGPSampler(CandidateGPSampler):
    """A Gaussian process for forecasts. Optuna's own prior expects less noise than these have, and so overfits them."""

    def __init__(self, candidates: list[Params], **options: Any) -> None:
        super().__init__(candidates, **options)
        self._log_prior = _compute_forecast_log_prior


def _compute_forecast_log_prior(regressor: Any) -> Any:
    """Return the log density of `FORECAST_PRIORS` at the kernel parameters of Optuna's `regressor`."""
    values = {
        "length_scale": regressor.inverse_squared_lengthscales.rsqrt(),
        "signal": regressor.kernel_scale.sqrt(),
        "noise": regressor.noise_var.sqrt(),
    }
    return sum(
        -0.5 * ((values[name] / median).log() / log_deviation).square().sum()
        for name, (median, log_deviation) in FORECAST_PRIORS.items()
    )


def build_sampler(
    sampler_class: type[BaseSampler],
    options: dict[str, Any],
    seed: int,
    candidates: list[Params],
    *,
    uses_forecasts: bool = False,
) -> BaseSampler:
    """Return an instance of `sampler_class`. Binding the first two arguments gives a `SamplerFactory`."""
    options = options | {"seed": (seed + options.get("seed", 0)) % 2**32}
    if sampler_class is GPSampler:
        return (ForecastGPSampler if uses_forecasts else CandidateGPSampler)(candidates, **options)
    return sampler_class(**options)


def propose_params(
    space: SearchSpace,
    trials: Sequence[Trial],
    sampler_factory: SamplerFactory | None,
    seed: int,
    get_rank_key: RankKeyGetter = Trial.get_rank_key,
) -> Params | None:
    """Return a configuration that has not been tried, or None if there is none.

    If `sampler_factory` is None, the configurations are proposed in grid order.
    """
    tried_params = {freeze_params(trial.params) for trial in trials}

    def is_untried(params: Params) -> bool:
        return freeze_params(params) not in tried_params

    if sampler_factory is None:
        return next(filter(is_untried, space.iter_grid()), None)
    rng = np.random.default_rng([seed, len(trials)])
    configurations: Iterator[Params]
    if space.distinct_count <= MAX_CANDIDATE_COUNT + len(tried_params):
        configurations = space.iter_grid()
    else:
        configurations = (space.sample_params(rng) for _ in range(MAX_CANDIDATE_COUNT))
    candidates = list(filter(is_untried, configurations))
    if not candidates:
        return None
    sampler = sampler_factory(int(rng.integers(2**31)), [space.encode(params) for params in candidates])
    study = _build_study(space, trials, sampler, get_rank_key)
    for _ in range(MAX_PROPOSAL_ATTEMPTS):
        proposal = study.ask(space.encoded_dimensions)
        params = space.decode(proposal.params)
        if is_untried(params):
            return params
        study.tell(proposal, state=TrialState.FAIL)
    return candidates[rng.integers(len(candidates))]


def compute_normal_scores(trials: Sequence[Trial], get_rank_key: RankKeyGetter = Trial.get_rank_key) -> list[float]:
    """Return the normal score of each trial's rank. Failed trials rank last.

    With raw scores, one outlier would compress the differences among all other trials.
    """
    if not trials:
        return []
    rank_keys = [(-np.inf, -np.inf) if trial.state == "failed" else get_rank_key(trial) for trial in trials]
    _, dense_ranks = np.unique(rank_keys, axis=0, return_inverse=True)
    return norm.ppf((rankdata(dense_ranks) - 0.5) / len(trials)).tolist()


def _build_study(
    space: SearchSpace, trials: Sequence[Trial], sampler: BaseSampler, get_rank_key: RankKeyGetter
) -> optuna.Study:
    study = optuna.create_study(direction="maximize", sampler=sampler)
    scored_trials = [trial for trial in trials if trial.curve or trial.state == "failed"]
    normal_scores = compute_normal_scores(scored_trials, get_rank_key)
    score_by_number = {trial.number: score for trial, score in zip(scored_trials, normal_scores, strict=True)}
    for trial in trials:
        study.add_trial(
            create_trial(
                state=TrialState.COMPLETE if trial.number in score_by_number else TrialState.RUNNING,
                value=score_by_number.get(trial.number),
                params=space.encode(trial.params),
                distributions=space.encoded_dimensions,
            )
        )
    return study
