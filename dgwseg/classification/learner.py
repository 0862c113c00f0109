"""Fitting a `GritClassifier` to the classes and wear flats of samples."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.annotation import Mark
from dgwseg.annotations.class_map import count_label_values
from dgwseg.annotations.class_names import get_standard_name, sort_class_names
from dgwseg.annotations.label_image import LabelImage, compute_label_areas
from dgwseg.classification.classifier import (
    CROP_BATCH_SIZE,
    GritClassifier,
    compute_median_diameter,
    select_typical_diameter,
)
from dgwseg.classification.crops import ObjectCrop, iter_crops
from dgwseg.classification.descriptors import compute_descriptors
from dgwseg.classification.kernel_ridge import KernelRidge, fit_kernel_ridge
from dgwseg.classification.validation import summarize_classes, summarize_wear_flats
from dgwseg.classification.wear_flats import FOLD_COUNT, FlatDetector, fit_flat_detector, sample_pixels
from dgwseg.data.sample import Sample
from dgwseg.text import normalize_name

GRIT_CLASS = "grit"
MAX_CLASSIFIED_OBJECTS = 4000
"""The kernel matrix grows with the square of this. Beyond it, the most frequent classes are subsampled."""
MAX_FLAT_GRITS = 1200
MIN_FLAT_GRITS = FOLD_COUNT
MIN_FLATLESS_GRITS = 10
MIN_VALIDATION_IMAGES = 4
"""With this many images, cross-validation holds out whole images. With fewer it holds out single objects."""
DIAMETER_STEPS_PER_OCTAVE = 8
"""The training diameter is rounded to these steps, so that a new label seldom invalidates the cached features."""


@dataclass(frozen=True, eq=False, kw_only=True)
class _Example:
    """One labelled object."""

    sample_index: int
    label: int
    class_name: str
    area: int
    has_flat: bool
    has_complete_flats: bool
    """Whether all of its wear flats, if it has any, are known to be labelled."""


class ClassLearner:
    """Fits classifiers. It caches the features of each object, so that fitting again after a new label is fast."""

    def __init__(self) -> None:
        self._cache: dict[bytes, Any] = {}
        self._used_keys: set[bytes] = set()

    def fit(self, samples: Sequence[Sample]) -> GritClassifier | None:
        """Return a classifier, or None if `samples` have fewer than two classes and `MIN_FLAT_GRITS` wear flats.

        Only outlined objects count, so points must have been converted to outlines.
        """
        samples = sorted(samples, key=lambda sample: sample.name)
        examples = []
        diameters = []
        for sample_index, sample in enumerate(samples):
            if sample.class_map and (sample_examples := _collect_examples(sample, sample_index)):
                examples += sample_examples
                diameters += [compute_median_diameter(_get_objects(sample))] * len(sample_examples)
        if not examples:
            return None
        octaves = (
            round(DIAMETER_STEPS_PER_OCTAVE * math.log2(np.median(np.array(diameters)))) / DIAMETER_STEPS_PER_OCTAVE
        )
        diameter = 2**octaves

        class_maps = [sample.class_map for sample in samples if sample.class_map]
        non_grit_keys = {normalize_name(name) for class_map in class_maps for name in class_map.non_grit_names}
        examples = _ensure_grit_class(examples, non_grit_keys)

        self._used_keys = set()
        kernel_ridge, validation, held_out_names = self._fit_classes(samples, examples, diameter)
        names = tuple(validation.get("names", ()))
        flatless_names = _find_flatless_names(names, examples)
        skipped_examples = {example for example, name in held_out_names.items() if name in flatless_names}
        flat_detector, flat_validation = self._fit_wear_flats(samples, examples, diameter, skipped_examples)
        self._cache = {key: self._cache[key] for key in self._used_keys}
        if not (kernel_ridge or flat_detector):
            return None
        validation["unclassified_count"] = sum(not example.class_name for example in examples)
        validation["simulated"] = all(sample.metadata.simulated for sample in samples)
        if flat_detector:
            validation["wear_flats"] = flat_validation
        return GritClassifier(
            names=names,
            non_grit_names=frozenset(name for name in names if normalize_name(name) in non_grit_keys),
            flatless_names=flatless_names,
            training_diameter_px=diameter,
            kernel_ridge=kernel_ridge,
            flat_detector=flat_detector,
            validation=validation,
            trained_on=tuple(sorted({sample.hash for sample in samples if sample.class_map})),
        )

    def _fit_classes(
        self, samples: Sequence[Sample], examples: list[_Example], diameter: float
    ) -> tuple[KernelRidge | None, dict[str, Any], dict[_Example, str]]:
        """Return the model, its validation, and the class that cross-validation predicts for each example."""
        examples = [example for example in examples if example.class_name]
        names = sort_class_names({example.class_name for example in examples})
        if len(names) < 2:
            return None, {}, {}
        index_by_key = {normalize_name(name): index for index, name in enumerate(names)}
        class_indices = np.array([index_by_key[normalize_name(example.class_name)] for example in examples])
        selected = _subsample(class_indices, MAX_CLASSIFIED_OBJECTS)
        examples = [examples[index] for index in selected]
        rows = self._compute_features(samples, examples, diameter, _describe_objects)
        descriptors = [np.stack(group) for group in zip(*rows, strict=True)]
        groups, held_out = _assign_groups(samples, examples)
        model, predicted_indices = fit_kernel_ridge(descriptors, class_indices[selected], len(names), groups)
        validation = summarize_classes(names, class_indices[selected], predicted_indices, groups) | held_out
        return model, validation, {item: names[index] for item, index in zip(examples, predicted_indices, strict=True)}

    def _fit_wear_flats(
        self, samples: Sequence[Sample], examples: list[_Example], diameter: float, skipped_examples: set[_Example]
    ) -> tuple[FlatDetector | None, dict[str, Any]]:
        examples = [example for example in examples if example.has_complete_flats]
        if sum(example.has_flat for example in examples) < MIN_FLAT_GRITS:
            return None, {}
        total_counts = Counter(example.has_flat for example in examples)
        selected = _subsample(np.array([example.has_flat for example in examples], np.intp), MAX_FLAT_GRITS)
        examples = [examples[index] for index in selected]
        counts = Counter(example.has_flat for example in examples)
        weights = np.array([item.area * total_counts[item.has_flat] / counts[item.has_flat] for item in examples])
        pixel_samples = self._compute_features(samples, examples, diameter, _sample_flat_pixels)
        is_flat = np.stack([pixel_sample.is_flat for pixel_sample in pixel_samples])
        has_flat = is_flat.any(axis=1)
        if has_flat.sum() < MIN_FLAT_GRITS or is_flat.all():
            return None, {}
        groups, held_out = _assign_groups(samples, examples, has_flat)
        # Dealing the groups out in the order of their flats gives every fold some.
        group_ranks = np.argsort(np.argsort(-np.bincount(groups, has_flat), kind="stable"))
        is_skipped = np.array([example in skipped_examples for example in examples])
        detector, is_predicted = fit_flat_detector(pixel_samples, weights, group_ranks[groups] % FOLD_COUNT, is_skipped)
        return detector, summarize_wear_flats(is_flat, is_predicted, weights, groups) | held_out

    def _compute_features(
        self,
        samples: Sequence[Sample],
        examples: list[_Example],
        diameter: float,
        compute: Callable[[Sample, Sequence[ObjectCrop]], Iterable[Any]],
    ) -> list[Any]:
        """Return the result of `compute` for each of `examples`, which are ordered by sample and label."""
        keys = []
        for sample_index in dict.fromkeys(example.sample_index for example in examples):
            sample = samples[sample_index]
            objects = _get_objects(sample)
            is_selected = np.zeros(objects.max(), np.bool_)
            is_selected[[example.label - 1 for example in examples if example.sample_index == sample_index]] = True
            all_crops = iter_crops(sample.pixels, objects, select_typical_diameter(objects, diameter), is_selected)
            for crops in batched(all_crops, CROP_BATCH_SIZE, strict=False):
                batch_keys = [_compute_cache_key(sample, crop, compute.__name__) for crop in crops]
                missing = {key: crop for key, crop in zip(batch_keys, crops, strict=True) if key not in self._cache}
                if missing:
                    self._cache.update(zip(missing, compute(sample, list(missing.values())), strict=True))
                keys += batch_keys
        self._used_keys.update(keys)
        return [self._cache[key] for key in keys]


def _get_objects(sample: Sample) -> LabelImage:
    return sample.class_map.merge_non_grit_objects(sample.labels) if sample.class_map else sample.labels


def select_flat_reference_grits(sample: Sample, objects: LabelImage) -> NDArray[np.bool_]:
    """Return whether each of a sample's `objects` is a grit whose wear flats, if it has any, are all labelled.

    That holds for a grit that has a flat, and for one of the class `whole`. In an image that has flats, it also holds
    for any other grit, except of the class `flat`, where the labels are complete. Label i + 1 is at index i.
    """
    class_map = sample.class_map
    assert class_map is not None
    names = class_map.get_label_names(objects)
    standard_names = {name: get_standard_name(name) for name in set(names)}
    is_selected = np.array([standard_names[name] == "whole" for name in names], np.bool_)
    if class_map.wear_flats is not None:
        is_complete = np.array([standard_names[name] != "flat" for name in names], np.bool_)
        if sample.coverage.is_sparse:
            checked_areas = _compute_overlap_areas(objects, sample.get_mark_mask(Mark.CHECKED))
            is_complete &= 2 * checked_areas > compute_label_areas(objects)[1:]
        is_selected |= is_complete | (_compute_overlap_areas(objects, class_map.wear_flats) > 0)
    return is_selected & np.array([name not in class_map.non_grit_names for name in names], np.bool_)


def _compute_overlap_areas(objects: LabelImage, mask: NDArray[np.bool_] | None) -> NDArray[np.int64]:
    values = np.broadcast_to(np.uint8(0), objects.shape) if mask is None else mask.view(np.uint8)
    return count_label_values(objects, values, 2)[1:, 1]


def _collect_examples(sample: Sample, sample_index: int) -> list[_Example]:
    """Return the objects of a sample that has a class map."""
    assert sample.class_map is not None
    objects = _get_objects(sample)
    areas = compute_label_areas(objects)[1:]
    flat_areas = _compute_overlap_areas(objects, sample.class_map.wear_flats)
    has_complete_flats = select_flat_reference_grits(sample, objects)
    return [
        _Example(
            sample_index=sample_index,
            label=index + 1,
            class_name=name,
            area=int(areas[index]),
            has_flat=bool(flat_areas[index]),
            has_complete_flats=bool(has_complete_flats[index]),
        )
        for index, name in enumerate(sample.class_map.get_label_names(objects))
        if areas[index]
    ]


def _ensure_grit_class(examples: list[_Example], non_grit_keys: set[str]) -> list[_Example]:
    """Return `examples` such that, if any has a class that is no grit, some have a class of grits.

    If only classes that are no grit are labelled, the other objects get `GRIT_CLASS`. Without such objects the
    classes are removed, since a classifier would take every grit for one of them.
    """
    keys = {normalize_name(name) for name in {example.class_name for example in examples}}
    if not (keys & non_grit_keys) or keys - non_grit_keys - {""}:
        return examples
    if "" not in keys:
        return []
    return [replace(example, class_name=example.class_name or GRIT_CLASS) for example in examples]


def _find_flatless_names(names: Sequence[str], examples: list[_Example]) -> frozenset[str]:
    """Return the classes that have no wear flat among `MIN_FLATLESS_GRITS` or more grits whose flats are labelled."""
    counts = Counter((normalize_name(item.class_name), item.has_flat) for item in examples if item.has_complete_flats)
    return frozenset(
        name
        for name in names
        if counts[normalize_name(name), False] >= MIN_FLATLESS_GRITS and not counts[normalize_name(name), True]
    )


def _subsample(class_indices: NDArray[np.intp], max_count: int) -> NDArray[np.intp]:
    """Return at most `max_count` indices in order, from which the most frequent classes lose random members."""
    ranks = np.zeros(len(class_indices), np.intp)
    rng = np.random.default_rng(0)
    for class_index, count in enumerate(np.bincount(class_indices)):
        ranks[class_indices == class_index] = rng.permutation(count)
    return np.sort(np.argsort(ranks, kind="stable")[:max_count])


def _assign_groups(
    samples: Sequence[Sample], examples: list[_Example], is_counted: NDArray[np.bool_] | None = None
) -> tuple[NDArray[np.intp], dict[str, str]]:
    """Return the group of each example for cross-validation, and the entry of the validation that names the unit.

    Only the images that have an example in `is_counted`, by default any, count towards `MIN_VALIDATION_IMAGES`.
    """
    hashes = {index: samples[index].hash for index in {example.sample_index for example in examples}}
    _, image_indices = np.unique([hashes[example.sample_index] for example in examples], return_inverse=True)
    counted_indices = image_indices if is_counted is None else image_indices[is_counted]
    if len(np.unique(counted_indices)) >= MIN_VALIDATION_IMAGES:
        return image_indices, {"held_out": "images"}
    return np.arange(len(examples)), {"held_out": "objects"}


def _describe_objects(_sample: Sample, crops: Sequence[ObjectCrop]) -> Iterable[Any]:
    return zip(*compute_descriptors(crops), strict=True)


def _sample_flat_pixels(sample: Sample, crops: Sequence[ObjectCrop]) -> Iterable[Any]:
    return sample_pixels(crops, [_get_window_flats(sample, crop) for crop in crops])


def _get_window_flats(sample: Sample, crop: ObjectCrop) -> NDArray[np.bool_]:
    wear_flats = sample.class_map.wear_flats if sample.class_map else None
    if wear_flats is None:
        wear_flats = np.broadcast_to(False, sample.labels.shape)
    return wear_flats[crop.window]


def _compute_cache_key(sample: Sample, crop: ObjectCrop, prefix: str) -> bytes:
    digest = hashlib.sha256(f"{prefix} {crop.relative_diameter}".encode())
    for array in (crop.pixels, crop.mask, np.flatnonzero(_get_window_flats(sample, crop))):
        digest.update(array.tobytes())
    return digest.digest()
