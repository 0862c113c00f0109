"""The measure job: measure wheels from masks, or from images through a model."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgwseg.annotations.provenance import Provenance
from dgwseg.config.data import DataSource
from dgwseg.config.measurement import MeasurementConfig
from dgwseg.data.dataset import Dataset
from dgwseg.data.exclusions.measurement_regions import find_regions
from dgwseg.data.inventory import Role
from dgwseg.exceptions import validate_setting
from dgwseg.pipelines.audit_step import AuditStep
from dgwseg.pipelines.checksum_step import ChecksumStep
from dgwseg.pipelines.class_step import ClassStep
from dgwseg.pipelines.height_step import HeightStep
from dgwseg.pipelines.measure_images import measure_images, open_measurement_dataset
from dgwseg.pipelines.measurement_step import MeasurementStep
from dgwseg.pipelines.project_context import apply_project_context
from dgwseg.pipelines.specimen_step import SpecimenStep
from dgwseg.pipelines.wheel_configs import build_wheel_configs
from dgwseg.pipelines.wheel_scale import build_record_segmenter
from dgwseg.reporting.measurement import COMMAND, OUTPUTS, Measurement
from dgwseg.reporting.page import load_logo_uri
from dgwseg.reporting.wheel_gallery import GalleryCollector
from dgwseg.storage.output_directory import OutputDirectory
from dgwseg.text import format_list

if TYPE_CHECKING:
    from dgwseg.inference.segmenter import Segmenter


def measure_wheels(
    source: DataSource,
    config: MeasurementConfig,
    *,
    region: Any = None,
    segmenter: Segmenter | None = None,
    output_directory: Path | None = None,
    default_provenance: Provenance | None = None,
    reference: str | None = None,
    project_images: bool | None = None,
    audit: str | Path | None = None,
    heights: str | Path | None = None,
    height_unit: str | None = None,
    extra_steps: Sequence[MeasurementStep] = (),
    replace_other_job: bool = False,
) -> Measurement:
    """Measure every wheel of `source`. With `output_directory`, publish the tables, report and certificate there.

    `default_provenance` applies to masks that do not record their model. `extra_steps` run after those of the settings.
    `replace_other_job` lets the results replace those of another input, specification, order or batch. The other
    keywords are as for dgwseg-measure.
    """
    height_dataset = open_measurement_dataset(
        source, has_model=segmenter is not None, heights=heights, height_unit=height_unit
    )
    dataset = height_dataset.dataset
    regions = find_regions(region, dataset)
    outline_paths: dict[str, Path] = {}
    if segmenter:
        dataset, outline_paths = apply_project_context(dataset, segmenter, regions, project_images)
    regions_by_image = {
        name: [candidate for candidate in (image_region, outline_paths.get(name)) if candidate is not None]
        for name, image_region in regions.items()
    }
    wheel_configs = build_wheel_configs(dataset, config)
    steps = [ChecksumStep(height_dataset.paths), ClassStep(), SpecimenStep(), HeightStep(height_dataset)]
    if audit:
        steps.append(AuditStep(Path(audit), segmenter, dataset.inventory))
    steps += extra_steps
    dataset.diagnostics.raise_on_errors("These files cannot be measured:")
    logo_uris = _load_logo_uris(dataset, wheel_configs)
    wheel_by_image = {record.name: dataset.get_wheel(record) for record in dataset.records}
    _validate_reference(reference, wheel_by_image.values())
    job_settings = (
        {} if replace_other_job else _describe_job([source.images, source.masks, heights], config, wheel_configs)
    )
    galleries = GalleryCollector(wheel_by_image)

    with ExitStack() as stack:
        output = None
        if output_directory:
            output = stack.enter_context(OutputDirectory.open(output_directory, COMMAND, job_settings, OUTPUTS))
            output.require_replaceable()
        record_segmenter = None
        if segmenter:
            specs = {wheel: wheel_configs.get(wheel, config).spec for wheel in wheel_by_image.values()}
            diameters_um = {wheel: spec.band.middle_um for wheel, spec in specs.items() if spec.band}
            record_segmenter = build_record_segmenter(segmenter, dataset, nominal_diameters_um=diameters_um)
        image_measurements, unlabelled_images = measure_images(
            dataset,
            record_segmenter,
            regions_by_image,
            default_provenance,
            galleries if output else None,
            steps,
            wheel_configs,
        )
        _validate_reference(reference, [image.source.wheel for image in image_measurements])
        measurement = Measurement(
            image_measurements=image_measurements,
            config=config,
            wheel_configs=wheel_configs,
            unlabelled_images=unlabelled_images,
            reference=reference,
            inventory=dataset.inventory,
            job_settings=job_settings,
        )
        if output:
            _publish_results(output, measurement, galleries, logo_uris)
    return measurement


def _validate_reference(reference: str | None, wheel_names: Collection[str]) -> None:
    choices = format_list(list(dict.fromkeys(wheel_names)))
    is_valid = reference is None or reference in wheel_names
    validate_setting(is_valid, "reference", reference, f"one of the measured wheels: {choices}")


def _load_logo_uris(dataset: Dataset, wheel_configs: Mapping[str, MeasurementConfig]) -> dict[str, str]:
    """Return the data URI of each logo by its path."""
    paths = {path for config in wheel_configs.values() if (path := config.certificate.logo)}
    for path in paths:
        dataset.inventory.record(path, Role.LOGO)
    return {path: load_logo_uri(Path(path)) for path in paths}


def _describe_job(
    inputs: Sequence[Any], config: MeasurementConfig, wheel_configs: Mapping[str, MeasurementConfig]
) -> dict[str, str]:
    """Return the values in which a later run into the same output directory must not differ. The keys are stored."""
    paths = [str(Path(path).resolve()) for path in inputs if isinstance(path, str | Path)]
    job_settings = {"what is measured": paths[0] if paths else "arrays", "the order": config.describe_order()}
    for wheel, wheel_config in wheel_configs.items():
        job_settings[f"the order of wheel {wheel}"] = wheel_config.describe_order()
    return job_settings


def _publish_results(
    output: OutputDirectory, measurement: Measurement, galleries: GalleryCollector, logo_uris: dict[str, str]
) -> None:
    from dgwseg.reporting.certificate import write_certificate
    from dgwseg.reporting.wheel_report import write_wheel_report

    with output.publish() as staging_directory:
        measurement.write_tables(staging_directory)
        write_wheel_report(staging_directory / "report.html", measurement, galleries)
        write_certificate(staging_directory / "certificate.html", measurement, galleries, logo_uris)
