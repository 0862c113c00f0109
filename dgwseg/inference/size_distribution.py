"""The distribution of grit sizes in an image, from the network's `log_diameter` output."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dgwseg.config.network import REFERENCE_DIAMETER
from dgwseg.imaging.arrays import RGBImage
from dgwseg.imaging.transforms import resize
from dgwseg.inference.backends.base import Backend
from dgwseg.inference.exposure import apply_gain
from dgwseg.inference.image_statistics import compute_geometric_mean, select_contrasting_crops
from dgwseg.inference.sliding_window import pad_to_stride

MAX_OCTAVE = 5
MIN_LEVEL_SIZE = 48
"""The pyramid ends where the image's shorter side would have fewer pixels than this."""
NOMINAL_SIZE_WEIGHT = 3
TRIMMED_FRACTION = 0.35
"""The fraction of the weight at each end of the distribution that the typical diameter ignores. A grainy background or
the facets of large grits can add a second mode, which would shift a mean."""
WINDOW_SIZE = 256
MAX_WINDOW_COUNT = 4
"""A level of the pyramid with more pixels than so many windows is sampled by so many."""


@dataclass(frozen=True, kw_only=True, eq=False)
class SizeDistribution:
    diameters: NDArray[np.float64]
    area_fractions: NDArray[np.float64]
    """The fraction of the image that is covered by grits of each diameter."""
    typical_diameter: float
    """The diameter that decides the scale: that of this image, or of its whole wheel. NaN if there are no grits."""

    def get_fraction_above(self, diameter: float) -> float:
        """Return the fraction of the image that is covered by grits wider than `diameter`."""
        return float(self.area_fractions[self.diameters > diameter].sum())


def estimate_sizes(backend: Backend, pixels: RGBImage, gain: float) -> SizeDistribution:
    """Return the distribution of the diameters, in the image's pixels, of the grits that the network finds.

    Each octave of an image pyramid contributes the grits that are about REFERENCE_DIAMETER wide there, with triangular
    weights that sum to 1. An enlarged image therefore gives the same distribution, shifted by its magnification.
    A pixel also counts by the square of its probability, since false detections are less certain.
    """
    last_octave = int(np.clip(math.log2(min(pixels.shape[:2]) / MIN_LEVEL_SIZE), 0, MAX_OCTAVE))
    bin_edges = np.arange(0, 6 + MAX_OCTAVE + 2.01, 1 / 8)
    area_fractions = np.zeros(len(bin_edges) - 1)
    level = pixels
    for octave in range(last_octave + 1):
        level = resize(level, (len(pixels) >> octave, pixels.shape[1] >> octave))
        logits, log_diameters = _predict_diameters(backend, _sample_windows(level), gain)
        is_grit = logits > 0
        grit_diameters = log_diameters[is_grit]
        weights = np.interp(grit_diameters, [-1, 0, 1], [octave == 0, 1, octave == last_octave])
        weights /= (1 + np.exp(-logits[is_grit])) ** 2
        grit_diameters += math.log2(REFERENCE_DIAMETER) + octave
        area_fractions += np.histogram(grit_diameters, bin_edges, weights=weights)[0] / is_grit.size
    diameters = np.exp2(bin_edges[:-1] + 1 / 16)
    typical_diameter = _average_diameters(diameters, area_fractions)
    return SizeDistribution(diameters=diameters, area_fractions=area_fractions, typical_diameter=typical_diameter)


def pool_typical_diameter(images: Sequence[tuple[SizeDistribution, float]], nominal_diameter_um: float | None) -> float:
    """Return the typical diameter in µm of the grits in `images`, each given with its pixel size in µm.

    Grits near `nominal_diameter_um` weigh more. If there are none, as on a wheel of a wrong grade, it has no effect.
    """
    distinct_images = {
        (sizes.area_fractions.tobytes(), pixel_size): (sizes, pixel_size) for sizes, pixel_size in images
    }
    diameters = np.concatenate([sizes.diameters * pixel_size for sizes, pixel_size in distinct_images.values()])
    area_fractions = np.concatenate([sizes.area_fractions for sizes, _ in distinct_images.values()])
    if nominal_diameter_um:
        area_fractions[np.abs(np.log2(diameters / nominal_diameter_um)) < 1] *= NOMINAL_SIZE_WEIGHT
    return _average_diameters(diameters, area_fractions)


def _average_diameters(diameters: NDArray[np.float64], area_fractions: NDArray[np.float64]) -> float:
    """Return a trimmed geometric mean, weighted by diameter as in `compute_typical_diameter`."""
    order = np.argsort(diameters)
    cumulative_weights = np.cumsum([0, *(area_fractions / diameters)[order]])
    limits = cumulative_weights[-1] * np.array([TRIMMED_FRACTION, 1 - TRIMMED_FRACTION])
    return compute_geometric_mean(diameters[order], weights=np.diff(cumulative_weights.clip(*limits)))


def _predict_diameters(
    backend: Backend, windows: Sequence[RGBImage], gain: float
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return the grit logits and the `log_diameter` output at every second pixel of equally large `windows`."""
    height, width = windows[0].shape[:2]
    logits, log_diameters = backend.predict_diameters(
        np.stack([pad_to_stride(apply_gain(window, gain)) for window in windows])
    )
    return logits[:, 0, :height:2, :width:2], log_diameters[:, 0, : (height + 1) // 2, : (width + 1) // 2]


def _sample_windows(pixels: RGBImage) -> list[RGBImage]:
    """Return the whole image if it is small, or else the windows of a 3×3 grid that have the most contrast."""
    if pixels[..., 0].size <= MAX_WINDOW_COUNT * WINDOW_SIZE**2:
        return [pixels]
    return select_contrasting_crops(pixels, WINDOW_SIZE, MAX_WINDOW_COUNT)
