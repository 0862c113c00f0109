"""One image of a spot at one stage, with its grits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.class_counts import ClassCounts, count_classes
from dgwseg.annotations.class_map import ClassMap
from dgwseg.annotations.label_image import LabelImage
from dgwseg.imaging.arrays import RGBImage
from dgwseg.metrology.image_measurement import MeasurementSource
from dgwseg.metrology.region_properties import RegionProperties, measure_regions
from dgwseg.topography.image_topography import ImageTopography


@dataclass(frozen=True, eq=False, kw_only=True)
class Observation:
    spot: str
    stage: str
    source: MeasurementSource
    labels: LabelImage
    image: RGBImage | None
    """None if there is no photograph."""
    class_map: ClassMap | None = None
    topography: ImageTopography | None = None

    @cached_property
    def grits(self) -> RegionProperties:
        return measure_regions(self.labels)

    @cached_property
    def specimen_area(self) -> int:
        """In pixels."""
        return int(np.count_nonzero(self.labels >= 0))

    @property
    def typical_diameter(self) -> float | None:
        """The median equivalent diameter in pixels, or None if there are no grits."""
        return float(np.median(self.grits.equivalent_diameter)) if len(self.grits) else None

    @cached_property
    def class_counts(self) -> ClassCounts | None:
        return count_classes(self.labels, self.class_map) if self.class_map else None

    @property
    def class_names(self) -> NDArray[np.str_]:
        """The class of each of `grits`, or an empty string."""
        if not self.class_counts:
            return np.full(len(self.grits), "")
        return np.array(self.class_counts.grit_class_names, str)[self.grits.label - 1]

    @property
    def wear_flats(self) -> NDArray[np.bool_] | None:
        return self.class_map.wear_flats if self.class_map else None

    @property
    def protrusions_um(self) -> NDArray[np.float64]:
        """The protrusion of each of `grits`, or NaN."""
        if not self.topography:
            return np.full(len(self.grits), np.nan)
        return self.topography.protrusion_um[self.grits.label]
