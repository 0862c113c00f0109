"""What the registered images show inside each grit, and how large a change in them is beyond their noise."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.label_image import LabelImage
from dgwseg.wear.appearance import SMOOTHING_SIGMA_PX, compute_change_map
from dgwseg.wear.observation import Observation
from dgwseg.wear.registered_images import GrayImage, register_images
from dgwseg.wear.transform import Transform
from dgwseg.wear.warping import warp_labels, warp_mask

MIN_BRIGHTNESS_CHANGE = 0.08
"""In log brightness, as all thresholds here. It applies where the measured noise is lower."""
MIN_CAVITY_CONTRAST = 0.12
MIN_FADING = 0.4
FADED_AREA_FRACTION = 0.6
MIN_GLINT_CONTRAST = 0.2
GLINT_QUANTILE = 0.95
"""A glint is brighter than this quantile of the bond."""
NOISE_QUANTILE = 0.85
"""The quantile, over the grits, that is taken as the noise of a statistic."""
COMMON_DARKENING_QUANTILE = 0.35
"""At least this fraction of the grits is assumed to have no new cavity."""
NOISE_FACTOR = 2
"""A threshold is this multiple of the noise."""
CHANGED_AREA_FRACTION = 0.15
"""The images confirm a change of an outline or a class if they have changed in this fraction of the grit."""
REPLACED_AREA_FRACTION = 0.35
"""They confirm that a grit is lost or new if they have changed in this fraction."""
CAVITY_AREA_FRACTION = 0.2
"""A grit is broken if this fraction of it has become a cavity."""
REMNANT_AREA_FRACTION = 0.35
"""Such a grit is lost, unless this fraction of it has not darkened."""
REMNANT_DARKENING = 0.03


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageEvidence:
    """A cavity is an area that has become darker than it was, and darker than the bond."""

    changed_fractions: NDArray[np.float64]
    """This and the next three arrays have an item for each earlier grit."""
    removed_fractions: NDArray[np.float64]
    """The changed fraction without the glints that have appeared."""
    cavity_fractions: NDArray[np.float64]
    has_remnant: NDArray[np.bool_]
    added_fractions: NDArray[np.float64]
    """For each later grit, the changed fraction without the glints that have disappeared."""
    change_threshold: float
    later_cavity_mask: NDArray[np.bool_]
    """The cavities of this and of earlier steps, on the later image's grid."""


def collect_image_evidence(
    earlier: Observation, later: Observation, transform: Transform, known_cavity_mask: NDArray[np.bool_] | None
) -> ImageEvidence | None:
    """Return the changes that the images show, or None if an observation has no image.

    `known_cavity_mask` has the cavities that earlier steps found, which a model may still outline as part of a grit.
    """
    if earlier.image is None or later.image is None:
        return None
    images = register_images(earlier, later, transform)
    if not images.valid_mask.any():
        return None
    shape = images.valid_mask.shape

    def map_to_earlier(points: NDArray) -> NDArray:
        return points / images.scale

    def map_to_later(points: NDArray) -> NDArray:
        return transform.apply_inverse(points / images.scale)

    change = compute_change_map(images)
    earlier_labels = warp_labels(earlier.labels, map_to_earlier, shape) * images.valid_mask
    later_labels = warp_labels(later.labels, map_to_later, shape) * images.valid_mask
    brightness = np.asarray(cv2.GaussianBlur(images.earlier, (0, 0), SMOOTHING_SIGMA_PX), np.float32)
    bond_mask = images.valid_mask & (earlier_labels == 0)
    bond_level, glint_level = np.quantile(
        brightness[bond_mask if bond_mask.any() else images.valid_mask], [0.5, GLINT_QUANTILE]
    ).tolist()
    brightness -= bond_level
    glint_contrast = max(MIN_GLINT_CONTRAST, glint_level - bond_level)
    cavity_contrast = np.minimum(-change, -(brightness + change))
    if later.wear_flats is not None:
        cavity_contrast[warp_mask(later.wear_flats, map_to_later, shape)] = 0
    is_known_cavity = np.zeros(shape, bool)
    if known_cavity_mask is not None:
        is_known_cavity = warp_mask(known_cavity_mask, map_to_earlier, shape)
        earlier_labels[is_known_cavity] = 0

    earlier_pixels = _GritPixels(earlier_labels, earlier.grits.label)
    changed_quantile = 1 - CHANGED_AREA_FRACTION
    # A change of illumination darkens as many facets as it brightens. Wear adds to one side, so the other is noise.
    noise = min(_estimate_noise(earlier_pixels.compute_quantiles(sign * change, changed_quantile)) for sign in (1, -1))
    # Widespread wear raises this estimate, and must not overrule a person's outlines.
    is_predicted = earlier.source.model or later.source.model
    change_threshold = max(MIN_BRIGHTNESS_CHANGE, NOISE_FACTOR * noise if is_predicted else 0)
    # No cavity refills, so the same statistic with the two images swapped is noise.
    reversed_contrasts = earlier_pixels.compute_quantiles(np.minimum(change, -brightness), 1 - CAVITY_AREA_FRACTION)
    is_cavity = cavity_contrast > max(MIN_CAVITY_CONTRAST, NOISE_FACTOR * _estimate_noise(reversed_contrasts))
    # That noise is 0 if the grits were brighter than the bond. Another light may then darken most of them.
    darkenings = earlier_pixels.compute_quantiles(-change, 1 - CAVITY_AREA_FRACTION)
    common_darkening = _estimate_noise(darkenings, COMMON_DARKENING_QUANTILE)
    is_cavity &= -change > NOISE_FACTOR * common_darkening
    # A bright grit may leave a hole that is no darker than the bond. Unlike a glint, that darkens most of the grit.
    min_fading = max(MIN_FADING, change_threshold, NOISE_FACTOR * common_darkening)
    has_faded = (-change > min_fading) & (brightness + change < MIN_CAVITY_CONTRAST)
    faded_fractions = earlier_pixels.compute_fractions(has_faded)
    has_changed = np.abs(change) > change_threshold
    # A glint comes and goes with the light. It is brighter than the bond, and than its pixels in the other image.
    is_later_glint = (change > 0) & (brightness + change > glint_contrast)
    is_earlier_glint = (change < 0) & (brightness > glint_contrast)
    return ImageEvidence(
        changed_fractions=earlier_pixels.compute_fractions(has_changed),
        removed_fractions=earlier_pixels.compute_fractions(has_changed & ~is_later_glint),
        cavity_fractions=np.maximum(
            earlier_pixels.compute_fractions(is_cavity), faded_fractions * (faded_fractions > FADED_AREA_FRACTION)
        ),
        has_remnant=earlier_pixels.compute_fractions(change > -REMNANT_DARKENING) > REMNANT_AREA_FRACTION,
        added_fractions=_GritPixels(later_labels, later.grits.label).compute_fractions(has_changed & ~is_earlier_glint),
        change_threshold=change_threshold,
        later_cavity_mask=warp_mask(
            is_known_cavity | (is_cavity & (earlier_labels > 0)),
            lambda points: images.scale * transform.apply(points),
            later.labels.shape,
        ),
    )


class _GritPixels:
    """Reduces an image to one value for each of `label_ids`."""

    def __init__(self, labels: LabelImage, label_ids: NDArray) -> None:
        self._mask = labels > 0
        self._indices = np.searchsorted(label_ids, labels[self._mask])
        self._counts = np.bincount(self._indices, minlength=len(label_ids))

    def compute_fractions(self, mask: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Return the fraction of each grit that is in `mask`, or 0 for a grit without pixels."""
        return np.bincount(self._indices[mask[self._mask]], minlength=len(self._counts)) / np.maximum(self._counts, 1)

    def compute_quantiles(self, image: GrayImage, quantile: float) -> GrayImage:
        """Return a quantile of `image` in each grit that has pixels."""
        values = image[self._mask]
        positions = np.cumsum(self._counts) - self._counts + (quantile * self._counts).astype(int)
        return values[np.lexsort((values, self._indices))[positions[self._counts > 0]]]


def _estimate_noise(statistics: GrayImage, quantile: float = NOISE_QUANTILE) -> float:
    return float(np.quantile(statistics, quantile, method="lower")) if len(statistics) else 0.0
