"""The scores of one image, and of several images pooled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dgwseg.annotations.label_image import LabelImage
from dgwseg.metrics.counts import OverlapCounts, compute_pu_f1, compute_pu_iou, count_pixel_overlap, sum_counts
from dgwseg.metrics.matching import MIN_SCORED_AREA, InstanceMatching, match_instances

COMPLETE_LABELED_FRACTION = 0.85
"""Labels count as complete above this estimated labelled fraction. The remainder is attributed to the model's error."""
COMPLETE_LABEL_SCORES = ("count_error", "count_bias", "area_bias")
"""The scores that are valid only for complete labels."""
BOOTSTRAP_RESAMPLE_COUNT = 400


@dataclass(frozen=True)
class ImageScore:
    pixel_counts: OverlapCounts
    matching: InstanceMatching
    hausdorff95: float = math.nan


def score_image(target_labels: LabelImage, predicted_labels: LabelImage, min_area: int = MIN_SCORED_AREA) -> ImageScore:
    """Return the pixel counts and the instance matching of one image."""
    return ImageScore(
        pixel_counts=count_pixel_overlap(target_labels, predicted_labels > 0),
        matching=match_instances(target_labels, predicted_labels, min_area),
    )


def compute_pooled_scores(image_scores: Sequence[ImageScore]) -> dict[str, float]:
    """Return the scores of the summed counts by name, without those that are undefined for these images."""
    image_pixel_counts = [image.pixel_counts for image in image_scores]
    pixel_counts = sum_counts(image_pixel_counts)
    grit_counts = sum_counts([image.matching.counts for image in image_scores])
    scores = {
        "iou": pixel_counts.iou,
        "f1": pixel_counts.f1,
        "recall": pixel_counts.recall,
        "fair_iou": compute_pu_iou(image_pixel_counts),
        "object_f1": grit_counts.f1,
        "object_precision": grit_counts.precision,
        "object_recall": grit_counts.recall,
    }
    if grit_counts.target:
        count_errors = np.array([image.matching.count_difference for image in image_scores]) / grit_counts.target
        scores["count_error"] = np.abs(count_errors).sum()
        scores["count_bias"] = count_errors.sum()
        scores["area_bias"] = pixel_counts.predicted / pixel_counts.target - 1
    if grit_counts.intersection:
        size_errors = np.concatenate([image.matching.diameter_ratios for image in image_scores]) - 1
        scores["size_error"] = np.abs(size_errors).mean()
        scores["size_bias"] = size_errors.mean()
    if distances := [image.hausdorff95 for image in image_scores if not math.isnan(image.hausdorff95)]:
        scores["hausdorff95_px"] = float(np.median(distances))
    return {name: float(value) for name, value in scores.items()}


def compute_overall_score(image_scores: Sequence[ImageScore], partial: bool) -> float:
    """Return the mean of IoU, object F1 and count accuracy, from 0 to 1.

    With `partial` labels the count cannot be scored, and the other two take their positive-unlabelled forms.
    """
    if partial:
        pu_iou = compute_pu_iou([image.pixel_counts for image in image_scores])
        pu_f1 = compute_pu_f1([image.matching.counts for image in image_scores])
        return (pu_iou + pu_f1) / 2
    scores = compute_pooled_scores(image_scores)
    return (scores["iou"] + scores["object_f1"] + max(0, 1 - scores.get("count_error", 0))) / 3


def compute_bootstrap_intervals(image_scores: Sequence[ImageScore]) -> dict[str, list[float]]:
    """Return the 95% percentile bootstrap interval of each pooled score, or nothing for a single image.

    A resample in which a score is undefined, such as `size_error` without matches, is skipped for that score.
    `scipy.stats.bootstrap` would return NaN for the whole interval.
    """
    image_count = len(image_scores)
    if image_count < 2:
        return {}
    resamples = np.random.default_rng(0).integers(image_count, size=(BOOTSTRAP_RESAMPLE_COUNT, image_count)).tolist()
    resampled_scores = [compute_pooled_scores([image_scores[index] for index in indices]) for indices in resamples]
    return {
        name: np.percentile([scores[name] for scores in resampled_scores if name in scores], [2.5, 97.5]).tolist()
        for name in compute_pooled_scores(image_scores)
    }
