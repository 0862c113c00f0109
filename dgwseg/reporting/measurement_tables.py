"""The rows of images.csv and wheels.csv."""

from collections.abc import Iterable, Iterator

from dgwseg.config.measurement import MeasurementConfig
from dgwseg.metrology.image_measurement import ImageMeasurement
from dgwseg.metrology.wheel import measure_wheel
from dgwseg.reporting.extension_registry import EXTENSIONS, collect_extension_results
from dgwseg.reporting.measurement_fields import Record, collect_estimates, collect_scalar_fields, serialize_float
from dgwseg.reporting.measurement_warnings import collect_warnings, format_warning_labels
from dgwseg.reporting.result_extension import Quantity


def build_image_row(image: ImageMeasurement, config: MeasurementConfig) -> Record:
    """Return the row of `image`, measured as if it were the only image of its wheel."""
    source = image.source
    wheel = measure_wheel(source.name, [image], config)
    estimates = collect_estimates(wheel) | {
        result.column: result.estimate for result in collect_extension_results(wheel)
    }
    row = {
        "image": source.name,
        "wheel": source.wheel,
        "pixel_size_um": source.pixel_size_um,
        **{name: serialize_float(estimate.value) for name, estimate in estimates.items()},
        **collect_scalar_fields(wheel),
    }
    for name, estimate in estimates.items():
        row[f"{name}_low"] = serialize_float(estimate.low)
        row[f"{name}_high"] = serialize_float(estimate.high)
    for extension in EXTENSIONS:
        row |= extension.collect_image_fields(image)
    return row | {
        "pixel_size_source": source.pixel_size_source,
        "left_out": "; ".join(source.excluded_areas) or None,
        "drawn_by": source.model.name if source.model else None,
        "scale": source.scale,
        "unsuitable": "; ".join(source.ood_reasons) or None,
        "warnings": format_warning_labels(collect_warnings(wheel), Quantity.ALL) or None,
    }


def build_wheel_row(entry: Record) -> Record:
    """Return a wheel's entry of summary.json, flattened to a row."""
    verdicts = entry["verdicts"]
    row = {
        "wheel": entry["name"],
        "verdict": str(entry["verdict"]) if entry["verdict"] else None,
        "batch": entry["batch"],
    }
    for subject in ("grade", "concentration"):
        row[f"{subject}_verdict"] = str(verdicts[subject]["outcome"]) if subject in verdicts else None
    for key in ("mixing", "grade"):
        row[key] = entry[key]
        row[f"{key}_warning"] = entry["warnings"].get(key)
    row |= {key: entry[key] for key in ("surface", "image_count", "grit_count", "specimen_area_mm2")}
    row |= {f"spec_{key}": value for key, value in entry["spec"].items()}
    for key, value, interval in _iter_estimates(entry):
        row[key] = value
        row[f"{key}_low"], row[f"{key}_high"] = interval or (None, None)
        if not key.endswith("_difference"):
            row[f"{key}_warning"] = entry["warnings"].get(key)
    return row | {
        "simulated": entry["simulated"],
        "reasons": " ".join(dict.fromkeys(verdict["reason"] for verdict in verdicts.values())),
        "notes": " ".join(entry["notes"]),
    }


def list_columns(rows: Iterable[Record]) -> list[str]:
    """Return the columns that any of `rows` has, in order of first appearance."""
    return list(dict.fromkeys(column for row in rows for column in row))


def _iter_estimates(entry: Record) -> Iterator[tuple[str, float | None, list[float] | None]]:
    """Yield the column, value and interval of each estimate in a wheel's entry. A mapping gives one per member."""
    for key in [key.removesuffix("_ci") for key in entry if key.endswith("_ci")]:
        if isinstance(entry[key], dict):
            yield from ((f"{key}_{member}", value, entry[f"{key}_ci"][member]) for member, value in entry[key].items())
        else:
            yield key, entry[key], entry[f"{key}_ci"]
