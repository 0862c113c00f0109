"""The .roi files of ImageJ and Fiji, and the ROI Manager's RoiSet.zip."""

import math
import re
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from dgwseg.annotations.class_names import is_self_describing
from dgwseg.annotations.formats.base import LabelFile, LabelFormat
from dgwseg.annotations.shapes import (
    LINE_DESCRIPTION,
    OVERLAY_DESCRIPTION,
    UNCLASSIFIED,
    Polygon,
    Ring,
    Shape,
    VectorAnnotation,
    make_box,
    make_ellipse,
    make_ring,
)
from dgwseg.annotations.tracing import TracedContours
from dgwseg.config.labels import LabelRules
from dgwseg.exceptions import FormatError

# The segment types in the path of a composite ROI. Types 2 and 3 are Bézier curves of that degree.
MOVE_TO = 0
LINE_TO = 1
CLOSE_PATH = 4

HEADER = struct.Struct(">4shBx4hH42xi")
"""Signature, version, ROI type, bounds, number of vertices, and the offset of the second header."""
SECOND_HEADER = struct.Struct(">16xii40x")
"""The offset and length of the name."""
POLYGON_HEADER = struct.Struct(">4shBx4hH18xi8xhH4xii")
"""As `HEADER`, with a composite's path size, the subtype, the options and the position before the offset."""
POLYGON_SECOND_HEADER = struct.Struct(">4x5i6xB21xH")
"""The channel, z and t positions, the offset and length of the name, and the group in one byte and in two."""
POLYGON_TYPES = frozenset(map(int, (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)))
SPLINE_OPTION = int(ROI_OPTIONS.SPLINE_FIT)
SUBPIXEL_OPTION = int(ROI_OPTIONS.SUB_PIXEL_RESOLUTION)
SUBPIXEL_VERSION = 222
WIDE_GROUP_VERSION = 229
SIGNATURE = b"Iout"
VERSION = 217
MAX_INT16 = 2**15 - 1
OVERLAY_SUBTYPES = (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE)
NAME_STEM_PATTERN = re.compile(r"([^\W\d_]{3}\D*?)[\d\s_#()-]*")
"""Captures the text before the number in a name such as pore-1."""
CLASSIFIED_NAME_PATTERN = re.compile(r"\d+ \[(.+)\]")
"""Captures the class in a name from `format_roi_name`."""


class _Roi(NamedTuple):
    """What a .roi file says about its shape and class."""

    name: str
    group: int
    plane: tuple[int, int]
    polygons: list[Polygon]
    points: Sequence[Sequence[float]] = ()
    counters: Sequence[int] = ()
    """For each point of the multi-point tool, the counter that it was added with."""
    description: str = LINE_DESCRIPTION


def parse_rois(file: LabelFile) -> VectorAnnotation:
    """Return one shape for each .roi member of `file`."""
    rois = [_unpack_polygon(member.content) or _parse_roi(member.content) for member in file.members]
    names = [roi.name for roi in rois]
    if len(rois) > 1:
        names = [name or member.name.rpartition(".")[0] for name, member in zip(names, file.members, strict=True)]
    exported_classes = [match[1] if (match := CLASSIFIED_NAME_PATTERN.fullmatch(name)) else "" for name in names]
    inferred_classes = _infer_class_names(names, [roi.group for roi in rois], file.rules)
    shapes = []
    for roi, exported_class, inferred_class in zip(rois, exported_classes, inferred_classes, strict=True):
        class_name = exported_class or inferred_class
        if roi.counters and file.rules.classify and class_name == UNCLASSIFIED:
            for counter, point in zip(roi.counters, roi.points, strict=False):
                shapes.append(Shape([], f"counter {counter}", [point]))
        else:
            shapes.append(Shape(roi.polygons, class_name, roi.points, roi.description))
    return VectorAnnotation(
        shapes=shapes, plane_count=len({roi.plane for roi in rois}), declared_classes=frozenset(exported_classes) - {""}
    )


def _parse_roi(content: bytes) -> _Roi:
    roi = ImagejRoi.frombytes(content)
    return _Roi(
        name=roi.name or "",
        group=roi.group,
        plane=_get_plane(roi.position, roi.c_position, roi.z_position, roi.t_position),
        polygons=_parse_polygons(roi),
        points=_parse_points(roi),
        counters=() if roi.counters is None else roi.counters.tolist(),
        description=OVERLAY_DESCRIPTION if roi.subtype in OVERLAY_SUBTYPES else LINE_DESCRIPTION,
    )


def _unpack_polygon(content: bytes) -> _Roi | None:
    """Return what `_parse_roi` does for a plain polygon, but several times faster. Return None for any other ROI."""
    if len(content) < POLYGON_HEADER.size:
        return None
    signature, version, roi_type, top, left, bottom, right, count, path_size, subtype, options, position, offset = (
        POLYGON_HEADER.unpack_from(content)
    )
    is_subpixel = options & SUBPIXEL_OPTION and version >= SUBPIXEL_VERSION
    vertex_bytes = count * (12 if is_subpixel else 4)
    is_plain = (
        signature == SIGNATURE and roi_type in POLYGON_TYPES and not (path_size or subtype or options & SPLINE_OPTION)
    )
    has_valid_offset = POLYGON_HEADER.size + vertex_bytes <= offset <= len(content) - POLYGON_SECOND_HEADER.size
    if not (is_plain and count and has_valid_offset and 0 <= top < bottom and 0 <= left < right):
        return None
    channel, z, t, name_offset, name_length, group, wide_group = POLYGON_SECOND_HEADER.unpack_from(content, offset)
    name_stop = name_offset + 2 * name_length
    if not 0 <= name_offset <= name_stop <= len(content):
        return None
    if is_subpixel:
        ring = make_ring(np.ndarray((2, count), ">f4", content, POLYGON_HEADER.size + 4 * count).T)
    else:
        ring = np.ndarray((2, count), ">u2", content, POLYGON_HEADER.size).T.astype(np.float64)
        ring += (left, top)
    return _Roi(
        content[name_offset:name_stop].decode("utf-16-be") if name_offset else "",
        group or (wide_group if version >= WIDE_GROUP_VERSION else 0),
        _get_plane(position, channel, z, t),
        [[ring]],
    )


def format_roi_name(number: int, class_name: str = "") -> str:
    """Return the name of an exported ROI, such as `0007` or `0007 [flat]`."""
    return f"{number:04d} [{class_name}]" if class_name else f"{number:04d}"


def encode_rois(names: list[str], contours: TracedContours) -> Iterator[bytes]:
    """Yield the .roi file of each mask. Simple polygons are packed directly, which is ten times faster than roifile."""
    offsets = contours.vertex_offsets
    minima = np.minimum.reduceat(contours.vertices, offsets[:-1])
    maxima = np.maximum.reduceat(contours.vertices, offsets[:-1])
    relative_vertices = contours.vertices - np.repeat(minima, np.diff(offsets), axis=0)
    x_bytes, y_bytes = (coordinates.astype(">i2").tobytes() for coordinates in relative_vertices.T)
    is_packable = (contours.is_simple & (maxima.max(axis=1) <= MAX_INT16) & (np.diff(offsets) <= MAX_INT16)).tolist()
    bounds = np.hstack([minima, maxima]).tolist()
    for mask_index, (name, (start, stop)) in enumerate(zip(names, pairwise(offsets.tolist()), strict=True)):
        if not is_packable[mask_index]:
            yield encode_roi(name, [ring for polygon in contours.get_polygons(mask_index) for ring in polygon])
            continue
        left, top, right, bottom = bounds[mask_index]
        coordinates = x_bytes[2 * start : 2 * stop] + y_bytes[2 * start : 2 * stop]
        second_offset = HEADER.size + len(coordinates)
        header = HEADER.pack(SIGNATURE, VERSION, ROI_TYPE.TRACED, top, left, bottom, right, stop - start, second_offset)
        encoded_name = name.encode("utf-16-be")
        second_header = SECOND_HEADER.pack(second_offset + SECOND_HEADER.size, len(encoded_name) // 2)
        yield header + coordinates + second_header + encoded_name


def encode_roi(name: str, rings: list[Ring]) -> bytes:
    """Return a .roi file: a polygon for one ring, and a composite ROI for holes or several components."""
    roi = ImagejRoi.frompoints(np.concatenate(rings).astype(np.int32), name=name)
    roi.right -= 1  # roifile assumes pixel centres, but the vertices are pixel corners
    roi.bottom -= 1
    if len(rings) == 1:
        roi.roitype = ROI_TYPE.TRACED
        return roi.tobytes()
    path = np.concatenate([_encode_path(ring) for ring in rings]).astype(np.float32)
    roi.roitype = ROI_TYPE.RECT
    roi.multi_coordinates = path
    roi.shape_roi_size = len(path)
    roi.integer_coordinates = None
    roi.subpixel_coordinates = None
    roi.n_coordinates = 0
    roi.options &= ~ROI_OPTIONS.SUB_PIXEL_RESOLUTION
    return roi.tobytes()


def _encode_path(ring: Ring) -> np.ndarray:
    segment_types = [MOVE_TO] + [LINE_TO] * (len(ring) - 1)
    return np.append(np.column_stack([segment_types, ring]), CLOSE_PATH)


def _get_plane(position: int, channel: int, z: int, t: int) -> tuple[int, int]:
    """Return the z and t positions of a ROI, which count from 1. An unset position is the first."""
    return max(z if channel else position or z, 1), max(t, 1)


def _infer_class_names(names: list[str], groups: list[int], rules: LabelRules) -> list[str]:
    """Return the class of each ROI. Fiji has no classes, so users assign groups, or names such as pore-1 and pore-2.

    Names are classes only with `classify`, or if some name is repeated, is a grit class, or is a standard class.
    """
    stems = [match[1] if (match := NAME_STEM_PATTERN.fullmatch(name.strip())) else UNCLASSIFIED for name in names]
    ignored_stems = {stem for stem in set(stems) if rules.is_ignored(stem)}
    stem_counts = Counter(stem.casefold() for stem in stems if stem != UNCLASSIFIED and stem not in ignored_stems)
    has_class_names = rules.classify or any(
        count > 1 or rules.is_grit(stem) or is_self_describing(stem) for stem, count in stem_counts.items()
    )
    class_names = []
    for group, stem in zip(groups, stems, strict=True):
        if stem in ignored_stems:
            class_names.append(stem)
        elif group:
            class_names.append(str(group))
        else:
            class_names.append(stem if has_class_names else UNCLASSIFIED)
    return class_names


def _parse_points(roi: ImagejRoi) -> list[list[float]]:
    """Return the points of a point ROI. ImageJ's origin for these is the centre of the first pixel."""
    return (make_ring(roi.coordinates()) + 0.5).tolist() if roi.roitype == ROI_TYPE.POINT else []


def _parse_polygons(roi: ImagejRoi) -> list[Polygon]:
    if roi.subtype in OVERLAY_SUBTYPES:
        return []
    if roi.multi_coordinates is not None:
        return [_parse_path(roi.multi_coordinates.tolist())]
    if roi.roitype in POLYGON_TYPES:
        ring = make_ring(roi.coordinates())
        return [[_interpolate_spline(ring) if roi.options & ROI_OPTIONS.SPLINE_FIT else ring]]
    bounds: tuple[float, float, float, float] = (roi.left, roi.top, roi.right, roi.bottom)
    if roi.subpixelrect:
        bounds = (roi.xd, roi.yd, roi.xd + roi.widthd, roi.yd + roi.heightd)
    if roi.roitype == ROI_TYPE.OVAL:
        return [[make_ellipse(*bounds)]]
    if roi.roitype == ROI_TYPE.RECT and roi.rounded_rect_arc_size > 0:
        return [[_make_rounded_box(*bounds, roi.rounded_rect_arc_size)]]
    if roi.roitype == ROI_TYPE.RECT:
        return [[make_box(*bounds)]]
    return []


def _parse_path(path: list[float]) -> Polygon:
    """Return the rings of a composite ROI. roifile's path2coords rejects the curves of combined ovals."""
    rings: list[list] = []
    offset = 0
    while offset < len(path):
        segment_type = int(path[offset])
        if not MOVE_TO <= segment_type <= CLOSE_PATH:
            raise FormatError(f"{segment_type} is not a path segment type")
        point_count = 0 if segment_type == CLOSE_PATH else max(segment_type, 1)
        points = [(path[offset + 1 + 2 * index], path[offset + 2 + 2 * index]) for index in range(point_count)]
        if segment_type == MOVE_TO:
            rings.append(points)
        elif point_count > 1:
            rings[-1].extend(_sample_bezier([rings[-1][-1], *points]))
        else:
            rings[-1].extend(points)
        offset += 1 + 2 * point_count
    return [make_ring(points) for points in rings]


def _sample_bezier(control_points: list[tuple[float, float]]) -> Ring:
    """Return 64 points of a Bézier curve, without its start point."""
    degree = len(control_points) - 1
    t = np.linspace(0, 1, 65)[1:]
    bernstein_weights = [math.comb(degree, k) * t**k * (1 - t) ** (degree - k) for k in range(degree + 1)]
    return np.transpose(bernstein_weights) @ np.array(control_points)


def _make_rounded_box(left: float, top: float, right: float, bottom: float, corner_diameter: float) -> Ring:
    """Return a rounded rectangle: an ellipse whose four quadrants are translated to the corners."""
    size = np.array([right - left, bottom - top])
    arc_size = np.minimum(corner_diameter, size)
    vertices = make_ellipse(*(-arc_size / 2), *(arc_size / 2))
    return vertices + np.copysign((size - arc_size) / 2, vertices) + np.array([left, top]) + size / 2


def _interpolate_spline(knots: Ring) -> Ring:
    """Return the curve of ImageJ's Fit Spline, which stores only knots and uses centripetal parametrization."""
    from scipy.interpolate import CubicSpline  # slow to import, and seldom needed

    closed_knots = np.vstack([knots, knots[:1]])
    intervals = np.sqrt(np.linalg.norm(np.diff(closed_knots, axis=0), axis=1)).clip(1e-3)
    parameters = np.append(0, np.cumsum(intervals))
    spline = CubicSpline(parameters, closed_knots, bc_type="periodic")
    return spline(np.linspace(0, parameters[-1], 16 * len(closed_knots)))


FORMAT = LabelFormat(name="Fiji ROI", suffixes=(".roi",), parse=parse_rois, one_file_per_shape=True)
