"""Each figure across the wheels and batches of a lot, as SVG coordinates for templates/lot_charts.html."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from dgwseg.reporting.key_results import KeyResult
from dgwseg.reporting.lot_overview import group_by_batch
from dgwseg.reporting.wheel_text import WheelText

PLOT_HEIGHT = 120
NARROW_PLOT_WIDTH = 300
WIDE_PLOT_WIDTH = 680
MAX_NARROW_WHEEL_COUNT = 16
CHARACTER_WIDTH = 6.2
"""The approximate width of one character of a label, in the units of the plot."""
MIN_LABEL_SPACING = 11
"""If wheels lie closer than this, only those that have failed on the figure get a label."""
MAX_LABEL_LENGTH = 16

type FigureKey = tuple[str, str]
"""The label and the unit of a result."""


@dataclass(frozen=True, kw_only=True)
class ChartPoint:
    wheel_name: str
    label: str
    x: float
    result: KeyResult | None = None
    """None if the wheel lacks this figure. It then has a label, but no coordinates."""
    y: float | None = None
    interval: tuple[float, float] | None = None
    """The y coordinates of the top and the bottom."""
    limits: tuple[float, float] | None = None


@dataclass(frozen=True, kw_only=True)
class ChartBatch:
    name: str
    label: str
    left: float
    right: float
    mean_y: float | None
    """The mean of the batch's wheels, if several have the figure and all share one specification."""


@dataclass(frozen=True, kw_only=True)
class LotChart:
    title: str
    width: int
    wheel_spacing: float
    points: list[ChartPoint]
    batches: list[ChartBatch]
    ticks: dict[str, float]
    """The y coordinate of each tick, by its label."""
    label_height: float
    has_rotated_labels: bool
    height: int = PLOT_HEIGHT

    @property
    def is_wide(self) -> bool:
        return self.width == WIDE_PLOT_WIDTH


def build_lot_charts(wheels: Sequence[WheelText]) -> list[LotChart]:
    """Return a chart of each figure that is known for a wheel. Those with limits come first."""
    results = [result for wheel in wheels for result in wheel.key_results.values() if result.estimate.is_known]
    keys = list(dict.fromkeys((result.label, result.unit) for result in results))
    limited_keys = {(result.label, result.unit) for result in results if result.limits}
    return [_build_chart(wheels, key) for key in sorted(keys, key=lambda key: key not in limited_keys)]


def abbreviate_names(names: Sequence[str]) -> dict[str, str]:
    """Return a label for each name. If one is too long, the leading words that all share are dropped."""
    prefix_length = 0
    if max(map(len, names)) > MAX_LABEL_LENGTH:
        word_starts = [separator.end() for separator in re.finditer(r"[\W_]", names[0])]
        shared_starts = [
            start for start in word_starts if all(name[:-1].startswith(names[0][:start]) for name in names)
        ]
        prefix_length = max(shared_starts, default=0)
    return {name: shorten_label(name[prefix_length:], MAX_LABEL_LENGTH) for name in names}


def shorten_label(text: str, max_length: int) -> str:
    """Return `text` with its middle elided if it is too long, since names usually differ at one end."""
    if len(text) <= max_length:
        return text
    head_length = (max_length - 1) // 3
    return f"{text[:head_length]}…{text[len(text) - (max_length - 1 - head_length) :]}" if max_length > 2 else ""


def _get_result(wheel: WheelText, key: FigureKey) -> KeyResult | None:
    result = wheel.key_results.get(key[0])
    return result if result and result.unit == key[1] and result.estimate.is_known else None


def _build_chart(wheels: Sequence[WheelText], key: FigureKey) -> LotChart:
    ticks = _compute_ticks([result for wheel in wheels if (result := _get_result(wheel, key))])

    def compute_y(value: float) -> float:
        return round(float(np.interp(value, (ticks[0], ticks[-1]), (PLOT_HEIGHT, 0))), 1)

    width = NARROW_PLOT_WIDTH if len(wheels) <= MAX_NARROW_WHEEL_COUNT else WIDE_PLOT_WIDTH
    spacing = width / len(wheels)
    labels = abbreviate_names([wheel.name for wheel in wheels])
    points: list[ChartPoint] = []
    batches = []
    for name, batch in group_by_batch(wheels).items():
        left = len(points) * spacing
        values = [result.estimate.value for wheel in batch if (result := _get_result(wheel, key))]
        has_mean = len(values) > 1 and len({wheel.specification for wheel in batch}) == 1
        batches.append(
            ChartBatch(
                name=name,
                label=shorten_label(name, int(len(batch) * spacing / CHARACTER_WIDTH)),
                left=left,
                right=left + len(batch) * spacing,
                mean_y=compute_y(fmean(values)) if has_mean else None,
            )
        )
        for wheel in batch:
            points.append(
                _build_point(wheel, labels[wheel.name], key, (len(points) + 0.5) * spacing, spacing, compute_y)
            )
    label_width = CHARACTER_WIDTH * max(len(point.label) for point in points)
    has_rotated_labels = label_width > spacing - 2
    label, unit = key
    return LotChart(
        title=f"{label} ({unit})" if unit else label,
        width=width,
        wheel_spacing=spacing,
        points=points,
        batches=batches,
        ticks={f"{tick:zg}": compute_y(tick) for tick in ticks},
        label_height=label_width + 8 if has_rotated_labels else 18,
        has_rotated_labels=has_rotated_labels,
    )


def _build_point(
    wheel: WheelText, label: str, key: FigureKey, x: float, spacing: float, compute_y: Callable[[float], float]
) -> ChartPoint:
    result = _get_result(wheel, key)
    if spacing < MIN_LABEL_SPACING and not (result and result.is_failed):
        label = ""
    if not result:
        return ChartPoint(wheel_name=wheel.name, label=label, x=x)
    estimate = result.estimate
    return ChartPoint(
        wheel_name=wheel.name,
        label=label,
        x=x,
        result=result,
        y=compute_y(estimate.value),
        interval=(compute_y(estimate.high), compute_y(estimate.low)) if estimate.has_interval else None,
        limits=(compute_y(result.limits.upper), compute_y(result.limits.lower)) if result.limits else None,
    )


def _compute_ticks(results: Sequence[KeyResult]) -> list[float]:
    """Return round values that span every value, interval and limit of `results`, with a margin."""
    from matplotlib.ticker import MaxNLocator

    values = [
        bound for result in results for bound in (result.estimate.value, result.estimate.low, result.estimate.high)
    ]
    values += [limit for result in results if result.limits for limit in (result.limits.lower, result.limits.upper)]
    finite_values = [value for value in values if math.isfinite(value)]
    lowest = min(finite_values)
    highest = max(finite_values)
    margin = 0.05 * ((highest - lowest) or abs(highest) or 1)
    bottom = max(lowest - margin, 0) if lowest >= 0 else lowest - margin
    return np.asarray(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(bottom, highest + margin)).round(9).tolist()
