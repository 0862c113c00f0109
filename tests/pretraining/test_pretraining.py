"""The pretraining recipe, and the packaged model as the default of each job."""

import json
import shutil

import cv2
import numpy as np
import pytest
import tifffile
from safetensors.numpy import load_file
from support import generate_disc_sample, read_csv_rows, run_cli

import dgwseg
from dgwseg.models.card import PRETRAINED_DIRECTORY
from dgwseg.models.targets import DIAMETER_CODES_PER_OCTAVE, PixelClass
from dgwseg.pretraining.tiles import CLASS_CHANNEL, DIAMETER_CHANNEL, TileDataset
from dgwseg.synth.random_scenes import generate_random_scene


@pytest.mark.parametrize("is_tool", [True, False])
def test_random_scene_records_each_particle_diameter(is_tool):
    ratios = []
    for seed in range(4):
        scene = generate_random_scene(192, 20, is_tool, np.random.default_rng(seed))
        areas = np.bincount(scene.labels.ravel(), minlength=len(scene.diameters))
        ratios += list(2 * np.sqrt(areas[1:] / np.pi) / scene.diameters[1:])
    assert np.median(ratios) == pytest.approx(1, abs=0.15)


def test_tile_targets_follow_the_warped_image():
    dataset = TileDataset("discs", [generate_disc_sample(0, (480, 480))], 5, seed=0)
    for tile in (dataset[index] for index in range(len(dataset))):
        is_grit = tile[..., CLASS_CHANNEL] >= PixelClass.RIM
        is_valid = tile[..., CLASS_CHANNEL] != PixelClass.UNKNOWN
        assert np.mean(((tile[..., 0] > 140) == is_grit)[is_valid]) > 0.95
        components = cv2.connectedComponents(is_grit.view(np.uint8))[1]
        diameters = 2 * np.sqrt(np.bincount(components.ravel())[components] / np.pi)
        encoded_diameters = np.exp2(tile[..., DIAMETER_CHANNEL] / DIAMETER_CODES_PER_OCTAVE)
        assert np.percentile((diameters / encoded_diameters)[is_grit], 75) == pytest.approx(1, abs=0.1)


def test_experiment_writes_a_model_that_credits_its_data(disc_directory, tmp_path):
    shutil.copytree(disc_directory, tmp_path / "sets" / "sand" / "train")
    unused_sets = [
        f"pretraining.source_weights.{name}=0" for name in ("pebbles", "carbides", "emps", "nuclei", "axons")
    ]
    overrides = ["pretraining.steps=2", "pretraining.tile_count=6", "network.depth=3", "augment.crop=64"]
    run_cli("train", "experiment=pretrain", "data.images=sets", *unused_sets, *overrides, "out=run", cwd=tmp_path)
    model = dgwseg.load_model(tmp_path / "run", device="cpu")
    (credit,) = model.card.credits
    assert "segmenteverygrain" in credit
    assert len(model.card.trained_on) == 10
    assert model.predict(generate_disc_sample(0).pixels).shape == (96, 96)


def test_packaged_model_is_under_25_megabytes():
    assert 0 < sum(path.stat().st_size for path in PRETRAINED_DIRECTORY.iterdir()) < 25e6


def test_measure_defaults_to_the_packaged_model_at_one_physical_scale_without_verdict(tmp_path):
    (tmp_path / "images").mkdir()
    grit_count = 0
    for seed, magnification in enumerate([3, 6]):
        sample = generate_disc_sample(seed, (144, 144))
        grit_count += sample.labels.max()
        image = cv2.resize(sample.pixels, None, fx=magnification, fy=magnification, interpolation=cv2.INTER_CUBIC)
        tifffile.imwrite(tmp_path / "images" / f"{seed}.tif", image)
    (tmp_path / "table.csv").write_text("image,pixel_size_um\n0.tif,2\n1.tif,1\n")
    settings = ["input=images", "table=table.csv", "surface=section", "spec.grade=D91", "fail_on=unconfirmed"]
    run_cli("measure", *settings, "out=result", cwd=tmp_path, exit_status=3, env={"HF_HUB_OFFLINE": "1"})
    (wheel,) = json.loads((tmp_path / "result/summary.json").read_bytes())["wheels"]
    assert wheel["verdict"] == "no verdict"
    assert wheel["grits_per_mm2_ci"] is None
    assert len(read_csv_rows(tmp_path / "result/grits.csv")) == grit_count
    scales = [float(row["scale"]) for row in read_csv_rows(tmp_path / "result/images.csv")]
    assert scales[0] / scales[1] == pytest.approx(2, rel=0.02)


def test_training_starts_from_the_packaged_model_only_for_the_default_network(tmp_path):
    assert dgwseg.Recipe(network={"encoder": "resnet18"}).resolve().init_from is None
    samples = [generate_disc_sample(seed) for seed in range(5)]
    recipe = dgwseg.Recipe(epochs=1, export=False, augment={"crop": 64, "crops_per_epoch": 16})
    model = dgwseg.train([s.pixels for s in samples], [s.labels for s in samples], tmp_path / "run", recipe)
    name = "body.encoder.layer2.0.conv1.weight"  # pretraining changes this stage, and fine-tuning freezes it
    expected = load_file(PRETRAINED_DIRECTORY / "weights.safetensors")[name]
    assert np.array_equal(load_file(tmp_path / "run/model/weights.safetensors")[name], expected)
    assert model.card.scores["val_object_f1"] > 0.9
