"""A run that release 0.2.0 started keeps its split and its wheels, although the rules for both have changed."""

import json

import pytest
from support import write_disc_sample

from dgwseg.config.data import DataConfig
from dgwseg.config.jobs import TrainConfig
from dgwseg.exceptions import InputError
from dgwseg.imaging.micrograph import read_image
from dgwseg.imaging.tiff import write_image
from dgwseg.pipelines.splits import choose_splits, load_training_samples

NAMES = [f"jan/W{index % 2}/spot {index // 2 % 2}/w{index // 4}_jpg.rf.{index:032x}" for index in range(8)]
STORED_SPLIT = {"train": sorted(NAMES[:6]), "val": sorted(NAMES[6:])}


@pytest.fixture
def config(tmp_path):
    for seed, name in enumerate(NAMES):
        write_disc_sample(tmp_path / "images", name, seed, tmp_path / "masks")
    data = DataConfig(str(tmp_path / "images"), str(tmp_path / "masks"), labelled="all")
    return TrainConfig(out=str(tmp_path / "run"), data=data)


def write_started_run(directory, format_version):
    directory.mkdir()
    job = {"command": "dgwseg-train", "settings": {}, "format_version": format_version}
    (directory / "started.json").write_text(json.dumps(job))
    (directory / "split.json").write_text(json.dumps(STORED_SPLIT))
    (directory / "config.yaml").write_text("data: {val_fraction: 0.2, split_seed: 0}")


def get_split(config):
    (split,) = choose_splits(config, load_training_samples(config)).values()
    return split


def test_format_2_run_keeps_its_split_and_wheels(config, tmp_path):
    write_started_run(tmp_path / "run", 2)
    split = get_split(config)
    assert split.names == STORED_SPLIT
    wheels = {(sample.metadata.wheel, sample.metadata.wheel_type) for sample in split.train}
    assert wheels == {("W0", "jan"), ("W1", "jan")}


def test_split_is_not_restored_after_settings_or_images_change(config, tmp_path):
    write_started_run(tmp_path / "run", 2)
    config.data.val_fraction = 0.5
    assert len(get_split(config).val) == 4
    config.data.val_fraction = 0.2
    write_disc_sample(tmp_path / "images", "jan/W0/spot 0/new", 9, tmp_path / "masks")
    split = get_split(config)
    assert len(split.train + split.val) == 9


def test_current_format_run_requires_wheel_level(config, tmp_path):
    write_started_run(tmp_path / "run", 3)
    with pytest.raises(InputError, match=r"data\.wheel_level=2 for W0, W1"):
        get_split(config)


def test_format_2_run_resumes_only_if_a_changed_data_bar_explains_its_fingerprints(config, tmp_path):
    write_started_run(tmp_path / "run", 2)
    stored_fingerprints = {"training data": "0" * 16, "validation data": "1" * 16}
    job = {"command": "dgwseg-train", "settings": stored_fingerprints, "format_version": 2}
    (tmp_path / "run/started.json").write_text(json.dumps(job))
    assert get_split(config).fingerprints != stored_fingerprints

    # Release 0.2.0 missed a data bar whose text touches its upper edge.
    image_path = tmp_path / "images" / f"{NAMES[0]}.tif"
    pixels = read_image(image_path).pixels
    pixels[-16:] = 0
    pixels[-16:-12, 1::5] = 255
    pixels[-6:-2, 2::5] = 255
    write_image(image_path, pixels)
    split = get_split(config)
    assert split.fingerprints == stored_fingerprints
    assert "cannot be verified" in split.warnings[-1]
