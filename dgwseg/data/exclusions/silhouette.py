"""The straight edges of a tool against its background."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from dgwseg.imaging.cylinder import Cylinder
from dgwseg.imaging.transforms import fit_shape, resize

MAX_SIDE_PX = 512
MIN_EDGE_LENGTH = 0.15
"""Relative to the shorter side of the image."""
EDGE_TOLERANCE = 0.15
"""Maximum distance of a silhouette point from its edge, relative to the tool's visible width. Grits protrude less."""
MIN_INLIER_FRACTION = 0.8
MAX_BULGE = 0.25
"""The amount by which the tool is wider in the middle than at its ends, relative to its width. A disc has more."""
FIT_ITERATION_COUNT = 4


@dataclass(frozen=True, kw_only=True)
class Silhouette:
    """One or two parallel edges, in the coordinates of `Cylinder.compute_offsets` for an axis through the origin."""

    angle: float
    lower_offset: float | None
    """The tool lies above this offset. None if this edge is not in the image."""
    upper_offset: float | None

    @property
    def width(self) -> float | None:
        if self.lower_offset is None or self.upper_offset is None:
            return None
        return self.upper_offset - self.lower_offset

    def to_cylinder(self, radius: float) -> Cylinder:
        """Return the cylinder of `radius` that is centered between two edges, or that touches a single one."""
        axis_offsets = []
        if self.lower_offset is not None:
            axis_offsets.append(self.lower_offset + radius)
        if self.upper_offset is not None:
            axis_offsets.append(self.upper_offset - radius)
        offset = sum(axis_offsets) / len(axis_offsets)
        return Cylinder(-offset * math.sin(self.angle), offset * math.cos(self.angle), self.angle, radius)


def fit_silhouette(tool_mask: NDArray[np.bool_], background_mask: NDArray[np.bool_]) -> Silhouette | None:
    """Return the mean edges between the two masks, or None if they are not one line or two parallel lines."""
    shape = fit_shape(tool_mask.shape, min(MAX_SIDE_PX, max(tool_mask.shape)))
    tool, background = (
        cv2.GaussianBlur(resize(mask.view(np.uint8) * np.uint8(255), shape).astype(np.float32) / 255, (0, 0), 1)
        for mask in (tool_mask, background_mask)
    )
    # This is the gradient of `tool` where it meets `background`, and zero where it meets anything else.
    gradient = np.stack(np.gradient(tool)[::-1], axis=-1) * background[..., None]
    gradient -= np.stack(np.gradient(background)[::-1], axis=-1) * tool[..., None]
    rows, columns = np.nonzero(np.abs(gradient).sum(axis=2) > 1e-3)
    if not len(rows):
        return None
    points = (np.column_stack([columns, rows]) + 0.5) * np.divide(tool_mask.shape, shape)[::-1] - 0.5
    gradients = gradient[rows, columns]
    # Smoothing removes the outlines of protruding grits, so that each point is assigned to its side of the tool.
    smoothed = [cv2.GaussianBlur(gradient[..., axis], (0, 0), max(shape) / 50)[rows, columns] for axis in (0, 1)]
    directions = np.column_stack(smoothed)
    normal = np.linalg.eigh(directions.T @ directions)[1][:, 1]
    scale = max(tool_mask.shape) / max(shape)

    is_inlier = np.ones(len(points), bool)
    for _ in range(FIT_ITERATION_COUNT):
        signs = np.sign(directions @ normal)
        lengths = signs * (gradients @ normal)
        sides = {sign: is_inlier & (signs == sign) for sign in (1, -1)}
        sides = {sign: side for sign, side in sides.items() if lengths[side].sum() > MIN_EDGE_LENGTH * min(shape)}
        if not sides:
            return None
        centers = {sign: np.average(points[side], axis=0, weights=lengths[side]) for sign, side in sides.items()}
        scatter = np.zeros((2, 2))
        for sign, side in sides.items():
            deviations = points[side] - centers[sign]
            scatter += deviations.T * lengths[side] @ deviations
        fitted_normal = np.linalg.eigh(scatter)[1][:, 0]
        normal = fitted_normal * np.sign(fitted_normal @ normal)
        width = (centers[-1] - centers[1]) @ normal if len(sides) == 2 else min(tool_mask.shape) / 2
        is_inlier = np.zeros(len(points), bool)
        for sign, center in centers.items():
            is_inlier |= (signs == sign) & (np.abs((points - center) @ normal) < EDGE_TOLERANCE * width + 2 * scale)
    if width <= 0 or lengths[is_inlier].sum() < MIN_INLIER_FRACTION * lengths.sum():
        return None
    if len(sides) == 2:
        bulge = sum(-sign * _compute_sagitta(points[side], lengths[side], normal) for sign, side in sides.items())
        if bulge > MAX_BULGE * width:
            return None
    offsets = {sign: float(center @ normal) for sign, center in centers.items()}
    return Silhouette(
        angle=math.atan2(-normal[0], normal[1]), lower_offset=offsets.get(1), upper_offset=offsets.get(-1)
    )


def _compute_sagitta(points: NDArray[np.float64], weights: NDArray, normal: NDArray) -> float:
    """Return how far the middle of a parabola through `points` lies beyond its chord, in the direction of `normal`."""
    positions = points @ (-normal[1], normal[0])
    parabola = np.polynomial.Polynomial.fit(positions, points @ normal, 2, w=np.sqrt(np.abs(weights)))
    return float(-parabola.coef[2])  # The fit maps the range of `positions` to [-1, 1].
