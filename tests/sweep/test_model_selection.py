"""The end of a sweep, on recorded trials and model cards."""

import pytest

from dgwseg.config.jobs import TrainConfig
from dgwseg.config.network import NetworkConfig
from dgwseg.models.card import ModelCard, write_model_card
from dgwseg.sweep.finalists import Finalist, estimate_seed_noise
from dgwseg.sweep.local_plan import create_local_plan
from dgwseg.sweep.model_selection import select_model
from dgwseg.sweep.trial import Trial


def build_finalist(*scores):
    """Return a finalist with one run for each score. A score of None is a run that failed."""
    runs = [Trial(1, {"lr": 0.2}, "complete", [score]) if score else Trial(1, {}, "failed") for score in scores]
    return Finalist(trial=runs[0], reruns=runs[1:])


def select_with_scores(output_directory, finalist, winner_score, default_score):
    """Select among models with these scores. A score of None is a training run that diverged."""
    score_by_name = {"trial-1": winner_score, "default": default_score}

    def train_candidates(candidates):
        errors = {}
        for candidate in candidates:
            score = score_by_name[candidate.directory.name]
            if score is None:
                errors[candidate.directory] = "Training diverged"
            else:
                write_model_card(candidate.model_directory, ModelCard(NetworkConfig(), scores={"val_score": score}))
        return errors

    return select_model(create_local_plan(TrainConfig(out=str(output_directory))), [finalist], train_candidates)


@pytest.mark.parametrize(
    "winner_score, default_score, expected_name, expected_metrics",
    [
        (0.75, 0.5, "trial 1", {"gain_over_default": 0.25}),
        (0.5, 0.75, "the default settings", {"gain_over_default": 0}),
        (0, 0, "trial 1", {"gain_over_default": 0}),
        (None, 0.5, "the default settings", {}),
    ],
)
def test_select_model_keeps_the_better_model(winner_score, default_score, expected_name, expected_metrics, tmp_path):
    selection = select_with_scores(tmp_path, build_finalist(0.6), winner_score, default_score)
    assert selection.candidate.name == expected_name
    assert selection.scores == {"val_score": max(winner_score or 0, default_score)}
    assert selection.gain_metrics == expected_metrics


def test_seed_noise_is_reported_only_if_measured(tmp_path):
    assert "not measured" in select_with_scores(tmp_path, build_finalist(0.6), 0.75, 0.5).describe_gain()
    assert estimate_seed_noise([build_finalist(0.6, None)]) is None
    # For two seeds that differ by 0.02, that is the standard deviation of a difference.
    selection = select_with_scores(tmp_path, build_finalist(0.6, 0.62, None), 0.75, 0.5)
    assert selection.gain_metrics["seed_noise"] == pytest.approx(0.04)


def test_seed_noise_excludes_the_difficulty_of_each_fold():
    finalists = [build_finalist(0.81, 0.5, 0.29), build_finalist(0.8, 0.5, 0.3)]
    assert estimate_seed_noise(finalists, has_folds=True) == pytest.approx(2 * 0.01)
    assert estimate_seed_noise(finalists[:1], has_folds=True) is None
