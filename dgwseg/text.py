"""Normalizing, sorting, escaping and printing text."""

import logging
import re
import sys
import threading
import unicodedata
from collections.abc import Sequence
from typing import Any, cast

from tqdm import tqdm

CELL_START_PATTERN = r"(^|[;\t\r\n])"
"""Matches where a cell begins if a comma-separated file is opened with the delimiter of another locale."""
FORMULA_LOOKAHEAD_PATTERN = r"""(?=['"\s]*[=+\-@])"""


def normalize_name(name: str) -> str:
    """Return a key that compares names regardless of case, surrounding whitespace and Unicode normal form."""
    return unicodedata.normalize("NFKC", name).casefold().strip()


def natural_sort_key(name: str) -> list[Any]:
    """Return a sort key that compares numbers by value, so that "wheel 9" precedes "wheel 10"."""
    tokens = re.split(r"(\d+(?:\.\d+)?)", normalize_name(name))
    return [float(token) if index % 2 else token for index, token in enumerate(tokens)]


def format_list(items: Sequence[str], max_items: int = 8) -> str:
    """Return the first `max_items` items separated by commas, followed by the number of omitted ones."""
    text = ", ".join(items[:max_items])
    omitted_count = len(items) - max_items
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text


def escape_formula(text: str) -> str:
    """Return `text` with an apostrophe wherever a spreadsheet that opens it as CSV could begin a formula."""
    return re.sub(CELL_START_PATTERN + FORMULA_LOOKAHEAD_PATTERN, r"\1'", text)


def unescape_formula(text: str) -> str:
    """Return the text that `escape_formula` was given."""
    return re.sub(f"{CELL_START_PATTERN}'{FORMULA_LOOKAHEAD_PATTERN}", r"\1", text)


def configure_logging() -> None:
    """Send the package's log and progress bars to stderr, and encode stdout and stderr as UTF-8."""
    # tqdm's default lock is a named semaphore. It starts a helper process, which warns of a leak after a kill.
    tqdm.set_lock(threading.RLock())
    for stream in (sys.stdout, sys.stderr):  # redirected streams default to a legacy code page on Windows
        cast(Any, stream).reconfigure(encoding="utf-8", errors="backslashreplace")
    logger = logging.getLogger("dgwseg")
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(logging.INFO)
    logger.propagate = False
