"""GeoJSON as QuPath writes it, in pixel coordinates."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from dgwseg.annotations.formats.base import JSON_SUFFIXES, LabelFile, LabelFormat
from dgwseg.annotations.shapes import LINE_DESCRIPTION, UNCLASSIFIED, Polygon, Shape, VectorAnnotation, make_ring
from dgwseg.annotations.tracing import TracedContours
from dgwseg.exceptions import FormatError
from dgwseg.storage.job import read_job_record
from dgwseg.storage.manifest import locate_in_output_directory

GEOMETRY_TYPES = ("Polygon", "MultiPolygon", "Point", "MultiPoint", "LineString", "MultiLineString")
OBJECT_TYPES = ("FeatureCollection", "Feature", "GeometryCollection", *GEOMETRY_TYPES)
CLASSES_KEY = "dgwseg_classes"
"""The key of `VectorAnnotation.declared_classes`. A file that has lost it needs `classify=true` or `grit_classes`."""

type Feature = dict[str, Any]


def is_geojson(document: Any) -> bool:
    """Return whether a parsed JSON document is GeoJSON, or a bare list of features as QuPath also writes it."""
    if isinstance(document, list):
        return not document or is_geojson(document[0])
    return isinstance(document, dict) and document.get("type") in OBJECT_TYPES


def parse_geojson(file: LabelFile) -> VectorAnnotation:
    """Return the shapes of a GeoJSON file, including QuPath's child objects."""
    document = file.document
    features = list(_walk_features(document))
    planes = [feature["geometry"].get("plane") or {} for feature in features if feature["geometry"]]
    has_sparse_key = isinstance(document, dict) and document.get("labelled") == "some"
    shapes = [shape for feature in features for shape in _parse_feature(feature)]
    declared_classes = _get_declared_classes(document)
    if is_in_project := _is_in_labelling_project(file.path):
        declared_classes |= {shape.class_name for shape in shapes if not file.rules.is_ignored(shape.class_name)}
    return VectorAnnotation(
        shapes=shapes,
        plane_count=len({(plane.get("z", 0), plane.get("t", 0)) for plane in planes}),
        declared_sparse=has_sparse_key or is_in_project,
        declared_classes=declared_classes,
    )


def iter_features(document: Any) -> Iterator[Feature]:
    """Yield the features that have a geometry."""
    return (feature for feature in _walk_features(document) if feature["geometry"] is not None)


def get_feature_class(properties: dict[str, Any]) -> str:
    """Return a feature's class: QuPath's `classification`, or the `class` of other tools.

    A derived class of QuPath is a list of names, which are joined with colons.
    """
    value = properties.get("classification")
    if value is None and (value := properties.get("class")) is None:
        return UNCLASSIFIED
    if isinstance(value, dict):
        value = value.get("names") or value.get("name") or ""
    class_name = ": ".join(value) if isinstance(value, list) else str(value)
    return class_name.strip() or UNCLASSIFIED


def encode_geometries(contours: TracedContours) -> Iterator[str]:
    """Yield the GeoJSON geometry of each mask. For speed, the text of each coordinate value is formatted once."""
    min_coordinate = int(contours.vertices.min())
    coordinates = range(min_coordinate, int(contours.vertices.max()) + 1)
    token_table = np.array([[f"[{x}," for x in coordinates], [f"{y}]," for y in coordinates]], object)
    tokens = token_table[[0, 1], contours.vertices - min_coordinate].ravel().tolist()
    for mask_index, (start, stop) in enumerate(pairwise((2 * contours.vertex_offsets).tolist())):
        if contours.is_simple[mask_index]:
            closed_ring = "".join(tokens[start:stop]) + tokens[start] + tokens[start + 1].removesuffix(",")
            yield f'{{"type":"Polygon","coordinates":[[{closed_ring}]]}}'
        else:
            yield _encode_valid_geometry(contours.get_polygons(mask_index))


def _get_declared_classes(document: Any) -> frozenset[str]:
    class_names = document.get(CLASSES_KEY) if isinstance(document, dict) else None
    return frozenset(map(str, class_names)) if isinstance(class_names, list) else frozenset()


def _is_in_labelling_project(path: Path) -> bool:
    """Return whether dgwseg-label manages this file, whose labels are then complete only in checked regions.

    The file's key `labelled` is not sufficient, because QuPath drops it on saving.
    """
    if (location := locate_in_output_directory(path)) is None:
        return False
    directory, relative_path = location
    return relative_path.parts[0] == "labels" and read_job_record(directory).get("command") == "dgwseg-label"


def _walk_features(node: Any) -> Iterator[Feature]:
    """Yield every feature below `node`. A bare geometry is wrapped in a feature."""
    if isinstance(node, list):
        for item in node:
            yield from _walk_features(item)
    elif node["type"] == "FeatureCollection":
        yield from _walk_features(node["features"])
    elif node["type"] == "GeometryCollection":
        yield from _walk_features(node["geometries"])
    elif node["type"] == "Feature":
        properties = node.get("properties") or {}
        if properties.get("objectType") != "root":
            yield node
        yield from _walk_features(properties.get("childObjects") or [])
    else:
        yield {"geometry": node}


def _parse_feature(feature: Feature) -> Iterator[Shape]:
    """Yield one shape for the feature's polygons and points, and one for each of its line geometries."""
    class_name = get_feature_class(feature.get("properties") or {})
    if feature["geometry"] is None:
        yield Shape([], class_name, description="features without a geometry")
        return
    if feature["geometry"]["type"] == "Polygon":  # the fast path for almost every feature
        yield Shape([[make_ring(vertices) for vertices in feature["geometry"]["coordinates"]]], class_name)
        return
    polygon_coordinates = []
    points = []
    line_count = 0
    for geometry in _flatten_geometry(feature["geometry"]):
        match geometry["type"]:
            case "Polygon":
                polygon_coordinates.append(geometry["coordinates"])
            case "MultiPolygon":
                polygon_coordinates += list(geometry["coordinates"])
            case "Point":
                points.append(geometry["coordinates"])
            case "MultiPoint":
                points.extend(geometry["coordinates"])
            case "LineString" | "MultiLineString":
                line_count += 1
                yield Shape([], class_name, description=LINE_DESCRIPTION)
            case unknown_type:
                raise FormatError(f"{unknown_type} is not a GeoJSON geometry type")
    if polygon_coordinates or points or not line_count:
        polygons = [[make_ring(vertices) for vertices in rings] for rings in polygon_coordinates if len(rings)]
        yield Shape(polygons, class_name, points=make_ring(points).tolist())


def _flatten_geometry(geometry: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if geometry["type"] == "GeometryCollection":
        for member in geometry["geometries"]:
            yield from _flatten_geometry(member)
    else:
        yield geometry


def _encode_valid_geometry(polygons: list[Polygon]) -> str:
    import shapely  # slow to import, and needed only for masks with holes or several components

    geometries = [shapely.Polygon(rings[0], rings[1:]) for rings in polygons]
    geometry = geometries[0] if len(geometries) == 1 else shapely.multipolygons(geometries)
    if not geometry.is_valid:  # a ring touches itself where pixels touch diagonally
        geometry = shapely.make_valid(geometry, method="structure", keep_collapsed=False)
    return shapely.to_geojson(geometry)


FORMAT = LabelFormat(
    name="GeoJSON", suffixes=JSON_SUFFIXES, matches=lambda file: is_geojson(file.document), parse=parse_geojson
)
