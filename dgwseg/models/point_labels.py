"""Conversion of point labels to outlines, with Segment Anything."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from dgwseg.annotations.annotation import Mark
from dgwseg.annotations.label_image import compute_equivalent_diameter, relabel_sequential
from dgwseg.data.sample import Sample
from dgwseg.imaging.arrays import RGBImage
from dgwseg.models.sam import SamPredictor
from dgwseg.models.sam_prompt import Prompt

log = logging.getLogger(__name__)

type Window = tuple[slice, slice]

GRITS_PER_TILE_SIDE = 12
"""Tile size in grit diameters. In larger tiles, Segment Anything overestimates the grits' areas."""
TILE_SIZE_RANGE_PX = (320, 2048)
MAX_TILE_STRIDE_FRACTION = 0.8
"""Tiles overlap, so that no point lies at the border of its tile."""
PILOT_TILE_SIZE_PX = 768
PILOT_POINT_COUNT = 8
FALLBACK_GRIT_AREA_PX = 400


def outline_point_labels(predictor: SamPredictor, sample: Sample) -> Sample:
    """Return `sample` with each of its point labels replaced by the outline of the grit at that point."""
    points = np.argwhere(sample.get_mark_mask(Mark.POINT))
    if not len(points):
        return sample
    assert sample.marks is not None
    log.info("Outlining the %d points of %s.", len(points), sample.name)
    grit_area = _estimate_grit_area(predictor, sample.pixels, points)
    tile_size = int(np.clip(GRITS_PER_TILE_SIDE * compute_equivalent_diameter(grit_area), *TILE_SIZE_RANGE_PX))
    masks = [
        window_and_mask
        for corner, tile_points in _assign_points_to_tiles(sample.labels.shape, points, tile_size)
        for window_and_mask in _predict_tile_masks(predictor, sample.pixels, corner, tile_size, tile_points, grit_area)
    ]
    # Where masks overlap the smaller one has priority, and a second point on the same grit adds no label.
    masks.sort(key=lambda window_and_mask: np.count_nonzero(window_and_mask[1]))
    labels = sample.labels.copy()
    for label_id, (window, mask) in enumerate(masks, start=max(0, int(labels.max())) + 1):
        unassigned_mask = mask & (labels[window] == 0)
        if 2 * np.count_nonzero(unassigned_mask) > np.count_nonzero(mask):
            labels[window][unassigned_mask] = label_id
    return replace(sample, labels=relabel_sequential(labels), marks=sample.marks & np.uint8(255 - Mark.POINT))


def _estimate_grit_area(predictor: SamPredictor, pixels: RGBImage, points: NDArray[np.intp]) -> float:
    """Return the median mask area, in pixels, of a few points in the tile that has the most."""
    corner, tile_points = next(_assign_points_to_tiles(pixels.shape[:2], points, PILOT_TILE_SIZE_PX))
    masks = _predict_tile_masks(predictor, pixels, corner, PILOT_TILE_SIZE_PX, tile_points[:PILOT_POINT_COUNT])
    areas = [int(np.count_nonzero(mask)) for _, mask in masks if mask.any()]
    return float(np.median(areas or [FALLBACK_GRIT_AREA_PX]))


def _assign_points_to_tiles(
    image_shape: tuple[int, ...], points: NDArray[np.intp], tile_size: int
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """Yield each tile's corner (top, left) with the points nearest to its centre, by descending point count.

    Tiles without points are omitted.
    """
    max_offsets = np.maximum(np.array(image_shape) - tile_size, 0)
    tile_counts = np.ceil(max_offsets / (MAX_TILE_STRIDE_FRACTION * tile_size)).astype(int) + 1
    offsets_by_axis = [
        np.linspace(0, max_offset, tile_count).astype(int)
        for max_offset, tile_count in zip(max_offsets, tile_counts, strict=True)
    ]
    corners = np.array(list(product(*offsets_by_axis)))
    _, tile_indices = KDTree(corners + np.minimum(tile_size, image_shape) / 2).query(points, p=np.inf)
    point_counts = np.bincount(tile_indices)
    for tile_index in np.argsort(-point_counts)[: np.count_nonzero(point_counts)]:
        yield corners[tile_index], points[tile_indices == tile_index]


def _predict_tile_masks(
    predictor: SamPredictor,
    pixels: RGBImage,
    corner: NDArray[np.intp],
    tile_size: int,
    points: NDArray[np.intp],
    expected_area: float | None = None,
) -> Iterator[tuple[Window, NDArray[np.bool_]]]:
    """Yield, for each point (row, column) in one tile, its mask's bounding box in the image and the cropped mask."""
    top, left = corner
    embedding = predictor.embed_image(pixels[top : top + tile_size, left : left + tile_size])
    for row, column in points:
        mask = predictor.predict_mask(embedding, Prompt(points=[(column - left + 0.5, row - top + 0.5)]), expected_area)
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        window = np.s_[top + y : top + y + height, left + x : left + x + width]
        yield window, mask[y : y + height, x : x + width].copy()
