"""The shapes of a label file as immutable values, and the patch from one set of them to another."""

import json
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from functools import cached_property
from typing import Any

import shapely
from shapely import Geometry, STRtree

from dgwseg.annotations.formats.geojson import get_feature_class
from dgwseg.annotations.shapes import CHECKED_CLASS, REJECTED_CLASS, UNCLASSIFIED, WEAR_FLAT_CLASS
from dgwseg.config.labels import LabelRules
from dgwseg.data.exclusions.measurement_regions import NON_SPECIMEN_NAME
from dgwseg.labeling_app.geometry import repair_polygon

BOND_CLASS = "Bond*"
IGNORED_CLASS = "Ignore*"


class ShapeKind(StrEnum):
    GRIT = auto()
    FLAT = auto()
    BOND = auto()
    CHECKED = auto()
    REJECTED = auto()
    BACKGROUND = auto()
    IGNORED = auto()


KINDS_BY_CLASS = {
    WEAR_FLAT_CLASS: ShapeKind.FLAT,
    BOND_CLASS: ShapeKind.BOND,
    CHECKED_CLASS: ShapeKind.CHECKED,
    REJECTED_CLASS: ShapeKind.REJECTED,
}


def generate_shape_id() -> str:
    """Return a UUID, which is the type of id that QuPath preserves."""
    return str(uuid.uuid4())


@dataclass(frozen=True, eq=False)
class AnnotationShape:
    geometry: Geometry
    class_name: str = UNCLASSIFIED
    id: str = field(default_factory=generate_shape_id)
    properties: Mapping[str, Any] | None = None
    """GeoJSON properties to write verbatim, such as those that another program saved."""

    @classmethod
    def from_feature(cls, feature: Mapping[str, Any]) -> AnnotationShape:
        """Return the shape of a GeoJSON feature. Without an id in the feature, the id is empty."""
        geometry = repair_polygon(shapely.geometry.shape(feature["geometry"]))
        properties = {key: value for key, value in (feature.get("properties") or {}).items() if key != "childObjects"}
        return cls(geometry, get_feature_class(properties), str(feature.get("id") or ""), properties)

    @cached_property
    def kind(self) -> ShapeKind:
        if not LabelRules.is_ignored(self.class_name):
            return ShapeKind.GRIT
        if self.class_name == IGNORED_CLASS and (self.properties or {}).get("name") == NON_SPECIMEN_NAME:
            return ShapeKind.BACKGROUND
        return KINDS_BY_CLASS.get(self.class_name, ShapeKind.IGNORED)

    @cached_property
    def geometry_json(self) -> str:
        return shapely.to_geojson(self.geometry)

    @cached_property
    def feature_json(self) -> str:
        """The shape as a GeoJSON feature. It is cached because every edit saves all shapes."""
        properties = json.dumps(self.properties or build_properties(self.class_name))
        return (
            f'{{"type":"Feature","id":{json.dumps(self.id)},"geometry":{self.geometry_json},"properties":{properties}}}'
        )

    @cached_property
    def checksum(self) -> int:
        """Of the class and the outline. It survives QuPath, which rounds to two decimals and may reorder vertices."""
        rounded = shapely.transform(self.geometry, lambda points: points.round(2) + 0.0)
        return zlib.crc32(self.class_name.encode() + rounded.normalize().wkb)

    def with_class(self, class_name: str) -> AnnotationShape:
        retained = {
            key: value for key, value in (self.properties or {}).items() if key not in ("class", "classification")
        }
        return replace(self, class_name=class_name, properties=build_properties(class_name) | retained)

    def is_equivalent(self, other: AnnotationShape) -> bool:
        """Return whether both have one class and outline, allowing for QuPath's rounding to two decimals."""
        return self.class_name == other.class_name and bool(
            shapely.equals_exact(self.geometry, other.geometry, tolerance=0.02, normalize=True)
        )


def build_properties(class_name: str) -> dict[str, Any]:
    """Return the GeoJSON properties that QuPath writes for an annotation of this class."""
    properties: dict[str, Any] = {"objectType": "annotation"}
    if class_name != UNCLASSIFIED:
        properties["classification"] = {"name": class_name}
    return properties


@dataclass(frozen=True)
class Patch:
    """Shapes to remove, and then shapes to add. A changed shape is in both, with one id."""

    removed: Sequence[AnnotationShape] = ()
    added: Sequence[AnnotationShape] = ()

    def __bool__(self) -> bool:
        return bool(self.removed or self.added)

    def __add__(self, other: Patch) -> Patch:
        return Patch([*self.removed, *other.removed], [*self.added, *other.added])


class ShapeSet:
    """An immutable, ordered set of shapes with a spatial index. Threads may share it without a lock."""

    def __init__(self, shapes: Iterable[AnnotationShape] = ()) -> None:
        self.by_id: Mapping[str, AnnotationShape] = {shape.id: shape for shape in shapes}

    def __iter__(self) -> Iterator[AnnotationShape]:
        return iter(self.by_id.values())

    def __len__(self) -> int:
        return len(self.by_id)

    def select_kind(self, kind: ShapeKind) -> list[AnnotationShape]:
        return self._shapes_by_kind.get(kind, [])

    def find_intersecting(self, geometry: Geometry, *kinds: ShapeKind) -> list[AnnotationShape]:
        """Return the shapes that intersect `geometry`, in order. `kinds` restricts them, if it is given."""
        shapes, index = self._spatial_index
        matches = (shapes[position] for position in sorted(index.query(geometry, "intersects")))
        return [shape for shape in matches if not kinds or shape.kind in kinds]

    def find_near(self, geometries: Sequence[Geometry]) -> list[AnnotationShape]:
        """Return the shapes whose bounding box meets that of any of `geometries`."""
        shapes, index = self._spatial_index
        return [shapes[position] for position in set(index.query(geometries)[1].tolist())]

    def apply_patch(self, patch: Patch) -> ShapeSet:
        """Return the patched set. Applying a patch twice has the effect of applying it once."""
        removed_ids = {shape.id for shape in patch.removed}
        return ShapeSet([*(shape for shape in self if shape.id not in removed_ids), *patch.added])

    def compute_patch(self, target: ShapeSet) -> Patch:
        """Return the patch from this set to `target`, comparing shapes by identity."""
        removed = [shape for shape in self if target.by_id.get(shape.id) is not shape]
        return Patch(removed, [shape for shape in target if self.by_id.get(shape.id) is not shape])

    @cached_property
    def _shapes_by_kind(self) -> dict[ShapeKind, list[AnnotationShape]]:
        shapes_by_kind: dict[ShapeKind, list[AnnotationShape]] = {}
        for shape in self:
            shapes_by_kind.setdefault(shape.kind, []).append(shape)
        return shapes_by_kind

    @cached_property
    def _spatial_index(self) -> tuple[list[AnnotationShape], STRtree]:
        shapes = list(self)
        return shapes, STRtree([shape.geometry for shape in shapes])
