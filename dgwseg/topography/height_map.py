"""A height map with its lateral calibration."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dgwseg.imaging.arrays import ImageShape
from dgwseg.imaging.calibration import RELATIVE_TOLERANCE
from dgwseg.imaging.tiff import write_tiff
from dgwseg.storage.files import atomic_write

type HeightArray = NDArray[np.float32]
"""Heights in µm, of shape (rows, columns). NaN marks a missing point."""


@dataclass(frozen=True, eq=False, kw_only=True)
class HeightMap:
    """Heights on a regular grid, whose pixels need not be square. Both pixel sizes are known, or neither is."""

    values_um: HeightArray
    pixel_width_um: float | None = None
    pixel_height_um: float | None = None
    simulated: bool = False
    is_unit_assumed: bool = False
    """Whether neither the file nor `height_unit` states the unit of the heights."""
    warnings: tuple[str, ...] = ()

    @property
    def shape(self) -> ImageShape:
        return self.values_um.shape[0], self.values_um.shape[1]

    @property
    def pixel_aspect_ratio(self) -> float:
        """The height of a pixel over its width, and 1 without a calibration."""
        return self.pixel_height_um / self.pixel_width_um if self.pixel_width_um and self.pixel_height_um else 1.0

    @property
    def has_square_pixels(self) -> bool:
        return math.isclose(self.pixel_aspect_ratio, 1, rel_tol=RELATIVE_TOLERANCE)

    @property
    def square_shape(self) -> ImageShape:
        """The shape of a grid of square pixels that covers the same field at the finer of the two resolutions."""
        if self.has_square_pixels:
            return self.shape
        row_count, column_count = self.shape
        ratio = self.pixel_aspect_ratio
        return round(row_count * max(ratio, 1)), round(column_count / min(ratio, 1))

    @property
    def field_width_um(self) -> float | None:
        return self.pixel_width_um and self.pixel_width_um * self.shape[1]

    @property
    def square_pixel_size_um(self) -> float | None:
        """The size of a pixel of `square_shape`."""
        return self.pixel_width_um and self.pixel_width_um * (self.shape[1] / self.square_shape[1])

    @property
    def range_um(self) -> float:
        """The distance from the lowest to the highest measured point."""
        return float(np.nanmax(self.values_um)) - float(np.nanmin(self.values_um))


def write_height_map(path: Path, height_map: HeightMap) -> None:
    """Write a map of square pixels atomically as a float TIFF in µm, whose calibration Fiji reads."""
    if not height_map.has_square_pixels:
        raise ValueError(f"Cannot write pixels of aspect ratio {height_map.pixel_aspect_ratio:.4g}: expected 1.")
    metadata = {"dgwseg": "heights", "vunit": "um"}
    with atomic_write(path) as temporary_path:
        write_tiff(
            temporary_path, height_map.values_um, np.float32, metadata, height_map.pixel_width_um, height_map.simulated
        )
