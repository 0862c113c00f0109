"""The interface between sliding-window inference and the library that runs the network."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from dgwseg.inference.logit_maps import quantize_logits

ImageBatch = NDArray[np.uint8]
"""RGB images of shape (batch, height, width, 3)."""
FeatureBatch = NDArray[np.float32]
"""The encoder's third feature map, of shape (batch, channels, rows, columns)."""


class DeviceOutOfMemoryError(MemoryError):
    """The batch does not fit in the device's memory."""


class Backend(ABC):
    """Runs a network on batches of images. After `DeviceOutOfMemoryError`, the caller reduces the two limits."""

    tile_size = 2048
    """Maximum side length of a tile without its halo, in network pixels."""
    max_batch_pixels = 0
    """Tiles of equal shape are batched up to this total number of pixels. A batch has at least one tile."""

    @abstractmethod
    def predict_logits(self, images: ImageBatch) -> tuple[NDArray[np.float32], FeatureBatch | None]:
        """Return the logits, of shape (batch, maps, height, width), and the features if they are available."""

    def predict_diameters(self, images: ImageBatch) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return the logits and `NetworkOutput.log_diameter` of a network with `predict_diameter`."""
        raise NotImplementedError(f"{type(self).__name__} has no log_diameter output. Give scale=.")

    def release_memory(self) -> None:  # noqa: B027  (optional)
        """Return to the operating system the buffers that are kept for the next batch."""

    def predict_maps(self, images: ImageBatch, with_features: bool) -> tuple[NDArray[np.uint8], FeatureBatch | None]:
        """Return the quantized logits, and the features if they are requested and available."""
        logits, features = self.predict_logits(images)
        return quantize_logits(logits), features if with_features else None
