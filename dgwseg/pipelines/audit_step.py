"""The measurement step that attaches an audit's reviewed frames to the measurements."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from dgwseg.auditing.binding import has_same_specimen, identify_image, require_same_images, require_same_model
from dgwseg.auditing.predicted_image import PredictedImage
from dgwseg.auditing.store import ImageIdentity, build_audit_record, read_plan, read_reviews
from dgwseg.data.inventory import InputInventory, Role
from dgwseg.data.sample import compute_array_hash
from dgwseg.exceptions import InputError
from dgwseg.metrology.audit_intervals import MIN_FRAME_COUNT
from dgwseg.metrology.audit_sample import AuditedImage
from dgwseg.metrology.image_measurement import ImageMeasurement
from dgwseg.metrology.wheel_audit import LotAudit
from dgwseg.pipelines.measurable_image import MeasurableImage
from dgwseg.pipelines.measurement_step import MeasurementStep

if TYPE_CHECKING:
    from dgwseg.inference.segmenter import Segmenter


class AuditStep(MeasurementStep):
    """Compares the reviews in `directory` with this job's own predictions, which must be of the audited model.

    Those need not equal the predictions that the reviewer saw, as the estimator is unbiased for any.
    """

    def __init__(self, directory: Path, segmenter: Segmenter | None, inventory: InputInventory) -> None:
        self._directory = directory
        self._plan = read_plan(directory)
        if segmenter:
            require_same_model(self._plan, directory, segmenter.card.id, segmenter.name)
        self._reviews = read_reviews(directory)
        self._record = build_audit_record(self._plan, self._reviews)
        if not self._record.progress.is_sufficient:
            raise InputError(
                f"The audit {directory} has {len(self._reviews)} reviewed frames: expected at least {MIN_FRAME_COUNT}. "
                f"Review more with dgwseg-audit out={directory}."
            )
        inventory.record(directory, Role.LABELS, "the audit")
        self._frame_counts = Counter(frame.image_name for frame in self._plan.frames)
        self._identities: dict[str, ImageIdentity] = {}
        self._changed_specimens: list[str] = []
        self._audited_images: dict[str, AuditedImage] = {}

    def extend_measurement(self, image: MeasurableImage, measurement: ImageMeasurement) -> ImageMeasurement:
        if image.loaded.image is None:
            raise InputError("audit= needs the image to confirm that it is the audited one. Give input=.")
        if not image.segmentation:
            if not (model := image.source.model):
                raise InputError("audit= corrects a model's predictions, but this mask was drawn or edited by hand.")
            require_same_model(self._plan, self._directory, model.id, model.name)
        predicted = build_predicted_image(image, measurement)
        name = predicted.name
        self._identities[name] = identify_image(predicted)
        if name not in self._plan.images or predicted.checksum != self._plan.images[name].checksum:
            return measurement
        if not has_same_specimen(self._plan, predicted):
            self._changed_specimens.append(name)
            return measurement
        comparisons = [
            predicted.compare_frame(frame.box, review.outlines, review.ignored, image.measure_crop)
            for frame, review in zip(self._plan.frames, self._reviews, strict=False)
            if frame.image_name == name
        ]
        self._audited_images[name] = predicted.to_audited_image(self._frame_counts[name], comparisons)
        return measurement

    def finalize_measurements(self, measurements: list[ImageMeasurement]) -> list[ImageMeasurement]:
        require_same_images(self._plan, self._directory, self._identities, self._changed_specimens)
        lot = LotAudit([self._audited_images[measurement.source.name] for measurement in measurements], self._record)
        return [measurement.with_attachment(lot) for measurement in measurements]


def build_predicted_image(image: MeasurableImage, measurement: ImageMeasurement) -> PredictedImage:
    """Return the audit's view of `image`, which must have pixels."""
    loaded = image.loaded
    assert loaded.image is not None
    return PredictedImage(
        measurement=measurement,
        labels=image.labels,
        class_map=image.class_map,
        checksum=compute_array_hash(loaded.image.pixels),
        path=loaded.record.image if isinstance(loaded.record.image, Path) else None,
        orientation=loaded.image.orientation,
    )
