"""Registration of two observations of a spot, by the first method that finds a significant transform."""

from collections.abc import Iterator

import cv2
import numpy as np

from dgwseg.annotations.label_image import IGNORE_LABEL
from dgwseg.metrology.region_properties import measure_regions
from dgwseg.wear.keypoint_registration import register_keypoints
from dgwseg.wear.observation import Observation
from dgwseg.wear.pattern_registration import GritPattern, register_patterns
from dgwseg.wear.registered_images import refine_transform
from dgwseg.wear.transform import TransformFit

CRACK_WIDTH_IN_DIAMETERS = 0.25


def register_observations(earlier: Observation, later: Observation) -> TransformFit | None:
    """Return the transform from `later` to `earlier`, or None if they cannot be shown to be one spot."""
    fit = next(filter(None, _iter_attempts(earlier, later)), None)
    return fit and refine_transform(earlier, later, fit)


def get_pixel_size_ratio(earlier: Observation, later_pixel_size_um: float | None) -> float | None:
    """Return the later pixel size divided by the earlier, if both are known."""
    earlier_pixel_size_um = earlier.source.pixel_size_um
    return later_pixel_size_um / earlier_pixel_size_um if earlier_pixel_size_um and later_pixel_size_um else None


def _iter_attempts(earlier: Observation, later: Observation) -> Iterator[TransformFit | None]:
    zoom = get_pixel_size_ratio(earlier, later.source.pixel_size_um) or 1
    earlier_pattern = GritPattern(labels=earlier.labels, grits=earlier.grits)
    later_pattern = GritPattern(labels=later.labels, grits=later.grits)
    yield register_patterns(earlier_pattern, later_pattern, zoom)
    yield register_patterns(earlier_pattern, later_pattern, None)
    if earlier.image is not None and later.image is not None:
        yield register_keypoints(earlier.image, earlier.labels, later.image, later.labels)
    if earlier.typical_diameter:
        crack_width = CRACK_WIDTH_IN_DIAMETERS * earlier.typical_diameter
        yield register_patterns(_join_fragments(earlier, crack_width), _join_fragments(later, crack_width / zoom), zoom)


def _join_fragments(observation: Observation, crack_width: float) -> GritPattern:
    """Return the pattern in which regions up to `crack_width` pixels apart are one, which no crack changes."""
    kernel_size = 2 * round(crack_width / 2) + 1
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (kernel_size, kernel_size))
    grit_mask = cv2.morphologyEx((observation.labels > 0).view(np.uint8), cv2.MORPH_CLOSE, kernel)
    labels = np.asarray(cv2.connectedComponents(grit_mask)[1], np.int32)
    labels[observation.labels < 0] = IGNORE_LABEL
    return GritPattern(labels=labels, grits=measure_regions(labels))
