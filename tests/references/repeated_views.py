"""A second view of an image, with a known geometry: zoom, rotation, tilt, lens distortion and other illumination."""

import cv2
import numpy as np

CAMERA_DISTANCE_IN_RADII = 6


def build_view_map(shape, *, zoom=1.0, degrees=0.0, shift=0j, tilt_degrees=0.0, tilt_axis=1 + 0j, distortion=0.0):
    """Return the source coordinates of each pixel of the view, for `cv2.remap`.

    `shift` is in half diagonals of the image, and `distortion` is the relative displacement of the view's corners.
    """
    height, width = shape[:2]
    radius = np.hypot(height, width) / 2
    rows, columns = np.indices((round(height * zoom), round(width * zoom)))
    points = ((columns + 0.5) / zoom - width / 2 + 1j * ((rows + 0.5) / zoom - height / 2)) / radius
    points = points * (1 + distortion * np.abs(points) ** 2) / tilt_axis
    tilt = np.radians(tilt_degrees)
    depth = 1 - points.imag * np.tan(tilt) / CAMERA_DISTANCE_IN_RADII
    points = (points.real + 1j * points.imag / np.cos(tilt)) / depth * tilt_axis
    points = (points * np.exp(1j * np.radians(degrees)) + shift) * radius + complex(width - 1, height - 1) / 2
    return np.dstack([points.real, points.imag]).astype(np.float32)


def sample_view_map(shape, zoom, rng):
    """Return a map with any rotation, a tilt of 5° to 20° and up to 2% of lens distortion."""
    return build_view_map(
        shape,
        zoom=zoom,
        degrees=rng.uniform(0, 360),
        shift=complex(*rng.uniform(-0.12, 0.12, 2)),
        tilt_degrees=rng.uniform(5, 20),
        tilt_axis=np.exp(2j * np.pi * rng.random()),
        distortion=rng.uniform(-0.02, 0.02),
    )


def remap_labels(labels, view_map):
    """Return the view of `labels`. Pixels that they do not cover are ignored."""
    return cv2.remap(labels.astype(np.float32), view_map, None, cv2.INTER_NEAREST, borderValue=-1).astype(np.int32)


def remap_image(image, view_map):
    """Return the view of `image`, which is mirrored beyond its border."""
    reduction = image.shape[0] / view_map.shape[0]
    if reduction > 1:
        image = cv2.GaussianBlur(image, (0, 0), 0.5 * np.sqrt(reduction**2 - 1))
    return cv2.remap(image, view_map, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def change_illumination(image, rng):
    """Return `image` with oblique shading, another exposure, gamma, colour cast, vignetting, focus and noise."""
    values = cv2.GaussianBlur(image.astype(np.float32) / 255, (0, 0), rng.uniform(0.3, 0.9))
    y_slope, x_slope = np.gradient(cv2.GaussianBlur(values.mean(axis=2), (0, 0), 1.5))
    y, x = np.indices(x_slope.shape) / np.array(x_slope.shape)[:, None, None] - 0.5
    log_gain = rng.normal(0, 0.8) * x_slope + rng.normal(0, 0.8) * y_slope
    log_gain += rng.normal(0, 0.25) * x + rng.normal(0, 0.25) * y - rng.uniform(0, 0.6) * (x**2 + y**2)
    values = values ** rng.uniform(0.75, 1.3) * np.exp(log_gain)[..., None] * rng.uniform(0.7, 1.25)
    values = 255 * values * rng.uniform(0.92, 1.08, 3) + rng.normal(0, 3, values.shape)
    return values.clip(0, 255).astype(np.uint8)
