"""The change in brightness between two registered images, once the change in illumination is removed."""

from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

from dgwseg.imaging.transforms import resize
from dgwseg.wear.registered_images import GrayImage, RegisteredImages

SMOOTHING_SIGMA_PX = 1.0
FOCUS_SIGMA_FACTORS = (1, 1.15, 1.35, 1.6, 2, 2.6)
FOCUS_WINDOW_RADIUS = 192
SHIFT_TOLERANCE_PX = 1
"""A difference that a shift by so many grid pixels explains is no change."""
TONE_CURVE_KNOT_COUNT = 12
MAX_TONE_CURVE_SAMPLES = 100_000
ILLUMINATION_SIGMA_IN_DIAMETERS = 1.5
ILLUMINATION_ITERATIONS = 3


def compute_change_map(images: RegisteredImages) -> GrayImage:
    """Return the change in log brightness that neither the illumination nor a small shift explains.

    It is negative where the later image is darker, and 0 outside `images.valid_mask`.
    """
    valid_mask = images.valid_mask
    weights = valid_mask.astype(np.float32)
    earlier_sigma, later_sigma = _select_smoothing(images)
    earlier = _smooth_log_image(images.earlier, weights, earlier_sigma)
    later = _smooth_log_image(images.later, weights, later_sigma)
    later = _remove_illumination_change(earlier, later, valid_mask, max(images.grit_diameter, 12))
    kernel = np.ones((2 * SHIFT_TOLERANCE_PX + 1,) * 2, np.uint8)
    brightening = np.maximum(later - cv2.dilate(earlier, kernel), cv2.erode(later, kernel) - earlier).clip(0)
    darkening = np.maximum(earlier - cv2.dilate(later, kernel), cv2.erode(earlier, kernel) - later).clip(0)
    return np.asarray((brightening - darkening) * weights, np.float32)


def _select_smoothing(images: RegisteredImages) -> tuple[float, float]:
    """Return the sigmas for the earlier and the later image at which their details correlate best.

    The sharper image gets the larger one, so that a difference in focus or resolution is no change.
    """
    center = (int(np.median(np.flatnonzero(images.valid_mask.any(axis=axis)))) for axis in (1, 0))
    window = tuple(slice(max(0, index - FOCUS_WINDOW_RADIUS), index + FOCUS_WINDOW_RADIUS) for index in center)
    valid_mask = images.valid_mask[window]
    weights = valid_mask.astype(np.float32)

    def extract_details(image: GrayImage, sigma: float) -> GrayImage:
        smoothed = _smooth_log_image(image[window], weights, sigma)
        details = (smoothed - _blur_weighted(smoothed, weights, 2 * SMOOTHING_SIGMA_PX))[valid_mask]
        return details / (np.linalg.norm(details) + 1e-9)

    sigmas = [SMOOTHING_SIGMA_PX * factor for factor in FOCUS_SIGMA_FACTORS]
    earlier_details = {sigma: extract_details(images.earlier, sigma) for sigma in sigmas}
    later_details = {sigma: extract_details(images.later, sigma) for sigma in sigmas}
    pairs = [pair for pair in product(sigmas, repeat=2) if SMOOTHING_SIGMA_PX in pair]
    earlier_sigma, later_sigma = max(pairs, key=lambda pair: earlier_details[pair[0]] @ later_details[pair[1]])
    return earlier_sigma, later_sigma


def _smooth_log_image(image: GrayImage, weights: GrayImage, sigma: float) -> GrayImage:
    """Return `image` blurred as a lens blurs it: in brightness, and not in its logarithm."""
    return np.log(np.maximum(_blur_weighted(np.exp(image), weights, sigma), 1))


def _remove_illumination_change(
    earlier: GrayImage, later: GrayImage, valid_mask: NDArray[np.bool_], grit_diameter: float
) -> GrayImage:
    """Return `later` with the exposure, gamma and shading of `earlier`.

    The model is a tone curve and a smooth field. Both are fitted with low weights where the specimen has changed.
    """
    samples = np.flatnonzero(valid_mask)
    samples = samples[:: len(samples) // MAX_TONE_CURVE_SAMPLES + 1]
    quantiles = np.linspace(0.002, 0.998, TONE_CURVE_KNOT_COUNT)
    weights = valid_mask.astype(np.float32)
    field = np.zeros_like(later)
    for _ in range(ILLUMINATION_ITERATIONS):
        sample_weights = weights.flat[samples]
        earlier_knots, later_knots = (
            np.quantile(values, quantiles, weights=sample_weights, method="inverted_cdf")
            for values in (earlier.flat[samples], later.flat[samples] - field.flat[samples])
        )
        offsets = np.interp(later - field, later_knots, later_knots - earlier_knots).astype(np.float32)
        field = _blur_weighted(later - offsets - earlier, weights, ILLUMINATION_SIGMA_IN_DIAMETERS * grit_diameter)
        corrected = later - offsets - field
        residuals = cv2.GaussianBlur(np.abs(corrected - earlier), (0, 0), 2)
        noise = float(np.median(residuals.flat[samples])) + 1e-3
        weights = (valid_mask / (1 + (residuals / (2 * noise)) ** 4)).astype(np.float32)
    return corrected


def _blur_weighted(image: GrayImage, weights: GrayImage, sigma: float) -> GrayImage:
    """Return the Gaussian-weighted local mean of `image`. A wide kernel is applied at a reduced resolution."""
    height, width = image.shape
    reduction = max(1, int(sigma / 3))
    reduced_shape = (max(1, height // reduction), max(1, width // reduction))
    sums, totals = (
        cv2.GaussianBlur(resize(array, reduced_shape), (0, 0), sigma / reduction)
        for array in (image * weights, weights)
    )
    return resize(np.asarray(sums / np.maximum(totals, 1e-9), np.float32), (height, width))
