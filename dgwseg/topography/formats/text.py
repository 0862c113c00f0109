"""Height maps in text files: a matrix of heights, or the columns x, y and z of the points of a grid."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dgwseg.exceptions import FormatError
from dgwseg.imaging.calibration import parse_length_unit
from dgwseg.topography.formats.base import MIN_SIDE_LENGTH, StoredHeights, validate_map_shape
from dgwseg.topography.formats.text_table import MAX_GRID_DEVIATION, TextTable, is_evenly_spaced, read_text_table

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".xyz")
UNIT = r"(?P<unit>[pnuµμcm]?m|(?:nano|micro|milli)?met(?:er|re)s?|microns?|inch)\b"
NUMBER = r"(?P<number>\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)"
SEPARATOR = r"[ \t:=,;(\[/_]+"
HEIGHT_UNIT_PATTERN = rf"(?:^[# ]*units?|\b(?:z|heights?|value)(?:[ _-]?units?| in)?){SEPARATOR}{UNIT}"
COORDINATE_UNIT_PATTERN = rf"\bx(?:[ _-]?units?)?{SEPARATOR}{UNIT}"
PIXEL_SIZE_NAMES = r"xy calibration|pixel[ _]size|pixel[ _]pitch"


def read_text_heights(path: Path, default_unit_um: float | None) -> StoredHeights:
    """Return the heights, with the units that the header states.

    Coordinates without a unit have that of the heights, which is `default_unit_um` unless the header states it.
    """
    table = read_text_table(path)
    header = re.sub("\ufffd+(?=m)", "µ", table.header)  # µ is the only prefix that depends on the encoding
    unit_um = _find_unit(header, HEIGHT_UNIT_PATTERN)
    if (points := _select_point_columns(table)) is not None:
        values, steps = _arrange_points(path, points)
        lateral_unit_um = _find_unit(header, COORDINATE_UNIT_PATTERN) or unit_um or default_unit_um
        pixel_sizes_um = None
        if lateral_unit_um:
            pixel_sizes_um = (abs(steps[0] * lateral_unit_um), abs(steps[1] * lateral_unit_um))
        return StoredHeights(values=values, unit_um=unit_um, pixel_sizes_um=pixel_sizes_um)
    values = _remove_axes(_trim_empty_margins(table.values, header))
    validate_map_shape(path, *values.shape)
    return StoredHeights(values=values, unit_um=unit_um, pixel_sizes_um=_find_pixel_sizes(header, values.shape))


def _search_header(header: str, pattern: str) -> re.Match[str] | None:
    return re.search(pattern, header, re.IGNORECASE | re.MULTILINE)


def _find_unit(header: str, pattern: str) -> float | None:
    match = _search_header(header, pattern)
    return parse_length_unit(match["unit"]) if match else None


def _find_length(header: str, names: str) -> float | None:
    """Return the length in µm of the header's field that starts with a match of `names`."""
    match = _search_header(header, rf"^[# ]*(?:{names}){SEPARATOR}{NUMBER}[ \t,;]*{UNIT}")
    return float(match["number"].replace(",", ".")) * (parse_length_unit(match["unit"]) or 0) if match else None


def _find_pixel_sizes(header: str, shape: tuple[int, ...]) -> tuple[float, float] | None:
    """Return the pixel size as Keyence states it, or from the field's size as Gwyddion states it."""
    if pixel_size_um := _find_length(header, PIXEL_SIZE_NAMES):
        return pixel_size_um, pixel_size_um
    width_um = _find_length(header, "width")
    height_um = _find_length(header, "height")
    return (width_um / shape[1], height_um / shape[0]) if width_um and height_um else None


def _trim_empty_margins(values: NDArray[np.float32], header: str) -> NDArray[np.float32]:
    """Return `values` without the empty rows and columns that spreadsheets and trailing delimiters add.

    If the header states the grid's size, as Keyence's does, empty rows and columns within that are missing points.
    """
    is_number = np.isfinite(values)
    rows = np.flatnonzero(is_number.any(axis=1))
    columns = np.flatnonzero(is_number.any(axis=0))
    width_match = _search_header(header, rf"^horizontal{SEPARATOR}(\d+)")
    height_match = _search_header(header, rf"^vertical{SEPARATOR}(\d+)")
    if not (width_match and height_match):
        return values[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    row_count = int(height_match[1])
    column_count = int(width_match[1])
    if not (rows[-1] < row_count <= len(values) and columns[-1] < column_count <= values.shape[1]):
        raise FormatError(
            f"its header states {column_count}×{row_count} points, but it has {columns[-1] + 1}×{rows[-1] + 1}"
        )
    return values[:row_count, :column_count]


def _remove_axes(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return a matrix without a first row and a first column of indices or coordinates."""
    if min(values.shape) < 3:
        return values
    if np.isnan(values[0, 0]) and is_evenly_spaced(values[0, 1:]) and is_evenly_spaced(values[1:, 0]):
        return values[1:, 1:]
    if _is_index(values[0]) and not is_evenly_spaced(values[1]):
        return values[1:]
    if _is_index(values[:, 0]) and not is_evenly_spaced(values[:, 1]):
        return values[:, 1:]
    return values


def _select_point_columns(table: TextTable) -> NDArray[np.float32] | None:
    """Return the columns x, y and z, by their names or else by position, or None if the table is a matrix."""
    indices = {
        match[1].lower(): index
        for index, name in enumerate(table.column_names)
        if (match := re.match(r"(?i)\W*([xyz])(?![a-z\d])", name))
    }
    if len(indices) == 3 and len(table.column_names) == table.values.shape[1]:
        return table.values[:, [indices[axis_name] for axis_name in "xyz"]]
    columns = np.flatnonzero(np.isfinite(table.values).any(axis=0))
    return table.values[:, columns[:3]] if 3 <= len(columns) < MIN_SIDE_LENGTH else None


def _is_index(values: NDArray[np.float32]) -> bool:
    return bool(values[0] in (0, 1) and (np.diff(values) == 1).all())


def _arrange_points(path: Path, points: NDArray[np.float32]) -> tuple[NDArray[np.float32], tuple[float, float]]:
    """Return the matrix of the z of (x, y, z) points, in ascending order of x and y, and the steps of x and y."""
    points = points[np.isfinite(points[:, :2]).all(axis=1)]
    columns, x_step = _compute_grid_indices(points[:, 0], "x")
    rows, y_step = _compute_grid_indices(points[:, 1], "y")
    shape = (int(rows.max()) + 1, int(columns.max()) + 1)
    validate_map_shape(path, *shape)
    values = np.full(shape, np.nan, np.float32)
    values[rows, columns] = points[:, 2]
    return values, (x_step, y_step)


def _compute_grid_indices(coordinates: NDArray[np.float32], axis_name: str) -> tuple[NDArray[np.intp], float]:
    nodes = np.unique(coordinates).astype(float)
    if len(nodes) < 2:
        raise FormatError(f"all of its points have the same {axis_name}, so it is a profile and no map")
    gaps = np.diff(nodes)
    step = float(np.ptp(nodes) / np.rint(gaps / np.median(gaps)).sum())
    positions = (coordinates - nodes[0]) / step
    indices = np.rint(positions).astype(np.intp)
    if np.abs(positions - indices).max() > MAX_GRID_DEVIATION:
        raise FormatError(f"its {axis_name} coordinates do not lie on a regular grid")
    return indices, step
