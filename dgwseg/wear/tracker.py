"""Tracking of grits through all stages of a wear study."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

from dgwseg.annotations.class_counts import ClassCounts
from dgwseg.metrology.image_measurement import MeasurementSource
from dgwseg.metrology.model_validation import explain_unknown_error
from dgwseg.wear.comparison import Comparison, compare_observations
from dgwseg.wear.matching import Fate
from dgwseg.wear.observation import Observation
from dgwseg.wear.registration import get_pixel_size_ratio
from dgwseg.wear.steps import WearStep
from dgwseg.wear.transform import TransformFit

REGISTRATION_FAILURE = "they do not show one place. That takes about ten grits in common, or images of the same bond."
RELIABLE_GRIT_COUNT = 10
"""With fewer grits, registration may fail on one spot."""
DEFICIT_SIGNIFICANCE = 0.01


@dataclass(frozen=True, eq=False, kw_only=True)
class TrackedImage:
    """The tracks of one image. It holds no pixels, so a study of any size fits in memory."""

    spot: str
    stage: str
    source: MeasurementSource
    class_counts: ClassCounts | None
    label_ids: NDArray
    """This and the following arrays have one item for each grit of the image, up to `ended_track_ids`."""
    centroids: NDArray
    areas: NDArray
    class_names: NDArray[np.str_]
    protrusions_um: NDArray[np.float64]
    track_ids: NDArray[np.int64]
    fates: NDArray[np.str_]
    changes: NDArray[np.str_]
    """`broken`, `more_exposed` or an empty string."""
    area_changes: NDArray[np.float64]
    height_losses_um: NDArray[np.float64]
    ended_track_ids: NDArray[np.int64]
    """The tracks of the previous stage that do not continue in this image."""
    ended_fates: NDArray[np.str_]
    ended_changes: NDArray[np.str_]


class WearTracker:
    """Links the grits of consecutive stages into tracks. Only the most recent observation is kept in memory.

    `on_comparison` is called for each pair of images that is compared, while their pixels are available.
    """

    def __init__(self, stages: Sequence[str], on_comparison: Callable[[Comparison], object] | None = None) -> None:
        self.stages = list(stages)
        self.tracked_images: list[TrackedImage] = []
        self._steps_by_stages = {
            (earlier, later): WearStep(earlier_stage=earlier, later_stage=later) for earlier, later in pairwise(stages)
        }
        self._on_comparison = on_comparison
        self._previous: Observation | None = None
        self._previous_cavity_mask: NDArray[np.bool_] | None = None
        self._next_track_id = 1

    @property
    def steps(self) -> list[WearStep]:
        return list(self._steps_by_stages.values())

    @property
    def is_simulated(self) -> bool:
        """Whether any image is simulated."""
        return any(image.source.simulated for image in self.tracked_images)

    def get_predecessor(self, spot: str, stage: str) -> Observation | None:
        """Return the most recent observation if it is of `spot` at the stage before `stage`."""
        previous = self._previous
        if previous and previous.spot == spot and (previous.stage, stage) in self._steps_by_stages:
            return previous
        return None

    def add_observation(self, observation: Observation, fit: TransformFit | None) -> None:
        """Track the grits of the next image. Observations must be sorted by spot, and then by stage.

        `fit` registers the observation to its predecessor. It is None if there is none, or if registration failed.
        """
        grit_count = len(observation.grits)
        track_ids = self._next_track_id + np.arange(grit_count)
        self._next_track_id += grit_count
        fates = np.full(grit_count, Fate.FIRST)
        changes = np.full(grit_count, "")
        area_changes = np.full(grit_count, np.nan)
        height_losses_um = np.full(grit_count, np.nan)
        ended_track_ids = track_ids[:0]
        ended_fates = fates[:0]
        ended_changes = changes[:0]
        comparison = self._compare_with_predecessor(observation, fit)
        if comparison:
            match = comparison.result.match
            previous = self.tracked_images[-1]
            is_matched = match.matched_index >= 0
            earlier_indices = match.matched_index[is_matched]
            earlier_changes = np.select([match.is_broken, match.is_more_exposed], ["broken", "more_exposed"], "")
            track_ids[is_matched] = previous.track_ids[earlier_indices]
            changes = np.append(earlier_changes, "")[match.matched_index]
            area_changes[is_matched] = match.area_change[earlier_indices]
            height_losses_um[is_matched] = comparison.result.height_losses_um[earlier_indices]
            fates = match.later_fates
            has_ended = ~np.isin(previous.track_ids, track_ids) & (previous.fates != Fate.HOLE)
            ended_track_ids = previous.track_ids[has_ended]
            ended_fates = match.earlier_fates[has_ended]
            ended_changes = earlier_changes[has_ended]
        self.tracked_images.append(
            TrackedImage(
                spot=observation.spot,
                stage=observation.stage,
                source=observation.source,
                class_counts=observation.class_counts,
                label_ids=observation.grits.label,
                centroids=observation.grits.centroid,
                areas=observation.grits.area,
                class_names=observation.class_names,
                protrusions_um=observation.protrusions_um,
                track_ids=track_ids,
                fates=fates,
                changes=changes,
                area_changes=area_changes,
                height_losses_um=height_losses_um,
                ended_track_ids=ended_track_ids,
                ended_fates=ended_fates,
                ended_changes=ended_changes,
            )
        )
        self._previous = observation
        self._previous_cavity_mask = comparison.later_cavity_mask if comparison else None

    def _compare_with_predecessor(self, later: Observation, fit: TransformFit | None) -> Comparison | None:
        """Return the comparison with the same spot at the previous stage, if possible, and record it in its step."""
        earlier = self.get_predecessor(later.spot, later.stage)
        if earlier is None:
            return None
        step = self._steps_by_stages[earlier.stage, later.stage]
        model_problem = _explain_unsuitable_model(earlier) or _explain_unsuitable_model(later)
        if model_problem or not fit:
            message = f"{earlier.source.name} and {later.source.name} were not compared: "
            message += model_problem or REGISTRATION_FAILURE
            if _has_grit_deficit(earlier, later):
                step.unexplained_spots.append(later.spot)
                message += (
                    f" They have {len(earlier.grits):,} and {len(later.grits):,} grits, so this spot may have lost its "
                    "grits, and the step has no figures. Correct its files, or leave them out with exclude=."
                )
            step.rejections.append(message)
            return None

        is_hole = self.tracked_images[-1].fates == Fate.HOLE
        comparison = compare_observations(earlier, later, fit, is_hole=is_hole, cavity_mask=self._previous_cavity_mask)
        step.results.append(comparison.result)
        for source in (earlier.source, later.source):
            if source.model and not step.unknown_model_error:
                step.unknown_model_error = explain_unknown_error(source.model, simulated_images=source.simulated)
        if self._on_comparison:
            self._on_comparison(comparison)
        return comparison


def _explain_unsuitable_model(observation: Observation) -> str | None:
    """Return why a model's predictions for a photograph cannot be used, or None if they can."""
    source = observation.source
    if source.ood_reasons:
        reason = ", ".join(source.ood_reasons)
    elif observation.image is not None and source.model and source.model.simulated and not source.simulated:
        reason = "it knows only simulated wheels"
    else:
        return None
    return f"the model does not suit {source.name} ({reason})."


def _has_grit_deficit(earlier: Observation, later: Observation) -> bool:
    """Return whether `later` has so few grits that their loss may be why the two could not be compared."""
    earlier_count = len(earlier.grits)
    later_count = len(later.grits)
    if later_count < min(earlier_count, RELIABLE_GRIT_COUNT):
        return True
    later_area = later.specimen_area * (get_pixel_size_ratio(earlier, later.source.pixel_size_um) or 1) ** 2
    later_area_fraction = later_area / max(earlier.specimen_area + later_area, 1)
    return bool(binom.cdf(later_count, earlier_count + later_count, later_area_fraction) < DEFICIT_SIGNIFICANCE)
