"""Statistics of an image and of the network's response to it, which need no labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.label_image import LabelImage, compute_equivalent_diameter, compute_label_areas
from dgwseg.imaging.arrays import RGBImage
from dgwseg.imaging.transforms import resize
from dgwseg.inference.backends.base import Backend
from dgwseg.inference.exposure import apply_gain
from dgwseg.inference.logit_maps import ZERO_LOGIT_LEVEL, LogitMaps, compute_histogram, probability_to_level
from dgwseg.inference.postprocessing import extract_instances
from dgwseg.inference.sliding_window import TileFeatures, predict_maps_batch
from dgwseg.models.card import Thresholds

MAX_FULL_IMAGE_PIXELS = 1024**2
"""An image with more network pixels is represented by `CROP_COUNT` crops."""
CROP_SIZE = 384
"""In network pixels."""
CROP_COUNT = 3
FINE_SIGMA = 0.8
COARSE_SIGMA = 3.2


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageStatistics:
    scale: float
    grit_count: int
    grit_diameter_px: float
    """The typical diameter of the predicted grits, in network pixels. NaN if there are none."""
    core_confidence: float
    """The fraction of the pixels with a core probability above 0.15 that exceed 0.85. NaN if there are too few."""
    sharpness: float
    """The high-pass energy at `FINE_SIGMA`, divided by that at `COARSE_SIGMA`."""
    texture: NDArray[np.float32]
    """A descriptor of the encoder's features, over all pixels."""
    bond_texture: NDArray[np.float32]
    """The same descriptor over the predicted bond."""
    prediction: tuple[LogitMaps, LabelImage] | None
    """The maps and labels, if the statistics were computed on the full image."""


def compute_typical_diameter(areas: NDArray) -> float:
    """Return the geometric mean of the equivalent diameters of the positive `areas`, or NaN if there are none.

    The mean is weighted by diameter, so that neither many small components nor one large one dominate it.
    """
    diameters = compute_equivalent_diameter(areas[areas > 0])
    return compute_geometric_mean(diameters, weights=diameters)


def compute_geometric_mean(values: NDArray, weights: NDArray) -> float:
    """Return the weighted geometric mean of `values`, or NaN if no weight is positive."""
    return float(np.exp(np.average(np.log(values), weights=weights))) if weights.any() else math.nan


def compute_image_statistics(
    backend: Backend, thresholds: Thresholds, image: RGBImage, scale: float, gain: float
) -> ImageStatistics:
    """Return the statistics of `image` at `scale` and `gain`: of the full image if it is small, or else of crops."""
    is_full_image = image[..., 0].size * scale**2 <= MAX_FULL_IMAGE_PIXELS
    crops = [image] if is_full_image else select_contrasting_crops(image, round(CROP_SIZE / scale), CROP_COUNT)
    tile_features: list[TileFeatures] = []
    crop_maps = predict_maps_batch(backend, crops, scale, gain=gain, feature_sink=tile_features)
    crop_labels = [extract_instances(maps, thresholds, scale) for maps in crop_maps]
    areas = np.concatenate([compute_label_areas(labels)[1:] for labels in crop_labels])
    texture, bond_texture = _compute_textures(tile_features)
    return ImageStatistics(
        scale=scale,
        grit_count=len(areas),
        grit_diameter_px=compute_typical_diameter(areas) * scale,
        core_confidence=_compute_core_confidence(crop_maps),
        sharpness=_compute_sharpness(crops, scale, gain),
        texture=texture,
        bond_texture=bond_texture,
        prediction=(crop_maps[0], crop_labels[0]) if is_full_image else None,
    )


def select_contrasting_crops(image: RGBImage, crop_size: int, count: int) -> list[RGBImage]:
    """Return the `count` crops of a 3×3 grid that have the highest contrast, which avoids blank margins."""
    tops, lefts = (
        np.unique(np.linspace(0, max(0, length - crop_size), 7)[1::2].astype(int)) for length in image.shape[:2]
    )
    crops = [image[top : top + crop_size, left : left + crop_size] for top, left in product(tops, lefts)]
    stride = crop_size // 48 + 1
    return sorted(crops, key=lambda crop: -crop[::stride, ::stride].std())[:count]


def _compute_core_confidence(crop_maps: Sequence[LogitMaps]) -> float:
    counts = np.sum([compute_histogram(maps[-1]) for maps in crop_maps], axis=0)
    candidate_count = counts[probability_to_level(0.15) :].sum()
    confident_count = counts[probability_to_level(0.85) :].sum()
    return float(confident_count / candidate_count) if candidate_count > 20 else math.nan


def _compute_sharpness(crops: Sequence[RGBImage], scale: float, gain: float) -> float:
    energies = []
    for crop in crops:
        height, width = (max(8, round(length * scale)) for length in crop.shape[:2])
        green_channel = apply_gain(resize(crop, (height, width)), gain)[..., 1]
        energies.append([_compute_high_pass_energy(green_channel, sigma) for sigma in (FINE_SIGMA, COARSE_SIGMA)])
    fine_energy, coarse_energy = np.sum(energies, axis=0)
    return float(fine_energy / max(coarse_energy, 1e-6))


def _compute_high_pass_energy(channel: NDArray[np.uint8], sigma: float) -> float:
    values = channel.astype(np.float32)
    return float(cv2.norm(values, cv2.GaussianBlur(values, (0, 0), sigma)))


def _compute_textures(tiles: Sequence[TileFeatures]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return the texture descriptors of all positions and of the bond. With too little bond, both are the first."""
    features = np.hstack([tile.features.reshape(len(tile.features), -1) for tile in tiles])
    grit_levels = np.concatenate(
        [resize(tile.grit_map, tile.features.shape[1:], cv2.INTER_AREA).ravel() for tile in tiles]
    )
    is_bond = grit_levels < ZERO_LOGIT_LEVEL
    bond_features = features[:, is_bond] if is_bond.sum() > 16 else features
    return _compute_texture_descriptor(features), _compute_texture_descriptor(bond_features)


def _compute_texture_descriptor(features: NDArray) -> NDArray[np.float32]:
    """Return a unit vector from the channels' mean magnitudes and standard deviations, which is invariant to contrast.

    `features` has shape (channels, positions). The Euclidean distance between descriptors is a Hellinger distance.
    """
    moments = (np.abs(features).mean(axis=1), features.std(axis=1))
    return np.concatenate([np.sqrt(moment / max(2 * moment.sum(), 1e-9)) for moment in moments]).astype(np.float32)
