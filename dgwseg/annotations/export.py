"""Writing label images in formats that Fiji and QuPath open, and that dgwseg reads back unchanged.

Each function writes atomically, and embeds `provenance_json`, the `Provenance.to_json()` of a prediction.
"""

import io
import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import batched
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.checksums import add_pixel_checksum, compute_class_checksum, embed_checksum
from dgwseg.annotations.class_map import ClassMap
from dgwseg.annotations.class_map_storage import encode_class_map_tag
from dgwseg.annotations.formats.geojson import CLASSES_KEY, encode_geometries
from dgwseg.annotations.formats.imagej_roi import encode_rois, format_roi_name
from dgwseg.annotations.label_image import IGNORE_LABEL, LabelImage, label_value_components
from dgwseg.annotations.shapes import CHECKED_CLASS, WEAR_FLAT_CLASS
from dgwseg.annotations.tracing import TracedContours
from dgwseg.imaging.tiff import write_tiff
from dgwseg.imaging.transforms import invert_orientation
from dgwseg.storage.files import atomic_write

TRACING_BATCH_SIZE = 2048
IGNORED_CLASS = "Ignore*"
RESERVED_CHARACTER_PATTERN = re.compile(r'[\\/:*?"<>|]')
"""Matches the characters that a file name cannot have on Windows."""


def write_labels(
    path: Path,
    labels: LabelImage,
    pixel_size_um: float | None = None,
    simulated: bool = False,
    provenance_json: str = "",
    class_map: ClassMap | None = None,
) -> None:
    """Write a label TIFF of 16 bits, or of 32 bits if the labels need them, with `class_map` in a private tag."""
    max_label = int(labels.max())
    dtype: type[np.integer]
    if labels.min() < 0:
        dtype = np.int32
    elif max_label < 2**16:
        dtype = np.uint16
    else:
        dtype = np.uint32
    metadata = {"dgwseg": "labels", "min": 0, "max": max(max_label, 1)}
    if provenance_json:
        metadata["drawn_by"] = add_pixel_checksum(provenance_json, labels, compute_class_checksum(labels, class_map))
    extra_tags = [encode_class_map_tag(class_map)] if class_map else []
    with _write_with_checksum(path) as temporary_path:
        write_tiff(temporary_path, labels, dtype, metadata, pixel_size_um, simulated, extra_tags)


def write_geojson(
    path: Path,
    labels: LabelImage,
    orientation: int = 1,
    provenance_json: str = "",
    class_map: ClassMap | None = None,
    checked_mask: NDArray[np.bool_] | None = None,
) -> None:
    """Write one QuPath annotation for each grit, and for each other object and wear flat of `class_map`.

    `orientation` is the EXIF orientation of the micrograph. It is undone, because QuPath and Fiji do not apply it.
    With `checked_mask`, the labels are complete only in those pixels.
    """
    record = add_pixel_checksum(
        provenance_json, invert_orientation(labels, orientation), compute_class_checksum(labels, class_map)
    )
    with _write_with_checksum(path) as temporary_path, temporary_path.open("w", encoding="utf-8") as file:
        file.write('{"type":"FeatureCollection","features":[')
        separator = ""
        for objects, contours in _trace_objects(labels, class_map, orientation):
            for (number, class_name), geometry in zip(objects, encode_geometries(contours), strict=True):
                properties = "" if number == IGNORE_LABEL else f',"name":"{number}"'
                if class_name:
                    properties += f',"classification":{{"name":{json.dumps(class_name)}}}'
                file.write(f'{separator}\n{{"type":"Feature","geometry":{geometry},')
                file.write(f'"properties":{{"objectType":"annotation"{properties}}}}}')
                separator = ","
        if checked_mask is not None and checked_mask.any():
            oriented_mask = np.ascontiguousarray(invert_orientation(checked_mask.view(np.uint8), orientation))
            (geometry,) = encode_geometries(TracedContours([(oriented_mask.view(np.bool_), 0, 0)]))
            file.write(f'{separator}\n{{"type":"Feature","geometry":{geometry},')
            file.write(f'"properties":{{"objectType":"annotation","classification":{{"name":"{CHECKED_CLASS}"}}}}}}')
        file.write("\n]")
        if class_map:
            class_names = [class_map.format_name(name) for name in class_map.names]
            if class_map.wear_flats is not None:
                class_names.append(WEAR_FLAT_CLASS)
            file.write(f',"{CLASSES_KEY}":{json.dumps(class_names)}')
        file.write(f',"dgwseg":{record}}}\n' if record else "}\n")


def write_roi_set(
    path: Path, labels: LabelImage, orientation: int = 1, provenance_json: str = "", class_map: ClassMap | None = None
) -> None:
    """Write one ROI per object, for Fiji's ROI Manager. `orientation` and `class_map` are as for `write_geojson`."""
    record = add_pixel_checksum(
        provenance_json, invert_orientation(labels, orientation), compute_class_checksum(labels, class_map)
    )
    buffer = io.BytesIO()  # writing to a file would take three seeks for each grit
    with zipfile.ZipFile(buffer, "w") as archive:
        for objects, contours in _trace_objects(labels, class_map, orientation):
            names = ["Ignore" if number == IGNORE_LABEL else format_roi_name(number, name) for number, name in objects]
            for name, roi in zip(names, encode_rois(names, contours), strict=True):
                archive.writestr(zipfile.ZipInfo(f"{RESERVED_CHARACTER_PATTERN.sub('_', name)}.roi"), roi)
        # A zip comment is limited to 65,535 bytes, and some ROI readers fail on a member that is not a ROI. So the
        # record is between the last member and the central directory, where zip readers skip it.
        archive.start_dir += buffer.write(record.encode())
    with _write_with_checksum(path) as temporary_path:
        temporary_path.write_bytes(buffer.getbuffer())


@contextmanager
def _write_with_checksum(path: Path) -> Iterator[Path]:
    with atomic_write(path) as temporary_path:
        yield temporary_path
        embed_checksum(temporary_path)


def _trace_objects(
    labels: LabelImage, class_map: ClassMap | None, orientation: int
) -> Iterator[tuple[list[tuple[int, str]], TracedContours]]:
    """Yield batches of (number, class name) with their contours. A grit's number is its label."""
    objects = class_map.merge_non_grit_objects(labels) if class_map else labels
    class_names = {IGNORE_LABEL: IGNORED_CLASS}
    if class_map:
        file_classes = {name: class_map.format_name(name) for name in class_map.names}
        for label, name in enumerate(class_map.get_label_names(objects), start=1):
            class_names[label] = file_classes.get(name, "")
    for label_batch, contours in _trace_labels(invert_orientation(objects, orientation)):
        yield [(label, class_names.get(label, "")) for label in label_batch], contours
    if class_map and (wear_flats := class_map.wear_flats) is not None:
        flat_labels = label_value_components(np.where(wear_flats, np.maximum(labels, 0), 0))
        object_count = max(0, int(objects.max()))
        for label_batch, contours in _trace_labels(invert_orientation(flat_labels, orientation)):
            yield [(object_count + label, WEAR_FLAT_CLASS) for label in label_batch], contours


def _trace_labels(labels: LabelImage) -> Iterator[tuple[list[int], TracedContours]]:
    """Yield batches of labels with their contours. IGNORE_LABEL is last, if it occurs."""
    from scipy.ndimage import find_objects  # slow to import, and not needed for a label TIFF

    windows = [(label, window) for label, window in enumerate(find_objects(labels), start=1) if window]
    if labels.min() < 0:
        windows.append((IGNORE_LABEL, np.s_[0:, 0:]))
    for batch in batched(windows, TRACING_BATCH_SIZE, strict=False):
        masks = ((labels[rows, columns] == label, columns.start, rows.start) for label, (rows, columns) in batch)
        yield [label for label, _ in batch], TracedContours(masks)
