"""An axis-aligned rectangle of pixels."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Box(NamedTuple):
    """`right` and `bottom` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def from_size(cls, left: int, top: int, width: int, height: int) -> Box:
        return cls(left, top, left + width, top + height)

    @classmethod
    def from_shape(cls, shape: Sequence[int]) -> Box:
        return cls(0, 0, shape[1], shape[0])

    @classmethod
    def enclose(cls, boxes: Iterable[Box]) -> Box:
        """Return the smallest box that contains all `boxes`, of which there must be at least one."""
        lefts, tops, rights, bottoms = zip(*boxes, strict=True)
        return cls(min(lefts), min(tops), max(rights), max(bottoms))

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def intersect(self, other: Box) -> Box:
        """Return the common part, which has a width or height of 0 if there is none."""
        left = max(self.left, other.left)
        top = max(self.top, other.top)
        return Box(left, top, max(left, min(self.right, other.right)), max(top, min(self.bottom, other.bottom)))

    def expand(self, margin: int) -> Box:
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def get_relative_slices(self, container: Box) -> tuple[slice, slice]:
        """Return the slices of this box in an array that covers `container`."""
        return Box.from_size(self.left - container.left, self.top - container.top, self.width, self.height).slices
