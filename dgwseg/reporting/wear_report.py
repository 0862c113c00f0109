"""report.html of dgwseg-wear."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from dgwseg.reporting import wear_text
from dgwseg.reporting.page import create_figure, encode_figure_uri, write_page
from dgwseg.reporting.wear_gallery import CATEGORY_COLORS, CATEGORY_TITLES, WearGallery
from dgwseg.reporting.wear_summary import EVENTS, HEIGHT_LOSS, WEAR_FLAT_GROWTH, accumulate_figures
from dgwseg.text import natural_sort_key
from dgwseg.wear.steps import WearStep

PANELS = {
    "Grits (%)": ([f"{event}_share" for event in EVENTS], 100),
    "Mean loss of height (µm)": ([HEIGHT_LOSS], 1),
    "Growth of wear flats (% of the area)": ([WEAR_FLAT_GROWTH], 100),
}
"""By the title of its y axis, the figures of each panel and their factor."""
MAX_STAGE_TICK_COUNT = 20
MAX_TICK_LENGTH = 24
LINE_COLOR = (59, 125, 191)


def write_wear_report(
    path: Path, summary: dict[str, Any], steps: Sequence[WearStep], gallery: WearGallery, warnings: Sequence[str] = ()
) -> None:
    """Write the report for `summary`, which is the content of summary.json for `steps`."""
    write_page(
        path,
        "wear.html",
        summary=summary,
        text=wear_text,
        warnings=warnings,
        figure_titles={
            key: title
            for key, title in wear_text.FIGURE_TITLES.items()
            if key.endswith("_share") or any(step[key] is not None for step in summary["steps"])
        },
        spots=sorted({spot for stage in summary["stages"] for spot in stage["grit_counts"]}, key=natural_sort_key),
        category_titles=CATEGORY_TITLES,
        category_colors=CATEGORY_COLORS,
        gallery=gallery,
        trend_uri=_plot_trend(summary, list(takewhile(lambda step: step.has_figures, steps))),
    )


def _plot_trend(summary: dict[str, Any], steps: Sequence[WearStep]) -> str | None:
    """Return the data URI of the totals since the first stage against the work, or else against the stages."""
    if not steps:
        return None
    stages = summary["stages"][: len(steps) + 1]
    positions = np.array([stage["work"] for stage in stages]) if summary["work"] else np.arange(len(stages))
    totals = [accumulate_figures(steps[:count]) for count in range(1, len(stages))]
    panels = {title: panel for title, panel in PANELS.items() if totals[0][panel[0][0]].is_known}
    if not panels:
        return None
    figure = create_figure(9.6 if len(panels) > 1 else 7, 3.4)
    for axes, (title, (keys, factor)) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        for key in keys:
            rows = [(0, 0, 0), *((total[key].value, total[key].low, total[key].high) for total in totals)]
            values, lows, highs = factor * np.array(rows).T
            color = np.array(CATEGORY_COLORS.get(key.removesuffix("_share"), LINE_COLOR)) / 290
            axes.plot(positions, values, marker="o", markersize=4, color=color, label=wear_text.FIGURE_TITLES[key])
            axes.fill_between(positions, lows, highs, color=color, alpha=0.12, linewidth=0)
        if len(keys) > 1:
            axes.legend(fontsize="small")
        if summary["work"]:
            axes.set_xlabel(summary["work"]["column"], parse_math=False)
        else:
            ticks = positions[:: len(stages) // MAX_STAGE_TICK_COUNT + 1]
            names = [stages[index]["name"][:MAX_TICK_LENGTH] for index in ticks]
            axes.set_xticks(ticks, names, parse_math=False, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_ylabel(title)
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    return encode_figure_uri(figure)
