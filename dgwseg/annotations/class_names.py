"""The names of grit classes: the defaults, the marker of a class that is no grit, their order and their colours."""

import re
from collections.abc import Iterable, Sequence

from dgwseg.annotations.shapes import UNCLASSIFIED
from dgwseg.config.labels import LabelRules
from dgwseg.exceptions import InputError
from dgwseg.text import natural_sort_key, normalize_name

DEFAULT_CLASS_NAMES = ("whole", "flat", "micro-fractured", "macro-fractured", "pull-out")
NON_GRIT_CLASS_NAMES = ("pull-out", "loading")
"""These classes are no grit without `NON_GRIT_MARKER`."""
STANDARD_CLASS_NAMES = (*DEFAULT_CLASS_NAMES, "loading")
NON_GRIT_MARKER = " (no grit)"
"""The suffix of a class that is no grit. It is part of the name, which every labelling tool preserves."""
NON_GRIT_MARKER_PATTERN = re.compile(r"\s*\(no grit\)?$", re.IGNORECASE)
WEAR_FLAT_KEYS = frozenset({"flat", "flats", "wearflat", "wearflats"})
CLASS_COLORS = (
    (0, 200, 120),
    (255, 200, 0),
    (60, 170, 255),
    (255, 70, 50),
    (220, 90, 255),
    (255, 140, 0),
    (0, 230, 230),
    (255, 150, 190),
    (170, 230, 50),
    (120, 110, 255),
    (190, 140, 90),
    (200, 200, 200),
    (0, 130, 140),
    (170, 0, 90),
)
"""The first are those of `STANDARD_CLASS_NAMES`."""


def parse_class_name(text: str) -> tuple[str, bool]:
    """Return the name of a class in a label file without `NON_GRIT_MARKER`, and whether the class is a grit."""
    name, marker_count = NON_GRIT_MARKER_PATTERN.subn("", text.strip())
    return name, not marker_count and get_standard_name(name) not in NON_GRIT_CLASS_NAMES


def format_class_name(name: str, is_grit: bool) -> str:
    """Return the class to write to a label file, from which `parse_class_name` recovers `name` and `is_grit`."""
    needs_marker = not is_grit and parse_class_name(name)[1]
    return name + NON_GRIT_MARKER if needs_marker else name


def is_self_describing(text: str) -> bool:
    """Return whether a class's name alone determines whether it is a grit."""
    name, is_grit = parse_class_name(text)
    return not is_grit or get_standard_name(name) is not None


def is_wear_flat_name(text: str) -> bool:
    """Return whether `text` is `flat` or `wear flat`, in any spelling and with or without an asterisk."""
    return _strip_separators(text) in WEAR_FLAT_KEYS


def validate_class_name(name: str) -> None:
    """Raise `InputError` if label files cannot hold `name` as the class of an object."""
    if not parse_class_name(name)[0] or normalize_name(name) == UNCLASSIFIED or LabelRules.is_ignored(name):
        raise InputError(
            f'Invalid class name "{name}": expected text other than "{UNCLASSIFIED}" or "ignore" that does not end '
            "in an asterisk."
        )


def sort_class_names(names: Iterable[str]) -> tuple[str, ...]:
    """Return the names that differ in more than letter case: the standard ones first, then all in natural order."""
    names_by_key = {normalize_name(name): name for name in sorted(names)}
    ranks = {name: rank for rank, name in enumerate(STANDARD_CLASS_NAMES)}

    def get_sort_key(name: str) -> tuple[int, list]:
        return ranks.get(get_standard_name(name) or "", len(ranks)), natural_sort_key(name)

    return tuple(sorted(names_by_key.values(), key=get_sort_key))


def get_class_color(name: str, names: Sequence[str]) -> tuple[int, int, int]:
    """Return the RGB colour of the class `name` among `names`. A standard class always has the same colour."""
    standard_names = [get_standard_name(candidate) for candidate in names]
    if standard_name := get_standard_name(name):
        return CLASS_COLORS[STANDARD_CLASS_NAMES.index(standard_name)]
    first_index = len(STANDARD_CLASS_NAMES) if any(standard_names) else 0
    custom_index = standard_names[: names.index(name)].count(None)
    return CLASS_COLORS[(first_index + custom_index) % len(CLASS_COLORS)]


def get_standard_name(name: str) -> str | None:
    """Return the entry of `STANDARD_CLASS_NAMES` that `name` spells, or that ends a derived class of QuPath."""
    key = _strip_separators(name.rpartition(":")[2])
    return next((standard for standard in STANDARD_CLASS_NAMES if standard.replace("-", "") == key), None)


def _strip_separators(name: str) -> str:
    return re.sub(r"[\s_*-]", "", normalize_name(name))
