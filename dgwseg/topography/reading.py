"""Reading a height map in µm from a file of any supported format."""

import math
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from dgwseg.exceptions import FormatError, InputError, translate_read_errors, validate_setting
from dgwseg.imaging.calibration import parse_length_unit
from dgwseg.imaging.decoding import IMAGE_SUFFIXES
from dgwseg.topography.formats.base import StoredHeights
from dgwseg.topography.formats.instruments import INSTRUMENT_FORMATS, read_instrument_heights
from dgwseg.topography.formats.text import TEXT_SUFFIXES, read_text_heights
from dgwseg.topography.formats.tiff import read_tiff_heights
from dgwseg.topography.height_map import HeightArray, HeightMap

TIFF_SUFFIXES = IMAGE_SUFFIXES["TIFF"]
HEIGHT_SUFFIXES = (*INSTRUMENT_FORMATS, *TIFF_SUFFIXES, *TEXT_SUFFIXES)
"""In order of preference, for a map that is present in several formats."""
MAX_FIELD_WIDTH_UM = 2e6
MIN_MARKER_MAGNITUDE = 999
"""Programs mark a missing point with 0, or with a value such as −9999, −99999.9999, 65535 or 3.4e38."""
MAX_ZERO_MARKER_FRACTION = 0.25


def parse_height_unit(height_unit: str | None) -> float | None:
    """Return the height in µm of the stored value 1, for a unit such as `nm` or a step such as `0.25nm`."""
    if height_unit is None:
        return None
    unit_um = 0.0
    if match := re.fullmatch(r"\s*([-+]?[\d.]+(?:[eE][-+]?\d+)?)?\s*(\D+)", str(height_unit)):
        with suppress(ValueError):
            unit_um = float(match[1] or 1) * (parse_length_unit(match[2]) or 0)
    is_valid = 0 < abs(unit_um) < math.inf
    validate_setting(is_valid, "height_unit", height_unit, "um, nm, mm or m, or the height of one step, such as 0.25nm")
    return unit_um


def read_height_map(path: Path | str, unit: str | None = None) -> HeightMap:
    """Return the map in `path`. `unit` is `height_unit`, which applies if the file states none.

    Raises `InputError` if the file is invalid, or if its unit is unknown.
    """
    path = Path(path)
    default_unit_um = parse_height_unit(unit)
    with translate_read_errors(path, "a height map"):
        stored = _read_stored_heights(path, default_unit_um)
        values = np.ascontiguousarray(stored.values, np.float32)
        _mask_missing_points(values)
    warnings = list(stored.warnings)
    if not (stored.unit_um or default_unit_um or stored.defaults_to_um):
        raise InputError(
            f"{path} does not state the unit of its heights, which range from {np.nanmin(values):.6g} to "
            f"{np.nanmax(values):.6g}. Set height_unit= to um, nm, mm or m, or to the height of one step, such as "
            "height_unit=0.25nm."
        )
    if stored.unit_um and default_unit_um and not math.isclose(stored.unit_um, default_unit_um):
        warnings.append(f"{path} states its own unit of {stored.unit_um:g} µm, so height_unit={unit} does not apply.")
    values *= np.float32(stored.unit_um or default_unit_um or 1)

    pixel_width_um, pixel_height_um = stored.pixel_sizes_um or (None, None)
    if stored.pixel_sizes_um and not all(
        0 < size_um * count < MAX_FIELD_WIDTH_UM
        for size_um, count in zip(stored.pixel_sizes_um, values.shape[::-1], strict=True)
    ):
        warnings.append(f"{path}: its pixel size of {pixel_width_um:.4g} µm is not plausible, and is not used.")
        pixel_width_um = pixel_height_um = None
    return HeightMap(
        values_um=values,
        pixel_width_um=pixel_width_um,
        pixel_height_um=pixel_height_um,
        simulated=stored.simulated,
        is_unit_assumed=not (stored.unit_um or default_unit_um),
        warnings=tuple(warnings),
    )


def _read_stored_heights(path: Path, default_unit_um: float | None) -> StoredHeights:
    suffix = path.suffix.lower()
    if suffix in INSTRUMENT_FORMATS:
        return read_instrument_heights(path)
    if suffix in TIFF_SUFFIXES:
        return read_tiff_heights(path)
    if suffix in TEXT_SUFFIXES:
        return read_text_heights(path, default_unit_um)
    raise FormatError(f"its extension is none of {', '.join(HEIGHT_SUFFIXES)}")


def _mask_missing_points(values: HeightArray) -> None:
    """Set infinities and markers of missing points to NaN, in place.

    A marker is the lowest or the highest value, and lies further from the other values than these span.
    """
    values[np.isinf(values)] = np.nan
    if np.isnan(values).all():
        raise FormatError("all of its points are missing")
    for extreme in (float(np.nanmin(values)), float(np.nanmax(values))):
        if 0 < abs(extreme) < MIN_MARKER_MAGNITUDE:
            continue
        is_extreme = values == extreme
        low = float(np.fmin.reduce(values, axis=None, where=~is_extreme, initial=np.inf))
        high = float(np.fmax.reduce(values, axis=None, where=~is_extreme, initial=-np.inf))
        is_detached = max(low - extreme, extreme - high) > high - low > 0
        if is_detached and (extreme != 0 or is_extreme.mean() < MAX_ZERO_MARKER_FRACTION):
            values[is_extreme] = np.nan
