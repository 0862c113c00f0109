"""The evaluate job: score a model on labelled images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from dgwseg.config.data import DataSource, LabelingMode, validate_labeling_mode
from dgwseg.data.dataset import Dataset, DatasetMode
from dgwseg.data.inventory import INVENTORY_FILE
from dgwseg.data.opening import open_dataset
from dgwseg.data.reading import UniqueRecordReader, capture_record_errors, validate_has_grits
from dgwseg.data.sample import Sample, compute_class_fingerprint, compute_fingerprint
from dgwseg.data.sparse_splitting import select_scorable_samples
from dgwseg.inference.class_evaluation import compare_classes, summarize_class_outcomes
from dgwseg.inference.evaluation import ImageEvaluation, evaluate_samples, segment_sample, summarize_evaluations
from dgwseg.inference.segmenter import Segmenter
from dgwseg.pipelines.coverage import resolve_evaluation_coverage
from dgwseg.reporting.class_scores import write_class_report
from dgwseg.reporting.evaluation import write_evaluation_report
from dgwseg.storage.files import write_json
from dgwseg.storage.output_directory import OutputDirectory

OUTPUTS = ("images.csv", "missed.csv", "report.html", "metrics.json", INVENTORY_FILE)


def evaluate_model(
    segmenter: Segmenter, source: DataSource, output_directory: Path | None = None, labelled: LabelingMode = "auto"
) -> dict[str, Any]:
    """Return the content of metrics.json, with the rows of inputs.csv under `inputs`.

    With `output_directory`, also publish the tables and the report there. `labelled` is as `data.labelled`.
    """
    validate_labeling_mode(labelled)
    dataset = open_dataset(source.with_classes(segmenter.classifier is not None), DatasetMode.LABELS)
    all_samples, samples = _load_samples(dataset, labelled, scores_classes=segmenter.classifier is not None)
    sorted_samples = sorted(samples, key=lambda sample: sample.name)
    evaluations = evaluate_samples(segmenter, tqdm(sorted_samples, unit="image", leave=False, disable=None, delay=1))
    metrics = summarize_evaluations(evaluations, segmenter.card) if evaluations else {}
    if segmenter.classifier:
        metrics = _add_class_metrics(metrics, segmenter, all_samples, evaluations)
    if output_directory:
        job_settings = {
            "model": segmenter.card.id,
            "flips": segmenter.flips,
            "scale": segmenter.scale,
            "data": compute_fingerprint(samples),
            "data.labelled": labelled,
        }
        if segmenter.classifier:
            job_settings["classes"] = compute_class_fingerprint(all_samples)
        with (
            OutputDirectory.open(output_directory, "dgwseg-evaluate", job_settings, OUTPUTS) as output,
            output.publish() as staging_directory,
        ):
            if evaluations:
                write_evaluation_report(staging_directory, evaluations, metrics)
            else:
                _write_point_report(staging_directory, metrics)
            dataset.inventory.write_csv(staging_directory / INVENTORY_FILE)
    return metrics | {"inputs": dataset.inventory.rows}


def _load_samples(
    dataset: Dataset, labelled: LabelingMode, *, scores_classes: bool
) -> tuple[list[Sample], list[Sample]]:
    """Return all samples, and those or their checked regions whose outlines can be scored.

    The records that are not scored at all are marked as unused.
    """
    samples = []
    for loaded in UniqueRecordReader(dataset):
        with capture_record_errors(dataset, loaded):
            samples.append(resolve_evaluation_coverage(loaded.to_sample(), labelled))
    scorable_samples = select_scorable_samples(samples)
    has_grits = any(sample.has_grits for sample in scorable_samples)
    classified_names = {sample.name for sample in samples if scores_classes and sample.class_map}
    if classified_names and not has_grits:
        scorable_samples = []
    scored_names = classified_names | {sample.name for sample in scorable_samples}
    unscored_names = {sample.name for sample in samples} - scored_names
    for record in dataset.records:
        if record.name in unscored_names:
            dataset.mark_unused(record, "only some grits have labels, and no region is checked")
    validate_has_grits(dataset, has_grits or bool(classified_names))
    dataset.diagnostics.raise_on_errors("The data cannot be used:")
    return samples, scorable_samples


def _add_class_metrics(
    metrics: dict[str, Any], segmenter: Segmenter, samples: Sequence[Sample], evaluations: Sequence[ImageEvaluation]
) -> dict[str, Any]:
    """Return `metrics` with the entry `classes`, which scores every classified label, in checked regions or not."""
    classifier = segmenter.classifier
    assert classifier is not None
    evaluation_by_name = {evaluation.sample.name: evaluation for evaluation in evaluations}
    classified_samples = [sample for sample in samples if sample.class_map]
    outcomes = []
    for sample in tqdm(classified_samples, unit="image", leave=False, disable=None, delay=1):
        if evaluation := evaluation_by_name.get(sample.name):
            labels = evaluation.predicted_labels
            class_map = evaluation.predicted_classes
        else:
            segmentation = segment_sample(segmenter, sample)
            labels = segmentation.labels
            class_map = segmentation.class_map
        assert class_map is not None
        outcomes.append(compare_classes(sample.ignore_excluded_regions(), labels, class_map))
    is_simulated = any(sample.metadata.simulated for sample in samples)
    trained_hashes = {*segmenter.card.trained_on, *classifier.trained_on}
    return metrics | {
        "images": len(evaluation_by_name.keys() | {sample.name for sample in classified_samples}),
        "simulated": is_simulated,
        "trained_on": sorted(sample.name for sample in samples if sample.hash in trained_hashes),
        "classes": summarize_class_outcomes(outcomes, classifier.names) | {"simulated": is_simulated},
    }


def _write_point_report(output_directory: Path, metrics: dict[str, Any]) -> None:
    paragraphs = [f"The labels of these {metrics['images']} images are points, so only their classes are scored."]
    if trained_names := metrics["trained_on"]:
        paragraphs.append(f"The model trained on {len(trained_names)} of the images, which biases its scores upwards.")
    write_class_report(output_directory / "report.html", "Evaluation", paragraphs, metrics["classes"])
    write_json(output_directory / "metrics.json", metrics)
