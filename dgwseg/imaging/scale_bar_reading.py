"""Reading the pixel size from a scale bar that is burnt into an image."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from PIL import Image

from dgwseg.imaging.arrays import RGBImage
from dgwseg.imaging.scale_bar_captions import Caption, find_caption_doubt, find_captions
from dgwseg.imaging.scale_bar_shapes import MIN_CONTRAST, BarShape, find_bar_shapes
from dgwseg.imaging.transforms import fit_shape, resize

MAX_CANDIDATE_COUNT = 4
"""Text is searched beside at most this many shapes."""
MIN_RELIABLE_LENGTH_PX = 40
"""A bar is drawn and measured to about 0.8 px, which is 2% of this length."""
AGREEMENT_TOLERANCE = 0.02
CROP_SIDE_PX = 360
MARKER_COLOR = (255, 0, 128)


@dataclass(frozen=True, kw_only=True)
class ScaleBarReading:
    """A scale bar's measured length and its caption."""

    text: str
    """The caption in standard spelling, such as `100 µm`."""
    length_um: float
    length_px: float
    endpoints: tuple[tuple[float, float], tuple[float, float]] = ((0, 0), (0, 0))
    """The x and y of the measured ends."""
    doubt: str | None = None
    """Why the reading may be wrong by over 2%. None if it is reliable."""
    png: bytes = field(repr=False)
    """A crop of the bar and its caption, with the measured ends marked."""

    @property
    def pixel_size_um(self) -> float:
        return self.length_um / self.length_px


def read_scale_bar(pixels: RGBImage, shapes: Sequence[BarShape] | None = None) -> ScaleBarReading | None:
    """Return the reading of the image's scale bar, or None if it has no bar with a legible length.

    `shapes` is the result of `find_bar_shapes`, if that is known. Without any shape, no text is recognized.
    """
    shapes = find_bar_shapes(pixels) if shapes is None else shapes
    candidates = sorted(shapes, key=lambda bar: (bar.doubt is not None, -bar.length))[:MAX_CANDIDATE_COUNT]
    readings: list[ScaleBarReading] = []
    used_captions: list[Caption] = []
    for bar in candidates:
        if readings and (bar.doubt or any(_is_inside_line(bar, caption) for caption in used_captions)):
            continue
        captions = find_captions(pixels, bar)
        if captions and bar in _select_bars_of_caption(pixels, captions[0], candidates):
            readings.append(_read_bar(pixels, bar, captions))
            used_captions.append(captions[0])
    if not readings:
        return None
    reliable_readings = [reading for reading in readings if not reading.doubt]
    best, *others = reliable_readings or readings[:1]
    if not all(math.isclose(best.pixel_size_um, other.pixel_size_um, rel_tol=AGREEMENT_TOLERANCE) for other in others):
        return replace(best, doubt="another bar in the image gives a different value")
    return best


def _is_inside_line(bar: BarShape, caption: Caption) -> bool:
    line = caption.line
    is_inside = line.left <= bar.left and bar.right <= line.right and line.top <= bar.top <= line.bottom
    return is_inside and bar.length < 1.5 * (line.bottom - line.top)


def _select_bars_of_caption(pixels: RGBImage, caption: Caption, bars: Sequence[BarShape]) -> list[BarShape]:
    """Return the bars nearest to `caption`, apart from strokes of its letters and strips of the panel behind it."""
    line = caption.line
    line_pixels = pixels[int(line.top) : int(line.bottom) + 1, int(line.left) : int(line.right) + 1]
    background = np.median(line_pixels, axis=(0, 1))
    distances = {
        bar: caption.compute_distance(bar)
        for bar in bars
        if not _is_inside_line(bar, caption) and np.abs(background - bar.color).max() > MIN_CONTRAST
    }
    return [bar for bar, distance in distances.items() if distance <= min(distances.values()) + line.bottom - line.top]


def _read_bar(pixels: RGBImage, bar: BarShape, captions: Sequence[Caption]) -> ScaleBarReading:
    caption, *other_captions = captions
    line_height = caption.line.bottom - caption.line.top
    max_rival_distance = 1.5 * caption.compute_distance(bar) + line_height
    doubt = bar.doubt or find_caption_doubt(pixels, caption, bar)
    if bar.gap and not bar.gap[0] < (caption.left + caption.right) / 2 < bar.gap[1]:
        doubt = "the bar has several segments"
    elif _continues_beyond_caption(pixels, bar, caption):
        doubt = "the bar continues beyond its caption"
    elif bar.length < MIN_RELIABLE_LENGTH_PX:
        doubt = "the bar is too short to be measured within 2%"
    elif any(
        other.length.length_um != caption.length.length_um and other.compute_distance(bar) < max_rival_distance
        for other in other_captions
    ):
        doubt = "several lengths are written beside the bar"
    y = (bar.top + bar.bottom) / 2
    return ScaleBarReading(
        text=caption.length.text,
        length_um=caption.length.length_um,
        length_px=float(bar.length),
        endpoints=((float(bar.left), y), (float(bar.right), y)),
        doubt=doubt,
        png=_encode_crop(pixels, bar, caption),
    )


def _continues_beyond_caption(pixels: RGBImage, bar: BarShape, caption: Caption) -> bool:
    """Return whether a caption at one end of `bar` has a line on its other side: a half that was not detected."""
    line = caption.line
    middle = (caption.left + caption.right) / 2
    if not line.top < bar.top < line.bottom or bar.left < middle < bar.right:
        return False
    line_height = round(line.bottom - line.top)
    start = int(caption.right - line_height if middle > bar.right else caption.left - 3 * line_height)
    columns = slice(max(start, 0), max(start + 4 * line_height, 1))
    bar_rows = pixels[bar.top : bar.bottom, columns].mean(axis=0)
    distances = np.abs(bar_rows - bar.color).max(axis=1)
    is_line = distances < np.abs(bar_rows - pixels[max(bar.top - 3, 0), columns]).max(axis=1)
    is_cut = (start <= 0 and is_line[:3].all()) or (columns.stop >= pixels.shape[1] and is_line[-3:].all())
    return bool(is_cut or np.convolve(is_line, np.ones(line_height)).max() >= line_height)


def _encode_crop(pixels: RGBImage, bar: BarShape, caption: Caption) -> bytes:
    line = caption.line
    padding = (line.bottom - line.top) / 2
    left = max(int(min(bar.left, line.left) - padding), 0)
    top = max(int(min(bar.top, line.top) - padding), 0)
    crop = pixels[top : int(max(bar.bottom, line.bottom) + padding), left : int(max(bar.right, line.right) + padding)]
    preview = np.array(resize(crop, fit_shape(crop.shape, CROP_SIDE_PX)))
    scale = preview.shape[1] / crop.shape[1]
    for x in (bar.left, bar.right):
        column = int((x - left) * scale)
        first_row = int((bar.top - top - padding) * scale)
        last_row = int((bar.bottom - top + padding) * scale)
        cv2.line(preview, (column, first_row), (column, last_row), MARKER_COLOR)
    buffer = io.BytesIO()
    Image.fromarray(preview).save(buffer, "PNG")
    return buffer.getvalue()
