"""Height maps of solids with known protrusions on a tilted cylinder, independent of the simulator."""

from dataclasses import dataclass

import numpy as np

from dgwseg.topography.height_map import HeightMap

PROFILES = {
    "dome": lambda u, v: np.sqrt(np.maximum(1 - u**2 - v**2, 0)),
    "cone": lambda u, v: 1 - np.hypot(u, v),
    "pyramid": lambda u, v: 1 - np.maximum(np.abs(u), np.abs(v)) * 1.2,
    "flat": lambda u, v: np.minimum(2.5 * (1 - np.hypot(u, v)), 1),
    "pillar": lambda u, v: (np.hypot(u, v) < 1) * 1.0,
}
"""The height of each solid, from 0 to 1, at coordinates in units of its radius."""


@dataclass(frozen=True)
class KnownSurface:
    height_map: HeightMap
    labels: np.ndarray
    protrusions_um: np.ndarray
    """Of the labels 1, 2, ..., at the exact apex, which lies between the pixels."""


def build_known_surface(
    profile="dome",
    *,
    shape=(360, 480),
    diameter_px=30,
    pixel_size_um=2.0,
    radius_um=10_000.0,
    noise_um=0.2,
    waviness_um=0.0,
    missing_fraction=0.03,
    spike_fraction=0.02,
    spike_width_px=1,
    seed=0,
):
    """Return solids that protrude by 10 to 40 µm, at random positions in the cells of a grid.

    Spikes cover `spike_fraction` of the grits, and are 5 to 100 µm high.
    """
    rng = np.random.default_rng(seed)
    relief = np.zeros(shape, np.float32)
    labels = np.zeros(shape, np.int32)
    cell = round(1.8 * diameter_px)
    protrusions_um = []
    for top in range(0, shape[0] - cell + 1, cell):
        for left in range(0, shape[1] - cell + 1, cell):
            radius = diameter_px / 2 * rng.uniform(0.85, 1.15)
            center = cell / 2 + rng.uniform(-0.15, 0.15, 2) * diameter_px
            y, x = (np.indices((cell, cell)) - center[:, None, None]) / radius
            angle = rng.uniform(0, np.pi)
            heights = PROFILES[profile](x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle))
            protrusions_um.append(rng.uniform(10, 40))
            relief[top : top + cell, left : left + cell] = protrusions_um[-1] * heights.clip(min=0)
            labels[top : top + cell, left : left + cell] = (heights > 0) * len(protrusions_um)

    y, x = (
        pixel_size_um * (np.arange(length, dtype=np.float32) - length / 2).reshape(axis_shape)
        for length, axis_shape in zip(shape, ((-1, 1), (1, -1)), strict=True)
    )
    axis_distance = 0.94 * x + 0.342 * y
    depth = np.sqrt(radius_um**2 - axis_distance.astype(float) ** 2)
    slope = axis_distance / depth
    wavelength_um = 12 * diameter_px * pixel_size_um
    relief += waviness_um * np.sin(2 * np.pi * x / wavelength_um) * np.sin(2 * np.pi * y / wavelength_um)
    # A length along the surface's normal is longer along the instrument's axis.
    relief *= np.sqrt(1 + (0.05 - 0.94 * slope) ** 2 + (-0.03 - 0.342 * slope) ** 2)
    values = (depth - radius_um + 0.05 * x - 0.03 * y + 500 + relief).astype(np.float32)
    values += noise_um * rng.standard_normal(shape, np.float32)
    coarse_shape = [length // spike_width_px + 1 for length in shape]
    spikes = (rng.random(coarse_shape, np.float32) < spike_fraction) * (5 + 95 * rng.random(coarse_shape, np.float32))
    values += spikes.repeat(spike_width_px, 0).repeat(spike_width_px, 1)[: shape[0], : shape[1]] * (labels > 0)
    values[rng.random(shape, np.float32) < missing_fraction] = np.nan
    height_map = HeightMap(values_um=values, pixel_width_um=pixel_size_um, pixel_height_um=pixel_size_um)
    return KnownSurface(height_map, labels, np.array(protrusions_um))
