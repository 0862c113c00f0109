"""The smooth transform between two images of a spot, and its robust fit to corresponding points.

Points are complex numbers x + iy, with the origin at the top left corner of the first pixel. A transform is a cubic
polynomial in z and its conjugate, in which each physical effect has its own terms.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

type Points = NDArray[np.complexfloating]

TERM_PRIORS = {
    (0, 0): math.inf,  # translation
    (1, 0): math.inf,  # rotation and zoom
    (0, 1): 0.05,  # foreshortening by tilt
    (2, 0): 0.02,  # perspective, and distortion about another centre
    (1, 1): 0.02,
    (0, 2): 0.005,
    (2, 1): 0.02,  # radial lens distortion
    (3, 0): 0.003,  # the curvature of a round tool
    (1, 2): 0.003,
    (0, 3): 0.003,
}
"""By the exponents of z and its conjugate: the standard deviation of the term at the field's radius, as a fraction of
that radius. With few points, these priors keep the fit close to a similarity transform."""
AFFINE_TERM_COUNT = 3
EXTRAPOLATION_FACTOR = 1.5
"""The nonlinear terms are constant beyond this multiple of the fitted points' radius, so a transform never folds."""
INVERSION_ITERATIONS = 12
REWEIGHTING_ITERATIONS = 5
MIN_NOISE_PX = 0.1


@dataclass(frozen=True, eq=False, kw_only=True)
class Transform:
    """A map from the later image's pixels to the earlier image's."""

    center: complex
    field_radius: float
    """The unit of length of the polynomial's argument."""
    valid_radius: float
    """In units of `field_radius`."""
    coefficients: Points
    """In the order of `TERM_PRIORS`."""

    @property
    def zoom(self) -> float:
        """The size of a later pixel in earlier pixels, at `center`."""
        return math.sqrt(float(self.compute_area_ratios(np.array([self.center]))[0]))

    @property
    def rotation(self) -> complex:
        """The rotation and zoom at `center`, as one factor."""
        return complex(self.coefficients[1]) / self.field_radius

    def apply(self, points: Points) -> Points:
        return _evaluate_terms((points - self.center) / self.field_radius, self.valid_radius) @ self.coefficients

    def apply_inverse(self, points: Points) -> Points:
        """Return the points that `apply` maps to `points`, by fixed-point iteration on the affine part."""
        linear, conjugate = self.coefficients[1:AFFINE_TERM_COUNT] / self.field_radius
        determinant = abs(linear) ** 2 - abs(conjugate) ** 2
        sources = np.full_like(points, self.center)
        for _ in range(INVERSION_ITERATIONS):
            residuals = points - self.apply(sources)
            sources = sources + (linear.conjugate() * residuals - conjugate * residuals.conj()) / determinant
            if np.abs(residuals).max(initial=0) < 0.02:
                break
        return sources

    def compute_area_ratios(self, points: Points) -> NDArray[np.float64]:
        """Return the Jacobian determinant at `points`: the area of a later pixel in earlier pixels."""
        x_derivative = self.apply(points + 0.5) - self.apply(points - 0.5)
        y_derivative = self.apply(points + 0.5j) - self.apply(points - 0.5j)
        return np.abs((x_derivative.conj() * y_derivative).imag)

    def translate(self, offset: complex) -> Transform:
        """Return this transform followed by a shift of `offset` earlier pixels."""
        coefficients = self.coefficients.copy()
        coefficients[0] += offset
        return replace(self, coefficients=coefficients)


@dataclass(frozen=True, eq=False, kw_only=True)
class TransformFit:
    transform: Transform
    residuals: NDArray[np.float64]
    """The distance of each target from a fit without that point, in earlier pixels."""


def fit_transform(
    sources: Points, targets: Points, field_radius: float, prior_weights: NDArray[np.float64] | None = None
) -> TransformFit:
    """Return the transform from `sources` to `targets`, by ridge regression with Cauchy weights against outliers.

    `field_radius` is the radius, in the pixels of `sources`, of the field that both images show. `prior_weights`
    has the relative precision of each pair of points.
    """
    center = complex(sources.mean())
    arguments = (sources - center) / field_radius
    valid_radius = EXTRAPOLATION_FACTOR * float(np.abs(arguments).max())
    terms = _evaluate_terms(arguments, valid_radius)
    prior_deviations = np.array([*TERM_PRIORS.values()]) * targets.std() / arguments.std()
    if prior_weights is None:
        prior_weights = np.ones(len(sources))
    weights = prior_weights
    noise = 1.0
    for _ in range(REWEIGHTING_ITERATIONS):
        weighted_terms = terms.conj().T * weights
        projection = np.linalg.solve(weighted_terms @ terms + np.diag((noise / prior_deviations) ** 2), weighted_terms)
        coefficients = projection @ targets
        leverages = (terms * projection.T).sum(axis=1).real
        residuals = np.abs(targets - terms @ coefficients) / np.maximum(1 - leverages, 1e-3)
        noise = max(float(np.quantile(residuals, 0.5, weights=prior_weights, method="inverted_cdf")), MIN_NOISE_PX)
        weights = prior_weights / (1 + (residuals / (2 * noise)) ** 2)
    transform = Transform(
        center=center, field_radius=field_radius, valid_radius=valid_radius, coefficients=coefficients
    )
    return TransformFit(transform=transform, residuals=residuals)


def to_points(coordinates: NDArray) -> Points:
    """Return the complex points of an array whose last axis is x and y."""
    return coordinates[..., 0] + 1j * coordinates[..., 1]


def to_coordinates(points: Points) -> NDArray[np.float64]:
    """Return an array whose last axis is the x and y of `points`."""
    return np.stack([points.real, points.imag], axis=-1)


def _evaluate_terms(arguments: Points, valid_radius: float) -> Points:
    """Return the value of each term of `TERM_PRIORS` at `arguments`, along a new last axis."""
    clipped = arguments * (valid_radius / np.maximum(np.abs(arguments), valid_radius))
    terms = [np.ones_like(arguments), arguments, arguments.conj()]
    terms += [clipped**first * clipped.conj() ** second for first, second in [*TERM_PRIORS][AFFINE_TERM_COUNT:]]
    return np.stack(terms, axis=-1)
