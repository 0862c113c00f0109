"""A sweep's report and its figures."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
import optuna
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from optuna.visualization.matplotlib import plot_parallel_coordinate, plot_param_importances

from dgwseg.config.search import SearchConfig
from dgwseg.reporting.advice import describe_scores
from dgwseg.reporting.page import create_figure, encode_figure_uri, write_page

if TYPE_CHECKING:
    from dgwseg.sweep.finalists import Finalist
    from dgwseg.sweep.model_selection import ModelSelection
    from dgwseg.sweep.space import SearchSpace
    from dgwseg.sweep.trial import Trial

STATE_COLORS = {"complete": "tab:blue", "stopped": "tab:orange", "failed": "tab:red", "paused": "tab:grey"}
MIN_TRIALS_FOR_IMPORTANCES = 4


@dataclass(frozen=True, kw_only=True)
class OptimizerSummary:
    """A group of the paper's Table 4, with its best trial as in its Table 5."""

    name: str
    trials: list[Trial]
    on_target_fraction: float | None
    """The fraction of the trials that reached `search.target_iou`, if that is set."""
    best_trial: Trial | None


def write_sweep_report(
    output_directory: Path,
    *,
    sweep_name: str,
    space: SearchSpace,
    search_config: SearchConfig,
    trials: Sequence[Trial],
    elapsed_seconds: Mapping[int, float],
    finalists: Sequence[Finalist],
    end_reason: str,
    selection: ModelSelection,
    default_params: Mapping[str, Any] | None,
    simulated: bool,
) -> None:
    """Write report.html. `elapsed_seconds` has the sweep's running time at the end of each scored trial, by number."""
    scored_trials = [trial for trial in trials if trial.curve]
    figures = {
        "Progress": _plot_progress(scored_trials, elapsed_seconds, search_config.metric),
        **_plot_optuna_figures(scored_trials, space),
    }
    optimizer_summaries = []
    if "optimizer" in space.dimensions:
        optimizer_summaries = _summarize_optimizers(trials, search_config.target_iou)
    write_page(
        output_directory / "report.html",
        "sweep.html",
        sweep_name=sweep_name,
        trials=trials,
        finalists=finalists,
        optimizer_summaries=optimizer_summaries,
        space=space.describe(),
        metric_name=search_config.metric,
        end_reason=end_reason,
        selection=selection,
        default_params=default_params,
        model_scores=describe_scores(selection.scores),
        has_reruns=any(finalist.reruns for finalist in finalists),
        simulated=simulated,
        epochs_run=sum(len(trial.curve) for trial in trials),
        epochs_saved=sum(trial.epochs - len(trial.curve) for trial in trials if trial.state == "stopped"),
        figures={title: encode_figure_uri(figure) for title, figure in figures.items()},
    )


def _summarize_optimizers(trials: Sequence[Trial], target_iou: float | None) -> list[OptimizerSummary]:
    summaries = []
    for name in sorted({trial.params["optimizer"] for trial in trials}):
        group = [trial for trial in trials if trial.params["optimizer"] == name]
        on_target_fraction = None
        if target_iou:
            on_target_fraction = sum((trial.val_iou or 0) >= target_iou for trial in group) / len(group)
        complete_trials = [trial for trial in group if trial.state == "complete"]
        best_trial = max(complete_trials, key=lambda trial: trial.get_rank_key(), default=None)
        summaries.append(
            OptimizerSummary(name=name, trials=group, on_target_fraction=on_target_fraction, best_trial=best_trial)
        )
    return summaries


def _plot_optuna_figures(trials: Sequence[Trial], space: SearchSpace) -> dict[str, Figure]:
    """Return the parallel coordinates and, given enough distinct results, the importances, by title."""
    matplotlib.use("agg")  # Optuna plots through pyplot, whose default backend needs a display
    study = optuna.create_study(direction="maximize")
    study.add_trials(
        optuna.create_trial(params=trial.params, distributions=space.dimensions, value=trial.score) for trial in trials
    )
    plot_functions: dict[str, Any] = {"Configurations": plot_parallel_coordinate}
    if len(trials) >= MIN_TRIALS_FOR_IMPORTANCES and len({trial.score for trial in trials}) > 1:
        plot_functions["Importance of each setting"] = plot_param_importances
    with warnings.catch_warnings(action="ignore"), matplotlib.rc_context({"figure.figsize": (11, 4)}):
        return {title: plot(study, target_name="Score").figure for title, plot in plot_functions.items()}


def _plot_progress(trials: Sequence[Trial], elapsed_seconds: Mapping[int, float], metric_name: str) -> Figure:
    figure = create_figure(11, 3.8)
    time_axes, epoch_axes = figure.subplots(1, 2, sharey=True)

    minutes = np.array([elapsed_seconds[trial.number] for trial in trials]) / 60
    scores = np.array([trial.score for trial in trials])
    order = np.argsort(minutes)
    time_axes.step(minutes[order], np.maximum.accumulate(scores[order]), where="post", color="black", label="best")
    for state, color in STATE_COLORS.items():
        if indices := [index for index, trial in enumerate(trials) if trial.state == state]:
            time_axes.scatter(minutes[indices], scores[indices], color=color, s=18, label=state)
    time_axes.set(title="Best score over time", xlabel="Minutes", ylabel=metric_name)
    time_axes.legend()

    for trial in trials:
        epoch_axes.plot(
            range(1, len(trial.curve) + 1),
            trial.curve,
            color=STATE_COLORS[trial.state],
            alpha=0.6,
            linewidth=1,
            marker="." if trial.state == "complete" else "x",
            markevery=[-1],
        )
    epoch_axes.set(title="Curves, with × where a trial was stopped", xlabel="Epoch")
    epoch_axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure
