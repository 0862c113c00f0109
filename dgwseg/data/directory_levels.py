"""Inferring the wheel, wheel type and split of each image from its directories."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from dgwseg.annotations.provenance import ACCEPTED_LABELS_DIRECTORY
from dgwseg.data.metadata_table.rows import SPLIT_ALIASES, TableRow
from dgwseg.text import format_list, normalize_name

STRUCTURAL_DIRECTORY = re.compile(
    r"(?:jpeg)?images|heights|masks|labels|annotations|segmentation(?:class|object)|rois|geojson"
    rf"|.*\.json|{ACCEPTED_LABELS_DIRECTORY}"
)
"""Names that say what kind of file a directory holds, and therefore name no wheel."""
DEFAULT_WHEEL_LEVEL = 2
"""The level in the layout TYPE/WHEEL/image. An image with fewer levels belongs to its own directory."""

type Levels = tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class DirectoryMetadata:
    row: TableRow
    unused_directories: Levels = ()
    """The levels that name neither the wheel nor the type."""


def get_directory_levels(name: str) -> Levels:
    """Return the directories in a record's `name` that could name a wheel or a type."""
    return tuple(
        directory
        for directory in name.split("/")[:-1]
        if normalize_name(directory) not in SPLIT_ALIASES
        and not STRUCTURAL_DIRECTORY.fullmatch(normalize_name(directory))
    )


def infer_wheel_level(names: Collection[str]) -> int | None:
    """Return the level, from 1, whose directories are wheels. None if several levels are plausible."""
    paths = {get_directory_levels(name) for name in names}
    depths = {len(path) for path in paths}
    if max(depths, default=0) <= DEFAULT_WHEEL_LEVEL:
        holds_images_and_wheels = any(len(path) == DEFAULT_WHEEL_LEVEL and path[:1] in paths for path in paths)
        return None if holds_images_and_wheels else DEFAULT_WHEEL_LEVEL
    if len(depths) > 1:
        return None
    varying_levels = [level for level, values in enumerate(zip(*paths, strict=True), start=1) if len(set(values)) > 1]
    return None if len(varying_levels) > 1 else max(varying_levels or depths)


def describe_levels(names: Collection[str], setting: str) -> str:
    """Return the choices of `setting`, each with the directories that it makes wheels."""
    paths = sorted({get_directory_levels(name) for name in names})
    choices = [
        f"{setting}={level} for {format_list(list(dict.fromkeys(_name_wheels(paths, level).values())), 4)}"
        for level in range(1, max(map(len, paths)) + 1)
    ]
    return "; ".join([f"{setting}=0 for one wheel", *choices])


def infer_metadata(names: Collection[str], wheel_level: int | None) -> dict[str, DirectoryMetadata]:
    """Return the split of each name and, if `wheel_level` is known, its wheel and the type one level above it."""
    paths = {name: get_directory_levels(name) for name in names}
    wheels = _name_wheels(list(paths.values()), wheel_level or 0)
    metadata = {}
    for name, path in paths.items():
        wheel_path = path[: wheel_level or 0]
        split = next(
            (SPLIT_ALIASES[key] for key in map(normalize_name, name.split("/")[:-1]) if key in SPLIT_ALIASES), None
        )
        row = TableRow(
            wheel=wheels.get(wheel_path), wheel_type=wheel_path[-2] if len(wheel_path) > 1 else None, split=split
        )
        metadata[name] = DirectoryMetadata(row=row, unused_directories=wheel_path[:-2] + path[len(wheel_path) :])
    return metadata


def _name_wheels(paths: Sequence[Levels], wheel_level: int) -> dict[Levels, str]:
    """Return the name of each wheel: that of its directory, or its full path if the directory name is not unique."""
    wheel_paths = dict.fromkeys(path[:wheel_level] for path in paths if path[:wheel_level])
    name_counts = Counter(path[-1] for path in wheel_paths)
    return {path: path[-1] if name_counts[path[-1]] == 1 else "/".join(path) for path in wheel_paths}
