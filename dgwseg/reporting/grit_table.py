"""The rows of grits.csv. To add a column, list an attribute of RegionProperties in one of the two tables below."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from dgwseg.metrology.image_measurement import ImageMeasurement
from dgwseg.metrology.region_properties import RegionProperties, measure_regions
from dgwseg.reporting.extension_registry import EXTENSIONS

LENGTH_COLUMNS = {
    "x": "centroid_x",
    "y": "centroid_y",
    "equivalent_diameter": "equivalent_diameter",
    "feret_min": "feret_min",
    "feret_max": "feret_max",
    "perimeter": "perimeter",
    "nearest_neighbour": "nearest_neighbor_distance",
}
"""The attributes that are lengths in pixels, by column name. Each gives two columns, ending in _um and _px."""
DIMENSIONLESS_COLUMNS = ("aspect_ratio", "solidity", "circularity", "touches_border")
"""The attributes that are written as they are, under their own names."""


def get_grit_column_names(images: Iterable[ImageMeasurement] = ()) -> list[str]:
    """Return the header of grits.csv, which is written even if there are no grits."""
    no_grits = measure_regions(np.zeros((1, 1), np.int32))
    return ["image", *_build_columns(no_grits, np.empty(0), math.nan), *_list_extension_columns(images), "simulated"]


def iter_grit_columns(images: Sequence[ImageMeasurement]) -> Iterator[dict[str, list[Any]]]:
    """Yield the cells of each image's grits by column. None marks an unknown value."""
    extension_columns = _list_extension_columns(images)
    for image in images:
        grit_count = len(image.grits)
        columns = _build_columns(image.grits, image.edge_weights, image.source.pixel_size_um or math.nan)
        columns |= dict.fromkeys(extension_columns, np.full(grit_count, np.nan))
        columns |= _collect_extension_columns(image)
        yield {
            "image": [image.source.name] * grit_count,
            **{name: _convert_to_cells(values) for name, values in columns.items()},
            "simulated": [image.source.simulated] * grit_count,
        }


def iter_grit_rows(images: Sequence[ImageMeasurement]) -> Iterator[dict[str, Any]]:
    """Yield one row per grit."""
    for columns in iter_grit_columns(images):
        for cells in zip(*columns.values(), strict=True):
            yield dict(zip(columns, cells, strict=True))


def _list_extension_columns(images: Iterable[ImageMeasurement]) -> list[str]:
    return list(dict.fromkeys(name for image in images for name in _collect_extension_columns(image)))


def _collect_extension_columns(image: ImageMeasurement) -> dict[str, np.ndarray]:
    return {name: values for extension in EXTENSIONS for name, values in extension.collect_grit_columns(image).items()}


def _build_columns(grits: RegionProperties, edge_weights: np.ndarray, pixel_size_um: float) -> dict[str, np.ndarray]:
    lengths = {name: getattr(grits, attribute) for name, attribute in LENGTH_COLUMNS.items()}
    return {
        "grit": grits.label,
        "area_px": grits.area.astype(int),
        "area_um2": grits.area * pixel_size_um**2,
        **{f"{name}_um": values * pixel_size_um for name, values in lengths.items()},
        **{name: getattr(grits, name) for name in DIMENSIONLESS_COLUMNS},
        "edge_weight": edge_weights,
        **{f"{name}_px": values for name, values in lengths.items()},
    }


def _convert_to_cells(values: np.ndarray) -> list[Any]:
    """Return a column as Python scalars. Floats are rounded to a millionth of the median, and NaN becomes None."""
    if values.dtype.kind != "f":
        return values.tolist()
    positive_values = values[values > 0]
    decimals = max(2, 6 - math.floor(math.log10(np.median(positive_values)))) if len(positive_values) else 0
    return np.ma.masked_invalid(values.round(decimals)).tolist()
