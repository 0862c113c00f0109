"""The entry point that all commands share: compose a typed config, and report user errors without a traceback."""

import os
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dgwseg.cli.arguments import TEXT_KEYS, quote_argument
from dgwseg.cli.errors import describe_config_error, describe_unknown_key
from dgwseg.config.components import OptimizerConfig
from dgwseg.config.training import Recipe
from dgwseg.exceptions import InputError, format_user_error
from dgwseg.text import configure_logging

INTERRUPTED_EXIT_STATUS = 130


def scale_default_lr(factor: float, *, _root_: DictConfig) -> float:
    """Return `factor` times the optimizer's own learning rate. The `learning_rate` group interpolates it."""
    return factor * OptimizerConfig(**_root_.optimizer).default_lr


def scale_default_epochs(factor: float, *, _root_: DictConfig) -> int:
    """Return `factor` times the default epoch count for the initial weights. The `duration` group interpolates it."""
    return round(factor * Recipe(init_from=_root_.init_from, network=dict(_root_.network)).get_default_epochs())


OmegaConf.register_resolver("scale_default_lr", scale_default_lr, replace=True)
OmegaConf.register_resolver("scale_default_epochs", scale_default_epochs, replace=True)


def run_app[Config](
    name: str,
    schema: type[Config],
    task: Callable[[Config], object],
    text_keys: Collection[str] = (),
    whitelist: Collection[str] = (),
) -> None:
    """Compose conf/<name>.yaml and the command line over the dataclass `schema`, and call `task` with the result.

    `text_keys` extends `TEXT_KEYS`. `whitelist` has the patterns of further targets that Hydra may instantiate.
    """
    ConfigStore.instance().store(name=f"{name}_schema", node=schema)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises its errors, and does not print them
    configure_logging()

    @hydra.main("pkg://dgwseg.conf", name, execution_whitelist=["dgwseg.*", *whitelist])
    def run_task(config: DictConfig) -> object:
        with exit_on_user_error(schema):  # also needed here, or Hydra prints its own line first
            return task(to_dataclass(config))

    with exit_on_user_error(schema):
        if name != "train" and {"--multirun", "-m"} & set(sys.argv):
            raise InputError("Only dgwseg-train takes --multirun.")
        sys.argv[1:] = [quote_argument(argument, {*TEXT_KEYS, *text_keys}) for argument in sys.argv[1:]]
        run_task()


def to_dataclass(config: DictConfig) -> Any:
    """Return `config` as an instance of its schema, whose dataclasses validate their values."""
    if missing_keys := sorted(OmegaConf.missing_keys(config)):
        raise InputError(f"Give {' and '.join(f'{key}=…' for key in missing_keys)}. See --help for examples.")
    _reject_unknown_keys(config, OmegaConf.get_type(config))
    return OmegaConf.to_object(config)


@contextmanager
def exit_on_user_error(schema: type) -> Iterator[None]:
    """Exit with a message in place of a traceback for Ctrl-C, and for every error that is not a bug in dgwseg."""
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:  # first, since one of these is also an OSError
        sys.exit(f"Error: {describe_config_error(error, schema)}")
    except (InputError, OSError, MemoryError) as error:
        sys.exit(f"Error: {format_user_error(error)}")
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        sys.exit(INTERRUPTED_EXIT_STATUS)


def _reject_unknown_keys(config: DictConfig, root_schema: Any, prefix: str = "") -> None:
    """Raise InputError for a key that `+key=value` has added and that the schema does not declare."""
    schema = OmegaConf.get_type(config)
    if not is_dataclass(schema):  # a free-form mapping, such as search.space
        return
    declared_keys = {field.name for field in fields(schema)}
    for key, value in config.items_ex(resolve=False):
        if key not in declared_keys:
            raise InputError(describe_unknown_key(f"{prefix}{key!s}", root_schema))
        if isinstance(value, DictConfig):
            _reject_unknown_keys(value, root_schema, f"{prefix}{key!s}.")
