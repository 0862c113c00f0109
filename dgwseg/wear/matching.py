"""The fate of each grit in two registered observations of one spot."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.label_image import compute_equivalent_diameter
from dgwseg.wear.confirmation import CAVITY_AREA_FRACTION, CHANGED_AREA_FRACTION, REPLACED_AREA_FRACTION, ImageEvidence
from dgwseg.wear.noise_floor import NoiseFloor, compute_area_thresholds, estimate_outline_noise, get_min_diameter
from dgwseg.wear.observation import Observation
from dgwseg.wear.overlaps import Overlaps
from dgwseg.wear.transform import TransformFit


class Fate(StrEnum):
    """The values of the `fate` column of tracks.csv."""

    FIRST = "first"
    """In the first image of a spot, or after a pair of images that could not be compared."""
    KEPT = "kept"
    LOST = "lost"
    NEW = "new"
    UNSURE = "unsure"
    """Too small to track, or in only one mask although the images show no change."""
    OUTSIDE = "outside"
    """Not covered by the other image."""
    HOLE = "hole"
    """The hole of a lost grit, which the model detected as a grit."""


@dataclass(frozen=True, eq=False, kw_only=True)
class MatchResult:
    """The arrays have an item for each earlier grit, unless they are said to be for the later ones."""

    earlier_fates: NDArray[np.str_]
    later_fates: NDArray[np.str_]
    matched_index: NDArray[np.intp]
    """For each later grit, the index of the same grit in the earlier image, or −1."""
    successor_index: NDArray[np.intp]
    """The index of the later grit that overlaps it most, or −1."""
    is_assessed: NDArray[np.bool_]
    """Whether the grit is kept, and both images show enough of it to decide whether it broke."""
    is_broken: NDArray[np.bool_]
    is_more_exposed: NDArray[np.bool_]
    area_change: NDArray[np.float64]
    """Relative. NaN for a grit that is not assessed, or whose outlines are not to be trusted."""
    unconfirmed_count: int
    """The number of changes in the masks that the images do not show."""
    noise_floor: NoiseFloor

    @property
    def is_unchanged(self) -> NDArray[np.bool_]:
        return self.is_assessed & ~self.is_broken & ~self.is_more_exposed


def match_grits(
    earlier: Observation,
    later: Observation,
    *,
    fit: TransformFit,
    overlaps: Overlaps,
    evidence: ImageEvidence | None,
    is_hole: NDArray[np.bool_],
) -> MatchResult:
    """Return the fate of each grit of the two observations, and the correspondence between them.

    A change in the masks counts only if `evidence` confirms it. A model may outline a cavity as a grit, so in its
    masks a cavity counts without a change. `is_hole` marks the regions of `earlier` that are known to be holes.
    """
    earlier_indices = overlaps.earlier_indices
    later_indices = overlaps.later_indices
    min_diameter = max(get_min_diameter(earlier), fit.transform.zoom * get_min_diameter(later))
    earlier_fates = _assign_fates(
        earlier.grits.area, overlaps.earlier_is_visible, earlier_indices, Fate.LOST, min_diameter
    )
    later_fates = _assign_fates(overlaps.later_areas, overlaps.later_is_visible, later_indices, Fate.NEW, min_diameter)
    earlier_fates[is_hole] = Fate.HOLE
    cavity_fractions = np.zeros(len(earlier.grits))
    unconfirmed_count = 0
    if evidence:
        unconfirmed_count += _discard_unconfirmed(earlier_fates, Fate.LOST, evidence.removed_fractions)
        unconfirmed_count += _discard_unconfirmed(later_fates, Fate.NEW, evidence.added_fractions)
    if evidence and later.source.model:
        is_trackable = np.isin(earlier_fates, (Fate.KEPT, Fate.LOST, Fate.UNSURE))
        is_trackable &= earlier.grits.equivalent_diameter >= min_diameter
        has_cavity = is_trackable & (evidence.cavity_fractions > CAVITY_AREA_FRACTION)
        earlier_fates[has_cavity] = np.where(evidence.has_remnant[has_cavity], Fate.KEPT, Fate.LOST)
        cavity_fractions[has_cavity] = evidence.cavity_fractions[has_cavity]

    is_absent = np.isin(earlier_fates[earlier_indices], (Fate.LOST, Fate.HOLE))
    later_fates[np.setdiff1d(later_indices[is_absent], later_indices[~is_absent])] = Fate.HOLE
    # Of repeated indices, the last assignment holds, which is the pair with the largest intersection.
    matched_index = np.full(len(later.grits), -1)
    matched_index[later_indices[~is_absent]] = earlier_indices[~is_absent]
    successor_index = np.full(len(earlier.grits), -1)
    successor_index[earlier_indices[~is_absent]] = later_indices[~is_absent]

    is_assessed = (earlier_fates == Fate.KEPT) & ~earlier.grits.touches_border
    is_assessed[earlier_indices[later.grits.touches_border[later_indices]]] = False
    is_merged = np.bincount(later_indices, minlength=len(later.grits)) > 1
    has_own_outline = is_assessed & ~_get_successor_values(is_merged, successor_index, True)
    if not evidence:
        is_assessed = has_own_outline
    successor_areas = np.where(has_own_outline, _get_successor_values(overlaps.later_areas, successor_index, 0), np.nan)
    area_change = successor_areas / earlier.grits.area - 1
    radii = earlier.grits.equivalent_diameter / 2
    outline_noise = estimate_outline_noise((compute_equivalent_diameter(successor_areas) / 2 - radii)[has_own_outline])
    area_thresholds = compute_area_thresholds(radii, outline_noise)
    is_broken = area_change < -area_thresholds
    is_more_exposed = area_change > area_thresholds
    if evidence:
        is_unconfirmed = is_broken & (evidence.removed_fractions < CHANGED_AREA_FRACTION)
        added_fractions = _get_successor_values(evidence.added_fractions, successor_index, 0)
        is_unconfirmed |= is_more_exposed & (added_fractions < CHANGED_AREA_FRACTION)
        unconfirmed_count += int(is_unconfirmed.sum())
        area_change[is_unconfirmed] = np.nan
        has_cavity = is_assessed & (cavity_fractions > 0)
        area_change[has_cavity] = np.fmin(area_change, -cavity_fractions)[has_cavity]
        is_broken = (is_broken & ~is_unconfirmed) | has_cavity
        is_more_exposed &= ~is_unconfirmed & ~has_cavity
    return MatchResult(
        earlier_fates=earlier_fates,
        later_fates=later_fates,
        matched_index=matched_index,
        successor_index=successor_index,
        is_assessed=is_assessed,
        is_broken=is_broken,
        is_more_exposed=is_more_exposed,
        area_change=area_change,
        unconfirmed_count=unconfirmed_count,
        noise_floor=NoiseFloor(
            registration_px=float(np.median(fit.residuals)),
            outline_px=outline_noise,
            area_change=float(np.median(area_thresholds[is_assessed])) if is_assessed.any() else np.nan,
            brightness_change=float(np.expm1(evidence.change_threshold)) if evidence else np.nan,
            min_diameter_px=min_diameter,
        ),
    )


def _assign_fates(
    areas: NDArray,
    is_visible: NDArray[np.bool_],
    matched_indices: NDArray[np.intp],
    unmatched_fate: Fate,
    min_diameter: float,
) -> NDArray[np.str_]:
    """Return the fates of one image's grits, from geometry alone."""
    fates = np.full(len(areas), unmatched_fate, dtype=f"U{max(map(len, Fate))}")
    fates[matched_indices] = Fate.KEPT
    fates[compute_equivalent_diameter(areas) < min_diameter] = Fate.UNSURE
    fates[~is_visible] = Fate.OUTSIDE
    return fates


def _discard_unconfirmed(fates: NDArray[np.str_], fate: Fate, changed_fractions: NDArray[np.float64]) -> int:
    """Replace `fate` by `Fate.UNSURE`, in place, where the images have not changed. Return the number replaced."""
    is_unconfirmed = (fates == fate) & (changed_fractions < REPLACED_AREA_FRACTION)
    fates[is_unconfirmed] = Fate.UNSURE
    return int(is_unconfirmed.sum())


def _get_successor_values(later_values: NDArray, successor_index: NDArray[np.intp], default: object) -> NDArray:
    """Return each earlier grit's item of `later_values`, or `default` if it has no successor."""
    return np.append(later_values, np.array([default], later_values.dtype))[successor_index]
