"""A dataset whose records have height maps, with or without images and masks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from dgwseg.annotations.annotation import Annotation
from dgwseg.annotations.provenance import ModelRecord, Provenance
from dgwseg.config.data import DataSource
from dgwseg.data.dataset import Dataset, DatasetMode
from dgwseg.data.exclusions.excluded_regions import get_data_bar_height
from dgwseg.data.inventory import STOPPED_BY_ERROR, Role
from dgwseg.data.opening import open_dataset, open_paired_files
from dgwseg.data.pairing import Pairing
from dgwseg.data.reading import SETTING_SOURCE, LoadedRecord
from dgwseg.exceptions import InputError
from dgwseg.imaging.micrograph import Micrograph
from dgwseg.imaging.transforms import resize, resize_labels
from dgwseg.text import format_list
from dgwseg.topography.alignment import FIELD_TOLERANCE, align_height_map
from dgwseg.topography.discovery import HeightListing, name_height_maps, pair_height_maps
from dgwseg.topography.form import fit_form, remove_form
from dgwseg.topography.height_map import HeightMap
from dgwseg.topography.reading import parse_height_unit, read_height_map
from dgwseg.topography.segmentation import segment_relief
from dgwseg.topography.shading import shade_height_map

PIXEL_SIZE_SOURCE = "height map"
SEGMENTATION_RECORD = ModelRecord(name="height segmentation", simulated=True, scores={})
"""Stands for `segment_relief`, which has been validated only on simulated wheels."""


@dataclass(frozen=True, eq=False, kw_only=True)
class HeightDataset:
    """The result of `open_height_dataset`."""

    dataset: Dataset
    paths: Mapping[str, Path] = field(default_factory=dict)
    """The height map of each record that has one, by record name."""
    unit: str | None = None
    is_standalone: bool = False
    """Whether the records have neither an image nor labels, until `load` derives both from their maps."""

    def load(self, loaded: LoadedRecord, *, segment: bool = True) -> tuple[LoadedRecord, HeightMap | None]:
        """Return the record, completed from its height map, and that map, which covers the record's field.

        A standalone record gets the shaded map as its image and, with `segment`, the grits in it as its labels.
        Raises `InputError` if the map is invalid, or does not fit the image.
        """
        if (path := self.paths.get(loaded.name)) is None:
            return loaded, None
        try:
            height_map = read_height_map(path, self.unit)
            self.dataset.diagnostics.warnings += height_map.warnings
            if self.is_standalone:
                loaded, height_map = self._calibrate_standalone(loaded, height_map)
                loaded = _derive_image(loaded, height_map, segment)
            else:
                loaded, height_map = self._align_with_image(loaded, height_map)
        except InputError:
            self.dataset.inventory.record(path, Role.UNUSED, STOPPED_BY_ERROR)
            raise
        metadata = replace(loaded.metadata, simulated=loaded.metadata.simulated or height_map.simulated)
        if height_map.field_width_um and not metadata.pixel_size_um:
            pixel_size_um = height_map.field_width_um / loaded.shape[1]
            metadata = replace(metadata, pixel_size_um=pixel_size_um, pixel_size_source=PIXEL_SIZE_SOURCE)
        return replace(loaded, metadata=metadata), height_map

    def _calibrate_standalone(self, loaded: LoadedRecord, height_map: HeightMap) -> tuple[LoadedRecord, HeightMap]:
        """Apply the width of a pixel from the table or the setting, which take precedence over the file's."""
        pixel_width_um = loaded.metadata.pixel_size_um or self.dataset.source.pixel_size_um
        if not pixel_width_um:
            return loaded, height_map
        source = loaded.metadata.pixel_size_source or SETTING_SOURCE
        recorded_um = height_map.pixel_width_um
        if recorded_um and not math.isclose(recorded_um, pixel_width_um, rel_tol=FIELD_TOLERANCE):
            self.dataset.diagnostics.warnings.append(
                f"{self.paths[loaded.name]} says {recorded_um:.4g} µm per pixel, but {pixel_width_um:.4g} is used "
                f"({source})."
            )
        height_map = replace(
            height_map, pixel_width_um=pixel_width_um, pixel_height_um=pixel_width_um * height_map.pixel_aspect_ratio
        )
        metadata = replace(loaded.metadata, pixel_size_um=height_map.square_pixel_size_um, pixel_size_source=source)
        return replace(loaded, metadata=metadata), height_map

    def _align_with_image(self, loaded: LoadedRecord, height_map: HeightMap) -> tuple[LoadedRecord, HeightMap]:
        pixel_size_um = loaded.metadata.pixel_size_um
        has_map_pixel_size = not pixel_size_um or any(
            size_um and math.isclose(size_um, pixel_size_um, rel_tol=FIELD_TOLERANCE)
            for size_um in (height_map.pixel_width_um, height_map.pixel_height_um)
        )
        if loaded.shape == height_map.shape and has_map_pixel_size and not height_map.has_square_pixels:
            loaded = _resample_record(loaded, height_map)
            self.dataset.diagnostics.warnings.append(
                f"{loaded.name} has the pixels of its height map, which are not square. It is resampled to "
                f"{loaded.shape[1]}×{loaded.shape[0]}, to which coordinates and region= refer."
            )
        metadata = loaded.metadata
        shape = (loaded.shape[0], loaded.shape[1])
        data_bar_height = get_data_bar_height(metadata.excluded_regions)
        return loaded, align_height_map(height_map, shape, metadata.pixel_size_um, data_bar_height)


def open_height_dataset(
    source: DataSource, mode: DatasetMode, heights: str | Path | None, height_unit: str | None = None
) -> HeightDataset:
    """Return `open_dataset(source, mode)` with the maps in `heights`. Without images and masks, each map is a record.

    Errors that concern single files are collected in the dataset's diagnostics.
    """
    if heights is None:
        if height_unit is not None:
            raise InputError(f"height_unit={height_unit} has no effect without heights=. Give both, or neither.")
        return HeightDataset(dataset=open_dataset(source, mode))
    parse_height_unit(height_unit)
    inputs = [value for value in (source.images, source.masks) if value is not None]
    image_roots = [Path(value) for value in inputs if isinstance(value, str | Path)]
    table = Path(source.table) if source.table else None
    listing = HeightListing(Path(heights), image_roots, source.exclude_patterns, table)
    if inputs:
        dataset, paths = _open_with_images(source, mode, listing, image_roots)
    else:
        paths = name_height_maps(listing)
        pairing = Pairing(images=dict(paths))
        pairing.add_listing(listing)
        dataset = open_paired_files(source, DatasetMode.IMAGES, listing.root, pairing)
        dataset = replace(dataset, records=[replace(record, image=None) for record in dataset.records])
    for path in paths.values():
        dataset.inventory.record(path, Role.HEIGHTS)
    return HeightDataset(dataset=dataset, paths=paths, unit=height_unit, is_standalone=not inputs)


def _open_with_images(
    source: DataSource, mode: DatasetMode, listing: HeightListing, image_roots: list[Path]
) -> tuple[Dataset, dict[str, Path]]:
    """Return the dataset, without the maps that lie among its files, and the maps by record name."""
    map_patterns = [
        path.resolve().relative_to(root.resolve()).as_posix()
        for root in image_roots
        for path in listing.paths
        if root.resolve() in path.resolve().parents
    ]
    dataset = open_dataset(replace(source, exclude=[*source.exclude_patterns, *map_patterns]), mode)
    diagnostics = dataset.diagnostics
    matched_patterns = (*listing.matched_patterns, *map_patterns)
    obsolete_warnings = {f"{source.rules.prefix}exclude={pattern} matches no file." for pattern in matched_patterns}
    diagnostics.warnings[:] = [warning for warning in diagnostics.warnings if warning not in obsolete_warnings]
    dataset.inventory.update(listing.inventory)
    if listing.root.is_file() and len(dataset.records) == 1:
        return dataset, {dataset.records[0].name: listing.root}

    all_paths = pair_height_maps(
        name_height_maps(listing), [*dataset.records, *dataset.unlabelled_records], diagnostics
    )
    paths = {record.name: all_paths[record.name] for record in dataset.records if record.name in all_paths}
    for name in all_paths.keys() - paths.keys():
        dataset.inventory.record(all_paths[name], Role.UNUSED, "the height map of an image without labels")
    unpaired_maps = sorted(map(str, set(listing.paths) - set(all_paths.values())))
    unpaired_names = [record.name for record in dataset.records if record.name not in paths]
    if unpaired_names and unpaired_maps and not diagnostics.errors:
        diagnostics.errors.append(
            f"These images have no height map: {format_list(unpaired_names, 4)}. These height maps belong to no "
            f"image: {format_list(unpaired_maps, 4)}. Name each map after its image, as in w1.tif and w1_height.tif, "
            f"or exclude it with {source.rules.prefix}exclude=PATTERN."
        )
    elif unpaired_names:
        diagnostics.warnings.append(f"These images have no height map: {format_list(unpaired_names)}.")
    return dataset, paths


def _derive_image(loaded: LoadedRecord, height_map: HeightMap, segment: bool) -> LoadedRecord:
    form = fit_form(height_map.values_um)
    relief_um = remove_form(height_map, form)
    shape = height_map.square_shape
    loaded = replace(loaded, image=Micrograph(shape=shape, pixels=shade_height_map(height_map, relief_um)))
    if not segment:
        return loaded
    # An assumed unit may be wrong, which `measure_topography` can tell only if the grits are found.
    pixel_size_um = None if height_map.is_unit_assumed else height_map.square_pixel_size_um
    return replace(
        loaded,
        annotation=Annotation(labels=segment_relief(relief_um, form.roughness_um, shape, pixel_size_um)),
        metadata=replace(loaded.metadata, provenance=Provenance(SEGMENTATION_RECORD)),
    )


def _resample_record(loaded: LoadedRecord, height_map: HeightMap) -> LoadedRecord:
    """Return a record that has the map's grid, resampled to square pixels, without a pixel size of its own."""
    shape = height_map.square_shape
    image = loaded.image
    if image:
        image = replace(image, shape=shape, pixels=resize(image.pixels, shape), pixel_size_um=None)
    annotation = loaded.annotation
    if annotation:
        class_map = annotation.class_map
        annotation = replace(
            annotation,
            labels=resize_labels(annotation.labels, shape),
            marks=None if annotation.marks is None else resize_labels(annotation.marks, shape),
            class_map=class_map and class_map.transform(lambda plane: _resize_plane(plane, shape)),
        )
    factors = np.divide(shape, height_map.shape)[::-1]
    excluded_regions = {
        region_type: [[(np.array(ring) * factors).tolist() for ring in polygon] for polygon in polygons]
        for region_type, polygons in loaded.metadata.excluded_regions.items()
    }
    metadata = replace(loaded.metadata, pixel_size_um=None, pixel_size_source=None, excluded_regions=excluded_regions)
    return replace(loaded, image=image, annotation=annotation, metadata=metadata)


def _resize_plane(plane: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return resize_labels(plane.view(np.uint8), shape) > 0 if plane.dtype == bool else resize_labels(plane, shape)
