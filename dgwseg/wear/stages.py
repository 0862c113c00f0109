"""The order of the stages of a wear study."""

import re
from collections.abc import Collection, Mapping, Sequence

from dgwseg.exceptions import InputError
from dgwseg.text import format_list, normalize_name

INITIAL_NAMES = ("before", "new", "unused", "initial")
FINAL_NAMES = ("after", "worn", "used", "final")
COUNTER_PATTERN = re.compile(r"(.*?)(?<![\d.,])(\d{1,5})[ _-]?(|s|sec|min|h|pass(?:es)?|parts?|cycles?)")
"""A whole number that counts up, as in `pass9` or `30min`. A length or a percentage may as well count down."""
DAY_AND_MONTH_PATTERN = re.compile(r"(0[1-9]|[12]\d|3[01])(0[1-9]|1[0-2])")
ISO_DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d")
LIST_ITEM_PATTERN = re.compile(r"""\s*(?:'([^']*)'|"([^"]*)"|([^,]+))""")


def order_stages(
    directory_names: Collection[str],
    stages: Sequence[object] | str | None,
    work_by_stage: Mapping[str, float] | None = None,
) -> list[str]:
    """Return the stages' directory names from first to last: as in `stages`, or else in their only plausible order.

    `stages` may omit directories. Without it, an order that neither names nor work establish is an `InputError`.
    """
    names = sorted(directory_names)
    if stages is not None:
        return _match_stages(names, stages)
    if order := _infer_order(names):
        return order
    if work_by_stage and len({work_by_stage[name] for name in names if name in work_by_stage}) == len(names):
        return sorted(names, key=work_by_stage.__getitem__)
    raise InputError(
        f"The names of the stages do not establish their order: {format_list(names, 20)}. "
        "List them from first to last, as in stages=[new,worn]. "
        """Quote a name that has a comma, as in "stages=[500,'1,000']"."""
    )


def _match_stages(directory_names: list[str], stages: Sequence[object] | str) -> list[str]:
    values = stages if isinstance(stages, list | tuple) else _parse_list(str(stages))
    order = [_find_directory(directory_names, value) for value in values]
    if len(order) < 2 or len(set(order)) < len(order):
        raise InputError(f"Invalid value stages={stages}: expected two or more different stages, from first to last.")
    return order


def _parse_list(text: str) -> list[str]:
    """Return the items of `[a,b]` as typed. Hydra would convert `0.50` to 0.5, and refuse `pass (2)`."""
    return ["".join(groups) for groups in LIST_ITEM_PATTERN.findall(text.strip().removeprefix("[").removesuffix("]"))]


def _find_directory(directory_names: list[str], value: object) -> str:
    if str(value) in directory_names:
        return str(value)
    matches = [name for name in directory_names if normalize_name(name) == normalize_name(str(value))]
    if len(matches) != 1:
        raise InputError(
            f"Invalid stage {value} in stages=: expected a list of the directories {format_list(directory_names, 20)}."
        )
    return matches[0]


def _infer_order(names: list[str]) -> list[str] | None:
    initial_names = [name for name in names if normalize_name(name) in INITIAL_NAMES]
    remaining_names = [name for name in names if name not in initial_names]
    if len(initial_names) > 1:
        return None
    if initial_names and len(remaining_names) == 1 and normalize_name(remaining_names[0]) in FINAL_NAMES:
        return initial_names + remaining_names
    series = _sort_series(remaining_names)
    return series and initial_names + series


def _sort_series(names: list[str]) -> list[str] | None:
    """Return the names in order, if they are ISO dates or differ in nothing but one counter."""
    if all(ISO_DATE_PATTERN.fullmatch(name) for name in names):
        return sorted(names)
    counters: dict[str, str] = {}
    templates = set()
    for name in names:
        if (match := COUNTER_PATTERN.fullmatch(normalize_name(name))) is None:
            return None
        prefix, counters[name], unit = match.groups()
        templates.add((prefix, unit))
    if len(templates) > 1 or len(set(map(int, counters.values()))) < len(names):
        return None
    if all(DAY_AND_MONTH_PATTERN.fullmatch(counter) for counter in counters.values()):
        return None
    return sorted(names, key=lambda name: int(counters[name]))
