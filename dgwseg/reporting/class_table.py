"""The rows of classes.csv."""

from collections.abc import Iterator
from typing import Any

from dgwseg.annotations.shapes import WEAR_FLAT_CLASS
from dgwseg.classification.fractions import ClassFractions
from dgwseg.metrology.estimate import Estimate

CLASS_COLUMNS = (
    "wheel", "class_name", "is_grit", "count", "fraction", "fraction_low", "fraction_high",
    "area_fraction", "area_fraction_low", "area_fraction_high",
)  # fmt: skip


def iter_class_rows(wheel: str, classes: ClassFractions) -> Iterator[dict[str, Any]]:
    """Yield a row for each class of a wheel, and one for its wear flats."""
    empty_row = dict.fromkeys(CLASS_COLUMNS)
    for name, count in classes.counts.items():
        area_fraction = classes.non_grit_area_fractions.get(name)
        yield empty_row | {
            "wheel": wheel,
            "class_name": name,
            "is_grit": area_fraction is None,
            "count": count,
            **_format_cells("fraction", classes.fractions[name]),
            **_format_cells("area_fraction", area_fraction),
        }
    if classes.wear_flat_fraction:
        yield empty_row | {
            "wheel": wheel,
            "class_name": WEAR_FLAT_CLASS,
            **_format_cells("area_fraction", classes.wear_flat_fraction),
        }


def _format_cells(column: str, estimate: Estimate | None) -> dict[str, float]:
    if not (estimate and estimate.is_known):
        return {}
    cells = {column: estimate.value}
    if estimate.has_interval:
        cells |= {f"{column}_low": estimate.low, f"{column}_high": estimate.high}
    return {key: round(value, 5) for key, value in cells.items()}
