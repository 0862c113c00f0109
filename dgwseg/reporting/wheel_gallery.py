"""The overlays and close-ups of a wheel report, rendered while each image is in memory."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from dgwseg.annotations.class_map import ClassMap
from dgwseg.annotations.label_image import IGNORE_LABEL, LabelImage
from dgwseg.imaging.arrays import RGBImage
from dgwseg.imaging.transforms import fit_shape, resize, resize_labels
from dgwseg.metrology.array_types import BoolArray, FloatArray
from dgwseg.metrology.image_measurement import ImageMeasurement
from dgwseg.reporting.class_overlay import draw_class_overlay
from dgwseg.reporting.overlay import PALETTE, draw_overlay
from dgwseg.reporting.page import encode_image_uri

MAX_GALLERY_COUNT = 12
MAX_OVERLAY_COUNT = 12
"""The total for all wheels. Together with OVERLAY_SIZE_RANGE_PX, it limits the size of the report."""
MAX_OVERLAYS_PER_WHEEL = 6
MAX_CLASS_OVERLAYS_PER_WHEEL = 2
OVERLAY_SIZE_RANGE_PX = (480, 720)
COVER_CROP_SIZE_PX = 1500
CLOSE_UP_COUNT = 6
CLOSE_UP_SIZE_PX = 150
SPECIMEN_MASK_SIZE_PX = 160
INTERIOR_PALETTE_INDEX = 0
BORDER_PALETTE_INDEX = 4
HATCH_COLOR = (255, 64, 129)


@dataclass(frozen=True, kw_only=True)
class OverlayFigure:
    uri: str
    caption: str
    scale_bar_percent: float
    """The length of the scale bar, as a percentage of the figure's width."""
    scale_bar_label: str
    aspect_ratio: float


@dataclass(frozen=True, kw_only=True)
class CloseUp:
    score: float
    figure: OverlayFigure


@dataclass(kw_only=True)
class WheelGallery:
    """The figures of one wheel. The close-ups are in descending order of score."""

    overlays: list[OverlayFigure] = field(default_factory=list)
    class_overlays: list[OverlayFigure] = field(default_factory=list)
    specimen_masks: dict[str, BoolArray] = field(default_factory=dict)
    """A downscaled mask of the specimen, by the name of each image that has an overlay."""
    largest: list[CloseUp] = field(default_factory=list)
    least_circular: list[CloseUp] = field(default_factory=list)


class GalleryCollector:
    """Collects overlays of a few evenly spaced images of each wheel, and close-ups of its most extreme grits."""

    def __init__(self, wheel_by_image: Mapping[str, str]) -> None:
        wheel_names = list(dict.fromkeys(wheel_by_image.values()))[:MAX_GALLERY_COUNT]
        self.by_wheel = {wheel_name: WheelGallery() for wheel_name in wheel_names}
        self.covers: dict[str, OverlayFigure] = {}
        """One overlay of every wheel, for its certificate."""
        self._selected_image_names: set[str] = set()
        for wheel_name in wheel_names:
            image_names = [name for name in wheel_by_image if wheel_by_image[name] == wheel_name]
            overlay_count = min(MAX_OVERLAYS_PER_WHEEL, MAX_OVERLAY_COUNT // len(wheel_names))
            indices = np.linspace(0, len(image_names) - 1, overlay_count).round().astype(int)
            self._selected_image_names |= {image_names[index] for index in indices}

    def add_image(
        self, image: ImageMeasurement, pixels: RGBImage | None, labels: LabelImage, class_map: ClassMap | None = None
    ) -> None:
        """Render those figures of `image` that the report or the certificate may show."""
        renderer = _OverlayRenderer(image=image, pixels=pixels, labels=labels)
        source = image.source
        if not source.ood_reasons and source.wheel not in self.covers:
            self.covers[source.wheel] = renderer.render_cover()
        if not (gallery := self.by_wheel.get(source.wheel)):
            return
        if source.name in self._selected_image_names or not gallery.overlays:
            gallery.overlays += renderer.render_overlays(with_detail=not gallery.overlays)
            if class_map and len(gallery.class_overlays) < MAX_CLASS_OVERLAYS_PER_WHEEL:
                gallery.class_overlays.append(renderer.render_classes(class_map))
            gallery.specimen_masks[source.name] = (
                resize_labels(labels, fit_shape(labels.shape, SPECIMEN_MASK_SIZE_PX)) != IGNORE_LABEL
            )

        grits = image.grits
        is_interior = image.edge_weights > 0
        min_area = np.median(grits.area[is_interior]) / 2 if is_interior.any() else 0
        size_scores = np.where(is_interior, grits.equivalent_diameter * (source.pixel_size_um or 1), -np.inf)
        shape_scores = np.where(is_interior & (grits.area >= min_area), -grits.circularity, -np.inf)
        _update_close_ups(gallery.largest, size_scores, renderer)
        _update_close_ups(gallery.least_circular, shape_scores, renderer)


def _update_close_ups(close_ups: list[CloseUp], scores: FloatArray, renderer: _OverlayRenderer) -> None:
    """Add the grits whose scores are among the CLOSE_UP_COUNT highest so far to `close_ups`, in place."""
    for grit_index in np.argsort(-scores)[:CLOSE_UP_COUNT].tolist():
        min_score = close_ups[-1].score if len(close_ups) == CLOSE_UP_COUNT else -np.inf
        if scores[grit_index] > min_score:
            close_ups.append(CloseUp(score=scores[grit_index], figure=renderer.render_close_up(grit_index)))
            close_ups.sort(key=lambda close_up: -close_up.score)
            del close_ups[CLOSE_UP_COUNT:]


class _Crop(NamedTuple):
    left: int
    top: int
    width: int
    height: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return np.s_[self.top : self.top + self.height, self.left : self.left + self.width]


@dataclass(frozen=True, eq=False, kw_only=True)
class _OverlayRenderer:
    image: ImageMeasurement
    pixels: RGBImage | None
    labels: LabelImage

    def render_cover(self) -> OverlayFigure:
        return self._render_crop(self._find_central_crop(), OVERLAY_SIZE_RANGE_PX[0], self.image.source.name)

    def render_overlays(self, *, with_detail: bool) -> list[OverlayFigure]:
        """Return an overlay of the full image and, `with_detail`, a full-resolution crop if the image is large."""
        source = self.image.source
        grits = self.image.grits
        height, width = self.image.shape
        caption = f"{source.name}: {len(grits):,} grits."
        if source.excluded_areas:
            caption += f" Left out: {', '.join(source.excluded_areas)}."
        side_length = int(np.clip(max(height, width), *OVERLAY_SIZE_RANGE_PX))
        overlays = [self._render_crop(_Crop(0, 0, width, height), side_length, caption)]
        if with_detail and len(grits) and max(height, width) > 3 * side_length:
            crop = self._find_square_crop(np.median(grits.centroid, axis=0), side_length)
            overlays.append(self._render_crop(crop, side_length, f"{source.name}: a detail"))
        return overlays

    def render_classes(self, class_map: ClassMap) -> OverlayFigure:
        """Return the centre of the image with each object in the colour of its class, above a legend."""
        crop = self._find_central_crop()
        labels = self.labels[crop.slices]
        background = _draw_mask(labels) if self.pixels is None else self.pixels[crop.slices]
        crop_map = class_map.transform(lambda plane: plane[crop.slices])
        overlay = draw_class_overlay(background, labels, crop_map, OVERLAY_SIZE_RANGE_PX[1])
        return self._build_figure(overlay, crop, self.image.source.name)

    def render_close_up(self, grit_index: int) -> OverlayFigure:
        source = self.image.source
        grits = self.image.grits
        label = int(grits.label[grit_index])
        box = grits.bounding_box[grit_index]
        crop = self._find_square_crop(box[:2] + box[2:] / 2, int(1.5 * box[2:].max()) + 4)
        diameter = self._format_length(grits.equivalent_diameter[grit_index] * (source.pixel_size_um or 1))
        caption = f"{diameter}, circularity {grits.circularity[grit_index]:.2f}. Grit {label} of {source.name}"
        return self._render_crop(crop, CLOSE_UP_SIZE_PX, caption, highlighted_label=label)

    def _find_central_crop(self) -> _Crop:
        """Return a square around the median position of the grits, since the image's centre may be background."""
        grits = self.image.grits
        center = np.median(grits.centroid, axis=0) if len(grits) else np.array(self.image.shape[::-1]) / 2
        return self._find_square_crop(center, COVER_CROP_SIZE_PX)

    def _find_square_crop(self, center: np.ndarray, side_length: int) -> _Crop:
        """Return a square around `center` (x, y), moved and shrunk as needed to lie inside the image."""
        image_size = np.array(self.image.shape[::-1])
        crop_size = np.minimum(side_length, image_size)
        left, top = np.clip(center - crop_size / 2, 0, image_size - crop_size).astype(int)
        return _Crop(left, top, crop_size[0], crop_size[1])

    def _render_crop(
        self, crop: _Crop, side_length: int, caption: str, highlighted_label: int | None = None
    ) -> OverlayFigure:
        """Return `crop` resized to a longer side of `side_length`, with all grits outlined or only one."""
        window = crop.slices
        shape = fit_shape(self.labels[window].shape, side_length)
        labels = resize_labels(self.labels[window], shape)
        if self.pixels is None:
            background = _draw_mask(labels)
        else:
            interpolation = cv2.INTER_AREA if max(crop.width, crop.height) > side_length else cv2.INTER_LINEAR
            background = resize(self.pixels[window], shape, interpolation)
        outlined_mask = labels > 0 if highlighted_label is None else labels == highlighted_label
        border_mask = np.isin(labels, self.image.grits.label[self.image.edge_weights == 0])
        # draw_overlay takes each label's color from the palette at the label modulo the palette's length.
        color_labels = labels * len(PALETTE) + np.where(border_mask, BORDER_PALETTE_INDEX, INTERIOR_PALETTE_INDEX)
        overlay = draw_overlay(background, np.where(outlined_mask, color_labels, 0).astype(np.int32), side_length)
        hatch_mask = np.indices(shape).sum(axis=0) % 10 < 2
        overlay[(labels == IGNORE_LABEL) & hatch_mask] = HATCH_COLOR
        return self._build_figure(overlay, crop, caption)

    def _build_figure(self, overlay: RGBImage, crop: _Crop, caption: str) -> OverlayFigure:
        field_width = crop.width * (self.image.source.pixel_size_um or 1)
        scale_bar_length = _round_down_to_preferred_number(field_width / 3)
        return OverlayFigure(
            uri=encode_image_uri(overlay),
            caption=caption,
            scale_bar_percent=100 * scale_bar_length / field_width,
            scale_bar_label=self._format_length(scale_bar_length),
            aspect_ratio=crop.width / crop.height,
        )

    def _format_length(self, length: float) -> str:
        """Return `length`, in µm if the image is calibrated and otherwise in pixels, to three significant digits."""
        if not self.image.source.pixel_size_um:
            return f"{float(f'{length:.3g}'):g} px"
        return f"{length / 1000:.3g} mm" if length >= 999.5 else f"{length:.3g} µm"


def _draw_mask(labels: LabelImage) -> RGBImage:
    """Return light grits on a dark bond, in place of a missing micrograph."""
    return np.repeat(np.where(labels > 0, 150, 45).astype(np.uint8)[..., None], 3, axis=2)


def _round_down_to_preferred_number(value: float) -> float:
    """Return the largest number of the 1-2-5 series that does not exceed `value`."""
    decade = 10 ** math.floor(math.log10(value))
    return max((step * decade for step in (2, 5) if step * decade <= value), default=decade)
