"""The checksums in an embedded provenance record: of the file's bytes, of its labels, and of its classes."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.annotation import Annotation
from dgwseg.annotations.class_counts import count_classes
from dgwseg.annotations.class_map import ClassMap
from dgwseg.imaging.arrays import iter_row_blocks
from dgwseg.text import normalize_name

RECORD_PREFIX = b'{"dgwseg_checksum":"'
"""The start of an embedded record. The file checksum follows it."""
CHECKSUM_PLACEHOLDER = b"00000000"
"""Stands in for the file checksum while that is computed."""


def embed_checksum(path: Path) -> None:
    """Replace the placeholder in a file's record with the CRC-32 of the file. A file without a record is unchanged."""
    content = path.read_bytes()
    if (offset := content.find(RECORD_PREFIX)) >= 0:
        with path.open("rb+") as file:
            file.seek(offset + len(RECORD_PREFIX))
            file.write(b"%08x" % zlib.crc32(content))


def has_valid_checksum(content: bytes) -> bool:
    """Return whether the content of a file is unchanged since `embed_checksum`."""
    head, prefix, tail = content.partition(RECORD_PREFIX)
    length = len(CHECKSUM_PLACEHOLDER)
    return tail[:length] == b"%08x" % zlib.crc32(head + prefix + CHECKSUM_PLACEHOLDER + tail[length:])


def compute_pixel_checksum(labels: NDArray) -> str:
    """Return a CRC-32 of the instances in a label image. It depends on neither the data type nor the order of ids."""
    checksum = zlib.crc32(repr(tuple(labels.shape)).encode())
    for rows in iter_row_blocks(labels):
        block = labels[rows.start : rows.stop + 1]
        for bit_plane in (block > 0, block < 0, block[:, 1:] != block[:, :-1], block[1:] != block[:-1]):
            checksum = zlib.crc32(np.packbits(bit_plane).tobytes(), checksum)
    return f"{checksum:08x}"


def compute_class_checksum(labels: NDArray, class_map: ClassMap | None) -> str | None:
    """Return a CRC-32 of the classes and wear flats that a label file holds, or None if it distinguishes none.

    It depends on neither the orientation nor the order of ids, only on the areas of the objects of each class.
    """
    if class_map is None:
        return None
    counts = count_classes(labels, class_map)
    classes = sorted(
        (normalize_name(name), area, counts.squared_areas[name]) for name, area in counts.areas.items() if area
    )
    flat_area = 0 if counts.wear_flat_areas is None else int(counts.wear_flat_areas.sum())
    if len(classes) + bool(counts.unclassified_count) < 2 and not flat_area:
        return None
    return f"{zlib.crc32(repr((classes, flat_area)).encode()):08x}"


def has_recorded_classes(annotation: Annotation, record: Mapping[str, Any]) -> bool:
    """Return whether no class or wear flat of a prediction was edited. A file that has lost them all is unedited."""
    checksum = compute_class_checksum(annotation.labels, annotation.class_map)
    return annotation.class_map is None or checksum == record.get("class_checksum")


def add_pixel_checksum(provenance_json: str, labels: NDArray, class_checksum: str | None = None) -> str:
    """Return a record with the shape and checksums of the labels that it is embedded in. An empty one stays empty."""
    if not provenance_json:
        return ""
    fields = {"shape": labels.shape, "pixel_checksum": compute_pixel_checksum(labels)}
    if class_checksum:
        fields["class_checksum"] = class_checksum
    return json.dumps(json.loads(provenance_json) | fields, separators=(",", ":"))
