"""The job of dgwseg-wear: tracking the grits of the same spots through the stages of a wheel's wear."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from dgwseg.config.data import DataSource, Geometry
from dgwseg.config.measurement import MeasurementConfig
from dgwseg.data.dataset import Dataset, DatasetMode, DatasetRecord
from dgwseg.data.directory_levels import get_directory_levels
from dgwseg.data.exclusions.measurement_regions import find_regions
from dgwseg.data.file_names import LABEL_AFFIX
from dgwseg.data.inventory import INVENTORY_FILE
from dgwseg.data.reading import capture_record_errors, iter_records
from dgwseg.pipelines.project_context import apply_project_context
from dgwseg.pipelines.wear_observations import ObservationReader
from dgwseg.pipelines.wear_study import STUDY_KEY, describe_study, require_same_study, require_same_tracks
from dgwseg.pipelines.wear_table import read_wear_table, validate_work
from dgwseg.pipelines.wheel_scale import RecordSegmenter, build_record_segmenter
from dgwseg.reporting.wear_gallery import WearGallery
from dgwseg.reporting.wear_report import write_wear_report
from dgwseg.reporting.wear_summary import build_wear_summary
from dgwseg.reporting.wear_tables import write_tracks_table
from dgwseg.storage.files import write_json
from dgwseg.storage.output_directory import OutputDirectory
from dgwseg.text import format_list, normalize_name
from dgwseg.topography.height_dataset import open_height_dataset
from dgwseg.wear.stages import order_stages
from dgwseg.wear.tracker import WearTracker
from dgwseg.wear.work import Work

if TYPE_CHECKING:
    from dgwseg.inference.segmenter import Segmenter

COMMAND = "dgwseg-wear"
OUTPUTS = ("tracks.csv", "summary.json", "report.html", INVENTORY_FILE)
ERROR_HEADING = "Cannot track wear:"

RecordsByStage = dict[str, list[DatasetRecord]]


def run_wear_analysis(
    source: DataSource,
    segmenter: Segmenter | None,
    output_directory: Path | None,
    stages: Sequence[object] | None = None,
    *,
    work: str | None = None,
    region: Any = None,
    project_images: bool | None = None,
    geometry: str = "flat",
    tool_diameter_um: float | None = None,
    heights: str | Path | None = None,
    height_unit: str | None = None,
) -> dict[str, Any]:
    """Return the content of summary.json, with the rows of inputs.csv under `inputs`.

    `stages` and the keywords are as for dgwseg-wear. Pairs of images that cannot be compared are listed under
    `refused`, and count in no step. Files are written only if `output_directory` is given.
    """
    tool = MeasurementConfig(geometry=geometry, tool_diameter_um=tool_diameter_um)  # validates the two settings
    table = read_wear_table(source.table, work)
    height_dataset = open_height_dataset(
        source if table.describes_images else replace(source, table=None),
        DatasetMode.IMAGES if segmenter else DatasetMode.MASKS,
        heights,
        height_unit,
    )
    dataset = height_dataset.dataset
    _validate_layout(dataset)
    all_records = (*dataset.records, *dataset.unlabelled_records)
    dataset, work_done = table.apply(dataset, {record.name: _get_stage(record) for record in all_records})
    regions = find_regions(region, dataset)
    outline_paths: dict[str, Path] = {}
    if segmenter:
        dataset, outline_paths = apply_project_context(dataset, segmenter, regions, project_images)
    records_by_stage = _group_by_stage(dataset, stages, work_done)
    spots_by_record = _assign_spots(dataset, records_by_stage)
    with OutputDirectory.open(output_directory, COMMAND, {}, OUTPUTS) if output_directory else nullcontext() as output:
        if output:
            study = describe_study(records_by_stage, height_dataset.paths)
            require_same_study(output, study)
            output.require_replaceable()
        gallery = WearGallery(len(spots_by_record) - len(set(spots_by_record.values())))
        tracker = WearTracker(list(records_by_stage), on_comparison=gallery.add_comparison if output else None)
        reader = ObservationReader(
            heights=height_dataset,
            segmenter=_build_segmenter(segmenter, dataset, spots_by_record) if segmenter else None,
            regions_by_image={
                name: [candidate for candidate in (image_region, outline_paths.get(name)) if candidate is not None]
                for name, image_region in regions.items()
            },
            geometry=cast(Geometry, tool.geometry),
            tool_diameter_um=tool.tool_diameter_um,
        )
        _track_grits(tracker, dataset, spots_by_record, reader)
        summary = build_wear_summary(tracker, work_done)
        if not any(step.results for step in tracker.steps):
            dataset.diagnostics.errors.extend(summary["refused"])
            if not dataset.diagnostics.errors:
                dataset.diagnostics.errors.append("No two consecutive stages have an image with the same name.")
        warnings = list(dataset.diagnostics.warnings)
        dataset.diagnostics.raise_on_errors(ERROR_HEADING)
        if output:
            with output.publish(records={STUDY_KEY: study}) as staging_directory:
                write_tracks_table(staging_directory / "tracks.csv", tracker.tracked_images)
                require_same_tracks(output, staging_directory / "tracks.csv")
                write_wear_report(staging_directory / "report.html", summary, tracker.steps, gallery, warnings)
                write_json(staging_directory / "summary.json", summary)
                dataset.inventory.write_csv(staging_directory / INVENTORY_FILE)
    return summary | {"inputs": dataset.inventory.rows}


def _validate_layout(dataset: Dataset) -> None:
    stages = set(map(_get_stage, dataset.records))
    distinct_keys = {(_get_stage(record), normalize_name(_get_spot(record))) for record in dataset.records}
    if "" in stages or len(stages) < 2 or len(distinct_keys) < len(dataset.records):
        dataset.diagnostics.errors.append(
            "Expected each stage in a subdirectory, with the same file name for one spot in each of them."
        )
    if dataset.diagnostics.errors:
        dataset.diagnostics.raise_on_errors(ERROR_HEADING)


def _group_by_stage(dataset: Dataset, stages: Sequence[object] | None, work: Work | None) -> RecordsByStage:
    """Return the records of each stage, from the first stage to the last. Raise the errors that precede reading."""
    records_by_directory: RecordsByStage = defaultdict(list)
    for record in dataset.records:
        records_by_directory[_get_stage(record)].append(record)
    directory_names = {*records_by_directory, *map(_get_stage, dataset.unlabelled_records)}
    stage_order = order_stages(directory_names - {""}, stages, work.values_by_stage if work else None)
    if work:
        validate_work(work, stage_order)
    for directory_name in directory_names - set(stage_order):
        for record in records_by_directory[directory_name]:
            dataset.mark_unused(record, "its stage is not in stages=")
    records_by_stage = {stage: records_by_directory[stage] for stage in stage_order}
    predictions_without_images = [
        record.name
        for record in chain.from_iterable(records_by_stage.values())
        if record.metadata.provenance and record.image is None
    ]
    if predictions_without_images:
        dataset.diagnostics.errors.append(
            f"A model predicted {format_list(predictions_without_images, 4)}. The images are needed to distinguish a "
            "lost grit from one that the model missed: set input= (images= in Python) to their directory."
        )
    dataset.diagnostics.raise_on_errors(ERROR_HEADING)
    return records_by_stage


def _assign_spots(dataset: Dataset, records_by_stage: RecordsByStage) -> dict[DatasetRecord, str]:
    """Return the spot of each record that has a counterpart in an adjacent stage, sorted by spot and then by stage.

    Names that differ only in case are one spot, which is named as in its first stage.
    """
    records_by_spot: dict[str, dict[str, DatasetRecord]] = defaultdict(dict)
    spot_names: dict[str, str] = {}
    for stage, records in records_by_stage.items():
        for record in records:
            name = _get_spot(record)
            spot = spot_names.setdefault(normalize_name(name), name)
            records_by_spot[spot][stage] = record
    spots_by_record = {}
    missing_names = []
    for spot, record_by_stage in sorted(records_by_spot.items()):
        paired_stages = {
            stage for step in pairwise(records_by_stage) if record_by_stage.keys() >= set(step) for stage in step
        }
        for stage, record in record_by_stage.items():
            if stage in paired_stages:
                spots_by_record[record] = spot
            else:
                dataset.mark_unused(record, "neither the previous nor the next stage has a file of this name")
        if paired_stages:
            missing_names += [f"{stage}/{spot}" for stage in records_by_stage if stage not in record_by_stage]
    if missing_names:
        dataset.diagnostics.warnings.append(
            f"Found no {format_list(missing_names)}, so the adjacent steps lack that spot."
        )
    return spots_by_record


def _build_segmenter(model: Segmenter, dataset: Dataset, spots_by_record: dict[DatasetRecord, str]) -> RecordSegmenter:
    """Return a segmenter whose scale suits the first view of every spot. Later views follow their predecessors."""
    first_records = {spot: record for record, spot in reversed(spots_by_record.items())}
    first_views = replace(dataset, records=list(first_records.values()))
    return build_record_segmenter(model, first_views, get_wheel=lambda _: dataset.default_wheel)


def _track_grits(
    tracker: WearTracker, dataset: Dataset, spots_by_record: dict[DatasetRecord, str], reader: ObservationReader
) -> None:
    for loaded in iter_records(dataset, list(spots_by_record)):
        spot = spots_by_record[loaded.record]
        stage = _get_stage(loaded.record)
        with capture_record_errors(dataset, loaded):
            tracker.add_observation(*reader.read(loaded, spot, stage, tracker.get_predecessor(spot, stage)))
        del loaded  # release its arrays before the next image is decoded


def _get_stage(record: DatasetRecord) -> str:
    """Return the name of the record's top-level directory, or an empty string if it has none."""
    levels = get_directory_levels(record.name)
    return levels[0] if levels else ""


def _get_spot(record: DatasetRecord) -> str:
    """Return the record's path below its stage. For a mask without an image, an affix such as `_mask` is removed."""
    name = record.name.rpartition("/")[2]
    if not record.image:
        name = LABEL_AFFIX.sub("", name) or name
    return "/".join([*get_directory_levels(record.name)[1:], name])
