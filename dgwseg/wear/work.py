"""The user's measure of the work that a wheel has done, such as minutes, parts or volume."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from dgwseg.data.metadata_table.columns import normalize_title
from dgwseg.text import normalize_name

UNIT_PATTERNS = {
    "s": r"s|secs?|seconds?",
    "min": r"mins?|minutes?",
    "h": r"h|hrs?|hours?",
    "part": r"parts?|(?:work)?pieces?|pcs",
    "pass": r"pass(?:es)?",
    "cycle": r"cycles?",
    "mm³/mm": r"mm3permm",
    "mm³": r"mm3",
    "cm³": r"cm3",
}
COUNTED_UNITS = {"part": "parts", "pass": "passes", "cycle": "cycles"}
"""The plural of each unit that is a noun."""
QUANTITY_PATTERN = (
    r"(?:total|cumulative|specific|grinding|cutting|ground|machined|removed|removal|material|time|duration|volume|work"
    r"|number|count|of|in)"
)


@dataclass(frozen=True, kw_only=True)
class Work:
    column: str
    unit: str | None
    """A key of `UNIT_PATTERNS`, if the column's title has one."""
    values_by_stage: Mapping[str, float]
    """The work from the start of the test until each stage."""

    def get_difference(self, earlier_stage: str, later_stage: str) -> float:
        return self.values_by_stage[later_stage] - self.values_by_stage[earlier_stage]


def is_work_title(title: str) -> bool:
    """Return whether a column can only hold work. `Time` and `Min` may as well be a time of day and a minimum."""
    normalized = normalize_title(title)
    return normalized in ("work", "volume") or (normalized not in ("s", "min", "h") and bool(find_unit(title)))


def find_unit(title: str) -> str | None:
    """Return the unit of a title such as `minutes`, `Grinding time (s)` or `volume_mm3`."""
    for unit, pattern in UNIT_PATTERNS.items():
        if re.fullmatch(rf"{QUANTITY_PATTERN}*(?:{pattern}){QUANTITY_PATTERN}*", normalize_title(title)):
            return unit
    return None


def parse_work(text: str, unit: str | None) -> float:
    """Return the number in a cell, which may repeat the column's `unit`. Raise ValueError if it is ambiguous."""
    match = re.fullmatch(r"(\d+(?:[.,]\d+)?)\s*([^\d\s.,:].*)?", normalize_name(text))
    if not match or (match[2] and (not unit or find_unit(match[2]) != unit)):
        raise ValueError(f"the work {text} is not a number of 0 or more in its column's unit")
    separators = "[.,]" if unit in COUNTED_UNITS else ","
    if re.fullmatch(rf"[1-9]\d{{0,2}}{separators}\d{{3}}", match[1]):
        raise ValueError(f"the separator in {text} could mark thousands or decimals. Write it as 1500 or as 1.5")
    return float(match[1].replace(",", "."))
