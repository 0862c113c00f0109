"""Reading the records of a dataset, in the same way for every job."""

import math
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import numpy as np
from tqdm import tqdm

from dgwseg.annotations.ambiguities import find_label_ambiguities
from dgwseg.annotations.annotation import Annotation
from dgwseg.annotations.formats.registry import is_vector_file
from dgwseg.annotations.label_image import relabel_sequential
from dgwseg.annotations.reading import convert_array_to_annotation, read_annotation, read_image_annotation
from dgwseg.config.data import DataSource
from dgwseg.data import ambiguities
from dgwseg.data.ambiguities import RecordSummary
from dgwseg.data.coverage import Coverage
from dgwseg.data.dataset import Dataset, DatasetMode, DatasetRecord
from dgwseg.data.duplicates.detector import DuplicateDetector
from dgwseg.data.exclusions.excluded_regions import (
    DATA_BAR,
    apply_specimen_mode,
    find_excluded_regions,
    ignore_excluded_regions,
)
from dgwseg.data.grouping import get_version_source
from dgwseg.data.inventory import STOPPED_BY_ERROR, InputInventory, Role
from dgwseg.data.metadata import ImageMetadata
from dgwseg.data.opening import open_dataset
from dgwseg.data.pixel_size import (
    PIXEL_SIZE_TOLERANCE,
    SCALE_BAR_SOURCE,
    PixelSize,
    resolve_header_pixel_size,
    resolve_pixel_size,
)
from dgwseg.data.sample import Sample, compute_array_hash
from dgwseg.data.wheel_scale_bars import confirm_doubtful_bars, find_minority_bars
from dgwseg.exceptions import InputError
from dgwseg.imaging.bit_depth import convert_to_rgb8
from dgwseg.imaging.cache import ArrayCache
from dgwseg.imaging.micrograph import ImageHeader, Micrograph, read_image, read_image_header
from dgwseg.migrations.samples import has_stable_fingerprint

MAX_PREFETCH_PIXELS = 30_000_000
"""Maximum total size of the images that are decoded ahead. Larger images are read one at a time, to bound memory."""
PREFETCH_COUNT = 2
SETTING_SOURCE = "pixel_size_um setting"


@dataclass(frozen=True, kw_only=True, eq=False)
class LoadedRecord:
    """A dataset record with its decoded image and labels."""

    record: DatasetRecord
    metadata: ImageMetadata
    """`record.metadata`, completed from the files."""
    image: Micrograph | None
    annotation: Annotation | None
    """The data bar has the ignore label."""
    warnings: list[str]
    pixel_size: PixelSize = field(default_factory=PixelSize)
    """The result from which `metadata` has its pixel size."""

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def shape(self) -> tuple[int, ...]:
        if self.annotation:
            return self.annotation.labels.shape
        return self.image.shape if self.image else ()

    def with_pixel_size(self, pixel_size: PixelSize) -> LoadedRecord:
        metadata = replace(
            self.metadata,
            pixel_size_um=pixel_size.value_um,
            pixel_size_source=pixel_size.source if pixel_size.value_um else None,
            scale_bar=pixel_size.scale_bar,
            pixel_size_question=pixel_size.question,
        )
        return replace(self, metadata=metadata, pixel_size=pixel_size)

    def to_sample(self) -> Sample:
        """Return the sample, with the coverage that the label file declares. The record must have an image."""
        assert self.image is not None
        if self.annotation is None:
            return Sample(metadata=self.metadata, pixels=self.image.pixels, labels=np.zeros(self.shape, np.int32))
        return Sample(
            metadata=self.metadata,
            pixels=self.image.pixels,
            labels=self.annotation.labels,
            marks=self.annotation.marks,
            class_map=self.annotation.class_map,
            coverage=Coverage(is_sparse=self.annotation.is_sparse),
        )


def read_record(record: DatasetRecord, source: DataSource, pixel_size: PixelSize | None = None) -> LoadedRecord:
    """Return `record` with its image and labels decoded. Raises `InputError` for an invalid file.

    `pixel_size` is the result of an earlier reading, if there is one.
    """
    image = _load_image(record)
    annotation, mask_header = _load_annotation(record, image, source)
    specimen_mode = "whole" if source.is_for_scoring and source.specimen == "auto" else source.specimen
    if image:
        excluded_regions = find_excluded_regions(image.pixels, image.data_bar_rows, specimen_mode)
    else:
        provenance = record.metadata.provenance
        excluded_regions = apply_specimen_mode(provenance.not_specimen if provenance else {}, specimen_mode)
    if annotation and DATA_BAR in excluded_regions:
        ignore_excluded_regions(annotation.labels, {DATA_BAR: excluded_regions[DATA_BAR]})
        annotation = replace(annotation, labels=relabel_sequential(annotation.labels))

    pixel_size = pixel_size or _select_pixel_size(record, source, image, mask_header)
    pixel_size_um = pixel_size.value_um
    warnings = [warning for part in (image, mask_header, annotation) if part for warning in part.warnings]
    recorded_um = image.pixel_size_um if image else None
    if pixel_size_um and recorded_um and not math.isclose(pixel_size_um, recorded_um, rel_tol=PIXEL_SIZE_TOLERANCE):
        warnings.append(
            f"{record.image} says {recorded_um:.4g} µm per pixel, but {pixel_size_um:.4g} is used "
            f"({pixel_size.source})."
        )

    mask_statistics = annotation.mask_statistics if annotation else None
    metadata = replace(
        record.metadata,
        simulated=source.simulated or any(header and header.simulated for header in (image, mask_header)),
        excluded_regions=excluded_regions,
        has_stable_fingerprint=has_stable_fingerprint(
            name=record.name,
            is_label_mask=mask_statistics is not None and mask_statistics.polarity is None,
            has_excluded_regions=bool(excluded_regions),
            is_high_bit_depth=image is not None and image.high_bit_depth,
        ),
    )
    loaded = LoadedRecord(record=record, metadata=metadata, image=image, annotation=annotation, warnings=warnings)
    return loaded.with_pixel_size(pixel_size)


def _load_image(record: DatasetRecord) -> Micrograph | None:
    if record.image is None:
        return None
    if isinstance(record.image, Path):
        return read_image(record.image)
    return Micrograph(shape=np.shape(record.image)[:2], pixels=convert_to_rgb8(record.image))


def _load_annotation(
    record: DatasetRecord, image: Micrograph | None, source: DataSource
) -> tuple[Annotation | None, ImageHeader | None]:
    """Return the annotation of `record`, and the header of its label file if that is a raster."""
    if record.labels is None:
        return None, None
    if not isinstance(record.labels, Path):
        pixels = image.pixels if image else None
        return convert_array_to_annotation(record.labels, record.name, source.rules, pixels), None
    path = record.labels
    annotation = (
        read_image_annotation(path, image, source.rules) if image else read_annotation(path, None, source.rules)
    )
    header = _read_mask_header(record)
    if annotation.is_blank and not annotation.omitted_shapes:
        raise InputError(f"{path} holds only lines or boxes: expected the outlines of the grits.")
    return annotation, header


def _read_mask_header(record: DatasetRecord) -> ImageHeader | None:
    labels = record.labels
    return read_image_header(labels) if isinstance(labels, Path) and not is_vector_file(labels) else None


def read_pixel_size(record: DatasetRecord, source: DataSource) -> float | None:
    """Return the pixel size in µm of a record's image, without decoding it."""
    header = read_image_header(record.image) if isinstance(record.image, Path) else None
    return _select_pixel_size(record, source, header, None).value_um


def _select_pixel_size(
    record: DatasetRecord,
    source: DataSource,
    image: ImageHeader | None,
    mask_header: ImageHeader | None,
) -> PixelSize:
    """Return the pixel size from the table, or else from the setting, the image or the mask file."""
    if record.metadata.pixel_size_um:
        return PixelSize(value_um=record.metadata.pixel_size_um, source="table" if source.table else SETTING_SOURCE)
    # For arrays, the setting may be a list, whose values are already in the records' metadata.
    if (isinstance(record.image, Path) or isinstance(record.labels, Path)) and source.pixel_size_um:
        return PixelSize(value_um=source.pixel_size_um, source=SETTING_SOURCE)
    origin = source.pixel_size_from
    prefix = source.rules.prefix
    from_mask = resolve_header_pixel_size(mask_header, origin, prefix) if mask_header else PixelSize()
    if image is None:
        return from_mask
    if from_mask.value_um and not image.pixel_size_um and origin != "scale_bar":
        return replace(from_mask, source=f"{from_mask.source} of the mask")
    if isinstance(image, Micrograph) and not (source.is_for_scoring and origin == "auto"):
        from_image = resolve_pixel_size(image, origin, prefix)
    else:
        from_image = resolve_header_pixel_size(image, origin, prefix)
    return from_image if from_image.value_um or from_image.question else from_mask


def _read_wheel_pixel_sizes(dataset: Dataset, loaded: LoadedRecord) -> dict[str, PixelSize]:
    """Return the pixel size of each readable image of the wheel of `loaded`, with their scale bars reconciled."""
    wheel = dataset.get_wheel(loaded.record)
    pixel_sizes = {loaded.name: loaded.pixel_size}
    for record in dataset.records:
        if dataset.get_wheel(record) == wheel and record.name != loaded.name:
            with suppress(InputError):  # reported when the record is read
                mask_header = _read_mask_header(record)
                pixel_sizes[record.name] = _select_pixel_size(record, dataset.source, _load_image(record), mask_header)
    pixel_sizes = confirm_doubtful_bars(pixel_sizes)
    shows_each_image = dataset.mode is DatasetMode.OPTIONAL_LABELS
    if not shows_each_image and dataset.source.pixel_size_from == "auto" and (names := find_minority_bars(pixel_sizes)):
        prefix = dataset.source.rules.prefix
        dataset.diagnostics.warnings.append(
            f"Only {len(names)} of the {len(pixel_sizes)} images of {wheel} have a legible scale bar, so none is used. "
            f"If all have one magnification, give {prefix}pixel_size_um=: dgwseg-check shows the bars' values. To use "
            f"those images alone, set {prefix}pixel_size_from=scale_bar."
        )
        pixel_sizes |= dict.fromkeys(names, PixelSize())
    return pixel_sizes


def format_pixel_size_question(name: str, question: str) -> str:
    return f"The pixel size of {name} is unclear. {question}"


class RecordReader:
    """Iterates once over `records`, or all records of `dataset`, and decodes the next ones in background threads.

    An unreadable record is skipped. Its error goes to `dataset.diagnostics`, as do, after the last record, the
    ambiguities that only the whole dataset shows. A loop over large images should end its body by deleting the loop
    variable, or the previous image stays in memory while the next is decoded.
    """

    def __init__(self, dataset: Dataset, records: Sequence[DatasetRecord] | None = None) -> None:
        self.summaries: list[RecordSummary] = []
        """One for each record that has been yielded."""
        self._dataset = dataset
        self._records = dataset.records if records is None else records
        self._annotations: list[Annotation] = []
        """Without their arrays."""
        self._pixel_sizes: dict[str, PixelSize] = {}
        """By image name, for the wheels in which a scale bar has been found."""

    def __iter__(self) -> Iterator[LoadedRecord]:
        unsubmitted_records = iter(self._records)
        futures = deque[Future[LoadedRecord]]()
        with ThreadPoolExecutor(PREFETCH_COUNT) as executor:  # The decoders release the GIL.

            def fill_queue(length: int) -> None:
                for record in islice(unsubmitted_records, max(0, length - len(futures))):
                    pixel_size = self._pixel_sizes.get(record.name)
                    futures.append(executor.submit(read_record, record, self._dataset.source, pixel_size))

            for record in tqdm(self._records, unit="image", leave=False, disable=None, delay=1):
                fill_queue(1)
                try:
                    loaded = futures.popleft().result()
                except InputError as error:
                    _report_record_error(self._dataset, record, str(error))
                    continue
                if PREFETCH_COUNT * math.prod(loaded.shape) <= MAX_PREFETCH_PIXELS:
                    fill_queue(PREFETCH_COUNT)
                if loaded.pixel_size.source == SCALE_BAR_SOURCE and record.name not in self._pixel_sizes:
                    self._pixel_sizes |= _read_wheel_pixel_sizes(self._dataset, loaded)
                if record.name in self._pixel_sizes:
                    loaded = loaded.with_pixel_size(self._pixel_sizes[record.name])
                self._register_record(loaded)
                yield loaded
                del loaded
        self._dataset.diagnostics.errors += self._find_ambiguities()

    def _register_record(self, loaded: LoadedRecord) -> None:
        self._dataset.diagnostics.warnings += loaded.warnings
        if question := loaded.metadata.pixel_size_question:
            self._dataset.diagnostics.warnings.append(format_pixel_size_question(loaded.name, question))
        self.summaries.append(_summarize_record(loaded))
        if loaded.annotation:
            self._annotations.append(
                replace(loaded.annotation, labels=np.zeros((0, 0), np.int32), marks=None, class_map=None)
            )
            for count, description in loaded.annotation.omitted_shapes:
                part = f"{count:,} {description}"
                self._dataset.inventory.record(loaded.record.labels, Role.UNUSED, "no area to read", part=part)

    def _find_ambiguities(self) -> Iterator[str]:
        source = self._dataset.source
        yield from find_label_ambiguities(self._annotations, source.rules)
        yield from ambiguities.find_masks_among_images(self.summaries, self._dataset)
        if not source.skip_shapes:
            yield from ambiguities.find_omitted_shapes(self.summaries, source.rules.prefix)
        if source.rules.mask_values == "auto":
            yield from ambiguities.find_single_grit_masks(self.summaries, source.rules.prefix)


class UniqueRecordReader:
    """As `RecordReader`, for jobs that pool the images of a wheel: it skips duplicates within each wheel.

    Iteration starts by raising `InputError` if the grouping of the files into wheels is ambiguous.
    """

    def __init__(self, dataset: Dataset) -> None:
        self.duplicates: dict[str, str] = {}
        """The name of the original, by the name of each skipped duplicate."""
        self._dataset = dataset

    def __iter__(self) -> Iterator[LoadedRecord]:
        dataset = self._dataset
        diagnostics = dataset.diagnostics
        misnamed_errors = list(ambiguities.find_misnamed_rasters(dataset))
        dataset.validate_wheel_grouping()
        diagnostics.errors += misnamed_errors
        if dataset.grouping_errors or misnamed_errors:
            diagnostics.raise_on_errors("These files cannot be used yet:")

        # The original is read first. A duplicate has the longer name, or is the JPEG.
        records = sorted(dataset.records, key=lambda record: (len(record.name), ".j" in record.name.lower()))
        reader = RecordReader(dataset, records)
        index = _DuplicateIndex(records)
        for loaded in reader:
            original_name = index.find_original(loaded)
            question = loaded.metadata.pixel_size_question
            if original_name == loaded.name and question and dataset.mode is not DatasetMode.LABELS:
                message = format_pixel_size_question(loaded.name, question)
                diagnostics.warnings.remove(message)
                _report_record_error(dataset, loaded.record, message)
            elif original_name == loaded.name:
                yield loaded
            else:
                self.duplicates[loaded.name] = self.duplicates.get(original_name, original_name)
                dataset.mark_unused(loaded.record, f"a copy of {self.duplicates[loaded.name]}")
            del loaded

        summaries = [summary for summary in reader.summaries if summary.record.name not in self.duplicates]
        diagnostics.errors += ambiguities.find_derived_masks(summaries, dataset)
        if dataset.mode is not DatasetMode.LABELS:  # Scores do not depend on the pixel size.
            diagnostics.errors += ambiguities.find_pixel_size_outliers(summaries, dataset)


class _DuplicateIndex:
    """The records that have been read so far, indexed by content within each wheel."""

    def __init__(self, records: Sequence[DatasetRecord]) -> None:
        self._record_counts = Counter(record.metadata.wheel for record in records)
        self._detectors = {wheel: DuplicateDetector(count) for wheel, count in self._record_counts.items()}
        self._detector_names: dict[str | None, list[str]] = {wheel: [] for wheel in self._record_counts}
        self._names_by_label_hash: dict[tuple[str | None, str], str] = {}
        self._names_by_version_source: dict[str, str] = {}

    def find_original(self, loaded: LoadedRecord) -> str:
        """Add `loaded`, and return the name of the first record that it duplicates, or else its own name."""
        name = loaded.name
        wheel = loaded.metadata.wheel
        if self._record_counts[wheel] == 1:
            return name
        if version_source := get_version_source(name):
            first_version = self._names_by_version_source.setdefault(version_source, name)
            if first_version != name:
                return first_version
        if loaded.image:
            grey_image = loaded.image.pixels[..., 1]
        elif loaded.annotation and loaded.metadata.provenance:
            # The predictions for two copies of an image may differ slightly, so they are compared as images.
            grey_image = np.uint8(255) * (loaded.annotation.labels > 0)
        elif loaded.annotation and loaded.annotation.labels.any():
            return self._names_by_label_hash.setdefault((wheel, compute_array_hash(loaded.annotation.labels)), name)
        else:
            return name
        names = self._detector_names[wheel]
        names.append(name)
        matches = self._detectors[wheel].add_image(grey_image)
        return names[min(matches)] if matches else name


def iter_records(dataset: Dataset, records: Sequence[DatasetRecord] | None = None) -> Iterator[LoadedRecord]:
    """Return an iterator over the readable `records`, or all those of `dataset`. See `RecordReader`."""
    return iter(RecordReader(dataset, records))


def iter_samples(dataset: Dataset, records: Sequence[DatasetRecord] | None = None) -> Iterator[Sample]:
    """Return an iterator over the samples of the readable `records`, or of all those of `dataset`."""
    return map(LoadedRecord.to_sample, RecordReader(dataset, records))


@contextmanager
def capture_record_errors(dataset: Dataset, loaded: LoadedRecord) -> Iterator[None]:
    """Catch an `InputError` from processing `loaded`, and add it to `dataset.diagnostics` as that record's error."""
    try:
        yield
    except InputError as error:
        message = f"{loaded.name}: {error}"
        if loaded.metadata.pixel_size_source == "table":
            message += f" Its pixel size is from {dataset.source.table}."
        _report_record_error(dataset, loaded.record, message)


def _report_record_error(dataset: Dataset, record: DatasetRecord, message: str) -> None:
    dataset.diagnostics.errors.append(message)
    dataset.mark_unused(record, STOPPED_BY_ERROR)


def _summarize_record(loaded: LoadedRecord) -> RecordSummary:
    image = loaded.image
    annotation = loaded.annotation
    grit_count = None
    foreground = None
    if annotation and image is None and isinstance(loaded.record.labels, Path):
        foreground = ambiguities.subsample_foreground(annotation.labels)
        if annotation.mask_statistics:
            grit_count = int(annotation.labels.max())
    return RecordSummary(
        record=loaded.record,
        shape=loaded.shape,
        pixel_size_um=loaded.metadata.pixel_size_um,
        omitted_shapes=annotation.omitted_shapes if annotation else (),
        has_mask_content=bool(image and not annotation and ambiguities.is_piecewise_constant(image.pixels)),
        grit_count=grit_count,
        foreground=foreground,
    )


def load_samples(source: DataSource, inventory: InputInventory | None = None) -> list[Sample]:
    """Return every labelled image, or raise one `InputError` that lists every error. `inventory` gets the inputs."""
    dataset = open_dataset(source, DatasetMode.LABELS)
    dataset.validate_wheel_grouping()
    cache = ArrayCache()
    samples = []
    for sample in iter_samples(dataset):
        samples.append(sample.store_in(cache))
        del sample
    validate_has_grits(dataset, any(sample.has_grits or sample.has_points for sample in samples))
    mark_test_set_unused(dataset)
    dataset.diagnostics.raise_on_errors("The data cannot be used:")
    if inventory is not None:
        inventory.update(dataset.inventory)
    return samples


def mark_test_set_unused(dataset: Dataset) -> None:
    for record in dataset.records:
        if record.metadata.split == "test":
            dataset.mark_unused(record, "marked test, so training neither learns from it nor validates on it")


def validate_has_grits(dataset: Dataset, has_grits: bool) -> None:
    """Add an error to `dataset.diagnostics` if the labels have no grit and no other error explains that."""
    rules = dataset.source.rules
    if not has_grits and not dataset.diagnostics.errors:
        hint = f"Check {rules.prefix}grit_classes." if rules.classes else "Check how they were exported."
        dataset.diagnostics.errors.append(f"The labels hold no grit at all. {hint}")
