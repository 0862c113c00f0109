"""The validation after each epoch, through the same sliding window as prediction."""

from collections.abc import Sequence

import numpy as np
import torch

from dgwseg.config.network import PRETRAINED
from dgwseg.config.training import Recipe
from dgwseg.data.sample import Sample
from dgwseg.inference.backends.base import Backend
from dgwseg.inference.logit_maps import LEVELS_PER_LOGIT, ZERO_LOGIT_LEVEL, LogitMaps
from dgwseg.inference.postprocessing import extract_instances
from dgwseg.inference.sliding_window import predict_maps_batch
from dgwseg.metrics.counts import compute_pu_iou, count_pixel_overlap, sum_counts
from dgwseg.metrics.matching import MIN_SCORED_AREA
from dgwseg.metrics.scores import compute_overall_score, score_image
from dgwseg.models.device import DeviceConfig
from dgwseg.models.targets import TARGET_CHANNELS, compute_pixel_classes
from dgwseg.training.losses import compute_loss
from dgwseg.training.normalization import InputNormalization, crop_around_random_grit, normalize_sample
from dgwseg.training.thresholds import DEFAULT_THRESHOLDS, UNFILTERED_THRESHOLDS

MAX_VALIDATION_PIXELS = 3_000_000
"""Pixels, at the network's scale, that are scored after each epoch. The final scores use every pixel."""
MIN_CROP_SIZE_PX = 256


class Validator:
    """Scores a network on fixed crops of `samples`. The crops and the grits that count do not depend on `magnify`, so
    that a sweep can compare its values."""

    def __init__(
        self, samples: Sequence[Sample], normalization: InputNormalization, recipe: Recipe, device_config: DeviceConfig
    ) -> None:
        area_factor = normalization.area_factor
        self.samples = select_validation_crops(samples, normalization, round(MAX_VALIDATION_PIXELS * area_factor))
        self.min_area = round(MIN_SCORED_AREA * area_factor)
        self.thresholds = DEFAULT_THRESHOLDS if recipe.init_from == PRETRAINED else UNFILTERED_THRESHOLDS
        self.loss_config = recipe.loss
        self.device_config = device_config
        self._target_channels = [
            device_config.to_device(np.moveaxis(TARGET_CHANNELS[compute_pixel_classes(sample.labels)], -1, 0))
            for sample in self.samples
        ]

    def compute_metrics(self, backend: Backend) -> dict[str, float]:
        """Return the `val_*` columns of history.csv."""
        all_maps = predict_maps_batch(backend, [sample.pixels for sample in self.samples])
        pixel_counts = []
        image_scores = []
        for sample, maps in zip(self.samples, all_maps, strict=True):
            pixel_counts.append(count_pixel_overlap(sample.labels, maps[0] >= ZERO_LOGIT_LEVEL))
            image_scores.append(score_image(sample.labels, extract_instances(maps, self.thresholds), self.min_area))
        total_counts = sum_counts(pixel_counts)
        has_incomplete_labels = any(sample.coverage.is_incomplete for sample in self.samples)
        return {
            "val_loss": self._compute_loss(all_maps),
            "val_iou": total_counts.iou,
            "val_f1": total_counts.f1,
            "val_fair_iou": compute_pu_iou(pixel_counts),
            "val_score": compute_overall_score(image_scores, partial=has_incomplete_labels),
        }

    def _compute_loss(self, all_maps: Sequence[LogitMaps]) -> float:
        """Return the training loss of each image, averaged with the number of valid pixels as weight.

        There is no correction for partial labels, since labelled fractions are estimated for training images only.
        """
        weighted_loss = torch.zeros((), device=self.device_config.device)
        pixel_count = torch.zeros((), device=self.device_config.device)
        for maps, target_channels in zip(all_maps, self._target_channels, strict=True):
            levels = self.device_config.to_device(maps)[None]
            logits = (levels + (0.5 - ZERO_LOGIT_LEVEL)) / LEVELS_PER_LOGIT
            channels = target_channels[None, :3] / 255
            valid_mask = channels[:, 2:]
            valid_count = valid_mask.sum()
            weighted_loss += valid_count * compute_loss(self.loss_config, logits, channels[:, : len(maps)], valid_mask)
            pixel_count += valid_count
        return float(weighted_loss / pixel_count.clamp(min=1))


def select_validation_crops(
    samples: Sequence[Sample], normalization: InputNormalization, max_pixels: int = MAX_VALIDATION_PIXELS
) -> list[Sample]:
    """Return the normalized samples if they total at most `max_pixels`, or else reproducible crops around grits."""
    scales_and_gains = [normalization.compute_scale_and_gain(sample) for sample in samples]
    pixel_count = sum(
        sample.labels.size * scale**2 for sample, (scale, _) in zip(samples, scales_and_gains, strict=True)
    )
    if pixel_count <= max_pixels:
        return [
            normalize_sample(sample.ignore_excluded_regions(), scale, gain)
            for sample, (scale, gain) in zip(samples, scales_and_gains, strict=True)
        ]
    rng = np.random.default_rng(0)
    max_crop_count = max(1, round(max_pixels / normalization.area_factor) // MIN_CROP_SIZE_PX**2)
    indices = sorted(rng.permutation(len(samples))[:max_crop_count].tolist())
    crop_size = (max_pixels / len(indices)) ** 0.5
    crops = []
    for index in indices:
        scale, gain = scales_and_gains[index]
        crop = crop_around_random_grit(samples[index].ignore_excluded_regions(), round(crop_size / scale), rng)
        crops.append(normalize_sample(crop, scale, gain))
    return crops
