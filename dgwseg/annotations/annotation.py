"""The result of reading one label file."""

from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.class_map import ClassMap
from dgwseg.annotations.label_image import LabelImage
from dgwseg.annotations.masks.statistics import MaskStatistics


class Mark:
    """The bit flags of `Annotation.marks`. They are plain integers, so NumPy operations keep the type uint8."""

    CHECKED: Final = 1
    """The pixel is in a checked region, where every grit is labelled."""
    BOND: Final = 2
    """The pixel is explicitly labelled as bond."""
    POINT: Final = 4
    """A point label: a grit without an outline contains the pixel."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Annotation:
    """A label image, with the metadata and warnings from reading it."""

    labels: LabelImage
    """The grits. An object that is no grit is bond here."""
    class_map: ClassMap | None = None
    """None if no object has a class, and there are no wear flats."""
    class_names: frozenset[str] = frozenset()
    """Every class in the file, whether it is a grit class or not."""
    declared_classes: frozenset[str] = frozenset()
    """As `VectorAnnotation.declared_classes`."""
    warnings: tuple[str, ...] = ()
    """Messages for the user, each of which names the file."""
    declared_sparse: bool = False
    """The file declares that its labels are complete only in checked regions."""
    is_blank: bool = False
    """The file has shapes, but none with an area and no marks, so the labels are unintentionally empty."""
    marks: NDArray[np.uint8] | None = None
    """The `Mark` flags of each pixel, if the file has any."""
    mask_statistics: MaskStatistics | None = None
    """For a mask that was read with `mask_values=auto`, to validate that interpretation over all masks."""
    omitted_shapes: tuple[tuple[int, str], ...] = ()
    """The count and description of shapes that may represent grits or regions, but that have no area."""

    @property
    def is_sparse(self) -> bool:
        """Whether the labels are complete only in checked regions."""
        return self.declared_sparse or self.has_mark(Mark.CHECKED)

    def has_mark(self, flag: int) -> bool:
        """Return whether any pixel has the `Mark` flag."""
        return self.marks is not None and bool((self.marks & flag).any())
