"""Reconciling the scale bars of the images of one wheel."""

import math
from collections.abc import Mapping

from dgwseg.data.pixel_size import PIXEL_SIZE_TOLERANCE, SCALE_BAR_SOURCE, PixelSize


def confirm_doubtful_bars(pixel_sizes: Mapping[str, PixelSize]) -> dict[str, PixelSize]:
    """Return `pixel_sizes`, by image name, with each doubtful bar accepted if a reliable one gives the same value."""
    reliable_values_um = {size.value_um for size in pixel_sizes.values() if size.value_um and size.scale_bar}
    confirmed = dict(pixel_sizes)
    for name, size in pixel_sizes.items():
        bar = size.scale_bar
        if not (bar and size.question and size.source == SCALE_BAR_SOURCE):
            continue
        value_um = min(reliable_values_um, key=lambda value: abs(value - bar.pixel_size_um), default=math.inf)
        if math.isclose(value_um, bar.pixel_size_um, rel_tol=PIXEL_SIZE_TOLERANCE):
            confirmed[name] = PixelSize(value_um=value_um, source=SCALE_BAR_SOURCE, scale_bar=bar)
    return confirmed


def find_minority_bars(pixel_sizes: Mapping[str, PixelSize]) -> list[str]:
    """Return the images that only a bar calibrates, if most of the wheel's images would still have no pixel size.

    Images without a pixel size are not pooled with others that have one, so these bars would exclude most of the wheel.
    """
    bar_names = [name for name, size in pixel_sizes.items() if size.source == SCALE_BAR_SOURCE]
    uncalibrated_count = sum(not (size.value_um or size.question) for size in pixel_sizes.values())
    is_only_source = len(bar_names) + uncalibrated_count == len(pixel_sizes)
    return bar_names if is_only_source and uncalibrated_count > len(bar_names) else []
