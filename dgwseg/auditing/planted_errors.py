"""Known errors that are planted in some frames, to measure whether the reviewer looks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from skimage.morphology import disk

from dgwseg.auditing.box import Box
from dgwseg.auditing.outline import Outline
from dgwseg.auditing.predicted_image import PredictedImage

FRAMES_PER_PLANTED_ERROR = 4
"""One frame at a random position in each run of this many gets an error."""
MIN_FRACTION_IN_FRAME = 0.75
MAX_PLACEMENT_ATTEMPTS = 200


@dataclass(frozen=True, eq=False, kw_only=True)
class PlantedError:
    outline: Outline
    is_omission: bool
    """Whether `outline` is a prediction that is withheld. Otherwise it is a false outline on the bond."""

    def apply(self, outlines: Sequence[Outline]) -> list[Outline]:
        """Return the predictions `outlines` with this error."""
        if self.is_omission:
            return [outline for outline in outlines if outline is not self.outline]
        return [*outlines, self.outline]

    def revert(self, outlines: Sequence[Outline]) -> list[Outline]:
        """Return `outlines`, in which this error is uncorrected, without it."""
        if self.is_omission:
            return [*outlines, self.outline]
        return [outline for outline in outlines if not self._is_same_object(outline)]

    def is_corrected(self, outlines: Sequence[Outline]) -> bool:
        if self.is_omission:
            return 2 * sum(map(self.outline.count_common_pixels, outlines)) > self.outline.area
        return not any(map(self._is_same_object, outlines))

    def _is_same_object(self, outline: Outline) -> bool:
        """Return whether the IoU of `outline` and the planted one exceeds 0.5."""
        return 3 * self.outline.count_common_pixels(outline) > self.outline.area + outline.area


def plant_error(
    image: PredictedImage, frame: Box, outlines: Sequence[Outline], frame_index: int, seed: Sequence[int]
) -> PlantedError | None:
    """Return the error for the frame `frame_index`, whose predictions are `outlines`, or None if it gets none.

    The result depends only on the arguments, so reloading the page does not change it.
    """
    run_index, position = divmod(frame_index, FRAMES_PER_PLANTED_ERROR)
    rng = np.random.default_rng([*seed, run_index])
    if position != rng.integers(FRAMES_PER_PLANTED_ERROR):
        return None
    # A model's larger outlines are more often real grits, and nobody can overlook them in good faith.
    grits = [outline for outline in outlines if outline.is_grit]
    median_area = np.median([outline.area for outline in grits] or [0])
    large_grits = [outline for outline in grits if outline.area >= median_area]
    omissions = [
        PlantedError(outline=outline, is_omission=True)
        for outline in large_grits
        if outline.count_pixels_in(frame) >= MIN_FRACTION_IN_FRAME * outline.area
    ]
    omission = omissions[rng.integers(len(omissions))] if omissions else None
    if omission and rng.random() < 0.5:
        return omission
    radius = max(1, min(frame.shape) // 8)
    fallback = Outline(box=Box.from_size(0, 0, 2 * radius + 1, 2 * radius + 1), mask=disk(radius, dtype=bool))
    templates = (*sorted(large_grits, key=lambda outline: outline.area)[:1], fallback)
    return next(filter(None, (_place_on_bond(image, frame, template, rng) for template in templates)), omission)


def _place_on_bond(
    image: PredictedImage, frame: Box, template: Outline, rng: np.random.Generator
) -> PlantedError | None:
    """Return `template`, upside down, at a random position in `frame` where nothing is predicted."""
    if template.box.width > frame.width or template.box.height > frame.height:
        return None
    flipped = Outline(box=template.box, mask=template.mask[::-1, ::-1], class_name=template.class_name)
    max_corner = (frame.right - template.box.width, frame.bottom - template.box.height)
    for left, top in rng.integers(frame[:2], max_corner, (MAX_PLACEMENT_ATTEMPTS, 2), endpoint=True).tolist():
        outline = flipped.move_to(left, top)
        if not image.outline_index.objects[outline.box.slices][outline.mask].any():
            return PlantedError(outline=outline, is_omission=False)
    return None
