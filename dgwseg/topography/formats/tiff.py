"""Height maps in TIFF files."""

from pathlib import Path
from typing import Any

from tifffile import PHOTOMETRIC, RESUNIT, TiffFile, TiffPage

from dgwseg.exceptions import FormatError, InputError
from dgwseg.imaging.calibration import (
    MAX_PRINT_DPI,
    MICROMETRES_PER_UNIT,
    CalibrationCandidate,
    parse_length_unit,
    read_tiff_calibrations,
)
from dgwseg.topography.formats.base import StoredHeights, validate_map_shape

VALUE_UNIT_KEYS = ("vunit", "height_unit", "z_unit", "zunit")
"""`vunit` is ImageJ's unit of the pixel values."""
RESOLUTION_UNITS = {RESUNIT.INCH: "inch", RESUNIT.CENTIMETER: "cm", RESUNIT.MILLIMETER: "mm", RESUNIT.MICROMETER: "um"}
IMAGEJ_STRAIGHT_LINE = 0
"""The value of the field `cf` for ImageJ's calibration function c0 + c1·x."""


def get_tiff_value_kind(path: Path) -> str | None:
    """Return the NumPy kind of the values of the file's height plane, such as `f`, or None for a colour image."""
    with TiffFile(path) as tiff:
        pages = _list_height_pages(tiff)
        return pages[0].dtype.kind if pages and pages[0].dtype else None


def read_tiff_heights(path: Path) -> StoredHeights:
    """Return the file's only plane with one value for each pixel."""
    with TiffFile(path) as tiff:
        pages = _list_height_pages(tiff)
        if not pages:
            raise FormatError("it is a colour image, and has no plane of heights")
        if len(pages) > 1:
            raise InputError(f"{path} is a stack of {len(pages)} planes: expected one plane of heights.")
        page = pages[0]
        validate_map_shape(path, page.imagelength, page.imagewidth)
        values = page.asarray()
        fields = {**(tiff.shaped_metadata or [{}])[0], **(tiff.imagej_metadata or {})}
        pixel_sizes_um = _read_pixel_sizes(path, tiff, page)
    lateral_unit_um = parse_length_unit(str(fields.get("unit", "")))
    has_value_unit = any(key in fields for key in VALUE_UNIT_KEYS)
    unit_um = _get_value_unit(fields) if has_value_unit or pixel_sizes_um else lateral_unit_um
    return StoredHeights(
        values=values,
        unit_um=unit_um,
        pixel_sizes_um=pixel_sizes_um,
        # With a lateral unit such as mm, the heights may be in that unit or in µm.
        defaults_to_um=values.dtype.kind == "f" and not has_value_unit and lateral_unit_um in (None, 1),
        simulated=fields.get("simulated") is True,
    )


def _list_height_pages(tiff: TiffFile) -> list[TiffPage]:
    """Return the largest planes of one value for each pixel, and only the floating-point ones if there are any."""
    pages = [page.aspage() for page in tiff.pages]
    pages = [page for page in pages if page.samplesperpixel == 1 and page.photometric != PHOTOMETRIC.PALETTE]
    pages = [page for page in pages if page.dtype and page.dtype.kind == "f"] or pages
    max_size = max((page.size for page in pages), default=0)
    return [page for page in pages if page.size == max_size]


def _get_value_unit(fields: dict[str, Any]) -> float | None:
    unit_um = parse_length_unit(next((str(fields[key]) for key in VALUE_UNIT_KEYS if key in fields), ""))
    if unit_um and "cf" in fields:
        return unit_um * float(fields["c1"]) if fields["cf"] == IMAGEJ_STRAIGHT_LINE else None
    return unit_um


def _read_pixel_sizes(path: Path, tiff: TiffFile, page: TiffPage) -> tuple[float, float] | None:
    """Return the calibration in the metadata, or else that of the resolution tags unless it is a print resolution."""
    for calibration in read_tiff_calibrations(path, tiff, page):
        # A round size such as 25 µm may be a print resolution in a photograph, but is none in a height map.
        candidate = calibration if isinstance(calibration, CalibrationCandidate) else calibration.candidate
        if candidate and candidate.width_um > 0:
            return candidate.width_um, candidate.height_um
    if page.resolutionunit not in RESOLUTION_UNITS or min(page.resolution) <= 0:
        return None
    unit_um = MICROMETRES_PER_UNIT[RESOLUTION_UNITS[RESUNIT(page.resolutionunit)]]
    width_um, height_um = (unit_um / resolution for resolution in page.resolution)
    return (width_um, height_um) if width_um < MICROMETRES_PER_UNIT["inch"] / MAX_PRINT_DPI else None
