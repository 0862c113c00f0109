"""Measuring each image of a dataset, one at a time."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from dgwseg.annotations.predicted_labels import PredictedLabels
from dgwseg.annotations.provenance import Provenance
from dgwseg.config.data import DataSource, Geometry
from dgwseg.config.measurement import MeasurementConfig
from dgwseg.data.dataset import Dataset, DatasetMode
from dgwseg.data.inventory import Role
from dgwseg.data.reading import LoadedRecord, UniqueRecordReader, capture_record_errors
from dgwseg.metrology.image_measurement import ImageMeasurement, measure_image
from dgwseg.pipelines.measurable_image import extract_measurable_image
from dgwseg.pipelines.measurement_step import MeasurementStep
from dgwseg.pipelines.wheel_scale import RecordSegmenter
from dgwseg.reporting.wheel_gallery import GalleryCollector
from dgwseg.topography.height_dataset import HeightDataset, open_height_dataset


def open_measurement_dataset(
    source: DataSource, *, has_model: bool, heights: str | Path | None = None, height_unit: str | None = None
) -> HeightDataset:
    """Return the dataset of `source` with its height maps. Arrays from `Segmenter.predict` have their provenance."""
    mode = DatasetMode.IMAGES if has_model else DatasetMode.MASKS
    height_dataset = open_height_dataset(source, mode, heights, height_unit)
    dataset = height_dataset.dataset
    if has_model and (source.rules.classes or source.rules.mask_values != "auto"):
        dataset.inventory.record("grit_classes, mask_values", Role.UNUSED, "these settings apply only to masks=")
    dataset.diagnostics.raise_on_errors("These files cannot be measured:")
    records = [
        record.with_metadata(provenance=record.labels.provenance)
        if isinstance(record.labels, PredictedLabels)
        else record
        for record in dataset.records
    ]
    return replace(height_dataset, dataset=replace(dataset, records=records))


def measure_images(
    dataset: Dataset,
    segmenter: RecordSegmenter | None,
    regions_by_image: Mapping[str, Sequence[Any]],
    default_provenance: Provenance | None,
    galleries: GalleryCollector | None,
    steps: Sequence[MeasurementStep],
    wheel_configs: Mapping[str, MeasurementConfig],
) -> tuple[list[ImageMeasurement], dict[str, list[str]]]:
    """Return the measurements in record order, and by wheel the names of the images that lack complete labels.

    Of several copies of an image, one is measured. Raises `InputError` if an image cannot be measured, or none is.
    """
    measurements: dict[str, ImageMeasurement] = {}

    def measure_record(loaded: LoadedRecord) -> None:
        wheel = dataset.get_wheel(loaded.record)
        for step in steps:
            loaded = step.prepare_record(loaded)
        image = extract_measurable_image(
            loaded,
            wheel,
            segmenter,
            regions_by_image[loaded.name],
            default_provenance,
            geometry=cast(Geometry, wheel_configs[wheel].geometry),
            tool_diameter_um=wheel_configs[wheel].tool_diameter_um,
        )
        if image is None:
            dataset.mark_unused(loaded.record, "only some grits have labels, and no region is checked")
            return
        for step in steps:
            image = step.prepare_image(image)
        measurement = measure_image(image.source, image.labels)
        for step in steps:
            measurement = step.extend_measurement(image, measurement)
        measurements[loaded.name] = measurement
        if galleries:
            galleries.add_image(
                measurement, loaded.image.pixels if loaded.image else None, image.labels, image.class_map
            )

    reader = UniqueRecordReader(dataset)
    for loaded in reader:
        with capture_record_errors(dataset, loaded):
            measure_record(loaded)
        del loaded  # frees a large image before the next is decoded
    for duplicate_name, name in reader.duplicates.items():
        if original := measurements.get(name):
            duplicate_names = (*original.source.duplicate_names, duplicate_name)
            measurements[name] = replace(original, source=replace(original.source, duplicate_names=duplicate_names))
    if not (measurements or dataset.diagnostics.errors):
        dataset.diagnostics.errors.append("No labels are complete. Mark a region as Checked*, or measure with model=.")
    dataset.diagnostics.raise_on_errors("Nothing was written, as these could not be measured:")

    unlabelled_images = defaultdict(list)
    for record in (*dataset.records, *dataset.unlabelled_records):
        if record.name not in measurements and record.name not in reader.duplicates:
            unlabelled_images[dataset.get_wheel(record)].append(record.name)
    ordered_measurements = [measurements[record.name] for record in dataset.records if record.name in measurements]
    for step in steps:
        ordered_measurements = step.finalize_measurements(ordered_measurements)
    return ordered_measurements, unlabelled_images
