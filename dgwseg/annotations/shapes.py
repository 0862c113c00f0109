"""The shapes in a vector label file, in pixel coordinates. Pixel (row, column) spans [column, column + 1) in x."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dgwseg.exceptions import FormatError
from dgwseg.imaging.arrays import ImageShape

Ring = NDArray[np.float64]
"""The x and y of each vertex, of shape (vertices, 2). The last vertex connects to the first."""

Polygon = list[Ring]
"""The area inside an odd number of these rings, so a ring within another is a hole."""

UNCLASSIFIED = "unclassified"
BOND_CLASSES = ("_background_", "Bond*")
"""Classes of explicit bond. LabelMe uses the first to cut a hole."""
REGION_CLASS = "Region*"
CHECKED_CLASS = "Checked*"
REJECTED_CLASS = "Rejected*"
AUXILIARY_CLASSES = (REGION_CLASS, CHECKED_CLASS, REJECTED_CLASS)
"""Classes that do not change the labels. A rejected proposal is as often a bad outline of a grit as it is bond."""
WEAR_FLAT_CLASS = "Wear flat*"
"""An area of a grit that is worn flat."""

LINE_DESCRIPTION = "lines, which enclose no area"
OVERLAY_DESCRIPTION = "text or image overlays"


@dataclass(eq=False, slots=True)
class Shape:
    """One object that a user drew. Points and lines have no polygons."""

    polygons: list[Polygon]
    class_name: str = UNCLASSIFIED
    points: Sequence[Sequence[float]] = ()
    """The x and y of point labels, each of which marks a grit."""
    description: str = "polygons with fewer than three corners"
    """The type of shape, in the plural, for the message about shapes that have neither an area nor a point."""

    @property
    def rings(self) -> list[Ring]:
        """The rings of all polygons."""
        return [ring for polygon in self.polygons for ring in polygon]

    @property
    def has_area(self) -> bool:
        for polygon in self.polygons:  # several times faster than `any`, which matters for 100,000 shapes
            for ring in polygon:
                if len(ring) >= 3:
                    return True
        return False


@dataclass(frozen=True, kw_only=True)
class VectorAnnotation:
    """The content of a vector label file."""

    shapes: list[Shape]
    image_shape: ImageShape | None = None
    """The shape of the annotated image, if the format records it."""
    plane_count: int = 1
    """Number of planes of an image stack that have shapes."""
    declared_sparse: bool = False
    """The file declares that its labels are complete only in checked regions."""
    declared_classes: frozenset[str] = frozenset()
    """The classes that dgwseg wrote the file with, as `format_class_name` spells them, and `WEAR_FLAT_CLASS`."""


def make_ring(points: ArrayLike) -> Ring:
    """Return a list of points as a ring, without any third coordinate. Invalid points raise `FormatError`."""
    message = "an outline is not a list of x, y numbers"
    try:
        vertices = np.asarray(points, np.float64)
    except TypeError, ValueError:
        raise FormatError(message) from None
    if vertices.size == 0:
        return vertices.reshape(0, 2)
    if vertices.ndim != 2 or vertices.shape[1] < 2 or not math.isfinite(np.vdot(vertices, vertices)):
        raise FormatError(message)
    return vertices if vertices.shape[1] == 2 else vertices[:, :2]


def make_box(left: float, top: float, right: float, bottom: float) -> Ring:
    """Return the ring of an axis-aligned rectangle."""
    return make_ring([(left, top), (right, top), (right, bottom), (left, bottom)])


def make_ellipse(left: float, top: float, right: float, bottom: float) -> Ring:
    """Return a ring that deviates less than 0.001 pixel from the ellipse inscribed in a rectangle."""
    radii = np.array([right - left, bottom - top]) / 2
    vertex_count = int(np.clip(72 * np.sqrt(np.abs(radii).max()), 16, 20_000))
    angles = np.linspace(0, 2 * np.pi, vertex_count, endpoint=False)
    return make_ring(np.array([left, top]) + radii * (1 + np.column_stack([np.cos(angles), np.sin(angles)])))
