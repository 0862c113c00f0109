"""Whether the relief of a height map coincides with the grits of its image."""

import numpy as np

from dgwseg.annotations.label_image import IGNORE_LABEL, LabelImage
from dgwseg.exceptions import InputError
from dgwseg.imaging.transforms import ORIENTATIONS, apply_orientation, resize_labels
from dgwseg.topography.height_map import HeightArray

SIGNIFICANT_SIGMAS = 3
MIN_RAISED_AREA_RATIO = 0.25
"""With less raised area than this, relative to the grits' area, a map is too flat to be compared with them."""
MIN_AGREEMENT = 0.3
"""Unrelated fields give about 0, and a field that is displaced by half a grit's diameter gives about 0.3."""
MIN_REORIENTED_AGREEMENT = 0.6
MIN_REORIENTED_GRIT_COUNT = 10
"""Fewer grits may coincide with a mirrored relief by chance."""
ORIENTATION_DESCRIPTIONS = {
    2: "mirrored left to right",
    3: "rotated by 180°",
    4: "mirrored top to bottom",
    5: "transposed",
    6: "rotated clockwise",
    7: "transposed and rotated by 180°",
    8: "rotated anticlockwise",
}


def find_orientation(preview_um: HeightArray, labels: LabelImage, roughness_um: float) -> int:
    """Return the EXIF orientation that puts the relief on the grits: 1 if it already is, or if it is flat.

    Raises `InputError` if there is none.
    """
    labels = resize_labels(labels, (preview_um.shape[0], preview_um.shape[1]))
    threshold_um = SIGNIFICANT_SIGMAS * roughness_um
    raised_area = np.count_nonzero((preview_um > threshold_um) & (labels != IGNORE_LABEL))
    grit_area = np.count_nonzero(labels > 0)
    if not grit_area or raised_area < MIN_RAISED_AREA_RATIO * grit_area:
        return 1
    agreement = _compute_agreement(preview_um, labels, threshold_um)
    if agreement >= MIN_AGREEMENT:
        return 1
    if np.count_nonzero(np.unique(labels) > 0) >= MIN_REORIENTED_GRIT_COUNT:
        agreements = {
            orientation: _compute_agreement(oriented_um, labels, threshold_um)
            for orientation in ORIENTATIONS
            if (oriented_um := apply_orientation(preview_um, orientation)).shape == labels.shape
        }
        if max(agreements.values()) >= MIN_REORIENTED_AGREEMENT:
            return max(agreements, key=agreements.__getitem__)
    raise InputError(
        f"Its height map does not fit it: the raised areas overlap the grits by {max(agreement, 0):.0%} beyond "
        f"chance, and {MIN_AGREEMENT:.0%} is expected. Check that both show the same field, and that the grits are "
        "outlined correctly. Or give heights= alone, to find the grits in the height map."
    )


def _compute_agreement(relief_um: HeightArray, labels: LabelImage, threshold_um: float) -> float:
    """Return the overlap of the grits with the points off the bond's level: 0 by chance, and 1 if one has the other.

    Points below the bond count too, because an instrument may see through a transparent grit.
    """
    is_compared = (labels != IGNORE_LABEL) & ~np.isnan(relief_um)
    is_grit = labels[is_compared] > 0
    is_off_level = np.abs(relief_um[is_compared]) > threshold_um
    if not (is_grit.any() and is_off_level.any()):
        return 1.0
    chance_overlap = is_grit.mean() * is_off_level.mean()
    max_overlap = min(is_grit.mean(), is_off_level.mean())
    return float(((is_grit & is_off_level).mean() - chance_overlap) / max(max_overlap - chance_overlap, 1e-9))
