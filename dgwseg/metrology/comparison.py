"""A wheel's differences from a reference wheel, each with its confidence interval."""

import math
from collections.abc import Callable

from dgwseg.config.grades import CONCENTRATION_PER_VOLUME_FRACTION
from dgwseg.metrology.estimate import Estimate
from dgwseg.metrology.field_pairing import pair_fields
from dgwseg.metrology.image_pool import DENSITY_UNIT_AREA, ImagePool
from dgwseg.metrology.wheel import WheelMeasurement

INDEPENDENT_ERROR_FRACTION = 0.3
"""The fraction of a model's error that is assumed not to cancel between two wheels that it has segmented."""


def compute_differences(wheel: WheelMeasurement, reference: WheelMeasurement) -> dict[str, Estimate]:
    """Return `wheel` minus `reference` by column name, or nothing if the two cannot be compared."""
    if not (wheel.is_trusted and reference.is_trusted):
        return {}
    if wheel.is_calibrated != reference.is_calibrated or wheel.config.surface != reference.config.surface:
        return {}
    density_column = "grits_per_mm2" if wheel.is_calibrated else "grits_per_megapixel"
    median_column = "d50_um" if wheel.is_calibrated else "d50_px"
    differences = {
        density_column: _estimate_difference(wheel, reference, _estimate_density, lambda wheel: wheel.density),
        "area_fraction": _estimate_difference(
            wheel, reference, ImagePool.estimate_area_fraction, lambda wheel: wheel.area_fraction
        ),
        median_column: _estimate_difference(
            wheel, reference, _estimate_median_diameter, lambda wheel: wheel.diameters_by_number[50]
        ),
    }
    if wheel.concentration.is_known:
        differences["concentration"] = differences["area_fraction"].scale(CONCENTRATION_PER_VOLUME_FRACTION)
    return differences


def _estimate_difference(
    wheel: WheelMeasurement,
    reference: WheelMeasurement,
    estimate_observed: Callable[[ImagePool], Estimate],
    get_widened: Callable[[WheelMeasurement], Estimate],
) -> Estimate:
    """Return the difference in one quantity.

    `estimate_observed` gives the quantity with only its sampling error, and `get_widened` with the model's error too.
    """
    if wheel.audit or reference.audit:
        # The intervals are combined as independent, although what one audit's corrections have in common cancels.
        corrected = get_widened(wheel)
        corrected_reference = get_widened(reference)
        margin = math.hypot(corrected.half_width, corrected_reference.half_width)
        return Estimate.from_margin(corrected.value - corrected_reference.value, margin)
    wheel_estimate = estimate_observed(wheel.pool)
    reference_estimate = estimate_observed(reference.pool)
    margin = math.hypot(wheel_estimate.half_width, reference_estimate.half_width)
    if paired_images := pair_fields(wheel.pool.images, reference.pool.images):
        # The spatial variation of the same fields of view cancels.
        residuals = wheel_estimate.residuals
        paired_residuals = estimate_observed(ImagePool(paired_images)).residuals
        if residuals is not None and paired_residuals is not None and len(residuals) == len(paired_residuals):
            margin = max(wheel.pool.compute_margin(residuals - paired_residuals), margin / 4)
    model_margin = math.hypot(
        max(get_widened(wheel).half_width - wheel_estimate.half_width, 0),
        max(get_widened(reference).half_width - reference_estimate.half_width, 0),
    )
    if wheel.models == reference.models:
        model_margin *= INDEPENDENT_ERROR_FRACTION
    return Estimate.from_margin(wheel_estimate.value - reference_estimate.value, math.hypot(margin, model_margin))


def _estimate_density(pool: ImagePool) -> Estimate:
    return pool.estimate_density().scale(DENSITY_UNIT_AREA)


def _estimate_median_diameter(pool: ImagePool) -> Estimate:
    return pool.estimate_quantiles(pool.diameters, pool.edge_weights, [0.5])[0]
