"""The splits on which the finalists are run again, so that a few validation images do not decide a sweep alone."""

from dgwseg.config.jobs import TrainConfig
from dgwseg.config.network import PRETRAINED
from dgwseg.data.splitting import Split, split_into_folds
from dgwseg.exceptions import InputError

MIN_SUFFICIENT_VALIDATION_COUNT = 10
"""With at least this many validation images, reruns change only the seed."""


def list_rerun_folds(split: Split, config: TrainConfig) -> list[Split]:
    """Return splits that each validate on another part of `split.train`, or an empty list if reruns keep `split`.

    They keep it if the user chose the validation images, if labels are sparse, or if `init_from` has seen the images.
    """
    samples = [*split.train, *split.val]
    if (
        not (config.search.rotate_validation and config.search.reruns)
        or len(split.val) >= MIN_SUFFICIENT_VALIDATION_COUNT
        or config.initial_model not in (None, PRETRAINED)
        or any(sample.metadata.split or sample.coverage.is_sparse for sample in samples)
    ):
        return []
    fold_count = min(len(split.train), max(config.search.reruns, round(len(split.train) / len(split.val))))
    if fold_count < 2:
        return []
    try:
        folds = split_into_folds(split.train, fold_count, config.data.split_seed)
    except InputError:  # the images are of too few wheels, or are copies of one another
        return []
    return [
        Split(train=[*fold.train, *split.val], val=fold.val)
        for fold in folds
        if any(sample.has_grits for sample in fold.val)
    ]
