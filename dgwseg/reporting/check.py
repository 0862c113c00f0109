"""The results of dgwseg-check, for the terminal and as a contact sheet."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from dgwseg.annotations.annotation import Mark
from dgwseg.data.exclusions.preview import draw_specimen_outline
from dgwseg.data.sample import Sample
from dgwseg.data.summary import DatasetSummary, ImageSummary
from dgwseg.reporting.measurement_tables import list_columns
from dgwseg.reporting.overlay import draw_overlay
from dgwseg.reporting.page import encode_image_uri, format_count, format_range, write_page
from dgwseg.reporting.scale_bar_figure import build_scale_bar_figure
from dgwseg.storage.files import write_csv
from dgwseg.text import format_list

COLUMNS = (
    "image", "width", "height", "grit_count", "area_fraction", "ignored_fraction", "pixel_size_um",
    "pixel_size_source", "wheel", "type", "split", "simulated", "point_count",
)  # fmt: skip
PREVIEW_SIDE_LENGTH = 400
POINT_RADIUS_PX = 2
POINT_COLOR = (255, 214, 0)
MAX_DUPLICATE_GROUPS = 8
UNKNOWN_PIXEL_SIZE = "unknown. Training needs none, but measuring in µm needs pixel_size_um= or a table"


def render_preview(sample: Sample) -> str:
    """Return a thumbnail of the sample with its labels, as a data URI."""
    overlay = draw_overlay(sample.pixels, sample.ignore_excluded_regions().labels, PREVIEW_SIDE_LENGTH)
    draw_specimen_outline(overlay, sample.metadata.excluded_regions, sample.labels.shape)
    scale = len(overlay) / len(sample.labels)
    for row, column in np.argwhere(sample.get_mark_mask(Mark.POINT)).tolist():
        center = (int((column + 0.5) * scale), int((row + 0.5) * scale))
        cv2.circle(overlay, center, POINT_RADIUS_PX + 1, (0, 0, 0), cv2.FILLED, cv2.LINE_AA)
        cv2.circle(overlay, center, POINT_RADIUS_PX, POINT_COLOR, cv2.FILLED, cv2.LINE_AA)
    return encode_image_uri(overlay)


def write_check_report(output_directory: Path, summary: DatasetSummary, directory_name: str) -> None:
    """Write images.csv and report.html. `directory_name` names the dataset in the page's title."""
    rows = [_build_image_row(image, summary.subsets) for image in summary.images]
    write_csv(output_directory / "images.csv", list_columns([dict.fromkeys(COLUMNS), *rows]), rows)
    write_page(
        output_directory / "report.html",
        "check.html",
        directory_name=directory_name,
        summary=summary,
        descriptions=describe_dataset(summary),
        previews=[(row, image.preview) for row, image in zip(rows, summary.images, strict=True)],
        scale_bars={
            image.sample.name: build_scale_bar_figure(reading)
            for image in summary.images
            if (reading := image.sample.metadata.scale_bar)
        },
        conclusion=describe_conclusion(summary),
    )


def describe_conclusion(summary: DatasetSummary) -> str:
    """Return the closing sentence for a dataset without errors."""
    if unused_count := len(summary.inventory.unused):
        subject = "1 input is" if unused_count == 1 else f"{unused_count:,} inputs are"
        return f"The data can be used, but {subject} left out: check the notes, and inputs.csv."
    if summary.notes:
        return "The data can be used, but check the notes."
    if not any(image.sample.metadata.pixel_size_um for image in summary.images):
        return "The data can be used for training and counting, but sizes in µm and a grade need a pixel size."
    return "No problems found."


def describe_dataset(summary: DatasetSummary) -> dict[str, str]:
    """Return the text of each line of the summary, by its title. Empty lines are omitted."""
    samples = [image.sample for image in summary.images]
    if not samples:
        return {"Images": "none could be read"}
    sparse_count = sum(sample.coverage.is_sparse for sample in samples)
    lines = {
        "Images": _describe_images(samples, summary.labelled),
        "Sizes": _format_counts(f"{sample.labels.shape[1]}×{sample.labels.shape[0]}" for sample in samples),
        "Grits": _describe_grits(summary) if summary.labelled else "",
        "Classes": _describe_classes(summary.images),
        "Labelled": f"only some grits, in {sparse_count:,} of the images" if sparse_count else "",
        "Pixel size": _describe_pixel_sizes(samples),
        "Heights": _describe_height_maps(summary.images),
        "Wheels": _format_counts(sample.metadata.wheel for sample in samples),
        "Types": _format_counts(sample.metadata.wheel_type for sample in samples),
        "Duplicates": _describe_duplicates(summary.duplicates),
        "Split": _format_counts(summary.subsets.values()),
    }
    return {title: text for title, text in lines.items() if text}


def _describe_images(samples: Sequence[Sample], has_labels: bool) -> str:
    description = f"{len(samples):,} {'with' if has_labels else 'without'} labels"
    if simulated_count := sum(sample.metadata.simulated for sample in samples):
        description += f", {simulated_count:,} of them simulated"
    return description


def _describe_pixel_sizes(samples: Sequence[Sample]) -> str:
    pixel_sizes = [sample.metadata.pixel_size_um for sample in samples if sample.metadata.pixel_size_um]
    if not pixel_sizes:
        return UNKNOWN_PIXEL_SIZE
    sources = _format_counts(sample.metadata.pixel_size_source or "unknown" for sample in samples)
    return f"{format_range(pixel_sizes, '.4g')} µm: {sources}"


def _describe_classes(images: Sequence[ImageSummary]) -> str:
    """Return the number of outlines of each class, and of grits with a wear flat."""
    all_classes = [image.classes for image in images if image.classes]
    counts = sum((Counter(classes.counts) for classes in all_classes), Counter[str]())
    non_grit_names = {name for classes in all_classes for name in classes.non_grit_names}
    parts = [
        f"{name} ({count:,}{', no grit' if name in non_grit_names else ''})" for name, count in counts.most_common()
    ]
    flat_areas = [classes.wear_flat_areas for classes in all_classes if classes.wear_flat_areas is not None]
    if flat_count := sum(map(np.count_nonzero, flat_areas)):
        parts.append(f"wear flats on {format_count(int(flat_count), 'grit')}")
    return ", ".join(parts)


def _describe_height_maps(images: Sequence[ImageSummary]) -> str:
    maps = [image.height_fields for image in images if image.height_fields]
    if not maps:
        return ""
    height_range = format_range([fields["height_range_um"] for fields in maps], ".4g")
    missing_fraction = format_range([fields["height_missing_fraction"] for fields in maps], ".1%")
    return (
        f"{format_count(len(maps), 'map')}, spanning {height_range} µm, with {missing_fraction} of the points missing"
    )


def _describe_duplicates(groups: list[list[str]]) -> str:
    descriptions = [format_list(group) for group in groups[:MAX_DUPLICATE_GROUPS]]
    if len(groups) > MAX_DUPLICATE_GROUPS:
        descriptions.append(f"{len(groups):,} groups in all")
    return "; ".join(descriptions) or "none"


def _describe_grits(summary: DatasetSummary) -> str:
    point_count = sum(image.point_count for image in summary.images)
    parts = [_describe_outlines(summary)] if len(summary.diameters_px) else []
    if point_count:
        parts.append(f"{point_count:,}{' more' if parts else ''} marked by a point")
    return "; ".join(parts) or "none"


def _describe_outlines(summary: DatasetSummary) -> str:
    diameters = summary.diameters_px
    low, median, high = np.percentile(diameters, (5, 50, 95))
    count_range = format_range([len(image.diameters_px) for image in summary.images], ",")
    fraction_range = format_range([image.grit_fraction for image in summary.images], ".0%")
    return (
        f"{len(diameters):,} ({count_range} in an image, covering {fraction_range}); "
        f"{median:.0f} pixels across, nine in ten from {low:.0f} to {high:.0f}"
    )


def _format_counts(values: Iterable[str | None]) -> str:
    """Return each distinct non-empty value with its count, the most frequent first."""
    return format_list([f"{value} ({count:,})" for value, count in Counter(filter(None, values)).most_common()])


def _build_image_row(image: ImageSummary, subset_by_name: Mapping[str, str]) -> dict[str, object]:
    metadata = image.sample.metadata
    height, width = image.sample.labels.shape
    return {
        "image": metadata.name,
        "width": width,
        "height": height,
        "grit_count": len(image.diameters_px),
        "area_fraction": round(image.grit_fraction, 5),
        "ignored_fraction": round(image.ignored_fraction, 5),
        "pixel_size_um": metadata.pixel_size_um,
        "pixel_size_source": metadata.pixel_size_source,
        "wheel": metadata.wheel,
        "type": metadata.wheel_type,
        "split": subset_by_name.get(metadata.name, metadata.split),
        "simulated": metadata.simulated,
        "point_count": image.point_count,
        **image.height_fields,
    }
