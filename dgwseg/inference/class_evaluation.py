"""Comparison of predicted classes and wear flats with labelled ones."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.ndimage import center_of_mass

from dgwseg.annotations.class_map import ClassMap
from dgwseg.annotations.class_names import sort_class_names
from dgwseg.annotations.label_image import LabelImage
from dgwseg.classification.fractions import estimate_proportion
from dgwseg.classification.learner import select_flat_reference_grits
from dgwseg.data.sample import Sample
from dgwseg.metrics.matching import match_instances
from dgwseg.text import normalize_name


@dataclass(frozen=True, kw_only=True)
class ClassOutcomes:
    """The outcomes in one image."""

    pair_counts: Counter[tuple[str, str | None]]
    """The number of objects by labelled and predicted class. The second is None for a missed object."""
    labeled_flat_area: int
    predicted_flat_area: int
    """In the grits whose wear flats are completely labelled."""
    shared_flat_area: int


def compare_classes(sample: Sample, predicted_labels: LabelImage, predicted_map: ClassMap) -> ClassOutcomes:
    """Return the outcomes for the classified outlines and points of `sample`, which has a class map.

    An outline matches a predicted object at an IoU above 0.5, and a point matches the object that contains it.
    A predicted object matches at most one label, so of two objects that the model has merged, one is missed.
    """
    class_map = sample.class_map
    assert class_map is not None
    objects = class_map.merge_non_grit_objects(sample.labels)
    predicted_objects = predicted_map.merge_non_grit_objects(predicted_labels)
    predicted_names = dict(enumerate(predicted_map.get_label_names(predicted_objects), start=1))
    matches = dict(match_instances(objects, np.maximum(predicted_objects, 0), min_area=1).matched_ids.tolist())
    pair_counts = Counter[tuple[str, str | None]]()
    for label, name in enumerate(class_map.get_label_names(objects), start=1):
        predicted_name = predicted_names.pop(matches.get(label, 0), None)
        if name:
            pair_counts[name, predicted_name] += 1

    points = class_map.find_points(objects)
    point_labels = predicted_objects[tuple(points.T)].clip(0)
    centers = np.reshape(center_of_mass(predicted_objects > 0, predicted_objects, point_labels.clip(1)), (-1, 2))
    for index in np.argsort(np.linalg.norm(points - centers, axis=1), kind="stable"):
        name = class_map.names[class_map.indices[tuple(points[index])] - 1]
        pair_counts[name, predicted_names.pop(point_labels[index], None)] += 1

    labeled_flats = predicted_flats = np.zeros(0, np.bool_)
    if predicted_map.wear_flats is not None:
        is_compared = np.append(False, select_flat_reference_grits(sample, objects))[objects.clip(0)]
        predicted_flats = predicted_map.wear_flats[is_compared]
        has_flats = class_map.wear_flats is not None
        labeled_flats = class_map.wear_flats[is_compared] if has_flats else np.zeros_like(predicted_flats)  # type: ignore[index]
    return ClassOutcomes(
        pair_counts=pair_counts if predicted_map.names else Counter(),
        labeled_flat_area=int(labeled_flats.sum()),
        predicted_flat_area=int(predicted_flats.sum()),
        shared_flat_area=int((labeled_flats & predicted_flats).sum()),
    )


def summarize_class_outcomes(images: Sequence[ClassOutcomes], model_names: Sequence[str]) -> dict[str, Any]:
    """Return the entry `classes` of metrics.json. The accuracy counts a missed object as wrong.

    The rows of `confusion` are the labelled classes, and `missed` has the number of missed objects in each.
    """
    summary: dict[str, Any] = {}
    labeled_names = {name for image in images for name, _ in image.pair_counts}
    if labeled_names:
        names = sort_class_names({*labeled_names, *model_names})
        indices = {normalize_name(name): index for index, name in enumerate(names)}
        counts = np.zeros((len(images), len(names), len(names) + 1), int)
        for image_counts, image in zip(counts, images, strict=True):
            for (name, predicted_name), count in image.pair_counts.items():
                column = -1 if predicted_name is None else indices[normalize_name(predicted_name)]
                image_counts[indices[normalize_name(name)], column] += count
        accuracy = estimate_proportion(np.trace(counts, axis1=1, axis2=2) * 1.0, counts.sum(axis=(1, 2)) * 1.0)
        summary = {
            "accuracy": accuracy.value,
            "accuracy_ci": [accuracy.low, accuracy.high],
            "names": list(names),
            "confusion": counts.sum(axis=0)[:, :-1].tolist(),
            "missed": counts.sum(axis=0)[:, -1].tolist(),
        }
    if labeled_area := sum(image.labeled_flat_area for image in images):
        predicted_area = sum(image.predicted_flat_area for image in images)
        shared_area = sum(image.shared_flat_area for image in images)
        summary["wear_flats"] = {
            "iou": shared_area / (labeled_area + predicted_area - shared_area),
            "area_ratio": predicted_area / labeled_area,
        }
    return summary
