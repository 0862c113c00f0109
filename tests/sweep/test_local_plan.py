"""Plans that are built from a config object, without Hydra."""

import pytest
from hydra_plugins.hydra_optuna_sweeper._impl import create_params_from_overrides

from dgwseg.config.jobs import TrainConfig
from dgwseg.config.search import SearchConfig
from dgwseg.exceptions import InputError
from dgwseg.sweep.local_plan import create_local_plan
from dgwseg.sweep.space_parser import parse_dimension


@pytest.mark.parametrize(
    "text",
    [
        "1e-1, 1e-2",
        "2, 4, 8",
        "adam, rmsprop",
        "true, false",
        "resnet18, resnet34.tv_in1k",
        "range(2, 9, 2)",
        "range(0.1, 0.4, 0.1)",
        "choice(2, 4)",
        "range(2, 8, 2)",
        "range(1, 4)",
        "range(0.5, 1.5, 0.25)",
        "interval(0, 1)",
        "int(interval(1, 9))",
        "tag(log, interval(1e-3, 1.6e-2))",
    ],
)
def test_parse_dimension_agrees_with_hydra(text):
    expected_dimensions = create_params_from_overrides([f"key={text}"])[0]
    assert parse_dimension("key", text) == expected_dimensions["key"]


def test_parse_dimension_converts_null_and_quoted_strings():
    assert parse_dimension("network.weights", "null, 'weights/a-1.safetensors'").choices == (
        None,
        "weights/a-1.safetensors",
    )


@pytest.mark.parametrize(
    "text", ["", "range(1, 2, 0)", "interval(1)", "interval(2, 1)", "glob(*)", "uniform(1, 2)", "a-b, c", [1, 2]]
)
def test_parse_dimension_rejects_invalid_text(text):
    with pytest.raises(InputError, match=r"search\.space\.lr="):
        parse_dimension("lr", text)


def test_default_space_omits_the_settings_that_are_given(tmp_path):
    plan = create_local_plan(TrainConfig(out=str(tmp_path), magnify=2))
    assert "magnify" not in plan.space.dimensions
    config = plan.build_trial_config({"lr": 0.002, "augment.zoom": 0.5})
    assert (config.lr, config.augment.zoom, config.magnify) == (0.002, 0.5, 2)
    assert (config.epochs, config.augment.crops_per_epoch) == (9, 96)


def test_swept_architecture_gets_its_own_default_depth(tmp_path):
    search_config = SearchConfig(space={"network.architecture": "unet, fpn"})
    plan = create_local_plan(TrainConfig(out=str(tmp_path), search=search_config))
    assert [plan.build_trial_config(params).network.depth for params in plan.space.iter_grid()] == [4, 5]


@pytest.mark.parametrize("key", ["learning_rate", "lr.max", "network.size"])
def test_unknown_dimension_is_rejected(key, tmp_path):
    plan = create_local_plan(TrainConfig(out=str(tmp_path), search=SearchConfig(space={key: "1, 2"})))
    with pytest.raises(InputError, match=f"no setting '{key}'"):
        plan.build_trial_config({key: 1})
