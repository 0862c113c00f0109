"""The rules by which a network without a diameter output, as every model of format 2 has, flags images."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dgwseg.imaging.arrays import RGBImage
from dgwseg.inference.image_statistics import ImageStatistics
from dgwseg.inference.training_distribution import (
    compute_central_range,
    compute_clipped_fraction,
    compute_texture_distance,
)
from dgwseg.models.card import ModelCard

CORE_CONFIDENCE_MARGIN = 0.25
CLIPPED_FRACTION_MARGIN = 0.3
MIN_SHARPNESS_RATIO = 0.5
MIN_COMBINED_SCORE_THRESHOLD = 1.2
"""A model is more confident on its training images, so their quantile alone would flag one good image in eight."""
COMBINED_SCORE_TAIL_PERCENT = 7
MIN_GRIT_DIAMETER_PX = 6


def compute_combined_score_threshold(texture_distances: Sequence[float], confidence_deficits: Sequence[float]) -> float:
    """Return `most_doubt` of `ModelCard.familiar`, from the two terms of each training image."""
    scores = _compute_combined_score(np.array(texture_distances), np.array(confidence_deficits))
    return max(MIN_COMBINED_SCORE_THRESHOLD, compute_central_range(scores.tolist(), COMBINED_SCORE_TAIL_PERCENT)[1])


def compute_ood_score(card: ModelCard, statistics: ImageStatistics) -> float:
    """Return a score that exceeds 1 if the image, at the scale of `statistics`, is out of distribution.

    It is the normalized texture distance, plus a penalty for a core confidence below the training range.
    """
    confidence_deficit = float(np.fmax(0, card.familiar["firmness"][0] - statistics.core_confidence))
    return compute_texture_distance(card, statistics) + confidence_deficit / CORE_CONFIDENCE_MARGIN


def find_ood_reasons(card: ModelCard, statistics: ImageStatistics, image: RGBImage) -> tuple[str, ...]:
    """Return the reasons why the model does not suit `image`, or an empty tuple.

    The limits on clipping, grit size and sharpness are stricter for an image that is also unfamiliar.
    """
    reference = card.familiar
    combined_score = _compute_combined_score(
        compute_texture_distance(card, statistics), reference["usual_firmness"] - statistics.core_confidence
    )
    reasons = []
    clipped_margin = CLIPPED_FRACTION_MARGIN
    min_diameter_px = min(MIN_GRIT_DIAMETER_PX, reference["grit_px"][0] / 3)
    min_sharpness_ratio = MIN_SHARPNESS_RATIO
    if compute_ood_score(card, statistics) > 1 or combined_score > reference["most_doubt"]:
        reasons.append("unfamiliar")
        clipped_margin /= 4
        min_diameter_px *= 1.6
        min_sharpness_ratio = 0.8
    if compute_clipped_fraction(image) > reference["clipped"][1] + clipped_margin:
        reasons.append("clipped")
    if statistics.grit_diameter_px / statistics.scale < min_diameter_px:
        reasons.append("grits too small")
    if statistics.sharpness < reference["sharpness"][0] * min_sharpness_ratio:
        reasons.append("blurred")
    return tuple(reasons)


def _compute_combined_score(texture_distance: Any, confidence_deficit: Any) -> Any:
    """Return the texture distance plus a penalty for a core confidence below the median, for scalars or arrays.

    Very varied training images have wide ranges of each term, but are seldom extreme in both at once.
    """
    return texture_distance + np.fmax(0, confidence_deficit) / (2 * CORE_CONFIDENCE_MARGIN)
