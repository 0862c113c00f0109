"""Quoting of command-line overrides, so that Hydra passes paths and non-ASCII text through unchanged."""

import os
import re
from collections.abc import Collection

from hydra.core.override_parser.types import Quote, QuotedString

from dgwseg.config.components import COMPONENT_CLASSES
from dgwseg.exceptions import InputError

TEXT_KEYS = frozenset({"out", "input", "images", "masks", "table", "model", "init_from", "sam_weights"})
"""The suffixes of the keys whose values every command takes literally."""
TRAIN_TEXT_KEYS = ("weights", "uri", "storage", "study_name", "tracking.experiment")
"""The further suffixes of dgwseg-train."""
COMPONENT_KEY_ALIASES = {"optimizer.lr": "lr", "optimizer.name": "optimizer", "lr_schedule.name": "lr_schedule"}
"""The key that each of these overrides sets."""


def normalize_component_override(argument: str) -> str:
    """Return `argument` with the prefix `++` if it sets an argument of a `_target_`, and with any alias replaced.

    Such a key then needs no prefix, whether or not the group's option has it. The class rejects unknown arguments.
    """
    key, separator, value = argument.lstrip("+").partition("=")
    if key in COMPONENT_KEY_ALIASES:
        return f"{COMPONENT_KEY_ALIASES[key]}{separator}{value}"
    group, dot, _ = key.partition(".")
    return f"++{key}={value}" if separator and dot and group in COMPONENT_CLASSES else argument


def quote_literal(text: str) -> str:
    """Return `text` quoted and escaped, so that Hydra parses it as a string and OmegaConf interpolates nothing."""
    escaped = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    return QuotedString(escaped, Quote.single).with_quotes()


def quote_argument(argument: str, text_keys: Collection[str]) -> str:
    """Return the override `argument` with its value quoted if its key ends in one of `text_keys`, or it is not ASCII.

    A leading `~` is expanded in the values of `text_keys`, since shells do not expand it in `data.images=~/x`.
    """
    key, separator, value = argument.partition("=")
    is_quoted = re.fullmatch(r"""(['"]).*\1""", value)
    if value == "null" or is_quoted or key.startswith("-"):
        return argument
    is_text_key = separator and any(f".{key.lstrip('+')}".endswith(f".{suffix}") for suffix in text_keys)
    if not is_text_key:
        if value.isascii() or "'" in value or '"' in value:
            return argument
        return f"{key}={_quote_list_items(value)}"
    if not value:
        raise InputError(f"{key}= has no value. Give it one, or leave it out.")
    return f"{key}={quote_literal(os.path.expanduser(value))}"  # noqa: PTH111  (Path would rewrite a URL's slashes)


def unquote_argument(argument: str) -> str:
    """Return `argument` without the quotes that `quote_argument` would add again, for display."""
    unquoted = re.sub(r"^([^=]+)='([^'\\]*)'$", r"\1=\2", argument)
    return unquoted if quote_argument(unquoted, TEXT_KEYS) == argument else argument


def _quote_list_items(value: str) -> str:
    """Return `value` with each item quoted. Hydra's lexer rejects accents, as in `grit_classes=[Körner,Diamant]`."""
    return re.sub(r"[^\[\],]+", lambda match: quote_literal(match[0].strip()), value)
