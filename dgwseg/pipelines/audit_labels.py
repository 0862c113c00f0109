"""Reviews of an audit's frames from label files."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dgwseg.annotations.annotation import Annotation, Mark
from dgwseg.annotations.label_image import IGNORE_LABEL
from dgwseg.auditing.box import Box
from dgwseg.auditing.outline import Outline, OutlineIndex
from dgwseg.auditing.predicted_image import PredictedImage
from dgwseg.auditing.session import FRAMES_FILE, AuditSession
from dgwseg.auditing.store import Review
from dgwseg.config.data import DataSource
from dgwseg.data.dataset import DatasetMode
from dgwseg.data.inventory import Role
from dgwseg.data.opening import open_dataset
from dgwseg.data.reading import capture_record_errors, iter_records
from dgwseg.exceptions import InputError

MIN_CHECKED_FRACTION = 0.95
"""Sparse labels review a frame if checked regions cover this much of it. The rest counts as ignored."""


def review_frames_from_labels(session: AuditSession, source: DataSource, previously_listed_count: int) -> None:
    """Save a review from `source.masks` for each listed frame, except those that were reviewed on the page.

    Nothing is saved unless every frame can be read. Labels that touch no frame are not used. The first
    `previously_listed_count` frames are those that the user knew before this run.
    """
    frames = session.listed_frames
    reviews = session.reviews
    indices_by_image = defaultdict(list)
    for index, frame in enumerate(frames):
        if index >= len(reviews) or reviews[index].is_from_label_file:
            indices_by_image[frame.image_name].append(index)
    # The labels were made for the reviewed frames, or else for those in frames.csv.
    known_frames = frames[: len(reviews) or previously_listed_count]

    dataset = open_dataset(replace(source, skip_unlabelled=True), DatasetMode.LABELS)
    dataset.inventory.pop_summary()  # It would call an image without a frame, and so without labels, left out.
    dataset.diagnostics.raise_on_errors("The frames' labels cannot be read:")
    records = [record for record in dataset.records if record.name in indices_by_image]
    for name in indices_by_image.keys() - {record.name for record in records}:
        dataset.diagnostics.errors.append(f"{name} has a frame, but no label file that a person drew or accepted.")
    new_reviews = {}
    has_further_labels = False
    for loaded in iter_records(dataset, records):
        with capture_record_errors(dataset, loaded):
            annotation = loaded.annotation
            assert annotation is not None
            outline_index = OutlineIndex(annotation.labels, annotation.class_map)
            for index in indices_by_image[loaded.name]:
                box = frames[index].box
                new_reviews[index] = Review(
                    outlines=outline_index.find_outlines(box),
                    ignored=_find_unreviewed_area(annotation, session.images[loaded.name], box),
                    reviewer=session.reviewer,
                    is_from_label_file=True,
                )
            known_boxes = [frame.box for frame in known_frames if frame.image_name == loaded.name]
            has_further_labels |= annotation.is_sparse or _has_labels_outside(outline_index, known_boxes)
    dataset.diagnostics.raise_on_errors(f"No frame was reviewed, as these of {FRAMES_FILE} could not be read:")
    if 0 < len(known_frames) < len(frames) and not has_further_labels:
        raise InputError(
            f"masks={source.masks} labels no grit beyond the first {len(known_frames)} frames, so the other "
            f"{len(frames) - len(known_frames)} would count as empty. Label them too: they are in "
            f"{session.directory / FRAMES_FILE}."
        )

    if empty_count := sum(_is_unexpectedly_empty(session, index, review) for index, review in new_reviews.items()):
        dataset.diagnostics.warnings.append(
            f"The labels have no grit in {empty_count} of {len(new_reviews)} frames, where the model finds several. "
            f"These count as bare bond. Check that the labels were made for {session.directory / FRAMES_FILE}."
        )
    dataset.diagnostics.log_warnings()
    for record in dataset.records:
        if record.name in indices_by_image:
            dataset.mark_used(record)
        elif not isinstance(record.labels, np.ndarray):
            dataset.inventory.record(record.labels, Role.UNUSED, "its image has no frame to review")
    dataset.inventory.update(session.inventory)  # An image without labels is audited all the same.
    session.inventory = dataset.inventory
    for index, review in sorted(new_reviews.items()):
        session.save_review(index, review)


def _find_unreviewed_area(annotation: Annotation, image: PredictedImage, frame: Box) -> Outline | None:
    """Return the specimen in `frame` that the labels ignore. Raises `InputError` if they are not complete there."""
    description = f"the frame at left={frame.left}, top={frame.top}"
    specimen_mask = image.labels[frame.slices] != IGNORE_LABEL
    marks = np.zeros(frame.shape, np.uint8) if annotation.marks is None else annotation.marks[frame.slices]
    if (marks & Mark.POINT).any():
        raise InputError(f"Its labels hold points in {description}: expected outlines, since a point has no size.")
    unreviewed_mask = annotation.labels[frame.slices] == IGNORE_LABEL
    if annotation.is_sparse:
        is_checked = (marks & Mark.CHECKED > 0) | unreviewed_mask
        if is_checked[specimen_mask].mean() < MIN_CHECKED_FRACTION:
            raise InputError(f"Its labels are complete only in checked regions, which do not cover {description}.")
        unreviewed_mask |= ~is_checked
    return Outline.from_mask(unreviewed_mask & specimen_mask, frame.left, frame.top)


def _is_unexpectedly_empty(session: AuditSession, frame_index: int, review: Review) -> bool:
    frame = session.plan.frames[frame_index]
    predictions = session.images[frame.image_name].outline_index.find_outlines(frame.box)
    return not review.outlines and len(predictions) > 1


def _has_labels_outside(outline_index: OutlineIndex, boxes: Sequence[Box]) -> bool:
    """Return whether an object touches none of `boxes`."""
    touching_labels = {label for box in boxes for label in np.unique(outline_index.objects[box.slices]).tolist()}
    return bool(outline_index.boxes.keys() - touching_labels)
