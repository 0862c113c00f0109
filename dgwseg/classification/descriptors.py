"""The descriptor of an object, from which its class is predicted. It does not depend on rotation."""

import math
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from dgwseg.classification.crops import CROP_SIZE, ObjectCrop
from dgwseg.classification.encoder import encode_images

type Descriptors = list[NDArray[np.float32]]
"""One array of the shape (objects, features) for each of `GROUP_WEIGHTS`."""

GROUP_WEIGHTS = {"stride_4": 0.28, "stride_8": 0.46, "shape": 0.08, "profile": 0.07, "levels": 0.07, "size": 0.04}
"""The fraction of the mean squared distance between two objects that each group of features contributes."""
RING_RADII = (0, 0.35, 0.7)
"""The encoder's features are averaged over rings at these fractions of the crop's half width."""
RING_WIDTH = 0.16
SIZE_RANGE = (0.25, 2)
"""Relative diameters are clipped to this range, so that the size never outweighs all other features."""
ANGLE_COUNT = 64
PROFILE_RADII = np.linspace(0.04, 1.15, 14, dtype=np.float32)
"""As fractions of the outline's distance from the centre."""
BRIGHTNESS_QUANTILES = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98)
BRIGHT_REGION_LEVELS = (0.3, 0.5, 0.7)


def compute_descriptors(crops: Sequence[ObjectCrop]) -> Descriptors:
    """Return the descriptors of a batch of crops."""
    images = np.stack([crop.pixels for crop in crops])
    # The crops are aligned with their major axis, which leaves these four symmetries.
    views = np.concatenate([images, images[:, ::-1], images[:, :, ::-1], images[:, ::-1, ::-1]])
    groups = []
    for feature_map in encode_images(views):
        rings = feature_map.reshape(*feature_map.shape[:2], -1) @ _get_ring_weights(feature_map.shape[-1])
        groups.append(np.sqrt(rings.reshape(4, len(crops), -1).mean(axis=0)))
    return [*groups, *(np.array(group, np.float32) for group in zip(*map(_measure_crop, crops), strict=True))]


@cache
def _get_ring_weights(side_length: int) -> NDArray[np.float32]:
    radii = np.hypot(*(np.mgrid[:side_length, :side_length] - (side_length - 1) / 2)).reshape(-1, 1) / (side_length / 2)
    weights = np.exp(-0.5 * ((radii - RING_RADII) / RING_WIDTH) ** 2)
    return (weights / weights.sum(axis=0)).astype(np.float32)


def _measure_crop(crop: ObjectCrop) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Return the features of the outline, of the brightness along rays, of the brightness levels, and of the size."""
    center = (CROP_SIZE - 1) / 2
    polar_size = (CROP_SIZE // 2, ANGLE_COUNT)
    flags = cv2.INTER_LINEAR | cv2.WARP_FILL_OUTLIERS
    radii = cv2.warpPolar(crop.mask.astype(np.float32), polar_size, (center, center), CROP_SIZE / 2, flags).sum(axis=1)
    brightness = cv2.transform(crop.pixels.astype(np.float32), np.full((1, 3), 1 / 3))
    log_ratio = np.log((brightness + 8) / (crop.surrounding_color.mean() + 8))
    contrast = math.sqrt(np.mean(log_ratio[crop.mask] ** 2)) + 0.01
    normalized = (log_ratio / contrast).astype(np.float32)
    return (
        _describe_shape(crop, radii),
        _describe_profile(normalized, contrast, radii),
        _describe_levels(crop, normalized, contrast),
        np.log(np.clip([crop.relative_diameter], *SIZE_RANGE)),
    )


def _describe_shape(crop: ObjectCrop, radii: NDArray) -> NDArray:
    contours, _ = cv2.findContours(crop.mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    contour = max(contours, key=len)
    solidity = (cv2.contourArea(contour) + 1) / (cv2.contourArea(cv2.convexHull(contour)) + 1)
    roughness = cv2.arcLength(contour, closed=True) / math.sqrt(np.count_nonzero(crop.mask))
    minor_variance, major_variance = _compute_principal_variances(crop.mask)
    harmonics = np.abs(np.fft.rfft(radii / (radii.mean() + 0.1))) / ANGLE_COUNT
    elongation = math.log(major_variance / minor_variance)
    return np.array(
        [
            elongation,
            math.sqrt(abs(elongation)),
            solidity,
            roughness,
            *np.sqrt([*harmonics[1:7], harmonics[7:16].mean()]),
        ]
    )


def _describe_profile(normalized: NDArray[np.float32], contrast: float, radii: NDArray) -> NDArray:
    angles = np.linspace(0, 2 * np.pi, ANGLE_COUNT, endpoint=False, dtype=np.float32)[:, None]
    distances = radii[:, None] * PROFILE_RADII
    center = (CROP_SIZE - 1) / 2
    x = center + distances * np.cos(angles)
    y = center + distances * np.sin(angles)
    rays = cv2.remap(normalized, x, y, cv2.INTER_LINEAR)
    means = rays.mean(axis=0)
    sparse_rays = rays[:, ::2]
    harmonics = np.abs(np.fft.rfft(sparse_rays, axis=0)) / ANGLE_COUNT
    amplitudes = np.sqrt([*harmonics[1:5], harmonics[5:16].mean(axis=0)]).ravel()
    return np.concatenate([means, means * contrast, amplitudes, sparse_rays.min(axis=0), sparse_rays.max(axis=0)])


def _describe_levels(crop: ObjectCrop, normalized: NDArray[np.float32], contrast: float) -> NDArray:
    interior = cv2.erode(crop.mask.view(np.uint8), np.ones((5, 5), np.uint8)) > 0
    if not interior.any():
        interior = crop.mask
    values = np.sort(normalized[interior])
    quantiles = values[(np.array(BRIGHTNESS_QUANTILES) * len(values)).astype(int)]
    mean_color = np.array(cv2.mean(crop.pixels, crop.mask.view(np.uint8))[:3])
    features = [*quantiles, *(quantiles * contrast), *np.log((mean_color + 8) / (crop.surrounding_color + 8))]
    for level in BRIGHT_REGION_LEVELS:
        is_bright = interior & (normalized > quantiles[1] + level * (quantiles[-1] - quantiles[1]))
        area = np.count_nonzero(is_bright)
        minor_variance, major_variance = _compute_principal_variances(is_bright)
        compactness = area / math.sqrt(minor_variance * major_variance)
        features += [
            area / len(values),
            math.log(major_variance / minor_variance),
            math.log(major_variance),
            compactness,
        ]
    return np.array(features)


def _compute_principal_variances(mask: NDArray[np.bool_]) -> tuple[float, float]:
    """Return the variances of a mask's pixels along its minor and major axes. They are at least 0.5."""
    moments = cv2.moments(mask.view(np.uint8), binaryImage=True)
    trace = moments["mu20"] + moments["mu02"]
    anisotropy = math.hypot(moments["mu20"] - moments["mu02"], 2 * moments["mu11"])
    area = max(1, moments["m00"])
    return (trace - anisotropy) / (2 * area) + 0.5, (trace + anisotropy) / (2 * area) + 0.5
