"""The sentences of the wear report and of the terminal, from the content of summary.json."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dgwseg.reporting.page import MISSING_VALUE, format_count
from dgwseg.reporting.wear_summary import EVENTS, HEIGHT_LOSS, WEAR_FLAT_GROWTH
from dgwseg.wear.work import COUNTED_UNITS

type Fields = Mapping[str, Any]

FIGURE_TITLES = {
    "lost_share": "Lost",
    "broken_share": "Broken",
    "new_share": "New",
    "more_exposed_share": "More exposed",
    HEIGHT_LOSS: "Loss of height",
    WEAR_FLAT_GROWTH: "Growth of wear flats",
}


def describe_study(summary: Fields) -> str:
    """Return the sentences that say how much the wheel has worn from the first stage to the last, and how fast."""
    total = summary["total"]
    if total is None:
        steps = [step for step in summary["steps"] if step["unexplained_spots"] or not step["spots"]]
        return f"There is no total, because the step from {steps[0]['from']} to {steps[0]['to']} has no figures."
    opening = f"From {total['from']} to {total['to']}"
    if total["work"]:
        opening += f" ({format_work(total['work'], summary['work'])})"
    if summary["simulated"]:
        opening += " of this simulated wheel"
    if total["lost_share"] is None:
        return f"{opening}, no grit could be followed."
    if any(total[event] for event in EVENTS):
        text = f"{opening}, {_describe_figure(total, 'lost_share')} of the grits were lost"
        if total["broken_share"] is not None:
            text += f" and {_describe_figure(total, 'broken_share')} of the kept ones broke"
        if rates := total["rates"]:
            text += f", which is {format_rate(rates['lost_share'], 'lost_share')} lost"
            if total["broken_share"] is not None:
                text += f" and {format_rate(rates['broken_share'], 'broken_share')} broken"
            text += f" {format_rate_unit(summary['work'])}"
    else:
        text = f"{opening}, no grit was lost, broken or newly exposed beyond the noise floor"
    if total[HEIGHT_LOSS] is not None:
        text += f". The mean loss of height of the kept grits was {_describe_figure(total, HEIGHT_LOSS)}"
        if rates := total["rates"]:
            text += f", or {format_rate(rates[HEIGHT_LOSS], HEIGHT_LOSS)} {format_rate_unit(summary['work'])}"
    if total[WEAR_FLAT_GROWTH] is not None:
        verb = "shrank" if total[WEAR_FLAT_GROWTH] < 0 else "grew"
        text += f". Wear flats {verb} by {abs(total[WEAR_FLAT_GROWTH]):.2%} of the specimen's area"
    if summary["refused"]:
        text += f". This leaves out {format_count(len(summary['refused']), 'pair')} of images"
    return f"{text}."


def describe_step(step: Fields) -> str:
    """Return the counts of a step and its noise floor, on two lines or more."""
    if step["unexplained_spots"]:
        return f"no figures, since {', '.join(step['unexplained_spots'])} may have lost its grits."
    if not step["spots"]:
        return "no spot was compared."
    lost = f"{step['lost']} lost"
    if step["lost_share_ci"]:
        low, high = step["lost_share_ci"]
        lost += f" ({step['lost_share']:.1%}, from {low:.1%} to {high:.1%})"
    lines = [
        f"{step['kept']} kept, {lost}, {step['new']} new, {step['broken']} broken, "
        f"{step['more_exposed']} more exposed, {step['unsure']} unsure.",
        f"Noise floor: {_describe_noise_floor(step['noise_floor'])}.",
    ]
    if step["unknown_model_error"]:
        lines.append(f"{step['unknown_model_error']} These figures have no intervals.")
    return "\n  ".join(lines)


def format_figure(value: float | None, key: str) -> str:
    """Return the value of the figure `key` with its unit."""
    if value is None:
        return MISSING_VALUE
    if key == HEIGHT_LOSS:
        return f"{value:z.1f} µm"
    return f"{value:z.2%}" if key == WEAR_FLAT_GROWTH else f"{value:.1%}"


def format_rate(value: float | None, key: str) -> str:
    """Return the rate of the figure `key` with two significant digits, and without the unit of work."""
    if value is None:
        return MISSING_VALUE
    return f"{_format_significant(value)} µm" if key == HEIGHT_LOSS else f"{_format_significant(100 * value)}%"


def format_rate_unit(work: Fields) -> str:
    return f"per {work['unit']}" if work["unit"] else f"per unit of {work['column']}"


def format_work(value: float, work: Fields) -> str:
    unit = work["unit"] or work["column"]
    return f"{value:,.10g} {unit if value == 1 else COUNTED_UNITS.get(unit, unit)}"


def format_length(noise_floor: Fields, name: str) -> str:
    """Return a length of the noise floor in µm, or else in pixels."""
    for suffix, unit in (("um", "µm"), ("px", "px")):
        if (value := noise_floor[f"{name}_{suffix}"]) is not None:
            return f"{_format_significant(round(value, 3))} {unit}"
    return MISSING_VALUE


def _describe_figure(fields: Fields, key: str) -> str:
    text = format_figure(fields[key], key)
    if interval := fields[f"{key}_ci"]:
        text += f" ({format_figure(interval[0], key)} to {format_figure(interval[1], key)})"
    return text


def _describe_noise_floor(floor: Fields) -> str:
    parts = []
    if floor["outline_px"] is not None:
        parts.append(f"outlines repeat to {format_length(floor, 'outline')}")
    if floor["area_change"] is not None:
        parts.append(f"a grit's area must change by {floor['area_change']:.0%}")
    if floor["brightness_change"] is None:
        parts.append("no images confirm the changes")
    else:
        parts.append(f"its brightness must change by {floor['brightness_change']:.0%}")
    return "; ".join([*parts, f"grits under {format_length(floor, 'min_diameter')} are not followed"])


def _format_significant(value: float) -> str:
    return np.format_float_positional(value + 0.0, precision=2, fractional=False, trim="-")
