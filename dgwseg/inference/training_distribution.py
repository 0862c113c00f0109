"""The statistics of a model's training and validation images, with which new images are compared."""

import math
from collections.abc import Sequence

import numpy as np

from dgwseg.imaging.arrays import RGBImage
from dgwseg.inference.exposure import subsample_image
from dgwseg.inference.image_statistics import ImageStatistics
from dgwseg.models.card import ModelCard


def compute_clipped_fraction(image: RGBImage) -> float:
    """Return the fraction of the values that are within one level of black or white."""
    values = subsample_image(image)
    return float(np.mean((values >= 254) | (values <= 1)))


def compute_central_range(values: Sequence[float], tail_percent: float = 2) -> list[float]:
    """Return the lower and upper percentiles that exclude `tail_percent` each, ignoring NaN. [0, 0] without values."""
    valid_values = [value for value in values if not math.isnan(value)] or [0]
    return np.percentile(valid_values, [tail_percent, 100 - tail_percent]).round(4).tolist()


def compute_texture_distance(card: ModelCard, statistics: ImageStatistics) -> float:
    """Return the distance to the nearest training texture, in units of the texture radius."""
    return float(np.linalg.norm(card.textures - statistics.texture, axis=1).min()) / card.familiar["reach"]
