"""The sentences and tables that say how well a model predicts classes and wear flats."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dgwseg.reporting.page import format_percent, write_page

MIN_EXAMPLES_PER_CLASS = 10


def describe_class_scores(scores: Mapping[str, Any]) -> list[str]:
    """Return sentences on `GritClassifier.validation`, or on the entry `classes` of an evaluation."""
    sentences = []
    suffix = " on simulated wheels" if scores.get("simulated") else ""
    if "accuracy" in scores:
        counts = np.sum(scores["confusion"], axis=1) + scores.get("missed", 0)
        sentence = f"Classes{suffix}: {scores['accuracy']:.1%} of {counts.sum():,} labelled objects are right"
        if "accuracy_ci" in scores:
            low, high = scores["accuracy_ci"]
            sentence += f" (95%: {low:.1%} to {high:.1%}), counting {sum(scores['missed']):,} missed objects as wrong."
        else:
            sentence += f", in cross-validation that holds out {scores['held_out']}."
        sentences.append(sentence)
        if scores.get("unclassified_count", 0) > counts.sum():
            sentences.append(
                f"Another {scores['unclassified_count']:,} objects have no class, but the model gives each one. "
                "If they are ordinary grits, label some of them with a class of their own."
            )
        rare_names = [
            name for name, count in zip(scores["names"], counts, strict=True) if count < MIN_EXAMPLES_PER_CLASS
        ]
        if rare_names and "held_out" in scores:
            sentences.append(
                f"Label more of these, which have under {MIN_EXAMPLES_PER_CLASS}: {', '.join(rare_names)}."
            )
    if flats := scores.get("wear_flats"):
        if "area_ratio" in flats:
            detail = f"and the predicted area is {flats['area_ratio']:.0%} of the labelled area"
        else:
            detail = f"in cross-validation on {flats['grit_count']:,} grits with flats"
        sentences.append(f"Wear flats{suffix}: the IoU is {flats['iou']:.2f}, {detail}.")
    return sentences


def build_confusion_table(scores: Mapping[str, Any]) -> list[list[str]]:
    """Return the confusion matrix with each class's recall and precision. The first row is the header."""
    if "confusion" not in scores:
        return []
    names = scores["names"]
    counts = np.array(scores["confusion"])
    header = ["Labelled as", "Recall", "Precision", *names]
    if "missed" in scores:
        counts = np.column_stack([counts, scores["missed"]])
        header.append("Missed")
    correct_counts = np.diagonal(counts)
    with np.errstate(invalid="ignore"):
        recalls = correct_counts / counts.sum(axis=1)
        precisions = correct_counts / counts.sum(axis=0)[: len(names)]
    rows = [
        [name, format_percent(recall), format_percent(precision), *(str(count or "") for count in row)]
        for name, row, recall, precision in zip(names, counts.tolist(), recalls, precisions, strict=True)
    ]
    return [header, *rows]


def build_class_section(scores: Mapping[str, Any]) -> dict[str, Any]:
    """Return the value `class_section` of the template class_scores.html."""
    return {"sentences": describe_class_scores(scores), "table": build_confusion_table(scores)}


def write_class_report(path: Path, title: str, paragraphs: Sequence[str], scores: Mapping[str, Any]) -> None:
    """Write the page of a job that has only scored classes."""
    write_page(path, "classes.html", heading=title, paragraphs=paragraphs, class_section=build_class_section(scores))
