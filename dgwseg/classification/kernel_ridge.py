"""Kernel ridge regression on one-hot classes, whose cross-validation has a closed form."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dgwseg.classification.descriptors import GROUP_WEIGHTS, Descriptors

KERNEL_GAMMA = 0.7
"""The kernel is exp(−gamma × d), where the squared distance d² is 1 on average between two training objects."""
RIDGE = 0.02
SCALE_SHRINKAGE = 0.1
"""This fraction of its group's mean is added to each standard deviation, so a nearly constant feature stays small."""


@dataclass(frozen=True, eq=False, kw_only=True)
class KernelRidge:
    """The fitted arrays. The field names are serialized."""

    offsets: NDArray[np.float32]
    scales: NDArray[np.float32]
    support: NDArray[np.float32]
    """The standardized descriptor of each training object."""
    coefficients: NDArray[np.float32]
    """Of the shape (objects, classes)."""

    def predict(self, descriptors: Descriptors) -> NDArray[np.intp]:
        """Return the class index of each object."""
        features = (np.hstack(descriptors) - self.offsets) * self.scales
        return (_compute_kernel(features, self.support) @ self.coefficients).argmax(axis=1)


def fit_kernel_ridge(
    descriptors: Descriptors, class_indices: NDArray[np.intp], class_count: int, fold_indices: NDArray[np.intp]
) -> tuple[KernelRidge, NDArray[np.intp]]:
    """Return the model, and the class that each object gets from the objects of the other folds.

    The held-out residuals of a fold are its coefficients times the inverse of its block of the inverse kernel matrix
    (An, Liu and Venkatesh, Pattern Recognition 40, 2007).
    """
    from scipy.linalg import inv  # slow to import, and not needed for prediction

    scales = np.concatenate(
        [_compute_scales(group, weight) for group, weight in zip(descriptors, GROUP_WEIGHTS.values(), strict=True)]
    )
    features = np.hstack(descriptors)
    offsets = features.mean(axis=0)
    support = (features - offsets) * scales
    kernel = _compute_kernel(support, support).astype(np.float64)
    kernel[np.diag_indices_from(kernel)] += RIDGE
    inverse = inv(kernel, overwrite_a=True, assume_a="pos")
    scores = np.eye(class_count)[class_indices]
    coefficients = inverse @ scores
    for fold_index in np.unique(fold_indices):
        rows = np.flatnonzero(fold_indices == fold_index)
        scores[rows] -= np.linalg.solve(inverse[np.ix_(rows, rows)], coefficients[rows])
    model = KernelRidge(offsets=offsets, scales=scales, support=support, coefficients=coefficients.astype(np.float32))
    return model, scores.argmax(axis=1)


def _compute_scales(features: NDArray[np.float32], weight: float) -> NDArray[np.float32]:
    """Return the factors that make the mean squared distance between two rows of `features` equal to `weight`."""
    deviations = features.std(axis=0)
    if deviations.max() < 1e-4:
        return np.zeros_like(deviations)
    scales = 1 / (deviations + SCALE_SHRINKAGE * deviations.mean())
    return (scales * np.sqrt(weight / (2 * np.sum((deviations * scales) ** 2)))).astype(np.float32)


def _compute_kernel(features: NDArray[np.float32], support: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the exponential kernel plus a constant, which acts as an intercept."""
    squared_distances = (features**2).sum(axis=1)[:, None] + (support**2).sum(axis=1) - 2 * features @ support.T
    return np.exp(-KERNEL_GAMMA * np.sqrt(np.maximum(squared_distances, 0))) + 1
