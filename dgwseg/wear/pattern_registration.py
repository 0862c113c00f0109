"""Registration of two images of a spot by the pattern of their grits, which is independent of the illumination."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.stats import binom

from dgwseg.annotations.label_image import LabelImage
from dgwseg.metrology.region_properties import RegionProperties
from dgwseg.wear.hypotheses import NEIGHBOR_COUNT, iter_hypotheses
from dgwseg.wear.transform import Points, Transform, TransformFit, fit_transform, to_coordinates, to_points

MAX_FIT_POINTS = 3000
MIN_INLIER_COUNT = 5
MIN_INLIER_FRACTION = 0.3
"""Of the grits in the common field, in the image that has fewer."""
TOLERANCE_IN_DIAMETERS = 0.3
TOLERANCE_FRACTIONS = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32)
"""A transform is tested at each of these fractions of the tolerance. Only tight ones tell a grid's cells apart."""
CUT_GRIT_WEIGHT = 0.05
CENTROID_SHIFT_FACTOR = 8
GROWTH_FACTOR = 1.5
CONTROL_COUNT = 3
FALSE_MATCH_PROBABILITY = 1e-3
"""The permitted probability of registering images of two different spots."""


@dataclass(frozen=True, eq=False, kw_only=True)
class GritPattern:
    labels: LabelImage
    grits: RegionProperties

    @cached_property
    def points(self) -> Points:
        return to_points(self.grits.centroid)

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.grits.centroid)

    @cached_property
    def specimen_area(self) -> int:
        return int(np.count_nonzero(self.labels >= 0))

    def contains(self, points: Points) -> NDArray[np.bool_]:
        """Return whether each point is on the specimen."""
        height, width = self.labels.shape
        is_inside = (points.real >= 0) & (points.real < width) & (points.imag >= 0) & (points.imag < height)
        is_inside[is_inside] = self.labels[points.imag[is_inside].astype(int), points.real[is_inside].astype(int)] >= 0
        return is_inside


@dataclass(frozen=True, eq=False, kw_only=True)
class _Alignment:
    fit: TransformFit
    inlier_counts: NDArray[np.int64]
    """The number of grits that agree in position and radius, at each of `TOLERANCE_FRACTIONS`."""
    candidate_count: int
    """The number of later grits that the transform places on the earlier specimen."""


def register_patterns(earlier: GritPattern, later: GritPattern, zoom: float | None) -> TransformFit | None:
    """Return the transform from `later` to `earlier`, or None unless exactly one is significant.

    `zoom` is the later pixel size divided by the earlier. None searches for it.
    """
    if min(len(earlier.grits), len(later.grits)) < MIN_INLIER_COUNT:
        return None
    problem = _RegistrationProblem(earlier, later)
    solutions: list[tuple[float, _Alignment]] = []
    for sources, targets in iter_hypotheses(
        earlier.points, earlier.grits.equivalent_diameter, later.points, later.grits.equivalent_diameter, zoom
    ):
        if any(problem.explains(solution.fit.transform, sources, targets) for _, solution in solutions):
            continue
        alignment = problem.grow_alignment(sources, targets)
        if alignment and (evidence := problem.compute_evidence(alignment)) > -math.log(FALSE_MATCH_PROBABILITY):
            solutions.append((evidence, alignment))
    if not solutions:
        return None
    best_evidence, best = max(solutions, key=lambda solution: solution[0])
    for evidence, solution in solutions:
        is_distinct = not problem.explains(best.fit.transform, later.points, solution.fit.transform.apply(later.points))
        if is_distinct and evidence > best_evidence / 2:
            return None  # a symmetric pattern has several solutions
    return best.fit


def compute_field_radius(earlier_shape: tuple[int, ...], later_shape: tuple[int, ...], zoom: float) -> float:
    """Return half of the diagonal of the smaller field of view, in later pixels."""
    return min(math.hypot(*earlier_shape[:2]) / zoom, math.hypot(*later_shape[:2])) / 2


class _RegistrationProblem:
    def __init__(self, earlier: GritPattern, later: GritPattern) -> None:
        self.earlier = earlier
        self.later = later
        self.tolerance = max(2.0, TOLERANCE_IN_DIAMETERS * float(np.median(earlier.grits.equivalent_diameter)))

    def explains(self, transform: Transform, sources: Points, targets: Points) -> bool:
        """Return whether `transform` maps most of `sources` to within twice the tolerance of `targets`."""
        return bool(np.median(np.abs(transform.apply(sources) - targets)) < 2 * self.tolerance)

    def grow_alignment(self, sources: Points, targets: Points) -> _Alignment | None:
        """Return the alignment that is refitted in a disc that grows from `sources` until it covers the image."""
        fit = self._fit_points(sources, targets)
        seeds = sources[fit.residuals <= np.median(fit.residuals)]
        distances = np.abs(self.later.points - seeds[np.abs(seeds - seeds.mean()).argmin()])
        radius = np.sort(distances)[min(3 * MIN_INLIER_COUNT, len(distances)) - 1]
        radius = max(radius, float(np.median(np.abs(seeds - seeds.mean()))))
        transform = fit.transform
        while True:
            alignment = self._refit(transform, np.flatnonzero(distances <= radius))
            if alignment is None:
                return None
            transform = alignment.fit.transform
            if radius > GROWTH_FACTOR * distances.max():
                return alignment
            radius *= GROWTH_FACTOR

    def compute_evidence(self, alignment: _Alignment) -> float:
        """Return minus the log of the expected number of equally good alignments of two different spots.

        The probability of a chance inlier is that of a Poisson pattern or, if higher, that of a control alignment,
        which is shifted by a frequent distance between neighbours. On a regular grid, only a control shows it.
        """
        transform = alignment.fit.transform
        earlier_indices = _subsample(np.arange(len(self.earlier.points)))
        earlier_fraction = self.later.contains(transform.apply_inverse(self.earlier.points[earlier_indices])).mean()
        sampling_step = len(self.later.points) // MAX_FIT_POINTS + 1
        earlier_count = earlier_fraction * len(self.earlier.points) / sampling_step
        if alignment.inlier_counts[0] < MIN_INLIER_FRACTION * min(earlier_count, alignment.candidate_count):
            return -math.inf
        tolerances = self.tolerance * np.array(TOLERANCE_FRACTIONS)
        probabilities = -np.expm1(-np.pi * tolerances**2 * len(self.earlier.points) / self.earlier.specimen_area)
        for offset in self._neighbor_offsets:
            if control := self._refit(transform.translate(offset), np.arange(len(self.later.points))):
                probabilities = np.maximum(probabilities, (control.inlier_counts - 2) / control.candidate_count)
        # Two pairs of grits determine a similarity transform, so they are no evidence, and count the possible ones.
        log_p_values = _compute_log_tail(alignment.inlier_counts - 2, alignment.candidate_count - 2, probabilities)
        test_count = len(TOLERANCE_FRACTIONS) * (float(len(self.earlier.points)) * len(self.later.points)) ** 2
        return -float(log_p_values.min()) - math.log(test_count)

    @cached_property
    def _neighbor_offsets(self) -> list[complex]:
        """The most frequent vectors between neighbouring earlier grits. On a grid they are lattice vectors."""
        points = _subsample(self.earlier.points)
        neighbor_count = min(NEIGHBOR_COUNT + 1, len(self.earlier.points))
        _, neighbor_indices = self.earlier.tree.query(to_coordinates(points), neighbor_count)
        offsets = (self.earlier.points[neighbor_indices] - points[:, None]).ravel()
        offsets = _subsample(offsets[np.abs(offsets) > 3 * self.tolerance])
        tree = KDTree(to_coordinates(offsets))
        counts = np.asarray(tree.query_ball_point(tree.data, self.tolerance, return_length=True))
        peaks: list[complex] = []
        while len(peaks) < CONTROL_COUNT and counts.any():
            distances = np.abs(offsets - offsets[counts.argmax()])
            peaks.append(complex(offsets[distances < self.tolerance].mean()))
            counts[distances < 2 * self.tolerance] = 0
        return peaks

    def _refit(self, transform: Transform, later_indices: NDArray[np.intp]) -> _Alignment | None:
        """Return the alignment of these later grits with their nearest earlier ones, or None if too few are near."""
        later_indices = _subsample(later_indices)
        mapped_points = transform.apply(self.later.points[later_indices])
        is_inside = self.earlier.contains(mapped_points)
        distances, earlier_indices = self.earlier.tree.query(to_coordinates(mapped_points[is_inside]))
        # Each earlier grit pairs with its nearest later one only.
        order = np.argsort(distances)
        pairs = order[np.unique(earlier_indices[order], return_index=True)[1]]
        pairs = pairs[distances[pairs] < self.tolerance]
        if len(pairs) < MIN_INLIER_COUNT:
            return None
        later_indices = later_indices[is_inside][pairs]
        earlier_indices = earlier_indices[pairs]
        later_diameters = transform.zoom * self.later.grits.equivalent_diameter[later_indices]
        radius_errors = (later_diameters - self.earlier.grits.equivalent_diameter[earlier_indices]) / 2
        is_cut = self.later.grits.touches_border[later_indices] | self.earlier.grits.touches_border[earlier_indices]
        # A fracture or the image's border changes a grit's size, and moves its centroid.
        weights = np.where(is_cut, CUT_GRIT_WEIGHT, 1) / (
            1 + (CENTROID_SHIFT_FACTOR * radius_errors / self.tolerance) ** 2
        )
        fit = self._fit_points(self.later.points[later_indices], self.earlier.points[earlier_indices], weights)
        later_diameters *= fit.transform.zoom / transform.zoom
        radius_errors = (later_diameters - self.earlier.grits.equivalent_diameter[earlier_indices]) / 2
        errors = np.hypot(fit.residuals, radius_errors)
        inlier_counts = (errors[:, None] < self.tolerance * np.array(TOLERANCE_FRACTIONS)).sum(axis=0)
        return _Alignment(fit=fit, inlier_counts=inlier_counts, candidate_count=int(is_inside.sum()))

    def _fit_points(self, sources: Points, targets: Points, weights: NDArray | None = None) -> TransformFit:
        zoom = float(targets.std() / sources.std())
        field_radius = compute_field_radius(self.earlier.labels.shape, self.later.labels.shape, zoom)
        return fit_transform(sources, targets, field_radius, weights)


def _subsample(values: NDArray) -> NDArray:
    return values[:: len(values) // MAX_FIT_POINTS + 1]


def _compute_log_tail(counts: NDArray, trial_count: int, probabilities: NDArray) -> NDArray[np.float64]:
    """Return the log of the binomial probability of at least `counts` successes. `binom.logsf` underflows."""
    successes = np.arange(trial_count + 1)[:, None]
    log_masses = binom.logpmf(successes, trial_count, probabilities)
    return np.logaddexp.reduce(np.where(successes >= counts, log_masses, -np.inf), axis=0)
