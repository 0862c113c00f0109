"""An open audit: its frames, the reviews so far, and the figures that they give."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dgwseg.auditing.binding import identify_image
from dgwseg.auditing.frame_editor import FrameEditor
from dgwseg.auditing.frames import Frame, shuffle_frames, tile_wheels
from dgwseg.auditing.planted_errors import PlantedError, plant_error
from dgwseg.auditing.predicted_image import PredictedImage
from dgwseg.auditing.store import (
    PLAN_FILE,
    REVIEW_DIRECTORY,
    AuditPlan,
    Review,
    build_audit_record,
    read_reviews,
    write_plan,
    write_review,
)
from dgwseg.auditing.training_labels import write_training_labels
from dgwseg.config.measurement import MeasurementConfig
from dgwseg.data.inventory import INVENTORY_FILE, InputInventory
from dgwseg.metrology.audit_intervals import MIN_FRAME_COUNT
from dgwseg.metrology.audit_sample import FrameComparison
from dgwseg.metrology.wheel import WheelMeasurement, measure_wheel
from dgwseg.metrology.wheel_audit import AuditRecord, LotAudit
from dgwseg.storage.files import warn_on_overwrite_error, write_csv

COMMAND = "dgwseg-audit"
FRAMES_FILE = "frames.csv"
FRAME_COLUMNS = ("image", "left", "top", "width", "height", "reviewed")
LABEL_DIRECTORY = "labels"
OUTPUTS = (PLAN_FILE, FRAMES_FILE, INVENTORY_FILE, REVIEW_DIRECTORY, LABEL_DIRECTORY)
DEFAULT_FRAME_COUNT = 16
DEFAULT_FRAMES_PER_WHEEL = 4
"""A lot gets this many frames for each wheel, if that is more than `DEFAULT_FRAME_COUNT`."""


def create_plan(
    images: Sequence[PredictedImage],
    model_id: str,
    model_name: str,
    *,
    seed: int = 0,
    frame_count: int | None = None,
    frame_size: int | None = None,
) -> AuditPlan:
    """Return a new audit's plan. The seed includes the model, so a model trained on these frames gets others."""
    frames = shuffle_frames(tile_wheels(images, frame_size), np.random.default_rng(_derive_seed(seed, model_id)))
    wheel_count = len({image.measurement.source.wheel for image in images})
    frame_count = frame_count or max(DEFAULT_FRAME_COUNT, DEFAULT_FRAMES_PER_WHEEL * wheel_count)
    return AuditPlan(
        model_id=model_id,
        model_name=model_name,
        seed=seed,
        frame_size=frame_size,
        planned_count=min(max(frame_count, MIN_FRAME_COUNT), len(frames)),
        listed_count=min(frame_count, len(frames)),
        images={image.name: identify_image(image) for image in images},
        frames=frames,
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class OpenFrame:
    """The frame that the reviewer is looking at."""

    index: int
    editor: FrameEditor
    planted_error: PlantedError | None = None
    missed_error: PlantedError | None = None
    """The planted error that the reviewer has just missed in this frame. It has been reverted."""


class AuditSession:
    """Each review is saved at once. It is not thread-safe. Create it with `pipelines.audit.open_audit`."""

    def __init__(
        self,
        directory: Path,
        plan: AuditPlan,
        images: Sequence[PredictedImage],
        *,
        wheel_configs: Mapping[str, MeasurementConfig],
        reviewer: str,
        inventory: InputInventory,
    ) -> None:
        self.directory = directory
        self.plan = plan
        self.images = {image.name: image for image in images}
        self.wheel_configs = wheel_configs
        self.reviewer = reviewer
        self.inventory = inventory
        self.reviews = read_reviews(directory)
        self._comparisons: dict[Review, FrameComparison] = {}
        self.open_frame = self._open_next_frame()
        """None if all frames of the specimen have been reviewed."""

    @property
    def record(self) -> AuditRecord:
        return build_audit_record(self.plan, self.reviews)

    @property
    def listed_frames(self) -> Sequence[Frame]:
        return self.plan.frames[: max(self.plan.listed_count, len(self.reviews))]

    @property
    def frame_rows(self) -> list[dict[str, object]]:
        """The rows of frames.csv."""
        rows = []
        for index, frame in enumerate(self.listed_frames):
            path = self.images[frame.image_name].path
            file_name = frame.image_name if path is None else _get_relative_path(frame.image_name, path)
            cells = (file_name, frame.box.left, frame.box.top, frame.box.width, frame.box.height)
            rows.append(dict(zip(FRAME_COLUMNS, (*cells, index < len(self.reviews)), strict=True)))
        return rows

    def set_listed_count(self, frame_count: int) -> None:
        self.plan = replace(self.plan, listed_count=min(frame_count, len(self.plan.frames)))
        write_plan(self.directory, self.plan)

    def save_review(self, frame_index: int, review: Review) -> None:
        """Store the review of the next frame, or replace that of an earlier one."""
        write_review(self.directory, frame_index, review)
        self.reviews[frame_index : frame_index + 1] = [review]
        self.open_frame = self._open_next_frame()

    def accept_frame(self) -> None:
        """Save the open frame as reviewed, and open the next. If its planted error was missed, it stays open."""
        frame = self.open_frame
        assert frame is not None
        outlines = list(frame.editor.state.outlines)
        is_reopened = frame.index < len(self.reviews)
        outcome = self.reviews[frame.index].planted_outcome if is_reopened else None
        ignored = self.reviews[frame.index].ignored if is_reopened else None
        missed_error = None
        if frame.planted_error and frame.planted_error.is_corrected(outlines):
            outcome = "caught"
        elif missed_error := frame.planted_error:
            outcome = "missed"
            outlines = missed_error.revert(outlines)
        elif frame.missed_error and not frame.missed_error.is_corrected(outlines):
            outcome = None  # The reviewer has put it back: the model was wrong there, so it was no error.
        touching_outlines = [outline for outline in outlines if outline.count_pixels_in(frame.editor.frame)]
        self.save_review(
            frame.index,
            Review(outlines=touching_outlines, ignored=ignored, reviewer=self.reviewer, planted_outcome=outcome),
        )
        if missed_error:
            self.open_frame = replace(self._open_reviewed_frame(frame.index), missed_error=missed_error)

    def open_previous_frame(self) -> None:
        """Open the reviewed frame before the open one, if there is one."""
        if frame_index := self.open_frame.index if self.open_frame else len(self.reviews):
            self.open_frame = self._open_reviewed_frame(frame_index - 1)

    def measure_wheels(self) -> list[WheelMeasurement]:
        """Return the wheels as dgwseg-measure would, with the reviews so far."""
        comparisons_by_image = defaultdict(list)
        for frame, review in zip(self.plan.frames, self.reviews, strict=False):
            if review not in self._comparisons:
                image = self.images[frame.image_name]
                self._comparisons[review] = image.compare_frame(frame.box, review.outlines, review.ignored)
            comparisons_by_image[frame.image_name].append(self._comparisons[review])
        frame_counts = Counter(frame.image_name for frame in self.plan.frames)
        audited_images = [
            image.to_audited_image(frame_counts[name], comparisons_by_image[name])
            for name, image in self.images.items()
        ]
        lot = LotAudit(audited_images, self.record)
        return [
            measure_wheel(name, [image.measurement.with_attachment(lot) for image in images], self.wheel_configs[name])
            for name, images in lot.images_by_wheel.items()
        ]

    def write_exports(self) -> None:
        """Write frames.csv, inputs.csv and the training labels. No result depends on them, so an edited one is kept."""
        with warn_on_overwrite_error():
            write_csv(self.directory / FRAMES_FILE, FRAME_COLUMNS, self.frame_rows)
        with warn_on_overwrite_error():
            self.inventory.write_csv(self.directory / INVENTORY_FILE)
        reviews_by_image = defaultdict(list)
        for frame, review in zip(self.plan.frames, self.reviews, strict=False):
            reviews_by_image[frame.image_name].append((frame.box, review))
        for name, reviews in reviews_by_image.items():
            with warn_on_overwrite_error():
                write_training_labels(self.directory / LABEL_DIRECTORY / f"{name}.geojson", self.images[name], reviews)

    def _open_next_frame(self) -> OpenFrame | None:
        frame_index = len(self.reviews)
        if frame_index == len(self.plan.frames):
            return None
        frame = self.plan.frames[frame_index]
        image = self.images[frame.image_name]
        outlines = image.outline_index.find_outlines(frame.box)
        error = plant_error(image, frame.box, outlines, frame_index, _derive_seed(self.plan.seed, self.plan.model_id))
        withheld = error.outline if error and error.is_omission else None
        editor = FrameEditor(image, frame.box, error.apply(outlines) if error else outlines, withheld)
        return OpenFrame(index=frame_index, editor=editor, planted_error=error)

    def _open_reviewed_frame(self, frame_index: int) -> OpenFrame:
        frame = self.plan.frames[frame_index]
        editor = FrameEditor(self.images[frame.image_name], frame.box, self.reviews[frame_index].outlines)
        return OpenFrame(index=frame_index, editor=editor)


def _derive_seed(seed: int, model_id: str) -> list[int]:
    return [seed, zlib.crc32(model_id.encode())]


def _get_relative_path(image_name: str, path: Path) -> str:
    """Return the path of an image file below the input directory. `image_name` is that path without an extension."""
    directory, separator, _ = image_name.rpartition("/")
    return f"{directory}{separator}{path.name}"
