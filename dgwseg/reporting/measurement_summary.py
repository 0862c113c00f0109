"""The wheels' entries in summary.json."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

from dgwseg.config.grades import find_grades_in_range
from dgwseg.metrology.estimate import Estimate
from dgwseg.metrology.verdicts import assess_wheel, compute_overall_outcome
from dgwseg.metrology.wheel import UnmeasuredWheel, Wheel, WheelMeasurement
from dgwseg.reporting.extension_registry import EXTENSIONS, collect_extension_results
from dgwseg.reporting.measurement_fields import Record, collect_estimates, collect_scalar_fields, serialize_float
from dgwseg.reporting.measurement_warnings import (
    collect_messages,
    collect_warnings,
    format_warning_labels,
    get_column_quantity,
)
from dgwseg.reporting.verdict_text import describe_verdicts


def build_wheel_entries(wheels: Sequence[Wheel], differences: Mapping[str, Mapping[str, Estimate]]) -> list[Record]:
    """Return one entry per wheel. An unmeasured wheel has the keys of the first measured one, which must exist.

    `differences` holds, by wheel name, the differences from the reference wheel.
    """
    measured_entries = {
        wheel.name: _build_measured_entry(wheel, differences.get(wheel.name, {}))
        for wheel in wheels
        if isinstance(wheel, WheelMeasurement)
    }
    first_entry = next(iter(measured_entries.values()))
    empty_entry = dict.fromkeys(key for key in first_entry if "_difference" not in key)
    return [
        measured_entries[wheel.name]
        if isinstance(wheel, WheelMeasurement)
        else empty_entry | _build_unmeasured_entry(wheel)
        for wheel in wheels
    ]


def _build_measured_entry(wheel: WheelMeasurement, differences: Mapping[str, Estimate]) -> Record:
    entry = {
        **_build_verdict_fields(wheel),
        "image_count": len(wheel.pool.images),
        **collect_scalar_fields(wheel),
        "possible_grades": _list_possible_grades(wheel),
    }
    estimates = collect_estimates(wheel)
    difference_estimates = {f"{name}_difference": difference for name, difference in differences.items()}
    for name, estimate in (estimates | difference_estimates).items():
        entry[name] = serialize_float(estimate.value)
        entry[f"{name}_ci"] = _serialize_interval(estimate)
    warnings = collect_warnings(wheel)
    known_columns = ["grade", "mixing", *(name for name, estimate in estimates.items() if estimate.is_known)]
    warning_labels = {name: format_warning_labels(warnings, get_column_quantity(name)) for name in known_columns}
    for result in collect_extension_results(wheel):
        value = serialize_float(result.estimate.value)
        if result.member is None:
            entry[result.key] = value
            entry[f"{result.key}_ci"] = _serialize_interval(result.estimate)
        else:
            entry.setdefault(result.key, {})[result.member] = value
            entry.setdefault(f"{result.key}_ci", {})[result.member] = _serialize_interval(result.estimate)
        if result.estimate.is_known:
            warning_labels[result.column] = format_warning_labels(warnings, result.quantity)
    for extension in EXTENSIONS:
        entry |= extension.collect_summary_fields(wheel)
    return entry | {
        "detection_limit_um" if wheel.is_calibrated else "detection_limit_px": serialize_float(wheel.detection_limit),
        "unsuitable_images": {image.source.name: list(image.source.ood_reasons) for image in wheel.ood_images},
        "warnings": {name: labels for name, labels in warning_labels.items() if labels},
        "notes": collect_messages(wheel),
    }


def _serialize_interval(estimate: Estimate) -> list[float | None] | None:
    return [serialize_float(estimate.low), serialize_float(estimate.high)] if estimate.has_interval else None


def _build_unmeasured_entry(wheel: UnmeasuredWheel) -> Record:
    return _build_verdict_fields(wheel) | {
        "image_count": 0,
        "surface": wheel.config.surface,
        "mixing": assess_wheel(wheel)["mixing"].outcome.value,
        "unsuitable_images": {},
        "warnings": {},
        "notes": [],
    }


def _build_verdict_fields(wheel: Wheel) -> Record:
    return {
        "name": wheel.name,
        "verdict": compute_overall_outcome(wheel),
        "verdicts": {
            subject: {"outcome": verdict.outcome, "reason": verdict.reason}
            for subject, verdict in describe_verdicts(wheel).items()
        },
        "batch": wheel.config.certificate.batch,
        "spec": asdict(wheel.config.spec),
    }


def _list_possible_grades(wheel: WheelMeasurement) -> list[str] | None:
    """Return the grades that the interval of the sieve size overlaps, with the prefix (D or B) of the wheel's grade."""
    if not wheel.grade or wheel.is_face:
        return None
    size = wheel.sieve.size
    return [wheel.grade[0] + grade.name[1:] for grade in find_grades_in_range(size.low, size.high)]
