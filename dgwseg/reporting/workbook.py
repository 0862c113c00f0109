"""results.xlsx: the main columns of the wheel, image and grit tables, under headings with their units."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from dgwseg.storage.files import atomic_write

type Row = Mapping[str, Any]

MAX_SHEET_ROWS = 1_048_575
"""Excel's row limit, minus the heading row. Further grits continue in additional sheets."""
UNIT_BY_SUFFIX = {
    "_um3_per_um2": "µm³/µm²",
    "_um2": "µm²",
    "_um": "µm",
    "_per_mm2": "per mm²",
    "_mm2": "mm²",
    "_per_mm": "per mm",
    "_per_megapixel": "per megapixel",
    "_px": "px",
    "_percent": "%",
}
BOUND_BY_SUFFIX = {"_low": ", 95% low", "_high": ", 95% high"}
IMAGE_COLUMN_PATTERN = (
    r"image|wheel|pixel_size_um|grit_count|grits_per_[a-z2]+|area_fraction|concentration|d\d+_(um|px)|mixing|left_out"
    r"|unsuitable|warnings|simulated|protrusion_mean_um|wear_flat_fraction"
)
GRIT_COLUMN_PATTERN = (
    r"image|grit|(x|y|area|equivalent_diameter|feret_min|feret_max)_({units})|circularity|touches_border"
    r"|class_name|protrusion_um"
)


def write_workbook(
    path: Path,
    wheel_rows: Sequence[Row],
    image_rows: Sequence[Row],
    grit_columns: Iterable[Mapping[str, Sequence[Any]]],
) -> None:
    """Write a sheet of wheels, a sheet of images, and as many sheets as the grits need. Text is never a formula.

    `grit_columns` has the cells of each image's grits by column.
    """
    image_columns = [name for name in _find_nonempty_columns(image_rows) if re.fullmatch(IMAGE_COLUMN_PATTERN, name)]
    units = {"um2?" if row["pixel_size_um"] else "px" for row in image_rows}
    with atomic_write(path) as temporary_path:
        workbook = Workbook(temporary_path, {"constant_memory": True})
        for title, columns, rows in (
            ("wheels", _find_nonempty_columns(wheel_rows), wheel_rows),
            ("images", image_columns, image_rows),
        ):
            _add_sheet(workbook, title, columns, (map(row.get, columns) for row in rows))
        _add_grit_sheets(workbook, GRIT_COLUMN_PATTERN.format(units="|".join(units)), grit_columns)
        try:
            workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None  # The wrapped OSError names the cause.


def format_heading(column: str) -> str:
    """Return the heading of a column, such as "D50, 95% low (µm)" for "d50_um_low"."""
    if column.endswith("_warning"):
        return f"{format_heading(column.removesuffix('_warning'))}: warning"
    bound_suffix = next((suffix for suffix in BOUND_BY_SUFFIX if column.endswith(suffix)), "")
    name = column.removesuffix(bound_suffix)
    unit = ""
    for suffix in UNIT_BY_SUFFIX:
        if name.removesuffix("_difference").endswith(suffix):
            name = name.replace(suffix, "")
            unit = f" ({UNIT_BY_SUFFIX[suffix]})"
            break
    return name[:1].upper() + name[1:].replace("_", " ") + BOUND_BY_SUFFIX.get(bound_suffix, "") + unit


def _find_nonempty_columns(rows: Sequence[Row]) -> list[str]:
    """Return the columns that have a value in some row, and "verdict" even if it has none."""
    columns = dict.fromkeys(name for row in rows for name in row)
    return [name for name in columns if name == "verdict" or any(row.get(name) is not None for row in rows)]


def _add_grit_sheets(
    workbook: Workbook, column_pattern: str, grit_columns: Iterable[Mapping[str, Sequence[Any]]]
) -> None:
    blocks = iter(grit_columns)
    first_block = next(blocks)
    columns = [name for name in first_block if re.fullmatch(column_pattern, name)]
    remaining_rows = chain.from_iterable(
        zip(*(block[name] for name in columns), strict=True) for block in chain([first_block], blocks)
    )
    _add_sheet(workbook, "grits", columns, islice(remaining_rows, MAX_SHEET_ROWS))
    for sheet_number, first_row in enumerate(remaining_rows, start=2):
        rows = chain([first_row], islice(remaining_rows, MAX_SHEET_ROWS - 1))
        _add_sheet(workbook, f"grits {sheet_number}", columns, rows)


def _add_sheet(workbook: Workbook, title: str, columns: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write each cell with the method for its type, since `write` is slow, and turns some text into formulas."""
    sheet = workbook.add_worksheet(title)
    sheet.set_column(0, len(columns) - 1, 18)
    sheet.freeze_panes(1, 1)
    heading_format = workbook.add_format({"bold": True, "text_wrap": True})
    for column_index, name in enumerate(columns):
        sheet.write_string(0, column_index, format_heading(name), heading_format)
    for row_index, row in enumerate(rows, start=1):
        for column_index, value in enumerate(row):
            if isinstance(value, str):
                sheet.write_string(row_index, column_index, value)
            elif isinstance(value, bool):
                sheet.write_boolean(row_index, column_index, value)
            elif value is not None:
                sheet.write_number(row_index, column_index, value)
