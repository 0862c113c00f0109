from dataclasses import replace

import pytest
from support import generate_disc_sample

from dgwseg.config.jobs import TrainConfig
from dgwseg.data.splitting import Split
from dgwseg.sweep.rerun_splits import list_rerun_folds

SAMPLES = [generate_disc_sample(seed) for seed in range(4)]
SPLIT = Split(train=SAMPLES[:3], val=SAMPLES[3:])


def test_folds_validate_on_each_training_image_once_and_train_on_the_others():
    folds = list_rerun_folds(SPLIT, TrainConfig())
    assert sorted(name for fold in folds for name in fold.names["val"]) == SPLIT.names["train"]
    for fold in folds:
        assert sorted(fold.names["train"] + fold.names["val"]) == [sample.name for sample in SAMPLES]


@pytest.mark.parametrize(
    "split, config",
    [
        (Split(train=SAMPLES[:1], val=SAMPLES[1:2]), TrainConfig()),
        (Split(train=SAMPLES[:3], val=SAMPLES[3:] * 10), TrainConfig()),
        (replace(SPLIT, val=[replace(SAMPLES[3], metadata=replace(SAMPLES[3].metadata, split="val"))]), TrainConfig()),
        (SPLIT, TrainConfig(init_from="run")),
    ],
    ids=["one training image", "enough validation images", "the user's split", "a parent run"],
)
def test_reruns_keep_the_split(split, config):
    assert list_rerun_folds(split, config) == []
