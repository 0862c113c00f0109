"""Which images of two wheels show the same fields of view, judged by the positions of their grits."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from dgwseg.metrology.image_measurement import ImageMeasurement

MAX_SHIFT_IN_DIAMETERS = 0.25
"""Two grits coincide if their centroids are this close. By chance, at most a quarter of the area fraction do."""
MIN_COINCIDENT_FRACTION = 0.5
MIN_COINCIDENT_GRITS = 6
MAX_COMPARED_GRITS = 200


def pair_fields(
    images: Sequence[ImageMeasurement], reference_images: Sequence[ImageMeasurement]
) -> list[ImageMeasurement] | None:
    """Return the reference image of the same field for each of `images`, or None unless all pair one to one.

    The result does not depend on the images' names or order.
    """
    if len(images) != len(reference_images) or not all(len(image.grits) for image in (*images, *reference_images)):
        return None
    trees = [KDTree(reference.grits.centroid) for reference in reference_images]
    indices = []
    for image in images:
        matches = [index for index, tree in enumerate(trees) if _is_same_field(image, reference_images[index], tree)]
        if len(matches) != 1:
            return None
        indices += matches
    return [reference_images[index] for index in indices] if len(set(indices)) == len(indices) else None


def _is_same_field(image: ImageMeasurement, reference: ImageMeasurement, reference_tree: KDTree) -> bool:
    """Return whether most grits of the sparser image coincide with one of the other."""
    if image.shape != reference.shape:
        return False
    grit_count = len(image.grits)
    centroids = image.grits.centroid[:: -(-grit_count // MAX_COMPARED_GRITS)]
    max_distance = MAX_SHIFT_IN_DIAMETERS * np.median(image.grits.equivalent_diameter)
    coincident_count = np.mean(reference_tree.query(centroids)[0] <= max_distance) * grit_count
    min_count = MIN_COINCIDENT_FRACTION * min(grit_count, len(reference.grits))
    return bool(coincident_count >= max(min_count, MIN_COINCIDENT_GRITS))
