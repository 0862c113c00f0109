"""summary.json of dgwseg-wear."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from dgwseg.annotations.class_names import sort_class_names
from dgwseg.metrology.estimate import Estimate
from dgwseg.wear.matching import Fate
from dgwseg.wear.steps import WearStep
from dgwseg.wear.totals import compound_fractions, sum_estimates
from dgwseg.wear.tracker import TrackedImage, WearTracker
from dgwseg.wear.work import Work

EVENTS = ("lost", "new", "broken", "more_exposed")
HEIGHT_LOSS = "height_loss_mean_um"
WEAR_FLAT_GROWTH = "wear_flat_fraction_change"
SIGNIFICANT_DIGITS = 5


def build_wear_summary(tracker: WearTracker, work: Work | None = None) -> dict[str, Any]:
    """Return the content of summary.json."""
    steps = tracker.steps
    return {
        "steps": [_summarize_step(step, work) for step in steps],
        "total": _summarize_total(steps, work) if all(step.has_figures for step in steps) else None,
        "stages": [
            _summarize_stage(stage, [image for image in tracker.tracked_images if image.stage == stage], work)
            for stage in tracker.stages
        ],
        "work": work and {"column": work.column, "unit": work.unit},
        "refused": [message for step in steps for message in step.rejections],
        "simulated": tracker.is_simulated,
    }


def accumulate_figures(steps: Sequence[WearStep]) -> dict[str, Estimate]:
    """Return the figures from the start of the first of `steps` to the end of the last, by their keys."""
    proportions = [step.compute_proportions() for step in steps]
    figures = {
        f"{event}_share": compound_fractions([proportion[event].estimate() for proportion in proportions])
        for event in EVENTS
    }
    figures[HEIGHT_LOSS] = sum_estimates([step.estimate_height_loss() for step in steps])
    flat_fractions = [step.compute_wear_flat_fractions() or (math.nan, math.nan) for step in steps]
    figures[WEAR_FLAT_GROWTH] = Estimate(sum(later - earlier for earlier, later in flat_fractions))
    if any(step.unknown_model_error for step in steps):
        return {key: Estimate(figure.value) for key, figure in figures.items()}
    return figures


def _summarize_total(steps: Sequence[WearStep], work: Work | None) -> dict[str, Any]:
    first_stage = steps[0].earlier_stage
    last_stage = steps[-1].later_stage
    figures = accumulate_figures(steps)
    work_done = work and work.get_difference(first_stage, last_stage)
    return {
        "from": first_stage,
        "to": last_stage,
        **{event: sum(step.compute_proportions()[event].count for step in steps) for event in EVENTS},
        **_serialize_estimates(figures),
        "work": work_done,
        "rates": _serialize_estimates({key: value.scale(1 / work_done) for key, value in figures.items()})
        if work_done
        else None,
    }


def _summarize_step(step: WearStep, work: Work | None) -> dict[str, Any]:
    proportions = step.compute_proportions()
    kept_share = proportions["kept"].estimate()
    area_changes = step.area_changes
    figures = {
        "kept": proportions["kept"].count,
        **_serialize_estimates({"kept_share": Estimate(kept_share.value) if step.unknown_model_error else kept_share}),
        **_summarize_total([step], work),
        "bases": {name: proportion.total for name, proportion in proportions.items()},
        "unsure": step.count_earlier_grits(Fate.UNSURE),
        "unconfirmed": sum(match.unconfirmed_count for match in step.matches),
        "median_area_change": _round(np.median(area_changes)) if len(area_changes) else None,
        "height_loss_count": len(step.height_losses_um),
        "wear_flat_fractions": [*map(_round, step.compute_wear_flat_fractions() or ())] or None,
        **_summarize_classes(step),
    }
    if step.unexplained_spots:
        figures = dict.fromkeys(figures)
    identity = {
        "from": step.earlier_stage,
        "to": step.later_stage,
        "work": work and work.get_difference(step.earlier_stage, step.later_stage),
    }
    return {
        **(identity | figures | identity),
        "noise_floor": _summarize_noise_floor(step) if step.results else None,
        "spots": len(step.results),
        "refused": step.rejections,
        "unexplained_spots": step.unexplained_spots,
        "unknown_model_error": step.unknown_model_error,
    }


def _summarize_classes(step: WearStep) -> dict[str, Any]:
    changes = step.sum_class_changes()
    names = sort_class_names({name for pair in changes.transitions for name in pair} | {*changes.lost, *changes.new})
    if len(names) < 2:
        return dict.fromkeys(("class_transitions", "lost_by_class", "new_by_class"))
    return {
        "class_transitions": {old: {new: changes.transitions[old, new] for new in names} for old in names},
        "lost_by_class": {name: changes.lost[name] for name in names},
        "new_by_class": {name: changes.new[name] for name in names},
    }


def _summarize_noise_floor(step: WearStep) -> dict[str, float | None]:
    """Return the median of each quantity over the spots."""
    floors = [match.noise_floor for match in step.matches]
    pixel_sizes_um = np.array([result.pixel_size_um for result in step.results], float)
    values: dict[str, Iterable[float]] = {
        "area_change": [floor.area_change for floor in floors],
        "brightness_change": [floor.brightness_change for floor in floors],
    }
    for name in ("registration", "outline", "min_diameter"):
        lengths_px = [getattr(floor, f"{name}_px") for floor in floors]
        values |= {f"{name}_px": lengths_px, f"{name}_um": pixel_sizes_um * lengths_px}
    known_values = {key: [*filter(math.isfinite, spot_values)] for key, spot_values in values.items()}
    return {key: _round(np.median(known)) if known else None for key, known in known_values.items()}


def _summarize_stage(stage: str, images: Sequence[TrackedImage], work: Work | None) -> dict[str, Any]:
    class_counts = sum((Counter(image.class_counts.counts) for image in images if image.class_counts), Counter[str]())
    protrusions_um = np.concatenate([[], *(image.protrusions_um[image.fates != Fate.HOLE] for image in images)])
    protrusions_um = protrusions_um[np.isfinite(protrusions_um)]
    class_fractions = {
        name: _round(class_counts[name] / class_counts.total()) for name in sort_class_names(class_counts)
    }
    return {
        "name": stage,
        "work": work and work.values_by_stage[stage],
        "grit_counts": {image.spot: int(np.count_nonzero(image.fates != Fate.HOLE)) for image in images},
        "class_fractions": class_fractions or None,
        "protrusion_mean_um": _round(protrusions_um.mean()) if len(protrusions_um) else None,
    }


def _serialize_estimates(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, estimate in estimates.items():
        fields[key] = _round(estimate.value) if estimate.is_known else None
        fields[f"{key}_ci"] = [_round(estimate.low), _round(estimate.high)] if estimate.has_interval else None
    return fields


def _round(value: float | np.floating) -> float:
    return float(f"{round(float(value), 12):.{SIGNIFICANT_DIGITS}g}") + 0.0
