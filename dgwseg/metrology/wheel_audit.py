"""An audit's corrections to the figures of the wheels of a lot."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.special import stdtrit

from dgwseg.metrology.array_types import FloatArray
from dgwseg.metrology.audit_intervals import MIN_FRAME_COUNT, AuditProgress
from dgwseg.metrology.audit_sample import AuditedImage, WheelSample, compute_agreement
from dgwseg.metrology.difference_estimator import DirectEstimate
from dgwseg.metrology.estimate import Estimate
from dgwseg.metrology.grit_pool import WeightedProperty
from dgwseg.metrology.image_measurement import ImageMeasurement
from dgwseg.metrology.lot_pooling import MIN_WHEELS_FOR_PREDICTION, pool_estimate

DISTRIBUTION_POINT_COUNT = 200
MIN_GAP_DISTANCE_RATIO = 2.5
"""A gap is this many times further from any grit than the root mean square of a random point among random grits."""

type SampleEstimator = Callable[..., DirectEstimate | None]
"""A method of `WheelSample`."""


@dataclass(frozen=True, kw_only=True)
class AuditRecord:
    """The facts that make an audit traceable."""

    id: str = ""
    """A checksum of the model, the images, the frames and their reviews."""
    seed: int = 0
    progress: AuditProgress
    reviewers: tuple[str, ...] = ()
    date: str = ""
    """Of the last review, in ISO 8601."""
    label_file_frame_count: int = 0
    """The number of frames whose review came from label files, in which no error can be planted."""
    planted_count: int = 0
    caught_count: int = 0

    @property
    def catch_rate(self) -> float:
        """The fraction of the planted errors that the reviewer corrected, or 1 if there were none."""
        return self.caught_count / self.planted_count if self.planted_count else 1

    def explain_rejection(self) -> str | None:
        """Return a sentence that says why the audit corrects no figure, or None if it is usable."""
        if not self.progress.is_sufficient:
            reviewed_count = self.progress.reviewed_count
            return f"The audit has {reviewed_count} of the {MIN_FRAME_COUNT} reviewed frames that are needed."
        if self.catch_rate <= 0.5:
            return (
                f"The audit's reviewer caught {self.caught_count} of {self.planted_count} planted errors, "
                "but more than half are needed."
            )
        return None


class LotAudit:
    """The reviewed frames of all wheels. It is attached to each of their `ImageMeasurement`s."""

    def __init__(self, images: Sequence[AuditedImage], record: AuditRecord) -> None:
        self.record = record
        self.frames = [frame for image in images for frame in image.reviewed_frames]
        self.images_by_wheel: dict[str, list[AuditedImage]] = defaultdict(list)
        for image in images:
            self.images_by_wheel[image.measurement.source.wheel].append(image)
        self.samples: dict[str, WheelSample] = {}
        for wheel, wheel_images in self.images_by_wheel.items():
            pooled_images = [image for image in wheel_images if image.measurement.source.pixel_size_um] or wheel_images
            if sum(len(image.reviewed_frames) for image in pooled_images) >= 2:
                self.samples[wheel] = WheelSample(pooled_images)
        self._estimates: dict[Hashable, dict[str, DirectEstimate]] = {}

    def get_direct_estimates(self, estimator: SampleEstimator, *arguments: Hashable) -> dict[str, DirectEstimate]:
        """Return the result of `estimator` for each wheel whose frames define it."""
        key = (estimator, *arguments)
        if key not in self._estimates:
            estimates = {wheel: estimator(sample, *arguments) for wheel, sample in self.samples.items()}
            self._estimates[key] = {wheel: estimate for wheel, estimate in estimates.items() if estimate}
        return self._estimates[key]


@dataclass(frozen=True, eq=False, kw_only=True)
class WheelAudit:
    """Corrects the estimates of one wheel. Each method takes the model's estimate with its sampling interval."""

    lot: LotAudit
    wheel: str

    @classmethod
    def find(cls, images: Sequence[ImageMeasurement]) -> WheelAudit | None:
        """Return the audit of `images`, or None unless they are all images of an audited wheel."""
        lot = images[0].get_attachment(LotAudit)
        wheel = images[0].source.wheel
        return cls(lot=lot, wheel=wheel) if lot and len(lot.images_by_wheel[wheel]) == len(images) else None

    @property
    def sample(self) -> WheelSample | None:
        """None if the wheel has too few frames of its own."""
        return self.lot.samples.get(self.wheel)

    @property
    def agreement(self) -> float:
        """The model's object F1 in the frames: the lower of the lot's and of this wheel's."""
        frame_sets = [self.lot.frames, self.sample.frames] if self.sample else [self.lot.frames]
        return min(map(compute_agreement, frame_sets))

    @cached_property
    def has_missed_patch(self) -> bool:
        """Whether the reviewer has found a grit in a patch that is bare according to the model."""
        return any(map(_has_grit_in_gap, self.lot.images_by_wheel[self.wheel]))

    def explain_rejection(self) -> str | None:
        """Return a sentence that says why the audit corrects no figure of this wheel, or None if it is usable."""
        if reason := self.lot.record.explain_rejection():
            return reason
        if not self.sample and len(self.lot.samples) < MIN_WHEELS_FOR_PREDICTION:
            return "Too few of the audit's reviewed frames lie in this wheel's images."
        return None

    def correct_density(self, observed: Estimate) -> Estimate:
        return self._correct(observed, WheelSample.estimate_density)

    def correct_area_fraction(self, observed: Estimate) -> Estimate:
        return self._correct(observed, WheelSample.estimate_area_fraction).clip(0, 1)

    def correct_mean(self, observed: Estimate, get_property: WeightedProperty) -> Estimate:
        """Return the corrected mean of a non-negative property."""
        return self._correct(observed, WheelSample.estimate_mean, get_property)

    def correct_quantile(self, observed: Estimate, get_property: WeightedProperty, probability: float) -> Estimate:
        return self._correct(observed, WheelSample.estimate_quantile, get_property, probability)

    def correct_class_fraction(self, observed: Estimate, class_name: str) -> Estimate:
        """Return an unknown estimate if the reviews have no classes."""
        return self._correct(observed, WheelSample.estimate_class_fraction, class_name, is_relative=False).clip(0, 1)

    def correct_class_area_fraction(self, observed: Estimate, class_name: str) -> Estimate:
        """Return an unknown estimate if the reviews have no classes."""
        estimator = WheelSample.estimate_class_area_fraction
        return self._correct(observed, estimator, class_name, is_relative=False).clip(0, 1)

    def estimate_distribution(self, get_property: WeightedProperty) -> FloatArray | None:
        """Return equally likely values of the corrected distribution, or None if the wheel's frames hold no grit."""
        return self.sample.estimate_distribution(get_property, DISTRIBUTION_POINT_COUNT) if self.sample else None

    def _correct(
        self, observed: Estimate, estimator: SampleEstimator, *arguments: Hashable, is_relative: bool = True
    ) -> Estimate:
        """Return the corrected estimate, whose interval covers the audit's error and the images' sampling error."""
        estimates = self.lot.get_direct_estimates(estimator, *arguments)
        pooled = pool_estimate(self.wheel, observed.value, estimates, is_relative=is_relative)
        if pooled is None:
            return Estimate()
        record = self.lot.record
        audit_margin = record.progress.compute_critical_value(pooled.degrees_of_freedom) * math.sqrt(pooled.variance)
        own = estimates.get(self.wheel)
        upper_factor = own.upper_margin_factor if own else 1
        audit_margins = audit_margin * np.array([2 - upper_factor, upper_factor])
        # A reviewer who missed planted errors has made only a fraction of the corrections.
        missing_correction = np.nan_to_num(pooled.value - observed.value) * (1 / record.catch_rate - 1)
        audit_margins = audit_margins / record.catch_rate + np.maximum([-missing_correction, missing_correction], 0)

        # The images' sampling error has a part that the model sees, and a part that only the frames do.
        sampling_margins = np.nan_to_num([observed.value - observed.low, observed.high - observed.value])
        if own:
            residual_margin = _compute_residual_margin(own, pooled.degrees_of_freedom)
            sampling_margins = np.hypot(own.model_weight * sampling_margins, residual_margin)
            sampling_margins = np.minimum(sampling_margins, own.max_sampling_margin_ratio * math.sqrt(own.variance))
        lower_margin, upper_margin = np.hypot(sampling_margins, audit_margins).tolist()
        value = max(pooled.value, 0)
        corrected = Estimate(
            value, value - lower_margin, value + upper_margin, audit_margin=float(audit_margins.mean())
        )
        return corrected.clip(0, math.inf)


def _has_grit_in_gap(image: AuditedImage) -> bool:
    """Return whether a reviewed grit is further from every predicted one than scattered misses would be."""
    spacing = image.measurement.spacing
    if not (spacing and image.reviewed_frames):
        return False
    centroids = np.concatenate([frame.truth.grits.centroid for frame in image.reviewed_frames])
    distances = KDTree(image.measurement.grits.centroid, balanced_tree=False).query(centroids)[0]
    return bool((distances > MIN_GAP_DISTANCE_RATIO * np.sqrt(spacing.simulated[:, 1].mean())).any())


def _compute_residual_margin(estimate: DirectEstimate, degrees_of_freedom: float) -> float:
    """Return the margin for the variation of the wheel that the frames show and the model does not."""
    frame_margin = stdtrit(degrees_of_freedom, 0.975) * math.sqrt(estimate.variance * estimate.sampled_fraction)
    image_std = math.sqrt(estimate.variance * estimate.image_variance_ratio)
    return math.hypot(frame_margin, stdtrit(max(estimate.sampled_image_count - 1, 1), 0.975) * image_std)
