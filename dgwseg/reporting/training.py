"""The report and the figures of a training run, and the report of a cross-validation."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from dgwseg.imaging.arrays import RGBImage
from dgwseg.reporting.advice import build_advice
from dgwseg.reporting.class_scores import build_class_section
from dgwseg.reporting.page import create_figure, encode_data_uri, encode_figure_png, write_page
from dgwseg.reporting.panels import OUTCOME_COLORS, PANEL_GAP_PX, build_galleries, render_panel, select_best_and_worst
from dgwseg.storage.files import atomic_write
from dgwseg.training.callbacks.base import EpochMetrics, SystemMetrics

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from dgwseg.training.run import TrainingResult

VALIDATION_PLOT_TITLE = "Validation scores"
CURVE_LABELS = {
    "Loss": {"train_loss": "training", "val_loss": "validation"},
    VALIDATION_PLOT_TITLE: {"val_iou": "IoU", "val_f1": "F1"},
    "Learning rate": {"lr": "at the epoch's end"},
}
"""By the title of each plot, the legend label of each of its columns of history.csv."""
SYSTEM_METRIC_TITLES = {
    "cpu_utilization_percentage": "Processor, %",
    "system_memory_usage_megabytes": "Memory, MB",
    "gpu_0_utilization_percentage": "GPU, %",
    "gpu_0_memory_usage_megabytes": "GPU memory, MB",
    "gpu_0_power_usage_watts": "GPU power, W",
}
GALLERY_IMAGE_COUNT = 4


def write_training_report(
    output_directory: Path, run_name: str, result: TrainingResult, config_yaml: str
) -> list[Path]:
    """Write report.html and figures/, and return the figures' paths relative to `output_directory`."""
    figure_pngs = {name: encode_figure_png(figure) for name, figure in _plot_figures(result).items()}
    evaluations = result.model.images if result.model else []
    panel_pngs = {
        name: _encode_stacked_panels([render_panel(evaluation) for evaluation in group])
        for name, group in select_best_and_worst(evaluations, GALLERY_IMAGE_COUNT).items()
    }
    figure_paths = []
    for name, png in (figure_pngs | panel_pngs).items():
        figure_path = Path("figures", f"{name}.png")
        with atomic_write(output_directory / figure_path) as temporary_path:
            temporary_path.write_bytes(png)
        figure_paths.append(figure_path)
    write_page(
        output_directory / "report.html",
        "training.html",
        run_name=run_name,
        metrics=result.metrics,
        figures={name: encode_data_uri(png) for name, png in figure_pngs.items()},
        galleries=build_galleries(evaluations, GALLERY_IMAGE_COUNT),
        outcome_colors=OUTCOME_COLORS,
        advice=build_advice(result.metrics, result.model.card) if result.model else [],
        class_section=build_class_section(result.model.class_validation if result.model else {}),
        config_yaml=config_yaml,
    )
    return figure_paths


def write_cross_validation_report(
    output_directory: Path, run_name: str, metrics: Mapping[str, Any], score_names: Sequence[str]
) -> None:
    """Write report.html, with each score's mean, its standard deviation and its value in each of `metrics["folds"]`."""
    write_page(
        output_directory / "report.html", "folds.html", run_name=run_name, metrics=metrics, score_names=score_names
    )


def _plot_figures(result: TrainingResult) -> dict[str, Figure]:
    """Return the figures for which `result` has data, by file stem."""
    figures = {}
    if result.history:
        has_background = not all(sample.coverage.is_sparse for sample in result.split.val)
        figures["curves"] = _plot_learning_curves(result.history, result.best_epoch, has_background)
    if result.system_metrics:
        figures["resources"] = _plot_system_metrics(result.system_metrics)
    if result.split.simulated:
        for figure in figures.values():
            figure.suptitle("On simulated wheels", fontsize="medium")
    return figures


def _encode_stacked_panels(panels: Sequence[RGBImage]) -> bytes:
    """Return a PNG of the panels, one below the other on a white background."""
    width = max(panel.shape[1] for panel in panels)
    padded_panels = [
        np.pad(panel, ((0, PANEL_GAP_PX), (0, width - panel.shape[1]), (0, 0)), constant_values=255) for panel in panels
    ]
    buffer = BytesIO()
    Image.fromarray(np.vstack(padded_panels)).save(buffer, "PNG")
    return buffer.getvalue()


def _plot_learning_curves(history: Sequence[EpochMetrics], best_epoch: int | None, has_background: bool) -> Figure:
    from matplotlib.ticker import MaxNLocator

    titles = [title for title in CURVE_LABELS if has_background or title != VALIDATION_PLOT_TITLE]
    figure = create_figure(11, 3.3)
    epochs = [metrics["epoch"] for metrics in history]
    for axes, title in zip(figure.subplots(1, len(titles)), titles, strict=True):
        for key, label in CURVE_LABELS[title].items():
            axes.plot(epochs, [metrics[key] for metrics in history], marker=".", label=label)
        axes.axvline(best_epoch, color="grey", linestyle=":", label="epoch kept")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set(title=title, xlabel="Epoch")
        axes.legend()
    return figure


def _plot_system_metrics(records: Sequence[SystemMetrics]) -> Figure:
    keys = [key for key in SYSTEM_METRIC_TITLES if any(key in record for record in records)]
    figure = create_figure(11, 2.6)
    minutes = [record["seconds"] / 60 for record in records]
    for axes, key in zip(figure.subplots(1, len(keys)), keys, strict=True):
        values = [record.get(key, np.nan) for record in records]
        axes.plot(minutes, values, marker="." if len(values) < 30 else None)
        upper_limit = 105 if "percentage" in key else 1.1 * np.nanmax(values) + 1
        axes.set(title=SYSTEM_METRIC_TITLES[key], xlabel="Minutes", ylim=(0, upper_limit))
    return figure
