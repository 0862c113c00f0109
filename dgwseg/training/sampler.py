"""Random crops of the training images, at the network's scale."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from dgwseg.annotations.annotation import Mark
from dgwseg.annotations.label_image import compute_equivalent_diameter, compute_label_areas
from dgwseg.config.training import AugmentConfig
from dgwseg.data.sample import Sample
from dgwseg.imaging.arrays import RGBImage
from dgwseg.imaging.cache import ArrayCache, CachedArrayField
from dgwseg.imaging.transforms import apply_orientation, resize, resize_labels
from dgwseg.models.device import DeviceConfig
from dgwseg.models.targets import (
    DIAMETER_CODES_PER_OCTAVE,
    TARGET_CHANNELS,
    PixelClass,
    compute_pixel_classes,
    encode_diameters,
)
from dgwseg.training.normalization import InputNormalization, crop_around_random_grit, normalize_sample

WINDOW_SIZE_RANGE = (0.7, 2.0)
"""Size of the image window that a crop shows at augment.zoom=1, in multiples of the crop size."""
MAX_STRETCH = 0.1
"""Maximum relative deviation of each axis from that window size."""
DOWNSAMPLING_PROBABILITY = 0.2
"""Fraction of crops that lose detail, as if acquired at a lower magnification and enlarged."""
DOWNSAMPLING_FACTOR_RANGE = (0.4, 0.8)
ANCHOR_PROBABILITY = 0.3
"""Fraction of crops that are positioned to contain a labelled pixel, so that rare labels are sampled often enough."""
SPARSE_ANCHOR_PROBABILITY = 0.9
MAX_ANCHOR_COUNT = 2000
OFF_SCALE_FRACTION = 0.12
OFF_SCALE_OCTAVES = (-2, -1.3, 1, 1.5, 2)
MIN_OFF_SCALE_WINDOWS = 100
"""That fraction of the crops comes from at least this many windows, each that many octaves off its image's scale."""
TRANSFER_BATCH_PIXELS = 2**19
"""Number of crop pixels that are copied to the device together."""


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Crops on the device. Images, targets and masks are in [0, 1], and fractional after resampling."""

    images: Tensor
    """(batch, 3, crop, crop)"""
    targets: Tensor
    """(batch, 2, crop, crop): grit and core."""
    valid_mask: Tensor
    """(batch, 1, crop, crop): 0 for ignored pixels and padding."""
    probable_foreground: Tensor
    """(batch, 1, crop, crop): 1 for unlabelled pixels that are not known to be bond."""
    diameter_codes: Tensor
    """(batch, 1, crop, crop): see `encode_diameters`."""
    source_indices: Tensor
    """(batch,): each crop's index into `CropSampler.sources`."""


@dataclass(frozen=True, kw_only=True)
class SourceImage:
    """A training image at one scale, with its targets."""

    anchors: NDArray[np.intp]
    """(count, 2): rows and columns of a subsample of the labelled pixels."""
    anchor_probability: float
    grit_count: int
    index: int
    """In `CropSampler.sources`. An off-scale window has that of its image."""
    pixels: CachedArrayField[RGBImage] = CachedArrayField()
    pixel_classes: CachedArrayField[NDArray[np.uint8]] = CachedArrayField()
    diameter_codes: CachedArrayField[NDArray[np.uint8]] = CachedArrayField()


class CropSampler:
    """Prepares every image once. An epoch's crops depend only on the generator passed in, so a run can resume."""

    def __init__(self, samples: Sequence[Sample], normalization: InputNormalization, config: AugmentConfig) -> None:
        self.config = config
        cache = ArrayCache()
        self.sources: list[SourceImage] = []
        self.off_scale_sources: list[SourceImage] = []
        """Windows at the other scales at which prediction estimates diameters."""
        off_scale_count = math.ceil(MIN_OFF_SCALE_WINDOWS / len(samples)) if normalization.estimates_diameter else 0
        rng = np.random.default_rng(0)
        for sample in samples:
            diameters = compute_equivalent_diameter(compute_label_areas(sample.labels))
            for scale, gain in normalization.list_training_variants(sample):
                index = len(self.sources)
                normalized = normalize_sample(sample, scale, gain)
                self.sources.append(_build_source_image(normalized, diameters * scale, index, cache))
                for off_scale in scale * np.exp2(rng.choice(OFF_SCALE_OCTAVES, off_scale_count)):
                    window = crop_around_random_grit(sample, round(2 * config.crop / off_scale), rng)
                    normalized = normalize_sample(window, off_scale, gain)
                    self.off_scale_sources.append(_build_source_image(normalized, diameters * off_scale, index, cache))
        shapes = np.array([source.pixel_classes.shape for source in self.sources])
        self.crops_per_pass = np.ceil(shapes / config.crop).prod(axis=1).astype(int)
        """The number of crops that cover each source image once."""
        self.crops_per_epoch = config.crops_per_epoch or int(self.crops_per_pass.sum())
        areas: NDArray[np.int64]
        if any(sample.coverage.is_sparse for sample in samples):  # only the annotated area is informative
            areas = np.array([_count_annotated_pixels(source.pixel_classes) for source in self.sources])
        else:
            areas = self.crops_per_pass
        # A large image gets more crops than a small one, but by the square root of its area, so that none dominates.
        self.sampling_weights = np.sqrt(areas)

    def iter_batches(self, batch_size: int, rng: np.random.Generator, device_config: DeviceConfig) -> Iterator[Batch]:
        """Yield the batches of one epoch.

        Several batches are copied to the device together, as bytes. It processes them while the next are cropped.
        """
        epoch_indices = self._sample_source_indices(rng)
        if len(epoch_indices) % batch_size == 1:  # batch normalization needs two crops
            epoch_indices = np.append(epoch_indices, epoch_indices[0])
        transfer_size = batch_size * max(1, TRANSFER_BATCH_PIXELS // (batch_size * self.config.crop**2))
        for start in range(0, len(epoch_indices), transfer_size):
            sources = [self._select_source(index, rng) for index in epoch_indices[start : start + transfer_size]]
            indices = np.array([source.index for source in sources])
            crops = np.stack([self._sample_crop(source, rng) for source in sources])
            crop_batches = device_config.to_device(crops).split(batch_size)
            index_batches = device_config.to_device(indices).split(batch_size)
            for crop_batch, index_batch in zip(crop_batches, index_batches, strict=True):
                channels = crop_batch[..., :-1].permute(0, 3, 1, 2) / 255
                yield Batch(
                    images=channels[:, :3],
                    targets=channels[:, 3:5],
                    valid_mask=channels[:, 5:6],
                    probable_foreground=channels[:, 6:],
                    diameter_codes=crop_batch[:, None, ..., -1],
                    source_indices=index_batch,
                )

    def _select_source(self, index: int, rng: np.random.Generator) -> SourceImage:
        if self.off_scale_sources and rng.random() < OFF_SCALE_FRACTION:
            return self.off_scale_sources[int(rng.integers(len(self.off_scale_sources)))]
        return self.sources[index]

    def _sample_source_indices(self, rng: np.random.Generator) -> NDArray[np.int64]:
        """Return the source image of each crop of an epoch: one pass, or a systematic sample by `sampling_weights`."""
        if self.config.crops_per_epoch is None:
            return rng.permutation(np.repeat(np.arange(len(self.sources)), self.crops_per_pass))
        cumulative_weights = np.cumsum(self.sampling_weights)
        positions = (np.arange(self.crops_per_epoch) + rng.random()) / self.crops_per_epoch * cumulative_weights[-1]
        return rng.permutation(np.searchsorted(cumulative_weights, positions))

    def _sample_crop(self, source: SourceImage, rng: np.random.Generator) -> NDArray[np.uint8]:
        """Return a crop, (crop, crop, 8), with RGB, the `TARGET_CHANNELS` and the diameter codes.

        An image that is smaller than the window is padded by mirroring, and the padding is not valid.
        """
        crop_size = self.config.crop
        image_shape = np.array(source.pixel_classes.shape)
        window_shape = self._sample_window_shape(image_shape, rng)
        box_shape = np.minimum(window_shape, image_shape)
        corner = rng.integers(image_shape - box_shape + 1)
        if self.config.crops_per_epoch and len(source.anchors) and rng.random() < source.anchor_probability:
            corner = np.clip(rng.choice(source.anchors) - rng.integers(box_shape), 0, image_shape - box_shape)
        box = tuple(slice(start, start + length) for start, length in zip(corner, box_shape, strict=True))

        height, width = np.maximum(1, np.round(box_shape * crop_size / window_shape)).astype(int)
        pixels = source.pixels[box]
        if self.config.zoom and rng.random() < DOWNSAMPLING_PROBABILITY:
            factor = rng.uniform(*DOWNSAMPLING_FACTOR_RANGE)
            reduced_height, reduced_width = np.ceil(np.minimum(box_shape, (height, width)) * factor).astype(int)
            pixels = resize(pixels, (reduced_height, reduced_width))
        padding = ((0, crop_size - height), (0, crop_size - width), (0, 0))
        pixels = np.pad(resize(pixels, (height, width)), padding, mode="symmetric")
        targets = np.pad(resize(TARGET_CHANNELS[source.pixel_classes[box]], (height, width)), padding)
        codes = resize_labels(source.diameter_codes[box], (height, width)).astype(np.int16)
        code_shift = round(DIAMETER_CODES_PER_OCTAVE * np.log2(crop_size / window_shape).mean())
        shifted_codes = np.where(codes > 0, np.clip(codes + code_shift, 1, 255), 0).astype(np.uint8)
        crop = np.dstack([pixels, targets, np.pad(shifted_codes, padding[:2])])
        return apply_orientation(crop, int(rng.integers(1, 9))) if self.config.flips else crop

    def _sample_window_shape(self, image_shape: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.int64]:
        """Return the height and width of the window to crop, limited to the crop size or the image's longer side."""
        log_factors = rng.uniform(*np.log(WINDOW_SIZE_RANGE)) + rng.uniform(-MAX_STRETCH, MAX_STRETCH) * np.array(
            [1, -1]
        )
        window_shape = self.config.crop * np.exp(self.config.zoom * log_factors)
        max_size = max(self.config.crop, int(image_shape.max()))
        return np.round(window_shape * min(1, max_size / window_shape.max())).astype(int)


type CropSamplerFactory = Callable[[Sequence[Sample], InputNormalization, AugmentConfig], CropSampler]


def _build_source_image(sample: Sample, diameters: NDArray[np.float64], index: int, cache: ArrayCache) -> SourceImage:
    pixel_classes = compute_pixel_classes(sample.labels)
    anchor_indices = np.flatnonzero(pixel_classes == PixelClass.CORE)
    if sample.coverage.is_sparse:
        pixel_classes[(pixel_classes == PixelClass.BOND) & ~sample.annotated_mask] = PixelClass.PROBABLE_FOREGROUND
        # Marked bond is an anchor too, with about half as many pixels as the cores at most.
        bond_indices = np.flatnonzero(sample.get_mark_mask(Mark.BOND))
        bond_step = 1 + 2 * len(bond_indices) // max(len(anchor_indices), 1)
        anchor_indices = np.sort(np.append(anchor_indices, bond_indices[::bond_step]))
    anchor_indices = anchor_indices[:: 1 + len(anchor_indices) // MAX_ANCHOR_COUNT]
    return SourceImage(
        anchors=np.column_stack(np.divmod(anchor_indices, pixel_classes.shape[1])),
        anchor_probability=SPARSE_ANCHOR_PROBABILITY if sample.coverage.is_sparse else ANCHOR_PROBABILITY,
        grit_count=max(0, int(sample.labels.max())),
        index=index,
        pixels=cache.store(sample.pixels),
        pixel_classes=cache.store(pixel_classes),
        diameter_codes=cache.store(encode_diameters(sample.labels, diameters)),
    )


def _count_annotated_pixels(pixel_classes: NDArray[np.uint8]) -> int:
    is_annotated = (pixel_classes != PixelClass.UNKNOWN) & (pixel_classes != PixelClass.PROBABLE_FOREGROUND)
    return int(np.count_nonzero(is_annotated))
