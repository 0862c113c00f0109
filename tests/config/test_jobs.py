import pytest

from dgwseg import DataConfig, InputError, MeasureConfig, Recipe, TrackingConfig, TrainConfig, WearConfig
from dgwseg.exceptions import redact_passwords


def test_resolve_fills_the_defaults_of_a_copy():
    recipe = Recipe(optimizer="rmsprop")
    resolved = recipe.resolve()
    assert (resolved.lr, resolved.batch_size, resolved.epochs) == (2e-3, 4, 6)
    resolved.network.width = 1
    assert (recipe.lr, recipe.batch_size, recipe.epochs, recipe.network.width) == (None, None, None, 8)


@pytest.mark.parametrize(
    "images, epochs, default_epochs, expected", [(None, None, None, 3), ("x", None, 7, 7), ("x", 5, 7, 5)]
)
def test_resolve_prefers_given_epochs_to_the_defaults(images, epochs, default_epochs, expected):
    config = TrainConfig(epochs=epochs, data=DataConfig(images=images))
    assert config.resolve(default_epochs).to_recipe().epochs == expected
    assert config.epochs == epochs


@pytest.mark.parametrize("config_class", [MeasureConfig, WearConfig])
@pytest.mark.parametrize(
    "option, expected",
    [({"flips": True}, "flips=true"), ({"device": "cpu"}, "device=cpu"), ({"scale": 2}, "scale=2")],
)
def test_model_options_are_rejected_with_masks(config_class, option, expected):
    with pytest.raises(InputError, match=f"{expected} .* no effect with masks="):
        config_class(masks="masks", out="out", **option)


def test_config_yaml_has_no_password():
    config = TrainConfig(tracking=TrackingConfig(uri="http://ann:secret@127.0.0.1:5000"))
    assert "uri: http://ann:***@127.0.0.1:5000" in config.to_yaml()


def test_redact_passwords_covers_user_info_and_query():
    redacted = redact_passwords("see postgresql://ann:p@ss@db/x?password=pw&a=1")
    assert redacted == "see postgresql://ann:***@db/x?password=***&a=1"
