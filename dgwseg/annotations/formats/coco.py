"""The COCO format, in which one file has the labels of many images.

The labels of one image have the virtual path FILE.json/IMAGE_NAME.coco, so they are paired like any other label file.
"""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from dgwseg.annotations.formats.base import LabelFormat
from dgwseg.annotations.formats.json_rings import parse_json_with_rings
from dgwseg.annotations.shapes import UNCLASSIFIED, Polygon, Ring, Shape, VectorAnnotation, make_ring
from dgwseg.annotations.tracing import trace_polygons
from dgwseg.exceptions import FormatError, InputError, translate_read_errors
from dgwseg.imaging.arrays import ImageShape
from dgwseg.imaging.decoding import validate_image_shape

MEMBER_SUFFIX = ".coco"
BOX_DESCRIPTION = "boxes without an outline"

type Segmentation = list[Ring] | dict[str, Any]
"""Polygons, or a run-length encoding."""


@dataclass(frozen=True, kw_only=True)
class _CocoImage:
    file_name: str
    shape: ImageShape | None
    segmentations: list[tuple[Segmentation, str]] = field(default_factory=list)
    """Each with its class name."""


@dataclass(frozen=True, kw_only=True)
class _CocoIndex:
    """The images of a file by virtual path."""

    annotated: dict[Path, _CocoImage] = field(default_factory=dict)
    unannotated: dict[Path, _CocoImage] = field(default_factory=dict)


def is_coco(document: Any) -> bool:
    """Return whether a parsed JSON document is a COCO file."""
    return isinstance(document, dict) and {"images", "annotations"} <= document.keys()


def list_coco_members(path: Path, *, annotated: bool = True) -> list[Path]:
    """Return the virtual path of each image that has annotations or, with `annotated=False`, of each that has none."""
    with translate_read_errors(path, "COCO"):
        index = _load_index(path, path.stat().st_mtime_ns)
        return list(index.annotated if annotated else index.unannotated)


def read_coco(member_path: Path) -> VectorAnnotation:
    """Return the shapes of one image. `member_path` is a virtual path, or a COCO file with one annotated image."""
    path = next(path for path in (member_path, *member_path.parents) if path.is_file())
    with translate_read_errors(path, "COCO"):
        images = _load_index(path, path.stat().st_mtime_ns).annotated
        if member_path == path and len(images) != 1:
            raise InputError(f"{path} contains the labels of {len(images)} images. Give it with their directory.")
        image = images.get(member_path) or next(iter(images.values()))
        shapes = [
            Shape(_convert_to_polygons(segmentation, path), class_name, description=BOX_DESCRIPTION)
            for segmentation, class_name in image.segmentations
        ]
        return VectorAnnotation(shapes=shapes, image_shape=image.shape)


@lru_cache(maxsize=4)
def _load_index(path: Path, _modification_time_ns: int) -> _CocoIndex:
    """Return the images of a file. The whole file is validated here, so that an error is reported only once."""
    index = _CocoIndex()
    for image in _parse_images(parse_json_with_rings(path.read_bytes())):
        name_parts = [part for part in re.split(r"[\\/:]", image.file_name) if part.strip(".")]
        member_path = path.joinpath(*name_parts[:-1], name_parts[-1] + MEMBER_SUFFIX)
        if not image.segmentations:
            index.unannotated[member_path] = image
        elif member_path in index.annotated:
            raise InputError(f"{path} lists {image.file_name} twice. Export it again, with each image once.")
        else:
            index.annotated[member_path] = image
    return index


def _parse_images(document: dict[str, Any]) -> list[_CocoImage]:
    # Ids are compared as text, because some converters write 1 in one list and "1" in another.
    class_names = {
        str(category["id"]): str(category["name"] or "").strip() for category in document.get("categories") or []
    }
    images: dict[str, _CocoImage] = {}
    for entry in document["images"]:
        shape = (int(entry["height"]), int(entry["width"])) if entry.get("width") else None
        image = _CocoImage(file_name=entry["file_name"], shape=shape)
        if images.setdefault(str(entry["id"]), image) is not image:
            raise FormatError(f"two images have the id {entry['id']}")
    for number, annotation in enumerate(document["annotations"], start=1):
        try:
            if (image_id := str(annotation["image_id"])) not in images:
                raise FormatError(f"its image_id {image_id} is not in the list of images")
            class_name = class_names.get(str(annotation.get("category_id"))) or UNCLASSIFIED
            images[image_id].segmentations.append((_parse_segmentation(annotation.get("segmentation")), class_name))
        except FormatError as error:
            raise FormatError(f"in annotation {number} of the list, {error}") from None
    return list(images.values())


def _parse_segmentation(segmentation: Any) -> Segmentation:
    """Return a run-length encoding unchanged, and polygons as rings.

    The specification has a list of polygons, each as x, y, x, y. Converters also write one polygon without the outer
    list, and vertices as pairs.
    """
    match segmentation:
        case (np.ndarray() as vertices) | [np.ndarray() as vertices]:
            return [make_ring(vertices)]
        case None | []:
            return []
        case {"size": [_, _], "counts": list() | str()}:
            return segmentation
        case [int() | float() | str(), *_]:
            return [_parse_ring(segmentation)]
        case [*vertices] if all(_is_vertex(vertex) for vertex in vertices):
            return [make_ring(vertices)]
        case [*polygons] if all(isinstance(polygon, list) for polygon in polygons):
            return [_parse_ring(polygon) for polygon in polygons]
    raise FormatError("the segmentation is neither a list of polygons nor run lengths with size and counts")


def _is_vertex(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and not isinstance(value[0], list)


def _parse_ring(values: list) -> Ring:
    if values and _is_vertex(values[0]):
        return make_ring(values)
    if len(values) % 2:
        raise FormatError(f"a polygon has an odd number of coordinates ({len(values)})")
    return make_ring(list(zip(values[::2], values[1::2], strict=True)))


def _convert_to_polygons(segmentation: Segmentation, path: Path) -> list[Polygon]:
    if not isinstance(segmentation, dict):
        return [[ring] for ring in segmentation]
    from pycocotools import mask as coco_mask

    validate_image_shape(path, segmentation["size"])
    if isinstance(segmentation["counts"], list):  # uncompressed
        segmentation = coco_mask.frPyObjects(segmentation, *segmentation["size"])
    left, top, width, height = coco_mask.toBbox(segmentation).astype(int).tolist()
    mask = coco_mask.decode(segmentation)[top : top + height, left : left + width] > 0
    return trace_polygons(mask, left, top) if mask.size else []


FORMAT = LabelFormat(
    name="COCO",
    suffixes=(".json",),
    matches=lambda file: file.path.suffix.lower() == ".json" and is_coco(file.document),  # not inside an archive
    parse=lambda file: read_coco(file.path),
)
