"""The summary of a dataset that dgwseg-check reports."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.annotation import Mark
from dgwseg.annotations.class_counts import ClassCounts, count_classes
from dgwseg.annotations.label_image import IGNORE_LABEL, compute_equivalent_diameter, compute_label_areas
from dgwseg.data.ambiguities import find_pixel_size_outliers
from dgwseg.data.dataset import Dataset
from dgwseg.data.exclusions.excluded_regions import POSSIBLE_BACKGROUND
from dgwseg.data.grouping import find_connected_groups, find_sample_links
from dgwseg.data.inventory import InputInventory
from dgwseg.data.reading import (
    LoadedRecord,
    RecordReader,
    capture_record_errors,
    mark_test_set_unused,
    validate_has_grits,
)
from dgwseg.data.sample import Sample
from dgwseg.data.splitting import needs_sparse_split, split_samples
from dgwseg.exceptions import InputError
from dgwseg.text import format_list

MIN_MEDIAN_DIAMETER_PX = 6
"""An image whose grits have a smaller median diameter gets a warning."""


@dataclass(frozen=True, kw_only=True, eq=False)
class ImageSummary:
    sample: Sample
    """With one colour channel and binary labels, which suffices for a split and needs far less memory."""
    diameters_px: NDArray[np.float64]
    """The equivalent diameter of each grit."""
    grit_fraction: float
    """The area of the grits, relative to the area that is not ignored."""
    ignored_fraction: float
    point_count: int
    preview: str
    classes: ClassCounts | None = None
    has_unclear_background: bool = False
    height_fields: Mapping[str, Any] = field(default_factory=dict)
    """The cells of images.csv that describe the image's height map, if it has one."""


@dataclass(frozen=True, kw_only=True)
class DatasetSummary:
    """The result of `dgwseg.check`."""

    images: list[ImageSummary]
    labelled: bool
    problems: list[str]
    """The errors, with which training would stop."""
    notes: list[str]
    """The warnings."""
    duplicates: list[list[str]]
    """Each group of images that duplicate or overlap one another, by name."""
    subsets: dict[str, str]
    """`train` or `val` by image name, as training would split the images."""
    inventory: InputInventory

    @property
    def inputs(self) -> list[dict[str, str]]:
        """The rows of inputs.csv."""
        return self.inventory.rows

    @property
    def diameters_px(self) -> NDArray[np.float64]:
        return np.concatenate([np.empty(0), *(image.diameters_px for image in self.images)])


type RecordLoader = Callable[[LoadedRecord], tuple[LoadedRecord, Mapping[str, Any]]]
"""Returns a record that is completed from its height map, and the `height_fields` of its summary."""


def summarize_dataset(
    dataset: Dataset,
    load_heights: RecordLoader,
    render_preview: Callable[[Sample], str],
    val_fraction: float,
    seed: int,
    labelled: str = "auto",
) -> DatasetSummary:
    """Return a summary of what training would read from `dataset`. `labelled` is the value of `data.labelled`."""
    dataset.validate_wheel_grouping()
    reader = RecordReader(dataset)
    images = []
    for loaded in reader:
        with capture_record_errors(dataset, loaded):
            loaded, height_fields = load_heights(loaded)
            images.append(replace(_summarize_image(loaded, render_preview, labelled), height_fields=height_fields))
        del loaded

    has_labels = any(record.labels is not None for record in dataset.records)
    if has_labels:
        validate_has_grits(dataset, any(len(image.diameters_px) or image.point_count for image in images))
        mark_test_set_unused(dataset)
    errors = dataset.diagnostics.errors
    warnings = dataset.diagnostics.warnings
    outliers = find_pixel_size_outliers(reader.summaries, dataset)
    if has_labels and not any(record.metadata.wheel for record in dataset.records):
        # Labelled images without a wheel are a training set, which may mix magnifications.
        warnings.extend(outliers)
    else:
        errors.extend(outliers)
    mask_names = [summary.record.name for summary in reader.summaries if summary.has_mask_content]
    if mask_names and not errors:
        warnings.append(f"These images look like masks, and not like micrographs: {format_list(mask_names)}.")
    notes = [*dataset.inventory.summarize_unused(), *dict.fromkeys(warnings), *_collect_warnings(images, has_labels)]

    samples = [image.sample for image in images]
    links = find_sample_links(samples)
    subsets = {}
    has_points = any(image.point_count for image in images)
    if has_labels and not errors and not has_points and not needs_sparse_split(samples):
        try:
            split = split_samples(samples, val_fraction, seed, links)
        except InputError as error:
            errors.append(str(error))
        else:
            subsets = {name: subset for subset, names in split.names.items() for name in names}
            notes += split.warnings
    groups = find_connected_groups(len(samples), links.content + links.versions)
    return DatasetSummary(
        images=images,
        labelled=has_labels,
        problems=list(dict.fromkeys(errors)),
        notes=notes,
        duplicates=[[samples[index].name for index in group] for group in groups if len(group) > 1],
        subsets=subsets,
        inventory=dataset.inventory,
    )


def _summarize_image(loaded: LoadedRecord, render_preview: Callable[[Sample], str], labelled: str) -> ImageSummary:
    sample = loaded.to_sample()
    if labelled != "auto" and loaded.annotation:
        sample = sample.with_coverage(is_sparse=labelled == "some")
    preview = render_preview(sample)
    sample = sample.ignore_excluded_regions()
    grit_areas = compute_label_areas(sample.labels)[1:]
    ignored_area = int(np.count_nonzero(sample.labels == IGNORE_LABEL))
    compact_sample = replace(
        sample,
        pixels=np.broadcast_to(sample.pixels[..., 1:2].copy(), sample.pixels.shape),
        labels=(sample.labels > 0).view(np.int8),
        class_map=None,
    )
    return ImageSummary(
        sample=compact_sample,
        diameters_px=compute_equivalent_diameter(grit_areas),
        grit_fraction=float(grit_areas.sum() / max(1, sample.labels.size - ignored_area)),
        ignored_fraction=ignored_area / sample.labels.size,
        point_count=int(np.count_nonzero(sample.get_mark_mask(Mark.POINT))),
        preview=preview,
        classes=count_classes(sample.labels, sample.class_map) if sample.class_map else None,
        has_unclear_background=POSSIBLE_BACKGROUND in loaded.metadata.excluded_regions,
    )


def _collect_warnings(images: Sequence[ImageSummary], has_labels: bool) -> Iterator[str]:
    """Yield a warning for each condition that is valid, but often unintended."""
    any_is_calibrated = any(image.sample.metadata.pixel_size_um is not None for image in images)
    conditions: dict[str, Callable[[ImageSummary], bool]] = {
        "Training will turn the points in these images into outlines": lambda image: image.point_count > 0,
        "These images have no grits, and will teach that there are none": lambda image: (
            has_labels and not (len(image.diameters_px) or image.point_count or image.sample.coverage.is_sparse)
        ),
        f"In these images most grits are under {MIN_MEDIAN_DIAMETER_PX} pixels across": lambda image: (
            len(image.diameters_px) > 0 and bool(np.median(image.diameters_px) < MIN_MEDIAN_DIAMETER_PX)
        ),
        "The hatched part of these images may be background, so measuring needs specimen=detected or specimen=whole": (
            lambda image: image.has_unclear_background
        ),
        "These images have no pixel size, though others have": lambda image: (
            any_is_calibrated and image.sample.metadata.pixel_size_um is None
        ),
    }
    for description, condition in conditions.items():
        if names := [image.sample.name for image in images if condition(image)]:
            yield f"{description}: {format_list(names)}."
