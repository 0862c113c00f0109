"""The audit job: draw random counting frames of the images, and collect their reviews."""

import getpass
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgwseg.auditing.binding import (
    AuditMismatchError,
    has_same_specimen,
    identify_image,
    require_same_images,
    require_same_model,
)
from dgwseg.auditing.predicted_image import PredictedImage
from dgwseg.auditing.session import COMMAND, OUTPUTS, AuditSession, create_plan
from dgwseg.auditing.store import PLAN_FILE, read_plan, write_plan
from dgwseg.config.data import DataSource
from dgwseg.config.jobs.audit import validate_sampling_settings
from dgwseg.config.labels import LabelRules
from dgwseg.config.measurement import MeasurementConfig
from dgwseg.imaging.cache import ArrayCache
from dgwseg.metrology.image_measurement import ImageMeasurement
from dgwseg.metrology.wheel import WheelMeasurement
from dgwseg.metrology.wheel_audit import AuditRecord
from dgwseg.pipelines.audit_labels import review_frames_from_labels
from dgwseg.pipelines.audit_step import build_predicted_image
from dgwseg.pipelines.measurable_image import MeasurableImage
from dgwseg.pipelines.measure import measure_wheels
from dgwseg.pipelines.measurement_step import MeasurementStep
from dgwseg.storage.output_directory import OutputDirectory

if TYPE_CHECKING:
    from dgwseg.inference.segmenter import Segmenter


@dataclass(frozen=True, eq=False, kw_only=True)
class AuditResult:
    """The state of an audit when its job ended."""

    directory: Path
    frames: list[dict[str, Any]]
    """The rows of frames.csv."""
    record: AuditRecord
    wheels: list[WheelMeasurement]
    """Corrected by the reviews so far."""
    inputs: list[dict[str, str]]
    """The rows of inputs.csv."""

    @classmethod
    def from_session(cls, session: AuditSession) -> AuditResult:
        return cls(
            directory=session.directory,
            frames=session.frame_rows,
            record=session.record,
            wheels=session.measure_wheels(),
            inputs=session.inventory.rows,
        )


class _PredictionCollector(MeasurementStep):
    """Keeps every image's predictions, in memory or in a temporary file."""

    def __init__(self) -> None:
        self.images: dict[str, PredictedImage] = {}
        self._cache = ArrayCache()

    def extend_measurement(self, image: MeasurableImage, measurement: ImageMeasurement) -> ImageMeasurement:
        predicted = build_predicted_image(image, measurement)
        class_map = predicted.class_map and predicted.class_map.store_in(self._cache)
        self.images[predicted.name] = replace(predicted, labels=self._cache.store(image.labels), class_map=class_map)
        return measurement


@contextmanager
def open_audit(
    source: DataSource,
    config: MeasurementConfig,
    segmenter: Segmenter,
    directory: Path,
    *,
    region: Any = None,
    project_images: bool | None = None,
    frame_count: int | None = None,
    frame_size: int | None = None,
    seed: int | None = None,
    reviewer: str | None = None,
) -> Iterator[AuditSession]:
    """Lock `directory`, predict the images, and yield the audit that it holds or a new one.

    If `source` has masks, they review the listed frames first. Raises `AuditMismatchError` if the stored audit is of
    another model, other images or other frames. The keywords are as for dgwseg-audit.
    """
    validate_sampling_settings(frame_count, frame_size, seed)
    with OutputDirectory.open(directory, COMMAND, {}, OUTPUTS):
        plan = read_plan(directory) if (directory / PLAN_FILE).exists() else None
        if plan:
            require_same_model(plan, directory, segmenter.card.id, segmenter.name)
            for key, value, stored_value in (("seed", seed, plan.seed), ("frame_size", frame_size, plan.frame_size)):
                if value not in (None, stored_value):
                    raise AuditMismatchError(
                        f"The audit {directory} was not drawn with {key}={value}. Remove it, or give another out=."
                    )
        collector = _PredictionCollector()
        measurement = measure_wheels(
            source if source.masks is None else replace(source, masks=None, rules=LabelRules()),
            config,
            region=region,
            segmenter=segmenter,
            project_images=project_images,
            extra_steps=[collector],
        )
        images = [collector.images[image.source.name] for image in measurement.image_measurements]
        previously_listed_count = plan.listed_count if plan else 0
        if plan:
            changed = [
                image.name for image in images if image.name in plan.images and not has_same_specimen(plan, image)
            ]
            require_same_images(plan, directory, {image.name: identify_image(image) for image in images}, changed)
        else:
            plan = create_plan(
                images,
                segmenter.card.id,
                segmenter.name,
                seed=seed or 0,
                frame_count=frame_count,
                frame_size=frame_size,
            )
            write_plan(directory, plan)
        session = AuditSession(
            directory,
            plan,
            images,
            wheel_configs=measurement.wheel_configs,
            reviewer=reviewer or config.certificate.operator or getpass.getuser(),
            inventory=measurement.inventory,
        )
        if frame_count:
            session.set_listed_count(frame_count)
        try:
            if source.masks is None:
                session.write_exports()
            else:
                review_frames_from_labels(session, source, previously_listed_count)
            yield session
        finally:
            session.write_exports()


def run_audit(
    source: DataSource, config: MeasurementConfig, segmenter: Segmenter, directory: Path, **options: Any
) -> AuditResult:
    """Write frames.csv, and review its frames from `source.masks` if they are given. `options` go to `open_audit`."""
    with open_audit(source, config, segmenter, directory, **options) as session:
        return AuditResult.from_session(session)
