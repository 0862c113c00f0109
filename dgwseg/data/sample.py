"""An image with its labels, as the input of training and evaluation."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.annotation import Mark
from dgwseg.annotations.class_map import ClassMap, build_class_map
from dgwseg.annotations.label_image import (
    LabelImage,
    compute_equivalent_diameter,
    compute_label_areas,
    relabel_sequential,
)
from dgwseg.data.coverage import Completeness, Coverage
from dgwseg.data.exclusions.excluded_regions import ignore_excluded_regions
from dgwseg.data.metadata import MetadataHolder
from dgwseg.imaging.arrays import RGBImage
from dgwseg.imaging.cache import ArrayCache, CachedArrayField

OUTLINE_MARGIN_PX = 3
"""Width of the band around an outline that counts as annotated, since it is known not to belong to that grit."""
HASH_LENGTH = 16
"""Number of hexadecimal digits that are kept of a SHA-256 digest."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Sample(MetadataHolder):
    """An image, its label image, and the coverage of those labels."""

    pixels: CachedArrayField[RGBImage] = CachedArrayField()
    labels: CachedArrayField[LabelImage] = CachedArrayField()
    marks: CachedArrayField[NDArray[np.uint8] | None] = CachedArrayField(optional=True)
    """The `Mark` flags of each pixel."""
    class_map: ClassMap | None = None
    coverage: Coverage = field(default_factory=Coverage)
    source_hash: str | None = None
    """The hash of the image from which this sample was cropped."""

    @property
    def hash(self) -> str:
        """The hash of the pixels. A crop has the hash of its source image."""
        return self.source_hash or compute_array_hash(self.pixels)

    @property
    def has_grits(self) -> bool:
        return bool(self.labels.max() > 0)

    @property
    def has_points(self) -> bool:
        """Whether any grit is labelled with a point in place of an outline."""
        return bool(self.get_mark_mask(Mark.POINT).any())

    @property
    def annotated_mask(self) -> NDArray[np.bool_]:
        """The pixels at which `labels` distinguishes grit from bond. It is computed on each access.

        With sparse coverage these are the labelled grits and their margins, the regions marked as bond, and the
        interior of the checked regions. Otherwise they are all pixels, as a read-only array. Pixels with the
        ignore label are not removed.
        """
        if not self.coverage.is_sparse:
            return np.broadcast_to(True, self.labels.shape)
        return add_outline_margin(self.labels > 0) | self.get_mark_mask(Mark.BOND) | self._erode_checked_regions()

    def _erode_checked_regions(self) -> NDArray[np.bool_]:
        """Return the checked regions without a border of one grit radius.

        A grit that only partly overlaps a checked region often has no label, so the border is not known to be bond.
        """
        checked_mask = self.get_mark_mask(Mark.CHECKED)
        grit_areas = compute_label_areas(self.labels)[1:]
        if not (checked_mask.any() and grit_areas.any()):
            return checked_mask
        radius = round(float(compute_equivalent_diameter(np.percentile(grit_areas[grit_areas > 0], 75))) / 2)
        kernel = np.ones((2 * radius + 1, 2 * radius + 1), np.uint8)
        return cv2.erode(checked_mask.view(np.uint8), kernel) > 0

    def get_mark_mask(self, flags: int) -> NDArray[np.bool_]:
        """Return the pixels that have any of the `Mark` bits in `flags`."""
        marks = self.marks
        return np.broadcast_to(False, self.labels.shape) if marks is None else marks & flags > 0

    def with_coverage(self, *, is_sparse: bool | None = None, completeness: Completeness | None = None) -> Sample:
        """Return a copy in which the `Coverage` fields that are not None are replaced."""
        coverage = Coverage(
            is_sparse=self.coverage.is_sparse if is_sparse is None else is_sparse,
            completeness=completeness or self.coverage.completeness,
        )
        return replace(self, coverage=coverage)

    def crop(self, window: tuple[slice, slice], name: str) -> Sample:
        """Return a copy of the rows and columns in `window`, with the excluded regions ignored."""
        source = self.ignore_excluded_regions()
        return replace(
            source,
            metadata=replace(source.metadata, name=name),
            pixels=source.pixels[window].copy(),
            labels=relabel_sequential(source.labels[window].copy()),
            marks=None if self.marks is None else self.marks[window].copy(),
            class_map=self.class_map and self.class_map.transform(lambda array: array[window].copy()),
            source_hash=self.hash,
        )

    def store_in(self, cache: ArrayCache) -> Sample:
        """Return an equal sample whose arrays `cache` holds, in memory or in its temporary file."""
        return replace(
            self,
            pixels=cache.store(self.pixels),
            labels=cache.store(self.labels),
            marks=cache.store(self.marks),
            class_map=self.class_map and self.class_map.store_in(cache),
        )

    def exclude_non_grit_objects(self) -> Sample:
        """Return a sample whose labels are grits only. Training with `classify` adds the other objects to them."""
        class_map = self.class_map
        if not (class_map and class_map.non_grit_names):
            return self
        names = class_map.get_label_names(self.labels)
        if class_map.non_grit_names.isdisjoint(names):
            return self
        labels, separated = build_class_map(self.labels, names, non_grit_names=class_map.non_grit_names)
        return replace(self, labels=labels, class_map=replace(class_map, non_grit_labels=separated.non_grit_labels))

    def ignore_excluded_regions(self) -> Sample:
        """Return a sample that has the ignore label in place of `metadata.excluded_regions`."""
        if not self.metadata.excluded_regions:
            return self
        labels = self.labels.copy()
        ignore_excluded_regions(labels, self.metadata.excluded_regions)
        return replace(self, labels=relabel_sequential(labels), metadata=replace(self.metadata, excluded_regions={}))


def add_outline_margin(grit_mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return `grit_mask` dilated by `OUTLINE_MARGIN_PX`."""
    diameter = 2 * OUTLINE_MARGIN_PX + 1
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter, diameter))
    return cv2.dilate(grit_mask.view(np.uint8), kernel) > 0


def compute_array_hash(array: NDArray) -> str:
    """Return a hash of the shape and the values of `array`, which is independent of its file's name and format."""
    digest = hashlib.sha256(repr(array.shape).encode())
    digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:HASH_LENGTH]


def compute_fingerprint(samples: Sequence[Sample]) -> str:
    """Return a hash of the names, pixels, labels and table metadata of `samples`.

    It is independent of their order and of the dataset's location. Runs store it, so its input must not change.
    """
    lines = sorted(map(_serialize_sample, samples))
    lines += sorted(
        sample.name + compute_array_hash(sample.get_mark_mask(Mark.CHECKED | Mark.BOND))
        for sample in samples
        if sample.coverage.is_sparse
    )
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:HASH_LENGTH]


def compute_class_fingerprint(samples: Sequence[Sample]) -> str:
    """Return a hash of the images, classes and wear flats of `samples`, independent of their order."""
    lines = []
    for sample in samples:
        if class_map := sample.class_map:
            arrays = [class_map.indices, class_map.wear_flats]
            hashes = [compute_array_hash(array) for array in arrays if array is not None]
            lines.append(repr((sample.hash, [class_map.format_name(name) for name in class_map.names], hashes)))
    return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()[:HASH_LENGTH]


def _serialize_sample(sample: Sample) -> str:
    metadata = sample.metadata
    hashes = (compute_array_hash(sample.pixels), compute_array_hash(sample.labels))
    return repr((metadata.name, *hashes, metadata.pixel_size_um, metadata.wheel, metadata.wheel_type, metadata.split))
