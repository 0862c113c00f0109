"""One score for images that a model does not suit: the probability that it segments them much worse than its own."""

import math
from dataclasses import dataclass

import numpy as np

from dgwseg.imaging.arrays import RGBImage
from dgwseg.inference.image_statistics import ImageStatistics
from dgwseg.inference.training_distribution import compute_clipped_fraction, compute_texture_distance
from dgwseg.migrations import ood_rules
from dgwseg.models.card import ModelCard

MIN_VALIDATION_OBJECT_F1 = 0.4
MIN_DIAMETER_PX = 6
"""A typical grit with fewer image pixels than this across cannot be measured, whatever the score."""
MIN_TEXTURE_DISTANCE = 0.5
MAX_TEXTURE_DISTANCE = 1.2
"""In units of the texture radius. Failures become no more frequent beyond it."""
MAX_FAILURE_PROBABILITY = 0.25
"""Below one half, because a missed failure can give a wrong verdict, whereas a false alarm only withholds one."""
MIN_NAMED_LOG_ODDS = 0.5
"""A term is named as a reason if it adds this much to the log odds."""


@dataclass(frozen=True)
class FailureTerm:
    coefficient: float
    reason: str


# tests/benchmarks/suitability.py fits these by logistic regression.
INTERCEPT = -2.9
FAILURE_TERMS = {
    "texture": FailureTerm(3.11, "unfamiliar"),
    "core_confidence": FailureTerm(5.36, "unfamiliar"),
    "clipping": FailureTerm(5.47, "clipped"),
    "sharpness": FailureTerm(1.74, "blurred"),
}


def compute_failure_terms(card: ModelCard, statistics: ImageStatistics, image: RGBImage) -> dict[str, float]:
    """Return how far `image` lies from the model's own images, by each measure. Each term is 0 or more."""
    reference = card.familiar
    terms = {
        "texture": min(compute_texture_distance(card, statistics), MAX_TEXTURE_DISTANCE) - MIN_TEXTURE_DISTANCE,
        "core_confidence": reference["usual_firmness"] - statistics.core_confidence,
        "clipping": compute_clipped_fraction(image) - reference["clipped"][1],
        "sharpness": 1 - statistics.sharpness / max(reference["sharpness"][0], 1e-6),
    }
    return {name: float(np.fmax(0, value)) for name, value in terms.items()}


def find_ood_reasons(card: ModelCard, statistics: ImageStatistics | None, image: RGBImage) -> tuple[str, ...]:
    """Return the reasons why the model does not suit `image`, or an empty tuple."""
    if "val_count_error" in card.scores and card.scores["val_object_f1"] < MIN_VALIDATION_OBJECT_F1:
        return ("the model failed its own validation",)
    if not card.familiar or statistics is None:
        return ()
    if not card.network.predict_diameter:
        return ood_rules.find_ood_reasons(card, statistics, image)
    reasons = _explain_failure_score(compute_failure_terms(card, statistics, image))
    if statistics.grit_diameter_px / statistics.scale < MIN_DIAMETER_PX:
        return (*reasons, "grits too small")
    return reasons


def _explain_failure_score(terms: dict[str, float]) -> tuple[str, ...]:
    """Return the reasons of the largest terms if they make a failure probable, or else an empty tuple."""
    log_odds = {term: term.coefficient * terms[name] for name, term in FAILURE_TERMS.items()}
    if 1 / (1 + math.exp(-INTERCEPT - sum(log_odds.values()))) <= MAX_FAILURE_PROBABILITY:
        return ()
    min_log_odds = min(MIN_NAMED_LOG_ODDS, max(log_odds.values()))
    return tuple(dict.fromkeys(term.reason for term, value in log_odds.items() if value >= min_log_odds))
