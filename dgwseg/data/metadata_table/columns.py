"""The columns of the metadata table: which titles name them, and how a pixel size is written."""

import re

from dgwseg.imaging.calibration import parse_length_unit
from dgwseg.text import normalize_name

UNIT_PATTERN = r"[unm]m|microns?|micromet(?:er|re)s?"
PER_PIXEL_PATTERN = r"(?:per)?(?:px|pix|pixel)"
PIXEL_SIZE = "pixel size"
WHEEL_COLUMNS = {
    "surface": r"surface",
    "geometry": r"geometry",
    "tool_diameter_um": r"(?:tool|wire)diameterum",
    "grade": r"(?:grit|fepa)?grade|mesh",
    "concentration": r"conc(?:entration)?",
    "tolerance_percent": r"tolerance(?:percent)?",
    "size_min_um": r"(?:sizemin|minsize)(?:um)?",
    "size_max_um": r"(?:sizemax|maxsize)(?:um)?",
    "batch": r"(?:batch|lot)(?:no|nr|number)?",
    "order": r"order(?:no|nr|number)?",
    "operator": r"operator",
    "logo": r"logo",
}
"""Title patterns of the columns that describe a wheel, and not one image."""
COLUMN_PATTERNS = {
    "image": r"(?:image|img|file|micrograph|picture|photo)s?(?:file)?(?:name|id|path)?|name|path",
    "wheel": r"(?:grinding)?wheels?(?:name|id|no|nr|number)?",
    "type": r"(?:wheel)?type",
    # "Scale (µm)" may be a scale bar's length, so any other name needs a unit per pixel.
    PIXEL_SIZE: rf"(?:(?:pixel|px)(?:size|width|pitch)|(?:scale|calibration|resolution|)(?=.+{PER_PIXEL_PATTERN}$))"
    rf"(?:(?:in)?(?P<unit>{UNIT_PATTERN})(?:{PER_PIXEL_PATTERN})?)?",
    "split": r"split|(?:sub)?set",
    **WHEEL_COLUMNS,
}


def normalize_title(text: str) -> str:
    """Return `text` without case, spaces or punctuation. A µ that was saved in an old encoding arrives as U+FFFD."""
    return re.sub(r"[\W_]", "", re.sub("[μ\ufffd](?=m)", "u", normalize_name(text)).replace("/", "per"))


def identify_column(title: str) -> str | None:
    """Return the key in `COLUMN_PATTERNS` of the column that `title` names."""
    normalized = normalize_title(title)
    return next((column for column, pattern in COLUMN_PATTERNS.items() if re.fullmatch(pattern, normalized)), None)


def is_header(cells: list[str]) -> bool:
    """Return whether the row has the title of an image or wheel column, and of one other column."""
    columns = {identify_column(cell) for cell in cells} - {None}
    if "image" not in columns and any(cell.endswith(":") for cell in cells):
        return False  # a form's field above the table, as in "Wheel:, W1, Operator:, Kim"
    return len(columns) > 1 and not columns.isdisjoint({"image", "wheel"})


def has_pixel_size_unit(text: str) -> bool:
    """Return whether the cell is a number with a length per pixel as its unit, such as `4.19 µm/px`."""
    return bool(re.fullmatch(rf"\d+(?:{UNIT_PATTERN}){PER_PIXEL_PATTERN}", normalize_title(text)))


def parse_pixel_size(text: str, title: str) -> float:
    """Return the pixel size in µm. The cell's unit overrides that in the column's `title`, and the default is µm."""
    number = re.fullmatch(r"'?\+?((?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?)\s*([^\d%]*)", normalize_name(text))
    cell_unit = number and re.fullmatch(rf"({UNIT_PATTERN})?(?:{PER_PIXEL_PATTERN})?", normalize_title(number[2]))
    if not (number and cell_unit and 0 < (value := float(number[1].replace(",", "."))) < 1e9):
        raise ValueError(f"the pixel size {text} is not a number above 0. Write it as 4.19, or leave the cell empty")
    title_unit = re.fullmatch(COLUMN_PATTERNS[PIXEL_SIZE], normalize_title(title))
    unit_um = parse_length_unit(cell_unit[1] or (title_unit and title_unit["unit"]) or "um") or 1
    if unit_um < 1 and re.fullmatch(r"[1-9]\d{0,2},\d{3}", number[1]):
        raise ValueError(f"the comma in {text} nm could mark thousands or decimals. Write it in µm")
    if not 1e-6 < value * unit_um < 1e5:
        raise ValueError(f"the pixel size {text} is impossible for a micrograph. Give the width of one pixel, in µm")
    return value * unit_um
