"""The pictures of the wear report: each whole spot with its changes, its height maps, and examples of single grits."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import chain, zip_longest

import cv2
import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.label_image import IGNORE_LABEL
from dgwseg.imaging.arrays import RGBImage
from dgwseg.imaging.transforms import fit_shape
from dgwseg.reporting.page import encode_image_uri
from dgwseg.topography.shading import find_color_limits, shade_relief
from dgwseg.wear.comparison import Comparison
from dgwseg.wear.matching import Fate
from dgwseg.wear.observation import Observation
from dgwseg.wear.transform import Points, to_points
from dgwseg.wear.warping import PointMap, warp_image, warp_labels

CATEGORY_TITLES = {"lost": "Lost", "new": "New", "broken": "Broken", "more_exposed": "More exposed", "kept": "Kept"}
CATEGORY_COLORS = {
    "lost": (255, 45, 85),
    "new": (0, 200, 255),
    "broken": (255, 190, 0),
    "more_exposed": (190, 120, 255),
    "kept": (120, 255, 140),
}
MAX_EXAMPLES_PER_CATEGORY = 8
MAX_EXAMPLES_PER_COMPARISON = 3
CROP_SIZE = 120
CROP_SIZE_IN_DIAMETERS = 2.2
SPOT_SIZE_RANGE = (200, 640)
SPOT_PIXEL_BUDGET = 15_000_000
"""The pictures of the spots shrink until their earlier views have this many pixels together."""


@dataclass(frozen=True, kw_only=True)
class PicturePair:
    """An earlier and a later view in the same position."""

    earlier_uri: str
    later_uri: str
    caption: str
    bar_text: str
    bar_fraction: float
    """The length of the scale bar, as a fraction of a picture's width."""


class WearGallery:
    """Collects the pictures of each comparison, while its pixels are in memory."""

    def __init__(self, comparison_count: int) -> None:
        self.pictures_by_spot: dict[str, list[PicturePair]] = defaultdict(list)
        self._examples: dict[str, dict[str, list[PicturePair]]] = defaultdict(lambda: defaultdict(list))
        self._spot_size = int(np.clip(math.sqrt(SPOT_PIXEL_BUDGET / max(comparison_count, 1)), *SPOT_SIZE_RANGE))

    def select_examples(self, category: str) -> list[PicturePair]:
        """Return examples from each spot in turn."""
        examples = filter(None, chain.from_iterable(zip_longest(*self._examples[category].values())))
        return list(examples)[:MAX_EXAMPLES_PER_CATEGORY]

    def add_comparison(self, comparison: Comparison) -> None:
        earlier = comparison.earlier
        renderer = _PairRenderer(comparison)
        shape = fit_shape(earlier.labels.shape, self._spot_size)
        counts = [
            f"{np.count_nonzero(mask)} {CATEGORY_TITLES[category].lower()}"
            for category, mask in renderer.masks_by_category.items()
            if category != "kept"
        ]
        pictures = self.pictures_by_spot[earlier.spot]
        caption = f"{earlier.stage} → {comparison.later.stage}: {', '.join(counts)}"
        pictures.append(renderer.render(0, earlier.labels.shape[1] / shape[1], shape, caption))
        if earlier.topography and comparison.later.topography:
            pictures.append(_render_heights(comparison, shape))
        for category, mask in renderer.masks_by_category.items():
            self._add_examples(renderer, category, np.flatnonzero(mask))

    def _add_examples(self, renderer: _PairRenderer, category: str, indices: NDArray[np.intp]) -> None:
        """Add grits from the middle of the order by size, which are typical."""
        comparison = renderer.comparison
        observation = comparison.later if category == "new" else comparison.earlier
        if not len(indices) or len(self._examples[category]) > MAX_EXAMPLES_PER_CATEGORY:
            return
        areas = observation.grits.area[indices]
        for index in indices[np.argsort(np.abs(areas - np.median(areas)))[:MAX_EXAMPLES_PER_COMPARISON]]:
            center = to_points(observation.grits.centroid[[index]])
            width = CROP_SIZE_IN_DIAMETERS * observation.grits.feret_max[index]
            if observation is comparison.later:
                center = comparison.transform.apply(center)
                width *= comparison.transform.zoom
            caption = f"Grit {observation.grits.label[index]} of {observation.source.name}"
            picture = renderer.render(center[0] - width * (0.5 + 0.5j), width / CROP_SIZE, (CROP_SIZE,) * 2, caption)
            self._examples[category][observation.spot].append(picture)


class _PairRenderer:
    """Draws windows of both images in the earlier one's position, with outlines in the colours of their changes."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        match = comparison.result.match
        self.masks_by_category = {
            "lost": match.earlier_fates == Fate.LOST,
            "new": match.later_fates == Fate.NEW,
            "broken": match.is_broken,
            "more_exposed": match.is_more_exposed,
            "kept": match.is_unchanged,
        }
        # Categories are indices into `CATEGORY_COLORS`, or −1 for a grit that is not drawn.
        lost, new, broken, more_exposed, kept = range(len(CATEGORY_COLORS))
        earlier_categories = np.select(
            [
                match.earlier_fates == Fate.LOST,
                match.is_broken,
                match.is_more_exposed,
                match.earlier_fates == Fate.KEPT,
            ],
            [lost, broken, more_exposed, kept],
            -1,
        )
        later_categories = np.append(earlier_categories, -1)[match.matched_index]
        later_categories[match.later_fates == Fate.NEW] = new
        self._earlier_categories = _index_by_label(comparison.earlier, earlier_categories)
        self._later_categories = _index_by_label(comparison.later, later_categories)
        self._lost_categories = np.where(self._earlier_categories == lost, lost, -1)
        self._new_categories = np.where(self._later_categories == new, new, -1)

    def render(self, origin: complex, step: float, shape: tuple[int, ...], caption: str) -> PicturePair:
        """Return the window whose top left corner is `origin`, with `step` earlier pixels for each of its own."""
        comparison = self.comparison

        def map_to_earlier(points: Points) -> Points:
            return origin + step * points

        earlier_image, earlier_labels = _sample_window(comparison.earlier, map_to_earlier, shape)
        later_image, later_labels = _sample_window(
            comparison.later, lambda points: comparison.transform.apply_inverse(map_to_earlier(points)), shape
        )
        is_uncompared = (earlier_labels == IGNORE_LABEL) | (later_labels == IGNORE_LABEL)
        earlier_image[is_uncompared] //= 3
        later_image[is_uncompared] //= 3
        _draw_outlines(earlier_image, later_labels, self._new_categories)
        _draw_outlines(earlier_image, earlier_labels, self._earlier_categories)
        _draw_outlines(later_image, later_labels, self._later_categories)
        _draw_outlines(later_image, earlier_labels, self._lost_categories)
        return _build_pair(earlier_image, later_image, caption, step * shape[1], comparison.earlier)


def _index_by_label(observation: Observation, categories: NDArray) -> NDArray:
    table = np.full(int(observation.grits.label.max(initial=0)) + 1, -1)
    table[observation.grits.label] = categories
    return table


def _sample_window(observation: Observation, point_map: PointMap, shape: tuple[int, ...]) -> tuple[RGBImage, NDArray]:
    """Return the window's image and labels. Without a photograph, the image shows the mask."""
    labels = warp_labels(observation.labels, point_map, shape)
    if observation.image is None:
        return np.dstack([np.where(labels > 0, np.uint8(135), np.uint8(60))] * 3), labels
    corners = point_map(np.array([0, shape[1], 1j * shape[0], shape[1] + 1j * shape[0]]))
    margin = 0.1 * abs(corners[-1] - corners[0])
    height, width = observation.labels.shape
    left, right = np.clip([corners.real.min() - margin, corners.real.max() + margin], 0, width).astype(int)
    top, bottom = np.clip([corners.imag.min() - margin, corners.imag.max() + margin], 0, height).astype(int)
    crop = observation.image[top:bottom, left:right]
    return warp_image(crop, lambda points: point_map(points) - complex(left, top), shape), labels


def _draw_outlines(image: RGBImage, labels: NDArray, categories_by_label: NDArray) -> None:
    """Draw the outline of each grit that has a category, in place. Those of changed grits are thicker."""
    categories = categories_by_label[labels.clip(0)]
    for index, (category, color) in enumerate(CATEGORY_COLORS.items()):
        kernel = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3) if category == "kept" else (5, 5))
        values = labels.astype(np.float32)
        is_outline = (categories == index) & (cv2.morphologyEx(values, cv2.MORPH_GRADIENT, kernel) > 0)
        image[is_outline] = (image[is_outline] + np.array(color)) // 2 if category == "kept" else color


def _render_heights(comparison: Comparison, shape: tuple[int, ...]) -> PicturePair:
    """Return the shaded reliefs, with one colour scale and one direction of the light."""
    earlier = comparison.earlier
    step = earlier.labels.shape[1] / shape[1]

    def resample_relief(observation: Observation, point_map: PointMap) -> NDArray:
        assert observation.topography is not None
        relief_um = observation.topography.preview_um
        scale = relief_um.shape[1] / observation.labels.shape[1]
        warped_um = warp_image(relief_um, lambda points: scale * point_map(step * points), shape)
        warped_um[warp_labels(observation.labels, lambda points: point_map(step * points), shape) < 0] = np.nan
        return warped_um

    earlier_um = resample_relief(earlier, lambda points: points)
    later_um = resample_relief(comparison.later, comparison.transform.apply_inverse)
    low, high = find_color_limits(np.vstack([earlier_um, later_um]))
    pixel_size_um = earlier.source.pixel_size_um
    earlier_image, later_image = (
        shade_relief(relief_um, pixel_size_um and pixel_size_um * step, (low, high))
        for relief_um in (earlier_um, later_um)
    )
    caption = f"{earlier.stage} → {comparison.later.stage}: "
    caption += f"heights from {low:z.1f} µm (violet) to {high:z.1f} µm (yellow)"
    return _build_pair(earlier_image, later_image, caption, earlier.labels.shape[1], earlier)


def _build_pair(
    earlier_image: RGBImage, later_image: RGBImage, caption: str, width_px: float, earlier: Observation
) -> PicturePair:
    """Return the pair with a scale bar of a round length. `width_px` is its width in the earlier image's pixels."""
    pixel_size_um = earlier.source.pixel_size_um
    width = width_px * (pixel_size_um or 1)
    decade = 10 ** math.floor(math.log10(width / 3))
    length = max(factor * decade for factor in (1, 2, 5) if factor * decade <= width / 3)
    return PicturePair(
        earlier_uri=encode_image_uri(earlier_image),
        later_uri=encode_image_uri(later_image),
        caption=caption,
        bar_text=f"{length:g} {'µm' if pixel_size_um else 'px'}",
        bar_fraction=length / width,
    )
