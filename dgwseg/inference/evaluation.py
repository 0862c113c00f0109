"""Evaluation of a model's predictions against labels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import find_objects

from dgwseg.annotations.class_map import ClassMap
from dgwseg.annotations.label_image import LabelImage
from dgwseg.data.sample import Sample
from dgwseg.exceptions import InputError, SettingError
from dgwseg.imaging.cache import ArrayCache, CachedArrayField
from dgwseg.inference.postprocessing import compute_areas_and_confidences
from dgwseg.inference.segmenter import Segmentation, Segmenter
from dgwseg.inference.tiling import Window
from dgwseg.metrics.boundary import compute_hausdorff95
from dgwseg.metrics.counts import sum_counts
from dgwseg.metrics.error_breakdown import ERROR_TYPES, ErrorBreakdown, classify_errors
from dgwseg.metrics.scores import (
    COMPLETE_LABEL_SCORES,
    COMPLETE_LABELED_FRACTION,
    ImageScore,
    compute_bootstrap_intervals,
    compute_pooled_scores,
    score_image,
)
from dgwseg.models.card import ModelCard

RECALL_SCORES = ("object_recall", "recall")
MIN_RECALL_FOR_LABELED_FRACTION = 0.6
"""The predictions of a model with a lower object recall cannot show which grits lack a label."""


@dataclass(frozen=True, kw_only=True)
class ImageEvaluation:
    """The prediction for one sample, and its scores."""

    sample: Sample
    confidences: NDArray[np.float64]
    """The mean probability of each predicted grit, indexed by label."""
    score: ImageScore
    scale: float
    ood_reasons: tuple[str, ...]
    predicted_labels: CachedArrayField[LabelImage] = CachedArrayField()
    predicted_classes: ClassMap | None = None

    @cached_property
    def error_breakdown(self) -> ErrorBreakdown:
        return classify_errors(self.sample.labels, self.predicted_labels, self.score.matching)


@dataclass(frozen=True, kw_only=True)
class UnlabeledPrediction:
    """A predicted grit that has no label."""

    evaluation: ImageEvaluation
    label_id: int
    """The grit's id in `evaluation.predicted_labels`."""
    bounding_box: Window

    @property
    def confidence(self) -> float:
        return float(self.evaluation.confidences[self.label_id])


def evaluate_samples(segmenter: Segmenter, samples: Iterable[Sample]) -> list[ImageEvaluation]:
    """Return the prediction and scores of each sample. Its excluded regions are not scored."""
    evaluations = []
    cache = ArrayCache()
    for original in samples:
        sample = original.ignore_excluded_regions().exclude_non_grit_objects()
        excluded_regions = original.metadata.excluded_regions
        segmentation = segment_sample(segmenter, original)
        predicted_labels = np.maximum(segmentation.labels, 0, out=segmentation.labels)
        score = score_image(sample.labels, predicted_labels)
        score = replace(score, hausdorff95=compute_hausdorff95(sample.labels, predicted_labels))
        _, confidences = compute_areas_and_confidences(predicted_labels, segmentation.maps[0])
        evaluations.append(
            ImageEvaluation(
                sample=sample.store_in(cache) if excluded_regions else sample,
                confidences=confidences,
                score=score,
                scale=segmentation.scale,
                ood_reasons=segmentation.unsuitable,
                predicted_labels=cache.store(predicted_labels),
                predicted_classes=segmentation.class_map and segmentation.class_map.store_in(cache),
            )
        )
    return evaluations


def segment_sample(segmenter: Segmenter, sample: Sample) -> Segmentation:
    """Return the segmentation of `sample`. An `InputError` is raised again with the sample's name."""
    try:
        return segmenter.segment(sample.pixels, sample.metadata.pixel_size_um, sample.metadata.excluded_regions)
    except InputError as error:
        message = f"{sample.name}: {error}"
        pixel_size_source = sample.metadata.pixel_size_source
        if isinstance(error, SettingError) and error.key == "pixel_size_um" and pixel_size_source:
            message += f" It comes from the {pixel_size_source}."
        raise InputError(message) from error


def estimate_labeled_fraction(evaluations: Sequence[ImageEvaluation]) -> float | None:
    """Return the fraction of the confident predictions that have a label, or None if it cannot be estimated.

    A prediction is confident if it reaches the lower quartile of the matched predictions of its image.
    """
    if sum_counts([item.score.matching.counts for item in evaluations]).recall < MIN_RECALL_FOR_LABELED_FRACTION:
        return None
    labeled_count = 0
    unlabeled_count = 0
    for evaluation in evaluations:
        matching = evaluation.score.matching
        matched_confidences = evaluation.confidences[matching.matched_ids[:, 1]]
        if len(matched_confidences):
            threshold = np.quantile(matched_confidences, 0.25)
            labeled_count += int((matched_confidences >= threshold).sum())
            unlabeled_count += int((evaluation.confidences[matching.unlabeled_ids] >= threshold).sum())
    return labeled_count / (labeled_count + unlabeled_count) if labeled_count else None


def has_low_labeled_fraction(scores: Mapping[str, float]) -> bool:
    """Return whether the estimated labelled fraction in `scores` indicates partial labels."""
    return scores.get("labelled_share", 1) < COMPLETE_LABELED_FRACTION


def has_background(evaluations: Sequence[ImageEvaluation]) -> bool:
    """Return whether the labels cover any background. Sparse labels alone cannot show a false positive."""
    return not all(item.sample.coverage.is_sparse for item in evaluations)


def is_recall_only(scores: Mapping[str, Any]) -> bool:
    """Return whether `scores`, from `compute_overall_scores` or a model card, come from labels without background."""
    return not {"iou", "val_iou"} & scores.keys()


def get_ranking_score(scores: Mapping[str, Any]) -> float:
    """Return the score by which finished models on one split are compared: the first of these keys in `scores`."""
    return next(scores[key] for key in ("val_score", "ranking_score", "val_iou") if key in scores)


def compute_overall_scores(evaluations: Sequence[ImageEvaluation]) -> dict[str, float]:
    """Return the pooled scores that are valid for the coverage of the labels."""
    scores = compute_pooled_scores([item.score for item in evaluations])
    if not has_background(evaluations):
        return {name: scores[name] for name in RECALL_SCORES}
    if (labeled_fraction := estimate_labeled_fraction(evaluations)) is not None:
        scores["labelled_share"] = labeled_fraction
    coverages = [item.sample.coverage for item in evaluations]
    is_incomplete = any(coverage.is_incomplete for coverage in coverages)
    is_unknown = any(coverage.is_unknown for coverage in coverages)
    if is_incomplete or (is_unknown and has_low_labeled_fraction(scores)):
        return {name: value for name, value in scores.items() if name not in COMPLETE_LABEL_SCORES}
    return scores


def count_errors(evaluations: Sequence[ImageEvaluation]) -> dict[str, int]:
    """Return the number of grits with each type of error. False positives are counted only if there is background."""
    return {
        error_type: sum(item.error_breakdown.counts[error_type] for item in evaluations)
        for error_type in ERROR_TYPES
        if error_type != "false" or has_background(evaluations)
    }


def summarize_evaluations(evaluations: Sequence[ImageEvaluation], card: ModelCard) -> dict[str, Any]:
    """Return the content of metrics.json: scores with confidence intervals, overall and by wheel type.

    It also names the images that are out of distribution, and those that the model was trained on.
    """
    wheel_types = sorted({wheel_type for item in evaluations if (wheel_type := item.sample.metadata.wheel_type)})
    training_hashes = set(card.trained_on)
    return _summarize_scores(evaluations) | {
        "types": {
            wheel_type: _summarize_scores(
                [item for item in evaluations if item.sample.metadata.wheel_type == wheel_type]
            )
            for wheel_type in wheel_types
        },
        "mistakes": count_errors(evaluations),
        "labelled_grits": sum(item.score.matching.counts.target for item in evaluations),
        "unsuitable": {item.sample.name: list(item.ood_reasons) for item in evaluations if item.ood_reasons},
        "simulated": any(item.sample.metadata.simulated for item in evaluations),
        "trained_on": [item.sample.name for item in evaluations if item.sample.hash in training_hashes],
    }


def _summarize_scores(evaluations: Sequence[ImageEvaluation]) -> dict[str, Any]:
    scores = compute_overall_scores(evaluations)
    intervals = compute_bootstrap_intervals([item.score for item in evaluations])
    return {
        **scores,
        "images": len(evaluations),
        "intervals": {name: intervals[name] for name in scores if name in intervals},
    }


def find_unlabeled_predictions(evaluations: Sequence[ImageEvaluation]) -> list[UnlabeledPrediction]:
    """Return the predicted grits that have no label, in descending order of confidence."""
    predictions = []
    for evaluation in evaluations:
        bounding_boxes = find_objects(evaluation.predicted_labels)
        predictions += [
            UnlabeledPrediction(evaluation=evaluation, label_id=label_id, bounding_box=bounding_boxes[label_id - 1])
            for label_id in evaluation.score.matching.unlabeled_ids.tolist()
        ]
    return sorted(predictions, key=lambda prediction: -prediction.confidence)
