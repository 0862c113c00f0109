"""report.html of dgwseg-measure."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from dgwseg.metrology.wheel import Wheel, WheelMeasurement, collect_models
from dgwseg.reporting.difference_text import DifferenceText, format_differences
from dgwseg.reporting.extension_registry import EXTENSIONS
from dgwseg.reporting.lot_charts import build_lot_charts
from dgwseg.reporting.lot_overview import collect_failures, collect_open_findings, summarize_batches, summarize_lot
from dgwseg.reporting.measurement import Measurement
from dgwseg.reporting.page import write_page
from dgwseg.reporting.result_extension import ReportSection
from dgwseg.reporting.size_curves import build_size_curves
from dgwseg.reporting.specimen_details import find_scale_bar_figure
from dgwseg.reporting.traceability import describe_traceability
from dgwseg.reporting.wheel_figures import DensityPlot, plot_density_maps, plot_size_distributions
from dgwseg.reporting.wheel_gallery import GalleryCollector, WheelGallery
from dgwseg.reporting.wheel_text import WheelText, describe_wheel, format_date_and_version, partition_notes

MAX_LISTED_IMAGES = 200
OVERVIEW_COLUMNS = {
    "Mean sieve size": ("Mean sieve size", "Mean sieve size, at least"),
    "Concentration": ("Concentration", "Apparent concentration"),
    "Density": ("Density",),
    "Grits per length": ("Grits per length",),
    "D50": ("D50 by number",),
}
"""The columns of the table of a lot's wheels, each with the labels of the key results that it may show."""


@dataclass(frozen=True, kw_only=True)
class WheelFigures:
    gallery: WheelGallery
    size_plot_uri: str | None = None
    density_plot: DensityPlot | None = None
    extension_sections: list[ReportSection] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class WheelSection(WheelText):
    """The text of one wheel, with its figures."""

    number: int
    """The wheel's position in the lot, from 1. Its anchor in the report and in the certificates is `wheel-<number>`."""
    certificate_id: str
    notes: list[str]
    traceability: dict[str, str]
    figures: WheelFigures | None


def write_wheel_report(path: Path, measurement: Measurement, galleries: GalleryCollector) -> None:
    """Write the verdicts, results, figures and method as one self-contained page."""
    common_notes, notes_by_wheel = partition_notes(measurement.all_wheels)
    sections = []
    for number, wheel in enumerate(measurement.all_wheels, start=1):
        text = describe_wheel(wheel)
        sections.append(
            WheelSection(
                **vars(text),
                number=number,
                certificate_id=measurement.certificate_ids[wheel.name],
                notes=notes_by_wheel[wheel.name],
                traceability=describe_traceability(wheel) if isinstance(wheel, WheelMeasurement) else {},
                figures=_build_figures(wheel, galleries, is_failed=text.is_failed),
            )
        )
    images = measurement.image_measurements
    result_labels = list(dict.fromkeys(label for section in sections for label in section.key_results))
    failed_names = {section.name for section in sections if section.is_failed}
    methods: dict[str, str] = {}
    for wheel in measurement.wheels:
        for extension in EXTENSIONS:
            methods |= extension.describe_method(wheel)
    write_page(
        path,
        "measure.html",
        wheels=sections,
        lot_summary=summarize_lot(sections),
        failures=collect_failures(sections),
        open_findings=collect_open_findings(sections),
        batches=summarize_batches(sections),
        traceability_groups=_group_by_traceability(sections),
        charts=build_lot_charts(sections) if len(sections) > 1 else [],
        result_labels=result_labels,
        overview_columns={
            title: labels for title, labels in OVERVIEW_COLUMNS.items() if set(labels) & {*result_labels}
        },
        notes=common_notes,
        surfaces=sorted({wheel.config.surface for wheel in measurement.wheels}),
        shape=measurement.config.shape,
        methods=methods,
        reference=measurement.reference,
        differences={name: format_differences(measurement, name) for name in measurement.differences},
        unknown_difference=DifferenceText(),
        curves=build_size_curves(measurement.wheels, measurement.reference, failed_names)
        if len(measurement.wheels) > 1
        else None,
        models=[(model, measurement.is_error_known(model)) for model in collect_models(images)],
        predicted_image_count=sum(image.source.model is not None for image in images),
        simulated=any(image.source.simulated for image in images),
        images=measurement.images[:MAX_LISTED_IMAGES],
        image_count=len(images),
        scale_bars={
            image.source.name: figure
            for image in images[:MAX_LISTED_IMAGES]
            if (figure := find_scale_bar_figure(image))
        },
        date_and_version=format_date_and_version(),
    )


def _build_figures(wheel: Wheel, galleries: GalleryCollector, *, is_failed: bool) -> WheelFigures | None:
    """Return the figures of a wheel that has a gallery. Any other wheel gets its cover if it has failed."""
    if not isinstance(wheel, WheelMeasurement):
        return None
    gallery = galleries.by_wheel.get(wheel.name)
    if not gallery:
        cover = galleries.covers.get(wheel.name)
        return WheelFigures(gallery=WheelGallery(overlays=[cover])) if cover and is_failed else None
    return WheelFigures(
        gallery=gallery,
        size_plot_uri=plot_size_distributions(wheel) if wheel.pool.interior_count else None,
        density_plot=plot_density_maps(wheel, gallery.specimen_masks),
        extension_sections=[section for extension in EXTENSIONS for section in extension.build_sections(wheel)],
    )


def _group_by_traceability(sections: list[WheelSection]) -> list[tuple[dict[str, str], list[WheelSection]]]:
    """Return each distinct description of the models, audit and calibration, with the wheels that share it."""
    groups = defaultdict(list)
    for section in sections:
        if section.traceability:
            groups[tuple(section.traceability.items())].append(section)
    return [(dict(lines), group) for lines, group in groups.items()]
