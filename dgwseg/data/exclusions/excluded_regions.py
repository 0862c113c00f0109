"""The regions of a micrograph that do not show the specimen."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.label_image import LabelImage, relabel_sequential
from dgwseg.annotations.rasterization import fill_ignored_regions
from dgwseg.annotations.shapes import Polygon, Shape, make_box, make_ring
from dgwseg.annotations.tracing import trace_polygons
from dgwseg.config.data import SpecimenMode
from dgwseg.data.exclusions.appearance import GRID_SIDE_PX
from dgwseg.data.exclusions.background import Finding, detect_background
from dgwseg.data.exclusions.data_bar import detect_data_bar_height
from dgwseg.data.exclusions.field_stop import detect_field_stop
from dgwseg.data.exclusions.margins import detect_blank_margins
from dgwseg.data.exclusions.scale_bars import detect_scale_bars
from dgwseg.imaging.arrays import RGBImage
from dgwseg.imaging.transforms import fit_shape

type ExcludedRegions = dict[str, list]
"""Polygons by region type, as nested lists, so that they can be serialized in a mask's provenance."""

DATA_BAR = "data bar"
BLANK_MARGIN = "blank margin"
SCALE_BAR = "scale bar"
BACKGROUND = "background"
OUT_OF_FOCUS = "out of focus"
POSSIBLE_BACKGROUND = "possible background"
"""An area that may be background or specimen. It is not excluded, and a measurement asks about it."""
SUSPECTED_BACKGROUND = "suspected background"
"""An area that is probably specimen. It is not excluded, and a measurement has a note about it."""
UNCERTAIN_REGION_TYPES = (POSSIBLE_BACKGROUND, SUSPECTED_BACKGROUND)
CERTAIN_REGION_TYPES = (BACKGROUND, OUT_OF_FOCUS)
OVERLAY_REGION_TYPES = (BLANK_MARGIN, SCALE_BAR)
SPECIMEN_REGION_TYPES = (*CERTAIN_REGION_TYPES, *UNCERTAIN_REGION_TYPES)
"""The types that `specimen=` and the user's outline of the specimen override."""
REGION_TYPES_BY_FINDING = {
    Finding.BACKGROUND: BACKGROUND,
    Finding.OUT_OF_FOCUS: OUT_OF_FOCUS,
    Finding.UNCLEAR: POSSIBLE_BACKGROUND,
    Finding.SUSPECTED: SUSPECTED_BACKGROUND,
}


def find_excluded_regions(
    pixels: RGBImage, recorded_bar_rows: int = 0, specimen: SpecimenMode = "auto"
) -> ExcludedRegions:
    """Return the data bar, blank margins, scale bars and background of an image.

    `recorded_bar_rows` is the data bar's height in the file's metadata. With 0, it is detected from `pixels`.
    """
    height, width = pixels.shape[:2]
    frame = pixels[: height - (recorded_bar_rows or detect_data_bar_height(pixels))]
    margins = []
    for (rows, columns), mask in detect_blank_margins(frame):
        margins.extend(trace_polygons(mask > 0, columns.start, rows.start))
    polygons_by_type = {
        DATA_BAR: [[make_box(0, len(frame), width, height)]] if len(frame) < height else [],
        BLANK_MARGIN: margins + detect_field_stop(frame),
        SCALE_BAR: [
            [make_box(columns.start, rows.start, columns.stop, rows.stop)] for rows, columns in detect_scale_bars(frame)
        ],
    }
    regions = {region_type: _to_lists(polygons) for region_type, polygons in polygons_by_type.items() if polygons}
    return regions | _find_background_regions(pixels, regions, specimen)


def _find_background_regions(pixels: RGBImage, regions: ExcludedRegions, specimen: SpecimenMode) -> ExcludedRegions:
    """Return the regions of `SPECIMEN_REGION_TYPES`, for an image whose other excluded regions are `regions`."""
    if specimen == "whole":
        return {}
    frame = pixels[: len(pixels) - get_data_bar_height(regions)]
    shape = fit_shape(frame.shape, GRID_SIDE_PX)
    valid_mask = ~build_exclusion_mask(regions, shape, OVERLAY_REGION_TYPES, max(shape) / max(frame.shape[:2]))
    background = detect_background(frame, valid_mask)
    if background is None:
        return {}
    region_type = REGION_TYPES_BY_FINDING[background.finding]
    return apply_specimen_mode({region_type: _to_lists(background.polygons)}, specimen)


def _to_lists(polygons: Iterable[Polygon]) -> list:
    return [[ring.tolist() for ring in polygon] for polygon in polygons]


def apply_specimen_mode(regions: ExcludedRegions, specimen: SpecimenMode) -> ExcludedRegions:
    """Return `regions` as the value of `specimen=` resolves their background."""
    if specimen == "whole":
        return {key: polygons for key, polygons in regions.items() if key not in SPECIMEN_REGION_TYPES}
    if specimen == "detected":
        return {BACKGROUND if key in UNCERTAIN_REGION_TYPES else key: polygons for key, polygons in regions.items()}
    return regions


def ignore_excluded_regions(labels: LabelImage, regions: ExcludedRegions) -> None:
    """Set `regions` to `IGNORE_LABEL` in `labels`, in place. `UNCERTAIN_REGION_TYPES` stay as they are."""
    fill_ignored_regions(labels, _build_shapes(regions, regions.keys() - UNCERTAIN_REGION_TYPES))


def ignore_background(labels: LabelImage, regions: ExcludedRegions) -> LabelImage:
    """Return `labels`, numbered from 1, with a certain background ignored. They are modified in place."""
    if regions.keys().isdisjoint(CERTAIN_REGION_TYPES):
        return labels
    fill_ignored_regions(labels, _build_shapes(regions, CERTAIN_REGION_TYPES))
    return relabel_sequential(labels)


def build_exclusion_mask(
    regions: ExcludedRegions, shape: tuple[int, ...], region_types: Iterable[str], scale: float = 1
) -> NDArray[np.bool_]:
    """Return the mask of the regions of `region_types`, in an image of `shape` that was resized by `scale`."""
    labels = np.zeros(shape[:2], np.int32)
    fill_ignored_regions(labels, _build_shapes(regions, region_types, scale))
    return labels != 0


def _build_shapes(regions: ExcludedRegions, region_types: Iterable[str], scale: float = 1) -> list[Shape]:
    polygons = (polygon for region_type in region_types for polygon in regions.get(region_type, ()))
    return [Shape([[make_ring(ring) * scale for ring in polygon]]) for polygon in polygons]


def get_data_bar_height(regions: ExcludedRegions) -> int:
    """Return the number of rows in the data bar among `regions`, or 0 if there is none."""
    if DATA_BAR not in regions:
        return 0
    vertices = np.array(regions[DATA_BAR][0][0])
    return int(np.ptp(vertices[:, 1]))
