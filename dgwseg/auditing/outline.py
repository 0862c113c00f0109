"""One object of a review, as a cropped mask with its position and class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from scipy.ndimage import find_objects

from dgwseg.annotations.class_map import ClassMap
from dgwseg.annotations.class_names import parse_class_name
from dgwseg.annotations.label_image import LabelImage
from dgwseg.auditing.box import Box
from dgwseg.metrology.array_types import BoolArray


@dataclass(frozen=True, eq=False, kw_only=True)
class Outline:
    box: Box
    """The bounding box of the object in its image."""
    mask: BoolArray
    class_name: str = ""
    """As a label file holds it, so the name says whether the object is a grit."""

    @classmethod
    def from_mask(cls, mask: BoolArray, left: int, top: int, class_name: str = "") -> Outline | None:
        """Return the object in `mask`, whose corner is at x = `left`, y = `top`, or None if `mask` is empty."""
        crop = Box.from_size(*cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8)))
        box = Box.from_size(left + crop.left, top + crop.top, crop.width, crop.height)
        return cls(box=box, mask=mask[crop.slices].copy(), class_name=class_name) if crop.width else None

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Outline:
        box = Box(*fields["box"])
        run_values = np.arange(len(fields["runs"])) % 2 == 1
        return cls(box=box, mask=np.repeat(run_values, fields["runs"]).reshape(box.shape), class_name=fields["class"])

    def to_json(self) -> dict[str, Any]:
        """Return the fields to store. `runs` has the lengths of alternating runs, row by row, starting outside."""
        run_starts = np.flatnonzero(np.diff(self.mask.ravel(), prepend=False))
        runs = np.diff(run_starts, prepend=0, append=self.mask.size)
        return {"box": self.box, "class": self.class_name, "runs": runs.tolist()}

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.mask))

    @property
    def is_grit(self) -> bool:
        return parse_class_name(self.class_name)[1]

    def get_mask_in(self, box: Box) -> BoolArray:
        """Return the object's mask over the pixels of `box`."""
        mask = np.zeros(box.shape, bool)
        common = self.box.intersect(box)
        mask[common.get_relative_slices(box)] = self.mask[common.get_relative_slices(self.box)]
        return mask

    def count_pixels_in(self, box: Box) -> int:
        return int(np.count_nonzero(self.mask[self.box.intersect(box).get_relative_slices(self.box)]))

    def count_common_pixels(self, other: Outline) -> int:
        common = self.box.intersect(other.box)
        return int(np.count_nonzero(self.get_mask_in(common) & other.get_mask_in(common)))

    def with_mask(self, mask: BoolArray) -> Outline | None:
        """Return the object with another mask over the same box, or None if that is empty."""
        return Outline.from_mask(mask, self.box.left, self.box.top, self.class_name)

    def move_to(self, left: int, top: int) -> Outline:
        return replace(self, box=Box.from_size(left, top, self.box.width, self.box.height))


class OutlineIndex:
    """The objects of a label image, including those of `class_map` that are no grit."""

    def __init__(self, labels: LabelImage, class_map: ClassMap | None) -> None:
        objects = class_map.merge_non_grit_objects(labels) if class_map else labels
        self.boxes = {
            label: Box(window[1].start, window[0].start, window[1].stop, window[0].stop)
            for label, window in enumerate(find_objects(objects), start=1)
            if window
        }
        self.objects = objects
        self.class_names = [""] * max(self.boxes, default=0)
        if class_map:
            self.class_names = [name and class_map.format_name(name) for name in class_map.get_label_names(objects)]

    def find_outlines(self, box: Box) -> list[Outline]:
        """Return the whole objects that have a pixel in `box`."""
        return [
            Outline(
                box=self.boxes[label],
                mask=self.objects[self.boxes[label].slices] == label,
                class_name=self.class_names[label - 1],
            )
            for label in np.unique(self.objects[box.slices]).tolist()
            if label > 0
        ]


def rasterize_outlines(outlines: Sequence[Outline], box: Box) -> LabelImage:
    """Return a label image over `box`, which must contain `outlines`. Each has its index + 1 as its label."""
    labels = np.zeros(box.shape, np.int32)
    for label, outline in enumerate(outlines, start=1):
        labels[outline.box.get_relative_slices(box)][outline.mask] = label
    return labels
