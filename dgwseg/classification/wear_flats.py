"""A pixel classifier for the wear flats within grits: a few small perceptrons on the features of each crop."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from dgwseg.classification.crops import CROP_SIZE, ObjectCrop
from dgwseg.classification.encoder import encode_images

FILTER_SIGMAS = (1, 2, 4)
PIXELS_PER_GRIT = 128
"""The number of pixels that are sampled from each grit for training."""
FOLD_COUNT = 3
"""One perceptron is fitted without each fold. Their held-out logits give the threshold and the validation."""
HIDDEN_UNIT_COUNT = 32
STEP_COUNT = 1200
BATCH_SIZE = 256
LOGIT_SMOOTHING_SIGMA = 0.8


@dataclass(frozen=True, eq=False, kw_only=True)
class PixelSample:
    """Random pixels of one grit."""

    features: NDArray[np.float16]
    is_flat: NDArray[np.bool_]


@dataclass(frozen=True, eq=False, kw_only=True)
class FlatDetector:
    """The perceptrons, joined into one whose logit is the mean of theirs. The field names are serialized."""

    hidden_weights: NDArray[np.float32]
    hidden_biases: NDArray[np.float32]
    output_weights: NDArray[np.float32]
    output_bias: NDArray[np.float32]
    """Includes the threshold, so that a positive logit is a wear flat."""

    def predict(self, crops: Sequence[ObjectCrop]) -> Iterator[NDArray[np.bool_]]:
        """Yield the wear flats of each crop, in the shape of its window. They may extend beyond the grit."""
        for crop, features in zip(crops, _iter_pixel_features(crops), strict=True):
            logits = np.zeros((CROP_SIZE, CROP_SIZE), np.float32)
            logits[crop.mask] = self.compute_logits(features)
            # Normalized convolution, which also extends the logits to the outline's outermost pixels.
            weights = cv2.GaussianBlur(crop.mask.astype(np.float32), (0, 0), LOGIT_SMOOTHING_SIGMA)
            smoothed = cv2.GaussianBlur(logits, (0, 0), LOGIT_SMOOTHING_SIGMA) / (weights + 1e-6)
            yield crop.warp_to_window(smoothed.astype(np.float32)) > 0

    def compute_logits(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        hidden = np.maximum(features @ self.hidden_weights + self.hidden_biases, 0)
        return hidden @ self.output_weights + self.output_bias


def sample_pixels(crops: Sequence[ObjectCrop], window_flats: Sequence[NDArray[np.bool_]]) -> Iterator[PixelSample]:
    """Yield the training pixels of each crop, given its wear flats in the shape of its window."""
    for crop, flats, features in zip(crops, window_flats, _iter_pixel_features(crops), strict=True):
        rng = np.random.default_rng(len(features))
        rows = rng.choice(len(features), PIXELS_PER_GRIT, replace=len(features) < PIXELS_PER_GRIT)
        is_flat = crop.warp_to_crop(flats)[crop.mask] >= 0.5
        yield PixelSample(features=features[rows].astype(np.float16), is_flat=is_flat[rows])


def fit_flat_detector(
    samples: Sequence[PixelSample],
    grit_weights: NDArray[np.float64],
    fold_indices: NDArray[np.intp],
    is_skipped: NDArray[np.bool_],
) -> tuple[FlatDetector, NDArray[np.bool_]]:
    """Return the detector, and the held-out prediction of each sampled pixel, of the shape (grits, pixels).

    `grit_weights` is the grit area that each sample represents, and `is_skipped` marks the grits in which prediction
    would look for no flat. The threshold makes the held-out area of the flats equal to the labelled one.
    Each of the `FOLD_COUNT` folds needs flats in the other folds.
    """
    features = np.stack([sample.features for sample in samples])
    is_flat = np.stack([sample.is_flat for sample in samples])
    logits = np.zeros(is_flat.shape, np.float32)
    members = []
    for fold_index in range(FOLD_COUNT):
        is_held_out = fold_indices == fold_index
        member = _fit_perceptron(np.concatenate(features[~is_held_out]), is_flat[~is_held_out].ravel(), fold_index)
        logits[is_held_out] = member.compute_logits(features[is_held_out].astype(np.float32))
        members.append(member)
    logits[is_skipped] = logits.min()
    weights = np.broadcast_to(grit_weights[:, None], is_flat.shape)
    flat_fraction = np.average(is_flat, weights=weights)
    threshold = np.quantile(logits.ravel(), 1 - flat_fraction, weights=weights.ravel(), method="inverted_cdf")
    detector = FlatDetector(
        hidden_weights=np.hstack([member.hidden_weights for member in members]),
        hidden_biases=np.concatenate([member.hidden_biases for member in members]),
        output_weights=np.concatenate([member.output_weights for member in members]) / FOLD_COUNT,
        output_bias=np.mean([member.output_bias for member in members], axis=0) - threshold,
    )
    return detector, logits > threshold


def _fit_perceptron(features: NDArray[np.float16], is_flat: NDArray[np.bool_], seed: int) -> FlatDetector:
    from sklearn.exceptions import ConvergenceWarning  # slow to import, and not needed for prediction
    from sklearn.neural_network import MLPClassifier

    standardized = features.astype(np.float32)
    means = standardized.mean(axis=0)
    deviations = standardized.std(axis=0) + 0.02
    standardized -= means
    standardized /= deviations
    epoch_count = math.ceil(STEP_COUNT * BATCH_SIZE / len(features))
    perceptron = MLPClassifier(
        (HIDDEN_UNIT_COUNT,),
        alpha=0.3,
        batch_size=BATCH_SIZE,
        learning_rate_init=2e-3,
        max_iter=epoch_count,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        perceptron.fit(standardized, is_flat)
    hidden_weights = perceptron.coefs_[0] / deviations[:, None]
    return FlatDetector(
        hidden_weights=hidden_weights,
        hidden_biases=perceptron.intercepts_[0] - means @ hidden_weights,
        output_weights=perceptron.coefs_[1][:, 0],
        output_bias=perceptron.intercepts_[1],
    )


def _iter_pixel_features(crops: Sequence[ObjectCrop]) -> Iterator[NDArray[np.float32]]:
    """Yield the features of the pixels in each crop's mask, of the shape (pixels, features)."""
    fine_maps, coarse_maps = encode_images(np.stack([crop.pixels for crop in crops]))
    for crop, fine_map, coarse_map in zip(crops, fine_maps, coarse_maps, strict=True):
        rows, columns = np.nonzero(crop.mask)
        encoded = [_interpolate_map(feature_map, rows, columns) for feature_map in (fine_map, coarse_map)]
        yield np.hstack([_compute_filter_bank(crop)[rows, columns], *encoded])


def _interpolate_map(feature_map: NDArray[np.float32], rows: NDArray[np.intp], columns: NDArray[np.intp]) -> NDArray:
    """Return the channels of an encoder's map at pixels of the crop. Cell i of the map is centred on i × stride."""
    stride = CROP_SIZE // feature_map.shape[-1]
    coordinates = np.stack([columns, rows], axis=1, dtype=np.float32)[None] / stride
    channels = np.ascontiguousarray(feature_map.transpose(1, 2, 0))
    return cv2.remap(channels, coordinates, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0]


def _compute_filter_bank(crop: ObjectCrop) -> NDArray[np.float32]:
    """Return the colour, smoothness, edges and depth inside the outline at each pixel, (height, width, features)."""
    colors = np.log(crop.pixels + np.float32(8))
    brightness = colors.mean(axis=2)
    grit_brightness = np.sort(brightness[crop.mask])
    depths = cv2.distanceTransform(crop.mask.view(np.uint8), cv2.DIST_L2, 3)
    planes = [
        colors - np.log(crop.surrounding_color + 8),
        colors - brightness[..., None],
        brightness - grit_brightness[len(grit_brightness) // 2],
        brightness - grit_brightness[-1 - len(grit_brightness) // 50],
        np.sqrt(depths),
    ]
    for sigma in FILTER_SIGMAS:
        smoothed = cv2.GaussianBlur(brightness, (0, 0), sigma)
        variance = cv2.GaussianBlur((brightness - smoothed) ** 2, (0, 0), sigma)
        gradient = cv2.magnitude(cv2.Sobel(smoothed, -1, 1, 0), cv2.Sobel(smoothed, -1, 0, 1))
        planes += [brightness - smoothed, np.log(variance + 1e-4), np.sqrt(gradient)]
    return np.dstack(planes).astype(np.float32)
