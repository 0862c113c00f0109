"""The grits of several images or frames as one set of arrays, in one unit of length."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from dgwseg.metrology.array_types import FloatArray
from dgwseg.metrology.image_measurement import MeasurementSource
from dgwseg.metrology.region_properties import RegionProperties


class MeasuredGrits(Protocol):
    """The grits of an image or of a part of it."""

    @property
    def source(self) -> MeasurementSource: ...
    @property
    def grits(self) -> RegionProperties: ...
    @property
    def edge_weights(self) -> FloatArray: ...


class GritPool[Part: MeasuredGrits]:
    """Lengths are in µm if all parts are calibrated, and in pixels if none is."""

    def __init__(self, images: Sequence[Part], specimen_areas_px: Sequence[float]) -> None:
        self.images = images
        self.pixel_sizes = np.array([image.source.pixel_size_um or 1.0 for image in images])
        self.edge_weights = np.concatenate([image.edge_weights for image in images])
        self.grit_count = len(self.edge_weights)
        self.interior_count = int(np.count_nonzero(self.edge_weights))
        self.specimen_areas = np.array(specimen_areas_px) * self.pixel_sizes**2

    @property
    def is_calibrated(self) -> bool:
        return self.images[0].source.pixel_size_um is not None

    @property
    def diameters(self) -> FloatArray:
        """The equivalent diameter of every grit, in the pool's unit."""
        return self.collect_property("equivalent_diameter")

    @property
    def grit_areas(self) -> FloatArray:
        """The area of every grit, in the square of the pool's unit."""
        return self.collect_property("area", dimension=2)

    def collect_property(self, name: str, dimension: int = 1) -> FloatArray:
        """Return the attribute `name` of RegionProperties for every grit, converted to the pool's unit.

        `dimension` is 1 for a length, 2 for an area, and 0 for a ratio or to keep the values in pixels.
        """
        pairs = zip(self.images, self.pixel_sizes, strict=True)
        return np.concatenate([getattr(image.grits, name) * pixel_size**dimension for image, pixel_size in pairs])

    def repeat_per_grit(self, image_values: np.ndarray) -> np.ndarray:
        """Return, for every grit, the entry of `image_values` that belongs to its image."""
        return np.repeat(image_values, [len(image.grits) for image in self.images])

    def sum_per_image(self, grit_values: FloatArray) -> FloatArray:
        """Return the sum of `grit_values` over the grits of each image."""
        image_count = len(self.images)
        return np.bincount(self.repeat_per_grit(np.arange(image_count)), grit_values, image_count).astype(float)


type WeightedProperty = Callable[[GritPool, GritPool], tuple[FloatArray, FloatArray]]
"""Returns a value and a weight for each grit of the first pool. Any threshold in it is derived from the second."""


def get_diameters_by_number(pool: GritPool, reference: GritPool) -> tuple[FloatArray, FloatArray]:
    return pool.diameters, pool.edge_weights


def get_diameters_by_volume(pool: GritPool, reference: GritPool) -> tuple[FloatArray, FloatArray]:
    diameters = pool.diameters
    return diameters, pool.edge_weights * diameters**3
