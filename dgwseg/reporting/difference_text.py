"""The formatted differences of a wheel from the reference wheel."""

import math
from dataclasses import dataclass

from dgwseg.metrology.estimate import Estimate
from dgwseg.reporting.measurement import Measurement
from dgwseg.reporting.measurement_warnings import collect_warnings, format_warning_labels, get_column_quantity
from dgwseg.reporting.page import MISSING_VALUE

DIFFERENCE_TITLES = {
    "grits_per_mm2": "Grits per mm²",
    "grits_per_megapixel": "Grits per megapixel",
    "area_fraction": "Area fraction, percentage points",
    "concentration": "Concentration",
    "d50_um": "D50, µm",
    "d50_px": "D50, px",
}


@dataclass(frozen=True, kw_only=True)
class DifferenceText:
    value: str = MISSING_VALUE
    interval: str = ""
    warnings: str = ""
    """The labels of the warnings that affect it."""
    is_significant: bool = False
    """Whether the interval excludes zero."""


def format_differences(measurement: Measurement, wheel_name: str) -> dict[str, DifferenceText]:
    """Return, by title, a wheel's differences from the reference, with the warnings of both wheels."""
    wheels = [wheel for wheel in measurement.wheels if wheel.name in (wheel_name, measurement.reference)]
    warnings = [warning for wheel in wheels for warning in collect_warnings(wheel)]
    return {
        DIFFERENCE_TITLES[column]: format_difference(
            difference.scale(100) if column == "area_fraction" else difference,
            format_warning_labels(warnings, get_column_quantity(column)),
        )
        for column, difference in measurement.differences.get(wheel_name, {}).items()
    }


def format_difference(difference: Estimate, warning_labels: str = "") -> DifferenceText:
    """Return `difference` with the decimals that give its half-width two significant digits."""
    if not difference.is_known:
        return DifferenceText(warnings=warning_labels)
    decimals = max(0, 1 - math.floor(math.log10(difference.half_width))) if difference.half_width > 0 else 2

    def format_signed(number: float) -> str:
        return f"{number:+.{decimals}f}" if round(number, decimals) else f"{0:.{decimals}f}"

    interval = f"{format_signed(difference.low)} to {format_signed(difference.high)}"
    return DifferenceText(
        value=format_signed(difference.value),
        interval=interval if difference.has_interval else "",
        warnings=warning_labels,
        is_significant=difference.low > 0 or difference.high < 0,
    )
