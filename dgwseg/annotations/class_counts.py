"""The number and area of the objects of each class in one image, and the area of its wear flats."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.class_map import ClassMap, count_label_values
from dgwseg.annotations.label_image import LabelImage, compute_label_areas


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassCounts:
    """The sums from which class fractions are estimated. Areas are in pixels."""

    names: tuple[str, ...] = ()
    non_grit_names: frozenset[str] = frozenset()
    grit_class_names: list[str] = field(default_factory=list)
    """The class of each grit, or an empty string. Label i + 1 is at index i."""
    counts: dict[str, int] = field(default_factory=dict)
    """The number of objects of each class, including those that are no grit."""
    areas: dict[str, int] = field(default_factory=dict)
    squared_areas: dict[str, int] = field(default_factory=dict)
    """The sum of the squares of the objects' areas, for the variance of `areas`."""
    unclassified_count: int
    wear_flat_areas: NDArray[np.int64] | None = None
    """The area of the wear flats of each grit. None if flats were neither labelled nor predicted."""
    grit_area: int
    specimen_area: int

    def to_record(self) -> dict[str, Any]:
        """Return the sums as JSON values. They do not say which grit has which class or flat."""
        flat_areas = self.wear_flat_areas
        return vars(self) | {
            "non_grit_names": sorted(self.non_grit_names),
            "grit_class_names": [],
            "wear_flat_areas": None if flat_areas is None else flat_areas[flat_areas > 0].tolist(),
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> ClassCounts:
        flat_areas = record["wear_flat_areas"]
        converted_fields: dict[str, Any] = {
            "names": tuple(record["names"]),
            "non_grit_names": frozenset(record["non_grit_names"]),
            "wear_flat_areas": None if flat_areas is None else np.array(flat_areas, np.int64),
        }
        return cls(**(record | converted_fields))


def count_classes(labels: LabelImage, class_map: ClassMap | None) -> ClassCounts:
    """Return the sums over the pixels that `labels` does not ignore. Without `class_map`, no grit has a class."""
    grit_count = max(0, int(labels.max()))
    objects = class_map.merge_non_grit_objects(labels) if class_map else labels
    object_names = class_map.get_label_names(objects) if class_map else [""] * grit_count
    counts = Counter[str]()
    areas = Counter[str]()
    squared_areas = Counter[str]()
    object_areas = compute_label_areas(objects)[1:].tolist()
    for name, area in zip(object_names, object_areas, strict=True):
        counts[name] += area > 0
        areas[name] += area
        squared_areas[name] += area**2
    wear_flat_areas = None
    if class_map and (wear_flats := class_map.wear_flats) is not None:
        wear_flat_areas = count_label_values(labels, wear_flats.view(np.uint8), 2)[1:, 1]
    names = class_map.names if class_map else ()
    return ClassCounts(
        names=names,
        non_grit_names=class_map.non_grit_names if class_map else frozenset(),
        grit_class_names=object_names[:grit_count],
        counts={name: counts[name] for name in names},
        areas={name: areas[name] for name in names},
        squared_areas={name: squared_areas[name] for name in names},
        unclassified_count=counts[""],
        wear_flat_areas=wear_flat_areas,
        grit_area=sum(object_areas[:grit_count]),
        specimen_area=int(np.count_nonzero(labels >= 0)),
    )
