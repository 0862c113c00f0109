"""Fitting the classifier of a training run, after its network."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dgwseg.classification.classifier import GritClassifier
from dgwseg.classification.learner import ClassLearner
from dgwseg.data.sample import Sample
from dgwseg.data.splitting import Split

log = logging.getLogger(__name__)


def fit_split_classifiers(split: Split) -> tuple[GritClassifier | None, GritClassifier | None]:
    """Return the classifier to keep, which learns from all of `split`, and the one with which to score `split.val`.

    The second has not seen the validation images. It is None if no class removes objects from the grits.
    """
    log.info("Learning the classes.")
    learner = ClassLearner()
    classifier = learner.fit([*split.train, *split.val])
    if classifier is None:
        log.warning("Note: the model predicts no classes, since too few outlines have a class or a wear flat.")
    if not (classifier and classifier.non_grit_names):
        return classifier, None
    return classifier, learner.fit([_remove_wear_flats(sample) for sample in split.train])


def get_class_scores(validation: Mapping[str, Any]) -> dict[str, float]:
    """Return the scores for the model card from `GritClassifier.validation`."""
    scores = {}
    if "accuracy" in validation:
        scores["val_class_accuracy"] = validation["accuracy"]
    if "wear_flats" in validation:
        scores["val_wear_flat_iou"] = validation["wear_flats"]["iou"]
    return scores


def _remove_wear_flats(sample: Sample) -> Sample:
    return replace(sample, class_map=sample.class_map and replace(sample.class_map, wear_flats=None))
