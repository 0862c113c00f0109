"""The pixel size that an image itself gives, by its metadata or its scale bar."""

import math
from dataclasses import dataclass

from dgwseg.config.data import PixelSizeOrigin
from dgwseg.imaging.micrograph import ImageHeader, Micrograph
from dgwseg.imaging.scale_bar_captions import is_round_length
from dgwseg.imaging.scale_bar_reading import ScaleBarReading, read_scale_bar
from dgwseg.imaging.scale_bar_shapes import BarShape, find_bar_shapes

SCALE_BAR_SOURCE = "scale bar"
UNVERIFIED_SOURCES = ("ImageJ metadata", "OME metadata", "dgwseg metadata", "TESCAN metadata")
"""These can be wrong by a round factor, because a user entered them or they do not record the image's size."""
PIXEL_SIZE_TOLERANCE = 0.02
"""Maximum relative difference of two pixel sizes that agree."""
BAR_LENGTH_TOLERANCE_PX = 1.5
"""A bar is drawn with whole pixels, so its length differs from the metadata's by up to this much."""


@dataclass(frozen=True, kw_only=True)
class PixelSize:
    """The pixel size of an image, or the question that must be answered first."""

    value_um: float | None = None
    source: str | None = None
    """Where `value_um` comes from, or where it would if `question` concerns a doubtful scale bar alone."""
    scale_bar: ScaleBarReading | None = None
    question: str | None = None
    """Why `value_um` is None although the image suggests a value. It names the settings that decide."""


def resolve_pixel_size(image: Micrograph, origin: PixelSizeOrigin = "auto", prefix: str = "") -> PixelSize:
    """Return the pixel size from the metadata and the scale bar. `origin` is the value of `pixel_size_from`."""
    if origin == "metadata":
        return resolve_header_pixel_size(image, origin, prefix)
    shapes = find_bar_shapes(image.pixels)
    if origin == "auto" and _is_confirmed_by_shape(image, shapes):
        return resolve_header_pixel_size(image)
    bar = read_scale_bar(image.pixels, shapes)
    if bar is None:
        return resolve_header_pixel_size(image, origin, prefix)
    bar_pixel_size = PixelSize(value_um=bar.pixel_size_um, source=SCALE_BAR_SOURCE, scale_bar=bar)
    if origin == "scale_bar":
        return bar_pixel_size

    reading = f"Its scale bar reads {bar.text} over {bar.length_px:.1f} px, or {bar.pixel_size_um:.4g} µm per pixel"
    recorded_um = image.pixel_size_um or image.ambiguous_pixel_size_um
    if recorded_um and _agrees_with_bar(recorded_um, bar):
        return PixelSize(value_um=recorded_um, source=image.metadata_source, scale_bar=bar)
    if image.pixel_size_um:
        question = (
            f"{reading}, but its {image.metadata_source} gives {image.pixel_size_um:.4g}. Choose with "
            f"{prefix}pixel_size_from=scale_bar or {prefix}pixel_size_from=metadata, or give {prefix}pixel_size_um=."
        )
        return PixelSize(scale_bar=bar, question=question)
    if bar.doubt:
        question = (
            f"{reading}, but {bar.doubt}. Accept that reading with {prefix}pixel_size_from=scale_bar, or give "
            f"{prefix}pixel_size_um=."
        )
        return PixelSize(source=SCALE_BAR_SOURCE, scale_bar=bar, question=question)
    return bar_pixel_size


def resolve_header_pixel_size(header: ImageHeader, origin: PixelSizeOrigin = "auto", prefix: str = "") -> PixelSize:
    """Return the pixel size from the metadata alone."""
    if header.pixel_size_um:
        return PixelSize(value_um=header.pixel_size_um, source=header.metadata_source)
    if not header.ambiguous_pixel_size_um:
        return PixelSize()
    if origin == "metadata":
        return PixelSize(value_um=header.ambiguous_pixel_size_um, source=header.metadata_source)
    return PixelSize(
        question=(
            f"Its {header.metadata_source} gives {header.ambiguous_pixel_size_um:.4g} µm per pixel, which may be a "
            f"calibration or a converted print resolution. Accept it with {prefix}pixel_size_from=metadata, or give "
            f"{prefix}pixel_size_um=."
        )
    )


def _is_confirmed_by_shape(header: ImageHeader, shapes: list[BarShape]) -> bool:
    """Return whether a microscope recorded the pixel size, and a bar has a round length by it.

    The caption is then not read, which saves most of the time.
    """
    if not header.pixel_size_um or header.metadata_source in UNVERIFIED_SOURCES:
        return False
    return any(is_round_length(bar.length * header.pixel_size_um, PIXEL_SIZE_TOLERANCE) for bar in shapes)


def _agrees_with_bar(pixel_size_um: float, bar: ScaleBarReading) -> bool:
    expected_length_px = bar.length_um / pixel_size_um
    return math.isclose(
        expected_length_px, bar.length_px, rel_tol=PIXEL_SIZE_TOLERANCE, abs_tol=BAR_LENGTH_TOLERANCE_PX
    )
