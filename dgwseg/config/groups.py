"""Build a recipe's nested settings from the values that the command line takes: a group's option, or its keys."""

import os
from collections.abc import Mapping
from dataclasses import field, fields
from importlib.resources import files
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, Union, get_args, get_origin

import yaml

from dgwseg.exceptions import InputError, validate_setting

TYPE_DESCRIPTIONS = {
    bool: "true or false",
    int: "an integer",
    float: "a number",
    str: "a string",
    type(None): "null",
}

if TYPE_CHECKING:

    class Group[Config]:
        """A field that is read as `Config`, and initialized with anything that `build_group_config` takes."""

        def __get__(self, instance: object, owner: type | None = None) -> Config: ...
        def __set__(self, instance: object, value: Config | str | Mapping[str, object]) -> None: ...

else:

    class Group:
        """At run time `Group[Config]` is `Config`, which is the annotation that OmegaConf needs."""

        def __class_getitem__(cls, schema: type) -> type:
            return schema


def group_field(schema: type) -> Any:
    """Return the dataclass field for a `Group[schema]`, whose default is `schema()`."""
    return field(default_factory=schema)


def build_group_config[Config](group: str, schema: type[Config], value: object) -> Config:
    """Return `value` as an instance of the dataclass `schema`.

    `value` is such an instance, a mapping of its fields, or the name of an option in conf/<group>/.
    """
    if isinstance(value, str):
        value = read_group_option(group, value)
    if isinstance(value, schema):
        value = vars(value)
    if not isinstance(value, Mapping):
        raise InputError(f"Invalid value {group}={value!r}: expected an option's name, a dict or {schema.__name__}.")
    return schema(**convert_field_values(schema, value, prefix=f"{group}."))


def convert_field_values(schema: Any, values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return `values` with paths and NumPy scalars converted to built-in types, which JSON and YAML can store.

    Raises InputError unless each key is a field of the dataclass `schema`, and its value has that field's type.
    """
    annotations = {schema_field.name: schema_field.type for schema_field in fields(schema)}
    converted = {}
    for key, value in values.items():
        if key not in annotations:
            raise InputError(f"There is no setting '{prefix}{key}'. Choose from: {', '.join(sorted(annotations))}.")
        converted[key] = convert_to_builtin(value)
        annotation = annotations[key]
        validate_setting(
            _has_type(converted[key], annotation), f"{prefix}{key}", repr(value), _describe_type(annotation)
        )
    return converted


def convert_to_builtin(value: Any) -> Any:
    """Return `value` in a type that is unchanged by a round trip through JSON."""
    if isinstance(value, tuple | list):
        return [convert_to_builtin(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Real) and hasattr(value, "item"):
        return value.item()
    return value


def read_group_option(group: str, option: str) -> dict[str, Any]:
    """Return the keys of conf/<group>/<option>.yaml, merged over those of the options that it inherits."""
    directory = files("dgwseg.conf") / group
    options = sorted(file.name.removesuffix(".yaml") for file in directory.iterdir())
    if option not in options:
        raise InputError(f"There is no {group}={option}. Choose from: {', '.join(options)}.")
    values = yaml.safe_load((directory / f"{option}.yaml").read_text(encoding="utf-8"))
    inherited: dict[str, Any] = {}
    for parent_option in values.pop("defaults", []):
        if parent_option != "_self_":
            inherited |= read_group_option(group, parent_option)
    return inherited | values


def _has_type(value: object, annotation: Any) -> bool:
    if get_origin(annotation) is Literal:
        return value in get_args(annotation)
    if get_origin(annotation) is Union:
        return any(_has_type(value, member) for member in get_args(annotation))
    if annotation is bool:
        return value in (True, False)
    return isinstance(value, Real if annotation is float else annotation)


def _describe_type(annotation: Any) -> str:
    if get_origin(annotation) is Literal:
        return f"one of {', '.join(get_args(annotation))}"
    if get_origin(annotation) is Union:
        return ", or ".join(_describe_type(member) for member in get_args(annotation))
    return TYPE_DESCRIPTIONS.get(annotation) or annotation.__name__
