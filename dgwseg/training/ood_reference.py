"""The statistics of a model's own images, with which out-of-distribution detection compares new ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dgwseg.data.sample import Sample
from dgwseg.imaging.arrays import RGBImage
from dgwseg.imaging.transforms import resize
from dgwseg.inference.image_statistics import ImageStatistics, compute_image_statistics
from dgwseg.inference.segmenter import Segmenter
from dgwseg.inference.training_distribution import compute_central_range, compute_clipped_fraction
from dgwseg.migrations.ood_rules import compute_combined_score_threshold
from dgwseg.training.normalization import InputNormalization
from dgwseg.training.validation import select_validation_crops

MAX_REFERENCE_PIXELS = 6_000_000
MAX_DOWNSCALED_IMAGE_COUNT = 12
MIN_TEXTURE_RADIUS = 0.105
"""A texture within this distance of a training texture is always in distribution."""
TEXTURE_RADIUS_FACTOR = 1.1
"""The radius is at least this multiple of the 95th percentile of the nearest-neighbour distances in training."""


def compute_ood_reference(segmenter: Segmenter, samples: Sequence[Sample]) -> dict[str, Any]:
    """Return `ModelCard.familiar`: statistics of `samples`, and of some as if acquired at half the magnification."""

    def compute_statistics(image: RGBImage) -> ImageStatistics:
        return compute_image_statistics(segmenter.backend, segmenter.card.thresholds, image, scale=1, gain=1)

    crops = select_validation_crops(samples, InputNormalization.from_card(segmenter.card), MAX_REFERENCE_PIXELS)
    step = len(crops) // MAX_DOWNSCALED_IMAGE_COUNT + 1
    downscaled_images = [_halve_resolution(crop.pixels) for crop in crops[::step] if min(crop.labels.shape) > 1]
    return summarize_training_distribution(
        [compute_statistics(crop.pixels) for crop in crops],
        [crop.hash for crop in crops],
        [compute_clipped_fraction(sample.pixels) for sample in samples],
        [compute_statistics(image) for image in downscaled_images],
    )


def summarize_training_distribution(
    statistics: Sequence[ImageStatistics],
    image_names: Sequence[str],
    clipped_fractions: Sequence[float],
    downscaled_statistics: Sequence[ImageStatistics],
) -> dict[str, Any]:
    """Return the value of `ModelCard.familiar`.

    `image_names` identifies the source image of each item of `statistics`; crops of one image are not compared with
    each other. `downscaled_statistics` come from coarser copies of the images.

    The keys are stored in model.json: `firmness` is the core confidence, `reach` the texture radius, `most_doubt` the
    threshold of the combined score, and `usual_px` the interquartile range of the grit diameter.
    """
    textures = np.array([item.texture for item in statistics])
    distances = np.linalg.norm(textures[:, None] - textures, axis=2)
    distances[np.equal.outer(image_names, image_names)] = np.inf
    nearest_distances = distances.min(axis=1)
    has_neighbor = np.isfinite(nearest_distances)
    texture_radius = MIN_TEXTURE_RADIUS
    if has_neighbor.any():
        typical_distance = float(np.percentile(nearest_distances[has_neighbor], 95))
        texture_radius = max(MIN_TEXTURE_RADIUS, TEXTURE_RADIUS_FACTOR * typical_distance)
    reference_textures = [
        *textures,
        *(item.bond_texture for item in statistics[:: len(statistics) // 16 + 1]),
        *(item.texture for item in downscaled_statistics),
    ]

    core_confidences = [item.core_confidence for item in statistics]
    diameters = [item.grit_diameter_px for item in statistics]
    median_core_confidence = compute_central_range(core_confidences, tail_percent=50)[0]
    combined_score_threshold = compute_combined_score_threshold(
        (nearest_distances[has_neighbor] / texture_radius).tolist(),
        (median_core_confidence - np.array(core_confidences)[has_neighbor]).tolist(),
    )
    return {
        "usual_firmness": median_core_confidence,
        "most_doubt": combined_score_threshold,
        "grit_px": compute_central_range(diameters),
        "firmness": compute_central_range(core_confidences),
        "sharpness": compute_central_range([item.sharpness for item in statistics]),
        "usual_px": compute_central_range(diameters, tail_percent=25),
        "clipped": compute_central_range(clipped_fractions),
        "reach": round(texture_radius, 4),
        "textures": [" ".join(f"{value:.0f}" for value in texture * 1000) for texture in reference_textures],
    }


def _halve_resolution(image: RGBImage) -> RGBImage:
    """Return `image` at its own size, with the detail of one half as large."""
    height, width = image.shape[:2]
    return resize(resize(image, (height // 2, width // 2)), (height, width))
