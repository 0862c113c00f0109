"""The corrections of one frame, with an undo stack."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from dgwseg.annotations.label_image import label_components
from dgwseg.annotations.scanline import compute_pixel_runs, fill_runs
from dgwseg.annotations.shapes import Shape, make_ring
from dgwseg.auditing.box import Box
from dgwseg.auditing.outline import Outline
from dgwseg.auditing.predicted_image import PredictedImage
from dgwseg.exceptions import InputError

MAX_LOOP_GAP_FRACTION = 0.4
"""A stroke is a closed outline if its ends are nearer to each other than this fraction of its length."""

type Point = Sequence[float]
"""x and y in the image."""


@dataclass(frozen=True, kw_only=True)
class FrameState:
    outlines: tuple[Outline, ...]
    removed: tuple[Outline, ...] = ()
    """Outlines that a click has removed, and that another restores."""


class FrameEditor:
    """Edits the outlines that touch `frame`. A click inside `withheld` restores that outline."""

    def __init__(
        self, image: PredictedImage, frame: Box, outlines: Sequence[Outline], withheld: Outline | None = None
    ) -> None:
        self.image = image
        self.frame = frame
        self._withheld = withheld
        self._undo_stack = [FrameState(outlines=tuple(outlines))]

    @property
    def state(self) -> FrameState:
        return self._undo_stack[-1]

    @property
    def can_undo(self) -> bool:
        return len(self._undo_stack) > 1

    def undo(self) -> None:
        if self.can_undo:
            self._undo_stack.pop()

    def toggle_outline(self, point: Point) -> bool:
        """Remove the outline at `point`, or restore one. Return False, and change nothing, if there is neither."""
        state = self.state
        if outline := _find_outline(state.outlines, point):
            retained = tuple(candidate for candidate in state.outlines if candidate is not outline)
            self._undo_stack.append(FrameState(outlines=retained, removed=(*state.removed, outline)))
        elif outline := _find_outline([*state.removed, *filter(None, [self._withheld])], point):
            self.add_outline(outline)
        return outline is not None

    def remove_all_outlines(self) -> None:
        """Start from an empty frame, which is quicker where most predictions are wrong."""
        self._undo_stack.append(FrameState(outlines=()))

    def add_outline(self, outline: Outline | None) -> None:
        """Add `outline` in place of those that it mostly covers, and cut it out of the others."""
        added = outline and self.image.clip_outline(outline)
        if not (added and added.count_pixels_in(self.frame)):
            raise InputError("This outline does not touch the measured part of the frame, so it does not count.")
        retained = []
        for existing in self.state.outlines:
            common_count = existing.count_common_pixels(added)
            if 2 * common_count > existing.area:
                added = replace(added, class_name=added.class_name or existing.class_name)
            elif not common_count:
                retained.append(existing)
            elif remainder := existing.with_mask(existing.mask & ~added.get_mask_in(existing.box)):
                retained.append(remainder)
        removed = tuple(outline for outline in self.state.removed if not outline.count_common_pixels(added))
        self._undo_stack.append(FrameState(outlines=(*retained, added), removed=removed))

    def apply_stroke(self, points: Sequence[Point]) -> None:
        """Add the outline that a loop encloses, or split the outlines that a line crosses."""
        vertices = make_ring(np.clip(points, 0, self.image.box[2:]))
        length = np.linalg.norm(np.diff(vertices, axis=0), axis=1).sum()
        if np.linalg.norm(vertices[0] - vertices[-1]) < MAX_LOOP_GAP_FRACTION * length:
            self.add_outline(_fill_polygon(vertices))
            return
        outlines = tuple(part for outline in self.state.outlines for part in _split_outline(outline, vertices))
        if len(outlines) == len(self.state.outlines):
            raise InputError("The line splits no outline. Draw it right across one, or draw a closed loop.")
        self._undo_stack.append(replace(self.state, outlines=outlines))

    def set_class(self, point: Point, class_name: str) -> None:
        """Give the outline at `point` the class `class_name`."""
        if not (selected := _find_outline(self.state.outlines, point)):
            raise InputError("Point at an outline, and then press the number of its class.")
        outlines = tuple(
            replace(outline, class_name=class_name) if outline is selected else outline
            for outline in self.state.outlines
        )
        self._undo_stack.append(replace(self.state, outlines=outlines))


def _find_outline(outlines: Sequence[Outline], point: Point) -> Outline | None:
    pixel = Box.from_size(int(point[0] // 1), int(point[1] // 1), 1, 1)
    return next((outline for outline in outlines if outline.count_pixels_in(pixel)), None)


def _fill_polygon(vertices: np.ndarray) -> Outline | None:
    origin = np.floor(vertices.min(axis=0)).astype(int)
    width, height = np.ceil(vertices.max(axis=0)).astype(int) - origin + 1
    runs = compute_pixel_runs([Shape([[vertices - origin]])], (height, width))
    runs[:, 0] = 1
    labels = np.zeros((height, width), np.int32)
    fill_runs(labels, runs)
    return Outline.from_mask(labels > 0, *origin.tolist())


def _split_outline(outline: Outline, vertices: np.ndarray) -> list[Outline]:
    """Return the parts of `outline` on each side of a polyline. The pixels on the line go to the nearest part."""
    line = np.zeros(outline.box.shape, np.uint8)
    cv2.polylines(line, [np.floor(vertices - outline.box[:2]).astype(np.int32)], False, 1, lineType=cv2.LINE_4)
    parts = label_components(outline.mask & (line == 0))
    if parts.max() <= label_components(outline.mask).max():
        return [outline]
    nearest_indices = distance_transform_edt(parts == 0, return_distances=False, return_indices=True)
    parts = parts[tuple(nearest_indices)] * outline.mask
    return [part for label in range(1, parts.max() + 1) if (part := outline.with_mask(parts == label))]
