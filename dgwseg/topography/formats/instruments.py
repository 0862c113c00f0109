"""The native files of profilers and 3D microscopes, read through SurfaceTopography."""

from pathlib import Path

import numpy as np

from dgwseg.exceptions import FormatError
from dgwseg.imaging.calibration import parse_length_unit
from dgwseg.topography.formats.base import StoredHeights, validate_map_shape

INSTRUMENT_FORMATS = {
    ".al3d": "al3d", ".apx": "plu", ".asc": "asc", ".bcr": "bcr", ".bcrf": "bcr", ".dat": "metropro", ".datx": "datx",
    ".frt": "frt", ".gwy": "gwy", ".lext": "lext", ".mnt": "mnt", ".nms": "nms", ".oir": "oir", ".opd": "opd",
    ".opdx": "opdx", ".os3d": "os3d", ".plu": "plu", ".plux": "plux", ".poir": "poir", ".sdf": "sdf", ".sur": "sur",
    ".tmd": "tmd", ".vk3": "vk", ".vk4": "vk", ".vk6": "vk", ".vk7": "vk", ".x3p": "x3p", ".zmg": "zmg", ".zon": "zon",
}  # fmt: skip
"""The library's name for the format of each suffix. Its own detection accepts arbitrary bytes as some formats."""


def read_instrument_heights(path: Path) -> StoredHeights:
    """Return the first areal height channel of a file whose suffix is in `INSTRUMENT_FORMATS`."""
    from SurfaceTopography import open_topography  # takes two seconds to import

    with open_topography(str(path), INSTRUMENT_FORMATS[path.suffix.lower()]) as reader:
        channel = next((item for item in reader.channels if item.is_height_channel and item.dim == 2), None)
        if channel is None:
            raise FormatError("it holds a profile or an image, but no areal height channel")
        column_count, row_count = channel.nb_grid_pts
        validate_map_shape(path, row_count, column_count)
        is_calibrated = channel.physical_sizes is not None
        topography = channel.topography(physical_sizes=None if is_calibrated else channel.nb_grid_pts)
        values = np.ma.filled(topography.heights().astype(np.float32), np.nan).T  # the library's axes are (x, y)
    unit_um = parse_length_unit(topography.unit or "")
    pixel_sizes_um = None
    if is_calibrated and unit_um:
        pixel_width, pixel_height = topography.pixel_size
        pixel_sizes_um = (float(pixel_width * unit_um), float(pixel_height * unit_um))
    return StoredHeights(values=values, unit_um=unit_um, pixel_sizes_um=pixel_sizes_um)
