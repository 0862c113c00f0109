"""Every setting of a recipe takes effect, is rejected, or is reported as unused."""

from pathlib import Path

import numpy as np
import pytest

from dgwseg.config.data import DataConfig
from dgwseg.config.flattening import flatten_dict
from dgwseg.config.jobs import TrainConfig
from dgwseg.config.network import NetworkConfig
from dgwseg.config.training import Recipe
from dgwseg.exceptions import InputError


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"optimizer": {"name": "sgd", "_target_": "torch.optim.Adam"}}, "optimizer.name=sgd contradicts"),
        ({"optimizer": {"_target_": 3}}, "optimizer._target_=3.*dotted name"),
        ({"optimizer": "adan"}, "no optimizer=adan. Choose from: adadelta"),
        ({"optimizer": {"name": "adan"}}, "no optimizer=adan"),
        ({"network": {"encodr": "resnet18"}}, "no setting 'network.encodr'"),
        ({"network": {"width": "8"}}, "network.width='8'.*an integer"),
        ({"loss": 3}, "loss=3"),
        ({"lr": "1e-3"}, "lr='1e-3'.*a number"),
        ({"precision": "half"}, "precision='half'.*bfloat16"),
    ],
)
def test_recipe_rejects_invalid_values(arguments, message):
    with pytest.raises(InputError, match=message):
        Recipe(**arguments)


def test_recipe_converts_numpy_scalars_and_paths():
    recipe = Recipe(lr=np.float64(0.1), epochs=np.int64(3), init_from=Path("run"))
    assert (recipe.lr, recipe.epochs, recipe.init_from) == (0.1, 3, "run")
    assert (type(recipe.lr), type(recipe.epochs)) == (float, int)  # JSON and YAML reject NumPy's types


def test_effective_settings_omit_keys_without_effect():
    network = NetworkConfig(architecture="fpn", weights=None)
    config = TrainConfig(optimizer="rmsprop", network=network, scale=1, magnify=2, data=DataConfig(images="images"))
    settings = config.get_effective_settings()
    keys = set(flatten_dict(settings))
    assert settings["optimizer"] == {
        "name": "rmsprop",
        "_target_": "torch.optim.RMSprop",
        "alpha": 0.9,
        "eps": 1e-7,
        "momentum": 0,
    }
    assert not {"magnify", "network.width", "network.frozen_stages", "encoder_lr_share", "synth.count"} & keys
    assert {"scale", "network.depth", "data.val_fraction"} <= keys
    assert list(config.find_ignored_overrides()) == ["magnify=2"]
