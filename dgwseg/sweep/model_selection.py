"""The end of a sweep: train its winner and the default settings at full length, and select the better model."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dgwseg.config.jobs import TrainConfig
from dgwseg.exceptions import InputError
from dgwseg.inference.evaluation import get_ranking_score
from dgwseg.models.card import read_model_card
from dgwseg.sweep.finalists import Finalist, estimate_seed_noise
from dgwseg.sweep.plan import SweepPlan
from dgwseg.sweep.space import Params
from dgwseg.sweep.trial import Trial

log = logging.getLogger(__name__)

type TrainingErrors = dict[Path, str]
"""The error message of each candidate that could not be trained, by its directory."""


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A configuration that is trained at full length."""

    name: str
    params: Params
    config: TrainConfig
    directory: Path
    draft_directory: Path | None
    """The weights of its trial, if that trial already ran at full length."""

    @property
    def model_directory(self) -> Path:
        return self.directory / "model"


@dataclass(frozen=True, kw_only=True)
class ModelSelection:
    """The model that a sweep publishes, and how it compares with the default settings."""

    candidate: Candidate
    command: str
    """The command that trains this model again."""
    scores: dict[str, float]
    """The validation scores of the finalized model."""
    gain: float | None
    """The winner's score minus the default's. None unless both have a finalized model."""
    seed_noise: float | None
    """The difference in score between two seeds that is exceeded with a probability of 5%. None without reruns."""
    has_folds: bool = False
    """Whether each rerun validated on another fold of the images."""

    @property
    def gain_metrics(self) -> dict[str, float]:
        """`gain` and `seed_noise`, under their keys in metrics.json."""
        metrics = {}
        if self.gain is not None:
            metrics["gain_over_default"] = max(self.gain, 0)
        if self.seed_noise is not None:
            metrics["seed_noise"] = self.seed_noise
        return metrics

    def describe_gain(self) -> str:
        if self.gain is None:
            return "The winner was not compared with the default settings at full length."
        if self.gain <= 0:
            return "The search gained nothing over the default settings."
        if self.seed_noise is None:
            return (
                f"The winner scored {self.gain:.3f} above the default settings on one seed. "
                "Seed noise was not measured, so this may be chance."
            )
        noise = f"{self.seed_noise:.3f}"
        if self.gain <= self.seed_noise:
            return f"The search gained nothing beyond seed noise: {self.gain:.3f} in score, against {noise}."
        return f"The search gained {self.gain:.3f} in score over the default settings. Seed noise is {noise}."


def select_model(
    plan: SweepPlan,
    finalists: Sequence[Finalist],
    train_candidates: Callable[[list[Candidate]], TrainingErrors],
    has_folds: bool = False,
) -> ModelSelection:
    """Return the better of the winner and the default settings, by the validation scores of their finalized models.

    `train_candidates` is called once, and writes each candidate's model to its `model_directory`. `has_folds` is
    whether the finalists' reruns had validation images of their own.
    """
    winner = _build_trial_candidate(plan, finalists[0].trial)
    default = _build_default_candidate(plan, finalists)
    if default is None:
        candidates = [winner]
    elif default.directory == winner.directory:
        candidates = [default]
    else:
        candidates = [winner, default]
    errors = train_candidates(candidates)
    if message := errors.get((default or winner).directory):
        raise InputError(message)
    if winner.directory in errors:  # settings that suit a short run can diverge in a long one
        log.warning("The winner could not be trained at full length: %s", errors[winner.directory])
    trained_candidates = [candidate for candidate in candidates if candidate.directory not in errors]
    card_scores = {
        candidate.directory: read_model_card(candidate.model_directory).scores for candidate in trained_candidates
    }
    ranking_scores = {directory: get_ranking_score(scores) for directory, scores in card_scores.items()}
    # On a tie, max returns the winner, which ranked higher among the trials.
    selected = max(trained_candidates, key=lambda candidate: ranking_scores[candidate.directory])
    gain = None
    if default and not errors:
        gain = ranking_scores[winner.directory] - ranking_scores[default.directory]
    return ModelSelection(
        candidate=selected,
        command=plan.composer.build_command(selected.params),
        scores=card_scores[selected.directory],
        gain=gain,
        seed_noise=estimate_seed_noise(finalists, has_folds),
        has_folds=has_folds,
    )


def _build_default_candidate(plan: SweepPlan, finalists: Sequence[Finalist]) -> Candidate | None:
    search_config = plan.base_config.search
    if not search_config.from_defaults:
        return None
    for finalist in finalists:
        if finalist.trial.params == plan.initial_params and not search_config.start:
            candidate = _build_trial_candidate(plan, finalist.trial)
            return replace(candidate, name=f"{candidate.name} (the default settings)")
    return Candidate(
        name="the default settings",
        params={},
        config=plan.build_full_length_config({}),
        directory=plan.output_directory / "final" / "default",
        draft_directory=None,
    )


def _build_trial_candidate(plan: SweepPlan, trial: Trial) -> Candidate:
    return Candidate(
        name=f"trial {trial.number}",
        params=trial.params,
        config=plan.build_full_length_config(trial.params),
        directory=plan.output_directory / "final" / f"trial-{trial.number}",
        draft_directory=None if plan.trial_overrides else plan.get_draft_directory(trial.number),
    )
