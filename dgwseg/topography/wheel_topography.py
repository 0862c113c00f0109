"""The protrusion, cutting edges and chip space of a wheel, pooled over its height maps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dgwseg.metrology.array_types import FloatArray
from dgwseg.metrology.audit_sample import FrameGrits
from dgwseg.metrology.estimate import Estimate
from dgwseg.metrology.grit_pool import GritPool
from dgwseg.metrology.image_measurement import ImageMeasurement
from dgwseg.metrology.image_pool import DENSITY_UNIT_AREA, ImagePool
from dgwseg.metrology.wheel_audit import WheelAudit
from dgwseg.topography.image_topography import ImageTopography
from dgwseg.topography.protrusion import GritHeights

PERCENTILES = (10, 50, 90)
RELATIVE_PROTRUSION = "relative_protrusion"


def compute_relative_protrusions(part: ImageMeasurement | FrameGrits, heights: GritHeights) -> FloatArray:
    """Return each grit's protrusion over its equivalent diameter, in the order of `part.grits`."""
    diameters_um = part.grits.equivalent_diameter * (part.source.pixel_size_um or math.nan)
    return heights.protrusion_um[part.grits.label] / diameters_um


@dataclass(frozen=True)
class HeightProperty:
    """A `WeightedProperty`: the field `name` of `GritHeights`, or `RELATIVE_PROTRUSION`.

    A grit at an image's edge, or without heights, has the weight 0.
    """

    name: str

    def __call__(self, pool: GritPool, reference: GritPool | None = None) -> tuple[FloatArray, FloatArray]:
        values = np.concatenate([self._get_values(part) for part in pool.images])
        return np.nan_to_num(values), np.where(np.isnan(values), 0, pool.edge_weights)

    def _get_values(self, part: ImageMeasurement | FrameGrits) -> FloatArray:
        if (heights := part.get_attachment(GritHeights)) is None:
            return np.full(len(part.grits), np.nan)
        if self.name == RELATIVE_PROTRUSION:
            return compute_relative_protrusions(part, heights)
        return getattr(heights, self.name)[part.grits.label]


PROTRUSION = HeightProperty("protrusion_um")
TOP_HEIGHT = HeightProperty("top_um")


class WheelTopography:
    """The images of one wheel that have an `ImageTopography` attachment.

    Depths are measured from the outermost tip of all maps, each of which is levelled on its own bond. With `audit`,
    the statistics of the grits are corrected by the heights of the reviewer's outlines.
    """

    def __init__(self, images: Sequence[ImageMeasurement], audit: WheelAudit | None = None) -> None:
        self.pool = ImagePool(images)
        self.topographies = [topography for image in images if (topography := image.get_attachment(ImageTopography))]
        self._audit = audit
        self.measured_count = int(np.count_nonzero(PROTRUSION(self.pool)[1]))
        """The number of interior grits that have heights."""

    def estimate_mean_protrusion(self) -> Estimate:
        return self._estimate_mean(PROTRUSION)

    def estimate_protrusion_percentiles(self) -> dict[int, Estimate]:
        probabilities = [percentile / 100 for percentile in PERCENTILES]
        estimates = self.pool.estimate_quantiles(*PROTRUSION(self.pool), probabilities)
        if self._audit:
            pairs = zip(estimates, probabilities, strict=True)
            estimates = [self._audit.correct_quantile(estimate, PROTRUSION, level) for estimate, level in pairs]
        return dict(zip(PERCENTILES, estimates, strict=True))

    def estimate_relative_protrusion(self) -> Estimate:
        """Return the mean over the grits of the protrusion over the equivalent diameter."""
        return self._estimate_mean(HeightProperty(RELATIVE_PROTRUSION))

    def estimate_mean_grit_height(self) -> Estimate:
        """Return the mean over the grits of each one's mean height over the bond."""
        return self._estimate_mean(HeightProperty("mean_height_um"))

    def _estimate_mean(self, get_property: HeightProperty) -> Estimate:
        estimate = self.pool.estimate_mean(*get_property(self.pool))
        return self._audit.correct_mean(estimate, get_property) if self._audit and estimate.is_known else estimate

    def estimate_distribution(self, get_property: HeightProperty) -> tuple[FloatArray, FloatArray]:
        """Return values and their fractions of the grits, which sum to 1. Both are empty without a measured grit."""
        if self._audit and (corrected := self._audit.estimate_distribution(get_property)) is not None:
            return corrected, np.full(len(corrected), 1 / len(corrected))
        values, weights = get_property(self.pool)
        return values[weights > 0], weights[weights > 0] / weights.sum()

    @cached_property
    def protrusion_deviation_um(self) -> float:
        """The standard deviation of the protrusions."""
        protrusions_um, fractions = self.estimate_distribution(PROTRUSION)
        return math.sqrt(np.cov(protrusions_um, aweights=fractions)) if len(fractions) > 1 else math.nan

    @cached_property
    def grit_density(self) -> float:
        """The number of grits per mm², or per megapixel if uncalibrated."""
        density = self.pool.estimate_density()
        return DENSITY_UNIT_AREA * (self._audit.correct_density(density) if self._audit else density).value

    @cached_property
    def outermost_top_um(self) -> float:
        """The height of the outermost tip over the form."""
        tops_um, weights = TOP_HEIGHT(self.pool)
        return float(tops_um[weights > 0].max()) if self.measured_count else math.nan

    @cached_property
    def bond_roughness_um(self) -> float:
        variances = [topography.bond_roughness_um**2 for topography in self.topographies]
        return math.sqrt(np.average(variances, weights=self.pool.specimen_areas))

    def compute_cutting_edge_densities(self, depths_um: FloatArray) -> FloatArray:
        """Return the number of tips within each depth of the outermost, per mm², or per megapixel if uncalibrated.

        Grits without heights are taken to be distributed as the others are.
        """
        tops_um, fractions = self.estimate_distribution(TOP_HEIGHT)
        order = np.argsort(-tops_um)
        tip_counts = np.searchsorted(self.outermost_top_um - tops_um[order], depths_um, side="right")
        return self.grit_density * np.append(0, np.cumsum(fractions[order]))[tip_counts]

    def compute_chip_spaces(self, depths_um: FloatArray) -> FloatArray:
        """Return the void volume per area, in µm³/µm², between the surface and the level at each depth."""
        levels_um = self.outermost_top_um - depths_um[:, None]
        voids = [np.maximum(levels_um - item.relief_quantiles_um, 0).mean(axis=1) for item in self.topographies]
        return np.average(voids, axis=0, weights=self.pool.specimen_areas)

    @property
    def chip_space_um(self) -> float:
        """The void volume per area below the outermost tip."""
        return float(self.compute_chip_spaces(np.zeros(1))[0])
