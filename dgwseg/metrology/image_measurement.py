"""The measurements of one image: all that later steps need, without its pixels."""

from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np

from dgwseg.annotations.label_image import IGNORE_LABEL, LabelImage
from dgwseg.annotations.provenance import ModelRecord
from dgwseg.exceptions import InputError
from dgwseg.imaging.cylinder import Cylinder
from dgwseg.metrology.array_types import BoolArray, FloatArray, IntArray
from dgwseg.metrology.region_properties import RegionProperties, measure_regions
from dgwseg.metrology.sampling_window import SamplingWindow
from dgwseg.metrology.spacing import SpacingStatistics, compute_poisson_neighbor_distance, measure_spacing

MAX_GRIT_COUNT = 1_000_000
BLOCKS_PER_AXIS = 4
"""Each image is divided into this many rows and columns of blocks, whose variance estimates the sampling error."""


@dataclass(frozen=True, kw_only=True)
class MeasurementSource:
    """The image that was measured, and where its labels come from."""

    name: str
    wheel: str = "wheel"
    pixel_size_um: float | None = None
    pixel_size_source: str | None = None
    simulated: bool = False
    excluded_areas: tuple[str, ...] = ()
    """Descriptions of the areas that are not specimen."""
    model: ModelRecord | None = None
    """The model that predicted the labels. None for manual labels."""
    scale: float | None = None
    """The factor by which the image was resized for the model."""
    ood_reasons: tuple[str, ...] = ()
    """Why the image is out of the model's training distribution."""
    duplicate_names: tuple[str, ...] = ()
    """Other files that hold the same image, and are not counted."""
    overridden_pixel_size_um: float | None = None
    """The pixel size that the image file records, if a different one is used."""
    label_warnings: tuple[str, ...] = ()
    """The warnings from reading the label file."""
    cylinder: Cylinder | None = None
    """The tool, if it is round."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageMeasurement:
    """The grits of one image, with their edge weights and spacing. Lengths and areas are in pixels."""

    source: MeasurementSource
    shape: tuple[int, int]
    grits: RegionProperties
    edge_weights: FloatArray
    """The number of grits that each grit represents: 0 at the border, and at least 1 in the interior."""
    block_indices: IntArray
    """The block that contains each grit's centroid."""
    block_specimen_areas: FloatArray
    """Measured on the tool's surface, so on a cylinder they exceed the numbers of pixels."""
    block_grit_areas: FloatArray
    poisson_neighbor_distance: float
    """The mean nearest-neighbour distance of as many random points as there are grits."""
    spacing: SpacingStatistics | None
    attachments: tuple[object, ...] = ()
    """The results of optional measurement steps, at most one of each type."""

    def with_attachment(self, attachment: object) -> ImageMeasurement:
        """Return a copy that has `attachment` in place of any earlier one of its type."""
        retained = (existing for existing in self.attachments if type(existing) is not type(attachment))
        return replace(self, attachments=(*retained, attachment))

    def get_attachment[T](self, attachment_type: type[T]) -> T | None:
        return next((attachment for attachment in self.attachments if isinstance(attachment, attachment_type)), None)


def compute_grit_weights(source: MeasurementSource, window: SamplingWindow, grits: RegionProperties) -> FloatArray:
    """Return the number of grits in `window` that each grit represents. `window` must have `source.cylinder`.

    Edge weights assume a uniform density in the image. A cylinder's image is denser towards its flanks, so each weight
    is divided by the local area scale, relative to the window's mean.
    """
    weights = window.compute_edge_weights(grits.bounding_box)
    if source.cylinder is None:
        return weights
    mean_area_scale = window.surface_area / window.area
    return weights * mean_area_scale / source.cylinder.compute_area_scale(grits.centroid_x, grits.centroid_y)


def compute_surface_area(source: MeasurementSource, mask: BoolArray, left: int, top: int) -> float:
    """Return the area of the tool, in square pixels, that `mask` shows at x = `left`, y = `top` of the image."""
    if source.cylinder is None:
        return float(np.count_nonzero(mask))
    return source.cylinder.compute_surface_area(mask, left, top)


def measure_image(source: MeasurementSource, labels: LabelImage) -> ImageMeasurement:
    """Return the measurements of `labels`, in which every pixel that is not specimen is IGNORE_LABEL."""
    if (grit_count := labels.max()) > MAX_GRIT_COUNT:
        raise InputError(
            f"The mask has {grit_count:,} grits, but the limit is {MAX_GRIT_COUNT:,}. "
            "Remove its small components, or split the image."
        )
    window = SamplingWindow(labels != IGNORE_LABEL, source.cylinder)
    if not window.area:
        raise InputError("The image has no specimen pixels to measure. Check its mask, and region= if it is set.")
    grits = measure_regions(labels)
    edge_weights = compute_grit_weights(source, window, grits)

    block_corners = np.linspace(window.origin, window.origin + window.size, BLOCKS_PER_AXIS + 1)
    x_edges, y_edges = block_corners.round().astype(int).T
    block_columns = np.digitize(grits.centroid_x, x_edges[1:-1])
    block_rows = np.digitize(grits.centroid_y, y_edges[1:-1])
    blocks = [labels[top:bottom, left:right] for top, bottom in pairwise(y_edges) for left, right in pairwise(x_edges)]
    specimen_areas = [
        compute_surface_area(source, block != IGNORE_LABEL, left, top)
        for block, (top, left) in zip(blocks, product(y_edges[:-1], x_edges[:-1]), strict=True)
    ]
    return ImageMeasurement(
        source=source,
        shape=(labels.shape[0], labels.shape[1]),
        grits=grits,
        edge_weights=edge_weights,
        block_indices=block_rows * BLOCKS_PER_AXIS + block_columns,
        block_specimen_areas=np.array(specimen_areas),
        block_grit_areas=np.array([np.count_nonzero(block > 0) for block in blocks], float),
        poisson_neighbor_distance=compute_poisson_neighbor_distance(len(grits), window) if len(grits) > 1 else np.nan,
        spacing=measure_spacing(grits, np.flatnonzero(edge_weights), window),
    )
