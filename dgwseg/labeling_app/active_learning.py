"""Selection of the region to label next, by the model's uncertainty."""

from itertools import product

import numpy as np
import shapely
from shapely import Geometry

from dgwseg.imaging.arrays import RGBImage
from dgwseg.inference.logit_maps import LEVEL_PROBABILITIES
from dgwseg.inference.segmenter import Segmenter

REGION_SIZE = 224
"""Side length of a suggested region, in network pixels."""
SEARCH_WINDOW_SIZE = 4 * REGION_SIZE
GRID_SIZE = 7
"""The number of candidate positions along each side of the search window."""
MAX_CLOSED_FRACTION = 0.5
CLOSED_AREA_PENALTY = 0.2
"""Subtracted from a region's mean uncertainty, times its fraction that needs no labels."""


def suggest_region(segmenter: Segmenter, image: RGBImage, closed_area: Geometry, seed: int) -> list[int] | None:
    """Return the bounds of the most uncertain region in a random window of the image, or None if none is open.

    `closed_area` needs no labels, because it is checked or is not specimen.
    """
    image_height, image_width = image.shape[:2]
    open_area = shapely.box(0, 0, image_width, image_height) - closed_area
    if not open_area.area:
        return None
    window_size = round(SEARCH_WINDOW_SIZE / segmenter.card.scale)
    random_point = shapely.Point(np.random.default_rng(seed).random(2) * (image_width, image_height))
    center = np.array(shapely.shortest_line(open_area, random_point).coords[0])
    max_offsets = np.maximum([image_width - window_size, image_height - window_size], 0)
    left, top = np.clip(center - window_size / 2, 0, max_offsets).astype(int).tolist()
    segmentation = segmenter.segment(image[top : top + window_size, left : left + window_size])
    uncertainty = np.minimum(LEVEL_PROBABILITIES, 1 - LEVEL_PROBABILITIES).astype(np.float32)[segmentation.maps[-1]]
    height, width = np.minimum(round(REGION_SIZE / segmentation.scale), uncertainty.shape).tolist()

    scores = {}
    rows = np.linspace(0, uncertainty.shape[0] - height, GRID_SIZE).astype(int).tolist()
    columns = np.linspace(0, uncertainty.shape[1] - width, GRID_SIZE).astype(int).tolist()
    for row, column in product(rows, columns):
        bounds = (left + column, top + row, left + column + width, top + row + height)
        closed_fraction = (closed_area & shapely.box(*bounds)).area / (width * height)
        if closed_fraction < MAX_CLOSED_FRACTION:
            mean_uncertainty = float(uncertainty[row : row + height, column : column + width].mean())
            scores[bounds] = mean_uncertainty - CLOSED_AREA_PENALTY * closed_fraction
    return list(max(scores, key=scores.__getitem__)) if scores else None
