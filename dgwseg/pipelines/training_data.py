"""Load and split the data of a run or a sweep, and write the record of it."""

import logging
from dataclasses import dataclass
from pathlib import Path

from dgwseg.annotations.export import write_labels
from dgwseg.config.jobs import TrainConfig
from dgwseg.data.inventory import INVENTORY_FILE, InputInventory, Role
from dgwseg.data.sample import Sample
from dgwseg.data.splitting import Split
from dgwseg.pipelines.class_samples import has_classes
from dgwseg.pipelines.coverage import prepare_outlines
from dgwseg.pipelines.splits import choose_splits, load_training_samples
from dgwseg.storage.files import warn_on_overwrite_error

log = logging.getLogger(__name__)

OUTLINES_DIRECTORY = "outlines"
DATA_OUTPUTS = (INVENTORY_FILE, OUTLINES_DIRECTORY)


@dataclass(frozen=True, kw_only=True)
class TrainingData:
    """The splits of a training job, and the record of the files that they come from."""

    splits: dict[Path, Split]
    """One split, or one for each fold, by the output directory of its run."""
    inventory: InputInventory
    outlined_samples: list[Sample]
    """The samples whose point labels were converted to outlines."""

    def write_record(self, output_directory: Path) -> None:
        """Write inputs.csv, and a label image for each sample that had point labels. Edited files are kept."""
        with warn_on_overwrite_error():
            self.inventory.write_csv(output_directory / INVENTORY_FILE)
        outlines_directory = output_directory / OUTLINES_DIRECTORY
        for sample in self.outlined_samples:
            path = outlines_directory / f"{sample.name}.tif"
            with warn_on_overwrite_error():
                write_labels(path, sample.labels, sample.metadata.pixel_size_um, sample.metadata.simulated)
        if self.outlined_samples:
            log.info("The outlines that were made of the points are in %s.", outlines_directory)


def load_training_data(
    config: TrainConfig,
    samples: list[Sample] | None = None,
    inventory: InputInventory | None = None,
    *,
    is_sweep: bool = False,
) -> TrainingData:
    """Return the splits of `samples`, or of the data that `config` names, and log the inputs that are unused.

    `inventory` holds the records of `samples`, if the caller has loaded them.
    """
    inventory = inventory or InputInventory()
    loaded_samples = samples or load_training_samples(config, inventory)
    samples = prepare_outlines(config, loaded_samples)
    if not config.classify and has_classes(samples):
        log.warning("Note: the labels have classes or wear flats. To learn them too, give classify=true.")
    splits = choose_splits(config, samples)
    inventory.pop_summary()  # loading has already logged the unused files
    for override, reason in config.find_ignored_overrides(is_sweep).items():
        inventory.record(override, Role.UNUSED, f"no effect, since {reason}")
    for line in inventory.pop_summary():
        log.warning("%s", line)
    for warning in next(iter(splits.values())).warnings:
        log.warning("Note: %s", warning)
    outlined_samples = [
        sample.exclude_non_grit_objects()
        for sample, loaded in zip(samples, loaded_samples, strict=True)
        if loaded.has_points
    ]
    return TrainingData(splits=splits, inventory=inventory, outlined_samples=outlined_samples)
