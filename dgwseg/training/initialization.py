"""Construction of a trainer and its initial model card from a recipe and a split."""

from copy import deepcopy
from dataclasses import replace

import torch

from dgwseg.config.network import PRETRAINED, NetworkConfig
from dgwseg.config.training import Recipe
from dgwseg.data.coverage import describe_coverage
from dgwseg.data.splitting import Split
from dgwseg.exceptions import InputError
from dgwseg.models.card import ModelCard, find_model_directory, read_model_card
from dgwseg.models.device import select_device
from dgwseg.models.imagenet import build_pretrained_network
from dgwseg.models.network import GritNet
from dgwseg.models.serialization import load_network
from dgwseg.training.component_validation import validate_components
from dgwseg.training.normalization import choose_normalization
from dgwseg.training.sampler import CropSampler, CropSamplerFactory
from dgwseg.training.trainer import Trainer


def initialize_training(
    recipe: Recipe, split: Split, build_sampler: CropSamplerFactory = CropSampler
) -> tuple[Trainer, ModelCard]:
    """Return a trainer that is ready to run, and a card with the fields that are known before training."""
    validate_components(recipe)
    device_config = select_device(recipe.device, recipe.precision)
    torch.manual_seed(recipe.seed)
    if recipe.init_from is None:
        network = build_pretrained_network(recipe.network)
        parent_card = ModelCard(recipe.network, simulated=True)  # not yet trained on any real wheel
    else:
        network, parent_card = _load_parent_model(recipe.init_from, recipe.network)
    normalization = choose_normalization(split.train, recipe, parent_card.network.predict_diameter)
    pixel_sizes = [sample.metadata.pixel_size_um for sample in split.train if sample.metadata.pixel_size_um]
    card = ModelCard(
        parent_card.network,
        scale=normalization.scale,
        scale_each_image=normalization.scale_each_image,
        magnify=normalization.magnify,
        level_exposure=normalization.level_exposure,
        pixel_sizes_um=[min(pixel_sizes), max(pixel_sizes)] if len(pixel_sizes) == len(split.train) else None,
        simulated=parent_card.simulated and all(sample.metadata.simulated for sample in split.train),
        trained_on=sorted({*parent_card.trained_on, *(sample.hash for sample in split.train)}),
        coverage=describe_coverage(sample.coverage for sample in split.train),
        credits=parent_card.credits,
    )
    trainer = Trainer(network, recipe, normalization, split, device_config, build_sampler)
    _validate_forward_pass(trainer)
    return trainer, card


def _load_parent_model(init_from: str, requested_config: NetworkConfig) -> tuple[GritNet, ModelCard]:
    """Return the network to fine-tune and its card. `requested_config` must be the default or that network's own."""
    model_directory = find_model_directory(init_from)
    card = read_model_card(model_directory)
    allowed_configs = [_clear_inherited_keys(config) for config in (NetworkConfig(), card.network)]
    if init_from == PRETRAINED:
        allowed_configs = [replace(allowed_configs[0], frozen_stages=requested_config.frozen_stages)]
    if _clear_inherited_keys(requested_config) not in allowed_configs:
        raise InputError(f"init_from={init_from} determines the network. Remove the network.* settings.")
    if init_from == PRETRAINED:
        # Its public images say nothing about the user's wheels, so they do not count as training on real ones.
        network_config = replace(card.network, frozen_stages=requested_config.frozen_stages)
        card = replace(card, network=network_config, simulated=True, trained_on=[])
    network = load_network(model_directory, card)
    network.freeze_stages(card.network.frozen_stages if card.network.weights else 0)
    return network, card


def _clear_inherited_keys(config: NetworkConfig) -> NetworkConfig:
    return replace(config, last_stage_blocks=None, predict_diameter=False)


def _validate_forward_pass(trainer: Trainer) -> None:
    """Raise InputError if the network cannot process a training batch.

    Some architectures fail on small crops, on a batch of one, or at less than their full depth.
    """
    crop_size = trainer.recipe.augment.crop
    batch_size = min(2, trainer.batch_size)
    try:
        images = torch.zeros(batch_size, 3, crop_size, crop_size, device=trainer.device_config.device)
        network_copy = deepcopy(trainer.network).train()  # a forward pass changes the batch statistics
        with torch.no_grad():
            output_shape = network_copy(images).shape
        if output_shape[2:] != (crop_size, crop_size):
            raise ValueError(f"its output is {output_shape[2]} pixels wide")
    except (RuntimeError, ValueError) as error:
        config = trainer.network.settings
        raise InputError(
            f"{config.architecture} on {config.encoder} cannot be trained on a batch of {batch_size} with "
            f"augment.crop={crop_size} and network.depth={config.depth} ({error}). "
            "Increase these, or change batch_size."
        ) from error
