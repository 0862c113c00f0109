"""A trained model with its backend, and the steps from an image to its labels."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.class_map import ClassMap
from dgwseg.annotations.label_image import IGNORE_LABEL, LabelImage, relabel_sequential
from dgwseg.annotations.predicted_labels import PredictedLabels
from dgwseg.annotations.provenance import ModelRecord, Provenance
from dgwseg.config.data import validate_pixel_size
from dgwseg.config.network import PRETRAINED, Device, Precision
from dgwseg.data.exclusions.excluded_regions import (
    OVERLAY_REGION_TYPES,
    ExcludedRegions,
    build_exclusion_mask,
    find_excluded_regions,
    get_data_bar_height,
    ignore_excluded_regions,
)
from dgwseg.exceptions import validate_setting
from dgwseg.imaging.arrays import RGBImage
from dgwseg.imaging.bit_depth import convert_to_rgb8
from dgwseg.inference.backends.base import Backend
from dgwseg.inference.backends.selection import load_backend
from dgwseg.inference.exposure import estimate_exposure_gain
from dgwseg.inference.image_statistics import ImageStatistics, compute_image_statistics
from dgwseg.inference.large_grits import has_large_grits, merge_large_grits
from dgwseg.inference.logit_maps import LogitMaps
from dgwseg.inference.ood_detection import find_ood_reasons
from dgwseg.inference.postprocessing import extract_instances
from dgwseg.inference.scale_estimation import compute_scale
from dgwseg.inference.size_distribution import SizeDistribution, estimate_sizes
from dgwseg.inference.sliding_window import predict_maps, snap_scale
from dgwseg.migrations.model_cards import get_fallback_scales
from dgwseg.migrations.scale_search import search_scale
from dgwseg.models.card import ModelCard, find_model_directory, read_model_card

if TYPE_CHECKING:
    from dgwseg.classification.classifier import GritClassifier

PIXEL_SIZE_TOLERANCE = 1.25
"""Training zooms by at least this factor, so a pixel size within it of the training range needs no rescaling."""
MAX_PIXEL_SIZE_RATIO = 100
"""A pixel size that is further from the training range is rejected as a unit error, such as nm for µm."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Segmentation:
    """The result of `Segmenter.segment`."""

    maps: LogitMaps
    labels: LabelImage
    """0 for bond, one id per grit, and -1 in the data bar."""
    scale: float
    """The factor by which the image was resized for the network."""
    unsuitable: tuple[str, ...]
    """The reasons why the image is out of the model's distribution. Empty if the model suits it."""
    class_map: ClassMap | None = None
    """The classes and wear flats, if the model has a classifier. `labels` then lacks the objects that are no grit."""


@dataclass(frozen=True)
class Segmenter:
    """A trained model that is ready to segment images. Create it with `load_model`."""

    card: ModelCard
    backend: Backend
    flips: bool = False
    """Whether to average the predictions for four mirror images."""
    name: str = "model"
    """The name of the run's directory. Reports are sent to other people, so they show no path."""
    scale: float | None = None
    """The factor by which to resize images for the network. None estimates it from each image's grits."""
    directory: Path | None = None
    """The directory that the model was loaded from."""
    classifier: GritClassifier | None = None

    def __post_init__(self) -> None:
        is_valid = self.scale is None or 1 / 64 <= self.scale <= 8
        validate_setting(is_valid, "scale", self.scale, "a number from 1/64 to 8, or null")

    @property
    def model_record(self) -> ModelRecord:
        """The description of this model that is stored with its predictions."""
        classes = self.classifier.validation if self.classifier else {}
        return ModelRecord(self.name, self.card.simulated, self.card.scores, self.card.errors, classes, self.card.id)

    def predict(self, image: NDArray[Any], pixel_size_um: float | None = None) -> LabelImage:
        """Return the labels of a grey, RGB or RGBA array: 0 for bond, one id per grit, and -1 outside the specimen.

        The array records this model, so that `dgwseg.measure` allows for the model's error.
        """
        rgb_image = convert_to_rgb8(image)
        excluded_regions = find_excluded_regions(rgb_image)
        segmentation = self.segment(rgb_image, pixel_size_um, excluded_regions)
        ignore_excluded_regions(segmentation.labels, excluded_regions)
        provenance = Provenance(self.model_record, excluded_regions, segmentation.scale, segmentation.unsuitable)
        return PredictedLabels(relabel_sequential(segmentation.labels), provenance, segmentation.class_map)

    @property
    def estimates_diameter(self) -> bool:
        """Whether the scale of an image comes from `estimate_sizes`."""
        return self.scale is None and self.card.estimates_diameter

    def estimate_sizes(self, specimen: RGBImage) -> SizeDistribution:
        """Return the distribution of the grit diameters in an image without a data bar."""
        return estimate_sizes(self.backend, specimen, self._estimate_gain(specimen))

    def segment(
        self,
        image: NDArray[Any],
        pixel_size_um: float | None = None,
        excluded_regions: ExcludedRegions | None = None,
        sizes: SizeDistribution | None = None,
        fixed_scale: float | None = None,
    ) -> Segmentation:
        """Return the maps, labels, scale and suitability of an image.

        With `estimates_diameter`, `sizes` determines the scale, and is estimated from this image if it is None.
        `fixed_scale` overrides every other source of the scale, and large grits are still merged.
        The data bar, margins and scale bars of `excluded_regions` are cleared before instances are extracted. An
        adjacent grit would otherwise join the network's response to them, and be dropped with it for low confidence.
        """
        rgb_image = convert_to_rgb8(image)
        pixel_size_scale = self._compute_pixel_size_scale(pixel_size_um)
        bar_rows = get_data_bar_height(excluded_regions or {})
        specimen = rgb_image[: len(rgb_image) - bar_rows]
        gain = self._estimate_gain(specimen)
        thresholds = self.card.thresholds
        scale = fixed_scale or self.scale
        merges_scales = False
        if self.estimates_diameter:
            sizes = sizes or self.estimate_sizes(specimen)
            scale = fixed_scale or self.card.scale
            if not (fixed_scale or math.isnan(sizes.typical_diameter)):
                scale = compute_scale(sizes.typical_diameter, self.card.magnify, specimen.shape)
            merges_scales = has_large_grits(sizes, scale)
        statistics = self._compute_statistics(specimen, scale, gain, pixel_size_scale)
        scale = statistics.scale if statistics else scale or self.card.scale
        labels = None
        if statistics and statistics.prediction and not bar_rows and not self.flips:
            maps, labels = statistics.prediction
        else:
            maps = predict_maps(self.backend, rgb_image, scale, flips=self.flips, gain=gain)
        if merges_scales:
            merge_large_grits(self.backend, rgb_image, maps, thresholds, scale, gain)
        if excluded_regions and not excluded_regions.keys().isdisjoint(OVERLAY_REGION_TYPES):
            maps *= ~build_exclusion_mask(excluded_regions, rgb_image.shape, OVERLAY_REGION_TYPES)
            labels = None
        if labels is None or merges_scales:
            maps[:, len(specimen) :] = 0
            labels = extract_instances(maps, thresholds, scale)
            labels[len(specimen) :] = IGNORE_LABEL
        class_map = None
        if self.classifier:
            labels, class_map = self.classifier.predict(rgb_image, labels)
        return Segmentation(
            maps=maps,
            labels=labels,
            class_map=class_map,
            scale=round(scale, 4),
            unsuitable=find_ood_reasons(self.card, statistics, specimen),
        )

    def _estimate_gain(self, specimen: RGBImage) -> float:
        return estimate_exposure_gain(specimen) if self.card.level_exposure else 1

    def _compute_statistics(
        self, image: RGBImage, scale: float | None, gain: float, pixel_size_scale: float
    ) -> ImageStatistics | None:
        """Return the image's statistics, or None if nothing depends on them. If `scale` is None, search for it."""
        compute_statistics = partial(compute_image_statistics, self.backend, self.card.thresholds, image, gain=gain)
        if self.card.familiar:
            if scale:
                return compute_statistics(snap_scale(scale))
            return search_scale(self.card, compute_statistics, min(image.shape[:2]))
        if not scale and (scales := get_fallback_scales(self.card, pixel_size_scale)):
            return max(map(compute_statistics, scales), key=lambda item: np.nan_to_num(item.core_confidence))
        return None

    def _compute_pixel_size_scale(self, pixel_size_um: float | None) -> float:
        """Return the scale that brings `pixel_size_um` to the nearest pixel size in training."""
        validate_pixel_size(pixel_size_um)
        if pixel_size_um is None or self.card.pixel_sizes_um is None:
            return self.card.scale
        min_size_um, max_size_um = self.card.pixel_sizes_um
        ratio = pixel_size_um / min(max(pixel_size_um, min_size_um), max_size_um)
        validate_setting(
            1 / MAX_PIXEL_SIZE_RATIO <= ratio <= MAX_PIXEL_SIZE_RATIO,
            "pixel_size_um",
            f"{pixel_size_um:.4g}",
            f"a value within {MAX_PIXEL_SIZE_RATIO} times the model's {min_size_um:.3g} to {max_size_um:.3g} µm",
        )
        if 1 / PIXEL_SIZE_TOLERANCE <= ratio <= PIXEL_SIZE_TOLERANCE:
            return self.card.scale
        return self.card.scale * min(max(ratio, 1 / 16), 8)


def load_model(
    path: str | Path = PRETRAINED,
    device: Device = "auto",
    precision: Precision = "auto",
    flips: bool = False,
    scale: float | None = None,
) -> Segmenter:
    """Return the packaged model, or that in `path`: the output directory of a run or a sweep, or a model directory.

    `flips` averages the predictions for four mirror images, at four times the cost. `scale` is the factor by which
    images are resized for the network; None estimates it from each image's grits.
    """
    model_directory = find_model_directory(path)
    card = read_model_card(model_directory)
    absolute_directory = model_directory.resolve()
    run_directory = absolute_directory.parent if absolute_directory.name == "model" else absolute_directory
    classifier = None
    if card.classifier_id:
        from dgwseg.classification.classifier import load_classifier  # imports SciPy

        classifier = load_classifier(model_directory)
    return Segmenter(
        card=card,
        backend=load_backend(model_directory, card, device, precision),
        flips=flips,
        name=run_directory.name,
        scale=scale,
        directory=absolute_directory,
        classifier=classifier,
    )
