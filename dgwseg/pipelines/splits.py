"""The samples of a training job, and their division into training and validation subsets."""

import logging
from dataclasses import replace
from pathlib import Path

from dgwseg.config.data import DataSource
from dgwseg.config.jobs import TrainConfig
from dgwseg.config.network import PRETRAINED
from dgwseg.data.inventory import InputInventory
from dgwseg.data.reading import load_samples
from dgwseg.data.sample import Sample
from dgwseg.data.sparse_splitting import select_scorable_samples, split_sparse_samples
from dgwseg.data.splitting import Split, needs_sparse_split, split_into_folds, split_samples
from dgwseg.exceptions import InputError
from dgwseg.migrations.samples import restore_source_options
from dgwseg.migrations.splits import may_divide_checked_region, restore_splits
from dgwseg.models.card import find_model_directory, read_model_card
from dgwseg.pipelines.coverage import resolve_training_coverage

logger = logging.getLogger(__name__)


def load_training_samples(config: TrainConfig, inventory: InputInventory | None = None) -> list[Sample]:
    """Return the samples that `config.data` names, or simulated ones if it names no images."""
    if config.data.images is None:
        from dgwseg.synth.wheels import simulate_samples

        return simulate_samples(replace(config.synth, classes=config.synth.classes or config.classify))
    return load_source_samples(config.data.to_source().with_classes(config.classify), Path(config.out), inventory)


def load_source_samples(source: DataSource, output_directory: Path, inventory: InputInventory | None) -> list[Sample]:
    """Return the samples of `source`, read as they were when the job in `output_directory` was started."""
    return load_samples(restore_source_options(source, output_directory), inventory)


def choose_splits(config: TrainConfig, samples: list[Sample]) -> dict[Path, Split]:
    """Return one split, or one for each fold, by the output directory of its run.

    The images that a user's model in `init_from` was trained on are never used for validation.
    """
    samples = resolve_training_coverage(config, samples)
    output_directory = Path(config.out)
    trained_hashes = set()
    if config.initial_model:
        trained_hashes = set(read_model_card(find_model_directory(config.initial_model)).trained_on)
    if config.initial_model == PRETRAINED:
        if seen_count := sum(sample.hash in trained_hashes for sample in samples):
            logger.warning(
                "Note: the pretrained model was trained on %d of these public images, so validation scores are "
                "optimistic. Evaluate on other images, or give init_from=null.",
                seen_count,
            )
        trained_hashes = set()
    if needs_sparse_split(samples) and not config.folds:
        samples = [sample for sample in samples if sample.metadata.split != "test"]
        divide_region = may_divide_checked_region(output_directory)
        return {output_directory: split_sparse_samples(samples, trained_hashes, divide_region=divide_region)}

    trained_names = {sample.name for sample in samples if sample.hash in trained_hashes}
    if len(trained_names) == len(samples):
        raise InputError(
            f"init_from={config.init_from} was trained on all {len(samples)} images, so none can validate it. "
            "Add other images, or remove init_from=."
        )
    data = config.data
    if config.folds:
        folds = split_into_folds(samples, config.folds, data.split_seed, trained_names)
        splits = {output_directory / "folds" / str(number): fold for number, fold in enumerate(folds, start=1)}
    else:
        split = split_samples(samples, data.val_fraction, data.split_seed, trained_names=trained_names)
        splits = {output_directory: split}
    splits = {
        directory: replace(split, val=select_scorable_samples(split.val))
        for directory, split in restore_splits(splits, samples, data).items()
    }
    for split in splits.values():
        _validate_subsets_have_grits(split)
    return splits


def _validate_subsets_have_grits(split: Split) -> None:
    for subset_name, subset in (("training", split.train), ("validation", split.val)):
        if not any(sample.has_grits for sample in subset):
            raise InputError(
                f"None of the {len(subset)} {subset_name} images has a labelled grit. Label more images, or try "
                "another data.split_seed."
            )
