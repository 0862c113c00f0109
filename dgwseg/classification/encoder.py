"""The packaged encoder: the first two residual stages of an ImageNet ResNet34, quantized to int8.

Stored classifiers depend on its exact output, and on none of the segmentation network's.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgwseg.models.onnx_session import create_session

ENCODER_PATH = Path(__file__).with_name("encoder.onnx")
INPUT_NAME = "pixels"
OUTPUT_NAMES = ["stride_4", "stride_8"]


def encode_images(images: NDArray[np.uint8]) -> list[NDArray[np.float32]]:
    """Return two feature maps, (batch, channels, rows, columns), of RGB images, (batch, height, width, 3)."""
    return _load_session().run(OUTPUT_NAMES, {INPUT_NAME: np.ascontiguousarray(images)})


@cache
def _load_session() -> Any:
    return create_session(ENCODER_PATH)
