"""The scale at which the network sees an image, from the size of its grits. Training and prediction share it."""

from collections.abc import Sequence

import numpy as np

from dgwseg.inference.sliding_window import MIN_INPUT_SIZE, snap_scale

TARGET_DIAMETER_PX = 28
"""Every image is resized to this typical grit diameter. With a range, the count would depend on the magnification."""
MIN_SCALE = 1 / 16
MAX_SCALE = 2


def compute_scale(diameter: float, magnify: float, image_shape: Sequence[int] | None = None) -> float:
    """Return the scale of an image whose grits have the typical `diameter`, in image pixels.

    An image of `image_shape` is not shrunk below the network's smallest input. That would save no time, and a
    close-up of a few grits would lose the precision of its outlines.
    """
    scale = TARGET_DIAMETER_PX / diameter
    if image_shape:
        scale = max(scale, min(1, MIN_INPUT_SIZE / max(image_shape[:2])))
    return snap_scale(magnify * float(np.clip(scale, MIN_SCALE, MAX_SCALE)))
