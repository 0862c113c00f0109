"""The summaries of a classifier's cross-validation, which are stored with it and with its predictions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit


def summarize_classes(
    names: tuple[str, ...],
    class_indices: NDArray[np.intp],
    predicted_indices: NDArray[np.intp],
    groups: NDArray[np.intp],
) -> dict[str, Any]:
    """Return the accuracy and the confusion matrix, whose rows are the labelled classes.

    `design_effect` is the factor by which errors that are shared within `groups` increase the accuracy's variance.
    """
    confusion = np.zeros((len(names), len(names)), int)
    np.add.at(confusion, (class_indices, predicted_indices), 1)
    is_correct = class_indices == predicted_indices
    residuals = is_correct - is_correct.mean()
    design_effect = np.sum(np.bincount(groups, residuals) ** 2) / max(np.sum(residuals**2), 1e-9)
    return {
        "names": list(names),
        "confusion": confusion.tolist(),
        "accuracy": float(is_correct.mean()),
        "design_effect": max(1.0, float(design_effect)),
    }


def summarize_wear_flats(
    is_flat: NDArray[np.bool_], is_predicted: NDArray[np.bool_], weights: NDArray[np.float64], groups: NDArray[np.intp]
) -> dict[str, Any]:
    """Return the pixel scores of wear flats. The masks have one row for each grit, whose area is in `weights`.

    `area_margin` is the 95% margin of the flats' total area, as a fraction of it.
    """
    labeled_areas = weights * is_flat.mean(axis=1)
    predicted_areas = weights * is_predicted.mean(axis=1)
    labeled_area = labeled_areas.sum()
    intersection = np.sum(weights * (is_flat & is_predicted).mean(axis=1))
    group_errors = np.bincount(groups, predicted_areas - labeled_areas)
    margin = stdtrit(len(np.unique(groups)) - 1, 0.975) * np.sqrt(np.sum(group_errors**2))
    return {
        "grit_count": int(is_flat.any(axis=1).sum()),
        "iou": float(intersection / (labeled_area + predicted_areas.sum() - intersection)),
        "recall": float(intersection / labeled_area),
        "false_positive_rate": float((predicted_areas.sum() - intersection) / max(weights.sum() - labeled_area, 1e-9)),
        "area_margin": float(margin / labeled_area),
    }
