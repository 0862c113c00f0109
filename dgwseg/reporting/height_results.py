"""What height maps add to the tables, the report and the certificate."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from dgwseg.metrology.array_types import FloatArray
from dgwseg.metrology.estimate import Estimate
from dgwseg.metrology.image_measurement import ImageMeasurement
from dgwseg.metrology.wheel import WheelMeasurement
from dgwseg.reporting.height_figures import plot_height_map, plot_height_statistics
from dgwseg.reporting.result_extension import (
    MeasurementWarning,
    Quantity,
    ReportSection,
    ResultExtension,
    SectionImage,
    WheelResult,
)
from dgwseg.text import format_list
from dgwseg.topography.height_map import HeightMap
from dgwseg.topography.image_topography import ImageTopography
from dgwseg.topography.shading import find_color_limits
from dgwseg.topography.wheel_topography import TOP_HEIGHT, WheelTopography, compute_relative_protrusions

DEPTH_TABLE_NAME = "cutting_edges.csv"
DEPTH_TABLE_INTERVAL_COUNT = 100
REPORT_INTERVAL_COUNT = 10
MAX_PLOTTED_MAP_COUNT = 4
DECIMAL_COUNT = 4
METHODS = {
    "Form": "A polynomial is fitted to the bond of each height map and subtracted, which removes tilt and curvature.",
    "Protrusion": (
        "The height of a grit's top over the median of the bond around it. The top is the highest point that the "
        "grit's flanks make plausible, so spikes do not count. Grits at the edge are left out of the statistics."
    ),
    "Cutting edges": "The number of grit tops within a depth of the outermost top, per area.",
    "Chip space": "The empty volume between the surface and the level of the outermost top, per area.",
}


class HeightResults(ResultExtension):
    """Reports the `ImageTopography` attachments."""

    table_names = (DEPTH_TABLE_NAME,)

    def collect_grit_columns(self, image: ImageMeasurement) -> Mapping[str, np.ndarray]:
        if (topography := image.get_attachment(ImageTopography)) is None:
            return {}
        labels = image.grits.label
        return {
            "protrusion_um": topography.protrusion_um[labels],
            "relative_protrusion": compute_relative_protrusions(image, topography),
            "mean_height_um": topography.mean_height_um[labels],
            "top_height_um": topography.top_um[labels],
            "height_measured_fraction": topography.measured_fraction[labels],
        }

    def collect_image_fields(self, image: ImageMeasurement) -> Mapping[str, Any]:
        if (topography := image.get_attachment(ImageTopography)) is None:
            return {}
        return {
            "height_missing_fraction": round(topography.missing_fraction, DECIMAL_COUNT),
            "form_radius_mm": topography.form_radius_um and round(topography.form_radius_um / 1000, DECIMAL_COUNT),
        }

    def collect_results(self, wheel: WheelMeasurement) -> Iterator[WheelResult]:
        if (topography := _pool_topographies(wheel)) is None:
            return

        def build_result(key: str, label: str, estimate: Estimate, unit: str, is_certified: bool) -> WheelResult:
            estimate = Estimate(estimate.value) if _has_uncorrected_outlines(wheel) else estimate
            return WheelResult(
                key=key, label=label, estimate=estimate, unit=unit, quantity=Quantity.HEIGHT, is_certified=is_certified
            )

        yield build_result("protrusion_mean_um", "Protrusion, mean", topography.estimate_mean_protrusion(), "µm", True)
        for percentile, estimate in topography.estimate_protrusion_percentiles().items():
            yield build_result(f"protrusion_p{percentile}_um", f"Protrusion, P{percentile}", estimate, "µm", False)
        relative_protrusion = topography.estimate_relative_protrusion()
        yield build_result("relative_protrusion_mean", "Protrusion over diameter", relative_protrusion, "%", False)
        yield build_result("mean_height_um", "Mean grit height", topography.estimate_mean_grit_height(), "µm", False)
        yield build_result("chip_space_um3_per_um2", "Chip space", Estimate(topography.chip_space_um), "µm³/µm²", False)

    def collect_summary_fields(self, wheel: WheelMeasurement) -> Mapping[str, Any]:
        if (topography := _pool_topographies(wheel)) is None:
            return {}
        return {
            "height_map_count": len(topography.topographies),
            "protrusion_grit_count": topography.measured_count,
            "protrusion_sd_um": _round_known(topography.protrusion_deviation_um),
            "outermost_top_um": _round_known(topography.outermost_top_um),
            "bond_roughness_um": _round_known(topography.bond_roughness_um),
        }

    def collect_tables(self, wheel: WheelMeasurement) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        topography = _pool_topographies(wheel)
        if topography is None or not topography.measured_count:
            return {}
        depths_um = _choose_depths(topography, DEPTH_TABLE_INTERVAL_COUNT)
        densities = topography.compute_cutting_edge_densities(depths_um)
        rows = [
            {
                "depth_um": round(depth_um, 2 * DECIMAL_COUNT),
                "cutting_edges_per_mm2": round(density, DECIMAL_COUNT) if wheel.is_calibrated else None,
                "cutting_edges_per_megapixel": None if wheel.is_calibrated else round(density, DECIMAL_COUNT),
                "chip_space_um3_per_um2": round(chip_space_um, DECIMAL_COUNT),
            }
            for depth_um, density, chip_space_um in np.column_stack(
                [depths_um, densities, topography.compute_chip_spaces(depths_um)]
            ).tolist()
        ]
        return {DEPTH_TABLE_NAME: rows}

    def collect_warnings(self, wheel: WheelMeasurement) -> Iterator[MeasurementWarning]:
        if (topography := _pool_topographies(wheel)) is None:
            return
        texts = []
        map_count = len(topography.topographies)
        if map_count < len(wheel.pool.images):
            texts.append(f"Only {map_count:,} of the {len(wheel.pool.images):,} images have a height map.")
        if unmeasured_count := topography.pool.interior_count - topography.measured_count:
            texts.append(
                f"{unmeasured_count:,} of {topography.pool.interior_count:,} grits have too few measured points for a "
                "protrusion."
            )
        names_by_warning = defaultdict(list)
        for image, image_topography in zip(topography.pool.images, topography.topographies, strict=True):
            for warning in image_topography.warnings:
                names_by_warning[warning].append(image.source.name)
        texts += [f"{warning.removesuffix('.')} ({format_list(names)})." for warning, names in names_by_warning.items()]
        for text in texts:
            yield MeasurementWarning(quantities=Quantity.HEIGHT, label="height maps", text=text)
        if wheel.is_trusted and _has_uncorrected_outlines(wheel):
            yield MeasurementWarning(
                quantities=Quantity.HEIGHT,
                label="model outlines",
                text="The heights are those of a model's outlines, whose errors they do not allow for.",
                advice="Review a few frames with dgwseg-audit, and give audit=, to correct them and get intervals.",
            )

    def describe_method(self, wheel: WheelMeasurement) -> Mapping[str, str]:
        return METHODS if any(image.get_attachment(ImageTopography) for image in wheel.pool.images) else {}

    def build_sections(self, wheel: WheelMeasurement) -> Iterable[ReportSection]:
        if (topography := _pool_topographies(wheel)) is None:
            return []
        if not topography.measured_count:
            return [_build_map_section(topography)]
        return [_build_statistics_section(topography), _build_map_section(topography)]


def build_map_fields(height_map: HeightMap) -> dict[str, Any]:
    """Return the cells of a map in the images.csv of dgwseg-check. `pixel_size_um` is a pixel's width."""
    row_count, column_count = height_map.shape
    return {
        "width": column_count,
        "height": row_count,
        "pixel_size_um": height_map.pixel_width_um,
        "pixel_height_um": height_map.pixel_height_um,
        "height_range_um": float(f"{height_map.range_um:.6g}"),
        "height_missing_fraction": round(float(np.isnan(height_map.values_um).mean()), DECIMAL_COUNT),
    }


def _pool_topographies(wheel: WheelMeasurement) -> WheelTopography | None:
    images = [image for image in wheel.pool.images if image.get_attachment(ImageTopography)]
    return WheelTopography(images, wheel.audit) if images else None


def _has_uncorrected_outlines(wheel: WheelMeasurement) -> bool:
    """Return whether a model found the grits, and no audit has measured the effect of its errors on their heights."""
    return bool(wheel.models) and not wheel.audit


def _round_known(value: float) -> float | None:
    return None if np.isnan(value) else round(value, DECIMAL_COUNT)


def _choose_depths(topography: WheelTopography, max_interval_count: int) -> FloatArray:
    """Return round, evenly spaced depths from the outermost tip down to the bond and the lowest tip."""
    from matplotlib.ticker import MaxNLocator

    max_depth_um = topography.outermost_top_um - topography.estimate_distribution(TOP_HEIGHT)[0].min(initial=0)
    return np.asarray(MaxNLocator(max_interval_count, steps=[1, 2, 5, 10]).tick_values(0, max(max_depth_um, 1e-3)))


def _build_statistics_section(topography: WheelTopography) -> ReportSection:
    depths_um = _choose_depths(topography, REPORT_INTERVAL_COUNT)
    area_unit = "mm²" if topography.pool.is_calibrated else "megapixel"
    densities = topography.compute_cutting_edge_densities(depths_um)
    percentiles = topography.estimate_protrusion_percentiles()
    summary = (
        "The grits protrude by "
        f"{topography.estimate_mean_protrusion().value:.1f} µm on average, and eight in ten by "
        f"{percentiles[10].value:.1f} to {percentiles[90].value:.1f} µm. The outermost tip is "
        f"{topography.outermost_top_um:.1f} µm above the bond, "
        f"whose roughness is {topography.bond_roughness_um:.2g} µm (root mean square)."
    )
    caption = "Protrusion, and the cutting edges and the chip space at each depth of cut."
    return ReportSection(
        title="Protrusion, cutting edges and chip space",
        paragraphs=[summary],
        table=[
            ["Depth below the outermost tip (µm)", *(f"{depth_um:g}" for depth_um in depths_um)],
            [f"Cutting edges per {area_unit}", *(f"{density:,.1f}" for density in densities)],
            ["Chip space (µm³/µm²)", *(f"{void_um:.1f}" for void_um in topography.compute_chip_spaces(depths_um))],
        ],
        images=[SectionImage(uri=plot_height_statistics(topography, depths_um[-1]), caption=caption)],
    )


def _build_map_section(topography: WheelTopography) -> ReportSection:
    """Return the first maps, on one colour scale."""
    plotted = topography.topographies[:MAX_PLOTTED_MAP_COUNT]
    limits_um = find_color_limits(np.concatenate([item.preview_um.ravel() for item in plotted]))
    images = [
        SectionImage(uri=plot_height_map(item, limits_um), caption=_describe_map(image.source.name, item))
        for image, item in zip(topography.pool.images, plotted, strict=False)
    ]
    paragraph = "The form and the spikes are removed. The bond should be level, and grey areas are not measured."
    if len(plotted) < len(topography.topographies):
        paragraph += f" These are the first {len(plotted)} of {len(topography.topographies):,} maps."
    return ReportSection(title="Height maps", paragraphs=[paragraph], images=images)


def _describe_map(name: str, topography: ImageTopography) -> str:
    description = f"{name}: {topography.missing_fraction:.1%} of the points are missing."
    if topography.form_radius_um:
        description += f" The form has a radius of {topography.form_radius_um / 1000:.3g} mm."
    return description
