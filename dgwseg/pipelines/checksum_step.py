"""The checksums of the files and arrays that each measurement is made from."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from dgwseg.data.inventory import Role, split_coco_member
from dgwseg.metrology.image_measurement import ImageMeasurement
from dgwseg.pipelines.measurable_image import MeasurableImage
from dgwseg.pipelines.measurement_step import MeasurementStep
from dgwseg.reporting.traceability import ImageInputs, InputChecksum


class ChecksumStep(MeasurementStep):
    """Attaches `ImageInputs`. A file that serves several images, such as a COCO file, is read once."""

    def __init__(self, height_paths: Mapping[str, Path]) -> None:
        self._height_paths = height_paths
        self._digests: dict[Path, str] = {}

    def extend_measurement(self, image: MeasurableImage, measurement: ImageMeasurement) -> ImageMeasurement:
        record = image.loaded.record
        inputs = [
            (Role.IMAGE, record.image),
            (Role.LABELS, record.labels),
            (Role.HEIGHTS, self._height_paths.get(record.name)),
        ]
        checksums = tuple(self._compute_checksum(role, value) for role, value in inputs if value is not None)
        return measurement.with_attachment(ImageInputs(checksums))

    def _compute_checksum(self, role: Role, value: Path | np.ndarray) -> InputChecksum:
        if not isinstance(value, Path):
            digest = hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()
            return InputChecksum(role=role.value, file_name=None, sha256=digest)
        path, _ = split_coco_member(value)
        if path not in self._digests:
            with path.open("rb") as file:
                self._digests[path] = hashlib.file_digest(file, "sha256").hexdigest()
        return InputChecksum(role=role.value, file_name=path.name, sha256=self._digests[path])
