"""What the program detects in each image by itself: the areas that are not specimen, and the pixel size."""

import base64
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import shapely
from shapely import Geometry

from dgwseg.data.exclusions.excluded_regions import (
    DATA_BAR,
    POSSIBLE_BACKGROUND,
    SPECIMEN_REGION_TYPES,
    UNCERTAIN_REGION_TYPES,
    find_excluded_regions,
)
from dgwseg.data.pixel_size import PixelSize, resolve_pixel_size
from dgwseg.exceptions import InputError
from dgwseg.imaging.micrograph import Micrograph, read_image_header
from dgwseg.imaging.transforms import apply_orientation
from dgwseg.labeling_app.document import read_modification_signature
from dgwseg.labeling_app.geometry import convert_to_stored_orientation, repair_polygon
from dgwseg.labeling_app.messages import describe_error
from dgwseg.labeling_app.project import LabelingProject
from dgwseg.labeling_app.shapes import ShapeKind, ShapeSet
from dgwseg.web.tiles import ImageStore


@dataclass(frozen=True, eq=False, kw_only=True)
class DetectedRegions:
    """The areas that are not specimen, in the coordinates of the image as it is stored."""

    data_bar: Geometry
    overlays: Geometry
    """The data bar, blank margins and scale bars."""
    background: Geometry
    possible_background: Geometry

    def get_excluded_area(self, shapes: ShapeSet) -> Geometry:
        """Return the detected area that is not measured. The user's outline of the specimen replaces the background."""
        return self.overlays if shapes.select_kind(ShapeKind.BACKGROUND) else self.overlays | self.background

    def is_unclear(self, shapes: ShapeSet) -> bool:
        return not self.possible_background.is_empty and not shapes.select_kind(ShapeKind.BACKGROUND)


class ImageSurvey:
    """Detects each image's regions and pixel size once. `on_change` is called when a pixel size has been read."""

    def __init__(self, project: LabelingProject, images: ImageStore, on_change: Callable[[], None]) -> None:
        self._project = project
        self._images = images
        self._on_change = on_change
        self._lock = threading.Lock()
        self._region_locks = {name: threading.Lock() for name in images.names}
        self._executor = ThreadPoolExecutor(1, "scale-bars")
        self._pixel_sizes: dict[tuple[str, str], Future[PixelSize]] = {}
        self._get_cached_regions = lru_cache(None)(self._detect_regions)
        self._get_cached_table = lru_cache(1)(lambda signature: project.read_table_pixel_sizes(images.names))

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)

    def get_regions(self, name: str) -> DetectedRegions:
        with self._region_locks[name]:
            return self._get_cached_regions(name, self._images.get_version(name))

    def get_pixel_size(self, name: str, *, wait: bool) -> PixelSize | None:
        """Return the table's pixel size, or else the image's own. Without `wait`, None until it has been read."""
        if value_um := self._get_cached_table(read_modification_signature(self._project.table_path))[name]:
            return PixelSize(value_um=value_um, source="table")
        key = (name, self._images.get_version(name))
        with self._lock:
            if key not in self._pixel_sizes:
                self._pixel_sizes[key] = self._executor.submit(self._read_pixel_size, name)
                self._pixel_sizes[key].add_done_callback(lambda future: self._on_change())
            future = self._pixel_sizes[key]
        return future.result() if wait or future.done() else None

    def describe_pixel_size(self, name: str) -> dict[str, Any] | None:
        """Return the pixel size for the page, with the scale bar as it was read. None while that is in progress."""
        try:
            pixel_size = self.get_pixel_size(name, wait=False)
        except InputError as error:
            return {"question": describe_error(error)}
        if pixel_size is None:
            return None
        description: dict[str, Any] = {"valueUm": pixel_size.value_um, "source": pixel_size.source, "offers": []}
        if bar := pixel_size.scale_bar:
            description["barImage"] = f"data:image/png;base64,{base64.b64encode(bar.png).decode()}"
            description["barText"] = bar.text
        if pixel_size.question:
            header = read_image_header(self._project.image_paths[name])
            candidates = {
                "scale bar": bar and bar.pixel_size_um,
                "file": header.pixel_size_um or header.ambiguous_pixel_size_um,
            }
            description["question"] = describe_error(InputError(pixel_size.question))
            description["offers"] = [
                {"source": source, "valueUm": value} for source, value in candidates.items() if value
            ]
        return description

    def _read_micrograph(self, name: str) -> Micrograph:
        header = read_image_header(self._project.image_paths[name])
        pixels = apply_orientation(self._images.get_pyramid(name).levels[0], header.orientation)
        return Micrograph(**vars(header), pixels=pixels)

    def _read_pixel_size(self, name: str) -> PixelSize:
        return resolve_pixel_size(self._read_micrograph(name), self._project.source.pixel_size_from)

    def _detect_regions(self, name: str, version: str) -> DetectedRegions:
        image = self._read_micrograph(name)
        regions = find_excluded_regions(image.pixels, image.data_bar_rows, self._project.source.specimen)

        def build_union(region_types: Iterable[str]) -> Geometry:
            polygons = [
                repair_polygon(shapely.Polygon(rings[0], rings[1:]))
                for region_type in region_types
                for rings in regions.get(region_type, ())
            ]
            union = shapely.union_all(polygons) if polygons else shapely.MultiPolygon()
            return convert_to_stored_orientation(union, image.shape, image.orientation)

        return DetectedRegions(
            data_bar=build_union([DATA_BAR]),
            overlays=build_union(regions.keys() - SPECIMEN_REGION_TYPES),
            background=build_union(set(SPECIMEN_REGION_TYPES) - set(UNCERTAIN_REGION_TYPES)),
            possible_background=build_union([POSSIBLE_BACKGROUND]),
        )
