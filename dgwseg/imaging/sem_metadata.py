"""The calibrations that JEOL, Hitachi and TESCAN microscopes write as text, in a sidecar file or a TIFF tag."""

import codecs
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tifffile import TiffPage

from dgwseg.imaging.arrays import ImageShape
from dgwseg.imaging.calibration import (
    Calibration,
    CalibrationCandidate,
    CalibrationWarning,
    make_resize_warning,
    parse_length_unit,
)

MAX_SIDECAR_BYTES = 2**18
TESCAN_TAG = 50431
HITACHI_TAG = 40092
"""Windows' XPComment, which holds UTF-16 text."""
JEOL_FIELD = re.compile(r"^\$\$?((?:CM|SM)_\w+)[ \t]+(.*?)\s*$", re.MULTILINE)
INI_FIELD = re.compile(r"([A-Z][A-Za-z]{1,40})=([^\r\n\0]*)")


@dataclass(frozen=True, kw_only=True)
class SemMetadata:
    """What one block of text records about an image."""

    calibration: Calibration
    data_bar_rows: int = 0
    sidecar_path: Path | None = None


def find_sidecar(image_path: Path) -> Path | None:
    """Return the file beside an image in which a microscope recorded its calibration."""
    metadata = read_sidecar(image_path, None)
    return metadata.sidecar_path if metadata else None


def read_sidecar(image_path: Path, shape: ImageShape | None) -> SemMetadata | None:
    """Return the metadata in `NAME.txt`, `NAME-EXTENSION.hdr` or `NAME.hdr`, for an image of `shape`."""
    stem = image_path.stem
    extension = image_path.suffix.removeprefix(".")
    for name in (f"{stem}.txt", f"{stem}.TXT", f"{stem}-{extension}.hdr", f"{stem}.hdr"):
        path = image_path.with_name(name)
        with suppress(OSError), path.open("rb") as file:
            content = file.read(MAX_SIDECAR_BYTES)
            is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            if metadata := _parse_text(content.decode("utf-16" if is_utf16 else "utf-8-sig", "replace"), shape):
                return replace(metadata, sidecar_path=path)
    return None


def read_tiff_metadata(page: TiffPage) -> SemMetadata | None:
    """Return the metadata in the private tag of a TESCAN file, or in the comment of a Hitachi file."""
    shape = (page.imagelength, page.imagewidth)
    for code, encoding in ((TESCAN_TAG, "latin-1"), (HITACHI_TAG, "utf-16-le")):
        value = page.tags.valueof(code)
        if not isinstance(value, str | bytes):
            continue
        text = value if isinstance(value, str) else value.decode(encoding, "replace")
        if metadata := _parse_text(text, shape):
            # Unlike a sidecar, the tag does not survive cropping, so the data bar is certain to be there.
            row_count = dict(INI_FIELD.findall(text)).get("ImageStripSize", "")
            data_bar_rows = int(row_count) if row_count.isdecimal() and 2 * int(row_count) < shape[0] else 0
            return SemMetadata(calibration=metadata.calibration, data_bar_rows=data_bar_rows)
    return None


def _parse_text(text: str, shape: ImageShape | None) -> SemMetadata | None:
    """Return the metadata, or None if `text` is in none of the formats. A `shape` of None is not compared."""
    jeol_fields = dict(JEOL_FIELD.findall(text))
    fields = dict(INI_FIELD.findall(text))
    try:
        if "SM_MICRON_BAR" in jeol_fields:
            return _parse_jeol(jeol_fields, shape)
        if "PixelSize" in fields and ("[SemImageFile]" in text or "InstructName" in fields or "Condition" in fields):
            pixel_size_um = _parse_number(fields["PixelSize"]) / 1000
            return _build_metadata("Hitachi", pixel_size_um, fields.get("DataSize"), shape)
        if "PixelSizeX" in fields and ("[MAIN]" in text or "ImageStripSize" in fields):
            width_m = _parse_number(fields["PixelSizeX"])
            height_m = _parse_number(fields.get("PixelSizeY", fields["PixelSizeX"]))
            return SemMetadata(calibration=CalibrationCandidate("TESCAN", 1e6 * width_m, 1e6 * height_m))
    except ValueError, KeyError, ZeroDivisionError:
        return SemMetadata(calibration=CalibrationWarning("the microscope's record of it is incomplete or damaged"))
    return None


def _parse_jeol(fields: Mapping[str, str], shape: ImageShape | None) -> SemMetadata:
    """Return the pixel size from the length of the scale bar in pixels, and from its caption, such as `100um`."""
    number, unit = re.split(r"(?<=\d)\s*(?=[^\d.,\s])", fields["SM_MICRON_MARKER"], maxsplit=1)
    unit_um = parse_length_unit(unit.replace("\ufffd", "u")) or 0  # µ in a Windows code page is not UTF-8
    pixel_size_um = _parse_number(number) * unit_um / _parse_number(fields["SM_MICRON_BAR"])
    return _build_metadata("JEOL", pixel_size_um, fields.get("CM_FULL_SIZE"), shape)


def _build_metadata(source: str, pixel_size_um: float, size: str | None, shape: ImageShape | None) -> SemMetadata:
    """Return the calibration of a scan whose width and height are in `size`. Any further rows are the data bar."""
    calibration = CalibrationCandidate(source, pixel_size_um, pixel_size_um)
    if size is None or shape is None:
        return SemMetadata(calibration=calibration)
    width, height = map(int, re.findall(r"\d+", size))
    if width != shape[1]:
        return SemMetadata(calibration=make_resize_warning(source, (height, width), shape))
    return SemMetadata(
        calibration=calibration, data_bar_rows=shape[0] - height if height < shape[0] < 2 * height else 0
    )


def _parse_number(text: str) -> float:
    """Return a number that may have a decimal comma, as Windows writes it in some regions."""
    return float(text.replace(",", "."))
