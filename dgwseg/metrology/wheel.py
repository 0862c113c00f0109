"""The quantities of a wheel, or of one image of it, as far as its surface and calibration allow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dgwseg.annotations.provenance import ModelRecord
from dgwseg.config.grades import CONCENTRATION_PER_VOLUME_FRACTION, find_grades_in_range
from dgwseg.config.measurement import MeasurementConfig
from dgwseg.metrology.area_bound import MIN_GRITS_FOR_SIZE, compute_max_area_fraction
from dgwseg.metrology.array_types import FloatArray
from dgwseg.metrology.estimate import Estimate
from dgwseg.metrology.grit_pool import get_diameters_by_number, get_diameters_by_volume
from dgwseg.metrology.image_measurement import ImageMeasurement
from dgwseg.metrology.image_pool import DENSITY_UNIT_AREA, ImagePool
from dgwseg.metrology.mixing import MixingResult, assess_mixing
from dgwseg.metrology.model_errors import ModelErrors, RelativeError, estimate_audited_errors, estimate_model_errors
from dgwseg.metrology.model_validation import explain_unknown_error
from dgwseg.metrology.sieve import SieveSize, estimate_sieve_size
from dgwseg.metrology.wheel_audit import WheelAudit

MIN_GRITS_FOR_VERDICT = 30
"""Minimum number of interior grits for a grade or a verdict."""
DIAMETER_PERCENTILES = (10, 50, 90)
MAX_OOD_IMAGE_FRACTION = 0.25
"""If a larger fraction of a wheel's images is out of distribution, the remaining images are not trusted either."""
MIN_AGREEMENT_FOR_SPACING = 0.7
"""Minimum object F1 in an audit's frames for spacing and mixing, which rest on the model's own grits."""


@dataclass(frozen=True, kw_only=True)
class UnmeasuredWheel:
    """A wheel that an image or a table row names, but that has no mask to measure."""

    name: str
    config: MeasurementConfig
    unlabelled_images: list[str]


@dataclass(frozen=True, eq=False, kw_only=True)
class WheelMeasurement:
    """The estimates for one wheel. Lengths are in µm if it is calibrated, and otherwise in pixels."""

    name: str
    config: MeasurementConfig
    pool: ImagePool
    uncalibrated_images: list[str]
    """Images that are not pooled because they have no pixel size while others do."""
    ood_images: tuple[ImageMeasurement, ...]
    """Images that are out of their model's training distribution. They are pooled only if `is_out_of_distribution`."""
    is_out_of_distribution: bool
    """Whether `ood_images` exceed MAX_OOD_IMAGE_FRACTION."""
    unlabelled_images: list[str]
    """Images that have no mask, or no complete one."""
    unknown_error_reason: str | None
    """Why the error of a model that predicted the pooled masks is unknown."""
    detection_limit: float
    area_fraction: Estimate
    max_area_fraction: float
    """An upper bound that holds even with too few grits for an interval. NaN if there is none."""
    density: Estimate
    """Grits per mm², or per megapixel."""
    diameters_by_number: dict[int, Estimate]
    """The observed equivalent diameter, by percentile."""
    diameters_by_volume: dict[int, Estimate]
    nearest_neighbor_distance: Estimate
    sieve: SieveSize
    mixing: MixingResult
    audit: WheelAudit | None = None
    """The audit that has corrected the estimates. `pool` holds the model's grits all the same."""

    @property
    def is_trusted(self) -> bool:
        """Whether the masks support verdicts, a grade, a mixing result and intervals."""
        return not (self.unknown_error_reason or self.is_out_of_distribution)

    @property
    def is_calibrated(self) -> bool:
        return self.pool.is_calibrated

    @property
    def is_face(self) -> bool:
        """Whether the surface is a working face, on which the bond hides part of each grit."""
        return self.config.surface == "face"

    @property
    def is_simulated(self) -> bool:
        return any(image.source.simulated for image in self.pool.images)

    @property
    def interior_count(self) -> int:
        """The number of grits that lie whole in the specimen. With an audit, it is scaled to the corrected density."""
        pool = self.pool
        if not self.audit:
            return pool.interior_count
        corrected_count = np.nan_to_num(self.density.value) * pool.specimen_areas.sum() / DENSITY_UNIT_AREA
        interior_fraction = pool.interior_count / pool.edge_weights.sum() if pool.interior_count else 1
        return round(corrected_count * interior_fraction)

    @property
    def has_enough_grits(self) -> bool:
        return self.interior_count >= MIN_GRITS_FOR_VERDICT

    @property
    def has_trusted_positions(self) -> bool:
        """Whether the measured grits are close enough to the true ones for spacing, mixing and density maps."""
        return self.audit.agreement >= MIN_AGREEMENT_FOR_SPACING if self.audit else self.is_trusted

    @property
    def size_distribution(self) -> tuple[FloatArray, FloatArray]:
        """Equivalent diameters and their weights by number, which are all positive. An audit corrects them."""
        diameters = self.audit.estimate_distribution(get_diameters_by_number) if self.audit else None
        if diameters is None:
            is_interior = self.pool.edge_weights > 0
            diameters = self.pool.diameters[is_interior]
            weights = self.pool.edge_weights[is_interior]
        else:
            corrected_count = self.density.value * self.pool.specimen_areas.sum() / DENSITY_UNIT_AREA
            weights = np.full(len(diameters), max(corrected_count, 1) / len(diameters))
        return diameters, weights

    @property
    def models(self) -> list[ModelRecord]:
        return collect_models(self.pool.images)

    @property
    def tool_diameter_um(self) -> float | None:
        """The mean diameter of a round tool, weighted by the images' areas. None if it is flat or uncalibrated."""
        radii_px = [image.source.cylinder.radius for image in self.pool.images if image.source.cylinder]
        if not (radii_px and self.is_calibrated):
            return None
        return float(np.average(2 * self.pool.pixel_sizes * radii_px, weights=self.pool.specimen_areas))

    @property
    def grits_per_mm(self) -> Estimate:
        """The number of grits per mm of a round tool's length, around its whole circumference."""
        diameter_um = self.tool_diameter_um
        return self.density.scale(np.pi * diameter_um / 1000) if diameter_um else Estimate()

    @property
    def concentration(self) -> Estimate:
        """The true concentration on a section, and the apparent one on a face."""
        if self.is_trusted and self.config.surface in ("section", "face"):
            return self.area_fraction.scale(CONCENTRATION_PER_VOLUME_FRACTION)
        return Estimate()

    @property
    def grade(self) -> str | None:
        """The grade that the sizes are consistent with. On a face, the finest that they allow."""
        if not self.has_enough_grits or self.sieve.is_blend:
            return None
        size_um = self.sieve.size.low if self.is_face else self.sieve.size.value
        grades = find_grades_in_range(size_um, size_um)
        if not grades:
            return None
        is_cbn = (self.config.spec.grade or "").strip().upper().startswith("B")
        return grades[0].name.replace("D", "B") if is_cbn else grades[0].name


type Wheel = WheelMeasurement | UnmeasuredWheel


def measure_wheel(
    name: str, images: Sequence[ImageMeasurement], config: MeasurementConfig, unlabelled_images: Sequence[str] = ()
) -> WheelMeasurement:
    """Return the estimates pooled over those of `images` that are usable, corrected by their audit if they have one."""
    audit = WheelAudit.find(images)
    # An audit samples every image, and measures the error that a model makes on those that it does not suit.
    ood_images = tuple(image for image in images if image.source.ood_reasons and not audit)
    is_out_of_distribution = len(ood_images) > MAX_OOD_IMAGE_FRACTION * len(images)
    usable_images = [image for image in images if is_out_of_distribution or audit or not image.source.ood_reasons]
    calibrated_images = [image for image in usable_images if image.source.pixel_size_um]
    uncalibrated_names = [image.source.name for image in usable_images if not image.source.pixel_size_um]
    pool = ImagePool(calibrated_images or usable_images)
    unknown_error_reason = audit.explain_rejection() if audit else find_unknown_error(pool.images)
    is_trusted = not (unknown_error_reason or is_out_of_distribution)
    errors = ModelErrors()
    if is_trusted and not audit:
        errors = estimate_model_errors(pool, collect_models(pool.images), DIAMETER_PERCENTILES)

    def apply_error(error: RelativeError, estimate: Estimate) -> Estimate:
        return error.widen_interval(estimate) if is_trusted else Estimate(estimate.value)

    probabilities = [percentile / 100 for percentile in DIAMETER_PERCENTILES]
    number_quantiles = pool.estimate_quantiles(*get_diameters_by_number(pool, pool), probabilities)
    volume_quantiles = pool.estimate_quantiles(*get_diameters_by_volume(pool, pool), probabilities)
    distances = pool.collect_property("nearest_neighbor_distance")
    mean_distance = pool.estimate_mean(distances, pool.edge_weights * np.isfinite(distances))
    area_bound = compute_max_area_fraction(pool, config.spec.band)
    density = Estimate()
    if pool.interior_count or not pool.grit_count:
        density = apply_error(errors.count, pool.estimate_density()).scale(DENSITY_UNIT_AREA)
    sieve = SieveSize()
    if calibrated_images and is_trusted and config.surface != "unknown":
        sieve = estimate_sieve_size(pool, config.surface, config.shape, errors.size, audit)
    wheel = WheelMeasurement(
        name=name,
        config=config,
        pool=pool,
        uncalibrated_images=uncalibrated_names if calibrated_images else [],
        ood_images=ood_images,
        is_out_of_distribution=is_out_of_distribution,
        unlabelled_images=list(unlabelled_images),
        unknown_error_reason=unknown_error_reason,
        detection_limit=errors.detection_limit,
        area_fraction=apply_error(errors.area, pool.estimate_area_fraction()).clip(0, 1),
        max_area_fraction=apply_error(errors.area, Estimate.from_margin(area_bound, 0)).high,
        density=density,
        diameters_by_number={
            percentile: apply_error(errors.percentiles.get(percentile, errors.size), quantile)
            for percentile, quantile in zip(DIAMETER_PERCENTILES, number_quantiles, strict=True)
        },
        diameters_by_volume={
            percentile: apply_error(errors.size, quantile)
            for percentile, quantile in zip(DIAMETER_PERCENTILES, volume_quantiles, strict=True)
        },
        nearest_neighbor_distance=apply_error(errors.spacing, mean_distance),
        sieve=sieve,
        mixing=assess_mixing(pool, errors) if is_trusted and not audit else MixingResult(),
    )
    return _apply_audit(wheel, audit) if audit and is_trusted else wheel


def _apply_audit(wheel: WheelMeasurement, audit: WheelAudit) -> WheelMeasurement:
    """Return `wheel`, whose intervals cover only the sampling error, with its estimates corrected."""
    density = audit.correct_density(wheel.density.scale(1 / DENSITY_UNIT_AREA)).scale(DENSITY_UNIT_AREA)
    area_fraction = audit.correct_area_fraction(wheel.area_fraction)
    max_area_fraction = area_fraction.high
    if audit.sample and audit.sample.true_pool.interior_count < MIN_GRITS_FOR_SIZE:
        max_area_fraction = compute_max_area_fraction(audit.sample.true_pool, wheel.config.spec.band)
    corrected = replace(
        wheel,
        audit=audit,
        density=density,
        area_fraction=area_fraction,
        max_area_fraction=max_area_fraction,
        diameters_by_number={
            percentile: audit.correct_quantile(diameter, get_diameters_by_number, percentile / 100)
            for percentile, diameter in wheel.diameters_by_number.items()
        },
        diameters_by_volume={
            percentile: audit.correct_quantile(diameter, get_diameters_by_volume, percentile / 100)
            for percentile, diameter in wheel.diameters_by_volume.items()
        },
        nearest_neighbor_distance=Estimate(),
    )
    if not (corrected.has_trusted_positions and wheel.density.value > 0):
        return corrected
    count_ratio = Estimate.from_margin(density.value, density.audit_margin).scale(1 / wheel.density.value)
    errors = estimate_audited_errors(audit.agreement, count_ratio)
    mixing = assess_mixing(wheel.pool, errors)
    if mixing.faults and audit.has_missed_patch:
        mixing = replace(mixing, faults=(), is_inconclusive=True)
    return replace(
        corrected,
        nearest_neighbor_distance=errors.spacing.widen_interval(wheel.nearest_neighbor_distance),
        mixing=mixing,
    )


def collect_models(images: Sequence[ImageMeasurement]) -> list[ModelRecord]:
    """Return the distinct models that predicted the labels of `images`."""
    return list({repr(image.source.model): image.source.model for image in images if image.source.model}.values())


def find_unknown_error(images: Sequence[ImageMeasurement]) -> str | None:
    """Return why the error of a model that predicted one of `images` is unknown, or None if all are known."""
    for image in images:
        model = image.source.model
        if model and (reason := explain_unknown_error(model, simulated_images=image.source.simulated)):
            return reason
    return None
