"""Training while the user labels. It runs in a child process, and reports through the project's status file."""

import logging
import os
import shutil
import time
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import psutil

from dgwseg.config.data import DataSource
from dgwseg.config.jobs import TrainConfig
from dgwseg.data.dataset import DatasetMode
from dgwseg.data.opening import open_dataset
from dgwseg.data.reading import iter_samples
from dgwseg.exceptions import InputError
from dgwseg.labeling_app.messages import describe_error
from dgwseg.labeling_app.training_status import (
    MIN_TRAINING_GRITS,
    TRAINING_DIRECTORY,
    BackgroundTrainingStatus,
    read_status,
    write_status,
)
from dgwseg.models.card import CARD_FILENAME
from dgwseg.storage.files import copy_files
from dgwseg.storage.output_directory import OutputDirectory
from dgwseg.training.callbacks.base import Callback

SHORT_ROUND_EPOCHS = (2, 3)
"""Epochs of successive rounds while the labels keep changing. When they stop, one round of full length follows.

Each round starts from the initial weights, so that its validation regions were never trained on.
"""
MIN_GROWTH_FOR_DRAFT = 1.5
"""A short round replaces the proposals of a full-length model only with this many times its number of grits."""
IDLE_TIMEOUT_SECONDS = 15
POLL_INTERVAL_SECONDS = 0.2
STATUS_INTERVAL_STEPS = 16

LabelSignature = list[tuple[int, Path]]
"""The modification time in nanoseconds and the path of each label file, from the oldest to the newest."""


class _LabelsChangedError(Exception):
    """Aborts a full-length round."""


class _StatusCallback(Callback):
    """Writes the progress of a round, and aborts it if the labels no longer have `required_signature`."""

    def __init__(
        self, project_directory: Path, status: BackgroundTrainingStatus, required_signature: LabelSignature | None
    ) -> None:
        self.project_directory = project_directory
        self.status = status
        self.required_signature = required_signature

    def on_step_end(self, completed_steps: int, total_steps: int) -> None:
        if completed_steps % STATUS_INTERVAL_STEPS != 1:
            return
        write_status(self.project_directory, replace(self.status, progress=completed_steps / total_steps))
        if self.required_signature is None:
            return
        if _read_label_signature(self.project_directory) != self.required_signature:
            raise _LabelsChangedError


def run_training_loop(config: TrainConfig, source: DataSource) -> None:
    """Train a new model whenever the labels of the project in `config.out` change, until the process is ended."""
    psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10))  # the page must stay responsive
    logging.getLogger("dgwseg").setLevel(logging.ERROR)
    project_directory = Path(config.out)
    status = read_status(project_directory)
    while _is_model_up_to_date(project_directory, status):
        time.sleep(POLL_INTERVAL_SECONDS)
    import torch

    import dgwseg.inference.onnx_export  # noqa: F401  (does the slow imports while the first grits are labelled)

    max_thread_count = torch.get_num_threads()
    round_count = 0
    last_attempt: tuple[LabelSignature, bool] | None = None
    while True:
        signature = _read_label_signature(project_directory)
        has_model = (project_directory / "model" / CARD_FILENAME).exists()
        is_full_length = bool(config.epochs) or (has_model and _has_idle_timeout_elapsed(signature))
        if last_attempt in ((signature, is_full_length), (signature, True)):
            time.sleep(POLL_INTERVAL_SECONDS)
            continue
        last_attempt = (signature, is_full_length)

        # While the user works, one core is reserved for Segment Anything.
        thread_count = max_thread_count if is_full_length or not has_model else max(1, max_thread_count - 1)
        torch.set_num_threads(thread_count)
        os.environ["OMP_NUM_THREADS"] = str(thread_count)
        short_epochs = None if is_full_length else SHORT_ROUND_EPOCHS[min(round_count, len(SHORT_ROUND_EPOCHS) - 1)]
        status = replace(status, progress=None, error=None)
        is_abortable = is_full_length and not config.epochs
        callback = _StatusCallback(project_directory, status, required_signature=signature if is_abortable else None)
        try:
            if new_status := _train_round(config, source, short_epochs, callback):
                status = new_status
                round_count += 1
        except _LabelsChangedError:
            pass
        except (InputError, OSError, MemoryError) as error:
            status = replace(status, error=describe_error(error))
        write_status(project_directory, status)


def _read_label_signature(project_directory: Path) -> LabelSignature:
    return sorted((path.stat().st_mtime_ns, path) for path in (project_directory / "labels").rglob("[!.]*.geojson"))


def _has_idle_timeout_elapsed(signature: LabelSignature) -> bool:
    if not signature:
        return False
    last_modified_ns, _ = signature[-1]
    return time.time() - last_modified_ns / 1e9 > IDLE_TIMEOUT_SECONDS


def _is_model_up_to_date(project_directory: Path, status: BackgroundTrainingStatus) -> bool:
    card_path = project_directory / "model" / CARD_FILENAME
    if status.is_published_model_short or not card_path.exists():
        return False
    return all(
        modified_ns < card_path.stat().st_mtime_ns for modified_ns, _ in _read_label_signature(project_directory)
    )


def _train_round(
    config: TrainConfig, source: DataSource, short_epochs: int | None, callback: _StatusCallback
) -> BackgroundTrainingStatus | None:
    """Train for `short_epochs`, or for the full length if that is None. Return the new status, or None if skipped.

    A short round never replaces a full-length model in `model/`, which measures. It then only makes proposals.
    """
    from dgwseg.pipelines.class_samples import has_classes
    from dgwseg.pipelines.train import run_training

    project_directory = Path(config.out)
    status = callback.status
    dataset = open_dataset(source, DatasetMode.LABELS)
    annotated_records = [record for record in dataset.records if b'"Feature"' in record.labels.read_bytes()]
    samples = [sample.with_coverage(is_sparse=True) for sample in iter_samples(dataset, annotated_records)]
    dataset.diagnostics.raise_on_errors("Cannot read the project for training:")
    grit_count = sum(max(0, int(sample.labels.max())) for sample in samples)
    has_full_model = (project_directory / "model" / CARD_FILENAME).exists() and not status.is_published_model_short
    is_draft = has_full_model and short_epochs is not None
    if grit_count < MIN_TRAINING_GRITS:
        return None
    if (
        is_draft
        and not status.draft_directory
        and grit_count < MIN_GROWTH_FOR_DRAFT * (status.grit_count or grit_count)
    ):
        return None

    write_status(project_directory, replace(status, progress=0))
    for directory in (project_directory / TRAINING_DIRECTORY).glob("run*"):
        if directory != project_directory / (status.draft_directory or ""):
            shutil.rmtree(directory, ignore_errors=True)
    run_name = f"{TRAINING_DIRECTORY}/run-{time.time_ns()}"
    round_config = replace(
        deepcopy(config), out=str(project_directory / run_name), epochs=short_epochs or config.epochs
    )
    round_config.data.labelled = "some"
    round_config.classify = has_classes(samples)
    run_training(round_config, samples, report=False, callbacks=[callback])
    if is_draft:
        return BackgroundTrainingStatus(grit_count=grit_count, draft_directory=run_name)
    # The parent process holds the directory's lock.
    with OutputDirectory(project_directory, ["model"]).publish() as staging_directory:
        copy_files(project_directory / run_name / "model", staging_directory / "model")
    return BackgroundTrainingStatus(grit_count=grit_count, is_published_model_short=short_epochs is not None)
