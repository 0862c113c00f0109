from dataclasses import replace

import numpy as np
import pytest
import torch
from support import build_tiny_recipe, generate_disc_sample

from dgwseg.annotations.label_image import IGNORE_LABEL
from dgwseg.config.training import LossConfig, Recipe
from dgwseg.inference.backends.torch_backend import TorchBackend
from dgwseg.models.device import select_device
from dgwseg.models.network import GritNet
from dgwseg.models.targets import PixelClass, compute_pixel_classes
from dgwseg.training.losses import compute_loss
from dgwseg.training.normalization import InputNormalization
from dgwseg.training.validation import Validator


def test_val_loss_equals_the_training_loss_of_the_validation_image():
    sample = generate_disc_sample(0, (128, 128))
    labels = sample.labels.copy()
    labels[:48] = IGNORE_LABEL
    torch.manual_seed(0)
    network = GritNet(build_tiny_recipe().network).eval()
    config = LossConfig(cross_entropy=3, dice=2, jaccard=1)
    with torch.no_grad():
        logits = network(torch.from_numpy(sample.pixels).permute(2, 0, 1)[None] / 255)
    targets = torch.from_numpy(np.stack([labels > 0, compute_pixel_classes(labels) == PixelClass.CORE]))[None].float()
    expected = compute_loss(config, logits, targets, torch.from_numpy(labels != IGNORE_LABEL)[None, None].float())

    device_config = select_device("cpu", "float32")
    validator = Validator([replace(sample, labels=labels)], InputNormalization(1), Recipe(loss=config), device_config)
    metrics = validator.compute_metrics(TorchBackend(network, device_config))

    assert metrics["val_loss"] == pytest.approx(expected.item(), rel=1e-3)  # the maps quantize logits to 1/16


def test_validator_scores_the_same_grits_at_every_magnification():
    samples = [generate_disc_sample(seed, (1024, 1024)) for seed in range(2)]
    grit_counts = []
    for magnify in (1, 2):
        normalization = InputNormalization(2 * magnify, magnify=magnify, estimates_diameter=True)
        validator = Validator(samples, normalization, Recipe(), select_device("cpu", "float32"))
        assert validator.min_area == 20 * magnify**2
        grit_counts.append([len(np.unique(sample.labels)) for sample in validator.samples])
    assert grit_counts[0] == pytest.approx(grit_counts[1], rel=0.03)
