"""The search for the scale and the thresholds that convert the network's maps to grit instances."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from dgwseg.annotations.label_image import LabelImage
from dgwseg.inference.logit_maps import LogitMaps
from dgwseg.inference.postprocessing import extract_instances
from dgwseg.metrics.counts import OverlapCounts, compute_pu_f1, count_pixel_overlap, sum_counts
from dgwseg.metrics.matching import match_instances
from dgwseg.models.card import Thresholds

UNFILTERED_THRESHOLDS = Thresholds(grit=0.5, core=0.7, confidence=0.0, min_area=12)
"""For a network that is still training from ImageNet or random weights, whose confidence is low everywhere."""
DEFAULT_THRESHOLDS = Thresholds(grit=0.5, core=0.55, confidence=0.8, min_area=12)
"""Suits most trained networks. The search changes a value only for a clear gain on the validation images."""

CANDIDATES: Mapping[str, Sequence[Any]] = {
    "grit": (0.4, 0.6, 0.3, 0.7),
    "confidence": (0.75, 0.85, 0.7, 0.9, 0.0),
    "core": (0.4, 0.7, 0.8, 0.9),
    "coreless": (True,),
    "min_area": (4, 20),
}
"""The values that are tried for each `Thresholds` field. Of equally good values, the first is selected.

Stricter filters could win on validation images without small grits, and then remove such grits from other images.
"""
PARTIAL_CANDIDATES = {"grit": (0.4,), "confidence": (0.75, 0.7, 0.0), "core": CANDIDATES["core"]}
"""Partial labels favour large, distinct grits. A filter tightened on them would remove small and faint ones."""
MIN_SCORE_GAIN = 0.01
"""A setting changes only if its gain exceeds this by a standard error, since a few images mislead."""
MAGNIFICATION_STEP = 4 / 3
MAX_MAGNIFICATION_STEPS = 2
MIN_UNDERCOUNT_FRACTION = 0.08
"""A larger scale is tried only while the count is too low by this fraction, since it makes prediction slower."""


@dataclass(frozen=True, kw_only=True)
class InferenceSettings:
    thresholds: Thresholds
    magnification: float = 1
    """The factor on the scale that the network was trained at."""


@dataclass(frozen=True, kw_only=True)
class _ImageResult:
    instance_counts: OverlapCounts
    pixel_counts: OverlapCounts
    count_difference: int


def search_inference_settings(
    predict_maps: Callable[[float], Sequence[LogitMaps]],
    all_labels: Sequence[LabelImage],
    *,
    is_partial: bool = False,
    tunes_scale: bool = False,
) -> InferenceSettings:
    """Return the best settings for the labelled images, by a search along one setting at a time.

    `predict_maps` returns the images' maps at a magnification. `is_partial` says that some grits lack a label.
    """

    @cache
    def evaluate(settings: InferenceSettings) -> list[_ImageResult]:
        all_maps = predict_maps(settings.magnification)
        return [_evaluate_image(maps, labels, settings) for maps, labels in zip(all_maps, all_labels, strict=True)]

    def select_best(current: InferenceSettings, candidates: Sequence[InferenceSettings]) -> InferenceSettings:
        gains = {settings: _bound_gain(evaluate(current), evaluate(settings), is_partial) for settings in candidates}
        best = max(gains, key=gains.__getitem__)
        return best if gains[best] > MIN_SCORE_GAIN else current

    best = InferenceSettings(thresholds=DEFAULT_THRESHOLDS)
    for name, values in (PARTIAL_CANDIDATES if is_partial else CANDIDATES).items():
        candidates = [replace(best.thresholds, **{name: value}) for value in values]
        best = select_best(best, [replace(best, thresholds=thresholds) for thresholds in candidates])
    for _ in range(MAX_MAGNIFICATION_STEPS if tunes_scale and not is_partial else 0):
        if sum(_compute_count_errors(evaluate(best))) <= -MIN_UNDERCOUNT_FRACTION:
            best = select_best(best, [replace(best, magnification=best.magnification * MAGNIFICATION_STEP)])
    return best


def _evaluate_image(maps: LogitMaps, labels: LabelImage, settings: InferenceSettings) -> _ImageResult:
    predicted_labels = extract_instances(maps, settings.thresholds, settings.magnification)
    matching = match_instances(labels, predicted_labels, min_area=1)
    return _ImageResult(
        instance_counts=matching.counts,
        pixel_counts=count_pixel_overlap(labels, predicted_labels > 0),
        count_difference=matching.count_difference,
    )


def _bound_gain(current: list[_ImageResult], candidate: list[_ImageResult], is_partial: bool) -> float:
    """Return the gain in score from `current` to `candidate`, less its jackknife standard error over the images."""

    def compute_gain(omitted_index: int | None = None) -> float:
        indices = [index for index in range(len(current)) if index != omitted_index]
        before, after = ([results[index] for index in indices] for results in (current, candidate))
        return _compute_score(after, is_partial) - _compute_score(before, is_partial)

    gain = compute_gain()
    if len(current) < 2 or gain <= MIN_SCORE_GAIN:
        return gain
    return gain - float(np.nanstd([compute_gain(index) for index in range(len(current))])) * (len(current) - 1) ** 0.5


def _compute_score(results: Sequence[_ImageResult], is_partial: bool) -> float:
    """Return object F1 plus IoU less half the count error over grits of every size, or their partial-label forms."""
    instance_counts = [result.instance_counts for result in results]
    pixel_counts = [result.pixel_counts for result in results]
    if is_partial:
        return compute_pu_f1(instance_counts) + compute_pu_f1(pixel_counts)
    count_error = sum(map(abs, _compute_count_errors(results)))
    return sum_counts(instance_counts).f1 + sum_counts(pixel_counts).iou - count_error / 2


def _compute_count_errors(results: Sequence[_ImageResult]) -> list[float]:
    """Return each image's difference in count, as a fraction of the labelled grits of all images."""
    grit_count = max(1, sum(result.instance_counts.target for result in results))
    return [result.count_difference / grit_count for result in results]
