"""Preparing samples for training with `classify=true`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from dgwseg.annotations.annotation import Mark
from dgwseg.annotations.class_names import sort_class_names
from dgwseg.annotations.label_image import LabelImage, relabel_sequential
from dgwseg.config.network import Device
from dgwseg.data.sample import Sample
from dgwseg.exceptions import InputError
from dgwseg.imaging.arrays import apply_lookup_table
from dgwseg.imaging.cache import ArrayCache

if TYPE_CHECKING:
    from dgwseg.inference.segmenter import Segmenter


def has_classes(samples: Sequence[Sample]) -> bool:
    """Return whether `samples` have something to learn: two classes, a class that is no grit, or a wear flat."""
    class_maps = [sample.class_map for sample in samples if sample.class_map]
    has_other_objects = any(class_map.non_grit_names or class_map.wear_flats is not None for class_map in class_maps)
    return has_other_objects or len(_list_class_names(samples)) > 1


def _list_class_names(samples: Sequence[Sample]) -> tuple[str, ...]:
    return sort_class_names(name for sample in samples if sample.class_map for name in sample.class_map.names)


def validate_has_classes(samples: Sequence[Sample]) -> None:
    """Raise `InputError` unless `has_classes`."""
    if not has_classes(samples):
        names = _list_class_names(samples)
        content = f"only the class {names[0]}" if names else "no classes"
        raise InputError(
            f"classify=true needs labels with two or more classes, or with wear flats, but these have {content}. "
            "Give the outlines or points a class, or remove classify=true."
        )


def prepare_class_samples(samples: list[Sample], initial_model: str | None, device: Device) -> list[Sample]:
    """Return `samples` with all objects among their labels, and with outlines for the points that the model finds."""
    from dgwseg.inference.segmenter import load_model

    cache = ArrayCache()
    samples = [include_non_grit_objects(sample).store_in(cache) for sample in samples]
    if not (initial_model and any(sample.has_points for sample in samples)):
        return samples
    segmenter = load_model(initial_model, device)
    return [adopt_predicted_outlines(segmenter, sample).store_in(cache) for sample in samples]


def include_non_grit_objects(sample: Sample) -> Sample:
    """Return `sample` with its objects that are no grit among its labels and points.

    The network learns to find them too, and the classifier then tells them from grits.
    """
    class_map = sample.class_map
    if not (class_map and class_map.non_grit_names):
        return sample
    labels = class_map.merge_non_grit_objects(sample.labels)
    marks = sample.marks
    if len(points := class_map.find_points(labels)):
        marks = np.zeros(labels.shape, np.uint8) if marks is None else marks.copy()
        marks[tuple(points.T)] |= Mark.POINT
    return replace(sample, labels=labels, marks=marks, class_map=replace(class_map, non_grit_labels=None))


def segment_objects(segmenter: Segmenter, sample: Sample) -> LabelImage:
    """Return all the objects that the network of `segmenter` finds in `sample`, without classes."""
    from dgwseg.inference.evaluation import segment_sample

    return segment_sample(replace(segmenter, classifier=None), sample).labels


def adopt_predicted_outlines(segmenter: Segmenter, sample: Sample) -> Sample:
    """Return `sample` in which each point that is alone in a predicted object is replaced by that object."""
    if not sample.has_points:
        return sample
    assert sample.marks is not None
    objects = segment_objects(segmenter, sample).clip(0)
    rows, columns = np.nonzero(sample.get_mark_mask(Mark.POINT))
    is_adopted = np.bincount(objects[rows, columns], minlength=objects.max() + 1) == 1
    is_adopted[0] = False
    is_new = apply_lookup_table(is_adopted, objects) & (sample.labels == 0)
    labels = np.where(is_new, objects + max(0, int(sample.labels.max())), sample.labels)
    marks = np.where(is_new, sample.marks & np.uint8(255 - Mark.POINT), sample.marks)
    return replace(sample, labels=relabel_sequential(labels), marks=marks)
