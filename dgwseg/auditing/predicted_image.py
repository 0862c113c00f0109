"""A model's prediction for one image, and its comparison with the reviews of frames."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from dgwseg.annotations.class_map import ClassMap
from dgwseg.annotations.class_names import parse_class_name
from dgwseg.annotations.label_image import IGNORE_LABEL, LabelImage, compute_label_areas
from dgwseg.auditing.box import Box
from dgwseg.auditing.outline import Outline, OutlineIndex, rasterize_outlines
from dgwseg.imaging.cache import CachedArrayField
from dgwseg.metrology.array_types import BoolArray
from dgwseg.metrology.audit_sample import AuditedImage, ClassTotals, CropMeasurer, FrameComparison, FrameGrits
from dgwseg.metrology.image_measurement import ImageMeasurement, compute_grit_weights, compute_surface_area
from dgwseg.metrology.overlap_table import compute_overlap_table
from dgwseg.metrology.region_properties import measure_regions
from dgwseg.metrology.sampling_window import SamplingWindow


@dataclass(frozen=True, eq=False, kw_only=True)
class PredictedImage:
    """The grits of an image as dgwseg-measure sees them."""

    measurement: ImageMeasurement
    labels: CachedArrayField[LabelImage] = CachedArrayField()
    """With `IGNORE_LABEL` outside the measured area."""
    class_map: ClassMap | None = None
    checksum: str = ""
    """Of the image's pixels."""
    path: Path | None = None
    """None for an array."""
    orientation: int = 1
    """The EXIF orientation that was applied to the image."""

    @property
    def name(self) -> str:
        return self.measurement.source.name

    @property
    def box(self) -> Box:
        return Box.from_shape(self.measurement.shape)

    @cached_property
    def pixel_count(self) -> int:
        """The size of the measured area."""
        return self.count_specimen_pixels(self.box)

    @cached_property
    def class_totals(self) -> ClassTotals:
        if not self.class_map:
            return ClassTotals()
        areas = compute_label_areas(self.outline_index.objects)[1:]
        return _sum_classes(self.outline_index.class_names, areas > 0, areas)

    @cached_property
    def outline_index(self) -> OutlineIndex:
        return OutlineIndex(self.labels, self.class_map)

    @cached_property
    def _window(self) -> SamplingWindow:
        return SamplingWindow(self.labels != IGNORE_LABEL, self.measurement.source.cylinder)

    def count_specimen_pixels(self, box: Box) -> int:
        return int(np.count_nonzero(self.labels[box.slices] != IGNORE_LABEL))

    def clip_outline(self, outline: Outline) -> Outline | None:
        """Return the part of `outline` in the measured area, or None if there is none."""
        box = outline.box.intersect(self.box)
        mask = outline.get_mask_in(box) & (self.labels[box.slices] != IGNORE_LABEL)
        return Outline.from_mask(mask, box.left, box.top, outline.class_name) if mask.size else None

    def compare_frame(
        self,
        frame: Box,
        outlines: Sequence[Outline],
        ignored: Outline | None = None,
        measure_crop: CropMeasurer | None = None,
    ) -> FrameComparison:
        """Return the measurements of the reviewer's `outlines` and of the predictions in `frame`.

        `ignored` is a part of the frame that the review says nothing about.
        """
        reviewed_mask = self.labels[frame.slices] != IGNORE_LABEL
        if ignored:
            reviewed_mask &= ~ignored.get_mask_in(frame)
        true_outlines = [clipped for outline in outlines if (clipped := self.clip_outline(outline))]
        predicted_outlines = self.outline_index.find_outlines(frame)
        crop = Box.enclose([frame, *(outline.box for outline in (*true_outlines, *predicted_outlines))])
        crop_mask = np.zeros(crop.shape, bool)
        crop_mask[frame.get_relative_slices(crop)] = reviewed_mask
        true_labels, truth = self._measure_outlines(true_outlines, crop, crop_mask)
        predicted_labels, model = self._measure_outlines(predicted_outlines, crop, crop_mask)
        if measure_crop:
            truth = replace(truth, attachment=measure_crop(true_labels, crop.left, crop.top))
            model = replace(model, attachment=measure_crop(predicted_labels, crop.left, crop.top))

        overlaps = compute_overlap_table(true_labels, predicted_labels)
        true_indices = np.searchsorted(truth.grits.label, overlaps.first_ids)
        model_indices = np.searchsorted(model.grits.label, overlaps.second_ids)
        is_match = 3 * overlaps.intersections > truth.grits.area[true_indices] + model.grits.area[model_indices]
        mean_fractions = (truth.area_fractions[true_indices] + model.area_fractions[model_indices]) / 2
        return FrameComparison(
            truth=truth,
            model=model,
            pixel_count=int(np.count_nonzero(reviewed_mask)),
            surface_area_px=compute_surface_area(self.measurement.source, reviewed_mask, frame.left, frame.top),
            matched_count=float(mean_fractions[is_match].sum()),
        )

    def to_audited_image(self, frame_count: int, reviewed_frames: Sequence[FrameComparison]) -> AuditedImage:
        """Return all that the estimator needs of this image, which `frame_count` frames tile."""
        return AuditedImage(
            measurement=self.measurement,
            pixel_count=self.pixel_count,
            frame_count=frame_count,
            reviewed_frames=reviewed_frames,
            classes=self.class_totals,
        )

    def _measure_outlines(
        self, outlines: Sequence[Outline], crop: Box, frame_mask: BoolArray
    ) -> tuple[LabelImage, FrameGrits]:
        """Return the grits among `outlines` as a label image over `crop`, and their measurements in the image."""
        labels = rasterize_outlines(outlines, crop)
        areas = np.bincount(labels.ravel(), minlength=len(outlines) + 1)
        frame_areas = np.bincount(labels[frame_mask], minlength=len(areas))
        area_fractions = frame_areas / np.maximum(areas, 1)
        labels *= np.array([False, *(outline.is_grit for outline in outlines)])[labels]
        grits = measure_regions(labels)
        offset = np.array([crop.left, crop.top, 0, 0])
        grits = replace(grits, centroid=grits.centroid + offset[:2], bounding_box=grits.bounding_box + offset)
        return labels, FrameGrits(
            source=self.measurement.source,
            grits=grits,
            edge_weights=compute_grit_weights(self.measurement.source, self._window, grits),
            area_fractions=area_fractions[grits.label],
            classes=_sum_classes([outline.class_name for outline in outlines], area_fractions[1:], frame_areas[1:]),
        )


def _sum_classes(class_names: Sequence[str], counts: np.ndarray, areas: np.ndarray) -> ClassTotals:
    """Return the sums of the objects' `counts` and `areas` by class. Objects without a class are omitted."""
    class_counts = Counter[str]()
    class_areas = Counter[str]()
    for class_name, count, area in zip(class_names, counts.tolist(), areas.tolist(), strict=True):
        if class_name:
            name = parse_class_name(class_name)[0]
            class_counts[name] += count
            class_areas[name] += area
    return ClassTotals(counts=class_counts, areas=class_areas)
