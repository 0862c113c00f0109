"""Sliding-window inference on images of any size.

The network sees an image resized by `scale`; lengths in that resized image are in "network pixels". A cell is the
square of image pixels that corresponds to one position of the encoder's coarsest feature map.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from dgwseg.config.network import ENCODER_STRIDE
from dgwseg.exceptions import InputError
from dgwseg.imaging.arrays import RGBImage
from dgwseg.imaging.transforms import resize
from dgwseg.inference.backends.base import Backend, DeviceOutOfMemoryError, ImageBatch
from dgwseg.inference.exposure import apply_gain
from dgwseg.inference.logit_maps import LogitMaps, quantize_logits
from dgwseg.inference.tiling import Tile, iter_tiles

HALO = 64
"""Context on each side of a tile, in network pixels."""
MIN_INPUT_SIZE = 4 * ENCODER_STRIDE
"""Minimum side length of the network's input. Some decoders pool the deepest features further, and fail on less."""


@dataclass(frozen=True, eq=False, kw_only=True)
class TileFeatures:
    features: NDArray
    """(channels, rows, columns): the encoder's features, or the subsampled maps if the backend provides none."""
    grit_map: NDArray[np.uint8]
    """In network pixels."""


def snap_scale(scale: float) -> float:
    """Return the nearest scale at which a cell is a whole number of image pixels."""
    return ENCODER_STRIDE / _compute_cell_size(scale)


def predict_maps(
    backend: Backend,
    image: RGBImage,
    scale: float = 1,
    *,
    flips: bool = False,
    tile_size: int | None = None,
    gain: float = 1,
) -> LogitMaps:
    """Return the network's maps at the resolution of `image`. See `predict_maps_batch` for the parameters."""
    return predict_maps_batch(backend, [image], scale, flips=flips, tile_size=tile_size, gain=gain)[0]


def predict_maps_batch(
    backend: Backend,
    images: Sequence[RGBImage],
    scale: float = 1,
    *,
    flips: bool = False,
    tile_size: int | None = None,
    gain: float = 1,
    feature_sink: list[TileFeatures] | None = None,
) -> list[LogitMaps]:
    """Return the network's maps of each image, at that image's resolution.

    `flips` averages the logits of four mirror images. `tile_size`, in network pixels, defaults to the backend's.
    Without `flips`, the features of each tile are appended to `feature_sink`. If the device runs out of memory, the
    prediction restarts with smaller batches or tiles.

    Tiles start on the grid of cells, so that the network samples each pixel as it would in the full image.
    """
    cell_size = _compute_cell_size(scale)
    while True:
        maps_by_index: dict[int, LogitMaps] = {}
        tile_size_in_image = (tile_size or backend.tile_size) // ENCODER_STRIDE * cell_size
        try:
            for batch in _iter_tile_batches(images, tile_size_in_image, cell_size, backend.max_batch_pixels):
                crops = [images[index][tile.input_window] for index, tile in batch]
                predictions = _predict_crops(backend, crops, cell_size, flips, gain, feature_sink)
                for (index, tile), tile_maps in zip(batch, predictions, strict=True):
                    if index not in maps_by_index:
                        maps_by_index[index] = np.empty((len(tile_maps), *images[index].shape[:2]), np.uint8)
                    for image_map, tile_map in zip(maps_by_index[index], tile_maps, strict=True):
                        image_map[tile.output_window] = tile_map[tile.relative_output_window]
            if any(image[..., 0].size > tile_size_in_image**2 for image in images):
                backend.release_memory()  # the label image of so large an image needs it next
            return [maps_by_index[index] for index in range(len(images))]
        except DeviceOutOfMemoryError:
            _reduce_memory_use(backend)
            if feature_sink is not None:
                feature_sink.clear()


def _compute_cell_size(scale: float) -> int:
    return max(1, round(ENCODER_STRIDE / scale))


def _iter_tile_batches(
    images: Sequence[RGBImage], tile_size: int, cell_size: int, max_batch_pixels: int
) -> Iterator[list[tuple[int, Tile]]]:
    """Yield batches of tiles that have the same shape in cells, each tile with the index of its image."""
    halo = HALO // ENCODER_STRIDE * cell_size
    tiles_by_shape: dict[tuple[int, ...], list[tuple[int, Tile]]] = defaultdict(list)
    for index, image in enumerate(images):
        for tile in iter_tiles(image.shape, tile_size, halo, alignment=cell_size):
            shape_in_cells = tuple(math.ceil((span.stop - span.start) / cell_size) for span in tile.input_window)
            tiles_by_shape[shape_in_cells].append((index, tile))
    for shape_in_cells, tiles in tiles_by_shape.items():
        batch_size = max(1, max_batch_pixels // (math.prod(shape_in_cells) * ENCODER_STRIDE**2))
        for start in range(0, len(tiles), batch_size):
            yield tiles[start : start + batch_size]


def _reduce_memory_use(backend: Backend) -> None:
    """Reduce the backend's batch size or, once a batch is a single tile, its tile size."""
    if backend.max_batch_pixels > backend.tile_size**2:
        backend.max_batch_pixels //= 4
    elif backend.tile_size > MIN_INPUT_SIZE:
        backend.tile_size //= 2
        backend.max_batch_pixels = 0
    else:
        raise InputError(
            f"The GPU is out of memory, even for one tile of {backend.tile_size} px. "
            "Close other programs that use it, or set device=cpu."
        )


def _predict_crops(
    backend: Backend,
    crops: Sequence[RGBImage],
    cell_size: int,
    flips: bool,
    gain: float,
    feature_sink: list[TileFeatures] | None,
) -> list[list[NDArray[np.uint8]]]:
    """Return the maps of each crop, in image pixels and padded to whole cells."""
    row_count, column_count = (math.ceil(length / cell_size) for length in crops[0].shape[:2])
    padded_shape = (row_count * cell_size, column_count * cell_size)
    network_height = row_count * ENCODER_STRIDE
    network_width = column_count * ENCODER_STRIDE

    def preprocess_crop(crop: RGBImage) -> RGBImage:
        resized = resize(_pad_to_shape(crop, padded_shape), (network_height, network_width))
        return _pad_to_shape(apply_gain(resized, gain), (MIN_INPUT_SIZE, MIN_INPUT_SIZE))

    batch = np.stack([preprocess_crop(crop) for crop in crops])
    if flips:
        batch_maps = _predict_with_flips(backend, batch)
    else:
        batch_maps, features = backend.predict_maps(batch, with_features=feature_sink is not None)
        if feature_sink is not None:
            batch_features = batch_maps[..., ::8, ::8] if features is None else features
            for tile_features, grit_map in zip(batch_features, batch_maps[:, 0], strict=True):
                feature_sink.append(TileFeatures(features=tile_features, grit_map=grit_map))
    return [
        [resize(tile_map[:network_height, :network_width], padded_shape) for tile_map in tile_maps]
        for tile_maps in batch_maps
    ]


def _predict_with_flips(backend: Backend, batch: ImageBatch) -> NDArray[np.uint8]:
    """Return the quantized mean of the logits of the batch and its three mirror images."""
    logit_sum, _ = backend.predict_logits(batch)
    for image_axes in ((1,), (2,), (1, 2)):
        flipped_logits, _ = backend.predict_logits(np.flip(batch, image_axes))
        logit_axes = tuple(axis + 1 for axis in image_axes)
        logit_sum = logit_sum + np.flip(flipped_logits, logit_axes)
    return quantize_logits(logit_sum / np.float32(4))


def _pad_to_shape(image: RGBImage, min_shape: tuple[int, int]) -> RGBImage:
    """Return `image` padded by reflection at the bottom and right, to at least `min_shape`."""
    bottom = max(0, min_shape[0] - image.shape[0])
    right = max(0, min_shape[1] - image.shape[1])
    return np.asarray(cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_REFLECT), np.uint8)


def pad_to_stride(image: RGBImage) -> RGBImage:
    """Return `image`, mirrored at its lower and right edges to the next size that every network takes."""
    height, width = (
        max(MIN_INPUT_SIZE, ENCODER_STRIDE * math.ceil(length / ENCODER_STRIDE)) for length in image.shape[:2]
    )
    return _pad_to_shape(image, (height, width))
