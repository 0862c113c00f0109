"""The steps from a draft model to a finished one: tuning, ONNX export, scoring and publication."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from dgwseg.annotations.label_image import compute_label_areas
from dgwseg.config.training import Recipe
from dgwseg.data.sample import Sample
from dgwseg.data.sparse_splitting import select_scorable_samples
from dgwseg.data.splitting import Split
from dgwseg.inference.backends.base import Backend
from dgwseg.inference.backends.torch_backend import TorchBackend
from dgwseg.inference.evaluation import ImageEvaluation, evaluate_samples
from dgwseg.inference.logit_maps import LogitMaps
from dgwseg.inference.segmenter import load_model
from dgwseg.inference.sliding_window import predict_maps_batch, snap_scale
from dgwseg.metrics.scores import COMPLETE_LABELED_FRACTION
from dgwseg.models.card import ModelCard, read_model_card, write_model_card
from dgwseg.models.device import select_device
from dgwseg.models.serialization import load_network
from dgwseg.storage.files import copy_files
from dgwseg.training.card_scores import add_validation_scores
from dgwseg.training.class_fitting import fit_split_classifiers, get_class_scores
from dgwseg.training.normalization import InputNormalization
from dgwseg.training.ood_reference import compute_ood_reference
from dgwseg.training.thresholds import DEFAULT_THRESHOLDS, InferenceSettings, search_inference_settings
from dgwseg.training.validation import select_validation_crops

MAX_CHECKED_REGION_PIXELS = 1_500_000
MIN_CHECKED_GRIT_COUNT = 30
"""With fewer grits in checked regions, a model of sparse labels keeps `DEFAULT_THRESHOLDS`."""


@dataclass(frozen=True, kw_only=True)
class FinalizedModel:
    card: ModelCard
    images: list[ImageEvaluation]
    """The evaluation of each validation image."""
    class_validation: dict[str, Any] = field(default_factory=dict)
    """`GritClassifier.validation`. Empty without `classify`."""


def finalize_model(draft_directory: Path, model_directory: Path, recipe: Recipe, split: Split) -> FinalizedModel:
    """Tune, export and score the model in `draft_directory`, and only then move it to `model_directory`."""
    card = read_model_card(draft_directory)
    if recipe.tune_thresholds or recipe.export:
        card = _tune_and_export(draft_directory, card, recipe, split)
        write_model_card(draft_directory, card)
    segmenter = load_model(draft_directory, recipe.device)
    card = replace(card, familiar=compute_ood_reference(segmenter, [*split.train, *split.val]))
    classifier, validation_classifier = fit_split_classifiers(split) if recipe.classify else (None, None)
    evaluations = evaluate_samples(replace(segmenter, card=card, classifier=validation_classifier), split.val)
    card = add_validation_scores(card, evaluations, partial=_has_incomplete_validation_labels(split))
    if classifier:
        card = replace(card, scores=card.scores | get_class_scores(classifier.validation))
    write_model_card(draft_directory, card)
    if classifier:
        classifier.save(draft_directory)
        card = read_model_card(draft_directory)
    copy_files(draft_directory, model_directory)
    shutil.rmtree(draft_directory)
    return FinalizedModel(card=card, images=evaluations, class_validation=classifier.validation if classifier else {})


def _tune_and_export(draft_directory: Path, card: ModelCard, recipe: Recipe, split: Split) -> ModelCard:
    """Return `card` with its scale and thresholds tuned and its ONNX file written, as far as `recipe` enables these."""
    network = load_network(draft_directory, card)
    backend = TorchBackend(network, select_device(recipe.device, "float32"))
    crops = select_validation_crops(split.val, InputNormalization.from_card(card))
    predict_crops = _cache_predictions(backend, crops)
    if recipe.tune_thresholds:
        if any(sample.coverage.is_sparse for sample in split.train):
            settings = _search_on_checked_regions(backend, card, split)
        else:
            is_incomplete = _has_incomplete_validation_labels(split)
            settings = search_inference_settings(
                predict_crops,
                [crop.labels for crop in crops],
                is_partial=is_incomplete or card.scores.get("train_labelled_share", 1) < COMPLETE_LABELED_FRACTION,
                tunes_scale=card.scale_each_image,
            )
        card = replace(
            card,
            thresholds=settings.thresholds,
            scale=card.scale if settings.magnification == 1 else snap_scale(card.scale * settings.magnification),
            magnify=card.magnify * settings.magnification,
        )
    if recipe.export:
        from dgwseg.inference.onnx_export import export_onnx  # the ONNX tools are slow to import

        card = export_onnx(draft_directory, network, card, crops, predict_crops(1))
    return card


def _search_on_checked_regions(backend: Backend, card: ModelCard, split: Split) -> InferenceSettings:
    """Return the settings for a model of sparse labels, from the checked regions of its training images.

    Those contain more grits than the validation set, which thereby also stays independent.
    """
    regions = select_validation_crops(
        select_scorable_samples(split.train), InputNormalization.from_card(card), MAX_CHECKED_REGION_PIXELS
    )
    all_labels = [region.labels for region in regions]
    grit_count = sum(np.count_nonzero(compute_label_areas(labels)[1:]) for labels in all_labels)
    if grit_count < MIN_CHECKED_GRIT_COUNT or any(region.coverage.is_sparse for region in regions):
        return InferenceSettings(thresholds=DEFAULT_THRESHOLDS)
    return search_inference_settings(_cache_predictions(backend, regions), all_labels)


def _cache_predictions(backend: Backend, samples: Sequence[Sample]) -> Callable[[float], list[LogitMaps]]:
    """Return a function from a scale to the maps of `samples`, which predicts each scale once."""
    return cache(lambda scale: predict_maps_batch(backend, [sample.pixels for sample in samples], scale))


def _has_incomplete_validation_labels(split: Split) -> bool:
    return any(sample.coverage.is_incomplete for sample in split.val)
