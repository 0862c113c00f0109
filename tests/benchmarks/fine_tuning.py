"""Find out which settings move the validation scores of fine-tuning, and how well a short trial predicts them.

    fine_tuning.py DATA OUT [--workers N] [--minutes M] [--sets NAME...] [--settings NAME...]

DATA has NAME/train/images and NAME/train/masks for each set. No test image is read. Each run appends a line to
OUT/results.jsonl, in the order of SETTINGS and then on a second split and seed. The same command again continues.
"""

import argparse
import json
import logging
import multiprocessing
import os
import time
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

SETS = ["pebbles", "sand", "carbides", "axons", "emps", "nuclei"]
SETTINGS = {
    "default": {},
    "unfrozen": {"encoder_lr_share": 0.1, "network": {"frozen_stages": 1}},
    "magnified": {"magnify": 1.4},
    "low_lr": {"lr": 1e-3},
    "long": {"epochs": 28},
    "encoder_lr": {"encoder_lr_share": 0.12},
    "large_crop": {"augment": {"crop": 192}},
    "high_lr": {"lr": 1.2e-2},
    "weak_augment": {"augment": {"zoom": 0.4, "lighting": 0.4}},
    "short": {"epochs": 2},
    "strong_augment": {"augment": {"zoom": 1.4, "lighting": 2.0}},
    "reduced": {"magnify": 0.75},
    "dice": {"loss": {"cross_entropy": 1.0, "dice": 4.0}},
    "imagenet": {"init_from": None},
}
TRIAL_EPOCHS = 9
TRIAL_CROPS_PER_EPOCH = 96


@cache
def load_split(data_directory, seed):
    from dgwseg import DataConfig, TrainConfig
    from dgwseg.pipelines.splits import choose_splits, load_training_samples

    paths = {name: str(data_directory / "train" / name) for name in ("images", "masks")}
    config = TrainConfig(out="unused", data=DataConfig(**paths, labelled="all", split_seed=seed))
    (split,) = choose_splits(config, load_training_samples(config)).values()
    return split


def run_short_trial(recipe, split):
    """Return each epoch's metrics of the current weights, with those of the averaged weights under `averaged`."""
    from dgwseg.sweep.averaged_validation import AveragedValidator
    from dgwseg.training.run import TrainingRun

    class PairedValidator(AveragedValidator):
        def compute_metrics(self, backend):
            return self.validator.compute_metrics(backend) | {"averaged": super().compute_metrics(backend)}

    augment = replace(recipe.augment, crops_per_epoch=TRIAL_CROPS_PER_EPOCH)
    trainer = TrainingRun(replace(recipe, epochs=TRIAL_EPOCHS, augment=augment), split).trainer
    trainer.validator = PairedValidator(trainer.validator, trainer.network)
    trainer.fit([trainer.validator])
    return trainer.history


def run_job(job):
    from dgwseg import Recipe
    from dgwseg.training.run import TrainingRun

    data_directory, setting, seed = job
    logging.disable(logging.WARNING)
    split = load_split(data_directory, seed)
    recipe = Recipe(seed=seed, export=False, **SETTINGS[setting]).resolve()
    start_time = time.perf_counter()
    with TemporaryDirectory() as directory:
        result = TrainingRun(recipe, split).fit_and_finalize(Path(directory))
    return {
        "job": [data_directory.name, setting, seed],
        "seconds": time.perf_counter() - start_time,
        "metrics": result.metrics,
        "history": result.history,
        "trial": None if "epochs" in SETTINGS[setting] else run_short_trial(recipe, split),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=600)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--settings", nargs="+", default=list(SETTINGS))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    path = arguments.out / "results.jsonl"
    path.touch()
    finished_jobs = [json.loads(line)["job"] for line in path.read_text().splitlines()]
    jobs = [
        (arguments.data / name, setting, seed)
        for seed in (0, 1)
        for setting in arguments.settings
        for name in arguments.sets
        if [name, setting, seed] not in finished_jobs
    ]
    os.environ |= {"OMP_NUM_THREADS": "1", "TQDM_DISABLE": "1"}
    deadline = time.monotonic() + 60 * arguments.minutes
    with multiprocessing.get_context("spawn").Pool(arguments.workers) as pool, path.open("a") as file:
        results = pool.imap_unordered(run_job, jobs)
        for _ in jobs:
            try:
                result = results.next(max(0, deadline - time.monotonic()))
            except multiprocessing.TimeoutError:
                break
            print(json.dumps(result), file=file, flush=True)
            print(*result["job"], f"object F1 {result['metrics']['val_object_f1']:.3f}", f"{result['seconds']:.0f} s")


if __name__ == "__main__":
    main()
