"""The check job: read a dataset as the other jobs will, and report on it."""

from pathlib import Path
from typing import Any

from dgwseg.config.data import DataConfig, DataSource, LabelingMode
from dgwseg.data.dataset import DatasetMode
from dgwseg.data.inventory import INVENTORY_FILE
from dgwseg.data.reading import LoadedRecord
from dgwseg.data.summary import DatasetSummary, summarize_dataset
from dgwseg.reporting.check import render_preview, write_check_report
from dgwseg.reporting.height_results import build_map_fields
from dgwseg.storage.output_directory import OutputDirectory
from dgwseg.topography.height_dataset import open_height_dataset

OUTPUTS = ("images.csv", INVENTORY_FILE, "report.html")


def check_dataset(
    source: DataSource,
    output_directory: Path | None = None,
    *,
    val_fraction: float = DataConfig.val_fraction,
    split_seed: int = DataConfig.split_seed,
    labelled: LabelingMode = "auto",
    heights: str | Path | None = None,
    height_unit: str | None = None,
) -> DatasetSummary:
    """Return the summary of `source`. With `output_directory`, also publish its tables and contact sheet there."""
    height_dataset = open_height_dataset(source, DatasetMode.OPTIONAL_LABELS, heights, height_unit)

    def load_heights(loaded: LoadedRecord) -> tuple[LoadedRecord, dict[str, Any]]:
        loaded, height_map = height_dataset.load(loaded, segment=False)
        fields = build_map_fields(height_map) if height_map else {}
        if not height_dataset.is_standalone:  # The row describes the image, whose grid may be another.
            fields = {name: value for name, value in fields.items() if name.startswith("height_")}
        return loaded, fields

    summary = summarize_dataset(
        height_dataset.dataset, load_heights, render_preview, val_fraction, split_seed, labelled
    )
    if output_directory:
        root = heights if height_dataset.is_standalone else source.images
        title = str(root) if isinstance(root, str | Path) else "arrays"
        with (
            OutputDirectory.open(output_directory, "dgwseg-check", {}, OUTPUTS) as output,
            output.publish(keep_edited=["images.csv"]) as staging_directory,  # users fill it in as their table
        ):
            write_check_report(staging_directory, summary, title)
            summary.inventory.write_csv(staging_directory / INVENTORY_FILE)
    return summary
