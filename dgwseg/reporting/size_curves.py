"""Cumulative size distributions, as SVG coordinates for templates/size_curves.html."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from dgwseg.metrology.quantiles import compute_weighted_quantiles
from dgwseg.metrology.wheel import WheelMeasurement
from dgwseg.text import natural_sort_key

WHEEL_COLORS = ("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#17becf")
REFERENCE_COLOR = "#000"
FAILED_COLOR = "#b3261e"
OTHER_WHEELS_COLOR = "#9aa4b1"
PLOT_WIDTH = 400
PLOT_HEIGHT = 240
POINT_COUNT = 61


@dataclass(frozen=True, kw_only=True)
class Polyline:
    name: str
    color: str
    points: str
    """The value of the SVG attribute `points`."""


@dataclass(frozen=True, kw_only=True)
class SizeCurves:
    lines: list[Polyline]
    legend: list[tuple[str, str]]
    """The name and the color of each legend entry."""
    ticks: dict[str, float]
    """The x coordinate of each tick, by its label."""
    unit: str


def build_size_curves(
    wheels: Sequence[WheelMeasurement], reference_name: str | None = None, failed_names: Collection[str] = ()
) -> SizeCurves | None:
    """Return a curve for each wheel that has the unit of the reference, or of the first wheel. None if there is none.

    If there are more wheels than `WHEEL_COLORS`, only the reference and those in `failed_names` are not gray.
    """
    from matplotlib.ticker import MaxNLocator

    is_calibrated = next((wheel for wheel in wheels if wheel.name == reference_name), wheels[0]).is_calibrated
    probabilities = np.linspace(0, 1, POINT_COUNT)
    quantiles_by_name = {
        wheel.name: compute_weighted_quantiles(*wheel.size_distribution, probabilities, method="inverted_cdf")
        for wheel in wheels
        if wheel.pool.interior_count and wheel.is_calibrated == is_calibrated
    }
    if not quantiles_by_name:
        return None
    ticks = np.asarray(MaxNLocator(6).tick_values(0, max(quantiles[-1] for quantiles in quantiles_by_name.values())))
    has_distinct_colors = len(quantiles_by_name) <= len(WHEEL_COLORS)
    lines = []
    # The reference is drawn last, on top of the others.
    for index, name in enumerate(
        sorted(quantiles_by_name, key=lambda name: (name == reference_name, name in failed_names))
    ):
        if name == reference_name:
            color = REFERENCE_COLOR
        elif has_distinct_colors:
            color = WHEEL_COLORS[index]
        elif name in failed_names:
            color = FAILED_COLOR
        else:
            color = OTHER_WHEELS_COLOR
        points = " ".join(
            f"{PLOT_WIDTH * diameter / ticks[-1]:.1f},{PLOT_HEIGHT * (1 - probability):.1f}"
            for diameter, probability in zip(quantiles_by_name[name], probabilities, strict=True)
        )
        lines.append(Polyline(name=name, color=color, points=points))
    legend = sorted(((line.name, line.color) for line in lines), key=lambda entry: natural_sort_key(entry[0]))
    if not has_distinct_colors:
        names = {REFERENCE_COLOR: reference_name or "", FAILED_COLOR: "Failed", OTHER_WHEELS_COLOR: "Not failed"}
        legend = [(name, color) for color, name in names.items() if any(line.color == color for line in lines)]
    return SizeCurves(
        lines=lines,
        legend=legend,
        ticks={f"{tick:g}": PLOT_WIDTH * tick / ticks[-1] for tick in ticks},
        unit="µm" if is_calibrated else "pixels",
    )
