"""The overlaps between the grits of two registered masks."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.label_image import LabelImage
from dgwseg.imaging.arrays import iter_row_blocks
from dgwseg.metrology.overlap_table import compute_overlap_table
from dgwseg.wear.observation import Observation
from dgwseg.wear.transform import Transform, to_points
from dgwseg.wear.warping import warp_labels, warp_mask

MIN_VISIBLE_FRACTION = 0.75
"""A grit is counted only if the other image covers this fraction of its area."""
MIN_OVERLAP_FRACTION = 0.25
"""Two regions are the same grit if their intersection is this fraction of the smaller one."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Overlaps:
    """Areas are in the earlier image's pixels."""

    earlier_indices: NDArray[np.intp]
    """With `later_indices`, the pairs of overlapping grits in ascending order of their intersection."""
    later_indices: NDArray[np.intp]
    later_areas: NDArray[np.float64]
    earlier_is_visible: NDArray[np.bool_]
    later_is_visible: NDArray[np.bool_]
    common_area: int
    """Of the specimen that both images show."""
    wear_flat_areas: tuple[int, int] | None
    """Within the common area, in the earlier and in the later image. None unless both have wear flats."""


def find_overlaps(earlier: Observation, later: Observation, transform: Transform) -> Overlaps:
    """Return the overlaps of the two observations' grits. `transform` maps `later` to `earlier`."""
    warped_labels = warp_labels(later.labels, transform.apply_inverse, earlier.labels.shape)
    later_areas = later.grits.area * transform.compute_area_ratios(to_points(later.grits.centroid))
    earlier_visible_areas = _compute_visible_areas(earlier.labels, warped_labels, earlier.grits.label)
    later_visible_areas = _compute_visible_areas(warped_labels, earlier.labels, later.grits.label)
    table = compute_overlap_table(earlier.labels, warped_labels)
    earlier_indices = np.searchsorted(earlier.grits.label, table.first_ids)
    later_indices = np.searchsorted(later.grits.label, table.second_ids)
    smaller_areas = np.minimum(earlier_visible_areas[earlier_indices], later_visible_areas[later_indices])
    pairs = np.flatnonzero(table.intersections >= MIN_OVERLAP_FRACTION * smaller_areas)
    pairs = pairs[np.argsort(table.intersections[pairs])]

    common_mask = (earlier.labels >= 0) & (warped_labels >= 0)
    wear_flat_areas = None
    if earlier.wear_flats is not None and later.wear_flats is not None:
        later_flats = warp_mask(later.wear_flats, transform.apply_inverse, earlier.labels.shape)
        wear_flat_areas = (
            int(np.count_nonzero(earlier.wear_flats & common_mask & (earlier.labels > 0))),
            int(np.count_nonzero(later_flats & common_mask & (warped_labels > 0))),
        )
    return Overlaps(
        earlier_indices=earlier_indices[pairs],
        later_indices=later_indices[pairs],
        later_areas=later_areas,
        earlier_is_visible=earlier_visible_areas >= MIN_VISIBLE_FRACTION * earlier.grits.area,
        later_is_visible=later_visible_areas >= MIN_VISIBLE_FRACTION * later_areas,
        common_area=int(np.count_nonzero(common_mask)),
        wear_flat_areas=wear_flat_areas,
    )


def _compute_visible_areas(labels: LabelImage, other_labels: LabelImage, label_ids: NDArray) -> NDArray[np.int64]:
    """Return, for each of `label_ids`, the number of its pixels in `labels` where `other_labels` is not ignored."""
    areas = np.zeros(int(label_ids.max(initial=0)) + 1, np.int64)
    for rows in iter_row_blocks(labels):
        block = labels[rows]
        areas += np.bincount(block[(block > 0) & (other_labels[rows] >= 0)], minlength=len(areas))
    return areas[label_ids]
