"""A finished sweep's result, and its description for MLflow."""

from collections.abc import Sequence
from dataclasses import dataclass

from dgwseg.sweep.finalists import Finalist
from dgwseg.sweep.model_selection import ModelSelection
from dgwseg.sweep.plan import SweepPlan
from dgwseg.sweep.trial import Trial


@dataclass(frozen=True, kw_only=True)
class SweepResult:
    winner: Finalist
    """The finalist with the best mean score during the search."""
    end_reason: str
    selection: ModelSelection
    """The published model, which is the winner's or that of the default settings."""
    simulated: bool


def describe_sweep(plan: SweepPlan, trials: Sequence[Trial], result: SweepResult, model_scores: str) -> str:
    """Return Markdown that names the winner, its settings and the gain. `model_scores` describes the kept model."""
    winner = result.winner
    settings = ", ".join(f"`{key}={value}`" for key, value in winner.trial.params.items())
    qualifier = " on simulated wheels" if result.simulated else ""
    paragraphs = [
        f"**Trial {winner.trial.number} won** with {settings}. {result.selection.describe_gain()}",
        f"The model of this run comes from {result.selection.candidate.name}. Validation{qualifier}: {model_scores}.",
        f"The child runs are the sweep's {len(trials)} trials and its finalists' reruns. They are ranked by `score`, "
        f"which is their best `{plan.base_config.search.metric}`. The sweep ended because {result.end_reason}.",
        f"To train this model again: `{result.selection.command}`",  # a code block would widen the page
    ]
    return "\n\n".join(paragraphs)
