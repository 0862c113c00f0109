"""The result of `dgwseg.measure`, and the files that it is written to."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path

from dgwseg.annotations.provenance import ModelRecord
from dgwseg.config.measurement import MeasurementConfig
from dgwseg.data.inventory import INVENTORY_FILE, InputInventory
from dgwseg.metrology.comparison import compute_differences
from dgwseg.metrology.estimate import Estimate
from dgwseg.metrology.image_measurement import ImageMeasurement
from dgwseg.metrology.wheel import (
    UnmeasuredWheel,
    Wheel,
    WheelMeasurement,
    collect_models,
    find_unknown_error,
    measure_wheel,
)
from dgwseg.reporting.extension_registry import EXTENSIONS
from dgwseg.reporting.grit_table import get_grit_column_names, iter_grit_columns, iter_grit_rows
from dgwseg.reporting.measurement_fields import Record
from dgwseg.reporting.measurement_summary import build_wheel_entries
from dgwseg.reporting.measurement_tables import build_image_row, build_wheel_row, list_columns
from dgwseg.reporting.traceability import TRACEABILITY_FILE, build_traceability_record
from dgwseg.reporting.workbook import write_workbook
from dgwseg.storage.files import write_csv, write_csv_columns, write_json
from dgwseg.storage.output_directory import OutputDirectory
from dgwseg.text import natural_sort_key

COMMAND = "dgwseg-measure"
OUTPUTS = (
    "grits.csv",
    "images.csv",
    "wheels.csv",
    INVENTORY_FILE,
    "results.xlsx",
    "summary.json",
    TRACEABILITY_FILE,
    *(name for extension in EXTENSIONS for name in extension.table_names),
    "report.html",
    "certificate.html",
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Measurement:
    """The measurements of a lot of wheels. `grits`, `images` and `summary` hold what dgwseg-measure writes."""

    image_measurements: Sequence[ImageMeasurement]
    config: MeasurementConfig
    wheel_configs: Mapping[str, MeasurementConfig]
    """`config` with each wheel's table cells applied. It lists every wheel, even one without a measured image."""
    unlabelled_images: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By wheel, the images that have no complete labels."""
    reference: str | None = None
    """The name of the wheel that the others are compared with."""
    inventory: InputInventory = field(default_factory=InputInventory)
    job_settings: Mapping[str, str] = field(default_factory=dict)
    """The values that identify this job. An output directory with the results of another job is refused."""

    def __repr__(self) -> str:
        return f"<Measurement of {len(self.image_measurements)} images: see .grits, .images and .summary>"

    @cached_property
    def all_wheels(self) -> list[Wheel]:
        """Every wheel, measured or not, in natural order of name."""
        images_by_wheel = defaultdict(list)
        for image in self.image_measurements:
            images_by_wheel[image.source.wheel].append(image)
        wheels: list[Wheel] = []
        for name in sorted(self.wheel_configs, key=natural_sort_key):
            config = self.wheel_configs[name]
            unlabelled_images = list(self.unlabelled_images.get(name, ()))
            if name in images_by_wheel:
                wheels.append(measure_wheel(name, images_by_wheel[name], config, unlabelled_images))
            else:
                wheels.append(UnmeasuredWheel(name=name, config=config, unlabelled_images=unlabelled_images))
        return wheels

    @cached_property
    def wheels(self) -> list[WheelMeasurement]:
        """The wheels that were measured."""
        return [wheel for wheel in self.all_wheels if isinstance(wheel, WheelMeasurement)]

    @cached_property
    def differences(self) -> dict[str, dict[str, Estimate]]:
        """By wheel name, the differences from the reference wheel."""
        reference = next((wheel for wheel in self.wheels if wheel.name == self.reference), None)
        if reference is None:
            return {}
        return {wheel.name: compute_differences(wheel, reference) for wheel in self.wheels if wheel is not reference}

    @property
    def inputs(self) -> list[dict[str, str]]:
        """The rows of inputs.csv."""
        return self.inventory.rows

    @cached_property
    def grits(self) -> list[Record]:
        """The rows of grits.csv."""
        return list(iter_grit_rows(self.image_measurements))

    @cached_property
    def images(self) -> list[Record]:
        """The rows of images.csv."""
        return [build_image_row(image, self.wheel_configs[image.source.wheel]) for image in self.image_measurements]

    @cached_property
    def wheel_rows(self) -> list[Record]:
        """The rows of wheels.csv."""
        return [
            build_wheel_row(entry) | {"certificate_id": self.certificate_ids[entry["name"]]}
            for entry in self.summary["wheels"]
        ]

    @cached_property
    def traceability(self) -> Record:
        """The content of traceability.json."""
        return {"wheels": list(map(build_traceability_record, self.all_wheels, self.summary["wheels"], strict=True))}

    @cached_property
    def certificate_ids(self) -> dict[str, str]:
        """By wheel name."""
        return {record["name"]: record["certificate_id"] for record in self.traceability["wheels"]}

    @cached_property
    def tables(self) -> dict[str, list[Record]]:
        """The rows of the CSV files that optional features add, by file name."""
        tables: dict[str, list[Record]] = defaultdict(list)
        for wheel, extension in product(self.wheels, EXTENSIONS):
            for name, rows in extension.collect_tables(wheel).items():
                tables[name] += [{"wheel": wheel.name, **row} for row in rows]
        return {name: rows for name, rows in tables.items() if rows}

    @cached_property
    def summary(self) -> Record:
        """The content of summary.json."""
        models = [
            {
                "name": model.name,
                "simulated": model.simulated,
                "error_is_known": self.is_error_known(model),
                "scores": model.scores,
            }
            for model in collect_models(self.image_measurements)
        ]
        return {
            "wheels": build_wheel_entries(self.all_wheels, self.differences),
            "reference": self.reference,
            "spec": asdict(self.config.spec),
            "model": models[0] if models else None,
            "models": models,
        }

    def is_error_known(self, model: ModelRecord) -> bool:
        """Return whether the error of `model` is known for all images whose masks it predicted."""
        return find_unknown_error([image for image in self.image_measurements if image.source.model == model]) is None

    def write(self, directory: str | Path) -> None:
        """Publish the tables in `directory`, replacing all files of an earlier run of the same job."""
        with (
            OutputDirectory.open(Path(directory), COMMAND, self.job_settings, OUTPUTS) as output_directory,
            output_directory.publish() as staging_directory,
        ):
            self.write_tables(staging_directory)

    def write_tables(self, directory: Path) -> None:
        """Write the CSV files, the workbook and the JSON files, without checking what `directory` contains."""
        self.inventory.write_csv(directory / INVENTORY_FILE)
        grit_columns = get_grit_column_names(self.image_measurements)
        write_csv_columns(directory / "grits.csv", grit_columns, iter_grit_columns(self.image_measurements))
        write_csv(directory / "images.csv", list_columns(self.images), self.images)
        write_csv(directory / "wheels.csv", list_columns(self.wheel_rows), self.wheel_rows)
        write_workbook(
            directory / "results.xlsx", self.wheel_rows, self.images, iter_grit_columns(self.image_measurements)
        )
        write_json(directory / "summary.json", self.summary)
        write_json(directory / TRACEABILITY_FILE, self.traceability)
        for name, rows in self.tables.items():
            write_csv(directory / name, list_columns(rows), rows)
