"""The record of which model predicted a label file. It is embedded in the file, so it survives copying."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from dgwseg.annotations.checksums import (
    CHECKSUM_PLACEHOLDER,
    RECORD_PREFIX,
    compute_pixel_checksum,
    has_recorded_classes,
    has_valid_checksum,
)
from dgwseg.annotations.formats.registry import is_vector_file
from dgwseg.annotations.reading import read_annotation
from dgwseg.annotations.resaved_predictions import find_resaved_provenance
from dgwseg.config.labels import LabelRules
from dgwseg.exceptions import InputError, translate_read_errors
from dgwseg.migrations.output_directories import find_legacy_model_id

ACCEPTED_LABELS_DIRECTORY = "accepted_labels"
"""A prediction that the user has moved into a directory of this name counts as manual labels."""
CHECKSUM_KEYS = ("dgwseg_checksum", "shape", "pixel_checksum", "class_checksum")


@dataclass(frozen=True)
class ModelRecord:
    """A model's name and validation results. The field names are serialized."""

    name: str
    simulated: bool
    scores: Mapping[str, float]
    errors: Mapping[str, Any] = field(default_factory=dict)
    classes: Mapping[str, Any] = field(default_factory=dict)
    """The cross-validation of the model's classifier, as `GritClassifier.validation`. Empty if it has none."""
    id: str = ""
    """`ModelCard.id`. Empty in older predictions."""


@dataclass(frozen=True)
class Provenance:
    """The model that predicted a label image, and the conditions. The field names are serialized."""

    model: ModelRecord
    not_specimen: dict[str, list] = field(default_factory=dict)
    """The polygons of the image's excluded regions, by type of region."""
    scale: float | None = None
    unsuitable: Sequence[str] = ()
    """The reasons why the image is out of the model's distribution."""
    pixel_size_source: str | None = None
    """Where the pixel size that the label file records came from."""

    def to_json(self) -> str:
        """Return the record to embed in a file, with a placeholder for `embed_checksum`."""
        return json.dumps({"dgwseg_checksum": CHECKSUM_PLACEHOLDER.decode(), **asdict(self)}, separators=(",", ":"))


def read_provenance(path: Path) -> Provenance | None:
    """Return the record of a prediction, or None for labels that a person drew, edited or accepted.

    A file that was saved again with the same pixels and classes is still a prediction.
    """
    if not path.is_file() or path.stat().st_size == 0:
        return None
    if ACCEPTED_LABELS_DIRECTORY in map(str.casefold, path.absolute().parts):
        return None
    with translate_read_errors(path, "labels"):
        if record := _read_embedded_record(path):
            return _parse_record(record)
        if model_id := find_legacy_model_id(path):
            return Provenance(ModelRecord(name=model_id, simulated=False, scores={}))
        provenance_json = find_resaved_provenance(path)
    return _parse_record(json.loads(provenance_json)) if provenance_json else None


def _read_embedded_record(path: Path) -> dict[str, Any] | None:
    """Return the record inside the file, if either the file's bytes or its labels are unchanged."""
    content = path.read_bytes()
    if (offset := content.find(RECORD_PREFIX)) < 0:
        return None
    try:
        record, _ = json.JSONDecoder().raw_decode(content[offset:].decode("latin-1"))
    except json.JSONDecodeError:  # another program truncated it
        return None
    return record if has_valid_checksum(content) or _has_recorded_pixels(path, record) else None


def _has_recorded_pixels(path: Path, record: dict[str, Any]) -> bool:
    if "pixel_checksum" not in record:
        return False
    try:
        annotation = read_annotation(path, tuple(record["shape"]), LabelRules(classify=is_vector_file(path)))
    except InputError:  # reported when the labels are read
        return False
    has_same_pixels = compute_pixel_checksum(annotation.labels) == record["pixel_checksum"]
    return annotation.marks is None and has_same_pixels and has_recorded_classes(annotation, record)


def _parse_record(record: dict[str, Any]) -> Provenance:
    fields = {key: value for key, value in record.items() if key not in CHECKSUM_KEYS}
    fields["model"] = ModelRecord(**record["model"])
    return Provenance(**fields)
