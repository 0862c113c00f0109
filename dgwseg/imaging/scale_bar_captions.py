"""Finding and parsing the length that is written beside a scale bar."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from dgwseg.imaging.arrays import RGBImage
from dgwseg.imaging.calibration import MICROMETRES_PER_UNIT
from dgwseg.imaging.ocr import TextLine, find_text_lines, recognize_text
from dgwseg.imaging.scale_bar_shapes import BarShape
from dgwseg.imaging.transforms import resize

LENGTH_PATTERN = re.compile(
    r"(?<![\d.,x×])(?P<number>(?:0|[1-9]\d*)(?:[.,]\d+)*) ?(?P<unit>[nuμpmc] ?m|microns?)(?![2m])(?P<suffix>/?)"
)
OTHER_QUANTITY_PATTERN = re.compile(r"(?:wd|w\.d\.|hfw|fw|fov|field|width|size|[=:]) *$")
"""What precedes a length that is not the bar's, such as the working distance."""
MIN_CONFIDENCE = 0.85
MIN_LINE_HEIGHT_PX = 9
MAX_OCR_AREA_PX = 120_000
"""A window is resized to at most this area, which bounds the time of text detection."""
MAX_OCR_SCALE = 2.5


@dataclass(frozen=True, kw_only=True)
class Length:
    """A length in a line of text."""

    text: str
    """In standard spelling."""
    length_um: float
    span: tuple[int, int]
    doubt: str | None


@dataclass(frozen=True, kw_only=True)
class Caption:
    """A length and its location in the image."""

    length: Length
    line: TextLine
    left: float
    right: float

    def compute_distance(self, bar: BarShape) -> float:
        """Return the gap between the caption's box and the bar."""
        x_distance = max(self.left - bar.right, bar.left - self.right, 0)
        return math.hypot(x_distance, max(self.line.top - bar.bottom, bar.top - self.line.bottom, 0))


def parse_lengths(text: str) -> Iterator[Length]:
    """Yield the lengths in `text` that are not labelled as another quantity."""
    text = unicodedata.normalize("NFKC", text).lower()
    for match in LENGTH_PATTERN.finditer(text):
        number = match["number"]
        if OTHER_QUANTITY_PATTERN.search(text[: match.start()]):
            continue
        unit = match["unit"].replace(" ", "")
        doubt = None
        if unit == "pm":
            doubt = "its unit is indistinct"
        if unit not in ("nm", "mm", "cm"):
            unit = "um"
        if re.fullmatch(r"[1-9]\d{0,2},\d{3}(?:\.\d+)?", number):
            doubt = "its comma may mark thousands or decimals"
            number = number.replace(",", "")
        elif unit != "mm" and re.fullmatch(r"[1-9]\.\d{3}", number):
            doubt = "its point may mark thousands or decimals"
        number = number.replace(",", ".")
        if number.count(".") > 1 or not float(number):
            continue
        if match["suffix"]:
            doubt = "the length may be that of one division"
        elif not is_round_length(float(number)):
            doubt = "a scale bar's length is seldom such a number"
        yield Length(
            text=f"{float(number):g} {unit.replace('u', 'µ')}",
            length_um=float(number) * MICROMETRES_PER_UNIT[unit],
            span=match.span(),
            doubt=doubt,
        )


def is_round_length(length: float, tolerance: float = 1e-6) -> bool:
    """Return whether `length` has one significant digit, or is 1.5, 2.5 or 7.5 times a power of ten."""
    mantissa = length / 10 ** math.floor(math.log10(length))
    return any(math.isclose(mantissa, value, rel_tol=tolerance) for value in (*range(1, 11), 1.5, 2.5, 7.5))


def find_captions(pixels: RGBImage, bar: BarShape) -> list[Caption]:
    """Return the lengths that are written near `bar`, the nearest first. The search widens until it finds one."""
    height, width = pixels.shape[:2]
    y_radius = int(np.clip(0.6 * bar.length, max(36, width / 25), max(48, width / 10)))
    rows = slice(max(bar.top - y_radius, 0), min(bar.bottom + y_radius, height))
    for x_radius, isolates_color in ((2 * y_radius, False), (y_radius, True), (2 * y_radius + width // 4, False)):
        columns = slice(max(int(bar.left) - x_radius, 0), min(int(bar.right) + x_radius, width))
        window = _isolate_color(pixels[rows, columns], bar) if isolates_color else pixels[rows, columns]
        captions = []
        for line in _join_words(_find_lines_in_window(window, columns.start, rows.start)):
            character_width = (line.right - line.left) / len(line.text)
            for length in parse_lengths(line.text):
                left, right = (line.left + character_width * index for index in length.span)
                # The window may have cut off a digit, or the label of another quantity.
                if not (columns.start and left < columns.start + line.bottom - line.top):
                    captions.append(Caption(length=length, line=line, left=left, right=right))
        if captions:
            break
    return sorted(captions, key=lambda caption: caption.compute_distance(bar))


def find_caption_doubt(pixels: RGBImage, caption: Caption, bar: BarShape) -> str | None:
    """Return why `caption` may be misread. Two further readings, of a wider crop in other colors, must confirm it."""
    line = caption.line
    line_height = line.bottom - line.top
    if caption.length.doubt:
        return caption.length.doubt
    if caption.left < 1:
        return "the image's border may cut its caption"
    rows = slice(max(round(line.top) - 1, 0), round(line.bottom) + 1)
    columns = slice(max(round(line.left - line_height / 4), 0), round(line.right + line_height / 4))
    crop = pixels[rows, columns]
    readings = [
        {length.length_um for length in parse_lengths(recognize_text(variant))}
        for variant in (255 - crop, _isolate_color(crop, bar))
    ]
    votes = [caption.length.length_um in lengths_um for lengths_um in readings if lengths_um]
    required_vote_count = 1 if line.confidence >= MIN_CONFIDENCE else 2
    is_confirmed = len(votes) >= required_vote_count and all(votes)
    return None if is_confirmed and line_height >= MIN_LINE_HEIGHT_PX else "its caption is hard to read"


def _isolate_color(pixels: RGBImage, bar: BarShape) -> RGBImage:
    """Return an image that is black where `pixels` have the bar's color, and white on most of the specimen."""
    distances = np.linalg.norm(pixels - np.array(bar.color, np.float32), axis=2)
    grey = np.clip(255 * distances / max(np.median(distances) / 2, 1), 0, 255).astype(np.uint8)
    return np.dstack([grey] * 3)


def _find_lines_in_window(window: RGBImage, left: int, top: int) -> Iterator[TextLine]:
    """Yield the lines of text in a window whose top left corner is at x = `left`, y = `top`."""
    height, width = window.shape[:2]
    scale = min(math.sqrt(MAX_OCR_AREA_PX / (height * width)), MAX_OCR_SCALE)
    shape = (max(round(height * scale), 32), max(round(width * scale), 32))
    y_scale = shape[0] / height
    x_scale = shape[1] / width
    for line in find_text_lines(resize(window, shape, cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA)):
        yield replace(
            line,
            left=left + line.left / x_scale,
            top=top + line.top / y_scale,
            right=left + line.right / x_scale,
            bottom=top + line.bottom / y_scale,
        )


def _join_words(words: Iterable[TextLine]) -> list[TextLine]:
    """Return `words` with those on one line joined if the gap between them is less than their height."""
    lines: list[TextLine] = []
    for word in sorted(words, key=lambda word: word.left):
        for index, line in enumerate(lines):
            height = min(word.bottom - word.top, line.bottom - line.top)
            shared_height = min(word.bottom, line.bottom) - max(word.top, line.top)
            if shared_height > 0.6 * height and -height < word.left - line.right < height:
                lines[index] = TextLine(
                    text=f"{line.text} {word.text}",
                    confidence=min(line.confidence, word.confidence),
                    left=line.left,
                    top=min(line.top, word.top),
                    right=word.right,
                    bottom=max(line.bottom, word.bottom),
                )
                break
        else:
            lines.append(word)
    return lines
