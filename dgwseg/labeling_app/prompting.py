"""Outlines from clicks and boxes: the choice of the crop that Segment Anything embeds, and the result as a polygon."""

import threading
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import shapely
from shapely import Geometry

from dgwseg.annotations.shapes import WEAR_FLAT_CLASS
from dgwseg.exceptions import InputError
from dgwseg.labeling_app.geometry import trace_smooth_outline
from dgwseg.labeling_app.sam_worker import MAX_CACHED_EMBEDDINGS, SamWorker
from dgwseg.labeling_app.shapes import ShapeKind, ShapeSet
from dgwseg.models.sam_prompt import Prompt
from dgwseg.web.tiles import ImageStore, PyramidCrop

type Bounds = Sequence[float]
"""Left, top, right and bottom."""

MIN_CROP_SIDE_LENGTH = 1024
"""Segment Anything's input size. A larger view is taken from a coarser level of the pyramid."""
MAX_REUSE_MAGNIFICATION = 1.5
"""An embedding serves a view that is up to this many times smaller."""
MIN_PROMPT_MARGIN = 0.08
"""The distance, as a fraction of the view, that a prompt must have from the border of a reused embedding."""
MAX_GRITS_ACROSS_VIEW = 48
DEFAULT_MAX_VIEW_SIZE = 2048
MIN_VIEW_SIZE_LIMIT = 384


def compute_max_view_size(grit_diameter: float | None) -> float:
    """Return the longest side, in image pixels, of a view in which a click selects one grit."""
    return max(MIN_VIEW_SIZE_LIMIT, MAX_GRITS_ACROSS_VIEW * grit_diameter) if grit_diameter else DEFAULT_MAX_VIEW_SIZE


@dataclass(frozen=True)
class _Window:
    """The region of an image file that one embedding covers."""

    image_name: str
    image_version: str
    bounds: tuple[float, ...]


class PromptService:
    """Answers the prompts of all tabs. A view reuses the embedding of an earlier one that shows the same pixels."""

    def __init__(self, images: ImageStore, sam: SamWorker) -> None:
        self._images = images
        self._sam = sam
        self._lock = threading.Lock()
        self._windows: deque[_Window] = deque(maxlen=MAX_CACHED_EMBEDDINGS)

    def prefetch_view(self, name: str, view: Bounds) -> Future[Any]:
        """Start embedding a view, unless an embedding covers it."""
        window = self._select_window(name, view, shapely.box(*view))
        return self._sam.prefetch_embedding(window, self._crop_window(window).image)

    def predict_outline(self, name: str, request: Mapping[str, Any], shapes: ShapeSet) -> Geometry | None:
        """Return the outline for a request's `points`, `negativePoints` and `box` in its `view`, or None."""
        prompt = Prompt(
            points=request.get("points", ()), negative_points=request.get("negativePoints", ()), box=request.get("box")
        )
        view = request["view"]
        corners = np.reshape(prompt.box or (), (-1, 2)).tolist()
        margin = MIN_PROMPT_MARGIN * _get_longer_side(view)
        context = shapely.multipoints([*prompt.points, *corners]).envelope.buffer(margin) & shapely.box(*view)
        if not context.area:
            raise InputError("That is outside the image.")
        window = self._select_window(name, view, context)
        crop = self._crop_window(window)
        factor = crop.downsample_factor
        kind = ShapeKind.FLAT if request.get("className") == WEAR_FLAT_CLASS else ShapeKind.GRIT
        recent_areas = [shape.geometry.area for shape in shapes.select_kind(kind)[-200:]]
        expected_area = float(np.median(recent_areas)) / factor**2 if len(recent_areas) >= 3 else None
        mask = self._sam.predict_mask(window, crop.image, prompt.to_crop(crop.left, crop.top, factor), expected_area)
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        if not width:
            return None
        outline = trace_smooth_outline(np.ascontiguousarray(mask[top : top + height, left : left + width]), left, top)
        return shapely.transform(outline, lambda points: points * factor + (crop.left, crop.top))

    def _select_window(self, name: str, view: Bounds, required_area: Geometry) -> _Window:
        """Return a recent window of about the view's size that contains `required_area`, or else that of the view."""
        view_window = _Window(name, self._images.get_version(name), tuple(view))
        with self._lock:
            candidates = [
                window
                for window in reversed(self._windows)
                if (window.image_name, window.image_version) == (name, view_window.image_version)
                and _get_longer_side(window.bounds) <= MAX_REUSE_MAGNIFICATION * _get_longer_side(view)
                and shapely.box(*window.bounds).buffer(1).contains(required_area)
            ]
            if not candidates:
                self._windows.append(view_window)
        return max(candidates, key=self._sam.is_embedded, default=view_window)

    def _crop_window(self, window: _Window) -> PyramidCrop:
        return self._images.get_pyramid(window.image_name).crop(window.bounds, MIN_CROP_SIDE_LENGTH)


def _get_longer_side(bounds: Bounds) -> float:
    return max(bounds[2] - bounds[0], bounds[3] - bounds[1])
