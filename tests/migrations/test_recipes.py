import json
import shutil
from pathlib import Path

import pytest

from dgwseg.config.jobs import TrainConfig
from dgwseg.migrations.recipes import restore_recipe, restore_search_budget

TESTS_DIRECTORY = Path(__file__).parents[1]


@pytest.mark.parametrize("archive", ["format_1/stored.zip", "format_2/stored.tar.xz"])
def test_stored_runs_and_sweeps_keep_their_imagenet_initialization(archive, tmp_path):
    shutil.unpack_archive(TESTS_DIRECTORY / archive, tmp_path)
    for name, expected in {"unfinished": None, "sweep": None, "new": "pretrained"}.items():
        config = TrainConfig(out=str(tmp_path / name))
        restore_recipe(config)
        assert config.resolve().init_from == expected


@pytest.mark.parametrize("archive", ["format_1/stored.zip", "format_2/stored.tar.xz"])
def test_stored_sweeps_keep_their_default_budget(archive, tmp_path):
    shutil.unpack_archive(TESTS_DIRECTORY / archive, tmp_path)
    for name, expected in {"sweep": (30, 18, 2), "new": (16, 9, 2)}.items():
        config = TrainConfig(out=str(tmp_path / name))
        restore_search_budget(config, overridden_keys={"search.finalists"})
        assert (config.search.trials, config.search.epochs, config.search.finalists) == expected


@pytest.mark.parametrize("version, stored_epochs", [(1, 12), (2, 10), (2, 2)])
def test_stored_quick_run_keeps_its_epoch_count(version, stored_epochs, tmp_path):
    job = {"command": "dgwseg-train", "format_version": version, "settings": {"epochs": stored_epochs}}
    (tmp_path / "started.json").write_text(json.dumps(job))
    config = TrainConfig(out=str(tmp_path), epochs=2)
    restore_recipe(config)
    assert config.epochs == stored_epochs
