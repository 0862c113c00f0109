"""Checking that a height map covers the field of its image."""

import math
from dataclasses import replace

import numpy as np

from dgwseg.exceptions import InputError
from dgwseg.imaging.arrays import ImageShape
from dgwseg.topography.height_map import HeightMap

FIELD_TOLERANCE = 0.025
"""The relative difference of two fields that count as the same. Calibrations are rounded, and taken separately."""


def align_height_map(
    height_map: HeightMap, image_shape: ImageShape, pixel_size_um: float | None, data_bar_height: int = 0
) -> HeightMap:
    """Return the map, calibrated from the image if it is not, and extended by missing points over a data bar.

    Its resolution may differ from that of the image, whose pixels are square. Raises `InputError` if its field does.
    """
    row_count, column_count = height_map.shape
    image_height, image_width = image_shape
    aspect_ratio = row_count * height_map.pixel_aspect_ratio / column_count
    specimen_height = min(
        (image_height, image_height - data_bar_height), key=lambda height: abs(height / image_width - aspect_ratio)
    )
    has_same_proportions = math.isclose(specimen_height / image_width, aspect_ratio, rel_tol=FIELD_TOLERANCE)
    field_width_um = height_map.field_width_um
    has_same_width = not (field_width_um and pixel_size_um) or math.isclose(
        field_width_um, image_width * pixel_size_um, rel_tol=FIELD_TOLERANCE
    )
    if not (has_same_proportions and has_same_width):
        map_field = _describe_field(height_map.shape, height_map.pixel_width_um, height_map.pixel_height_um)
        image_field = _describe_field(image_shape, pixel_size_um, pixel_size_um)
        advice = "Export both for the same field"
        if has_same_proportions and field_width_um:
            advice += f", or, if they show it already, set pixel_size_um={field_width_um / image_width:.5g}"
        raise InputError(
            f"Its height map does not fit it: the map has {map_field}, and the image {image_field}. {advice}."
        )

    if pixel_size_um and not field_width_um:
        height_map = replace(
            height_map,
            pixel_width_um=pixel_size_um * image_width / column_count,
            pixel_height_um=pixel_size_um * specimen_height / row_count,
        )
    if padding := round(row_count * (image_height / specimen_height - 1)):
        values_um = np.pad(height_map.values_um, ((0, padding), (0, 0)), constant_values=np.nan)
        height_map = replace(height_map, values_um=values_um)
    return height_map


def _describe_field(shape: ImageShape, pixel_width_um: float | None, pixel_height_um: float | None) -> str:
    description = f"{shape[1]}×{shape[0]} pixels"
    if pixel_width_um and pixel_height_um:
        description += f" over {shape[1] * pixel_width_um:.5g}×{shape[0] * pixel_height_um:.5g} µm"
    return description
