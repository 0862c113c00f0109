"""Reading the pixel size from the metadata of an image file, and validating it."""

import math
import mmap
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from tifffile import DATATYPE, TiffFile, TiffPage

from dgwseg.exceptions import InputError
from dgwseg.imaging.arrays import ImageShape

MICROMETRES_PER_UNIT = {
    "pm": 1e-6, "å": 1e-4, "nm": 1e-3, "um": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6, "in": 25400.0, "inch": 25400.0,
    "nanometer": 1e-3, "micron": 1.0, "micrometer": 1.0, "millimeter": 1e3, "centimeter": 1e4, "meter": 1e6,
}  # fmt: skip
MIN_PIXEL_SIZE_UM = 1e-7
MAX_PIXEL_SIZE_UM = 1e5
MAX_PRINT_DPI = 1200
"""Above this, an integer value is no evidence of a print resolution: a pixel of 4 µm is exactly 6350 dpi."""
DPI_TOLERANCE = 0.02
"""PNG and BMP round a resolution to whole dots per metre, which changes it by up to 0.013 dpi."""
RELATIVE_TOLERANCE = 0.01
"""Maximum relative difference of two consistent fields, which are rounded to three or four digits."""

KEYENCE_SIGNATURE = b"KmsFile\x01"
KEYENCE_ENTRY = struct.Struct("<HHII")
"""An entry of the MakerNote's table: tag, data type, count, and value or offset."""
KEYENCE_WIDTH_TAG = 0x0003
KEYENCE_HEIGHT_TAG = 0x0004
KEYENCE_PIXEL_SIZE_TAG = 0x0011
KEYENCE_DIVISOR_TAGS = (0x0144, 0x0148)
ZEISS_DISPLAY_WIDTH = 1024
"""The Zeiss field "Pixel Size" refers to a display of this width in pixels, regardless of the image's width."""


@dataclass(frozen=True)
class CalibrationCandidate:
    """The size of a pixel according to one metadata field."""

    source: str
    width_um: float
    height_um: float


@dataclass(frozen=True)
class CalibrationWarning:
    """The reason why a file's calibration cannot be used."""

    reason: str
    candidate: CalibrationCandidate | None = None
    """The rejected value, if it may be a true calibration nevertheless."""


Calibration = CalibrationCandidate | CalibrationWarning


def parse_length_unit(unit: str) -> float | None:
    """Return the length of `unit` in µm, for any common spelling, or None if it is not a unit of length."""
    name = re.sub(r"\\u00b5|\\u03bc|[µμ]", "u", unit.strip().lower()).replace("metre", "meter")
    if len(name) > 4:  # "microns" is a plural, but "ms" is not
        name = name.removesuffix("s")
    return MICROMETRES_PER_UNIT.get(name)


def select_calibration(path: Path, calibrations: Sequence[Calibration]) -> Calibration | None:
    """Return the first plausible candidate if the others agree with it, or else a warning if there is one.

    Pixels that are not square raise `InputError`.
    """
    candidates = [item for item in calibrations if isinstance(item, CalibrationCandidate) and _is_plausible(item)]
    if not candidates:
        return next((item for item in calibrations if isinstance(item, CalibrationWarning)), None)
    selected = candidates[0]
    for candidate in candidates[1:]:
        if not math.isclose(selected.width_um, candidate.width_um, rel_tol=RELATIVE_TOLERANCE):
            return CalibrationWarning(
                f"its fields disagree ({selected.source} {selected.width_um:.4g}, "
                f"{candidate.source} {candidate.width_um:.4g} µm)"
            )
    if not math.isclose(selected.width_um, selected.height_um, rel_tol=RELATIVE_TOLERANCE):
        raise InputError(
            f"{path} has pixels that are not square ({selected.width_um:.4g}×{selected.height_um:.4g} µm), which "
            "would distort every size and shape. Resample it to square pixels (in Fiji: Image > Scale)."
        )
    return selected


def read_tiff_calibrations(path: Path, tiff: TiffFile, page: TiffPage) -> list[Calibration]:
    """Return the calibrations in a TIFF file, in order of priority.

    The resolution tags alone are never used, because cameras and editors fill them with print resolutions.
    """
    shape = (page.imagelength, page.imagewidth)
    exif = page.tags.valueof("ExifTag") or {}
    return [
        *_parse_keyence(path, exif.get("MakerNote"), shape, base_offset=0),
        *_parse_zeiss(tiff.sem_metadata or {}, shape),
        *_parse_fei(tiff.fei_metadata or {}, shape),
        *_parse_ome(tiff.ome_metadata, shape),
        *_parse_imagej(tiff.imagej_metadata or {}, page),
    ]


def read_jpeg_calibrations(path: Path, exif_segment: bytes, shape: ImageShape) -> list[Calibration]:
    """Return the calibrations in the EXIF segment of a JPEG file."""
    maker_note_offset = exif_segment.find(KEYENCE_SIGNATURE)
    if maker_note_offset < 0:
        return []
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        base_offset = content.find(exif_segment[:256]) + len(b"Exif\0\0")
    return list(_parse_keyence(path, exif_segment[maker_note_offset:], shape, base_offset))


def count_fei_data_bar_rows(tiff: TiffFile, shape: ImageShape) -> int:
    """Return the number of rows of the data bar that an FEI microscope appends below the scanned rows, or 0."""
    height, width = shape
    fields = (tiff.fei_metadata or {}).get("Image", {})
    row_count = height - int(fields.get("ResolutionY", height))
    return row_count if fields.get("ResolutionX") == width and 0 < row_count < height else 0


def _is_plausible(candidate: CalibrationCandidate) -> bool:
    return all(MIN_PIXEL_SIZE_UM < size < MAX_PIXEL_SIZE_UM for size in (candidate.width_um, candidate.height_um))


def _make_square_candidate(source: str, pixel_size_um: float) -> CalibrationCandidate:
    return CalibrationCandidate(source, pixel_size_um, pixel_size_um)


def make_resize_warning(source: str, original_shape: ImageShape, shape: ImageShape) -> CalibrationWarning:
    return CalibrationWarning(
        f"its {source} calibration is for {original_shape[1]}×{original_shape[0]} pixels, "
        f"but it was resized or cropped to {shape[1]}×{shape[0]}"
    )


def _parse_keyence(path: Path, maker_note: object, shape: ImageShape, base_offset: int) -> Iterator[Calibration]:
    """Parse a MakerNote: a little-endian tag table whose offsets are relative to `base_offset` in the file."""
    if not isinstance(maker_note, bytes) or not maker_note.startswith(KEYENCE_SIGNATURE):
        return
    entry_count = int.from_bytes(maker_note[8:10], "little")
    table = maker_note[10 : 10 + KEYENCE_ENTRY.size * entry_count]
    entries = KEYENCE_ENTRY.iter_unpack(table[: len(table) - len(table) % KEYENCE_ENTRY.size])
    values = {tag: value & 0xFFFF if data_type == DATATYPE.SHORT else value for tag, data_type, _, value in entries}
    if KEYENCE_PIXEL_SIZE_TAG not in values:
        return
    original_shape = (values.get(KEYENCE_HEIGHT_TAG, shape[0]), values.get(KEYENCE_WIDTH_TAG, shape[1]))
    if original_shape != shape:
        yield make_resize_warning("Keyence", original_shape, shape)
        return
    pixel_size_um, *divisors = (
        _read_keyence_float(path, base_offset + values[tag]) if tag in values else 1.0
        for tag in (KEYENCE_PIXEL_SIZE_TAG, *KEYENCE_DIVISOR_TAGS)
    )
    if pixel_size_um > 0 and all(divisor > 0 for divisor in divisors):
        yield _make_square_candidate("Keyence", pixel_size_um / math.prod(divisors))
    else:
        yield CalibrationWarning("its Keyence calibration was lost when another program saved it")


def _read_keyence_float(path: Path, offset: int) -> float:
    """Return the float in the record at `offset`, or NaN if it lacks the type code 5 of a valid record.

    An editor that preserves the MakerNote still discards the records that it points to.
    """
    with path.open("rb") as file:
        file.seek(offset)
        record = file.read(14)
    return struct.unpack("<6xd", record)[0] if len(record) == 14 and record[4:6] == b"\x05\x00" else math.nan


def _parse_zeiss(fields: Mapping[str, Any], shape: ImageShape) -> Iterator[Calibration]:
    def get_length_um(key: str) -> float:
        field = fields.get(key, ())  # name, value, unit
        return field[1] * (parse_length_unit(field[2]) or 0) if len(field) == 3 else 0

    height, width = shape
    resolution = re.findall(r"\d+", str(fields.get("dp_image_store", ("", ""))[1]))
    original_shape = (int(resolution[1]), int(resolution[0])) if len(resolution) == 2 else shape
    if original_shape[1] != width or original_shape[0] < height:  # removing the data bar only reduces the height
        yield make_resize_warning("Zeiss", original_shape, shape)
        return
    pixel_size_um = get_length_um("ap_image_pixel_size") or get_length_um("ap_pixel_size") * ZEISS_DISPLAY_WIDTH / width
    yield _make_square_candidate("Zeiss", pixel_size_um)
    yield _make_square_candidate("Zeiss field width", get_length_um("ap_width") / width)


def _parse_fei(fields: Mapping[str, Any], shape: ImageShape) -> Iterator[Calibration]:
    scan = fields.get("Scan", {})
    if not isinstance(scan.get("PixelWidth"), float):
        return
    height, width = shape
    image = fields.get("Image", {})
    original_shape = (image.get("ResolutionY", height), image.get("ResolutionX", width))
    if original_shape[1] != width:
        yield make_resize_warning("FEI", original_shape, shape)
        return
    yield CalibrationCandidate("FEI", scan["PixelWidth"] * 1e6, (scan.get("PixelHeight") or scan["PixelWidth"]) * 1e6)
    yield _make_square_candidate("FEI field width", (scan.get("HorFieldsize") or 0) * 1e6 / width)


def _parse_ome(xml: str | None, shape: ImageShape) -> Iterator[Calibration]:
    element = ElementTree.fromstring(xml).find(".//{*}Pixels") if xml else None
    if element is None or "PhysicalSizeX" not in element.attrib:
        return
    original_shape = (int(element.attrib["SizeY"]), int(element.attrib["SizeX"]))
    if original_shape != shape:
        yield make_resize_warning("OME", original_shape, shape)
        return
    width_um, height_um = (
        float(element.get(key, 0)) * (parse_length_unit(element.get(f"{key}Unit", "µm")) or 0)
        for key in ("PhysicalSizeX", "PhysicalSizeY")
    )
    yield _reject_print_resolution(CalibrationCandidate("OME", width_um, height_um or width_um))


def _parse_imagej(fields: Mapping[str, Any], page: TiffPage) -> Iterator[Calibration]:
    unit = str(fields.get("unit", ""))
    x_unit_um = parse_length_unit(unit)
    y_unit_um = parse_length_unit(str(fields.get("yunit", unit)))
    x_resolution = page.tags.valueof("XResolution")  # pixels per unit, as numerator and denominator
    y_resolution = page.tags.valueof("YResolution")
    if not (x_unit_um and y_unit_um and x_resolution and y_resolution and x_resolution[0] and y_resolution[0]):
        return
    candidate = CalibrationCandidate(
        "ImageJ", x_unit_um * x_resolution[1] / x_resolution[0], y_unit_um * y_resolution[1] / y_resolution[0]
    )
    if exact_size_um := fields.get("pixel_size_um"):  # `write_tiff` adds the digits that a TIFF rational loses
        yield _make_square_candidate("dgwseg", exact_size_um)
        yield candidate
    elif x_unit_um < MICROMETRES_PER_UNIT["cm"] or candidate.width_um < MICROMETRES_PER_UNIT["inch"] / MAX_PRINT_DPI:
        yield _reject_print_resolution(candidate)


def _reject_print_resolution(candidate: CalibrationCandidate) -> Calibration:
    """Return a warning if `candidate` is an integer number of dots per inch or per cm, or else `candidate`.

    Fiji and Bio-Formats convert a print resolution to a calibration when they save a file again. A value that is
    also a round number of µm, such as 25, 50 or 100, is ambiguous, and the warning keeps it.
    """
    if candidate.width_um * (MAX_PRINT_DPI + DPI_TOLERANCE) >= MICROMETRES_PER_UNIT["inch"]:
        for unit in ("inch", "cm"):
            dots_per_unit = MICROMETRES_PER_UNIT[unit] / candidate.width_um
            if abs(dots_per_unit - round(dots_per_unit)) <= DPI_TOLERANCE:
                is_round = math.isclose(candidate.width_um, float(f"{candidate.width_um:.3g}"), rel_tol=1e-5)
                return CalibrationWarning(
                    f"its {candidate.width_um:.4g} µm is {round(dots_per_unit)} dots per {unit}, "
                    f"which {'may be' if is_round else 'is'} a print resolution",
                    candidate if is_round else None,
                )
    return candidate
