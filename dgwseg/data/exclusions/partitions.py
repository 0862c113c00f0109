"""Dividing an image into a detailed part, which may be the tool, and the rest."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from dgwseg.data.exclusions.appearance import Appearance, FloatMap, Mask, blur_map

COARSE_ANGLES = np.radians(np.arange(0, 180, 5))
FINE_ANGLES = np.radians(np.arange(-4, 5))
MIN_PART_FRACTION = 0.015
"""Smaller components of the tool, relative to the image, are dropped."""
BIN_COUNT = 20
MAX_LOG_ODDS = 3
REFINEMENT_COUNT = 2
FEATURE_TOLERANCES = np.array([1, 4, 4, 0.05])
"""Of luma, chroma and log detail. They keep a feature that hardly varies from being amplified."""
EDGE_FLEXIBILITY = 2.5
"""The distance from a band's edge, in cells, that counts as much as one unit of log odds."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Partition:
    """A candidate for the tool's area."""

    tool_mask: Mask
    log_odds: FloatMap
    """How much more each cell resembles the tool than the rest, regardless of its position."""

    def invert(self) -> Partition:
        return Partition(tool_mask=~self.tool_mask, log_odds=-self.log_odds)


def partition_by_band(appearance: Appearance) -> Partition:
    """Return the most distinct band or half-plane, with edges that may deviate by the height of a grit."""
    valid_mask = appearance.valid_mask
    features = blur_map(np.dstack([appearance.color, appearance.log_detail]), 2)
    features /= features[valid_mask][::7].std(axis=0) + FEATURE_TOLERANCES
    angle, depths = _find_distinct_band(features, valid_mask, COARSE_ANGLES, step=4)
    for _ in range(REFINEMENT_COUNT):
        log_odds = _compute_log_odds(appearance, depths > 0)
        angle, depths = _find_distinct_band(blur_map(log_odds, 1)[..., None], valid_mask, angle + FINE_ANGLES, step=2)
    tool_mask = _remove_small_parts(blur_map(log_odds, 1.5) + depths / EDGE_FLEXIBILITY > 0, valid_mask)
    return Partition(tool_mask=tool_mask, log_odds=log_odds)


def partition_by_detail(appearance: Appearance) -> Partition:
    """Return the area, of any shape, that has the most detail."""
    valid_mask = appearance.valid_mask
    levels = _quantize(blur_map(appearance.log_detail, 2), valid_mask, 256).astype(np.uint8)
    tool_mask = levels > cv2.threshold(levels[valid_mask], 0, 1, cv2.THRESH_OTSU)[0]
    for _ in range(REFINEMENT_COUNT):
        log_odds = _compute_log_odds(appearance, tool_mask)
        tool_mask = _remove_small_parts(blur_map(log_odds, 1.5) > 0, valid_mask)
    return Partition(tool_mask=tool_mask, log_odds=log_odds)


def _find_distinct_band(
    features: FloatMap, valid_mask: Mask, angles: NDArray[np.float64], step: int
) -> tuple[float, NDArray[np.float64]]:
    """Return the angle of the band with the largest between-class variance, and each cell's signed depth in it.

    The depth is positive on the side where the last feature is higher. Every `step`-th row and column is sampled.
    """
    rows, columns = np.multiply(np.nonzero(valid_mask[::step, ::step]), step)
    samples = features[rows, columns].astype(float)
    samples -= samples.mean(axis=0)
    best_score = -1.0
    for angle in angles:
        offsets = rows * np.cos(angle) - columns * np.sin(angle)
        bins = np.rint((offsets - offsets.min()) / step).astype(int) + 1
        counts = np.cumsum(np.bincount(bins))
        sums = np.cumsum([np.bincount(bins, feature) for feature in samples.T], axis=1)
        band_counts = counts - counts[:, None]
        squared_sums = ((sums[:, None] - sums[..., None]) ** 2).sum(axis=0)
        scores = squared_sums / np.maximum(band_counts * (len(rows) - band_counts), 1) * (band_counts > 0)
        if scores.max() > best_score:
            best_score = scores.max()
            best_angle = angle
            first_bin, last_bin = np.unravel_index(scores.argmax(), scores.shape)
            lower_offset = offsets.min() + (first_bin - 0.5) * step if first_bin else -np.inf
            upper_offset = offsets.min() + (last_bin - 0.5) * step if last_bin < len(counts) - 1 else np.inf
            sign = 1 if sums[-1, last_bin] > sums[-1, first_bin] else -1
    y, x = np.indices(valid_mask.shape)
    offsets = y * np.cos(best_angle) - x * np.sin(best_angle)
    return best_angle, sign * np.minimum(offsets - lower_offset, upper_offset - offsets)


def _remove_small_parts(tool_mask: Mask, valid_mask: Mask) -> Mask:
    """Return `tool_mask` without small components, and without gaps that are small or do not reach the border."""
    if not valid_mask.all():
        # Each cell takes the value of the nearest valid cell. OpenCV numbers those from 1, in raster order.
        _, nearest = cv2.distanceTransformWithLabels(
            (~valid_mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5, labelType=cv2.DIST_LABEL_PIXEL
        )
        tool_mask = tool_mask[valid_mask][np.asarray(nearest, np.intp) - 1]
    min_area = MIN_PART_FRACTION * tool_mask.size
    _, components, stats, _ = cv2.connectedComponentsWithStats((~tool_mask).view(np.uint8), connectivity=4)
    left, top, width, height, areas = stats.T
    reaches_border = (left == 0) | (top == 0) | (left + width == tool_mask.shape[1]) | (top + height == len(tool_mask))
    tool_mask = tool_mask | ~(reaches_border & (areas >= min_area / 3))[components]
    _, components, stats, _ = cv2.connectedComponentsWithStats(tool_mask.view(np.uint8))
    return tool_mask & (stats[:, cv2.CC_STAT_AREA] >= min_area)[components]


def _compute_log_odds(appearance: Appearance, tool_mask: Mask) -> FloatMap:
    """Return the log ratio of the two parts' histograms of brightness with detail, and of chroma, at each cell."""
    valid_mask = appearance.valid_mask
    luma, *chroma = np.moveaxis(appearance.color, -1, 0)
    texture_bins = _quantize(np.sqrt(luma), valid_mask) * BIN_COUNT + _quantize(appearance.log_detail, valid_mask)
    red_bins, blue_bins = (_quantize(channel, valid_mask, min_range=2 * BIN_COUNT) for channel in chroma)
    log_odds = np.zeros(tool_mask.shape, np.float32)
    for bins in (texture_bins, red_bins * BIN_COUNT + blue_bins):
        tool_density, other_density = (_estimate_density(bins[mask & valid_mask]) for mask in (tool_mask, ~tool_mask))
        log_odds += np.log(tool_density / other_density)[bins]
    return np.clip(log_odds, -MAX_LOG_ODDS, MAX_LOG_ODDS) * valid_mask


def _estimate_density(bins: NDArray[np.intp]) -> FloatMap:
    """Return the smoothed frequency of each bin of a flattened two-dimensional histogram. None is zero."""
    counts = np.bincount(bins, minlength=BIN_COUNT**2).reshape(BIN_COUNT, BIN_COUNT)
    return blur_map(counts, 0.7).ravel() / max(len(bins), 1) + 1e-4


def _quantize(values: FloatMap, valid_mask: Mask, bin_count: int = BIN_COUNT, min_range: float = 1) -> NDArray[np.intp]:
    samples = np.sort(values[::3, ::3][valid_mask[::3, ::3]])
    low, high = samples[[len(samples) // 200, -1 - len(samples) // 200]]
    bins = (values - (low + high) / 2) / max(high - low, min_range) * bin_count + bin_count / 2
    return np.clip(bins, 0, bin_count - 1).astype(np.intp)
