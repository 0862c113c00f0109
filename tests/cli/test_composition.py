"""The config that Hydra composes from conf/ and the command line."""

from pathlib import Path

import pytest
import torch
import yaml
from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigStore
from hypothesis import given, settings
from hypothesis import strategies as st
from support import generate_disc_sample, run_cli

from dgwseg.cli.app import to_dataclass
from dgwseg.cli.arguments import TEXT_KEYS, normalize_component_override, quote_argument
from dgwseg.cli.sweep import plan_workers
from dgwseg.cli.sweep_plan import build_sweep_plan
from dgwseg.config.jobs import TrainConfig
from dgwseg.config.training import Recipe
from dgwseg.data.splitting import Split
from dgwseg.exceptions import InputError
from dgwseg.sweep.supervisor import WorkerResources
from dgwseg.training.run import TrainingRun

CONF_DIRECTORY = Path(__file__).parents[2] / "conf"
GROUPS = sorted({path.parent.name for path in CONF_DIRECTORY.glob("*/*.yaml")})


@pytest.fixture(scope="module", autouse=True)
def initialize_hydra():
    ConfigStore.instance().store(name="train_schema", node=TrainConfig)
    with initialize_config_module("dgwseg.conf"):
        yield


def compose_config(*overrides):
    return to_dataclass(compose("train", ["out=x", *map(normalize_component_override, overrides)]))


def build_plan(*arguments):
    arguments = [normalize_component_override(argument) for argument in arguments]
    fixed_overrides = [argument for argument in arguments if "," not in argument]
    return build_sweep_plan(compose("train", ["out=x", *fixed_overrides], return_hydra_config=True), arguments)


def list_options(group):
    return [path.stem for path in (CONF_DIRECTORY / group).glob("*.yaml")]


@pytest.mark.parametrize("group", GROUPS)
def test_group_options_compose_to_distinct_configs(group):
    configs = [compose_config(f"{group}={option}") for option in list_options(group)]
    assert len({repr(config) for config in configs}) == len(configs) > 1
    assert all(config.to_recipe().epochs > 0 for config in configs)


@pytest.mark.parametrize("group", ["optimizer", "lr_schedule", "network", "loss", "augment"])
def test_recipe_reads_group_options_as_hydra_does(group):
    for option in list_options(group):
        assert getattr(Recipe(**{group: option}), group) == getattr(compose_config(f"{group}={option}"), group)


@pytest.mark.parametrize("key", ["momentum", "network.widht", "data.mask", "search.trails"])
def test_appended_unknown_key_is_rejected(key):
    with pytest.raises(InputError, match=f"no setting '{key}'"):
        compose_config(f"+{key}=1")


def test_search_settings_are_reported_as_unused_without_multirun():
    config = compose_config("search.trials=3", "+search.start.lr=0.1")
    assert set(config.find_ignored_overrides()) == {"search.trials=3", "search.start.lr=0.1"}
    assert not config.find_ignored_overrides(is_sweep=True)
    assert not compose_config("experiment=paper_adam").find_ignored_overrides()


def build_trainer(*overrides):
    """Return the trainer for eight images that each fill one crop of the paper's recipe."""
    config = compose_config("network.weights=null", "network.encoder=resnet18", "device=cpu", *overrides)
    samples = [generate_disc_sample(seed) for seed in range(9)]
    return TrainingRun(config.to_recipe(), Split(train=samples[:8], val=samples[8:])).trainer


def test_appended_momentum_reaches_the_optimizer():
    optimizer = build_trainer("optimizer=sgd", "+optimizer.momentum=0.9").optimizer
    assert isinstance(optimizer, torch.optim.SGD)
    assert {group["momentum"] for group in optimizer.param_groups} == {0.9}


def test_target_on_the_command_line_builds_any_optimizer_with_its_arguments():
    overrides = ["optimizer._target_=torch.optim.RAdam", "optimizer.eps=1e-6", "optimizer.betas=[0.8,0.9]"]
    optimizer = build_trainer(*overrides, "optimizer.lr=0.02").optimizer
    assert type(optimizer) is torch.optim.RAdam
    assert [optimizer.defaults[key] for key in ("lr", "eps", "betas")] == [0.02, 1e-6, (0.8, 0.9)]


@pytest.mark.parametrize("optimizer, expected", [("adamw", 1e-3), ("sgd", 0.025)])
def test_learning_rate_group_scales_the_optimizers_own_rate(optimizer, expected):
    assert compose_config("learning_rate=low", f"optimizer={optimizer}").lr == expected


def test_cfg_job_prints_effective_values_with_an_option_from_config_dir(tmp_path):
    (tmp_path / "optimizer").mkdir()
    (tmp_path / "optimizer/radam.yaml").write_text("_target_: torch.optim.RAdam\n_partial_: true\nlr: 0.003\n")
    output = run_cli("train", "-cd", tmp_path, "--cfg", "job", "optimizer=radam", "data.images=x", cwd=tmp_path)
    config = yaml.safe_load(output)
    assert [config[key] for key in ("lr", "batch_size", "epochs", "init_from")] == [0.003, 4, 6, "pretrained"]
    assert config["optimizer"] == {"name": "radam", "_target_": "torch.optim.RAdam"}
    assert [path.name for path in tmp_path.iterdir()] == ["optimizer"]


def test_swept_argument_of_a_target_needs_no_prefix():
    plan = build_plan("optimizer.eps=1e-8,1e-6")
    assert list(plan.space.dimensions) == ["optimizer.eps"]
    assert plan.build_trial_config({"optimizer.eps": 1e-6}).optimizer.arguments["eps"] == 1e-6


@pytest.mark.parametrize(
    "name, optimizer_class, epoch_count, batch_size, lr",
    [
        ("adamax", torch.optim.Adamax, 60, 4, 1e-3),
        ("adam", torch.optim.Adam, 40, 2, 1e-4),
        ("rmsprop", torch.optim.RMSprop, 30, 2, 1e-3),
    ],
)
def test_experiment_builds_the_trainer_of_the_papers_table_5(name, optimizer_class, epoch_count, batch_size, lr):
    trainer = build_trainer(f"experiment=paper_{name}")
    assert type(trainer.optimizer) is optimizer_class
    assert {group["lr"] for group in trainer.optimizer.param_groups} == {lr}
    assert (trainer.epoch_count, trainer.steps_per_epoch) == (epoch_count, 8 // batch_size)
    recipe = trainer.recipe
    assert (recipe.lr_schedule.name, recipe.augment.flips, recipe.network.frozen_stages) == ("constant", False, 0)


def test_groups_and_keys_override_an_experiment():
    recipe = compose_config("experiment=paper_adam", "duration=quick", "batch_size=7", "optimizer=sgd").to_recipe()
    assert (recipe.epochs, recipe.batch_size, recipe.optimizer.name) == (10, 7, "sgd")


@pytest.mark.parametrize(
    "overrides, epoch_count",
    [
        (["data.images=x"], 6),
        (["data.images=x", "init_from=null"], 28),
        (["duration=standard"], 28),
        (["duration=quick"], 2),
        (["duration=quick", "network.encoder=resnet18"], 10),
        ([], 3),
    ],
)
def test_default_epochs_depend_on_the_data_and_the_initial_weights(overrides, epoch_count):
    assert compose_config(*overrides).to_recipe().epochs == epoch_count


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.sampled_from([*"é ()[]{},'\"\\=:*?#1.", "${a}", "2024", "true"]), max_size=6))
def test_quote_argument_preserves_any_path(parts):
    path = "".join(["0", *parts])
    assert compose_config(quote_argument(f"data.images={path}", TEXT_KEYS)).data.images == path


def test_quote_argument_preserves_accents_in_lists():
    config = compose_config(quote_argument("data.grit_classes=[Körner, grit]", TEXT_KEYS))
    assert config.data.grit_classes == ["Körner", "grit"]


@pytest.mark.parametrize("name, size", [("a", 8640), ("b", 1296), ("c", 144)])
def test_paper_search_spaces_have_the_published_sizes(name, size):
    plan = build_plan(f"search=paper_{name}")
    assert (plan.space.size, plan.space.distinct_count, plan.initial_params) == (size, size / 4, None)
    assert plan.base_config.loss.arguments["jaccard"] == 1


def test_overrides_add_replace_and_pin_the_dimensions_of_a_named_space():
    space = build_plan("search=default", "magnify=1", "lr=1e-3,1e-4", "optimizer=adam,sgd").space
    assert "magnify" not in space.dimensions
    assert "augment.zoom" in space.dimensions
    assert space.discrete_values["lr"] == [1e-4, 1e-3]
    assert space.discrete_values["optimizer"] == ["adam", "sgd"]


def test_momentum_applies_to_every_swept_optimizer():
    plan = build_plan("optimizer=sgd,rmsprop", "optimizer.momentum=0.9")
    optimizers = [plan.build_trial_config(params).optimizer for params in plan.space.iter_grid()]
    assert {(optimizer.name, optimizer.arguments["momentum"]) for optimizer in optimizers} == {
        ("sgd", 0.9),
        ("rmsprop", 0.9),
    }


@pytest.mark.parametrize(
    "overrides, worker_count, concurrent_count, thread_count",
    [
        (["hydra.launcher.n_jobs=2"], 2, 2, 8),
        (["hydra.launcher.n_jobs=2", "hydra.sweeper.n_jobs=5"], 5, 2, 8),
        (["hydra.launcher.n_jobs=2", "hydra.launcher.inner_max_num_threads=3"], 2, 2, 6),
    ],
)
def test_joblib_workers_share_the_threads(overrides, worker_count, concurrent_count, thread_count, monkeypatch):
    monkeypatch.setattr("torch.get_num_threads", lambda: 8)
    config = compose("train", ["out=x", "hydra/launcher=joblib", *overrides], return_hydra_config=True)
    expected_resources = WorkerResources(worker_count=concurrent_count, thread_count=thread_count)
    assert plan_workers(config) == (worker_count, expected_resources)


def test_swept_overrides_alone_give_exactly_those_full_length_runs():
    plan = build_plan("data.images=x", "optimizer=adam,rmsprop")
    assert list(plan.space.iter_grid()) == [{"optimizer": "adam"}, {"optimizer": "rmsprop"}]
    assert (plan.base_config.search.early_stopping, plan.base_config.search.reruns) == ("none", 0)
    expected = Recipe(optimizer="rmsprop", lr=2e-3, batch_size=4, epochs=6, init_from="pretrained")
    assert plan.build_trial_config({"optimizer": "rmsprop"}).to_recipe() == expected


def test_default_sweep_starts_from_the_defaults_or_from_search_start():
    plan = build_plan()
    expected = Recipe(lr=4e-3, batch_size=4, epochs=9, init_from="pretrained", augment={"crops_per_epoch": 96})
    assert plan.build_trial_config(plan.initial_params).to_recipe() == expected
    assert build_plan("+search.start.lr=0.2").initial_params == plan.initial_params | {"lr": 0.2}


@pytest.mark.parametrize("duration", ["epochs=5", "duration=quick", "epochs=5,10"])
def test_sweep_with_a_given_duration_has_full_epochs(duration):
    assert build_plan(duration).build_trial_config({}).augment.crops_per_epoch == 384
