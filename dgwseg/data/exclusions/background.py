"""Detecting the part of an image that does not show the tool, or shows it out of focus."""

from dataclasses import dataclass
from enum import IntEnum, auto

import cv2
import numpy as np

from dgwseg.annotations.shapes import Polygon
from dgwseg.annotations.tracing import trace_polygons
from dgwseg.data.exclusions.appearance import Appearance, Mask, blur_map, compute_appearance, erode_mask, resize_mask
from dgwseg.data.exclusions.partition_evidence import PartitionEvidence
from dgwseg.data.exclusions.partitions import partition_by_band, partition_by_detail
from dgwseg.imaging.arrays import RGBImage

MIN_SIDE_PX = 128
SMALL_IMAGE_SIDE_PX = 320
"""A smaller image resolves too few grits to tell a doubtful tool from a single rough particle."""
MIN_VALID_FRACTION = 0.1
MIN_BAND_BACKGROUND_FRACTION = 0.03
MIN_BACKGROUND_FRACTION = 0.08
"""Unless two parallel edges bound it, a smaller area is not told with certainty from a hole or a large grit."""
MIN_BLOB_COUNT = 25
"""A tool carries many grits, each of which gives about three blobs. A single particle or fibre has few."""
MAX_BLOB_DENSITY_RATIO = 0.25
MIN_TOOL_FRACTION = 0.15
"""Of the image, unless the tool is a band."""
MAX_DETAIL_RATIO = 1.5
"""A band that is smoother than its surroundings by more than this is an object on the specimen."""
MAX_CLEAR_CONFUSION = 0.15
MAX_CONFUSION = 0.35
MIN_COLOR_STEP = 0.13
MAX_BLANK_DETAIL_RATIO = 0.45
"""An area with less detail than this, relative to the bond's, is not bond in focus."""
MAX_CONCAVITY = 2.5
MAX_STRAIGHT_EDGE_CONCAVITY = 4.5
"""Higher, because grits protrude from a wire by a larger fraction of the image."""
MIN_BLUR_RATIO = 1.8
BOUNDARY_UNCERTAINTY = 2.5
"""In cells. The final boundary is the strongest edge within this distance."""


class Finding(IntEnum):
    """What the less detailed part of a partition is, in order of precedence."""

    BACKGROUND = auto()
    OUT_OF_FOCUS = auto()
    UNCLEAR = auto()
    SUSPECTED = auto()
    """There is too little evidence for a question, since a single particle or fibre on a support gives as much."""


@dataclass(frozen=True, kw_only=True)
class DetectedBackground:
    finding: Finding
    polygons: list[Polygon]


def detect_background(pixels: RGBImage, valid_mask: Mask) -> DetectedBackground | None:
    """Return the area that is not the tool in focus, or None if the tool fills the image.

    `pixels` has no data bar. `valid_mask`, of any resolution, is false on margins and scale bars.
    """
    if min(pixels.shape[:2]) < MIN_SIDE_PX:
        return None
    appearance = compute_appearance(pixels, valid_mask)
    if appearance.valid_mask.mean() < MIN_VALID_FRACTION or min(appearance.valid_mask.shape) < 8:
        return None
    evidence = _find_band(appearance)
    finding = _classify_band(evidence)
    if finding is not Finding.BACKGROUND or evidence.straight_edge_count < 2:
        free_form = PartitionEvidence(appearance, partition_by_detail(appearance))
        free_form_finding = _classify_free_form(free_form)
        if free_form_finding and (finding is None or free_form_finding <= finding):
            finding = free_form_finding
            evidence = free_form
    if finding is None:
        return None
    is_small = min(pixels.shape[:2]) < SMALL_IMAGE_SIDE_PX
    if is_small and not (finding <= Finding.OUT_OF_FOCUS and _is_blank(evidence) and _is_grit_free(evidence)):
        finding = Finding.SUSPECTED
    if finding is Finding.OUT_OF_FOCUS:
        background_mask = blur_map(evidence.tool_mask, 2 * BOUNDARY_UNCERTAINTY) < 0.6
    else:
        background_mask = ~_snap_to_edges(appearance, evidence.tool_mask)
    return DetectedBackground(finding=finding, polygons=_trace_scaled_polygons(background_mask, pixels.shape))


def _is_separable(evidence: PartitionEvidence) -> bool:
    return (
        evidence.has_both_parts
        and evidence.background_fraction >= MIN_BAND_BACKGROUND_FRACTION
        and evidence.confusion <= MAX_CONFUSION
    )


def _is_blank(evidence: PartitionEvidence) -> bool:
    """Return whether the background is far smoother than any bond, and nothing in the tool resembles it."""
    return evidence.bond_detail_ratio < MAX_BLANK_DETAIL_RATIO and evidence.confusion < MAX_CLEAR_CONFUSION / 2


def _is_defocused(evidence: PartitionEvidence) -> bool:
    """Return whether the background continues the tool, with its coarse features but without its fine ones."""
    return (
        evidence.detail_ratio < MAX_BLANK_DETAIL_RATIO
        and evidence.color_step < 2 * MIN_COLOR_STEP
        and evidence.blur_ratio > MIN_BLUR_RATIO
    )


def _is_grit_free(evidence: PartitionEvidence) -> bool:
    """Return whether the background has far fewer blobs per area than the tool."""
    area_ratio = evidence.background_fraction / (1 - evidence.background_fraction)
    return evidence.background_blob_count <= MAX_BLOB_DENSITY_RATIO * area_ratio * evidence.tool_blob_count


def _find_band(appearance: Appearance) -> PartitionEvidence:
    """Return the most distinct band. The two areas beside it are the tool only if it is smooth, as a slot is."""
    partition = partition_by_band(appearance)
    evidence = PartitionEvidence(appearance, partition)
    if _is_separable(evidence) and evidence.component_count == 2 and evidence.detail_ratio > MAX_BLANK_DETAIL_RATIO:
        return PartitionEvidence(appearance, partition.invert())
    return evidence


def _classify_band(evidence: PartitionEvidence) -> Finding | None:
    """Return the finding for one or two straight edges, beyond which the background may be noisy or textured."""
    if not (_is_separable(evidence) and evidence.component_count == 1 and evidence.straight_edge_count):
        return None
    if evidence.concavity > MAX_STRAIGHT_EDGE_CONCAVITY or evidence.bond_detail_ratio > MAX_DETAIL_RATIO:
        return None
    is_clear = evidence.confusion <= MAX_CLEAR_CONFUSION
    if evidence.straight_edge_count == 1:
        # One edge may also be a shadow or a groove on the tool, which has grits on both sides.
        if not (is_clear and evidence.color_step >= 2 * MIN_COLOR_STEP and evidence.tool_blob_count >= MIN_BLOB_COUNT):
            return None
        if evidence.background_fraction < MIN_BACKGROUND_FRACTION:
            return Finding.SUSPECTED
        return Finding.BACKGROUND if _is_grit_free(evidence) else Finding.UNCLEAR
    differs_from_bond = evidence.color_step >= MIN_COLOR_STEP or _is_blank(evidence)
    differs_slightly = evidence.color_step >= MIN_COLOR_STEP / 2 or _is_grit_free(evidence)
    if not (differs_from_bond or differs_slightly):
        return None
    if is_clear and differs_from_bond:
        return _weigh_blob_count(evidence, Finding.BACKGROUND)
    return Finding.UNCLEAR if evidence.tool_blob_count >= MIN_BLOB_COUNT else None


def _classify_free_form(evidence: PartitionEvidence) -> Finding | None:
    """Return the finding for an outline of any shape, beyond which the background must be smooth."""
    if not (_is_separable(evidence) and evidence.background_fraction >= MIN_BACKGROUND_FRACTION):
        return None
    if evidence.detail_ratio > MAX_BLANK_DETAIL_RATIO or evidence.confusion > MAX_CLEAR_CONFUSION:
        return None
    is_outlined = evidence.concavity < MAX_CONCAVITY
    if is_outlined and _is_blank(evidence):
        finding = Finding.BACKGROUND
    elif evidence.component_count == 1 and _is_defocused(evidence):
        finding = Finding.OUT_OF_FOCUS
    elif evidence.color_step >= 2 * MIN_COLOR_STEP and (is_outlined or _is_blank(evidence)):
        finding = Finding.UNCLEAR
    else:
        return None
    # A cluster of particles has such an outline too, so more is required than of a band.
    is_large = 1 - evidence.background_fraction >= MIN_TOOL_FRACTION
    if evidence.tool_blob_count < 2 * MIN_BLOB_COUNT * evidence.component_count:
        is_single_tool = is_large and finding is Finding.BACKGROUND and evidence.component_count == 1
        return _weigh_blob_count(evidence, Finding.UNCLEAR) if is_single_tool else None
    return finding if is_large else Finding.SUSPECTED


def _weigh_blob_count(evidence: PartitionEvidence, finding: Finding) -> Finding:
    """Return `finding`, or a weaker one if the tool shows few grits."""
    if evidence.tool_blob_count >= MIN_BLOB_COUNT:
        return finding
    return Finding.UNCLEAR if evidence.tool_blob_count >= MIN_BLOB_COUNT / 2 else Finding.SUSPECTED


def _snap_to_edges(appearance: Appearance, tool_mask: Mask) -> Mask:
    """Return `tool_mask` at the thumbnail's resolution, with its boundary moved to the strongest nearby edge."""
    thumbnail = cv2.GaussianBlur(appearance.thumbnail, (0, 0), 1)
    markers = resize_mask(erode_mask(tool_mask, BOUNDARY_UNCERTAINTY), thumbnail.shape).astype(np.int32)
    markers[resize_mask(erode_mask(~tool_mask, BOUNDARY_UNCERTAINTY), thumbnail.shape)] = 2
    # OpenCV overwrites the outermost pixels, and labels the boundary -1.
    padded_thumbnail = np.pad(thumbnail, ((1, 1), (1, 1), (0, 0)), mode="edge")
    basins = cv2.watershed(padded_thumbnail, np.pad(markers, 1))[1:-1, 1:-1]
    return blur_map((basins == 1) + (basins == -1) / 2, 1) > 0.5


def _trace_scaled_polygons(mask: Mask, image_shape: tuple[int, ...]) -> list[Polygon]:
    """Return simplified polygons of a reduced mask, in the coordinates of the image."""
    scale = np.divide(image_shape[:2], mask.shape)[::-1]
    return [
        [np.rint(cv2.approxPolyDP(ring.astype(np.float32), 0.8, True)[:, 0] * scale) for ring in polygon]
        for polygon in trace_polygons(mask)
    ]
