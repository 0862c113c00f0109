"""The clicks that select one grit for Segment Anything. This module does not import torch."""

from collections.abc import Sequence
from dataclasses import dataclass

type Point = Sequence[float]
"""x and y."""


@dataclass(frozen=True, kw_only=True)
class Prompt:
    points: Sequence[Point] = ()
    """Points on the grit."""
    negative_points: Sequence[Point] = ()
    box: Sequence[float] | None = None
    """Left, top, right and bottom."""

    @property
    def is_single_point(self) -> bool:
        return len(self.points) == 1 and not self.negative_points and not self.box

    def to_crop(self, left: float, top: float, downsample_factor: float) -> Prompt:
        """Return the prompt in the pixels of a downsampled crop whose corner is at (`left`, `top`)."""

        def transform_point(point: Point) -> tuple[float, float]:
            return (point[0] - left) / downsample_factor, (point[1] - top) / downsample_factor

        return Prompt(
            points=[transform_point(point) for point in self.points],
            negative_points=[transform_point(point) for point in self.negative_points],
            box=(*transform_point(self.box[:2]), *transform_point(self.box[2:])) if self.box else None,
        )
