"""Write docs/settings.md from the config classes and conf/: `python tests/settings_page.py`."""

import ast
import inspect
import json
import re
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Literal, get_args, get_origin

import yaml

from dgwseg.config import jobs
from dgwseg.config.components import COMPONENT_CLASSES
from dgwseg.config.flattening import flatten_dict

ROOT = Path(__file__).parents[1]
PAGE_PATH = ROOT / "docs/settings.md"
INTRODUCTION = """\
# Settings

This page lists every key of every command. Set one with `key=value`, as in `data.images=DIR`, and unset one with
`key=null`. [Hydra](hydra.md) explains groups, `_target_` and config files of your own. The page is generated from the
config classes by `python tests/settings_page.py`, so change their docstrings and not this file.
"""
COMMAND_NAMES = {"SimulateConfig": "synth"}
"""The commands whose config classes have another name."""


def list_job_classes():
    """Return each command's config class by the command's name."""
    classes = [getattr(jobs, name) for name in jobs.__all__ if name.endswith("Config")]
    return {COMMAND_NAMES.get(cls.__name__, cls.__name__.removesuffix("Config").lower()): cls for cls in classes}


@cache
def read_field_docstrings(config_class):
    """Return the string literal that follows each field of `config_class` or of its base classes, by field name."""
    docstrings = {}
    for cls in filter(is_dataclass, reversed(config_class.__mro__)):
        for statement, following in pairwise(ast.parse(inspect.getsource(cls)).body[0].body):
            match statement, following:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    docstrings[name] = " ".join(text.split())
    return docstrings


def get_default(config_field):
    return config_field.default if config_field.default_factory is MISSING else config_field.default_factory()


def iter_keys(config_class, defaults=None, prefix=""):
    """Yield each dotted key with its default, its annotation and its docstring, which is empty if there is none."""
    for config_field in fields(config_class):
        name = config_field.name
        default = get_default(config_field) if defaults is None else getattr(defaults, name)
        annotation = config_field.type
        group_class = next(filter(is_dataclass, (annotation, *get_args(annotation))), None)
        if group_class:
            yield from iter_keys(group_class, default if is_dataclass(default) else None, f"{prefix}{name}.")
        elif prefix or name not in COMPONENT_CLASSES:
            yield f"{prefix}{name}", default, annotation, read_field_docstrings(config_class).get(name, "")


def format_value(value):
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def format_key_row(key, default, annotation, docstring):
    if key == "out":
        default_text = "A new directory in `outputs/`"
        docstring = docstring or "The output directory."
    elif default is MISSING or default == "???":
        default_text = "Required"
    else:
        default_text = f"`{format_value(default)}`" if default != "" else "Empty"
    description = re.sub(
        r"\b(None|True|False)\b", lambda match: f"`{format_value(ast.literal_eval(match[0]))}`", docstring
    )
    annotation = getattr(annotation, "__value__", annotation)
    if get_origin(annotation) is Literal:
        description += f" One of {', '.join(f'`{choice}`' for choice in get_args(annotation))}."
    return f"| `{key}` | {default_text} | {description.replace('|', r'\|')} |"


def format_option_row(path):
    """Return the row of one option of a group: its file's comment, what it inherits, and the keys that it sets."""
    text = path.read_text(encoding="utf-8")
    comments = re.findall(r"^# (?!@package)(.*)", text, re.MULTILINE)
    values = yaml.safe_load(text)
    settings = []
    for entry in values.pop("defaults", []):
        if isinstance(entry, dict):
            settings += [f"`{group.rpartition('/')[2]}={option}`" for group, option in entry.items()]
        elif entry != "_self_":
            inherited_path = ROOT / "conf" / f"{entry[1:]}.yaml" if entry.startswith("/") else path.with_stem(entry)
            values = yaml.safe_load(inherited_path.read_text(encoding="utf-8")) | values
    for key, value in flatten_dict(values).items():
        if not key.startswith("pretraining.") and "${" not in str(value):
            settings.append(f"`{key}={format_value(value)}`")
    return f"| `{path.parent.name}={path.stem}` | {' '.join([*comments, ', '.join(settings)]).strip()} |"


def build_page():
    sections = [INTRODUCTION]
    for command, config_class in list_job_classes().items():
        rows = [format_key_row(*key) for key in iter_keys(config_class)]
        sections.append(
            "\n".join([f"## dgwseg-{command}\n", "| Key | Default | Meaning |", "|---|---|---|", *rows, ""])
        )
    rows = [format_option_row(path) for path in sorted(ROOT.glob("conf/*/*.yaml"))]
    explanation = (
        "Each option sets the keys that are listed. The keys of `optimizer`, `lr_schedule` and `loss` are the\n"
        "arguments of the class in `_target_`, and [Hydra](hydra.md#optimizers-schedules-and-losses) explains them.\n"
    )
    sections.append(
        "\n".join(["## The groups of dgwseg-train\n", explanation, "| Option | Sets |", "|---|---|", *rows, ""])
    )
    return "\n".join(sections)


def list_undocumented_keys():
    return [
        f"dgwseg-{command} {key}"
        for command, config_class in list_job_classes().items()
        for key, _, _, docstring in iter_keys(config_class)
        if not docstring and key != "out"
    ]


if __name__ == "__main__":
    PAGE_PATH.write_text(build_page(), encoding="utf-8", newline="\n")
    for undocumented_key in list_undocumented_keys():
        print(f"No docstring: {undocumented_key}")
