"""The fields that the records of an image and of a wheel share, under their names in the results."""

import math
from typing import Any

from dgwseg.metrology.estimate import Estimate
from dgwseg.metrology.image_pool import DENSITY_UNIT_AREA
from dgwseg.metrology.verdicts import assess_wheel
from dgwseg.metrology.wheel import WheelMeasurement

type Record = dict[str, Any]
"""A CSV row or JSON object. None marks a value that is unknown, or that the surface does not allow."""


def collect_estimates(wheel: WheelMeasurement) -> dict[str, Estimate]:
    """Return the estimates by column name. Of each pair of a physical and a pixel column, one is unknown."""

    def assign_to_unit(physical_column: str, pixel_column: str, estimate: Estimate) -> dict[str, Estimate]:
        if wheel.is_calibrated:
            return {physical_column: estimate, pixel_column: Estimate()}
        return {physical_column: Estimate(), pixel_column: estimate}

    lengths = {
        **{f"d{percentile}": diameter for percentile, diameter in wheel.diameters_by_number.items()},
        **{f"d{percentile}_volume": diameter for percentile, diameter in wheel.diameters_by_volume.items()},
        "nearest_neighbour": wheel.nearest_neighbor_distance,
    }
    estimates = {
        "area_fraction": wheel.area_fraction,
        **assign_to_unit("grits_per_mm2", "grits_per_megapixel", wheel.density),
        "concentration": wheel.concentration,
        "sieve_size_um": Estimate() if wheel.is_face else wheel.sieve.size,
    }
    for name, estimate in lengths.items():
        estimates |= assign_to_unit(f"{name}_um", f"{name}_px", estimate)
    return estimates


def estimate_grit_count(wheel: WheelMeasurement) -> Estimate:
    """Return the number of grits in the specimen area, corrected for the edge. Its interval is that of any audit."""
    count = wheel.density.scale(wheel.pool.specimen_areas.sum() / DENSITY_UNIT_AREA)
    return Estimate.from_margin(count.value, count.audit_margin if wheel.audit else math.nan).clip(0, math.inf)


def collect_scalar_fields(wheel: WheelMeasurement) -> Record:
    """Return the fields that have no confidence interval."""
    pool = wheel.pool
    specimen_area = pool.specimen_areas.sum()
    return {
        "grit_count": pool.grit_count,
        "whole_grit_count": pool.interior_count,
        "corrected_grit_count": serialize_float(estimate_grit_count(wheel).value),
        "specimen_area_px": round(sum(image.block_specimen_areas.sum() for image in pool.images)),
        "specimen_area_mm2": serialize_float(specimen_area / DENSITY_UNIT_AREA) if wheel.is_calibrated else None,
        "surface": wheel.config.surface,
        "enough_grits": wheel.has_enough_grits,
        "grade": wheel.grade,
        "grade_is_lower_bound": wheel.is_face,
        "sieve_size_at_least_um": serialize_float(wheel.sieve.size.low) if wheel.is_face else None,
        "concentration_is_apparent": wheel.is_face,
        "clark_evans": serialize_float(wheel.mixing.clark_evans),
        "neighbour_ratio": serialize_float(wheel.mixing.neighbor_ratio),
        "gap_ratio": serialize_float(wheel.mixing.gap_ratio),
        "mixing": assess_wheel(wheel)["mixing"].outcome.value,
        "simulated": wheel.is_simulated,
    }


def serialize_float(value: float) -> float | None:
    """Return `value` rounded to 8 significant digits, or None if it is not finite."""
    return float(f"{value:.8g}") if math.isfinite(value) else None
