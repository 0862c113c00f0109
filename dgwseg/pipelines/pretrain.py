"""The job of `dgwseg-train experiment=pretrain`, which makes the model that the package ships."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import torch
from tqdm import tqdm

from dgwseg.config.data import DataSource
from dgwseg.config.jobs import TrainConfig
from dgwseg.config.network import NetworkConfig
from dgwseg.config.pretraining import PretrainingConfig
from dgwseg.data.reading import load_samples
from dgwseg.data.sample import Sample
from dgwseg.exceptions import InputError, validate_setting
from dgwseg.inference.backends.torch_backend import TorchBackend
from dgwseg.inference.onnx_export import export_onnx
from dgwseg.inference.sliding_window import predict_maps_batch
from dgwseg.models.card import ModelCard, Thresholds, find_model_directory, read_model_card, write_model_card
from dgwseg.models.device import select_device
from dgwseg.models.imagenet import build_pretrained_network
from dgwseg.models.network import GritNet
from dgwseg.models.serialization import load_network, save_weights
from dgwseg.pretraining.tiles import SIMULATED_SOURCES, TILE_SIZE, TileDataset, generate_tiles
from dgwseg.pretraining.trainer import iter_pretraining_steps
from dgwseg.storage.files import write_text
from dgwseg.storage.output_directory import OutputDirectory
from dgwseg.synth.random_scenes import generate_calibration_samples

OUTPUTS = ("model", "config.yaml")
THRESHOLDS = Thresholds(grit=0.5, core=0.55, confidence=0.75, min_area=12)


def run_pretraining(config: TrainConfig, pretraining: PretrainingConfig) -> Path:
    """Train on the sources of `pretraining`, and return the model directory. An interrupted run starts again."""
    config = config.resolve()
    crop_size = config.augment.crop
    validate_setting(crop_size <= TILE_SIZE, "augment.crop", crop_size, f"at most {TILE_SIZE} for pretraining")
    validate_setting(config.network.predict_diameter, "network.predict_diameter", "false", "true for pretraining")
    weights = {source: weight for source, weight in pretraining.source_weights.items() if weight}
    samples_by_set = {name: _load_set(config.data.images, name) for name in weights if name not in SIMULATED_SOURCES}
    device_config = select_device(config.device, config.precision)
    with OutputDirectory.open(Path(config.out), "dgwseg-train pretraining", asdict(pretraining), OUTPUTS) as output:
        if (output.path / "model").exists():
            raise InputError(f"{output.path} already holds a pretrained model. Give another out=.")
        tiles = {}
        for source, weight in weights.items():
            tile_count = max(1, round(pretraining.tile_count * weight / sum(weights.values())))
            dataset = TileDataset(source, samples_by_set.get(source, []), tile_count, config.seed)
            tiles[source] = generate_tiles(dataset, device_config.device)
        torch.manual_seed(config.seed)
        network = _build_initial_network(config)
        losses = iter_pretraining_steps(network, tiles, config, pretraining, device_config)
        if not torch.stack(list(tqdm(losses, total=pretraining.steps, unit="step", disable=None))).isfinite().all():
            raise InputError(f"Pretraining diverged at lr={config.lr}. Give a lower learning rate.")
        with output.publish(OUTPUTS) as staging_directory:
            write_text(staging_directory / "config.yaml", config.to_yaml())
            write_pretrained_model(staging_directory / "model", network, samples_by_set, pretraining.credits)
    return Path(config.out, "model")


def write_pretrained_model(
    model_directory: Path, network: GritNet, samples_by_set: Mapping[str, Sequence[Sample]], credits: Mapping[str, str]
) -> None:
    """Write the weights in half precision, the ONNX export and a card without validation scores."""
    card = ModelCard(
        replace(network.settings, weights=NetworkConfig.weights, frozen_stages=NetworkConfig.frozen_stages),
        thresholds=THRESHOLDS,
        trained_on=sorted(sample.hash for samples in samples_by_set.values() for sample in samples),
        weights_id=save_weights(model_directory, network.half()),
        level_exposure=True,
        scale_each_image=True,
        coverage="complete",
        credits=[credits[name] for name in samples_by_set if name in credits],
    )
    stored_network = load_network(model_directory, card)
    calibration_samples = generate_calibration_samples()
    backend = TorchBackend(stored_network, select_device("cpu", "float32"))
    reference_maps = predict_maps_batch(backend, [sample.pixels for sample in calibration_samples])
    card = export_onnx(model_directory, stored_network, card, calibration_samples, reference_maps)
    write_model_card(model_directory, card)


def _build_initial_network(config: TrainConfig) -> GritNet:
    """Return the network with ImageNet weights, or with those of an earlier pretraining that `init_from` names."""
    if config.init_from is None:
        return build_pretrained_network(config.network)
    model_directory = find_model_directory(config.init_from)
    network = load_network(model_directory, read_model_card(model_directory))
    network.freeze_stages(config.network.frozen_stages)
    return network


def _load_set(root: str | None, name: str) -> list[Sample]:
    if root is None:
        raise InputError(
            f"Pretraining on {name} needs data.images=DIR, with DIR/{name}/train/images and DIR/{name}/train/masks. "
            f"To leave it out, give pretraining.source_weights.{name}=0."
        )
    return load_samples(DataSource(Path(root, name, "train", "images"), Path(root, name, "train", "masks")))
