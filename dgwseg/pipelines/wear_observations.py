"""Reading each image of a wear study, segmenting it at the physical scale of its predecessor, and registering it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dgwseg.config.data import Geometry
from dgwseg.data.reading import LoadedRecord
from dgwseg.exceptions import InputError
from dgwseg.metrology.image_measurement import MAX_GRIT_COUNT
from dgwseg.pipelines.measurable_image import extract_measurable_image
from dgwseg.pipelines.wheel_scale import RecordSegmenter
from dgwseg.topography.height_dataset import HeightDataset
from dgwseg.topography.image_topography import measure_topography
from dgwseg.wear.observation import Observation
from dgwseg.wear.registration import get_pixel_size_ratio, register_observations
from dgwseg.wear.transform import TransformFit

ZOOM_TOLERANCE = 0.1
"""A smaller relative difference between the expected and the registered zoom may be due to tilt."""
SCALE_RANGE = (1 / 64, 8)


@dataclass(frozen=True, kw_only=True)
class ObservationReader:
    heights: HeightDataset
    segmenter: RecordSegmenter | None
    regions_by_image: Mapping[str, Sequence[Any]]
    geometry: Geometry
    tool_diameter_um: float | None

    def read(
        self, loaded: LoadedRecord, spot: str, stage: str, predecessor: Observation | None
    ) -> tuple[Observation, TransformFit | None]:
        """Return the record's observation, and its registration to `predecessor` if that succeeds."""
        loaded, height_map = self.heights.load(loaded)
        warnings = self.heights.dataset.diagnostics.warnings
        fit = None
        if predecessor is None:
            observation = self._build_observation(loaded, spot, stage, None)
        else:
            pixel_size_ratio = get_pixel_size_ratio(predecessor, loaded.metadata.pixel_size_um)
            expected_zoom = pixel_size_ratio or 1
            observation = self._build_observation(loaded, spot, stage, _match_scale(predecessor, expected_zoom))
            fit = register_observations(predecessor, observation)
            if fit and not math.isclose(zoom := fit.transform.zoom, expected_zoom, rel_tol=ZOOM_TOLERANCE):
                if self.segmenter:
                    observation = self._build_observation(loaded, spot, stage, _match_scale(predecessor, zoom))
                if pixel_size_ratio:
                    warnings.append(
                        f"The pixels of {loaded.name} are {zoom:.3g} times as wide as those of "
                        f"{predecessor.source.name}, but their pixel sizes give {pixel_size_ratio:.3g}. "
                        "The counts do not depend on that. Correct the pixel sizes for the scale bars and the areas."
                    )
        if height_map:
            topography = measure_topography(height_map, observation.labels)
            warnings += [f"{loaded.name}: {warning}" for warning in topography.warnings]
            observation = replace(observation, topography=topography)
        return observation, fit

    def _build_observation(self, loaded: LoadedRecord, spot: str, stage: str, scale: float | None) -> Observation:
        image = extract_measurable_image(
            loaded,
            "",
            self.segmenter and replace(self.segmenter, fixed_scale=scale),
            self.regions_by_image[loaded.name],
            geometry=self.geometry,
            tool_diameter_um=self.tool_diameter_um,
        )
        if not image:
            raise InputError("Its labels are sparse and have no checked region: expected complete labels.")
        if (grit_count := image.labels.max()) > MAX_GRIT_COUNT:
            raise InputError(f"Its labels have {grit_count:,} grits: expected at most {MAX_GRIT_COUNT:,}.")
        # The picture of a height map is shaded from a fixed side, so it is no evidence about a turned specimen.
        photograph = None if self.heights.is_standalone else loaded.image
        return Observation(
            spot=spot,
            stage=stage,
            source=image.source,
            labels=image.labels,
            image=photograph.pixels if photograph else None,
            class_map=image.class_map,
        )


def _match_scale(predecessor: Observation, zoom: float) -> float | None:
    """Return the scale at which the network sees pixels that are `zoom` times as wide as it saw the predecessor's."""
    min_scale, max_scale = SCALE_RANGE
    return predecessor.source.scale and min(max(predecessor.source.scale * zoom, min_scale), max_scale)
