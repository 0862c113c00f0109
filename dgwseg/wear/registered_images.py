"""The two images of a spot on one pixel grid, and the refinement of their transform by local correlation."""

from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from dgwseg.imaging.arrays import RGBImage
from dgwseg.wear.observation import Observation
from dgwseg.wear.transform import Points, Transform, TransformFit, fit_transform
from dgwseg.wear.warping import PointMap, warp_image, warp_labels

type GrayImage = NDArray[np.float32]

MAX_GRIT_DIAMETER_PX = 32
"""The grid is made coarser until the typical grit is at most this wide."""
MAX_PIXEL_COUNT = 25_000_000
BRIGHTNESS_OFFSET = 16
"""Added before the logarithm, so that the noise of dark pixels is not amplified."""
PATCH_SIZE = 32
SEARCH_RADII = (10, 3)
"""In grid pixels, for each pass of the refinement."""
MAX_PATCH_COUNT = 400
MIN_PATCH_COUNT = 12
MIN_PATCH_CORRELATION = 0.5


@dataclass(frozen=True, eq=False, kw_only=True)
class RegisteredImages:
    """Log brightness on the earlier image's grid, reduced to the resolution that both images have."""

    scale: float
    """Grid pixels per earlier pixel."""
    grit_diameter: float
    """The typical one, in grid pixels."""
    earlier: GrayImage
    later: GrayImage
    valid_mask: NDArray[np.bool_]
    """The pixels at which both images show the specimen."""


def register_images(earlier: Observation, later: Observation, transform: Transform) -> RegisteredImages:
    """Return both images on one grid, or both masks if an image is missing. `transform` maps `later` to `earlier`."""
    diameter = earlier.typical_diameter or MAX_GRIT_DIAMETER_PX
    scale = min(1, 1 / transform.zoom, MAX_GRIT_DIAMETER_PX / diameter, (MAX_PIXEL_COUNT / earlier.labels.size) ** 0.5)
    shape = tuple(max(1, int(scale * length)) for length in earlier.labels.shape)

    def resample(observation: Observation, point_map: PointMap) -> tuple[GrayImage, NDArray[np.bool_]]:
        if earlier.image is None or later.image is None:
            gray = np.where(observation.labels > 0, np.uint8(255), np.uint8(128))
        else:
            gray = np.asarray(cv2.cvtColor(cast(RGBImage, observation.image), cv2.COLOR_RGB2GRAY), np.uint8)
        gray = warp_image(gray, point_map, shape)
        return np.log(gray + np.float32(BRIGHTNESS_OFFSET)), warp_labels(observation.labels, point_map, shape) >= 0

    earlier_image, earlier_mask = resample(earlier, lambda points: points / scale)
    later_image, later_mask = resample(later, lambda points: transform.apply_inverse(points / scale))
    # Pixels beside the border are interpolated with what lies outside it.
    valid_mask = cv2.erode((earlier_mask & later_mask).view(np.uint8), np.ones((5, 5), np.uint8), borderValue=0) > 0
    return RegisteredImages(
        scale=scale, grit_diameter=scale * diameter, earlier=earlier_image, later=later_image, valid_mask=valid_mask
    )


def refine_transform(earlier: Observation, later: Observation, fit: TransformFit) -> TransformFit:
    """Return a fit to the patches that correlate in the two images, or `fit` if too few do.

    Patches are located more precisely than the centroids of a model's outlines, which a fracture also moves.
    """
    for search_radius in SEARCH_RADII:
        images = register_images(earlier, later, fit.transform)
        centers, displacements = _match_patches(images, search_radius)
        if len(centers) < MIN_PATCH_COUNT:
            break
        sources = fit.transform.apply_inverse((centers + displacements) / images.scale)
        refined_fit = fit_transform(sources, centers / images.scale, fit.transform.field_radius)
        if np.median(refined_fit.residuals) > max(np.median(fit.residuals), 1 / images.scale):
            break
        fit = refined_fit
    return fit


def _match_patches(images: RegisteredImages, search_radius: int) -> tuple[Points, Points]:
    """Return the centres of the earlier patches that are found in the later image, and their displacements."""
    earlier_image = _apply_band_pass(images.earlier)
    later_image = _apply_band_pass(images.later)
    window_size = PATCH_SIZE + 2 * search_radius
    step = max(PATCH_SIZE // 2, int((np.count_nonzero(images.valid_mask) / MAX_PATCH_COUNT) ** 0.5))
    height, width = images.valid_mask.shape
    centers = []
    displacements = []
    for top in range(0, height - window_size, step):
        for left in range(0, width - window_size, step):
            window = np.s_[top : top + window_size, left : left + window_size]
            interior = np.s_[search_radius:-search_radius, search_radius:-search_radius]
            if not images.valid_mask[window][interior].all():
                continue
            correlations = cv2.matchTemplate(later_image[window], earlier_image[window][interior], cv2.TM_CCOEFF_NORMED)
            _, peak, _, (x, y) = cv2.minMaxLoc(correlations)
            if peak >= MIN_PATCH_CORRELATION and min(x, y) > 0 and max(x, y) < 2 * search_radius:
                x_offset = _interpolate_peak(*correlations[y, x - 1 : x + 2])
                y_offset = _interpolate_peak(*correlations[y - 1 : y + 2, x])
                centers.append(complex(left + window_size / 2, top + window_size / 2))
                displacements.append(complex(x + x_offset - search_radius, y + y_offset - search_radius))
    return np.array(centers, complex), np.array(displacements, complex)


def _apply_band_pass(image: GrayImage) -> GrayImage:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), 1) - cv2.GaussianBlur(image, (0, 0), 4), np.float32)


def _interpolate_peak(before: float, peak: float, after: float) -> float:
    """Return the position of the vertex of the parabola through three values at −1, 0 and 1."""
    return float((before - after) / (2 * min(before - 2 * peak + after, -1e-6)))
