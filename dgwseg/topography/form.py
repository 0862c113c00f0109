"""The form of a wheel's surface, fitted to the bond alone."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial

from dgwseg.exceptions import InputError
from dgwseg.imaging.arrays import iter_row_blocks
from dgwseg.metrology.array_types import BoolArray, FloatArray
from dgwseg.topography.filters import MAD_TO_SIGMA
from dgwseg.topography.height_map import HeightArray, HeightMap

SAMPLE_COUNT = 12_000
MIN_SAMPLE_COUNT = 30
QUADRIC_DEGREE = 2
"""Describes a tilted cylinder whose axis has any direction, as long as the field is narrower than its radius."""
STRONG_CURVATURE_DEGREE = 6
"""For a wire, a small mounted point or a profiled rim."""
MIN_SAMPLES_PER_TERM = 20
MIN_ROUGHNESS_REDUCTION = 1.5
"""The higher degree is used only if it reduces the bond's residual by this factor."""
MIN_SAGITTA_SIGMAS = 6
"""A curvature is distinct if it changes the height from the center to the edge by this multiple of the roughness."""
LABELED_BOND_QUANTILES = (0.2, 0.7)
"""The residuals from which the fit starts. The rest may be cavities, debris and grits that have no label."""
UNLABELED_BOND_QUANTILES = (0.12, 0.35)
"""As above, if the grits are not known. They may cover most of an electroplated wheel."""
ITERATION_COUNT = 12
CLIPPING_SIGMAS = 2.5
CLIPPED_SIGMA_RATIO = 0.955
"""The standard deviation of a unit normal distribution that is truncated at `CLIPPING_SIGMAS`."""
RELATIVE_RESOLUTION = 2 * float(np.finfo(np.float32).eps)
"""The lower limit of the roughness, which is zero for a computed surface, relative to the quartiles of the heights."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Form:
    """A polynomial in coordinates that run from −1 to 1 across the map."""

    coefficients: FloatArray
    """The coefficient of yⁱ·xʲ at [i, j], in µm."""
    roughness_um: float
    """The standard deviation of the bond about the form."""

    @property
    def hessian(self) -> FloatArray:
        """The second derivatives at the map's center, in the order y, x."""
        terms = self.coefficients
        return np.array([[2 * terms[2, 0], terms[1, 1]], [terms[1, 1], 2 * terms[0, 2]]])

    @property
    def is_curved(self) -> bool:
        """Whether the curvature is distinct from the bond's waviness."""
        return bool(np.abs(np.linalg.eigvalsh(self.hessian)).max() / 2 > MIN_SAGITTA_SIGMAS * self.roughness_um)


def fit_form(values_um: HeightArray, bond_mask: BoolArray | None = None) -> Form:
    """Return the form of the points in `bond_mask`. With None, the bond is the lowest extensive surface."""
    is_candidate = ~np.isnan(values_um)
    if bond_mask is not None:
        is_candidate &= bond_mask
    candidate_count = np.count_nonzero(is_candidate)
    if candidate_count < MIN_SAMPLE_COUNT:
        raise InputError(
            f"Its height map has {candidate_count} measured points of bond, but fitting the wheel's form needs "
            f"{MIN_SAMPLE_COUNT}. Check the mask, and region= if it is set."
        )
    rng = np.random.default_rng(0)
    draw_count = SAMPLE_COUNT * values_um.size // candidate_count
    indices = (
        np.arange(values_um.size) if draw_count >= values_um.size else rng.integers(values_um.size, size=draw_count)
    )
    rows, columns = np.divmod(indices[is_candidate.ravel()[indices]], values_um.shape[1])
    y = _get_coordinates(values_um.shape[0])[rows]
    x = _get_coordinates(values_um.shape[1])[columns]
    heights = values_um[rows, columns].astype(float)
    quadric = _PolynomialFit(y, x, heights, QUADRIC_DEGREE)
    is_bond = quadric.trim_points(UNLABELED_BOND_QUANTILES if bond_mask is None else LABELED_BOND_QUANTILES)
    form, is_bond = quadric.clip_outliers(is_bond)
    term_count = math.comb(STRONG_CURVATURE_DEGREE + 2, 2)
    if form.is_curved and np.count_nonzero(is_bond) >= MIN_SAMPLES_PER_TERM * term_count:
        # A narrower band than the quadric's would let this flexible polynomial drop a corner, and diverge there.
        curved_fit = _PolynomialFit(y, x, heights, STRONG_CURVATURE_DEGREE)
        curved_form = curved_fit.fit_band(is_bond, CLIPPING_SIGMAS * form.roughness_um)
        if MIN_ROUGHNESS_REDUCTION * curved_form.roughness_um < form.roughness_um:
            return curved_form
    return form


def remove_form(height_map: HeightMap, form: Form) -> HeightArray:
    """Return the relief: each point's height over the form. With a pixel size, it is along the form's normal."""
    row_count, column_count = height_map.shape
    degree = len(form.coefficients) - 1
    y_powers = polynomial.polyvander(_get_coordinates(row_count), degree)
    x_powers = polynomial.polyvander(_get_coordinates(column_count), degree).T
    half_sizes_um = _get_half_sizes(height_map)
    relief = np.empty(height_map.shape, np.float32)
    for rows in iter_row_blocks(relief):
        relief[rows] = height_map.values_um[rows] - y_powers[rows] @ form.coefficients @ x_powers
        if half_sizes_um:
            y_slope = y_powers[rows, :-1] @ polynomial.polyder(form.coefficients / half_sizes_um[0], axis=0) @ x_powers
            x_slope = y_powers[rows] @ polynomial.polyder(form.coefficients / half_sizes_um[1], axis=1) @ x_powers[:-1]
            relief[rows] /= np.sqrt(1 + x_slope.astype(np.float32) ** 2 + y_slope.astype(np.float32) ** 2)
    return relief


def compute_form_radius(height_map: HeightMap, form: Form) -> float | None:
    """Return the smallest radius of curvature at the map's center in µm.

    Returns None if the roughness hides the curvature, or if the form is no quadric and so has no single radius.
    """
    half_sizes_um = _get_half_sizes(height_map)
    if half_sizes_um is None or not form.is_curved or len(form.coefficients) > QUADRIC_DEGREE + 1:
        return None
    terms = form.coefficients
    gradient = np.array([terms[1, 0], terms[0, 1]]) / half_sizes_um
    first_form = np.eye(2) + np.outer(gradient, gradient)
    second_form = form.hessian / np.outer(half_sizes_um, half_sizes_um) / math.sqrt(1 + gradient @ gradient)
    return float(1 / np.abs(np.linalg.eigvals(np.linalg.solve(first_form, second_form))).max())


def _get_coordinates(length: int) -> FloatArray:
    return (2 * np.arange(length) + 1) / length - 1


def _get_half_sizes(height_map: HeightMap) -> tuple[float, float] | None:
    """Return half of the field's height and width in µm, if they are known."""
    if not (height_map.pixel_width_um and height_map.pixel_height_um):
        return None
    return height_map.pixel_height_um * height_map.shape[0] / 2, height_map.pixel_width_um * height_map.shape[1] / 2


class _PolynomialFit:
    """Robust least-squares fits of a polynomial of total degree `degree` to scattered heights."""

    def __init__(self, y: FloatArray, x: FloatArray, heights: FloatArray, degree: int) -> None:
        exponents = np.arange(degree + 1)
        self._is_term = np.add.outer(exponents, exponents) <= degree
        self._design = polynomial.polyvander2d(y, x, (degree, degree))[:, self._is_term.ravel()]
        self._heights = heights
        self._quartiles = np.quantile(heights, (0.25, 0.75))
        self._resolution_um = RELATIVE_RESOLUTION * max(float(np.abs(self._quartiles).max()), 1e-6)

    def trim_points(self, quantiles: tuple[float, float]) -> BoolArray:
        """Return the points whose residuals lie between `quantiles` in a fit to these same points."""
        # The first fit omits values that are far outside the surface, such as an unknown marker of missing points.
        max_distance_um = 3 * np.ptp(self._quartiles) + self._resolution_um
        is_inlier = np.abs(self._heights - self._quartiles.mean()) <= max_distance_um
        for lower_quantile in np.linspace(quantiles[0] / 4, quantiles[0], ITERATION_COUNT):
            residuals = self._heights - self._design @ self._solve(is_inlier)
            low, high = np.quantile(residuals, (lower_quantile, quantiles[1]), method="nearest")
            is_inlier = (residuals >= low) & (residuals <= high)
        return is_inlier

    def clip_outliers(self, is_inlier: BoolArray) -> tuple[Form, BoolArray]:
        """Return the form and its inliers, by sigma clipping that starts from `is_inlier`."""
        coefficients = np.zeros(self._is_term.shape)
        for _ in range(ITERATION_COUNT):
            coefficients[self._is_term] = self._solve(is_inlier)
            residuals = self._heights - self._design @ coefficients[self._is_term]
            deviation_um = math.sqrt(np.mean(residuals[is_inlier] ** 2)) / CLIPPED_SIGMA_RATIO
            roughness_um = max(deviation_um, self._resolution_um)
            is_inlier = np.abs(residuals) <= CLIPPING_SIGMAS * roughness_um
        return Form(coefficients=coefficients, roughness_um=roughness_um), is_inlier

    def fit_band(self, is_inlier: BoolArray, half_width_um: float) -> Form:
        """Return the fit to the points within `half_width_um` of it, by iteration that starts from `is_inlier`."""
        coefficients = np.zeros(self._is_term.shape)
        for _ in range(ITERATION_COUNT):
            coefficients[self._is_term] = self._solve(is_inlier)
            distances = np.abs(self._heights - self._design @ coefficients[self._is_term])
            is_inlier = distances <= half_width_um
        roughness_um = max(MAD_TO_SIGMA * float(np.median(distances[is_inlier])), self._resolution_um)
        return Form(coefficients=coefficients, roughness_um=roughness_um)

    def _solve(self, is_inlier: BoolArray) -> FloatArray:
        rows = self._design[is_inlier]
        return np.linalg.lstsq(rows.T @ rows, rows.T @ self._heights[is_inlier])[0]
