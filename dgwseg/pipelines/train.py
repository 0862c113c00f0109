"""The train job: one run, or one for each fold, with its report and MLflow tracking."""

import json
import logging
import statistics
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgwseg.config.jobs.train import MISSING, TrainConfig
from dgwseg.config.training import SPARSE_LR_FRACTION
from dgwseg.data.inventory import InputInventory
from dgwseg.data.sample import Sample, compute_fingerprint
from dgwseg.data.splitting import Split
from dgwseg.exceptions import InputError, validate_setting
from dgwseg.migrations.recipes import has_full_sparse_lr, restore_recipe
from dgwseg.pipelines.splits import load_training_samples
from dgwseg.pipelines.train_classes import train_classes_on_points
from dgwseg.pipelines.training_data import DATA_OUTPUTS, TrainingData, load_training_data
from dgwseg.storage.files import copy_files, write_json, write_text
from dgwseg.storage.output_directory import OutputDirectory
from dgwseg.training.callbacks.base import Callback

if TYPE_CHECKING:
    from dgwseg.training.run import TrainingRun

log = logging.getLogger(__name__)

METRICS_FILE = "metrics.json"
"""The file that is written last, and so marks a run as finished."""
RESULT_FILES = ("model", "figures", "report.html", "history.csv", METRICS_FILE)
"""The outputs that are published together when a run ends."""
OUTPUTS = (*RESULT_FILES, *DATA_OUTPUTS, "folds", "config.yaml", "split.json", "checkpoint.pt")


def run_training(
    config: TrainConfig,
    samples: list[Sample] | None = None,
    *,
    report: bool = True,
    callbacks: Sequence[Callback] = (),
    inventory: InputInventory | None = None,
) -> dict[str, Any]:
    """Start or resume training in `config.out`, and return the content of metrics.json.

    `samples` replaces the data that `config` names, and `inventory` holds its records. Without `report`, a run gets
    neither a report nor an MLflow run.
    """
    validate_setting(config.out != MISSING, "out", config.out, "the path of the output directory")
    config = deepcopy(config)
    restore_recipe(config)
    if config.classify:
        inventory = inventory or InputInventory()
        samples = samples or load_training_samples(config, inventory)
        if metrics := train_classes_on_points(config, samples, inventory, report=report):
            return metrics
    data = load_training_data(config, samples, inventory)
    if config.folds:
        return _cross_validate(config, data, report=report, callbacks=callbacks)
    output_directory = Path(config.out)
    split = data.splits[output_directory]
    return train_on_split(config, split, output_directory, report=report, callbacks=callbacks, data=data)


def _cross_validate(
    config: TrainConfig, data: TrainingData, *, report: bool, callbacks: Sequence[Callback]
) -> dict[str, Any]:
    """Train on each fold, and return the scores' means and standard deviations. The first fold's model is kept."""
    from dgwseg.reporting.training import write_cross_validation_report

    output_directory = Path(config.out)
    config = _resolve_for_split(config, next(iter(data.splits.values())))  # so that all folds train equally long
    with OutputDirectory.open(output_directory, "dgwseg-train with folds", {"folds": config.folds}, OUTPUTS) as output:
        fold_metrics = [
            train_on_split(config, split, fold_directory, report=report, callbacks=callbacks)
            for fold_directory, split in data.splits.items()
        ]
        score_names = [
            name
            for name in fold_metrics[0]
            if name.startswith(("val_", "ranking_"))
            and name != "val_images"
            and all(name in fold for fold in fold_metrics)
        ]
        metrics: dict[str, Any] = {"status": "complete", "simulated": any(fold["simulated"] for fold in fold_metrics)}
        for name in score_names:
            scores = [fold[name] for fold in fold_metrics]
            metrics[name] = statistics.mean(scores)
            metrics[f"{name}_sd"] = statistics.stdev(scores)
        metrics["folds"] = fold_metrics
        if not (output_directory / METRICS_FILE).exists():
            data.write_record(output_directory)
            with output.publish(RESULT_FILES) as staging_directory:
                copy_files(output_directory / "folds" / "1" / "model", staging_directory / "model")
                write_text(staging_directory / "config.yaml", config.to_yaml())
                write_cross_validation_report(staging_directory, output_directory.resolve().name, metrics, score_names)
                write_json(staging_directory / METRICS_FILE, metrics)
    return metrics


def train_on_split(
    config: TrainConfig,
    split: Split,
    output_directory: Path,
    *,
    report: bool,
    callbacks: Sequence[Callback] = (),
    data: TrainingData | None = None,
) -> dict[str, Any]:
    """Start or resume one run in `output_directory`, and return its metrics. The record of `data` goes there too."""
    from dgwseg.training.run import CHECKPOINT_FILENAME, TrainingRun, get_resume_settings

    config = _resolve_for_split(config, split)
    run = TrainingRun(config.to_recipe(), split)
    resume_settings = get_resume_settings(run.recipe, split)
    with OutputDirectory.open(output_directory, "dgwseg-train", resume_settings, OUTPUTS) as output:
        if (output_directory / METRICS_FILE).exists():
            log.info("%s is already finished, and stays as it is.", output_directory)
        else:
            output.require_replaceable(RESULT_FILES)
            run.resume(output_directory)
            if data:
                data.write_record(output_directory)
            if report:
                _train_with_tracking(run, config, output, callbacks)
            else:
                with output.publish(RESULT_FILES) as staging_directory:
                    result = run.fit_and_finalize(output_directory, callbacks, staging_directory)
                    write_json(staging_directory / METRICS_FILE, result.metrics)
        (output_directory / CHECKPOINT_FILENAME).unlink(missing_ok=True)
        metrics = json.loads((output_directory / METRICS_FILE).read_bytes())
    if metrics["status"] == "diverged":
        model_note = f" The model of epoch {metrics['best_epoch']} is kept." if metrics["best_epoch"] else ""
        raise InputError(
            f"Training diverged in epoch {metrics['epochs_run'] + 1}.{model_note} Try a lower learning rate, such as "
            f"lr={run.trainer.lr / 10:g}, with another out=."
        )
    return metrics


def _resolve_for_split(config: TrainConfig, split: Split) -> TrainConfig:
    """Return `config` with its defaults resolved. Sparse labels have their own `epochs` and `lr`."""
    if not any(sample.coverage.is_sparse for sample in split.train):
        return config.resolve()
    grit_count = sum(int(sample.labels.max()) for sample in split.train)
    resolved = config.resolve(config.compute_sparse_epochs(grit_count))
    if config.lr is None and config.initial_model and not has_full_sparse_lr(Path(config.out)):
        resolved.lr = config.optimizer.default_lr * SPARSE_LR_FRACTION
    return resolved


def _train_with_tracking(
    run: TrainingRun, config: TrainConfig, output: OutputDirectory, callbacks: Sequence[Callback]
) -> None:
    """Complete `run`, publish its results with a report, and log them to MLflow if `config.tracking` is enabled."""
    from dgwseg.reporting.training import write_training_report
    from dgwseg.tracking import Tracker

    output_directory = output.path
    run_name = output_directory.resolve().name
    split = run.split
    simulated_suffix = " (simulated wheels)" if split.simulated else ""
    log.info("Training on %d images and validating on %d%s.", len(split.train), len(split.val), simulated_suffix)
    log.info("Device: %s. Results: %s", run.trainer.device_config, output_directory)
    write_text(output_directory / "config.yaml", config.to_yaml())

    run_id_path = output_directory / ".mlflow-run"
    existing_run_id = run_id_path.read_text() if run_id_path.exists() else None
    tracker = Tracker(config.tracking, run_name + simulated_suffix, existing_run_id, partial(write_text, run_id_path))
    tracker.log_params(config.get_effective_settings())
    tracker.log_dataset(split, config.data.images)
    tracker.set_tags(
        {
            "simulated": split.simulated,
            "data_fingerprint": compute_fingerprint([*split.train, *split.val]),
            "compute": run.trainer.device_config,
        }
    )
    tracker.watch_resources(run.system_metrics)
    with tracker.close_on_error(), output.publish(RESULT_FILES) as staging_directory:
        result = run.fit_and_finalize(output_directory, [tracker, *callbacks], staging_directory)
        figure_paths = write_training_report(staging_directory, run_name, result, config.to_yaml())
        write_json(staging_directory / METRICS_FILE, result.metrics)
    artifact_paths: list[Path | str] = [*figure_paths, "report.html", "config.yaml", "split.json"]
    tracker.log_files(*(output_directory / path for path in artifact_paths))
    if result.model:
        tracker.log_scores(result.model.card.scores)
        tracker.log_model(output_directory / "model")
    tracker.close("FAILED" if result.status == "diverged" else "FINISHED")
