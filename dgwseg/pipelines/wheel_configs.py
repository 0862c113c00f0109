"""Each wheel's settings: those of the job, overridden by the wheel's table cells."""

from pathlib import Path

from dgwseg.config.measurement import UNKNOWN_CELL, MeasurementConfig
from dgwseg.data.dataset import Dataset
from dgwseg.exceptions import InputError


def build_wheel_configs(dataset: Dataset, config: MeasurementConfig) -> dict[str, MeasurementConfig]:
    """Return `config` for every wheel, with its table cells applied. Invalid cells become errors of `dataset`."""
    cells_by_wheel: dict[str, dict[str, str]] = {wheel: {} for wheel in dataset.wheel_names}
    for wheel, cells in cells_by_wheel.items():
        for row in dataset.wheel_rows.get(wheel, ()):
            cells.update(row.wheel_attributes or {})
    for record in (*dataset.records, *dataset.unlabelled_records):
        cells_by_wheel[dataset.get_wheel(record)].update(record.metadata.wheel_attributes or {})
    table = dataset.source.table
    wheel_configs = {}
    for wheel, cells in cells_by_wheel.items():
        if cells.get("logo", UNKNOWN_CELL) != UNKNOWN_CELL:
            cells["logo"] = str(Path(table or "").parent / cells["logo"])
        try:
            wheel_configs[wheel] = config.apply_table_cells(cells)
        except InputError as error:
            dataset.diagnostics.errors.append(f"{table}, wheel {wheel}: {error}")
    if not any(wheel_config.geometry == "cylinder" for wheel_config in wheel_configs.values()):
        for diameter_um in {wheel_config.tool_diameter_um for wheel_config in wheel_configs.values()} - {None}:
            dataset.diagnostics.errors.append(
                f"tool_diameter_um={diameter_um:g} has no effect without geometry=cylinder."
            )
    return wheel_configs
