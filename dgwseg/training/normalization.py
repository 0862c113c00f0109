"""The scale and the brightness to which labelled images are normalized for the network."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from dgwseg.annotations.label_image import compute_equivalent_diameter, compute_label_areas
from dgwseg.config.training import Recipe
from dgwseg.data.sample import Sample
from dgwseg.imaging.transforms import resize, resize_labels
from dgwseg.inference.exposure import apply_gain, estimate_exposure_gain
from dgwseg.inference.image_statistics import compute_typical_diameter
from dgwseg.inference.scale_estimation import compute_scale
from dgwseg.inference.sliding_window import snap_scale
from dgwseg.migrations import scale_search
from dgwseg.models.card import ModelCard

SMALL_GRIT_DIAMETER_RANGE_PX = (9, 28)
"""If all images share a scale, it brings the median diameter of those with the smallest grits into this range."""
MIN_SPARSE_GRITS_FOR_SCALE = 8
"""Minimum number of sparse labels from which an image's grit size is estimated."""


@dataclass(frozen=True)
class InputNormalization:
    """How images are resized and brightened. The fields have the meanings of those of `ModelCard`."""

    scale: float
    """The scale of every image or, with `scale_each_image`, of those with too few labels for their own."""
    _: KW_ONLY
    scale_each_image: bool = False
    level_exposure: bool = False
    magnify: float = 1
    estimates_diameter: bool = False
    """Whether prediction derives each image's scale from the network's `log_diameter` output."""

    @classmethod
    def from_card(cls, card: ModelCard) -> InputNormalization:
        return cls(
            card.scale,
            scale_each_image=card.scale_each_image,
            level_exposure=card.level_exposure,
            magnify=card.magnify,
            estimates_diameter=card.estimates_diameter,
        )

    @property
    def area_factor(self) -> float:
        """The factor by which `magnify` enlarges areas. It is 1 for a network without a diameter output."""
        return self.magnify**2 if self.estimates_diameter else 1

    def compute_scale_and_gain(self, sample: Sample) -> tuple[float, float]:
        """Return the resize factor and the exposure gain for `sample`."""
        scale = self.scale
        if self.scale_each_image:
            areas = compute_label_areas(sample.labels)[1:]
            min_grit_count = MIN_SPARSE_GRITS_FOR_SCALE if sample.coverage.is_sparse else 1
            if np.count_nonzero(areas) >= min_grit_count:
                diameter = compute_typical_diameter(areas)
                scale = _compute_scale(diameter, self.magnify, self.estimates_diameter, sample.labels.shape)
        gain = estimate_exposure_gain(sample.pixels) if self.level_exposure else 1
        return scale, gain

    def list_training_variants(self, sample: Sample) -> list[tuple[float, float]]:
        """Return each (scale, gain) at which to train on `sample`.

        The default scale is added if it is far from the image's own, unless `estimates_diameter`, because the search
        for the scale in prediction starts there.
        """
        scale, gain = self.compute_scale_and_gain(sample)
        variants = [(scale, gain)]
        if not self.estimates_diameter and scale_search.needs_default_scale(scale, self.scale):
            variants.append((self.scale, gain))
        return variants


def choose_normalization(
    samples: Sequence[Sample], recipe: Recipe, predict_diameter: bool = False
) -> InputNormalization:
    """Return the normalization that `recipe` asks for, with the scale derived from the labels unless it is given."""
    scale_each_image = recipe.scale_each_image and not recipe.scale
    estimates_diameter = predict_diameter and scale_each_image
    return InputNormalization(
        recipe.scale or _choose_default_scale(samples, recipe, estimates_diameter),
        scale_each_image=scale_each_image,
        estimates_diameter=estimates_diameter,
        level_exposure=recipe.level_exposure,
        magnify=recipe.magnify,
    )


def normalize_sample(sample: Sample, scale: float, gain: float = 1) -> Sample:
    """Return `sample` resized by `scale`, with its pixel values multiplied by `gain`."""
    height, width = (max(1, round(length * scale)) for length in sample.labels.shape)
    shape = (height, width)
    return replace(
        sample,
        pixels=apply_gain(resize(sample.pixels, shape), gain),
        labels=np.ascontiguousarray(resize_labels(sample.labels, shape), np.int32),
        marks=None if sample.marks is None else resize_labels(sample.marks, shape),
        class_map=None,
    )


def _choose_default_scale(samples: Sequence[Sample], recipe: Recipe, estimates_diameter: bool) -> float:
    areas_by_image = []
    for sample in samples:
        areas = compute_label_areas(sample.labels)[1:]
        if areas.any():
            areas_by_image.append(areas[areas > 0])
    if not recipe.scale_each_image:
        median_diameters = [compute_equivalent_diameter(np.median(areas)) for areas in areas_by_image]
        small_diameter = float(np.percentile(median_diameters, 15))
        scale = np.clip(small_diameter, *SMALL_GRIT_DIAMETER_RANGE_PX) / small_diameter
        return snap_scale(min(max(scale, 1 / 32), 3))
    if any(sample.coverage.is_sparse for sample in samples):
        diameter = compute_typical_diameter(np.concatenate(areas_by_image))
    else:
        diameter = float(np.median([compute_typical_diameter(areas) for areas in areas_by_image]))
    return _compute_scale(diameter, recipe.magnify, estimates_diameter)


def _compute_scale(
    diameter: float, magnify: float, estimates_diameter: bool, image_shape: Sequence[int] | None = None
) -> float:
    if estimates_diameter:
        return compute_scale(diameter, magnify, image_shape)
    return scale_search.compute_training_scale(diameter, magnify)


def crop_around_random_grit(sample: Sample, crop_size: int, rng: np.random.Generator) -> Sample:
    """Return a square crop centred on a random grit pixel as far as the borders allow, or the top left corner.

    Its grits keep their ids.
    """
    grit_indices = np.flatnonzero(sample.labels > 0)
    center = np.unravel_index(rng.choice(grit_indices) if len(grit_indices) else 0, sample.labels.shape)
    max_corner = np.maximum(0, np.array(sample.labels.shape) - crop_size)
    top, left = np.clip(np.array(center) - crop_size // 2, 0, max_corner)
    box = np.s_[top : top + crop_size, left : left + crop_size]
    source_hash = sample.source_hash or sample.name
    marks = None if sample.marks is None else sample.marks[box]
    return replace(sample, pixels=sample.pixels[box], labels=sample.labels[box], marks=marks, source_hash=source_hash)
