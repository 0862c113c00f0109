"""Resolving the coverage of each sample's labels, from `data.labelled` or from a network's estimate."""

import logging
from dataclasses import replace
from pathlib import Path

from dgwseg.config.jobs import TrainConfig
from dgwseg.data.coverage import Completeness
from dgwseg.data.sample import Sample
from dgwseg.exceptions import InputError
from dgwseg.migrations.samples import assumes_complete_labels
from dgwseg.models.card import find_model_directory, read_model_card
from dgwseg.pipelines.class_samples import prepare_class_samples

log = logging.getLogger(__name__)

# Thresholds on the estimated fraction of grits that have a label. Completely labelled datasets give about 0.9 or
# more, and half-labelled ones 0.45 to 0.75.
MIN_DENSE_FRACTION = 0.35
MIN_AMBIGUOUS_FRACTION = 0.75
MIN_PRESUMED_COMPLETE_FRACTION = 0.85
MIN_CERTAINLY_COMPLETE_FRACTION = 0.92
MIN_GRITS_FOR_PARTIAL_LABELS = 300
"""With this many labels, training can estimate each image's labelled fraction before it memorizes the labels."""


def prepare_outlines(config: TrainConfig, samples: list[Sample]) -> list[Sample]:
    """Return `samples` with an outline for each point label. With `classify`, objects that are no grit count too."""
    if config.classify:
        samples = prepare_class_samples(samples, config.initial_model, config.device)
    return convert_points_to_outlines(samples, config.sam_weights)


def convert_points_to_outlines(samples: list[Sample], sam_weights: str | None) -> list[Sample]:
    """Return `samples` with an outline for each point label. A sample without points is returned unchanged."""
    if not any(sample.has_points for sample in samples):
        return samples
    from dgwseg.models.point_labels import outline_point_labels
    from dgwseg.models.sam import SamPredictor

    predictor = SamPredictor(sam_weights)
    return [outline_point_labels(predictor, sample) for sample in samples]


def resolve_training_coverage(config: TrainConfig, samples: list[Sample]) -> list[Sample]:
    """Return `samples` with outlines in place of points, and with the coverage that training assumes.

    With `data.labelled=auto`, a file that has a checked region or comes from dgwseg-label is sparse by declaration.
    The coverage of the other files is estimated, and `InputError` is raised if the estimate is inconclusive.
    """
    samples = prepare_outlines(config, samples)
    if config.data.labelled != "auto":
        is_sparse = config.data.labelled == "some"
        return [sample.with_coverage(is_sparse=is_sparse, completeness=Completeness.COMPLETE) for sample in samples]
    undeclared_samples = [sample for sample in samples if not sample.coverage.is_sparse and sample.has_grits]
    if not undeclared_samples or config.data.images is None or assumes_complete_labels(Path(config.out)):
        return samples

    fraction = _estimate_labelled_fraction(config, undeclared_samples)
    grit_count = sum(int(sample.labels.max()) for sample in undeclared_samples)
    allows_partial_labels = fraction >= MIN_DENSE_FRACTION and grit_count >= MIN_GRITS_FOR_PARTIAL_LABELS
    if fraction >= MIN_PRESUMED_COMPLETE_FRACTION or allows_partial_labels:
        return [sample.with_coverage(completeness=_classify_completeness(fraction)) for sample in samples]
    if fraction >= MIN_AMBIGUOUS_FRACTION:
        raise InputError(
            f"Cannot infer whether every grit has a label: the estimated labelled fraction is {fraction:.0%}. "
            "Set data.labelled=all if every grit has one, or else data.labelled=some."
        )
    log.info("Only some grits have labels, so the rest does not count as bond. If all have, set data.labelled=all.")
    return [sample.with_coverage(is_sparse=True) for sample in samples]


def resolve_evaluation_coverage(sample: Sample, labelled: str) -> Sample:
    """Return `sample` with the coverage that evaluation assumes. `labelled` is the value of `data.labelled`.

    Points have no area, so their image is never scored as complete. With `auto`, the completeness of any other image
    stays unknown, and is estimated from the predictions.
    """
    if labelled == "auto":
        return sample.with_coverage(completeness=Completeness.PARTIAL if sample.has_points else Completeness.UNKNOWN)
    completeness = Completeness.PARTIAL if sample.has_points else Completeness.COMPLETE
    return sample.with_coverage(is_sparse=labelled == "some", completeness=completeness)


def _classify_completeness(labelled_fraction: float) -> Completeness:
    if labelled_fraction < MIN_AMBIGUOUS_FRACTION:
        return Completeness.PARTIAL
    if labelled_fraction < MIN_CERTAINLY_COMPLETE_FRACTION:
        return Completeness.UNKNOWN
    return Completeness.COMPLETE


def _estimate_labelled_fraction(config: TrainConfig, samples: list[Sample]) -> float:
    """Return the fraction of grits that have a label, by the features of the initial model or a pretrained encoder."""
    import torch

    from dgwseg.models.imagenet import build_pretrained_network
    from dgwseg.models.serialization import load_network
    from dgwseg.training.partial_labels.linear_probe import estimate_labeled_fraction

    torch.manual_seed(0)
    if config.initial_model:
        model_directory = find_model_directory(config.initial_model)
        network = load_network(model_directory, read_model_card(model_directory))
    else:
        network = build_pretrained_network(replace(config.network, architecture="unet", depth=3))
    return estimate_labeled_fraction(network, samples)
