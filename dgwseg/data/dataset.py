"""A dataset: the records of its images and labels, before any pixel is decoded."""

from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any

from dgwseg.config.data import DataSource
from dgwseg.data.diagnostics import Diagnostics
from dgwseg.data.inventory import InputInventory, Role
from dgwseg.data.metadata import MetadataHolder
from dgwseg.data.metadata_table.rows import TableRow
from dgwseg.data.pairing import Pairing
from dgwseg.imaging.sem_metadata import find_sidecar
from dgwseg.text import format_list

DEFAULT_WHEEL_NAME = "wheel"


class DatasetMode(Enum):
    """The files that a job requires."""

    IMAGES = auto()
    """Images only."""
    MASKS = auto()
    """Label files, including a model's predictions. Images are optional."""
    LABELS = auto()
    """Images with labels that the user drew, edited or accepted."""
    OPTIONAL_LABELS = auto()
    """As `LABELS` if the dataset has labels, and otherwise as `IMAGES`."""


@dataclass(frozen=True, kw_only=True, eq=False)
class DatasetRecord(MetadataHolder):
    """One field of view. `image` and `labels` are each a path, an array or None."""

    image: Any
    labels: Any
    unused_directories: tuple[str, ...] = ()
    """The directory levels in the record's name that give neither its wheel nor its wheel type."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    """The result of `open_dataset`. Only `diagnostics` changes afterwards."""

    source: DataSource
    mode: DatasetMode
    records: list[DatasetRecord]
    unlabelled_records: list[DatasetRecord] = field(default_factory=list)
    """In the mode `MASKS`, the images that are not in `records` because they have no labels."""
    default_wheel: str = DEFAULT_WHEEL_NAME
    """The wheel of the records whose metadata names none."""
    wheel_rows: dict[str, list[TableRow]] = field(default_factory=dict)
    """The table rows of each wheel that has no record."""
    pairing: Pairing = field(default_factory=Pairing)
    grouping_errors: tuple[str, ...] = ()
    """Ambiguities that affect only a job that pools or splits the images by wheel. See `validate_wheel_grouping`."""
    diagnostics: Diagnostics = field(default_factory=Diagnostics)

    @property
    def inventory(self) -> InputInventory:
        return self.diagnostics.inventory

    @property
    def wheel_names(self) -> list[str]:
        """Every wheel that a file or a table row names, even if none of its images is usable."""
        wheels = [self.get_wheel(record) for record in (*self.records, *self.unlabelled_records)]
        return list(dict.fromkeys([*wheels, *self.wheel_rows]))

    def get_wheel(self, record: DatasetRecord) -> str:
        return record.metadata.wheel or self.default_wheel

    def mark_used(self, record: DatasetRecord, reason: str = "") -> None:
        """Enter the image file, its sidecar and the label file of `record` in the inventory as used."""
        for path, role in ((record.image, Role.IMAGE), (record.labels, Role.LABELS)):
            if isinstance(path, Path):
                self.inventory.record(path, role, reason)
        if isinstance(record.image, Path) and (sidecar_path := find_sidecar(record.image)):
            self.inventory.record(sidecar_path, Role.METADATA, f"the microscope's record of {record.image.name}")

    def mark_unused(self, record: DatasetRecord, reason: str) -> None:
        """Enter the files of `record` in the inventory as unused. A record of arrays is entered under its name."""
        paths = [path for path in (record.image, record.labels) if isinstance(path, Path)]
        for path in paths or [Path(record.name)]:
            self.inventory.record(path, Role.UNUSED, reason)

    def validate_wheel_grouping(self) -> None:
        """Add `grouping_errors` to the diagnostics, and enter each record's wheel in the inventory.

        Every job whose result depends on which images belong to a wheel calls this.
        """
        self.diagnostics.errors += self.grouping_errors
        for record in self.records:
            self.mark_used(record, _describe_grouping(record))
        if directories := sorted({name for record in self.records for name in record.unused_directories}):
            self.diagnostics.warnings.append(
                f"The wheels are {format_list(self.wheel_names)}. These directories are read as neither wheel nor "
                f"type: {format_list(directories)}. Set {self.source.rules.prefix}wheel_level= to use another level."
            )


def _describe_grouping(record: DatasetRecord) -> str:
    descriptions = []
    if record.metadata.wheel:
        descriptions.append(f"wheel {record.metadata.wheel}")
    if record.metadata.wheel_type:
        descriptions.append(f"type {record.metadata.wheel_type}")
    descriptions += [f"directory {name} is neither wheel nor type" for name in record.unused_directories]
    return ", ".join(descriptions)
