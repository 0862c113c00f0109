"""The tables and the report of an evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dgwseg.imaging.arrays import RGBImage
from dgwseg.inference.evaluation import (
    ImageEvaluation,
    UnlabeledPrediction,
    count_errors,
    find_unlabeled_predictions,
    has_low_labeled_fraction,
    is_recall_only,
)
from dgwseg.metrics.error_breakdown import ERROR_TYPES
from dgwseg.metrics.scores import compute_pooled_scores
from dgwseg.reporting.class_scores import build_class_section
from dgwseg.reporting.overlay import draw_overlay
from dgwseg.reporting.page import encode_image_uri, write_page
from dgwseg.reporting.panels import OUTCOME_COLORS, build_galleries
from dgwseg.storage.files import write_csv, write_json


@dataclass(frozen=True, kw_only=True)
class ScoreDescription:
    title: str
    is_valid_for_partial_labels: bool = False
    """Whether unlabelled grits leave the score unbiased."""


SCORE_DESCRIPTIONS = {
    "iou": ScoreDescription(title="IoU"),
    "f1": ScoreDescription(title="F1 (Dice)"),
    "object_f1": ScoreDescription(title="Object F1"),
    "object_recall": ScoreDescription(title="Object recall", is_valid_for_partial_labels=True),
    "object_precision": ScoreDescription(title="Object precision"),
    "recall": ScoreDescription(title="Pixel recall", is_valid_for_partial_labels=True),
    "count_error": ScoreDescription(title="Count error"),
    "size_error": ScoreDescription(title="Size error", is_valid_for_partial_labels=True),
    "hausdorff95_px": ScoreDescription(title="95% Hausdorff distance, px"),
}
IMAGE_COLUMNS = (
    "image", "type", "labelled_grits", "predicted_grits", *SCORE_DESCRIPTIONS, "trained_on", *ERROR_TYPES, "scale",
    "unsuitable",
)  # fmt: skip
MISSED_COLUMNS = ("image", "x", "y", "confidence")
GALLERY_IMAGE_COUNT = 6
MAX_CROP_COUNT = 48
"""The number of unlabelled predictions that the report shows."""
MIN_CROP_RADIUS = 24
CROP_SIDE_LENGTH = 200


def select_headline_scores(metrics: Mapping[str, Any]) -> dict[str, ScoreDescription]:
    """Return the scores in `metrics` to show, in order. With partial labels, those that stay valid come first."""
    scores = [(key, description) for key, description in SCORE_DESCRIPTIONS.items() if key in metrics]
    if has_low_labeled_fraction(metrics):
        scores.sort(key=lambda item: not item[1].is_valid_for_partial_labels)
    return dict(scores)


def write_evaluation_report(
    output_directory: Path, evaluations: Sequence[ImageEvaluation], metrics: dict[str, Any]
) -> None:
    """Write images.csv, missed.csv, report.html and, last, metrics.json."""
    trained_names = set(metrics["trained_on"])
    image_rows = [_build_image_row(evaluation, metrics, trained_names) for evaluation in evaluations]
    write_csv(output_directory / "images.csv", IMAGE_COLUMNS, image_rows)
    predictions = find_unlabeled_predictions(evaluations)
    missed_rows = [_build_missed_row(prediction) for prediction in predictions]
    write_csv(output_directory / "missed.csv", MISSED_COLUMNS, missed_rows)
    crop_uris = [encode_image_uri(_render_crop(prediction)) for prediction in predictions[:MAX_CROP_COUNT]]
    write_page(
        output_directory / "report.html",
        "evaluation.html",
        metrics=metrics,
        groups={"All": metrics} | {f"Type {wheel_type}": scores for wheel_type, scores in metrics["types"].items()},
        scores=select_headline_scores(metrics),
        is_recall_only=is_recall_only(metrics),
        has_partial_labels=has_low_labeled_fraction(metrics),
        galleries=build_galleries(evaluations, GALLERY_IMAGE_COUNT),
        outcome_colors=OUTCOME_COLORS,
        unlabeled_crops=list(zip(missed_rows, crop_uris, strict=False)),
        class_section=build_class_section(metrics.get("classes", {})),
        unlabeled_count=len(predictions),
    )
    write_json(output_directory / "metrics.json", metrics)


def _build_image_row(
    evaluation: ImageEvaluation, metrics: Mapping[str, Any], trained_names: set[str]
) -> dict[str, object]:
    sample = evaluation.sample
    matching = evaluation.score.matching
    return {
        "image": sample.name,
        "type": sample.metadata.wheel_type,
        "labelled_grits": matching.counts.target,
        "predicted_grits": None if sample.coverage.is_sparse else matching.counts.target + matching.count_difference,
        "trained_on": sample.name in trained_names,
        **{key: value for key, value in compute_pooled_scores([evaluation.score]).items() if key in metrics},
        **count_errors([evaluation]),
        "scale": evaluation.scale,
        "unsuitable": "; ".join(evaluation.ood_reasons),
    }


def _build_missed_row(prediction: UnlabeledPrediction) -> dict[str, object]:
    row, column = _get_box_center(prediction)
    return {
        "image": prediction.evaluation.sample.name,
        "x": column,
        "y": row,
        "confidence": round(prediction.confidence, 4),
    }


def _get_box_center(prediction: UnlabeledPrediction) -> tuple[int, int]:
    """Return the row and the column at the center of the prediction's bounding box."""
    rows, columns = prediction.bounding_box
    return (rows.start + rows.stop) // 2, (columns.start + columns.stop) // 2


def _render_crop(prediction: UnlabeledPrediction) -> RGBImage:
    """Return the neighborhood of one predicted grit, with that grit outlined."""
    radius = max(MIN_CROP_RADIUS, *(extent.stop - extent.start for extent in prediction.bounding_box))
    window = tuple(slice(max(0, center - radius), center + radius) for center in _get_box_center(prediction))
    grit_mask = prediction.evaluation.predicted_labels[window] == prediction.label_id
    return draw_overlay(prediction.evaluation.sample.pixels[window], grit_mask.astype(np.int32), CROP_SIDE_LENGTH)
