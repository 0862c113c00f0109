"""Height maps of a simulated surface, with the form and the artefacts that an optical profiler records."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from dgwseg.annotations.label_image import LabelImage
from dgwseg.synth.scene import Field
from dgwseg.synth.textures import generate_noise
from dgwseg.topography.height_map import HeightMap

RADIUS_RANGE = (3.0, 40.0)
"""Of the wheel's rim, in widths of the field."""
MAX_TILT = 0.05
"""The largest slope of the specimen along each axis."""
NOISE_UM = 0.15
BOND_ROUGHNESS_UM = 0.5
MISSING_FRACTION = 0.03
SPIKE_FRACTION = 0.02
"""The fraction of the grits' pixels that are spikes."""
SPIKE_RANGE_UM = (10.0, 100.0)


def simulate_height_map(relief_um: Field, labels: LabelImage, pixel_size_um: float, rng: Generator) -> HeightMap:
    """Return a scan of the square surface `relief_um`, whose bond is at 0, on a tilted cylinder.

    The bond is rough, the transparent grits have spikes in both directions, and points are missing at random.
    """
    size = len(labels)
    form_um = _generate_form(size, rng) * pixel_size_um
    slope = np.hypot(*np.gradient(form_um, pixel_size_um))
    roughness_um = BOND_ROUGHNESS_UM * generate_noise(size, 3, rng) * (labels <= 0)
    # The relief is normal to the wheel's surface, and the instrument measures along its own axis.
    values_um = form_um + (relief_um + roughness_um) * np.hypot(1, slope) + rng.normal(0, NOISE_UM, labels.shape)
    is_spike = (labels > 0) & (rng.random(labels.shape) < SPIKE_FRACTION)
    spike_count = np.count_nonzero(is_spike)
    values_um[is_spike] += rng.uniform(*SPIKE_RANGE_UM, spike_count) * rng.choice([-1, 1], spike_count)
    values_um[rng.random(labels.shape) < MISSING_FRACTION] = np.nan
    return HeightMap(
        values_um=values_um.astype(np.float32),
        pixel_width_um=pixel_size_um,
        pixel_height_um=pixel_size_um,
        simulated=True,
    )


def compute_true_protrusions(relief_um: Field, labels: LabelImage) -> list[float]:
    """Return the height of the highest visible point of the grits 1, 2, ... over the bond, in µm."""
    tops_um = ndimage.maximum(relief_um, labels, np.arange(1, labels.max() + 1))
    return np.round(np.asarray(tops_um, float), 3).tolist()


def _generate_form(size: int, rng: Generator) -> Field:
    """Return the height in pixels of a tilted cylinder whose axis has a random direction."""
    y, x = np.indices((size, size)) - size / 2
    angle = rng.uniform(0, np.pi)
    radius = size * np.exp(rng.uniform(*np.log(RADIUS_RANGE)))
    axis_distance = x * np.cos(angle) + y * np.sin(angle)
    x_tilt, y_tilt = rng.uniform(-MAX_TILT, MAX_TILT, 2)
    return np.sqrt(radius**2 - axis_distance**2) - radius + x_tilt * x + y_tilt * y + rng.uniform(0, size / 4)
