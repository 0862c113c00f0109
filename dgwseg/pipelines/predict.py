"""The predict job: segment a directory of images. Decoding, inference and writing overlap."""

import math
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dgwseg.annotations.class_counts import ClassCounts
from dgwseg.annotations.provenance import ModelRecord
from dgwseg.config.data import DataSource
from dgwseg.data.dataset import Dataset, DatasetMode, DatasetRecord
from dgwseg.data.exclusions.excluded_regions import ignore_background
from dgwseg.data.opening import open_dataset
from dgwseg.data.reading import MAX_PREFETCH_PIXELS, capture_record_errors, iter_records
from dgwseg.exceptions import InputError
from dgwseg.inference.segmenter import Segmenter
from dgwseg.pipelines.prediction_store import COLUMNS, SUFFIXES, TABLES, PredictionStore
from dgwseg.pipelines.wheel_scale import build_record_segmenter
from dgwseg.storage.manifest import ManifestRecord
from dgwseg.storage.output_directory import OutputDirectory


@dataclass(kw_only=True)
class PredictionResult:
    """What a run of the predict job has done."""

    images: int
    """The number of images in the input."""
    segmented: int
    """The number of images that this run segmented."""
    skipped: int
    """The number of images whose stored prediction was already current."""
    problems: list[str]
    """An error message for each image that was not segmented."""
    rows: list[dict[str, Any]]
    """The rows of images.csv for these images."""
    class_rows: list[dict[str, Any]] = field(default_factory=list)
    """The rows of classes.csv. Empty if the model predicts neither classes nor wear flats."""
    inputs: list[dict[str, str]]
    """The rows of inputs.csv."""
    is_model_simulated: bool
    """Whether the model was trained on simulated wheels only."""

    def raise_on_errors(self) -> None:
        """Raise `InputError` if an image was not segmented."""
        if self.problems:
            raise InputError.from_messages("These images were not segmented:", self.problems)


def predict_images(
    segmenter: Segmenter, source: DataSource, output_directory: Path, extra_formats: Collection[str]
) -> PredictionResult:
    """Segment the images of `source` that have no current prediction in `output_directory`.

    `extra_formats` are the keys of `SUFFIXES` to write besides masks.
    """
    dataset = open_dataset(source, DatasetMode.IMAGES)
    dataset.diagnostics.raise_on_errors("Nothing was segmented:")
    with OutputDirectory.open(output_directory, "dgwseg-predict", {}, [*SUFFIXES, *TABLES]) as output:
        store = PredictionStore(output, segmenter, dataset, ["masks", *extra_formats])
        records = store.select_records()
        pending_records = [record for record in records if not store.is_done(record)]
        segmented_count = _segment_records(segmenter, dataset, pending_records, store)
        current_records = [record for record in records if store.is_current(record)]
        predictions = [store.get_prediction(record) for record in current_records]
        class_rows = []
        if segmenter.classifier:
            wheels = [dataset.get_wheel(record) for record in current_records]
            class_rows = _build_class_rows(segmenter.model_record, wheels, predictions)
        store.write_tables(class_rows)
    dataset.diagnostics.log_warnings()
    return PredictionResult(
        images=len(dataset.records),
        segmented=segmented_count,
        skipped=len(records) - len(pending_records),
        problems=list(dataset.diagnostics.errors),
        rows=[{column: prediction.get(column) for column in COLUMNS} for prediction in predictions],
        class_rows=class_rows,
        inputs=dataset.inventory.rows,
        is_model_simulated=segmenter.card.simulated,
    )


def _build_class_rows(
    model: ModelRecord, wheels: Sequence[str], predictions: Sequence[ManifestRecord]
) -> list[dict[str, Any]]:
    """Return the rows of classes.csv, given each image's wheel. A wheel has intervals if the model's error is known."""
    from dgwseg.classification.fractions import estimate_class_fractions  # these import SciPy
    from dgwseg.metrology.model_validation import explain_unknown_error
    from dgwseg.reporting.class_table import iter_class_rows

    rows: list[dict[str, Any]] = []
    for wheel in dict.fromkeys(wheels):
        images = [prediction for name, prediction in zip(wheels, predictions, strict=True) if name == wheel]
        pixel_sizes_um = [image["pixel_size_um"] for image in images]
        counts = [ClassCounts.from_record(image["classes"]["sums"]) for image in images]
        classes = estimate_class_fractions(counts, model, pixel_sizes_um if all(pixel_sizes_um) else None)
        assert classes is not None
        is_simulated = all(image["classes"]["simulated"] for image in images)
        if explain_unknown_error(model, simulated_images=is_simulated) or any(image["unsuitable"] for image in images):
            classes = classes.drop_intervals()
        rows += iter_class_rows(wheel, classes)
    return rows


def _segment_records(
    segmenter: Segmenter, dataset: Dataset, records: Sequence[DatasetRecord], store: PredictionStore
) -> int:
    """Return the number of images that were segmented. Each is written while the network runs on the next.

    An error in segmenting is listed as that image's error, whereas an error in writing ends the job.
    """
    writes: list[Future[None]] = []
    record_segmenter = build_record_segmenter(segmenter, dataset, records=records)
    with ThreadPoolExecutor(1) as writer:
        for loaded in iter_records(dataset, records):
            segmentation = None
            with capture_record_errors(dataset, loaded):
                segmentation = record_segmenter.segment(loaded)
                # In the mask itself, because a mask that the user edits loses its record of the excluded regions.
                labels = ignore_background(segmentation.labels, loaded.metadata.excluded_regions)
                segmentation = replace(segmentation, labels=labels)
                del labels
            if segmentation:
                if writes:
                    writes[-1].result()
                writes.append(writer.submit(store.write, loaded, segmentation))
                if math.prod(loaded.shape) > MAX_PREFETCH_PIXELS:
                    writes[-1].result()
            del loaded, segmentation  # frees a large image before the next is decoded
    if writes:
        writes[-1].result()
    return len(writes)
