"""A wheel's results as the pages list and chart them, each with its limits and whether it has failed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from dgwseg.metrology.estimate import Estimate
from dgwseg.metrology.image_pool import DENSITY_UNIT_AREA
from dgwseg.metrology.mixing import GAP_RATIO_THRESHOLD, NEIGHBOR_RATIO_THRESHOLD, MixingFault
from dgwseg.metrology.verdicts import FAILED_OUTCOMES, assess_wheel, build_concentration_band
from dgwseg.metrology.wheel import WheelMeasurement
from dgwseg.reporting.extension_registry import collect_extension_results
from dgwseg.reporting.measurement_fields import estimate_grit_count
from dgwseg.reporting.measurement_warnings import collect_warnings, format_warning_labels
from dgwseg.reporting.result_extension import Quantity, WheelResult


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The range in which a figure should lie. An open side is infinite."""

    lower: float = -math.inf
    upper: float = math.inf


@dataclass(frozen=True, kw_only=True)
class KeyResult:
    label: str
    value: str
    """Formatted, with the unit. Empty if it is unknown."""
    interval: str = ""
    quantity: Quantity = ~Quantity.ALL
    warnings: str = ""
    """The labels of the warnings that affect `quantity`."""
    estimate: Estimate = field(default_factory=Estimate)
    """In `unit`, for the lot's charts. Unknown for a result that is not charted."""
    unit: str = ""
    limits: Limits | None = None
    is_failed: bool = False
    is_certified: bool = True
    """Whether the certificate shows it."""


def collect_key_results(wheel: WheelMeasurement) -> dict[str, KeyResult]:
    """Return the known results by label."""
    warnings = collect_warnings(wheel)
    collectors = (_iter_sample_results, _iter_specified_results, _iter_size_results, _iter_spacing_results)
    results = [result for collect in collectors for result in collect(wheel)]
    results += map(build_key_result, collect_extension_results(wheel))
    return {
        result.label: replace(result, warnings=format_warning_labels(warnings, result.quantity))
        for result in results
        if result.value
    }


def build_key_result(result: WheelResult) -> KeyResult:
    key_result = _build_result(result.label, result.estimate, result.unit, result.quantity)
    return replace(key_result, is_certified=result.is_certified)


def format_estimate(estimate: Estimate, unit: str = "") -> tuple[str, str]:
    """Return the value with `unit`, and the interval, to three significant digits. Unknown parts are empty."""
    if not estimate.is_known:
        return "", ""
    magnitude = abs(estimate.value) or (estimate.high if estimate.has_interval else 0)
    decimals = max(0, 2 - math.floor(math.log10(magnitude))) if magnitude > 0 else 0
    if unit == "%":
        decimals = min(decimals, 2)
    value, low, high = (f"{number:z,.{decimals}f}" for number in (estimate.value, estimate.low, estimate.high))
    return f"{value}{'' if unit == '%' else ' '}{unit}".rstrip(), f"{low} to {high}" if estimate.has_interval else ""


def _build_result(label: str, estimate: Estimate, unit: str, quantity: Quantity) -> KeyResult:
    """Return a charted result. With the unit `%`, `estimate` is a fraction."""
    if unit == "%":
        estimate = estimate.scale(100)
    value, interval = format_estimate(estimate, unit)
    return KeyResult(label=label, value=value, interval=interval, quantity=quantity, estimate=estimate, unit=unit)


def _iter_sample_results(wheel: WheelMeasurement) -> Iterator[KeyResult]:
    pool = wheel.pool
    area_unit = "mm²" if wheel.is_calibrated else "megapixel"
    specimen_area, _ = format_estimate(Estimate(pool.specimen_areas.sum() / DENSITY_UNIT_AREA), area_unit)
    yield KeyResult(label="Images", value=f"{len(pool.images):,}")
    yield KeyResult(label="Specimen area", value=specimen_area)
    if wheel.audit:
        count = estimate_grit_count(wheel)
        interval = f"{count.low:,.0f} to {count.high:,.0f}" if count.has_interval else ""
        value = f"{count.value:,.0f}" if count.is_known else ""
        yield KeyResult(label="Grits in that area", value=value, interval=interval, quantity=Quantity.COUNT)
    yield KeyResult(
        label="Outlines of the model" if wheel.audit else "Grits seen",
        value=f"{pool.grit_count:,}",
        interval=f"{pool.interior_count:,} inside",
        quantity=Quantity.COUNT,
        is_certified=not wheel.audit,
    )
    density = _build_result("Density", wheel.density, f"per {area_unit}", Quantity.COUNT)
    yield replace(density, is_failed=_has_mixing_fault(wheel, MixingFault.DENSITY_VARIES_BETWEEN_IMAGES))
    yield _build_result("Area fraction", wheel.area_fraction, "%", Quantity.AREA)


def _iter_specified_results(wheel: WheelMeasurement) -> Iterator[KeyResult]:
    """Yield the concentration, the grade and the sieve size."""
    spec = wheel.config.spec
    failed_subjects = {
        subject for subject, verdict in assess_wheel(wheel).items() if verdict.outcome in FAILED_OUTCOMES
    }
    label = "Apparent concentration" if wheel.is_face else "Concentration"
    concentration = _build_result(label, wheel.concentration, "", Quantity.AREA)
    if spec.concentration and not wheel.is_face:
        band = build_concentration_band(spec)
        concentration = replace(concentration, limits=Limits(lower=band.lower, upper=band.upper))
    yield replace(concentration, is_failed="concentration" in failed_subjects)

    bound_suffix = ", at least" if wheel.is_face else ""
    is_failed = "grade" in failed_subjects
    yield KeyResult(label=f"Grade{bound_suffix}", value=wheel.grade or "", quantity=Quantity.GRADE, is_failed=is_failed)
    sieve_size = Estimate(wheel.sieve.size.low) if wheel.is_face else wheel.sieve.size
    yield replace(
        _build_result(f"Mean sieve size{bound_suffix}", sieve_size, "µm", Quantity.GRADE),
        limits=Limits(lower=spec.band.lower_um, upper=spec.band.upper_um) if spec.band else None,
        is_failed=is_failed,
    )


def _iter_size_results(wheel: WheelMeasurement) -> Iterator[KeyResult]:
    unit = "µm" if wheel.is_calibrated else "px"
    for percentile, diameter in wheel.diameters_by_number.items():
        yield _build_result(f"D{percentile} by number", diameter, unit, Quantity.SIZE)
    for percentile, diameter in wheel.diameters_by_volume.items():
        yield replace(_build_result(f"D{percentile} by volume", diameter, unit, Quantity.SIZE), is_certified=False)


def _iter_spacing_results(wheel: WheelMeasurement) -> Iterator[KeyResult]:
    """Yield the spacing statistics. The certificate shows one only if the wheel has failed on it."""
    mixing = wheel.mixing
    unit = "µm" if wheel.is_calibrated else "px"
    distance = _build_result("Nearest neighbour, mean", wheel.nearest_neighbor_distance, unit, Quantity.SPACING)
    yield replace(distance, is_certified=False)
    for label, ratio, limits, fault in (
        ("Clark–Evans R", mixing.clark_evans, None, None),
        ("Neighbour ratio", mixing.neighbor_ratio, Limits(lower=NEIGHBOR_RATIO_THRESHOLD), MixingFault.CLUSTERS),
        ("Gap ratio", mixing.gap_ratio, Limits(upper=GAP_RATIO_THRESHOLD), MixingFault.GAPS),
    ):
        is_failed = _has_mixing_fault(wheel, fault)
        yield KeyResult(
            label=label,
            value="" if math.isnan(ratio) else f"{ratio:.2f}",
            interval=f"limit {min(limits.upper, limits.lower, key=abs):g}" if limits else "",
            quantity=Quantity.SPACING,
            estimate=Estimate(ratio),
            limits=limits,
            is_failed=is_failed,
            is_certified=is_failed,
        )


def _has_mixing_fault(wheel: WheelMeasurement, fault: MixingFault | None) -> bool:
    return fault in wheel.mixing.faults and assess_wheel(wheel)["mixing"].outcome in FAILED_OUTCOMES
