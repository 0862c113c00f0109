"""dgwseg-train"""

import sys
from argparse import ArgumentParser
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import RunMode

import dgwseg
from dgwseg.cli.app import run_app
from dgwseg.cli.arguments import TRAIN_TEXT_KEYS, normalize_component_override
from dgwseg.cli.messages import print_next_steps, print_resume_hint_on_error
from dgwseg.cli.sweeper import Sweeper
from dgwseg.config.jobs import TrainConfig
from dgwseg.exceptions import redact_passwords, validate_setting

CONFIG_LOCATION_OPTIONS = {"--config-dir": "-cd", "--config-name": "-cn", "--config-path": "-cp"}


def run_command(config: TrainConfig) -> float | None:
    """Train, and return the validation score for a third-party sweeper, whose jobs get numbered directories."""
    from dgwseg.classification.classifier import load_classifier
    from dgwseg.inference.evaluation import get_ranking_score
    from dgwseg.models.card import read_model_card
    from dgwseg.reporting.advice import build_advice, describe_scores
    from dgwseg.reporting.class_scores import describe_class_scores

    if config.pretraining:
        print(f"Pretrained model: {dgwseg.run_job(config)['model']}")
        return None
    hydra_config = HydraConfig.get()
    if hydra_config.mode == RunMode.MULTIRUN:
        config = replace(config, out=str(Path(config.out, str(hydra_config.job.num))))
    with print_resume_hint_on_error(Path(config.out)):
        metrics = dgwseg.run_job(config)
    card = read_model_card(Path(config.out, "model"))
    simulated_suffix = " on simulated wheels" if metrics["simulated"] else ""
    print(f"\nValidation{simulated_suffix}: {describe_scores(metrics)}.")
    print(*build_advice(metrics, card), sep="\n")
    if classifier := load_classifier(Path(config.out, "model")):
        print(*describe_class_scores(classifier.validation), sep="\n")
    print_next_steps(config)
    return get_ranking_score(metrics)


def print_effective_config(package: str | None, config: TrainConfig) -> None:
    """Print the values that training would use, or only those under the dotted key `package`."""
    from dgwseg.migrations.recipes import restore_recipe

    restore_recipe(config)
    if config.epochs is None and config.data.images:
        print("# If only some grits are labelled, the default of epochs is lower, and depends on their number.")
    settings = config.resolve().to_dict()
    for key in package.split(".") if package else []:
        validate_setting(isinstance(settings, dict) and key in settings, "--package", package, "a key of the config")
        settings = settings[key]
    print(redact_passwords(yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)), end="")


def main() -> None:
    Plugins.instance().register(Sweeper)
    sys.argv[1:] = map(normalize_component_override, sys.argv[1:])
    task: Callable[[TrainConfig], object] = run_command
    # Hydra's own `--cfg job` would print null for each value that the config classes resolve.
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--cfg", "-c")
    parser.add_argument("--package", "-p")
    parser.add_argument("--resolve", "--multirun", "-m", action="store_true")
    # Declared so that `-cn` is not read as `-c n`. They are passed on to Hydra.
    for name, short_name in CONFIG_LOCATION_OPTIONS.items():
        parser.add_argument(name, short_name, dest=name)
    options, remaining_arguments = parser.parse_known_args()
    if options.cfg == "job":
        locations = [f"{name}={value}" for name in CONFIG_LOCATION_OPTIONS if (value := vars(options)[name])]
        sys.argv[1:] = [*locations, *remaining_arguments]
        task = partial(print_effective_config, options.package)
    run_app("train", TrainConfig, task, TRAIN_TEXT_KEYS, whitelist=["optuna.samplers.*", "hydra_plugins.*"])
