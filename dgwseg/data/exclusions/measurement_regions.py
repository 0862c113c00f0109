"""The `region=` setting: the part of each image that is measured."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.label_image import IGNORE_LABEL
from dgwseg.annotations.reading import read_annotation, read_image_annotation
from dgwseg.config.labels import LabelRules
from dgwseg.data.dataset import Dataset
from dgwseg.data.inventory import InputInventory, Role
from dgwseg.data.opening import broadcast_argument
from dgwseg.data.pairing import find_labels, pair_files
from dgwseg.data.reading import LoadedRecord
from dgwseg.exceptions import InputError

NON_SPECIMEN_NAME = "not specimen"
"""The name of the ignored shape with which a label file outlines the specimen."""


@dataclass(frozen=True, kw_only=True, eq=False)
class MeasurementRegion:
    """The pixels that one value of `region=` selects in an image."""

    mask: NDArray[np.bool_]
    is_specimen_outline: bool
    """Whether the user drew the specimen's border, as opposed to a box or to areas that a label file ignores."""


def find_regions(region: Any, dataset: Dataset) -> dict[str, Any]:
    """Return the region of each image by name: None, an array, a path, or a (left, top, width, height) tuple."""
    names = [record.name for record in dataset.records]
    if not isinstance(region, str | Path):
        return dict(zip(names, broadcast_argument("region", region, len(names)), strict=True))
    if box_match := re.fullmatch(r"\[?(\d+), *(\d+), *(\d+), *(\d+)\]?", str(region)):
        return dict.fromkeys(names, tuple(map(int, box_match.groups())))
    path = Path(region)
    if path.is_file():
        dataset.inventory.record(path, Role.REGION)
        return dict.fromkeys(names, path)
    if not path.is_dir():
        raise InputError(f"region={region} is neither left,top,width,height in pixels, nor a file or a directory.")
    return _pair_region_files(path, dataset)


def _pair_region_files(directory: Path, dataset: Dataset) -> dict[str, Any]:
    """Return the region files in `directory` by image name, and add all of its files to the dataset's inventory."""
    names = [record.name for record in dataset.records]
    source = dataset.source
    if isinstance(source.images, str | Path):
        pairing = pair_files(Path(source.images), directory, source.exclude_patterns)
    else:
        pairing = find_labels(directory, source.exclude_patterns)
    region_paths = pairing.labels
    if missing_names := [name for name in names if name not in region_paths]:
        heading = f"{directory} has no region for these images. Add a file of the same name for each:"
        raise InputError.from_messages(heading, missing_names)

    inventory = InputInventory()
    for path in [*pairing.unpaired_labels, *region_paths.values()]:
        inventory.record(path, Role.UNUSED, "a region that belongs to no measured image")
    for name in names:
        inventory.record(region_paths[name], Role.REGION)
    listed_paths = {record.path.absolute() for record in (*inventory.records, *dataset.inventory.records)}
    for record in pairing.inventory.records:
        if record.path.absolute() not in listed_paths:
            inventory.record(record.path, record.role, record.reason, part=record.part)
    dataset.inventory.update(inventory)
    return region_paths


def read_region(region: Any, loaded: LoadedRecord) -> MeasurementRegion:
    """Return the selected pixels of an image, for a region from `find_regions` other than None."""
    if isinstance(region, Path):
        return _read_region_file(region, loaded)
    height, width = loaded.shape
    if not isinstance(region, tuple):
        if np.shape(region) != (height, width):
            raise InputError(f"The image has the shape {height, width}, but its region has {np.shape(region)}.")
        return MeasurementRegion(mask=np.asarray(region) != 0, is_specimen_outline=True)
    left, top, box_width, box_height = region
    if left + box_width > width or top + box_height > height:
        raise InputError(
            f"region={left},{top},{box_width},{box_height} reaches outside its {width}×{height} pixels. "
            "Choose a box inside the image."
        )
    padding = ((top, height - top - box_height), (left, width - left - box_width))
    return MeasurementRegion(mask=np.pad(np.ones((box_height, box_width), bool), padding), is_specimen_outline=False)


def _read_region_file(path: Path, loaded: LoadedRecord) -> MeasurementRegion:
    height, width = loaded.shape
    rules = LabelRules(mask_values="binary")
    if loaded.image:
        annotation = read_image_annotation(path, loaded.image, rules)
    else:
        annotation = read_annotation(path, (height, width), rules)
    for count, description in annotation.omitted_shapes:
        raise InputError(f"region={path} holds {count} {description}. Draw the region as a closed outline.")
    # A label file outlines grits, so its region is everything that it does not ignore.
    is_label_file = annotation.is_sparse or annotation.marks is not None or _is_same_file(path, loaded.record.labels)
    has_only_ignored_areas = annotation.labels.max() <= 0 and annotation.labels.min() == IGNORE_LABEL
    has_outline = has_specimen_outline(path)
    if is_label_file or has_only_ignored_areas or has_outline:
        return MeasurementRegion(mask=annotation.labels != IGNORE_LABEL, is_specimen_outline=has_outline)
    return MeasurementRegion(mask=annotation.labels > 0, is_specimen_outline=True)


def has_specimen_outline(labels: object) -> bool:
    """Return whether `labels` is the path of a GeoJSON file with a shape that is named `NON_SPECIMEN_NAME`."""
    if not isinstance(labels, Path) or labels.suffix.lower() != ".geojson":
        return False
    return bool(re.search(rb'"name"\s*:\s*"%s"' % NON_SPECIMEN_NAME.encode(), labels.read_bytes()))


def _is_same_file(path: Path, labels: object) -> bool:
    return isinstance(labels, Path) and labels.resolve() == path.resolve()
