"""The default learning rate of a run on sparse labels."""

import json
from dataclasses import replace

import pytest
from support import generate_disc_sample

from dgwseg.config.jobs import TrainConfig
from dgwseg.data.coverage import Coverage
from dgwseg.data.splitting import Split
from dgwseg.pipelines.train import _resolve_for_split


@pytest.mark.parametrize(
    ("is_sparse", "settings", "stored_format", "expected_lr"),
    [
        (True, {}, None, 5e-4),
        (True, {"lr": 0.01}, None, 0.01),
        (True, {"init_from": None}, None, 4e-3),
        (True, {"init_from": "earlier_run"}, 2, 4e-3),
        (False, {}, None, 4e-3),
    ],
)
def test_only_new_fine_tuning_on_sparse_labels_has_a_lower_lr(
    tmp_path, is_sparse, settings, stored_format, expected_lr
):
    if stored_format:
        record = {"format_version": stored_format, "command": "dgwseg-train", "settings": {}}
        (tmp_path / "started.json").write_text(json.dumps(record))
    sample = replace(generate_disc_sample(0), coverage=Coverage(is_sparse=is_sparse))
    config = _resolve_for_split(TrainConfig(out=str(tmp_path), **settings), Split(train=[sample], val=[]))
    assert config.lr == pytest.approx(expected_lr)
