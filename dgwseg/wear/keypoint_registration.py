"""Registration of two images of a spot by their texture, for spots that have few grits in common."""

import cv2
import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.label_image import LabelImage
from dgwseg.imaging.arrays import RGBImage
from dgwseg.imaging.transforms import downscale, resize_labels
from dgwseg.wear.pattern_registration import compute_field_radius
from dgwseg.wear.transform import Points, TransformFit, fit_transform, to_coordinates, to_points

MAX_SIDE_LENGTH = 1024
MAX_KEYPOINT_COUNT = 3000
MAX_DISTANCE_RATIO = 0.8
"""Of a descriptor's nearest and second nearest match (Lowe 2004)."""
TOLERANCE_PX = 3
"""In the pixels in which the keypoints are detected."""
MIN_INLIER_COUNT = 15
MIN_INLIER_RATIO = 4
"""A transform needs so many times the inliers of the next best one, which a regular grid would offer."""
MIN_SPREAD_FRACTION = 0.2
"""The inliers' minimum standard deviation along any direction, relative to all keypoints of one image. A caption
or a scale bar that both images show has less."""
GROWTH_ITERATIONS = 4


def register_keypoints(
    earlier_image: RGBImage, earlier_labels: LabelImage, later_image: RGBImage, later_labels: LabelImage
) -> TransformFit | None:
    """Return the transform from the later image to the earlier, or None unless SIFT keypoints single one out.

    Pixels whose label is negative are not used.
    """
    earlier_points, earlier_descriptors = _detect_keypoints(earlier_image, earlier_labels)
    later_points, later_descriptors = _detect_keypoints(later_image, later_labels)
    if min(len(earlier_points), len(later_points)) < MIN_INLIER_COUNT:
        return None
    pairs = {
        earlier_points[best.trainIdx]: later_points[best.queryIdx]
        for best, second in cv2.BFMatcher().knnMatch(later_descriptors, earlier_descriptors, k=2)
        if best.distance < MAX_DISTANCE_RATIO * second.distance
    }
    targets = np.array([*pairs], complex)
    sources = np.array([*pairs.values()], complex)
    tolerance = TOLERANCE_PX * max(1, max(earlier_labels.shape) / MAX_SIDE_LENGTH)
    is_inlier = _find_affine_inliers(sources, targets, tolerance)
    for _ in range(GROWTH_ITERATIONS):
        if len(np.unique(sources[is_inlier])) < MIN_INLIER_COUNT:
            return None
        zoom = float(targets[is_inlier].std() / sources[is_inlier].std())
        field_radius = compute_field_radius(earlier_labels.shape, later_labels.shape, zoom)
        fit = fit_transform(sources[is_inlier], targets[is_inlier], field_radius)
        errors = np.abs(fit.transform.apply(sources) - targets)
        is_inlier = errors < tolerance
    is_outlier = errors > 3 * tolerance
    runner_up_count = _find_affine_inliers(sources[is_outlier], targets[is_outlier], tolerance).sum()
    spread_fraction = max(
        _compute_spread(sources[is_inlier]) / _compute_spread(later_points),
        _compute_spread(targets[is_inlier]) / _compute_spread(earlier_points),
    )
    is_unique = is_inlier.sum() >= MIN_INLIER_RATIO * runner_up_count
    return fit if is_unique and spread_fraction >= MIN_SPREAD_FRACTION else None


def _detect_keypoints(image: RGBImage, labels: LabelImage) -> tuple[Points, NDArray]:
    scale = min(1.0, MAX_SIDE_LENGTH / max(labels.shape))
    gray = cv2.equalizeHist(cv2.cvtColor(downscale(image, scale), cv2.COLOR_RGB2GRAY))
    specimen_mask = resize_labels(labels, (gray.shape[0], gray.shape[1])) >= 0
    detector = cv2.SIFT.create(MAX_KEYPOINT_COUNT, enable_precise_upscale=True)
    keypoints, descriptors = detector.detectAndCompute(gray, specimen_mask.view(np.uint8))
    coordinates = np.reshape([keypoint.pt for keypoint in keypoints], (-1, 2)) + 0.5
    return to_points(coordinates) / scale, np.asarray(descriptors)


def _find_affine_inliers(sources: Points, targets: Points, tolerance: float) -> NDArray[np.bool_]:
    if len(sources) < 3:
        return np.zeros(len(sources), bool)
    _, inlier_mask = cv2.estimateAffine2D(
        to_coordinates(sources), to_coordinates(targets), ransacReprojThreshold=tolerance, maxIters=10_000
    )
    return inlier_mask.ravel() > 0


def _compute_spread(points: Points) -> float:
    """Return the standard deviation of `points` along the direction in which it is smallest."""
    return float(np.sqrt(abs(np.linalg.eigvalsh(np.cov(points.real, points.imag))[0])))
