"""The reviewed frames of one wheel, and the estimates that they give without the rest of the lot.

A grit counts in a frame by the fraction of its area that lies inside, so every grit counts once over all frames.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dgwseg.annotations.label_image import LabelImage
from dgwseg.metrology.array_types import FloatArray
from dgwseg.metrology.difference_estimator import DirectEstimate, RatioSums, SampleDesign, estimate_ratio
from dgwseg.metrology.grit_pool import GritPool, WeightedProperty
from dgwseg.metrology.image_measurement import ImageMeasurement, MeasurementSource
from dgwseg.metrology.region_properties import RegionProperties

type CropMeasurer = Callable[[LabelImage, int, int], object]
"""Returns further measurements, such as heights, of the grits in a crop of an image at (left, top)."""

QUANTILE_SLOPE_STD_COUNT = 2.7
"""The quantile function is linearized over this many standard errors, which is about the extent of an interval."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassTotals:
    """The number of objects of each class and their area in pixels, including the objects that are no grit."""

    counts: Mapping[str, float] = field(default_factory=dict)
    areas: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, kw_only=True)
class FrameGrits:
    """The grits that touch a frame, according to the reviewer or to the model. Each is measured whole."""

    source: MeasurementSource
    grits: RegionProperties
    edge_weights: FloatArray
    area_fractions: FloatArray
    """The fraction of each grit's area that is in the frame."""
    classes: ClassTotals = ClassTotals()
    attachment: object = None
    """The result of a `CropMeasurer` for these grits."""

    def get_attachment[T](self, attachment_type: type[T]) -> T | None:
        return self.attachment if isinstance(self.attachment, attachment_type) else None


@dataclass(frozen=True, eq=False, kw_only=True)
class FrameComparison:
    """The reviewer's and the model's grits in one frame."""

    truth: FrameGrits
    model: FrameGrits
    pixel_count: int
    """The frame's specimen area in the image."""
    surface_area_px: float
    """The area of the tool that the frame shows. It exceeds `pixel_count` on a curved surface."""
    matched_count: float
    """The number of grits on which both agree, with an IoU above 0.5."""


def compute_agreement(frames: Sequence[FrameComparison]) -> float:
    """Return the model's object F1 in `frames`, or 1 if they hold neither a true nor a predicted grit."""
    grit_count = sum(frame.truth.area_fractions.sum() + frame.model.area_fractions.sum() for frame in frames)
    return float(2 * sum(frame.matched_count for frame in frames) / grit_count) if grit_count else 1.0


@dataclass(frozen=True, eq=False, kw_only=True)
class AuditedImage:
    measurement: ImageMeasurement
    pixel_count: int
    frame_count: int
    """The number of frames that tile the image's specimen."""
    reviewed_frames: Sequence[FrameComparison]
    classes: ClassTotals = ClassTotals()
    """According to the model."""


class WheelSample:
    """The images of a wheel, which have one unit of length and at least one reviewed frame."""

    def __init__(self, images: Sequence[AuditedImage]) -> None:
        self.frames = [frame for image in images for frame in image.reviewed_frames]
        surface_areas = [frame.surface_area_px for frame in self.frames]
        self.true_pool = GritPool([frame.truth for frame in self.frames], surface_areas)
        model_frame_pool = GritPool([frame.model for frame in self.frames], surface_areas)
        measurements = [image.measurement for image in images]
        model_pool = GritPool(measurements, [image.block_specimen_areas.sum() for image in measurements])
        self._pools: tuple[GritPool, ...] = (self.true_pool, model_frame_pool, model_pool)
        self._grit_fractions = (
            np.concatenate([frame.truth.area_fractions for frame in self.frames]),
            np.concatenate([frame.model.area_fractions for frame in self.frames]),
            np.ones(model_pool.grit_count),
        )
        self._class_totals = (
            [frame.truth.classes for frame in self.frames],
            [frame.model.classes for frame in self.frames],
            [image.classes for image in images],
        )
        frame_areas = np.array([frame.pixel_count for frame in self.frames]) * self.true_pool.pixel_sizes**2
        image_areas = np.array([image.pixel_count for image in images]) * model_pool.pixel_sizes**2
        self._projected_areas = (frame_areas, frame_areas, image_areas)
        reviewed_counts = np.array([len(image.reviewed_frames) for image in images])
        self._design = SampleDesign(
            image_indices=np.repeat(np.arange(len(images)), reviewed_counts),
            sampled_fraction=len(self.frames) / sum(image.frame_count for image in images),
            image_weights=image_areas / image_areas.sum(),
            agreement=compute_agreement(self.frames),
        )

    def estimate_density(self) -> DirectEstimate | None:
        """Return the number of grits per µm², or per pixel."""
        counts = self._sum_grit_values([pool.edge_weights for pool in self._pools])
        return self._estimate_ratio(counts, [pool.specimen_areas for pool in self._pools], grit_error=1)

    def estimate_area_fraction(self) -> DirectEstimate | None:
        areas = [pool.grit_areas for pool in self._pools]
        mean_area = next((float(values.mean()) for values in areas if len(values)), math.nan)
        return self._estimate_ratio(self._sum_grit_values(areas), self._projected_areas, mean_area)

    def estimate_mean(self, get_property: WeightedProperty) -> DirectEstimate | None:
        """Return the weighted mean of a property of the grits."""
        if not self.true_pool.interior_count:
            return None
        return self._estimate_mean([get_property(pool, self.true_pool) for pool in self._pools])

    def estimate_quantile(self, get_property: WeightedProperty, probability: float) -> DirectEstimate | None:
        """Return a quantile of the corrected distribution. Its variance is that of Woodruff's interval."""
        if not self.true_pool.interior_count:
            return None
        properties = [get_property(pool, self.true_pool) for pool in self._pools]
        if not properties[0][1].any():
            return None

        def estimate_fraction_below(threshold: float) -> DirectEstimate | None:
            return self._estimate_mean([((values <= threshold) * 1.0, weights) for values, weights in properties])

        pilot_quantile = self._build_quantile_function(properties, model_weight=1)(probability)
        if not (pilot := estimate_fraction_below(pilot_quantile)):
            return None
        compute_quantile = self._build_quantile_function(properties, pilot.model_weight)
        quantile = compute_quantile(probability)
        fraction = estimate_fraction_below(quantile) or pilot
        step = QUANTILE_SLOPE_STD_COUNT * math.sqrt(fraction.variance)
        upper_margin = compute_quantile(probability + step) - quantile
        margin = (compute_quantile(probability + step) - compute_quantile(probability - step)) / 2
        return replace(
            fraction,
            value=quantile,
            model_weight=pilot.model_weight,
            model_value=_build_quantile_function(*properties[-1])(probability),
            variance=(margin / QUANTILE_SLOPE_STD_COUNT) ** 2,
            upper_margin_factor=upper_margin / margin if margin else 1,
        )

    def estimate_distribution(self, get_property: WeightedProperty, point_count: int) -> FloatArray | None:
        """Return the corrected quantiles at the midpoints of `point_count` equal steps of probability."""
        if not (median := self.estimate_quantile(get_property, 0.5)):
            return None
        properties = [get_property(pool, self.true_pool) for pool in self._pools]
        compute_quantile = self._build_quantile_function(properties, median.model_weight)
        return np.array([compute_quantile((index + 0.5) / point_count) for index in range(point_count)])

    def estimate_class_fraction(self, class_name: str) -> DirectEstimate | None:
        """Return the fraction of the classified objects that have the class `class_name`."""
        counts = [np.array([part.counts.get(class_name, 0.0) for part in parts]) for parts in self._class_totals]
        totals = [np.array([float(sum(part.counts.values())) for part in parts]) for parts in self._class_totals]
        return self._estimate_ratio(counts, totals, grit_error=1)

    def estimate_class_area_fraction(self, class_name: str) -> DirectEstimate | None:
        """Return the fraction of the specimen's area that objects of the class `class_name` cover."""
        true_totals = self._class_totals[0]
        if not (object_count := sum(sum(part.counts.values()) for part in true_totals)):
            return None
        areas = [
            np.array([part.areas.get(class_name, 0.0) for part in parts]) * pool.pixel_sizes**2
            for parts, pool in zip(self._class_totals, self._pools, strict=True)
        ]
        total_area = np.array([sum(part.areas.values()) for part in true_totals]) @ self.true_pool.pixel_sizes**2
        return self._estimate_ratio(areas, self._projected_areas, total_area / object_count)

    def _sum_grit_values(self, values_by_pool: Sequence[FloatArray]) -> list[FloatArray]:
        """Return the sums over each frame's true grits, over each frame's predicted grits, and over each image's."""
        return [
            pool.sum_per_image(values * fractions)
            for pool, values, fractions in zip(self._pools, values_by_pool, self._grit_fractions, strict=True)
        ]

    def _estimate_mean(self, properties: Sequence[tuple[FloatArray, FloatArray]]) -> DirectEstimate | None:
        numerators = self._sum_grit_values([values * weights for values, weights in properties])
        denominators = self._sum_grit_values([weights for _, weights in properties])
        true_values, true_weights = properties[0]
        if not true_weights.any():
            return None
        # The predicted grits are included, since all true ones may lie on one side of a threshold.
        values, weights = np.hstack([properties[0], properties[-1]])
        deviation = np.average(np.abs(values - np.average(true_values, weights=true_weights)), weights=weights)
        return self._estimate_ratio(numerators, denominators, float(deviation * true_weights[true_weights > 0].mean()))

    def _estimate_ratio(
        self, numerators: Sequence[FloatArray], denominators: Sequence[FloatArray], grit_error: float
    ) -> DirectEstimate | None:
        true_frames, model_frames, model_images = (
            RatioSums(numerators=numerator, denominators=denominator)
            for numerator, denominator in zip(numerators, denominators, strict=True)
        )
        return estimate_ratio(true_frames, model_frames, model_images, self._design, grit_error)

    def _build_quantile_function(
        self, properties: Sequence[tuple[FloatArray, FloatArray]], model_weight: float
    ) -> Callable[[float], float]:
        """Return the inverse of the corrected distribution function, in which the model's frames have negative mass."""
        masses = [weights * fractions for (_, weights), fractions in zip(properties, self._grit_fractions, strict=True)]
        factors = (1, -model_weight, model_weight) if masses[1].any() else (1,)
        return _build_quantile_function(
            np.concatenate([values for values, _ in properties[: len(factors)]]),
            np.concatenate([factor * mass / mass.sum() for factor, mass in zip(factors, masses, strict=False)]),
        )


def _build_quantile_function(values: FloatArray, masses: FloatArray) -> Callable[[float], float]:
    """Return the quantile function of signed `masses`. Sorting the cumulative sums makes it monotonic."""
    support, indices = np.unique(values[masses != 0], return_inverse=True)
    if not len(support):
        return lambda probability: math.nan
    net_masses = np.bincount(indices, masses[masses != 0]) / masses.sum()
    probabilities = np.sort(np.cumsum(net_masses) - net_masses / 2)
    return lambda probability: float(np.interp(probability, probabilities, support))
