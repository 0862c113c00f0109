"""The content of a height file, before its unit and its missing points are resolved."""

from dataclasses import dataclass
from pathlib import Path

from numpy.typing import NDArray

from dgwseg.exceptions import InputError

MIN_SIDE_LENGTH = 8
MAX_POINT_COUNT = 200_000_000


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredHeights:
    values: NDArray
    """Of shape (rows, columns), in the file's unit."""
    unit_um: float | None = None
    """The height in µm of the value 1, if the file states it."""
    pixel_sizes_um: tuple[float, float] | None = None
    """The width and the height of a pixel."""
    defaults_to_um: bool = False
    """Whether the values are in µm if no unit is stated."""
    simulated: bool = False
    warnings: tuple[str, ...] = ()


def validate_map_shape(path: Path, row_count: int, column_count: int) -> None:
    """Raise `InputError` if a grid is too narrow to be a map, or exceeds `MAX_POINT_COUNT`."""
    size = f"{path} has {column_count:,}×{row_count:,} points"
    if min(row_count, column_count) < MIN_SIDE_LENGTH:
        raise InputError(f"{size}: expected an areal height map of {MIN_SIDE_LENGTH}×{MIN_SIDE_LENGTH} or more.")
    if row_count * column_count > MAX_POINT_COUNT:
        raise InputError(f"{size}, above the limit of {MAX_POINT_COUNT // 10**6} million. Split it into tiles.")
