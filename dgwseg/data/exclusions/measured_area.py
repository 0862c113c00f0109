"""The part of an image that a job measures, from its excluded regions, the user's regions and the tool's geometry."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.label_image import IGNORE_LABEL, LabelImage
from dgwseg.config.data import Geometry
from dgwseg.data.exclusions.excluded_regions import (
    BACKGROUND,
    BLANK_MARGIN,
    DATA_BAR,
    POSSIBLE_BACKGROUND,
    SCALE_BAR,
    SPECIMEN_REGION_TYPES,
    UNCERTAIN_REGION_TYPES,
    ExcludedRegions,
    build_exclusion_mask,
    get_data_bar_height,
)
from dgwseg.data.exclusions.measurement_regions import has_specimen_outline, read_region
from dgwseg.data.exclusions.silhouette import Silhouette, fit_silhouette
from dgwseg.data.reading import LoadedRecord
from dgwseg.exceptions import InputError
from dgwseg.imaging.cylinder import Cylinder

MAX_UNCLEAR_FRACTION = 0.02
"""Up to this fraction of the measured area may be background without a question."""
DIAMETER_TOLERANCE = 0.25
"""Between `tool_diameter_um` and the silhouette. A wire's nominal diameter may or may not include its grits."""
ROUND_TOOL_WARNING = "The specimen is a band, and was measured as flat. If the tool is round, set geometry=cylinder."
SUSPECTED_BACKGROUND_WARNING = "The whole frame was measured. If a part of it is background, set specimen=detected."
UNCLEAR_EDGES_WARNING = "The tool's edges are indistinct. Check its measured diameter, or give tool_diameter_um=."
ASSUMED_AXIS_WARNING = (
    "No edge of the tool is visible, so its axis was taken to run through the image's centre, along the longer side."
)


@dataclass(frozen=True, kw_only=True, eq=False)
class MeasuredArea:
    """The pixels of one image that are measured."""

    mask: NDArray[np.bool_] | None
    """None if every pixel is measured."""
    cylinder: Cylinder | None = None
    descriptions: tuple[str, ...] = ()
    """The names of the areas that are not measured."""
    warnings: tuple[str, ...] = ()

    def apply(self, labels: LabelImage) -> None:
        """Set the pixels that are not measured to `IGNORE_LABEL` in `labels`, in place."""
        if self.mask is not None:
            labels[~self.mask] = IGNORE_LABEL


def select_measured_area(
    loaded: LoadedRecord,
    regions: Sequence[Any] = (),
    *,
    geometry: Geometry = "flat",
    tool_diameter_um: float | None = None,
) -> MeasuredArea:
    """Return the area to measure, or raise `InputError` if it is unclear.

    `regions` are values of `find_regions` other than None. One that outlines the specimen replaces the detected
    background, whereas a box or a label file's ignored areas only reduce the area.
    """
    excluded_regions = loaded.metadata.excluded_regions
    if not (excluded_regions or regions or geometry == "cylinder"):
        return MeasuredArea(mask=None)
    measured_regions = [read_region(region, loaded) for region in regions]
    if has_specimen_outline(loaded.record.labels):
        measured_regions.append(read_region(loaded.record.labels, loaded))
    outlines = [region.mask for region in measured_regions if region.is_specimen_outline]
    mask = np.ones(loaded.shape, bool)
    for region in measured_regions:
        mask &= region.mask
    overridden_types = SPECIMEN_REGION_TYPES if outlines else UNCERTAIN_REGION_TYPES
    descriptions = [region_type for region_type in excluded_regions if region_type not in overridden_types]
    mask &= ~build_exclusion_mask(excluded_regions, loaded.shape, descriptions)
    if regions:
        descriptions.append("outside the region")

    warnings = []
    cylinder = None
    if geometry == "cylinder":
        silhouette = _find_silhouette(loaded, outlines)
        if silhouette is None:
            warnings.append(ASSUMED_AXIS_WARNING)
        elif POSSIBLE_BACKGROUND in excluded_regions and not (outlines or tool_diameter_um):
            warnings.append(UNCLEAR_EDGES_WARNING)
        cylinder = _build_cylinder(loaded, silhouette, tool_diameter_um)
        mask &= cylinder.build_band_mask(mask.shape)
        descriptions.append("the flanks of the tool")
    elif BACKGROUND in excluded_regions and (silhouette := _find_silhouette(loaded, outlines)) and silhouette.width:
        warnings.append(ROUND_TOOL_WARNING)
    if not outlines:
        warnings += _check_uncertain_background(excluded_regions, mask)
    return MeasuredArea(mask=mask, cylinder=cylinder, descriptions=tuple(descriptions), warnings=tuple(warnings))


def _check_uncertain_background(regions: ExcludedRegions, measured_mask: NDArray[np.bool_]) -> list[str]:
    """Return a warning if `measured_mask` includes suspected background. Possible background raises `InputError`."""
    if regions.keys().isdisjoint(UNCERTAIN_REGION_TYPES):
        return []
    uncertain_mask = measured_mask & build_exclusion_mask(regions, measured_mask.shape, UNCERTAIN_REGION_TYPES)
    fraction = int(uncertain_mask.sum()) / max(int(measured_mask.sum()), 1)
    if fraction <= MAX_UNCLEAR_FRACTION:
        return []
    if POSSIBLE_BACKGROUND in regions:
        raise InputError(
            f"{fraction:.0%} of it may be background or specimen, and dgwseg-check hatches that area. Exclude it with "
            "specimen=detected, measure it with specimen=whole, or give the specimen's outline as region=."
        )
    return [SUSPECTED_BACKGROUND_WARNING]


def _find_silhouette(loaded: LoadedRecord, outlines: Sequence[NDArray[np.bool_]]) -> Silhouette | None:
    """Return the tool's edges. Those of `outlines` take precedence, unless they select only a part of the tool."""
    regions = loaded.metadata.excluded_regions
    hidden_mask = build_exclusion_mask(regions, loaded.shape, [DATA_BAR, SCALE_BAR])
    if loaded.annotation and not (loaded.image or regions):
        background_mask = loaded.annotation.labels == IGNORE_LABEL  # a predicted mask that was edited
    else:
        background_types = [BACKGROUND, BLANK_MARGIN, *UNCERTAIN_REGION_TYPES]
        background_mask = build_exclusion_mask(regions, loaded.shape, background_types)
    detected = fit_silhouette(~background_mask & ~hidden_mask, background_mask & ~hidden_mask)
    if not outlines:
        return detected
    outline_mask = np.logical_and.reduce(outlines)
    if detected and detected.width and not (outline_mask & background_mask).any():
        return detected
    return fit_silhouette(outline_mask & ~hidden_mask, ~outline_mask & ~hidden_mask)


def _build_cylinder(loaded: LoadedRecord, silhouette: Silhouette | None, diameter_um: float | None) -> Cylinder:
    """Return the tool's cylinder. Without `silhouette`, its axis is the image's longer center line."""
    pixel_size_um = loaded.metadata.pixel_size_um
    visible_diameter_px = silhouette.width if silhouette else None
    if not (diameter_um and pixel_size_um):
        if silhouette and visible_diameter_px:
            return silhouette.to_cylinder(visible_diameter_px / 2)
        raise InputError(
            "geometry=cylinder needs the tool's diameter, but two parallel edges of the tool were not found. Give "
            f"{'pixel_size_um=' if diameter_um else 'tool_diameter_um='}, or the outline of one tool as region=."
        )
    diameter_px = diameter_um / pixel_size_um
    if visible_diameter_px and not math.isclose(diameter_px, visible_diameter_px, rel_tol=DIAMETER_TOLERANCE):
        raise InputError(
            f"The tool is {visible_diameter_px * pixel_size_um:.4g} µm wide in the image, but "
            f"tool_diameter_um={diameter_um:g}. Correct that value or the pixel size, or give the outline as region=."
        )
    if silhouette:
        return silhouette.to_cylinder(diameter_px / 2)
    height, width = loaded.shape
    height -= get_data_bar_height(loaded.metadata.excluded_regions)
    return Cylinder((width - 1) / 2, (height - 1) / 2, 0 if width >= height else math.pi / 2, diameter_px / 2)
