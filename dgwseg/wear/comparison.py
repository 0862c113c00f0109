"""The comparison of one spot at two consecutive stages."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dgwseg.wear.confirmation import CHANGED_AREA_FRACTION, ImageEvidence, collect_image_evidence
from dgwseg.wear.matching import Fate, MatchResult, match_grits
from dgwseg.wear.observation import Observation
from dgwseg.wear.overlaps import find_overlaps
from dgwseg.wear.transform import Transform, TransformFit


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassChanges:
    """Numbers of classified grits."""

    transitions: Counter[tuple[str, str]]
    """Of the kept grits, by their earlier and later class."""
    lost: Counter[str]
    new: Counter[str]


@dataclass(frozen=True, eq=False, kw_only=True)
class SpotResult:
    """All that the totals need of a comparison. It holds no pixels."""

    spot: str
    pixel_size_um: float | None
    """Of the earlier image, in whose pixels all lengths and areas are."""
    match: MatchResult
    height_losses_um: NDArray[np.float64]
    """The decrease in protrusion of each earlier grit. NaN unless it is assessed, and both views have its height."""
    class_changes: ClassChanges
    common_area: int
    wear_flat_areas: tuple[int, int] | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Comparison:
    earlier: Observation
    later: Observation
    transform: Transform
    """From `later` to `earlier`."""
    result: SpotResult
    later_cavity_mask: NDArray[np.bool_] | None


def compare_observations(
    earlier: Observation,
    later: Observation,
    fit: TransformFit,
    *,
    is_hole: NDArray[np.bool_],
    cavity_mask: NDArray[np.bool_] | None = None,
) -> Comparison:
    """Return what has changed. `is_hole` and `cavity_mask` are the previous comparison's findings in `earlier`."""
    evidence = collect_image_evidence(earlier, later, fit.transform, cavity_mask)
    overlaps = find_overlaps(earlier, later, fit.transform)
    match = match_grits(earlier, later, fit=fit, overlaps=overlaps, evidence=evidence, is_hole=is_hole)
    # An outline that has absorbed a neighbour has the top of the taller grit.
    has_own_successor = np.bincount(match.successor_index + 1)[match.successor_index + 1] == 1
    later_protrusions_um = np.append(later.protrusions_um, np.nan)[match.successor_index]
    result = SpotResult(
        spot=earlier.spot,
        pixel_size_um=earlier.source.pixel_size_um,
        match=match,
        height_losses_um=np.where(
            match.is_assessed & has_own_successor, earlier.protrusions_um - later_protrusions_um, np.nan
        ),
        class_changes=_count_class_changes(earlier, later, match, evidence),
        common_area=overlaps.common_area,
        wear_flat_areas=overlaps.wear_flat_areas,
    )
    return Comparison(
        earlier=earlier,
        later=later,
        transform=fit.transform,
        result=result,
        later_cavity_mask=evidence.later_cavity_mask if evidence and later.source.model else None,
    )


def _count_class_changes(
    earlier: Observation, later: Observation, match: MatchResult, evidence: ImageEvidence | None
) -> ClassChanges:
    """Count the transitions. A predicted class changes only where the images do, since classifiers err at random."""
    earlier_names = earlier.class_names
    later_names = later.class_names
    successor_names = np.append(later_names, "")[match.successor_index]
    is_counted = match.is_assessed & (earlier_names != "") & (successor_names != "")
    if evidence and (earlier.source.model or later.source.model):
        successor_names = np.where(evidence.changed_fractions >= CHANGED_AREA_FRACTION, successor_names, earlier_names)
    return ClassChanges(
        transitions=Counter(zip(earlier_names[is_counted].tolist(), successor_names[is_counted].tolist(), strict=True)),
        lost=Counter(filter(None, earlier_names[match.earlier_fates == Fate.LOST].tolist())),
        new=Counter(filter(None, later_names[match.later_fates == Fate.NEW].tolist())),
    )
