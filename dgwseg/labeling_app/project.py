"""The directory of a labelling project: a GeoJSON file for each image, the metadata table, and the model."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import shapely

from dgwseg.config.data import DataSource
from dgwseg.config.jobs import TrainConfig
from dgwseg.config.labels import LabelRules
from dgwseg.data.dataset import DatasetMode, DatasetRecord
from dgwseg.data.inventory import INVENTORY_FILE
from dgwseg.data.metadata_table.editing import set_cells
from dgwseg.data.metadata_table.matching import match_table
from dgwseg.data.opening import open_dataset
from dgwseg.exceptions import InputError
from dgwseg.imaging.micrograph import read_image_header
from dgwseg.imaging.transforms import get_oriented_shape
from dgwseg.labeling_app.document import AnnotationDocument
from dgwseg.labeling_app.label_import import import_labels
from dgwseg.labeling_app.shapes import Patch
from dgwseg.storage.files import warn_on_overwrite_error, write_csv

COMMAND = "dgwseg-label"
OUTPUTS = ("labels", "images.csv", "model", "report", "audits", INVENTORY_FILE)


class LabelingProject:
    """Opens or creates the project in `config.out`, for the images and any existing labels in `config.data`."""

    def __init__(self, config: TrainConfig) -> None:
        self.config = config
        self.directory = Path(config.out)
        self.title = self.directory.resolve().name
        self.table_path = self.directory / "images.csv"
        self.label_directory = self.directory / "labels"
        self.model_directory = self.directory / "model"
        self.report_directory = self.directory / "report"
        self.audit_root = self.directory / "audits"

        dataset = open_dataset(replace(config.data.to_source(), masks=None), DatasetMode.IMAGES)
        dataset.diagnostics.raise_on_errors("Cannot open the images for labelling:")
        self.image_paths: dict[str, Path] = {record.name: record.image for record in dataset.records}
        self._add_table_rows(dataset.records)
        new_names = {name for name in self.image_paths if not self.get_label_path(name).exists()}
        if new_names or config.data.masks:
            label_paths = {name: self.get_label_path(name) for name in self.image_paths}
            selected_paths = label_paths if config.data.masks else {name: label_paths[name] for name in new_names}
            dataset.inventory.update(import_labels(config, self.image_paths, selected_paths))
        for name in new_names:
            if not self.get_label_path(name).exists():
                AnnotationDocument(self.get_label_path(name)).apply_patch(Patch())
        with warn_on_overwrite_error():
            dataset.inventory.write_csv(self.directory / INVENTORY_FILE)

    @property
    def source(self) -> DataSource:
        """The data source with which other jobs read this project."""
        data = self.config.data
        return DataSource(
            data.images,
            self.label_directory,
            table=self.table_path,
            rules=LabelRules(classify=True),
            skip_unlabelled=True,
            **data.get_input_options(),
        )

    @property
    def measurement_source(self) -> DataSource:
        """The images and the table, for a model to measure."""
        return replace(self.source, masks=None, rules=LabelRules())

    @cached_property
    def is_simulated(self) -> bool:
        """Whether every image was written by dgwseg-synth."""
        try:
            return all(read_image_header(path).simulated for path in self.image_paths.values())
        except InputError:  # the page reports an unreadable image when it is opened
            return False

    def get_label_path(self, name: str) -> Path:
        return self.label_directory / f"{name}.geojson"

    def import_label_directory(self, directory: Path) -> None:
        """Add the labels in `directory`, which are complete in their checked regions, to the project's."""
        config = replace(
            self.config, data=replace(self.config.data, masks=str(directory), labelled="some", grit_classes=None)
        )
        import_labels(config, self.image_paths, {name: self.get_label_path(name) for name in self.image_paths})

    def read_image_box(self, name: str) -> shapely.Geometry:
        """Return the rectangle of the image as it is stored."""
        header = read_image_header(self.image_paths[name])
        height, width = get_oriented_shape(header.shape, header.orientation)
        return shapely.box(0, 0, width, height)

    def read_table_pixel_sizes(self, names: Collection[str]) -> dict[str, float | None]:
        """Return the pixel size in µm that the table gives for each of these images, or None."""
        rows = match_table(self.table_path, [], self.image_paths).rows
        return {name: rows[name].pixel_size_um if name in rows else None for name in names}

    def set_pixel_sizes(self, pixel_sizes_um: Mapping[str, float | None]) -> None:
        """Write pixel sizes to the table, by image name. None empties a cell."""
        set_cells(self.table_path, {name: {"pixel_size_um": size} for name, size in pixel_sizes_um.items()})

    def find_similar_images(self, name: str) -> list[str]:
        """Return the images, including this one, that have its directory, its shape and its file's pixel size."""
        reference_path = self.image_paths[name]
        reference = read_image_header(reference_path)
        similar_names = []
        for candidate_name, path in self.image_paths.items():
            if path.parent != reference_path.parent:
                continue
            with suppress(InputError):
                header = read_image_header(path)
                if header.shape == reference.shape and header.pixel_size_um == reference.pixel_size_um:
                    similar_names.append(candidate_name)
        return similar_names

    def _add_table_rows(self, records: Iterable[DatasetRecord]) -> None:
        """Add a row for each image that the table lacks."""
        rows = {
            record.name: {
                "wheel": None if record.metadata.wheel_may_split else record.metadata.wheel,
                "type": record.metadata.wheel_type,
                "pixel_size_um": record.metadata.pixel_size_um or self.config.data.pixel_size_um,
            }
            for record in records
        }
        if not self.table_path.exists():
            write_csv(self.table_path, ["image", "wheel", "type", "pixel_size_um"], [])
        set_cells(self.table_path, rows, only_new_rows=True)
