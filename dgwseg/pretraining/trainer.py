"""The pretraining loop. Tiles stay on the device, which also crops and augments them."""

from collections.abc import Iterator, Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from dgwseg.config.pretraining import PretrainingConfig
from dgwseg.config.training import Recipe
from dgwseg.models.device import DeviceConfig, get_memory_format
from dgwseg.models.network import GritNet
from dgwseg.models.targets import TARGET_CHANNELS
from dgwseg.pretraining.tiles import CLASS_CHANNEL, DIAMETER_CHANNEL, TILE_SIZE
from dgwseg.training.augmentation import jitter_lighting
from dgwseg.training.losses import compute_diameter_loss, compute_loss, compute_size_weights
from dgwseg.training.lr_schedule import LR_MULTIPLIER_KEY, build_lr_scheduler
from dgwseg.training.optimizers import apply_gradients, build_optimizer

GREY_PROBABILITY = 0.3
INVERSION_PROBABILITY = 0.12
HUE_SWAP_PROBABILITY = 0.3
BLUR_PROBABILITY = 0.25


def iter_pretraining_steps(
    network: GritNet,
    tiles: Mapping[str, Tensor],
    recipe: Recipe,
    config: PretrainingConfig,
    device_config: DeviceConfig,
) -> Iterator[Tensor]:
    """Train `network` on each source's `tiles`, and yield the loss of each step."""
    assert recipe.lr and recipe.batch_size, "the recipe's defaults have been filled"
    network.to(device_config.device, memory_format=get_memory_format(device_config.device)).train()  # type: ignore[call-overload]
    encoder = network.body.encoder.train(not recipe.keep_encoder_statistics)
    decoder_parameters = [
        parameter for name, parameter in network.named_parameters() if not name.startswith("body.encoder.")
    ]
    groups = [
        {"params": encoder.parameters(), LR_MULTIPLIER_KEY: recipe.encoder_lr_share},
        {"params": decoder_parameters, LR_MULTIPLIER_KEY: 1.0},
    ]
    optimizer = build_optimizer(recipe.optimizer, groups, recipe.lr)
    scheduler = build_lr_scheduler(
        optimizer, recipe.lr_schedule, recipe.lr, completed_steps=0, total_steps=config.steps
    )
    scaler = torch.amp.GradScaler(device_config.device.type, enabled=device_config.dtype == torch.float16)
    class_targets = device_config.to_device(TARGET_CHANNELS) / 255
    weights = torch.tensor([config.source_weights[source] for source in tiles], dtype=torch.float)
    for _ in range(config.steps):
        counts = torch.bincount(torch.multinomial(weights, recipe.batch_size, replacement=True), minlength=len(tiles))
        crops = torch.cat(
            [
                _sample_crops(source_tiles, count, recipe.augment.crop)
                for source_tiles, count in zip(tiles.values(), counts.tolist(), strict=True)
            ]
        )
        images = jitter_lighting(_augment_appearance(crops[..., :3].permute(0, 3, 1, 2) / 255), recipe.augment.lighting)
        targets = class_targets[crops[..., CLASS_CHANNEL].int()].permute(0, 3, 1, 2)
        with device_config.autocast():
            output = network.compute_outputs(images)
        assert output.log_diameter is not None, "expected network.predict_diameter=true"
        diameter_codes = crops[:, None, ..., DIAMETER_CHANNEL]
        pixel_weights = targets[:, 2:3] * compute_size_weights(diameter_codes, recipe.small_grit_weight)
        loss = compute_loss(recipe.loss, output.logits, targets[:, :2], pixel_weights)
        loss += compute_diameter_loss(output.log_diameter, diameter_codes)
        apply_gradients(loss, network, optimizer, scaler, recipe.max_gradient_norm)
        scheduler.step()
        yield loss.detach()


def _sample_crops(tiles: Tensor, count: int, side: int) -> Tensor:
    """Return crops of `count` random tiles, (count, side, side, 5), which share one position and orientation."""
    top, left = torch.randint(TILE_SIZE - side + 1, (2,)).tolist()
    crops = tiles[torch.randint(len(tiles), (count,), device=tiles.device), top : top + side, left : left + side]
    crops = crops.rot90(int(torch.randint(4, ())), (1, 2))
    return crops.flip(1) if torch.rand(()) < 0.5 else crops


def _augment_appearance(images: Tensor) -> Tensor:
    """Return `images`, of which some are grey, inverted, of another hue, or as blurred as an enlarged image."""

    def replace_some(current: Tensor, changed: Tensor, probability: float) -> Tensor:
        return torch.where(torch.rand(len(current), 1, 1, 1, device=current.device) < probability, changed, current)

    images = replace_some(images, images.roll(1, 1) if torch.rand(()) < 0.5 else images.flip(1), HUE_SWAP_PROBABILITY)
    images = replace_some(images, images.mean(1, keepdim=True), GREY_PROBABILITY)
    images = replace_some(images, 1 - images, INVERSION_PROBABILITY)
    reduced_side = int(images.shape[-1] * float(torch.empty(()).uniform_(0.4, 0.9)))
    reduced = F.interpolate(images, reduced_side, mode="area")
    return replace_some(images, F.interpolate(reduced, images.shape[-2:], mode="bilinear"), BLUR_PROBABILITY)
