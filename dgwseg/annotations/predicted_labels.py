"""A label array that records which model predicted it, as a predicted file does."""

from typing import Any, Self

import numpy as np

from dgwseg.annotations.class_map import ClassMap
from dgwseg.annotations.label_image import LabelImage
from dgwseg.annotations.provenance import Provenance


class PredictedLabels(np.ndarray):
    """A label image with a `provenance`, which slices and copies keep. Arithmetic and reductions return base types."""

    provenance: Provenance | None
    class_map: ClassMap | None
    """The predicted classes. Only `copy` keeps them, since a slice or a flip no longer matches them."""

    def __new__(cls, labels: LabelImage, provenance: Provenance, class_map: ClassMap | None = None) -> Self:
        array = labels.view(cls)
        array.provenance = provenance
        array.class_map = class_map
        return array

    def __array_finalize__(self, source: Any) -> None:
        self.provenance = getattr(source, "provenance", None)
        self.class_map = None

    def copy(self, order: Any = "C") -> Self:
        array = super().copy(order)
        array.class_map = self.class_map
        return array

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __reduce__(self) -> tuple[Any, ...]:
        """Keep `provenance` through pickling, as between worker processes."""
        return type(self), (np.asarray(self), self.provenance, self.class_map)
