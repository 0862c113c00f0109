"""The geometry of a round tool, such as a wire, that is seen from the side."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dgwseg.imaging.arrays import ImageShape, iter_row_blocks

MEASURED_BAND_FRACTION = 0.7
"""Only points within this fraction of the radius from the axis are measured. The surface there is tilted by at most
44°. Farther out, grits occlude each other, and those of the far side are visible too."""


@dataclass(frozen=True)
class Cylinder:
    """A cylinder whose axis is parallel to the image plane. Lengths are in pixels, and pixel centers are integers."""

    x: float
    y: float
    """With `x`, a point of the axis."""
    angle: float
    """The direction of the axis in radians, from the x axis towards the y axis."""
    radius: float

    @property
    def circumference(self) -> float:
        return 2 * math.pi * self.radius

    def compute_offsets(self, x: ArrayLike, y: ArrayLike) -> NDArray[np.float64]:
        """Return the signed distance of each point from the axis."""
        x_offsets = np.asarray(x, np.float64) - self.x
        y_offsets = np.asarray(y, np.float64) - self.y
        return y_offsets * math.cos(self.angle) - x_offsets * math.sin(self.angle)

    def compute_area_scale(self, x: ArrayLike, y: ArrayLike) -> NDArray[np.float64]:
        """Return the surface area per image area at each point. Outside the measured band, it is that at its edge."""
        sines = np.minimum(np.abs(self.compute_offsets(x, y)) / self.radius, MEASURED_BAND_FRACTION)
        return 1 / np.sqrt(1 - sines**2)

    def compute_surface_area(self, mask: NDArray[np.bool_], left: int = 0, top: int = 0) -> float:
        """Return the surface area that `mask` shows, whose top left pixel is at x = `left`, y = `top`."""
        area = 0.0
        for rows in iter_row_blocks(mask):
            y, x = np.nonzero(mask[rows])
            area += self.compute_area_scale(x + left, y + top + rows.start).sum()
        return float(area)

    def build_band_mask(self, shape: ImageShape) -> NDArray[np.bool_]:
        """Return the mask of the measured band in an image of `shape`."""
        row_offsets = self.compute_offsets(self.x, np.arange(shape[0]))[:, None]
        column_offsets = self.compute_offsets(np.arange(shape[1]), self.y)
        half_width = MEASURED_BAND_FRACTION * self.radius
        # Two comparisons, because the sum of the offsets would need 8 bytes per pixel.
        return (column_offsets < half_width - row_offsets) & (column_offsets > -half_width - row_offsets)
