"""Segment Anything for a server. All calls run on one thread, since concurrent ones can abort on Apple's GPUs."""

import threading
from collections.abc import Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from dgwseg.imaging.arrays import RGBImage
from dgwseg.models.sam_prompt import Prompt
from dgwseg.models.sam_weights import find_sam_directory

if TYPE_CHECKING:
    from dgwseg.models.sam import ImageEmbedding, SamPredictor

MAX_CACHED_EMBEDDINGS = 8


class SamWorker:
    """Loads the model on first use, and caches the embeddings of images by a key. Every method is thread-safe."""

    def __init__(self, weights_directory: str | None = None) -> None:
        self._weights_directory = weights_directory
        self._executor = ThreadPoolExecutor(1, "sam")
        self._lock = threading.RLock()
        self._embeddings: dict[Hashable, Future[ImageEmbedding]] = {}
        self._last_mask: tuple[object, Future[NDArray[np.bool_]]] | None = None
        self._prefetch_key: Hashable = None
        """The key of the last embedding that no prompt has needed yet."""

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)

    def load_predictor(self) -> Future[SamPredictor]:
        """Start loading the model. The future raises `InputError` if the weights are unavailable."""
        with self._lock:
            return self._predictor

    def prefetch_embedding(self, key: Hashable, pixels: RGBImage) -> Future[ImageEmbedding]:
        """Start embedding `pixels`, and cancel the previous prefetch unless it has started or a prompt needs it."""
        with self._lock:
            if key not in self._embeddings:
                if (previous := self._embeddings.get(self._prefetch_key)) and previous.cancel():
                    del self._embeddings[self._prefetch_key]
                self._prefetch_key = key
            return self._submit_embedding(key, pixels)

    def is_embedded(self, key: Hashable) -> bool:
        with self._lock:
            future = self._embeddings.get(key)
            return future is not None and future.done() and not future.cancelled() and not future.exception()

    def predict_mask(
        self, key: Hashable, pixels: RGBImage, prompt: Prompt, expected_area: float | None = None
    ) -> NDArray[np.bool_]:
        """Return `SamPredictor.predict_mask` for the image `pixels`, which `key` identifies. It blocks."""
        with self._lock:
            if key == self._prefetch_key:
                self._prefetch_key = None
            embedding = self._submit_embedding(key, pixels)
            request = (embedding, prompt, expected_area)
            if self._last_mask is None or self._last_mask[0] != request:  # a click may repeat its preview's request
                future = self._executor.submit(
                    lambda: self._predictor.result().predict_mask(embedding.result(), prompt, expected_area)
                )
                self._last_mask = (request, future)
            mask = self._last_mask[1]
        return mask.result().copy()

    @cached_property
    def _predictor(self) -> Future[SamPredictor]:
        def create_predictor() -> SamPredictor:
            directory = find_sam_directory(self._weights_directory)
            from dgwseg.models.sam import SamPredictor

            return SamPredictor(directory)

        return self._executor.submit(create_predictor)

    def _submit_embedding(self, key: Hashable, pixels: RGBImage) -> Future[ImageEmbedding]:
        predictor = self._predictor
        future = self._embeddings.pop(key, None)
        if future is None or (future.done() and future.exception()):
            future = self._executor.submit(lambda: predictor.result().embed_image(pixels))
        self._embeddings[key] = future  # the most recently used is last
        if len(self._embeddings) > MAX_CACHED_EMBEDDINGS:
            del self._embeddings[next(iter(self._embeddings))]
        return future
