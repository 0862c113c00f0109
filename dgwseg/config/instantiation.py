"""Construction of the class that a config's `_target_` names."""

import inspect
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dgwseg.config.components import TARGET_KEY, ComponentConfig
from dgwseg.exceptions import InputError, validate_setting


def load_target(config: ComponentConfig, base_class: type) -> Any:
    """Return the class that `config` names. Raise InputError unless it is a subclass of `base_class`."""
    key = f"{config.group}.{TARGET_KEY}"
    try:
        target = pkgutil.resolve_name(config.target)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import {key}={config.target}: {error}. A module of your own must be installed or on PYTHONPATH."
        ) from error
    is_subclass = isinstance(target, type) and issubclass(target, base_class)
    validate_setting(is_subclass, key, config.target, f"a subclass of torch's {base_class.__name__}")
    return target


def list_parameter_names(function: Any) -> list[str]:
    return list(inspect.signature(function).parameters)


def validate_argument_names(config: ComponentConfig, target: type) -> None:
    """Raise InputError if `config` has an argument that the class `target` does not take."""
    parameters = inspect.signature(target).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    if unknown_keys := config.arguments.keys() - parameters.keys():
        key = min(unknown_keys)
        choices = sorted({*parameters, *config.reserved_keys} - {"params", "optimizer"})
        raise InputError(
            f"There is no setting '{config.group}.{key}' for {config.target}. Choose from: {', '.join(choices)}. "
            f"The override ~{config.group}.{key} removes a key that the group's option has."
        )


@contextmanager
def translate_component_errors(config: ComponentConfig) -> Iterator[None]:
    """Raise InputError in place of the error with which a class rejects its arguments or its input."""
    try:
        yield
    except InputError:
        raise
    except (TypeError, ValueError, RuntimeError, KeyError, IndexError, AssertionError, ArithmeticError) as error:
        settings = " ".join(f"{config.group}.{key}={value}" for key, value in config.values.items())
        raise InputError(f"Cannot train with {settings}: {error or type(error).__name__}") from error
