"""Finding and measuring the shapes that may be scale bars, without reading any text."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from dgwseg.imaging.arrays import RGBImage
from dgwseg.imaging.transforms import resize

MIN_LENGTH_PX = 20
MIN_LENGTH_FRACTION = 1 / 80
"""Of the image's width."""
SAMPLES_PER_BAR = 7
"""The number of sampled columns that the shortest bar crosses."""
MAX_SEED_COUNT = 60
MIN_CONTRAST = 40
MIN_CONTRAST_TO_VARIATION = 3
MAX_PANEL_VARIATION = 7
"""In grey levels. Above this, a bar lies on the specimen, whose extremes may approach the bar's color."""
MAX_PARTICLE_LENGTH_PX = 64
"""Up to this length, a feature of the specimen can pass for a bar, and would cost a search for its caption."""
MAX_BLACK_LEVEL = 70
MIN_WHITE_LEVEL = 190
MIN_VIVID_RANGE = 110
END_ZONE_PX = 12
MAX_END_UNCERTAINTY = 0.012
"""Relative to the bar's length."""
MIN_ASPECT_RATIO = 2.5
RULER_TICK_COUNT = 11
"""Hitachi's microscopes draw ten divisions without a line."""
MAX_RULER_ROW_COUNT = 400
RULER_THRESHOLDS = (200, 60)
"""For white ticks over the specimen, and for thin or resampled ticks on black."""


@dataclass(frozen=True, kw_only=True)
class BarShape:
    """A horizontal bar. Pixel (row, column) spans [column, column + 1) in x."""

    left: float
    right: float
    """With `left`, the ends of the stated length: the centers of end ticks, or else the outer edges."""
    top: int
    bottom: int
    color: tuple[float, ...]
    gap: tuple[float, float] | None = None
    """The x range of an interruption, in which the caption must lie."""
    doubt: str | None = None

    @property
    def length(self) -> float:
        return self.right - self.left


@dataclass(frozen=True, kw_only=True)
class _BarEnd:
    """One end of a horizontal line."""

    x: float
    mark_width: int
    """The number of columns at the end that are higher than the line: a tick, an arrowhead, or the specimen."""
    mark_rows: range
    tick_offset: float | None
    """The distance from `x` inwards to the center of the tick, if the mark is one."""
    uncertainty: int
    """The number of columns that may or may not belong to the line."""


@dataclass(frozen=True, kw_only=True)
class _Segment:
    """A horizontal line of one color."""

    left: _BarEnd
    right: _BarEnd
    top: int
    bottom: int
    color: tuple[float, ...]

    @property
    def length(self) -> float:
        return self.right.x - self.left.x

    def overlaps(self, other: _Segment) -> bool:
        shared_length = min(self.right.x, other.right.x) - max(self.left.x, other.left.x)
        return shared_length > 2 and self.top < other.bottom and other.top < self.bottom


def find_bar_shapes(pixels: RGBImage) -> list[BarShape]:
    """Return the straight, uniform bars and the rulers of an image that end inside it."""
    segments: list[_Segment] = []
    for row, columns in _find_seeds(pixels):
        x = (columns.start + columns.stop) / 2
        is_known = any(line.top <= row < line.bottom and line.left.x <= x <= line.right.x for line in segments)
        segment = None if is_known else _measure_segment(pixels, row, columns)
        if segment and not any(line.overlaps(segment) for line in segments):
            segments.append(segment)
    bars = map(_build_bar, _group_collinear_segments(segments))
    return [*_find_rulers(pixels), *(bar for bar in bars if not bar.doubt or bar.length >= MAX_PARTICLE_LENGTH_PX)]


def _find_seeds(pixels: RGBImage) -> Iterator[tuple[int, slice]]:
    """Yield the row and columns of the longest runs that vary far less than they differ from the second row above."""
    step = round(max(MIN_LENGTH_PX, MIN_LENGTH_FRACTION * pixels.shape[1]) / SAMPLES_PER_BAR)
    height = len(pixels)
    column_count = pixels.shape[1] // step
    if min(height, column_count) <= SAMPLES_PER_BAR:
        return
    samples = resize(pixels[:, : column_count * step], (height, column_count), cv2.INTER_NEAREST)
    kernel = np.ones((1, SAMPLES_PER_BAR), np.uint8)
    variation = _reduce_channels(cv2.morphologyEx(samples[2:], cv2.MORPH_GRADIENT, kernel))
    differences = _reduce_channels(cv2.absdiff(samples[2:], samples[:-2]))
    # Dilating first bridges the ticks that stand on a ruler.
    contrast = cv2.erode(cv2.dilate(differences, kernel[:, :2]), kernel, borderValue=0)
    seed_mask = (contrast > MIN_CONTRAST) & (contrast // MIN_CONTRAST_TO_VARIATION > variation)
    seed_mask[:, : SAMPLES_PER_BAR // 2] = False
    seed_rows = np.flatnonzero(seed_mask.any(axis=1))
    row_indices, transitions = np.nonzero(np.diff(seed_mask[seed_rows], prepend=False, append=False))
    rows = seed_rows[row_indices[::2]] + 2
    starts = transitions[::2] - SAMPLES_PER_BAR // 2
    stops = transitions[1::2] + SAMPLES_PER_BAR // 2
    # Of two rows below an edge, the lower one comes first, because it has the bar's full color after resampling.
    for index in np.lexsort((-rows, starts - stops))[:MAX_SEED_COUNT]:
        yield int(rows[index]), slice(starts[index] * step, (stops[index] - 1) * step + 1)


def _reduce_channels(pixels: NDArray) -> NDArray:
    return np.maximum.reduce(cv2.split(pixels))


def _find_run(mask: NDArray[np.bool_], index: int) -> tuple[int, int]:
    """Return the start and stop of the run of true values around `index`. It is empty if that value is false."""
    if not mask[index]:
        return index, index
    gaps = np.flatnonzero(~mask)
    position = np.searchsorted(gaps, index)
    return int(gaps[position - 1]) + 1 if position else 0, int(gaps[position]) if position < len(gaps) else len(mask)


def _measure_segment(pixels: RGBImage, row: int, columns: slice) -> _Segment | None:
    """Return the line through a seed, or None if the seed is the edge of a panel, a frame or a table."""
    neighbor_colors = np.median(pixels[max(row - 3, 0) : row + 2, columns], axis=1)
    background = neighbor_colors[0]
    color = max(neighbor_colors[-3:], key=lambda candidate: np.abs(candidate - background).max())
    contrast = color - background
    if np.abs(contrast).max() < MIN_CONTRAST:
        return None
    is_on_panel = np.percentile(np.abs(pixels[max(row - 3, 0), columns] - background), 75) <= MAX_PANEL_VARIATION
    threshold = 0.5 if is_on_panel else 0.65

    def compute_coverage(region: RGBImage) -> NDArray[np.float32]:
        """Return 0 for the background's color and 1 for the bar's."""
        return (region - background.astype(np.float32)) @ (contrast / (contrast @ contrast)).astype(np.float32)

    middle = (columns.start + columns.stop) // 2
    left, right = _find_run(compute_coverage(pixels[row]) > threshold, middle)
    if left == 0 or right == pixels.shape[1] or right - left < MIN_LENGTH_PX:
        return None
    radius = min(right - left, pixels.shape[1] // 12) // 2 + 12
    y_offset = max(row - radius, 0)
    x_offset = max(left - END_ZONE_PX, 0)
    coverage = compute_coverage(pixels[y_offset : row + radius, x_offset : right + END_ZONE_PX])
    mask = coverage > threshold
    row_fractions = mask[:, left - x_offset : right - x_offset].mean(axis=1)
    is_line = row_fractions > 0.85
    top, bottom = _find_run(is_line, row - y_offset)
    if top == 0 or bottom == len(mask) or right - left < MIN_ASPECT_RATIO * (bottom - top):
        return None
    if max(row_fractions[max(top - 2, 0)], row_fractions[min(bottom + 1, len(mask) - 1)]) > 0.6:
        return None
    if right - left < MAX_PARTICLE_LENGTH_PX and not is_on_panel and max(row_fractions[[top - 1, bottom]]) > 0.3:
        return None  # the rounded outline of a saturated particle
    if not (_is_overlay_color(color) or (is_on_panel and bottom - top <= 2)):
        return None
    start, stop = _find_run(coverage[top:bottom].mean(axis=0) > threshold, middle - x_offset)
    width = mask.shape[1]
    if start < 2 or stop > width - 2 or stop - start < MIN_LENGTH_PX:
        return None

    left_end = _measure_end(coverage[:, :stop], threshold, top, bottom, start)
    right_end = _measure_end(coverage[:, ::-1][:, : width - start], threshold, top, bottom, width - stop)
    shared_rows = sorted(set(left_end.mark_rows) & set(right_end.mark_rows))
    is_box = np.count_nonzero(is_line[shared_rows]) > bottom - top and len(shared_rows) > (stop - start) / 8
    is_label = len(shared_rows) > 3 * (bottom - top) and np.median(row_fractions[shared_rows]) > 0.45
    if is_box or is_label or 0 in shared_rows or len(mask) - 1 in shared_rows:
        return None
    return _Segment(
        left=replace(left_end, x=x_offset + left_end.x),
        right=replace(right_end, x=x_offset + width - right_end.x),
        top=y_offset + top,
        bottom=y_offset + bottom,
        color=tuple(color.tolist()),
    )


def _is_overlay_color(color: NDArray) -> bool:
    """Return whether `color` is nearly black, nearly white or vivid. Only resampling makes a bar any other color."""
    return bool(color.max() < MAX_BLACK_LEVEL or color.min() > MIN_WHITE_LEVEL or np.ptp(color) > MIN_VIVID_RANGE)


def _measure_end(coverage: NDArray[np.float32], threshold: float, top: int, bottom: int, start: int) -> _BarEnd:
    """Return the left end, at column `start`, of the line in rows `top` to `bottom`."""
    thickness = bottom - top
    profile = np.minimum(coverage[top:bottom].mean(axis=0), 1)
    outside = float(profile[start - 2])
    x = start + 1 - np.clip((profile[start - 1 : start + 1] - outside) / max(1 - outside, 0.1), 0, 1).sum()
    # The line may continue faintly or in another color, and its last columns may be the specimen.
    side_rows = [max(top - 3, 0), min(bottom + 2, len(coverage) - 1)]
    ridge_heights = (profile - coverage[side_rows])[:, start - 2 :: -1]
    is_ridge = (ridge_heights > 0.3).all(axis=0) | (ridge_heights < -0.3).all(axis=0)
    is_faint = profile[start + 1 :] < np.median(profile[start:]) - 0.12
    uncertainty = _find_run(is_ridge, 0)[1] + _find_run(is_faint, 0)[1]

    mask = coverage[:, start : start + 6 * thickness + END_ZONE_PX] > threshold
    runs = np.array([_find_run(column, (top + bottom) // 2) for column in mask.T])
    heights = runs[:, 1] - runs[:, 0]
    is_mark = heights >= thickness + 2
    first, last = _find_run(is_mark, int(is_mark[:2].argmax()))
    tallest = first + int(heights[first : last + 1].argmax())
    mark_rows = range(*runs[tallest])
    tick_offset = None
    max_tick_width = 2 * thickness + 3
    if 0 < last - first <= min(len(mark_rows) - 1, max_tick_width):
        # A tick may overhang the line's end, so its width is measured away from the line.
        row = (mark_rows.start + top) // 2 if top - mark_rows.start > 1 else (bottom + mark_rows.stop - 1) // 2
        tick_start, tick_stop = _find_run(coverage[row] > threshold, start + tallest)
        if tick_stop - tick_start <= max_tick_width:
            tick_offset = float((tick_start + tick_stop) / 2 - x)
    return _BarEnd(
        x=float(x),
        mark_width=last + first if last > first else 0,
        mark_rows=mark_rows,
        tick_offset=tick_offset,
        uncertainty=uncertainty,
    )


def _group_collinear_segments(segments: list[_Segment]) -> list[list[_Segment]]:
    """Return the parts of each bar, from left to right. Its caption or another color may interrupt a bar."""
    groups: list[list[_Segment]] = []
    for segment in sorted(segments, key=lambda segment: segment.left.x):
        for group in groups:
            previous = group[-1]
            is_collinear = abs(segment.top - previous.top) <= 1 and abs(segment.bottom - previous.bottom) <= 1
            if is_collinear and -2 <= segment.left.x - previous.right.x <= 4 * min(segment.length, previous.length):
                group.append(segment)
                break
        else:
            groups.append([segment])
    return groups


def _build_bar(segments: list[_Segment]) -> BarShape:
    first = segments[0]
    last = segments[-1]
    left = first.left.x
    right = last.right.x
    doubt = None
    if first.left.tick_offset is not None and last.right.tick_offset is not None:
        left += first.left.tick_offset
        right -= last.right.tick_offset
        widths = (first.left.mark_width, last.right.mark_width)
        uncertainty = max(widths) - min(*widths, first.bottom - first.top + 2)
    else:
        uncertainty = first.left.mark_width + last.right.mark_width
    if uncertainty + first.left.uncertainty + last.right.uncertainty > 1 + MAX_END_UNCERTAINTY * (right - left):
        doubt = "an end of the bar is indistinct"
    if len(segments) > 2 or abs(first.length / last.length - 1) > 0.2:
        doubt = "the bar has several segments"
    gap = (first.right.x, last.left.x) if len(segments) > 1 else None
    return BarShape(left=left, right=right, top=first.top, bottom=first.bottom, color=first.color, gap=gap, doubt=doubt)


def _find_rulers(pixels: RGBImage) -> list[BarShape]:
    """Return the row of `RULER_TICK_COUNT` bright, equally spaced ticks near the bottom, if there is one."""
    height, width = pixels.shape[:2]
    y_offset = height - min(height // 5 + 1, MAX_RULER_ROW_COUNT)
    grey = cv2.cvtColor(np.ascontiguousarray(pixels[y_offset:]), cv2.COLOR_RGB2GRAY)
    for threshold in RULER_THRESHOLDS:
        _, _, stats, centroids = cv2.connectedComponentsWithStats((grey > threshold).view(np.uint8))
        _, tops, widths, heights, areas = stats.T
        is_tick = (widths <= 5 + width / 300) & (heights >= np.maximum(widths, 3)) & (areas >= 0.5 * widths * heights)
        for aligned_rows in (tops + heights, tops):
            for row in np.unique(aligned_rows[is_tick]):
                ticks = np.flatnonzero(is_tick & (aligned_rows >= row) & (aligned_rows <= row + 1))
                if len(ticks) >= RULER_TICK_COUNT and (ends := _find_ruler_ends(np.sort(centroids[ticks, 0]) + 0.5)):
                    top = y_offset + int(np.median(tops[ticks]))
                    bottom = top + int(np.median(heights[ticks]))
                    return [BarShape(left=ends[0], right=ends[1], top=top, bottom=bottom, color=(255, 255, 255))]
    return []


def _find_ruler_ends(positions: NDArray) -> tuple[float, float] | None:
    """Return the first and last of exactly `RULER_TICK_COUNT` consecutive, equally spaced `positions`."""
    spacings = np.diff(positions)
    spacing = np.median(spacings)
    first, last = _find_run(np.abs(spacings - spacing) <= 1.5, int(np.abs(spacings - spacing).argmin()))
    if last - first != RULER_TICK_COUNT - 1 or spacing < 5:
        return None
    return float(positions[first]), float(positions[last])
