"""The plots of a wheel report."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.ndimage import gaussian_filter

from dgwseg.config.grades import find_grade
from dgwseg.metrology.array_types import BoolArray, FloatArray
from dgwseg.metrology.image_measurement import ImageMeasurement
from dgwseg.metrology.image_pool import DENSITY_UNIT_AREA, localize_edge_weights
from dgwseg.metrology.verdicts import Reason, assess_wheel
from dgwseg.metrology.wheel import WheelMeasurement
from dgwseg.reporting.page import create_figure, encode_figure_uri

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DATA_COLOR = "#3b7dbf"
BAND_COLOR = "#2e9e5b"
FOREGROUND_COLOR = "#1d2530"
GRITS_PER_KERNEL = 25
"""Effective number of grits under the smoothing kernel of a density map, which limits its sampling noise."""
MAX_DENSITY_MAPS = 3
MAX_PLOTTED_CENTROIDS = 3000


@dataclass(frozen=True, kw_only=True)
class DensityPlot:
    uri: str
    image_names: list[str]


def plot_size_distributions(wheel: WheelMeasurement) -> str:
    """Return the data URI of a histogram of the widths, beside the cumulative distributions of the diameters."""
    figure = create_figure(9.6, 3.3)
    width_axes, diameter_axes = figure.subplots(1, 2)
    unit = "µm" if wheel.is_calibrated else "px"
    _draw_width_histogram(width_axes, wheel)
    width_axes.set(xlabel=f"Minimum Feret diameter as seen ({unit})", ylabel="Share of grits (%)")

    diameters, weights = wheel.size_distribution
    diameter_axes.ecdf(diameters, weights=weights, label="By number", color=DATA_COLOR)
    diameter_axes.ecdf(diameters, weights=weights * diameters**3, label="By volume", color=FOREGROUND_COLOR)
    diameter_axes.set(xlabel=f"Equivalent diameter as seen ({unit})", xlim=(0, None))
    diameter_axes.set_yticks([0.1, 0.5, 0.9], ["D10", "D50", "D90"])
    diameter_axes.grid(axis="y")
    diameter_axes.legend(loc="upper left", fontsize="small")
    for axes in (width_axes, diameter_axes):
        axes.spines[["top", "right"]].set_visible(False)
    return encode_figure_uri(figure)


def _draw_width_histogram(axes: Axes, wheel: WheelMeasurement) -> None:
    """Draw the minimum Feret diameters, the sieves of the specified or measured grade, and the mean sieve size."""
    is_interior = wheel.pool.edge_weights > 0
    widths = wheel.pool.collect_property("feret_min")[is_interior]
    weights = wheel.pool.edge_weights[is_interior]
    bin_count = int(np.clip(np.sqrt(len(widths)), 10, 40))
    bin_edges = np.linspace(0, widths.max(), bin_count + 1).tolist()
    heights = axes.hist(widths, bin_edges, weights=100 * weights / weights.sum(), color=DATA_COLOR, alpha=0.8)[0]
    max_height = np.max(heights)
    axes.set_ylim(0, 1.45 * max_height)

    specified_grade = wheel.config.spec.band
    grade = specified_grade or (find_grade(wheel.grade) if wheel.grade else None)
    if wheel.is_calibrated and grade:
        label = f"{grade.name} sieves" if grade.mesh else "Size limits"
        if specified_grade:
            label += ", as specified"
        axes.axvspan(grade.lower_um, grade.upper_um, color=BAND_COLOR, alpha=0.25, linewidth=0, zorder=0, label=label)
    size = wheel.sieve.size
    marker_y = 1.08 * max_height
    if size.has_interval and wheel.is_face:
        axes.plot(size.low, marker_y, ">", color=FOREGROUND_COLOR, label="Least mean sieve size")
    elif size.has_interval:
        margins = [[size.value - size.low], [size.high - size.value]]
        axes.errorbar(size.value, marker_y, xerr=margins, fmt="o", color=FOREGROUND_COLOR, label="Mean sieve size")
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="upper left", fontsize="small")


def plot_density_maps(wheel: WheelMeasurement, specimen_masks: Mapping[str, BoolArray]) -> DensityPlot | None:
    """Return maps of the local density, for those pooled images of `specimen_masks` that have the most grits."""
    candidates = [image for image in wheel.pool.images if image.source.name in specimen_masks and len(image.grits)]
    images = sorted(candidates, key=lambda image: -len(image.grits))[:MAX_DENSITY_MAPS]
    if not (images and wheel.has_trusted_positions and wheel.density.value > 0):
        return None
    if assess_wheel(wheel)["mixing"].reason is Reason.MODEL_DISAGREES:
        return None
    figure = create_figure(9.6, 3.3 if len(images) > 1 else 4.4)
    panels = figure.subplots(1, len(images), squeeze=False)[0]
    for axes, image in zip(panels, images, strict=True):
        pixel_size = image.source.pixel_size_um or 1
        density = compute_local_density(image, specimen_masks[image.source.name]) * DENSITY_UNIT_AREA / pixel_size**2
        height, width = image.shape
        heatmap = axes.imshow(density, "RdBu_r", vmin=0, vmax=2 * wheel.density.value, extent=(0, width, height, 0))
        if len(image.grits) <= MAX_PLOTTED_CENTROIDS:
            axes.plot(*image.grits.centroid.T, ".", color=FOREGROUND_COLOR, markersize=2)
        axes.set(xticks=[], yticks=[], facecolor="#bbbbbb")
    figure.set_layout_engine("compressed")
    figure.colorbar(heatmap, ax=panels, label="Grits per mm²" if wheel.is_calibrated else "Grits per megapixel")
    return DensityPlot(uri=encode_figure_uri(figure), image_names=[image.source.name for image in images])


def compute_local_density(image: ImageMeasurement, specimen_mask: BoolArray) -> FloatArray:
    """Return the smoothed grits per square pixel of the tool, on the grid of `specimen_mask` and NaN outside it."""
    height, width = image.shape
    x, y = image.grits.centroid.T
    weights = localize_edge_weights(image.edge_weights) if image.edge_weights.any() else None
    counts = np.histogram2d(y, x, specimen_mask.shape, [(0, height), (0, width)], weights=weights)[0]
    sigma = max(1.5, np.sqrt(GRITS_PER_KERNEL * specimen_mask.sum() / len(image.grits) / (4 * np.pi)))
    smoothed_counts = gaussian_filter(counts.astype(float), sigma, mode="constant")
    smoothed_area = gaussian_filter(specimen_mask.astype(float), sigma, mode="constant")
    density = smoothed_counts / np.maximum(smoothed_area, 1e-9) * specimen_mask.size / (height * width)
    if cylinder := image.source.cylinder:
        row_count, column_count = specimen_mask.shape
        rows, columns = np.indices((row_count, column_count)) + 0.5
        density /= cylinder.compute_area_scale(columns * width / column_count, rows * height / row_count)
    return np.where(specimen_mask, density, np.nan)
