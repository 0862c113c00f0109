"""One wheel's correction from the frames of a whole lot, by the random-effects model of Fay and Herriot (1979).

The model's relative error on each wheel is the lot's mean plus a deviation of that wheel. The spread of the deviations
is integrated over its posterior, so a lot of few wheels, or of unlike ones, leaves each wheel to its own frames.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from dgwseg.metrology.array_types import FloatArray, IntArray
from dgwseg.metrology.difference_estimator import DirectEstimate

WHEEL_STD_PRIOR_SCALE = 0.2
"""The scale of the half-Cauchy prior of the standard deviation of the relative error between wheels."""
WHEEL_STD_GRID = WHEEL_STD_PRIOR_SCALE * np.tan(np.pi / 2 * (np.arange(100) + 0.5) / 100)
MAX_BORROWED_DEGREES_OF_FREEDOM = 12
"""Limits the weight of the other wheels' variance between frames against a wheel's own."""
MIN_WHEELS_FOR_PREDICTION = 3
"""Minimum number of wheels with frames for the correction of a wheel that has none."""
MAX_SHRINKAGE_STD_COUNT = 1.0
"""A wheel's estimate stays within this many standard errors of that from its own frames, in case it is an outlier."""


@dataclass(frozen=True, kw_only=True)
class PooledEstimate:
    value: float
    variance: float
    """Of `value` as an estimate of what true labels of the same images would give."""
    degrees_of_freedom: float


def pool_estimate(
    wheel: str, model_value: float, estimates: Mapping[str, DirectEstimate], *, is_relative: bool = True
) -> PooledEstimate | None:
    """Return the estimate for `wheel`, whose uncorrected value is `model_value`, or None if there is no basis for one.

    `estimates` has the wheels with frames. Their errors are compared relative to the model's values if `is_relative`.
    """
    own = estimates.get(wheel)
    model_value = own.model_value if own else model_value
    scale = model_value if is_relative else 1
    comparable = {
        name: estimate
        for name, estimate in estimates.items()
        if estimate.variance > 0 and (estimate.model_value > 0 if is_relative else estimate.model_value >= 0)
    }
    if own and (wheel not in comparable or len(comparable) == 1 or own.sampled_fraction == 1):
        variance = own.variance * (1 - own.sampled_fraction)
        return PooledEstimate(value=own.value, variance=variance, degrees_of_freedom=own.degrees_of_freedom)
    if not own and not (scale > 0 and len(comparable) >= MIN_WHEELS_FOR_PREDICTION):
        return None

    directs = list(comparable.values())
    scales = np.array([estimate.model_value if is_relative else 1 for estimate in directs])
    errors = np.array([estimate.value - estimate.model_value for estimate in directs]) / scales
    variances, degrees_of_freedom = _moderate_variances(directs, scales)

    # Rows are values of the standard deviation between wheels, and columns are wheels.
    wheel_variances = WHEEL_STD_GRID[:, None] ** 2
    precisions = 1 / (variances + wheel_variances)
    mean_variances = 1 / precisions.sum(axis=1)
    means = (precisions @ errors) * mean_variances
    deviances = (precisions * (errors - means[:, None]) ** 2 - np.log(precisions)).sum(axis=1) - np.log(mean_variances)
    posterior = softmax(-deviances / 2)
    if own:
        index = list(comparable).index(wheel)
        shrinkages = variances[index] * precisions[:, index]
        conditional_errors = errors[index] + shrinkages * (means - errors[index])
        conditional_variances = (1 - shrinkages) * variances[index] + shrinkages**2 * mean_variances
        max_shift = MAX_SHRINKAGE_STD_COUNT * np.sqrt(variances[index])
        error = np.clip(posterior @ conditional_errors, errors[index] - max_shift, errors[index] + max_shift)
        result_degrees_of_freedom = degrees_of_freedom[index]
    else:
        conditional_errors = means
        conditional_variances = wheel_variances[:, 0] + mean_variances
        error = posterior @ means
        result_degrees_of_freedom = len(directs) - 1
    return PooledEstimate(
        value=float(model_value + scale * error),
        variance=float(scale**2 * posterior @ (conditional_variances + (conditional_errors - error) ** 2)),
        degrees_of_freedom=float(result_degrees_of_freedom),
    )


def _moderate_variances(estimates: list[DirectEstimate], scales: FloatArray) -> tuple[FloatArray, IntArray]:
    """Return the variances and their degrees of freedom, after raising each towards that of the other wheels' frames.

    A few frames often underestimate their variance by far. One that is above the other wheels' is not lowered.
    """
    frame_counts = np.array([estimate.frame_count for estimate in estimates])
    frame_variances = np.array([estimate.variance for estimate in estimates]) / scales**2 * frame_counts
    own_degrees = frame_counts - 1
    other_degrees = own_degrees.sum() - own_degrees
    other_variances = (own_degrees @ frame_variances - own_degrees * frame_variances) / other_degrees
    borrowed_degrees = np.minimum(other_degrees, MAX_BORROWED_DEGREES_OF_FREEDOM)
    total_degrees = own_degrees + borrowed_degrees
    moderated = (own_degrees * frame_variances + borrowed_degrees * other_variances) / total_degrees
    unsampled_fractions = 1 - np.array([estimate.sampled_fraction for estimate in estimates])
    return np.maximum(moderated, frame_variances) / frame_counts * unsampled_fractions, total_degrees
