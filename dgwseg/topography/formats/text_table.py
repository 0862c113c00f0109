"""The block of numbers in a delimited text file, and the lines of text above it."""

import csv
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dgwseg.exceptions import FormatError
from dgwseg.topography.formats.base import MIN_SIDE_LENGTH

MISSING_CELLS = frozenset(("", "-", "--", "---", "***", "bad", "n/a", "#n/a", "na", "no data", "none", "null"))
MIN_COLUMN_COUNT = 3
"""A shorter row of numbers belongs to the header."""
MAX_HEADER_LINE_COUNT = 500
MAX_GRID_DEVIATION = 0.25
"""The largest distance of a point from its node of the grid, in pixels. Coordinates are written with few digits."""
SAMPLE_LENGTH = 2**20
"""The number of characters from which the delimiter is inferred."""
DELIMITER_PATTERNS = {
    ";": re.compile(r"[\d\"] *; *[-+.\d\"]"),
    "\t": re.compile(r"[\d\"] *\t *[-+.\d\"]"),
    " ": re.compile(r"\d +[-+.\d]"),
    ",": re.compile(r"[\d\"] *, *[-+.\d\"]"),
}
"""A delimiter between two numbers. The comma is last, because it may be the decimal separator."""


@dataclass(frozen=True, eq=False, kw_only=True)
class TextTable:
    header: str
    """The lines above the numbers, with a space in place of each delimiter."""
    column_names: list[str]
    """The cells of the last of these lines."""
    values: NDArray[np.float32]
    """NaN for an empty cell. Rows and columns without any number are kept."""


def find_delimiter(path: Path) -> str | None:
    """Return the delimiter with which several lines at the start of the file are rows of numbers, if there is one."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = file.readlines(SAMPLE_LENGTH)[: 2 * MAX_HEADER_LINE_COUNT]
    for delimiter, pattern in DELIMITER_PATTERNS.items():
        matching_lines = [line for line in lines if pattern.search(line)][-8:]
        rows = csv.reader(matching_lines, delimiter=delimiter, skipinitialspace=True)
        if sum(_has_numbers(_parse_row(row)) for row in rows) > 1:
            return delimiter
    return None


def read_text_table(path: Path) -> TextTable:
    """Return the file's header and numbers. Lines of text may also follow the last row of numbers."""
    delimiter = find_delimiter(path)
    if delimiter is None:
        raise FormatError("it has no rows of numbers in UTF-8 that commas, semicolons, tabs or spaces separate")
    header_rows = []
    rows: list[NDArray[np.float32]] = []
    has_numbers = False
    footer_error = None
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
        for cells in filter(None, reader):
            row = _parse_row(cells)
            if row is None and not has_numbers:
                row = _parse_axis_row(cells)
            if row is None and _is_mostly_numbers(cells):
                raise FormatError(_describe_invalid_row(cells, reader.line_num))
            if not has_numbers and (row is None or len(row) < MIN_COLUMN_COUNT):
                header_rows.append(cells)
                rows.clear()
            elif row is None:
                footer_error = footer_error or _describe_invalid_row(cells, reader.line_num)
            elif (is_filled := bool(np.isfinite(row).any())) and footer_error:
                raise FormatError(footer_error)
            elif is_filled or not (footer_error or len(row) < MIN_COLUMN_COUNT):
                if rows and len(row) != len(rows[0]):
                    raise FormatError(
                        f"line {reader.line_num} has {len(row):,} values, but others have {len(rows[0]):,}"
                    )
                has_numbers |= is_filled
                rows.append(row)
    return TextTable(
        header="\n".join(map(" ".join, header_rows)),
        column_names=header_rows[-1] if header_rows else [],
        values=np.stack(rows),
    )


def is_evenly_spaced(values: NDArray[np.float32]) -> bool:
    """Return whether `values` are the rounded coordinates of a regular grid."""
    step = (values[-1] - values[0]) / (len(values) - 1)
    return bool((np.abs(np.diff(values) - step) < MAX_GRID_DEVIATION * abs(step)).all())


def _parse_axis_row(cells: list[str]) -> NDArray[np.float32] | None:
    """Return a row of coordinates whose first cell is a title such as `Y/X`, with NaN for that cell."""
    row = _parse_row(["", *cells[1:]])
    return row if row is not None and len(row) > MIN_SIDE_LENGTH and is_evenly_spaced(row[1:]) else None


def _is_mostly_numbers(cells: list[str]) -> bool:
    """Return whether a line that has text is a damaged row of heights, and neither a header nor a footer."""
    return 3 * sum(bool(re.match(r"\W*\d", cell)) for cell in cells) > 2 * len(cells) >= 2 * MIN_SIDE_LENGTH


def _parse_row(cells: list[str]) -> NDArray[np.float32] | None:
    """Return the numbers in `cells`, or None if one is text. A cell may have a decimal comma."""
    cells = "\0".join(cells).replace(",", ".").replace("−", "-").split("\0")  # far faster than cell by cell
    with suppress(ValueError):
        return np.array([cell or "nan" for cell in cells], np.float32)
    with suppress(ValueError):
        return np.array(["nan" if cell.strip().lower() in MISSING_CELLS else cell for cell in cells], np.float32)
    return None


def _has_numbers(row: NDArray[np.float32] | None) -> bool:
    return row is not None and int(np.isfinite(row).sum()) >= MIN_COLUMN_COUNT


def _describe_invalid_row(cells: list[str], line_number: int) -> str:
    text = next(cell for cell in cells if _parse_row([cell]) is None)
    return f"line {line_number} has {text[:40]!r} in place of a number"
