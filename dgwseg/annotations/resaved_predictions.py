"""Recognizing a prediction that another program saved again unchanged, which removes its embedded provenance."""

import re
from pathlib import Path

from dgwseg.annotations.checksums import compute_pixel_checksum, has_recorded_classes
from dgwseg.annotations.formats.registry import is_vector_file
from dgwseg.annotations.reading import read_annotation
from dgwseg.config.labels import LabelRules
from dgwseg.exceptions import InputError
from dgwseg.imaging.decoding import open_raster
from dgwseg.imaging.transforms import apply_orientation, get_oriented_shape
from dgwseg.storage.manifest import ManifestRecord, find_manifest

LABEL_SUFFIX_PATTERN = re.compile(r"(_roiset|\.ome)?\.\w+$")


def find_resaved_provenance(path: Path) -> str | None:
    """Return the `Provenance.to_json()` of the prediction that has the same pixels as the label file `path`.

    Only the manifest of the output directory that contains `path` is searched.
    """
    location = find_manifest(path)
    if location is None:
        return None
    manifest, relative_path = location
    records = manifest.get_records()
    record_key = LABEL_SUFFIX_PATTERN.sub("", relative_path.partition("/")[2].casefold())
    record = records.get(record_key, {})
    if is_vector_file(path):
        checksum = _compute_vector_checksum(path, record) if "pixel_checksum" in record else None
    else:
        checksum = _compute_mask_checksum(path) if records else None
    if checksum is None:
        return None
    # A mask may have been saved under another name. All empty masks of one size have the same checksum.
    non_empty_records = [candidate for candidate in records.values() if candidate.get("grit_count")]
    for candidate in (record, *non_empty_records):
        if candidate.get("pixel_checksum") == checksum:
            return candidate["provenance"]
    return None


def _compute_mask_checksum(path: Path) -> str | None:
    try:
        with open_raster(path) as raster:
            values = apply_orientation(raster.decode(), raster.orientation)
    except InputError:  # reported when the labels are read
        return None
    return compute_pixel_checksum(values if values.ndim == 2 else values[..., :3].max(axis=2))


def _compute_vector_checksum(path: Path, record: ManifestRecord) -> str | None:
    """Return the checksum of the rasterized shapes, or None if the user added marks or edited classes."""
    height, width = record["shape"]
    stored_shape = get_oriented_shape((height, width), record["orientation"])  # shapes are exported for this
    try:
        annotation = read_annotation(path, stored_shape, LabelRules(classify=True))
    except InputError:  # reported when the labels are read
        return None
    if (annotation.marks is not None and annotation.marks.any()) or not has_recorded_classes(annotation, record):
        return None
    return compute_pixel_checksum(apply_orientation(annotation.labels, record["orientation"]))
