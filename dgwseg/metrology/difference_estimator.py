"""The difference estimator for a ratio of two sums, with a fitted weight on the model.

    estimate = true ratio in the frames + weight × (model's ratio in all images − model's ratio in the frames)

The bracket has a mean of zero over random frames, so the model changes the variance and not the expectation. A weight
of 1 is the difference estimator of Särndal, Swensson and Wretman (1992), and 0 ignores the model. The weight is fitted
by least squares, and the variance comes from a jackknife that fits it again.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, stdtrit

from dgwseg.metrology.array_types import FloatArray, IntArray
from dgwseg.metrology.audit_intervals import combine_degrees_of_freedom
from dgwseg.metrology.image_pool import estimate_variance

MODEL_WEIGHT_PRIOR_STD = 0.3
"""The standard deviation of the normal prior of the model's weight."""
FULL_WEIGHT_AGREEMENT = 0.7
"""The prior's mean is proportional to the model's object F1 in the frames, and is 1 from this value on."""
MAX_MODEL_WEIGHT = 1.5
MIN_FRAMES_FOR_FITTED_WEIGHT = 6
PRIOR_ERROR_COUNT = 1.5
"""The variance includes this many errors of one mean grit, so frames without corrections leave a margin of three."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RatioSums:
    """The numerator and the denominator of a ratio, in each frame or image."""

    numerators: FloatArray
    denominators: FloatArray

    @property
    def ratio(self) -> float:
        """NaN if the denominators are all 0."""
        total = self.denominators.sum()
        return float(self.numerators.sum() / total) if total else math.nan

    @property
    def residuals(self) -> FloatArray:
        """Each entry's first-order contribution to the error of `ratio`."""
        total = self.denominators.sum()
        return (self.numerators - self.ratio * self.denominators) / total if total else np.zeros(len(self.numerators))

    @property
    def weighted_variance(self) -> float:
        """The variance of the entries' own ratios, each weighted by its denominator."""
        is_defined = self.denominators > 0
        if not is_defined.any():
            return 0.0
        weights = self.denominators[is_defined]
        return float(np.average((self.numerators[is_defined] / weights - self.ratio) ** 2, weights=weights))


@dataclass(frozen=True, eq=False, kw_only=True)
class SampleDesign:
    """The properties of a wheel's reviewed frames that all its estimates share."""

    image_indices: IntArray
    """The image of each frame."""
    sampled_fraction: float
    """The fraction of all frames that was reviewed."""
    image_weights: FloatArray
    """Each image's fraction of the specimen's area."""
    agreement: float
    """The model's object F1 in the frames."""


@dataclass(frozen=True, kw_only=True)
class DirectEstimate:
    """One wheel's estimate from its own frames."""

    value: float
    model_value: float
    """The model's uncorrected value over all images."""
    model_weight: float
    variance: float
    """For an infinite number of frames in the specimen. Multiply it by 1 − `sampled_fraction` for these images."""
    degrees_of_freedom: float
    frame_count: int
    sampled_fraction: float
    image_variance_ratio: float
    """The variance between images that the model does not show, over `variance`."""
    sampled_image_count: int
    max_sampling_margin_ratio: float
    """An upper bound on the margin for the images' sampling error, over the square root of `variance`."""
    upper_margin_factor: float = 1.0
    """The upper margin over the mean of both. The lower margin has 2 minus this factor."""


def estimate_ratio(
    true_frames: RatioSums, model_frames: RatioSums, model_images: RatioSums, design: SampleDesign, grit_error: float
) -> DirectEstimate | None:
    """Return the estimate of the true ratio over all images, or None if the frames do not define it.

    `grit_error` is the change of the residual in a frame if one mean grit is wrong.
    """
    frame_count = len(true_frames.numerators)
    if frame_count < 2 or not true_frames.denominators.any():
        return None
    # Row 0 selects all frames, and row i + 1 all but frame i.
    selections = np.vstack([np.ones(frame_count), 1 - np.eye(frame_count)])
    true_ratios, true_residuals = _linearize_ratios(true_frames, selections)
    model_ratio = model_images.ratio
    if model_frames.denominators.any():
        model_ratios, model_residuals = _linearize_ratios(model_frames, selections)
        prior_mean = min(design.agreement / FULL_WEIGHT_AGREEMENT, 1)
        weights = _fit_model_weights(true_residuals, model_residuals, selections.sum(axis=1), prior_mean)
        estimates = true_ratios + weights * (model_ratio - model_ratios)
        model_weight = float(weights[0])
        residuals = true_residuals[0] - model_weight * model_residuals[0]
    else:
        estimates = true_ratios
        model_weight = 0.0
        residuals = true_residuals[0]
    jackknife_variance = (frame_count - 1) * float(estimates[1:].var())

    # Few frames can miss rare errors altogether. A model may also fail on a whole image in which no frame lies, which
    # then differs from the other images, so one frame is assumed to be wrong by as much as the images differ.
    prior_variance = PRIOR_ERROR_COUNT * (grit_error / true_frames.denominators.sum()) ** 2
    prior_variance += (
        np.delete(design.image_weights, design.image_indices).sum()
        * model_images.weighted_variance
        * (model_weight / frame_count) ** 2
    )
    variance = jackknife_variance + prior_variance
    image_variance = _estimate_image_variance(residuals, design.image_indices) * (1 - min(model_weight, 1)) ** 2
    image_residuals = np.bincount(design.image_indices, residuals, len(design.image_weights))
    image_residuals += model_weight * model_images.residuals
    max_sampling_margin = _bound_sampling_margin(true_residuals[0], image_residuals, prior_variance, design)
    return DirectEstimate(
        value=float(estimates[0]),
        model_value=model_ratio,
        model_weight=model_weight,
        variance=variance,
        degrees_of_freedom=combine_degrees_of_freedom(jackknife_variance, frame_count - 1, prior_variance),
        frame_count=frame_count,
        sampled_fraction=design.sampled_fraction,
        image_variance_ratio=image_variance / variance if variance else 0,
        sampled_image_count=len(np.unique(design.image_indices)),
        max_sampling_margin_ratio=max_sampling_margin / math.sqrt(variance) if variance else 0,
    )


def _bound_sampling_margin(
    frame_residuals: FloatArray, image_residuals: FloatArray, prior_variance: float, design: SampleDesign
) -> float:
    """Return a generous margin for the images' sampling error, from the true frames and the corrected images.

    It is below the model's own margin where the model errs differently on each image. The variance between frames is
    taken at its upper 90% confidence limit, and that between images includes the audit's own noise.
    """
    degrees_of_freedom = len(frame_residuals) - 1
    variance = design.sampled_fraction * (float(np.sum(frame_residuals**2)) + prior_variance)
    max_variance = variance * len(frame_residuals) / chdtri(degrees_of_freedom, 0.9)
    image_variance, image_degrees_of_freedom = estimate_variance(image_residuals, design.image_weights)
    return math.hypot(
        stdtrit(degrees_of_freedom, 0.975) * math.sqrt(max_variance),
        stdtrit(max(image_degrees_of_freedom, 1), 0.975) * math.sqrt(max(image_variance - variance, 0)),
    )


def _estimate_image_variance(residuals: FloatArray, image_indices: IntArray) -> float:
    """Return by how much the variance of the sum of `residuals` over images exceeds that over frames."""
    image_count = len(np.unique(image_indices))
    if image_count < 2:
        return 0.0
    image_variance = np.sum(np.bincount(image_indices, residuals) ** 2) * image_count / (image_count - 1)
    return max(float(image_variance - np.sum(residuals**2) * len(residuals) / (len(residuals) - 1)), 0)


def _linearize_ratios(sums: RatioSums, selections: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the ratio in each selection of frames, and each frame's first-order contribution to its error."""
    totals = selections @ sums.denominators
    is_defined = totals > 0
    totals[~is_defined] = sums.denominators.sum()
    ratios = np.where(is_defined, selections @ sums.numerators / totals, sums.ratio)
    return ratios, selections * (sums.numerators - np.outer(ratios, sums.denominators)) / totals[:, None]


def _fit_model_weights(
    true_residuals: FloatArray, model_residuals: FloatArray, frame_counts: FloatArray, prior_mean: float
) -> FloatArray:
    """Return, for each row, the posterior mean of the slope of `true_residuals` on `model_residuals`."""
    weights = np.full(len(frame_counts), float(prior_mean))
    if frame_counts[0] < MIN_FRAMES_FOR_FITTED_WEIGHT:
        return weights
    products = (true_residuals * model_residuals).sum(axis=1)
    squares = (model_residuals**2).sum(axis=1)
    slopes = np.divide(products, squares, out=weights.copy(), where=squares > 0)
    noise_variances = ((true_residuals - slopes[:, None] * model_residuals) ** 2).sum(axis=1) / (frame_counts - 2)
    prior_weights = noise_variances / MODEL_WEIGHT_PRIOR_STD**2
    precisions = squares + prior_weights
    np.divide(products + prior_weights * prior_mean, precisions, out=weights, where=precisions > 0)
    return weights.clip(0, MAX_MODEL_WEIGHT)
