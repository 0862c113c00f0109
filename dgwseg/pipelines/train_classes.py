"""Training on classified points alone. If the initial network finds them, it is kept, and only classes are learnt."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from dgwseg.annotations.annotation import Mark
from dgwseg.classification.classifier import GritClassifier
from dgwseg.classification.learner import ClassLearner
from dgwseg.config.jobs import TrainConfig
from dgwseg.data.inventory import INVENTORY_FILE, InputInventory
from dgwseg.data.sample import Sample, compute_class_fingerprint
from dgwseg.imaging.cache import ArrayCache
from dgwseg.inference.segmenter import Segmenter, load_model
from dgwseg.models.card import write_model_card
from dgwseg.pipelines.class_samples import include_non_grit_objects, segment_objects, validate_has_classes
from dgwseg.storage.files import copy_files, write_json, write_text
from dgwseg.storage.output_directory import OutputDirectory
from dgwseg.text import format_list, normalize_name
from dgwseg.training.class_fitting import get_class_scores

log = logging.getLogger(__name__)

COMMAND = "dgwseg-train on points"
OUTPUTS = ("model", "report.html", "config.yaml", "metrics.json", INVENTORY_FILE)
MIN_CLASS_RECALL = 0.9
"""The network is kept if it finds this fraction of each class's points, apart from `TOLERATED_MISS_COUNT`."""
TOLERATED_MISS_COUNT = 2


def train_classes_on_points(
    config: TrainConfig, samples: Sequence[Sample], inventory: InputInventory, *, report: bool
) -> dict[str, Any] | None:
    """Write the initial model with a classifier to `config.out`, and return the content of metrics.json.

    Returns None, and writes nothing, if the network has to be trained: if the labels are more than points, `epochs`
    or `folds` is given, or the initial network misses too many points.
    """
    samples = [sample for sample in samples if sample.metadata.split != "test"]
    validate_has_classes(samples)
    has_only_points = not any(
        sample.has_grits or sample.get_mark_mask(Mark.CHECKED | Mark.BOND).any()
        for sample in map(include_non_grit_objects, samples)
    )
    if not (has_only_points and config.initial_model) or config.epochs or config.folds:
        return None
    segmenter = load_model(config.initial_model, config.device)
    cache = ArrayCache()
    segmented_samples = [
        replace(sample, labels=cache.store(segment_objects(segmenter, sample))).with_coverage(is_sparse=True)
        for sample in tqdm(samples, unit="image", leave=False, disable=None, delay=1)
        if sample.class_map
    ]
    point_counts, missed_counts = _count_points(segmented_samples)
    if missed_names := [
        name
        for name, count in point_counts.items()
        if missed_counts[name] > min(count - 1, TOLERATED_MISS_COUNT + (1 - MIN_CLASS_RECALL) * count)
    ]:
        log.info("The initial network misses too many points of %s, so it is trained.", format_list(missed_names))
        return None
    log.info("The labels are points that the initial network finds, so it is kept. Give epochs= to train it.")
    if (classifier := ClassLearner().fit(segmented_samples)) is None:
        return None

    point_count = sum(point_counts.values())
    recall = 1 - sum(missed_counts.values()) / point_count
    metrics = {
        "status": "complete",
        "simulated": classifier.validation["simulated"],
        "is_network_kept": True,
        "val_object_recall": recall,
        "val_labelled_grits": point_count,
        **get_class_scores(classifier.validation),
        "ranking_score": recall,
        "train_images": len(segmented_samples),
    }
    output_directory = Path(config.out)
    job_settings = {"init_from": segmenter.card.id, "classes": compute_class_fingerprint(samples)}
    with OutputDirectory.open(output_directory, COMMAND, job_settings, OUTPUTS) as output:
        if (output_directory / "metrics.json").exists():
            log.info("%s is already finished, and stays as it is.", output_directory)
            return json.loads((output_directory / "metrics.json").read_bytes())
        with output.publish() as staging_directory:
            _write_model(staging_directory / "model", segmenter, classifier)
            inventory.write_csv(staging_directory / INVENTORY_FILE)
            if report:
                _write_report(staging_directory, config, metrics, classifier)
            write_json(staging_directory / "metrics.json", metrics)
    if report:
        _track_run(config, metrics, classifier)
    return metrics


def _count_points(samples: Sequence[Sample]) -> tuple[dict[str, int], dict[str, int]]:
    """Return the number of points of each class, and the number of them that lie in no object of `labels`."""
    point_counts: dict[str, int] = {}
    missed_counts: dict[str, int] = {}
    for sample in samples:
        assert sample.class_map is not None
        indices = sample.class_map.indices
        is_point = (indices > 0) & (sample.labels >= 0)
        for index, is_missed in zip(indices[is_point].tolist(), np.equal(sample.labels[is_point], 0), strict=True):
            name = normalize_name(sample.class_map.names[index - 1])
            point_counts[name] = point_counts.get(name, 0) + 1
            missed_counts[name] = missed_counts.get(name, 0) + int(is_missed)
    return point_counts, missed_counts


def _write_model(model_directory: Path, segmenter: Segmenter, classifier: GritClassifier) -> None:
    assert segmenter.directory is not None
    copy_files(segmenter.directory, model_directory)
    if classifier.non_grit_names or (segmenter.classifier and segmenter.classifier.non_grit_names):
        # The validation of the initial model counted other objects as grits.
        write_model_card(model_directory, replace(segmenter.card, scores={}, errors={}))
    classifier.save(model_directory)


def _write_report(directory: Path, config: TrainConfig, metrics: dict[str, Any], classifier: GritClassifier) -> None:
    from dgwseg.reporting.class_scores import write_class_report

    write_text(directory / "config.yaml", config.to_yaml())
    paragraph = (
        f"The network of init_from={config.initial_model} finds {metrics['val_object_recall']:.1%} of the "
        f"{metrics['val_labelled_grits']:,} points in {metrics['train_images']} images, and is kept unchanged."
    )
    title = f"Training run {Path(config.out).resolve().name}"
    write_class_report(directory / "report.html", title, [paragraph], classifier.validation)


def _track_run(config: TrainConfig, metrics: dict[str, Any], classifier: GritClassifier) -> None:
    from dgwseg.tracking import Tracker

    output_directory = Path(config.out)
    tracker = Tracker(config.tracking, output_directory.resolve().name, None, lambda _run_id: None)
    tracker.log_params({"classify": True, "init_from": config.initial_model, "data": vars(config.data)})
    tracker.log_scores(get_class_scores(classifier.validation) | {"val_object_recall": metrics["val_object_recall"]})
    tracker.log_files(output_directory / "report.html", output_directory / "config.yaml")
    tracker.log_model(output_directory / "model")
    tracker.close()
