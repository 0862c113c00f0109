"""The scale of an image for a network without a diameter output, as every model of format 2 has."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from dgwseg.inference.image_statistics import ImageStatistics
from dgwseg.inference.scale_estimation import MAX_SCALE, MIN_SCALE
from dgwseg.inference.sliding_window import snap_scale
from dgwseg.migrations.ood_rules import compute_ood_score
from dgwseg.models.card import ModelCard

TARGET_DIAMETER_RANGE_PX = (20, 48)
"""Training and prediction resize an image until its typical grit diameter is in this range."""
MAX_SCALE_RATIO = 1.45
"""An image whose own scale differs from the default scale by a larger factor is trained on at both."""
MIN_SCALED_SIDE_LENGTH = 48
"""The search does not shrink an image's shorter side below this many network pixels."""
DIAMETER_TOLERANCE = 1.06
"""A diameter within this factor of the target range is not corrected, since training zooms further than that."""
CORRECTION_EXPONENT = 1.2
IN_DISTRIBUTION_SCORE = 0.7
"""With an OOD score up to this value, no other octave is tried."""
MIN_COST_IMPROVEMENT = 0.1
"""Another octave is selected only if it lowers the cost by more than this."""
COST_PER_OCTAVE = 0.125
"""The cost that is added to the OOD score for each factor of 2 between the grit diameter and its target range."""


def compute_training_scale(diameter: float, magnify: float) -> float:
    """Return the scale at which to train on an image whose grits have the typical `diameter`, in image pixels."""
    scale = np.clip(diameter, *TARGET_DIAMETER_RANGE_PX) / diameter
    return snap_scale(magnify * float(np.clip(scale, MIN_SCALE, MAX_SCALE)))


def needs_default_scale(scale: float, default_scale: float) -> bool:
    """Return whether an image of `scale` is also trained on at `default_scale`, where the search starts."""
    return max(scale / default_scale, default_scale / scale) > MAX_SCALE_RATIO


def search_scale(
    card: ModelCard, compute_statistics: Callable[[float], ImageStatistics], shorter_side_length: int
) -> ImageStatistics:
    """Return the image's statistics at the best scale, for a network that does not predict diameters.

    `compute_statistics` runs the network at a given scale.

    An in-distribution image needs one pass, or a few to correct its grit size. Other octaves are searched only for an
    image with a high OOD score, because a network that sees grits at four times their size detects fragments of the
    expected size in them.
    """
    search = _ScaleSearch(card, compute_statistics, shorter_side_length)
    initial = search.evaluate_scale(card.scale)
    refined = search.refine_scale(initial)
    initial_score = compute_ood_score(card, initial)
    if max(initial_score, compute_ood_score(card, refined)) <= IN_DISTRIBUTION_SCORE:
        return refined

    candidate_scales = [card.scale / 4, card.scale / 2]
    has_oversized_grits = initial.grit_diameter_px > search.diameter_range[1]  # False for NaN
    if not has_oversized_grits:
        candidate_scales.append(search.max_scale)
    alternative = search.refine_scale(min(map(search.evaluate_scale, candidate_scales), key=search.compute_cost))
    if initial_score <= 1 and refined is initial and compute_ood_score(card, alternative) > IN_DISTRIBUTION_SCORE:
        return initial  # the initial scale is acceptable, and a wrong octave would multiply the grit count
    if search.compute_cost(alternative) < search.compute_cost(refined) - MIN_COST_IMPROVEMENT:
        return alternative
    return refined


class _ScaleSearch:
    """The objective and the local search of `search_scale`, with a cache of the statistics by scale."""

    def __init__(
        self, card: ModelCard, compute_statistics: Callable[[float], ImageStatistics], shorter_side_length: int
    ) -> None:
        self.card = card
        self.min_scale = max(MIN_SCALE, min(card.scale, MIN_SCALED_SIDE_LENGTH / shorter_side_length))
        self.max_scale = MAX_SCALE * max(card.magnify, card.scale)
        self._compute_statistics = cache(compute_statistics)
        ranges = np.array([card.familiar["grit_px"], card.familiar["usual_px"]])
        if card.scale_each_image:
            ranges = card.magnify * np.clip(ranges / card.magnify, *TARGET_DIAMETER_RANGE_PX)
        self.diameter_range = ranges[0]
        """The range of the training images' typical diameters, in network pixels."""
        self.interquartile_range = ranges[1]

    def evaluate_scale(self, scale: float) -> ImageStatistics:
        """Return the statistics at the nearest permitted scale."""
        return self._compute_statistics(snap_scale(min(max(scale, self.min_scale), self.max_scale)))

    def refine_scale(self, statistics: ImageStatistics) -> ImageStatistics:
        """Return the statistics after up to four corrections of the scale.

        A diameter in the full training range is accepted. Once a correction is needed, the target is the
        interquartile range.
        """
        accepted_range = self.diameter_range
        for _ in range(4):
            correction = self._compute_scale_correction(statistics, accepted_range)
            if 1 / DIAMETER_TOLERANCE <= correction <= DIAMETER_TOLERANCE:
                break
            accepted_range = self.interquartile_range
            correction = self._compute_scale_correction(statistics, accepted_range)
            candidate = self.evaluate_scale(statistics.scale * correction**CORRECTION_EXPONENT)
            if candidate is statistics or math.isnan(candidate.grit_diameter_px):
                break
            max_ood_score = max(1, compute_ood_score(self.card, statistics) + 2 * self._compute_size_cost(statistics))
            if compute_ood_score(self.card, candidate) > max_ood_score:
                break
            statistics = candidate
        return statistics

    def compute_cost(self, statistics: ImageStatistics) -> float:
        """Return the OOD score plus penalties for a wrong grit size, a low core confidence and a low grit count.

        Few grits are weak evidence: at a small enough scale, a cluster resembles one in-distribution grit.
        """
        uncertainty = 1 / max(1, statistics.grit_count) ** 0.5 - float(np.nan_to_num(statistics.core_confidence))
        return compute_ood_score(self.card, statistics) + self._compute_size_cost(statistics) + uncertainty / 2

    def _compute_size_cost(self, statistics: ImageStatistics) -> float:
        if math.isnan(statistics.grit_diameter_px):
            return 2 * COST_PER_OCTAVE
        return COST_PER_OCTAVE * abs(math.log2(self._compute_scale_correction(statistics, self.diameter_range)))

    def _compute_scale_correction(self, statistics: ImageStatistics, target_range: Sequence[float]) -> float:
        """Return the factor that brings the grit diameter into `target_range`, or 1 if either is unknown."""
        diameter = statistics.grit_diameter_px
        if math.isnan(diameter) or not self.diameter_range[1]:
            return 1
        return min(max(diameter, target_range[0]), target_range[1]) / diameter
