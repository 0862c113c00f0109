"""The plots of height maps and of their statistics."""

from typing import TYPE_CHECKING

import numpy as np

from dgwseg.metrology.array_types import FloatArray
from dgwseg.reporting.page import create_figure, encode_figure_uri
from dgwseg.topography.image_topography import ImageTopography
from dgwseg.topography.shading import COLORMAP_NAME, find_color_limits, shade_relief
from dgwseg.topography.wheel_topography import PROTRUSION, WheelTopography

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CURVE_COLOR = "#3b7dbf"
MARKER_COLOR = "#1d2530"
CURVE_POINT_COUNT = 200
MAX_BIN_COUNT = 40


def plot_height_map(topography: ImageTopography, limits_um: tuple[float, float] | None = None) -> str:
    """Return the data URI of the shaded relief, with axes and a colour bar that spans `limits_um`."""
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    relief_um = topography.preview_um
    row_count, column_count = relief_um.shape
    limits_um = limits_um or find_color_limits(relief_um)
    width_um = topography.field_width_um
    figure = create_figure(6, 0.6 + 4.3 * float(np.clip(row_count / column_count, 0.3, 1.2)))
    figure.set_layout_engine("compressed")
    axes = figure.subplots()
    picture = shade_relief(relief_um, width_um and width_um / column_count, limits_um)
    if width_um:
        axes.imshow(picture, extent=(0, width_um, width_um * row_count / column_count, 0))
        axes.set(xlabel="µm", ylabel="µm")
    else:
        axes.imshow(picture)
        axes.set_axis_off()
    figure.colorbar(ScalarMappable(Normalize(*limits_um), COLORMAP_NAME), ax=axes, label="Height over the form (µm)")
    return encode_figure_uri(figure)


def plot_height_statistics(topography: WheelTopography, max_depth_um: float) -> str:
    """Return the data URI of the protrusions' histogram, beside the cutting edges and the chip space against depth."""
    figure = create_figure(9.6, 3.0)
    histogram_axes, edge_axes, chip_axes = figure.subplots(1, 3)
    _draw_protrusion_histogram(histogram_axes, topography)
    depths_um = np.linspace(0, max_depth_um, CURVE_POINT_COUNT)
    area_unit = "mm²" if topography.pool.is_calibrated else "megapixel"
    edge_densities = topography.compute_cutting_edge_densities(depths_um)
    _draw_depth_curve(edge_axes, depths_um, edge_densities, f"Cutting edges per {area_unit}")
    _draw_depth_curve(chip_axes, depths_um, topography.compute_chip_spaces(depths_um), "Chip space (µm³/µm²)")
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return encode_figure_uri(figure)


def _draw_protrusion_histogram(axes: Axes, topography: WheelTopography) -> None:
    protrusions_um, fractions = topography.estimate_distribution(PROTRUSION)
    bin_count = int(np.clip(2 * np.sqrt(topography.measured_count), 8, MAX_BIN_COUNT))
    limits_um = (min(0, protrusions_um.min()), max(0, protrusions_um.max()))
    axes.hist(protrusions_um, bin_count, range=limits_um, weights=100 * fractions, color=CURVE_COLOR)
    axes.axvline(topography.estimate_mean_protrusion().value, color=MARKER_COLOR, linestyle="--", label="Mean")
    axes.set(xlabel="Protrusion (µm)", ylabel="Share of grits (%)")
    axes.legend(fontsize="small")


def _draw_depth_curve(axes: Axes, depths_um: FloatArray, values: FloatArray, label: str) -> None:
    axes.plot(depths_um, values, color=CURVE_COLOR)
    axes.set(xlabel="Depth below the outermost tip (µm)", ylabel=label, xlim=(0, depths_um[-1]), ylim=(0, None))
    axes.grid(alpha=0.4)
