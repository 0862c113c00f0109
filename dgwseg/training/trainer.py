"""The training loop."""

import math
import time
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dgwseg.config.training import Recipe
from dgwseg.data.coverage import Completeness
from dgwseg.data.splitting import Split
from dgwseg.inference.backends.torch_backend import TorchBackend
from dgwseg.inference.sliding_window import predict_maps
from dgwseg.models.device import DeviceConfig
from dgwseg.models.network import GritNet
from dgwseg.training.augmentation import augment_batch
from dgwseg.training.callbacks.base import Callback, EpochMetrics, TrainingStatus
from dgwseg.training.losses import compute_diameter_loss, compute_loss, compute_size_weights, compute_sparse_loss
from dgwseg.training.lr_schedule import LR_MULTIPLIER_KEY, IntervalScheduler, build_lr_scheduler
from dgwseg.training.normalization import InputNormalization
from dgwseg.training.optimizers import apply_gradients, build_optimizer
from dgwseg.training.partial_labels.labeled_fraction import LabeledFractionEstimator
from dgwseg.training.partial_labels.probable_foreground import is_update_due, mark_probable_foreground
from dgwseg.training.sampler import Batch, CropSampler, CropSamplerFactory
from dgwseg.training.validation import Validator

CONVERGED_EPOCH_FRACTION = 0.75
"""With a decaying learning rate, epochs from this fraction of the run on outrank earlier ones, whose scores are
noisy."""
MIN_CHANNELS_FIRST_WIDTH = 256


class Trainer:
    """Trains `network` on `split`. The recipe's `lr`, `epochs` and `batch_size` must be resolved."""

    def __init__(
        self,
        network: GritNet,
        recipe: Recipe,
        normalization: InputNormalization,
        split: Split,
        device_config: DeviceConfig,
        build_sampler: CropSamplerFactory = CropSampler,
    ) -> None:
        assert recipe.lr and recipe.epochs and recipe.batch_size, "expected the result of Recipe.resolve()"
        self.recipe = recipe
        self.lr = recipe.lr
        self.epoch_count = recipe.epochs
        self.batch_size = recipe.batch_size
        self.device_config = device_config
        self.network = network
        self.backend = TorchBackend(network, device_config)  # also moves the network to the device
        _set_memory_format(network)
        self.is_pretrained = network.settings.weights is not None
        self.sampler = build_sampler(split.train, normalization, recipe.augment)
        self.validator = Validator(split.val, normalization, recipe, device_config)
        self.steps_per_epoch = math.ceil(self.sampler.crops_per_epoch / self.batch_size)
        self.optimizer = build_optimizer(recipe.optimizer, self._build_parameter_groups(), self.lr)
        self.scaler = torch.amp.GradScaler(device_config.device.type, enabled=device_config.dtype == torch.float16)
        grit_counts = [source.grit_count for source in self.sampler.sources]
        self.fraction_estimator = LabeledFractionEstimator(grit_counts).to(device_config.device)
        self.has_sparse_labels = any(sample.coverage.is_sparse for sample in split.train)
        self.corrects_partial_labels = recipe.loss.partial_labels and any(
            sample.coverage.completeness is not Completeness.COMPLETE for sample in split.train
        )
        self.history: list[EpochMetrics] = []
        self.best_weights: dict[str, Tensor] = {}
        self._modified_source_indices: set[int] = set()

    @property
    def best_epoch_metrics(self) -> EpochMetrics:
        """The row of `history` whose weights are kept."""
        is_decaying = self.recipe.lr_schedule.name == "cosine"
        score_name = "val_fair_iou" if self.recipe.loss.partial_labels else "val_iou"

        def get_rank(metrics: EpochMetrics) -> tuple[bool, float]:
            is_converged = is_decaying and metrics["epoch"] >= CONVERGED_EPOCH_FRACTION * self.epoch_count
            return is_converged, metrics[score_name]

        return max(self.history, key=get_rank)

    def fit(self, callbacks: Sequence[Callback]) -> TrainingStatus:
        """Train from the end of `history`, and then load the weights of the best epoch, if any was completed."""
        status = self._run_epochs(callbacks)
        if self.best_weights:
            self.network.load_state_dict(self.best_weights)
        return status

    def state_dict(self) -> dict[str, Any]:
        """Return all that is needed to resume. The keys are part of the checkpoint format."""
        state = {name: component.state_dict() for name, component in self._get_stateful_components().items()}
        state["history"] = self.history
        state["best_weights"] = self.best_weights
        state["zones"] = {
            index: torch.from_numpy(self.sampler.sources[index].pixel_classes)
            for index in self._modified_source_indices
        }
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the result of `state_dict`."""
        for name, component in self._get_stateful_components().items():
            if state[name]:  # a disabled scaler has no state
                component.load_state_dict(state[name])
        self.history = state["history"]
        self.best_weights = state["best_weights"]
        for index, pixel_classes in state["zones"].items():
            self.sampler.sources[index].pixel_classes[:] = pixel_classes.numpy()
            self._modified_source_indices.add(index)

    def _get_stateful_components(self) -> dict[str, Any]:
        return {
            "network": self.network,
            "optimizer": self.optimizer,
            "scaler": self.scaler,
            "labelled": self.fraction_estimator,
        }

    def _build_parameter_groups(self) -> list[dict[str, Any]]:
        """Return the group of randomly initialized parameters, followed by that of a pretrained encoder, if any."""
        random_parameters = []
        pretrained_parameters = []
        for name, parameter in self.network.named_parameters():
            if not parameter.requires_grad:
                continue
            if self.is_pretrained and name.startswith("body.encoder."):
                pretrained_parameters.append(parameter)
            else:
                random_parameters.append(parameter)
        groups = [{"params": random_parameters, LR_MULTIPLIER_KEY: 1.0}]
        if pretrained_parameters:
            groups.append({"params": pretrained_parameters, LR_MULTIPLIER_KEY: self.recipe.encoder_lr_share})
        return groups

    def _run_epochs(self, callbacks: Sequence[Callback]) -> TrainingStatus:
        scheduler = build_lr_scheduler(
            self.optimizer,
            self.recipe.lr_schedule,
            self.lr,
            completed_steps=len(self.history) * self.steps_per_epoch,
            total_steps=self.epoch_count * self.steps_per_epoch,
            steps_per_epoch=self.steps_per_epoch,
        )
        if self.scaler.is_enabled():  # it may skip the first optimizer step, which the scheduler reports as misuse
            warnings.filterwarnings("ignore", r"Detected call of `lr_scheduler\.step\(\)` before")
        while len(self.history) < self.epoch_count:
            metrics = self._run_epoch(scheduler, callbacks)
            if metrics is None:
                return "diverged"
            self.history.append(metrics)
            if self.best_epoch_metrics is metrics:
                self.best_weights = {name: value.clone() for name, value in self.network.state_dict().items()}
            for callback in callbacks:
                callback.on_epoch_end(metrics)
            if len(self.history) < self.epoch_count and any(callback.should_stop() for callback in callbacks):
                return "stopped"
        return "complete"

    def _run_epoch(self, scheduler: IntervalScheduler, callbacks: Sequence[Callback]) -> EpochMetrics | None:
        """Train and validate one epoch. Return its metrics, or None if the loss or a weight is not finite."""
        start_time = time.perf_counter()
        completed_epochs = len(self.history)
        self._update_probable_foreground()
        rng = np.random.default_rng([self.recipe.seed, completed_epochs])
        torch.manual_seed(int(rng.integers(2**63)))
        # Crops around a few labels are no sample of the images, and their statistics would shift every prediction.
        self.network.train(not (self.has_sparse_labels and self.recipe.init_from))
        if self.is_pretrained and self.recipe.keep_encoder_statistics:
            self.network.body.encoder.eval()
        losses = []
        batches = self.sampler.iter_batches(self.batch_size, rng, self.device_config)
        for completed_steps, batch in enumerate(batches, start=completed_epochs * self.steps_per_epoch + 1):
            lr = float(scheduler.get_last_lr()[0])
            losses.append(self._run_step(augment_batch(batch, self.recipe.augment)))
            scheduler.step()
            for callback in callbacks:
                callback.on_step_end(completed_steps, self.epoch_count * self.steps_per_epoch)
        mean_loss = torch.stack(losses).mean()
        is_finite = [tensor.isfinite().all() for tensor in (mean_loss, *self.network.state_dict().values())]
        if not torch.stack(is_finite).all():  # the only synchronization with the device in an epoch's training
            return None
        training_seconds = time.perf_counter() - start_time
        return {
            "epoch": completed_epochs + 1,
            "train_loss": float(mean_loss),
            **self.validator.compute_metrics(self.backend),
            "lr": lr,
            "labelled_share": self.fraction_estimator.mean_fraction,
            "crops_per_second": self.sampler.crops_per_epoch / training_seconds,
            "seconds": time.perf_counter() - start_time,
        }

    def _run_step(self, batch: Batch) -> Tensor:
        """Take one optimizer step, and return the detached loss."""
        with self.device_config.autocast():
            output = self.network.compute_outputs(batch.images)
        loss = self._compute_batch_loss(output.logits, batch)
        if output.log_diameter is not None:
            loss = loss + compute_diameter_loss(output.log_diameter, batch.diameter_codes)
        apply_gradients(loss, self.network, self.optimizer, self.scaler, self.recipe.max_gradient_norm)
        return loss.detach()

    def _compute_batch_loss(self, logits: Tensor, batch: Batch) -> Tensor:
        targets = batch.targets[:, : logits.shape[1]]
        if self.has_sparse_labels:
            return compute_sparse_loss(self.recipe.loss, logits, targets, batch.valid_mask, batch.probable_foreground)
        pixel_weights = batch.valid_mask
        if self.corrects_partial_labels:
            self.fraction_estimator.update(logits, batch)
            pixel_weights = self.fraction_estimator.compute_pixel_weights(logits, batch)
        if self.recipe.small_grit_weight > 1:
            pixel_weights = pixel_weights * compute_size_weights(batch.diameter_codes, self.recipe.small_grit_weight)
        return compute_loss(self.recipe.loss, logits, targets, pixel_weights)

    def _update_probable_foreground(self) -> None:
        """Mark probable foreground in the images that appear partially labelled, if an update is due."""
        if not is_update_due(
            completed_epochs=len(self.history),
            epoch_count=self.epoch_count,
            crops_per_epoch=self.sampler.crops_per_epoch,
            crops_per_pass=int(self.sampler.crops_per_pass.sum()),
        ):
            return
        for index in self.fraction_estimator.find_partially_labeled_images():
            source = self.sampler.sources[index]
            mark_probable_foreground(source.pixel_classes, predict_maps(self.backend, source.pixels)[0])
            self._modified_source_indices.add(index)


def _set_memory_format(network: GritNet) -> None:
    """Store wide convolutions channels-first: on a crop's small feature maps, reordering their weights dominates."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and min(layer.weight.shape[:2]) >= MIN_CHANNELS_FIRST_WIDTH:
            layer.weight.data = layer.weight.data.contiguous()
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
