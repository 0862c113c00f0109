"""Conversion of masks and hand-drawn outlines to valid Shapely polygons."""

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.ndimage import find_objects
from shapely import Geometry

from dgwseg.annotations.label_image import LabelImage
from dgwseg.annotations.tracing import trace_polygons
from dgwseg.imaging.arrays import ImageShape
from dgwseg.imaging.transforms import get_oriented_shape, invert_orientation

MIN_POLYGON_AREA = 2
SMOOTHING_TOLERANCE = 0.3
"""Below the distance of 0.35 px between a smoothed outline and the nearest pixel centre."""


def repair_polygon(geometry: Geometry) -> Geometry:
    """Return a valid area for an outline that may cross or touch itself."""
    if geometry.is_valid:
        return geometry
    return shapely.make_valid(geometry, method="structure", keep_collapsed=False)


def split_polygons(geometry: Geometry) -> list[Geometry]:
    """Return the parts of `geometry` that reach `MIN_POLYGON_AREA`, in descending order of area."""
    parts = [part for part in shapely.get_parts(geometry) if part.area >= MIN_POLYGON_AREA]
    return sorted(parts, key=lambda part: -part.area)


def polygonize_mask(mask: NDArray[np.bool_], left: int = 0, top: int = 0) -> list[Geometry]:
    """Return a polygon for each component of `mask`, whose top left corner is at (`left`, `top`)."""
    return [repair_polygon(shapely.Polygon(rings[0], rings[1:])) for rings in trace_polygons(mask, left, top)]


def polygonize_labels(labels: LabelImage, left: int = 0, top: int = 0) -> list[Geometry]:
    """Return the geometry of each label. The labels must be sequential."""
    return [
        shapely.union_all(polygonize_mask(labels[rows, columns] == label_id, left + columns.start, top + rows.start))
        for label_id, (rows, columns) in enumerate(find_objects(labels), start=1)
    ]


def trace_smooth_outline(mask: NDArray[np.bool_], left: int = 0, top: int = 0) -> Geometry:
    """Return the outline of `mask` through the midpoints of its pixel edges, which encloses the same pixel centres."""

    def smooth_ring(ring: NDArray[np.float64]) -> NDArray[np.float64]:
        corners = shapely.get_coordinates(shapely.segmentize(shapely.linearrings(ring), 1))
        return (corners[:-1] + corners[1:]) / 2

    polygons = [
        shapely.Polygon(smooth_ring(rings[0]), list(map(smooth_ring, rings[1:])))
        for rings in trace_polygons(mask, left, top)
    ]
    outline = polygons[0] if len(polygons) == 1 else shapely.MultiPolygon(polygons)
    return repair_polygon(outline.simplify(SMOOTHING_TOLERANCE))


def convert_to_stored_orientation(geometry: Geometry, oriented_shape: ImageShape, orientation: int) -> Geometry:
    """Return a geometry of the EXIF-rotated image in the coordinates of the image as it is stored."""
    corner_indices = invert_orientation(np.arange(4).reshape(2, 2), orientation)
    stored_size = get_oriented_shape(oriented_shape, orientation)[::-1]
    origin, right, bottom = (np.argwhere(corner_indices == index)[0, ::-1] * stored_size for index in range(3))
    matrix = np.array([(right - origin) / oriented_shape[1], (bottom - origin) / oriented_shape[0]])
    return shapely.transform(geometry, lambda points: origin + points @ matrix)
