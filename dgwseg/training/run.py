"""One training run in its output directory: started or resumed, trained and finalized."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from dgwseg.config.components import COMPONENT_CLASSES
from dgwseg.config.training import Recipe
from dgwseg.data.sample import compute_class_fingerprint
from dgwseg.data.splitting import Split
from dgwseg.exceptions import InputError
from dgwseg.models.card import find_model_directory, read_model_card, write_model_card
from dgwseg.models.serialization import save_weights
from dgwseg.storage.files import write_csv, write_json
from dgwseg.training.callbacks.base import Callback, EpochMetrics, SystemMetrics, TrainingStatus
from dgwseg.training.callbacks.checkpoint import CheckpointCallback, read_checkpoint
from dgwseg.training.callbacks.progress import ProgressCallback
from dgwseg.training.callbacks.system_metrics import SystemMetricsCallback
from dgwseg.training.finalization import FinalizedModel, finalize_model
from dgwseg.training.initialization import initialize_training
from dgwseg.training.optimizers import validate_optimizer_state
from dgwseg.training.sampler import CropSampler, CropSamplerFactory

log = logging.getLogger(__name__)

CHECKPOINT_FILENAME = "checkpoint.pt"


@dataclass(frozen=True, kw_only=True)
class TrainingResult:
    status: TrainingStatus
    split: Split
    history: list[EpochMetrics]
    system_metrics: list[SystemMetrics]
    best_epoch: int | None
    device_description: str
    model: FinalizedModel | None
    """None if the run diverged in its first epoch."""

    @property
    def metrics(self) -> dict[str, Any]:
        """The contents of metrics.json."""
        return {
            "status": self.status,
            "simulated": self.split.simulated,
            **(self.model.card.scores if self.model else {}),
            "best_epoch": self.best_epoch,
            "epochs_run": len(self.history),
            "train_images": len(self.split.train),
            "val_images": len(self.split.val),
            "train_seconds": round(sum(metrics["seconds"] for metrics in self.history), 1),
            "compute": self.device_description,
        }


def get_resume_settings(recipe: Recipe, split: Split) -> dict[str, Any]:
    """Return the settings that must be unchanged for a run to resume.

    The data and the initial weights are identified by their content, so their directories may move.
    """
    settings = {key: value for key, value in recipe.to_dict().items() if key not in ("device", "precision")}
    # Only keys on both sides are compared, which would miss an argument that was added or removed.
    settings["the arguments"] = {group: str(sorted(settings[group].items())) for group in COMPONENT_CLASSES}
    initial_model = recipe.initial_model
    settings["init_from"] = initial_model and read_model_card(find_model_directory(initial_model)).weights_id
    if recipe.classify:
        settings["the classes"] = compute_class_fingerprint([*split.train, *split.val])
    return settings | split.fingerprints


class TrainingRun:
    """A trainer with its files. The constructor validates the recipe for the network and device, writing nothing."""

    def __init__(self, recipe: Recipe, split: Split, build_sampler: CropSamplerFactory = CropSampler) -> None:
        self.recipe = recipe
        self.split = split
        self.trainer, self.card = initialize_training(recipe, split, build_sampler)
        self.system_metrics: list[SystemMetrics] = []

    def fit(self, callbacks: Sequence[Callback]) -> TrainingStatus:
        """Train, and record `system_metrics`. Only `callbacks` write files."""
        system_metrics_callback = SystemMetricsCallback(self.trainer.device_config.device, self.system_metrics)
        try:
            return self.trainer.fit([system_metrics_callback, *callbacks])
        except torch.OutOfMemoryError as error:
            raise InputError(
                f"The GPU ran out of memory. Lower batch_size={self.trainer.batch_size} "
                f"or augment.crop={self.recipe.augment.crop}."
            ) from error

    def restore_trainer(self, state: dict[str, Any]) -> None:
        """Load a trainer's state. Its optimizer state overwrites the hyperparameters, so they must match the recipe."""
        validate_optimizer_state(self.recipe.optimizer, state["optimizer"])
        self.trainer.load_state_dict(state)

    def resume(self, output_directory: Path) -> None:
        """Load the checkpoint in `output_directory`, if there is one."""
        path = output_directory / CHECKPOINT_FILENAME
        if not path.exists():
            return
        checkpoint = read_checkpoint(path)
        self.restore_trainer(checkpoint["trainer"])
        self.system_metrics += checkpoint["readings"]
        log.info("Resuming after epoch %d.", len(self.trainer.history))

    def save_draft_model(self, draft_directory: Path) -> None:
        """Write a model that loads and predicts, with untuned thresholds and no validation scores.

        A sweep finalizes only its best drafts.
        """
        scores = {}
        if self.recipe.loss.partial_labels and not self.trainer.has_sparse_labels:
            scores["train_labelled_share"] = self.trainer.fraction_estimator.mean_fraction
        weights_id = save_weights(draft_directory, self.trainer.network)
        write_model_card(draft_directory, replace(self.card, weights_id=weights_id, scores=scores))

    def fit_and_finalize(
        self, output_directory: Path, callbacks: Sequence[Callback] = (), results_directory: Path | None = None
    ) -> TrainingResult:
        """Train to the end, with the split and the checkpoint in `output_directory`, and finalize the model.

        The history and the model are written to `results_directory`, which defaults to `output_directory`.
        """
        results_directory = results_directory or output_directory
        trainer = self.trainer
        write_json(output_directory / "split.json", self.split.names)
        checkpoint_callback = CheckpointCallback(output_directory / CHECKPOINT_FILENAME, self._get_checkpoint_state)
        with closing(ProgressCallback(trainer.epoch_count, trainer.steps_per_epoch, len(trainer.history))) as progress:
            status = self.fit([checkpoint_callback, progress, *callbacks])
        model = None
        best_epoch = None
        if trainer.history:
            write_csv(results_directory / "history.csv", list(trainer.history[-1]), trainer.history)
            log.info("Finishing the model.")
            draft_directory = output_directory / ".draft-model"
            self.save_draft_model(draft_directory)
            model = finalize_model(draft_directory, results_directory / "model", self.recipe, self.split)
            best_epoch = int(trainer.best_epoch_metrics["epoch"])
        return TrainingResult(
            status=status,
            split=self.split,
            history=trainer.history,
            system_metrics=self.system_metrics,
            best_epoch=best_epoch,
            device_description=str(trainer.device_config),
            model=model,
        )

    def _get_checkpoint_state(self) -> dict[str, Any]:
        return {"trainer": self.trainer.state_dict(), "readings": self.system_metrics}
