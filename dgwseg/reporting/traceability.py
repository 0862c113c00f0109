"""What a wheel's results were made from: the files with their checksums, the calibration, the model and the audit."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version

from dgwseg.metrology.image_measurement import ImageMeasurement
from dgwseg.metrology.wheel import Wheel, WheelMeasurement
from dgwseg.reporting.extension_registry import EXTENSIONS
from dgwseg.reporting.measurement_fields import Record
from dgwseg.reporting.page import format_count, format_range
from dgwseg.reporting.verdict_text import is_segmented_by_height

TRACEABILITY_FILE = "traceability.json"
CALIBRATION_SOURCE_TEXTS = {
    "pixel_size_um setting": "entered by the operator",
    "table": "entered in the operator's table",
    "scale bar": "read from the scale bar",
}
"""For the other values of `pixel_size_source`, which name a file's metadata, the text is "from the <value>"."""


@dataclass(frozen=True, kw_only=True)
class InputChecksum:
    role: str
    """As in inputs.csv."""
    file_name: str | None
    """Without its directory, since certificates go to customers. None for an array."""
    sha256: str


@dataclass(frozen=True)
class ImageInputs:
    """The attachment of an `ImageMeasurement` that identifies its files. The micrograph, if any, is the first."""

    checksums: tuple[InputChecksum, ...]


def get_input_checksums(image: ImageMeasurement) -> tuple[InputChecksum, ...]:
    inputs = image.get_attachment(ImageInputs)
    return inputs.checksums if inputs else ()


def build_traceability_record(wheel: Wheel, results: Record) -> Record:
    """Return the wheel's entry of traceability.json. `results` is its entry of summary.json.

    The certificate id is a checksum of both, so it changes with any input, setting or figure.
    """
    settings = asdict(wheel.config)
    del settings["certificate"]["logo"]  # a path, and no part of the measurement
    record: Record = {"name": wheel.name, "dgwseg_version": version("dgwseg"), "settings": settings}
    if isinstance(wheel, WheelMeasurement):
        record |= {
            "models": [{"name": model.name, "id": model.id or None} for model in wheel.models],
            "description": describe_traceability(wheel),
            "inputs_sha256": compute_combined_checksum(wheel.pool.images),
            "images": [_build_image_record(image) for image in wheel.pool.images],
        }
    certified_results = {key: value for key, value in results.items() if "_difference" not in key}
    digest = hashlib.sha256(json.dumps([record, certified_results]).encode()).digest()
    return {"certificate_id": digest[:6].hex("-", 2).upper(), **record}


def compute_combined_checksum(images: Sequence[ImageMeasurement]) -> str:
    """Return the SHA-256 of the sorted checksums of all inputs of `images`, each followed by a line feed."""
    checksums = sorted(checksum.sha256 for image in images for checksum in get_input_checksums(image))
    return hashlib.sha256("".join(f"{checksum}\n" for checksum in checksums).encode()).hexdigest()


def describe_traceability(wheel: WheelMeasurement) -> dict[str, str]:
    """Return the lines of the certificate's traceability table by title."""
    lines = {"Outlines": _describe_outlines(wheel)}
    if wheel.models:
        lines["Audit"] = "None."
    lines["Calibration"] = _describe_calibration(wheel.pool.images)
    if excluded_areas := sorted({area for image in wheel.pool.images for area in image.source.excluded_areas}):
        lines["Left out"] = f"{', '.join(excluded_areas).capitalize()}."
    for extension in EXTENSIONS:
        lines |= extension.describe_traceability(wheel)
    return lines


def describe_calibration_source(source: str | None) -> str:
    return CALIBRATION_SOURCE_TEXTS.get(source or "", f"from the {source}")


def _build_image_record(image: ImageMeasurement) -> Record:
    source = image.source
    return {
        "image": source.name,
        "inputs": [asdict(checksum) for checksum in get_input_checksums(image)],
        "pixel_size_um": source.pixel_size_um,
        "pixel_size_source": source.pixel_size_source,
        "model_id": (source.model and source.model.id) or None,
    }


def _describe_outlines(wheel: WheelMeasurement) -> str:
    if is_segmented_by_height(wheel):
        return "Found in the height maps, without a trained model."
    images = wheel.pool.images
    image_counts = {
        f"Found by the model {model.name} ({f'id {model.id}' if model.id else 'no id recorded'})": sum(
            image.source.model == model for image in images
        )
        for model in wheel.models
    }
    if manual_count := sum(image.source.model is None for image in images):
        image_counts["Supplied as masks, and taken as correct"] = manual_count
    if len(image_counts) == 1:
        return f"{next(iter(image_counts))}."
    return " ".join(f"{text}: {format_count(count, 'image')}." for text, count in image_counts.items())


def _describe_calibration(images: Sequence[ImageMeasurement]) -> str:
    pixel_sizes_by_source = defaultdict(list)
    for image in images:
        if image.source.pixel_size_um:
            pixel_sizes_by_source[image.source.pixel_size_source].append(image.source.pixel_size_um)
    sentences = []
    for source, pixel_sizes in pixel_sizes_by_source.items():
        scope = f" ({format_count(len(pixel_sizes), 'image')})" if len(pixel_sizes_by_source) > 1 else ""
        pixel_size = format_range(pixel_sizes, ".4g")
        sentences.append(f"{pixel_size} µm per pixel, {describe_calibration_source(source)}{scope}.")
    return " ".join(sentences) or "None. Lengths are in pixels."
