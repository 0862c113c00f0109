"""The coverage and width of an audit's intervals, over many seeded audits that are reviewed from the true masks.

    audit.py DATA CACHE [--model RUN] [--subset test] [--sets NAME ...] [--audits 200] [--stopping] [--lot]
             [--degrade MODE]

DATA has NAME/SUBSET/images and NAME/SUBSET/masks for each set, and each set is taken as one wheel, or with --lot each
image. CACHE keeps the predictions of one model.

"Covers" is for the audit's margin alone, against the value that the true masks give for the
same images. "Reported" is for the interval in the results, which also has the images' sampling error.
"""

import argparse
from pathlib import Path

import numpy as np
from references.audit_trials import FIGURES, AuditTrials
from skimage.draw import disk

import dgwseg
from dgwseg.auditing.session import DEFAULT_FRAMES_PER_WHEEL
from dgwseg.config.data import DataSource
from dgwseg.data.reading import load_samples

PLANNED_COUNT = 16
LOOKS = (8, 12, 14, 15, 16, 18, 20, 24, 32)
"""The numbers of frames at which a reviewer who may stop looks at the interval."""


def load_labels(directory, cache_directory, model_name):
    """Return the true and the predicted label images. The model runs only if the cache is empty."""
    if not cache_directory.exists():
        model = dgwseg.load_model(model_name)
        cache_directory.mkdir(parents=True)
        for sample in load_samples(DataSource(directory / "images", directory / "masks")):
            labels = model.segment(sample.pixels).labels
            np.savez_compressed(cache_directory / f"{sample.name}.npz", truth=sample.labels, predicted=labels)
    archives = [np.load(path) for path in sorted(cache_directory.glob("*.npz"))]
    return [archive["truth"] for archive in archives], [archive["predicted"] for archive in archives]


def degrade_prediction(labels, mode, rng):
    """Return no grits for `empty`, those of the rotated image for `unrelated`, or 4 times as many for `specks`."""
    if mode == "empty":
        return np.minimum(labels, 0)
    if mode == "unrelated":
        return np.ascontiguousarray(labels[::-1, ::-1])
    degraded = labels.copy()
    for label in range(labels.max() + 1, 4 * labels.max() + 1):
        degraded[disk(rng.integers(labels.shape), 2.5, shape=labels.shape)] = label
    return degraded


def report_fixed_count(trials, audit_count):
    scores = np.array([trials.score_audit(trials.draw_frames(seed)[:PLANNED_COUNT]) for seed in range(audit_count)])
    for figure, (errors, margins, total_margins, is_covered), truth, observed in zip(
        FIGURES, scores.transpose(1, 2, 0), trials.true_figures["wheel"], trials.model_figures["wheel"], strict=True
    ):
        print(
            f"  {figure:14} model {observed.value / truth.value - 1:+6.1%}  bias {errors.mean():+5.1%}  "
            f"margin ±{np.median(margins):5.1%}  covers {np.mean(abs(errors) <= margins):5.1%}  "
            f"reported ±{np.median(total_margins):5.1%} (true masks ±{truth.half_width / truth.value:5.1%}) "
            f"covers {is_covered.mean():5.1%}"
        )


def report_stopping(trials, audit_count):
    """Print the coverage for a reviewer who stops at a narrow interval, and for one who stops at any that misses."""
    orders = [trials.draw_frames(seed)[:-1] for seed in range(audit_count)]  # all frames would leave no margin
    scores = np.array([[trials.score_audit(frames[:count]) for count in LOOKS] for frames in orders])
    for figure, (errors, margins, _, is_reported_covered) in zip(FIGURES, scores.transpose(2, 3, 0, 1), strict=True):
        is_covered = abs(errors) <= margins + 1e-9
        is_narrow = margins <= np.median(margins[:, LOOKS.index(PLANNED_COUNT)])
        is_narrow[:, -1] = True
        stops = (np.arange(audit_count), is_narrow.argmax(axis=1))
        print(
            f"  {figure:14} stop when narrow: covers {is_covered[stops].mean():5.1%}, "
            f"reported {is_reported_covered[stops].mean():5.1%}  at every look: covers "
            f"{is_covered.all(axis=1).mean():5.1%}, reported {is_reported_covered.all(axis=1).mean():5.1%}"
        )


def report_lot(trials, audit_count):
    """Print the coverage over all wheels, and that of the wheel which is covered least often."""
    wheels = list(trials.measurements)
    frame_count = max(PLANNED_COUNT, DEFAULT_FRAMES_PER_WHEEL * len(wheels))
    orders = [trials.draw_frames(seed)[:frame_count] for seed in range(audit_count)]
    scores = np.array([[trials.score_audit(frames, frame_count, wheel) for wheel in wheels] for frames in orders])
    for figure, (errors, margins, _, is_reported_covered) in zip(FIGURES, scores.transpose(2, 3, 0, 1), strict=True):
        is_covered = abs(errors) <= margins + 1e-9
        print(
            f"  {figure:14} margin ±{np.median(margins):5.1%}  covers {is_covered.mean():5.1%}, worst wheel "
            f"{is_covered.mean(axis=0).min():5.1%}  reported {is_reported_covered.mean():5.1%}, worst wheel "
            f"{is_reported_covered.mean(axis=0).min():5.1%}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--model", default="pretrained")
    parser.add_argument("--subset", default="test")
    parser.add_argument("--sets", nargs="+", default=["pebbles", "sand", "carbides", "axons", "nuclei", "emps"])
    parser.add_argument("--audits", type=int, default=200)
    parser.add_argument("--stopping", action="store_true")
    parser.add_argument("--lot", action="store_true")
    parser.add_argument("--degrade", choices=["empty", "unrelated", "specks"])
    arguments = parser.parse_args()
    for name in arguments.sets:
        path = Path(name, arguments.subset)
        truths, predictions = load_labels(arguments.data / path, arguments.cache / path, arguments.model)
        if arguments.degrade:
            rng = np.random.default_rng(0)
            predictions = [degrade_prediction(labels, arguments.degrade, rng) for labels in predictions]
        set_trials = AuditTrials(truths, predictions, list(map(str, range(len(truths)))) if arguments.lot else None)
        print(f"{name}: {len(truths)} images, {set_trials.frame_counts.total()} frames", flush=True)
        if arguments.lot:
            report_lot(set_trials, arguments.audits)
            continue
        report_fixed_count(set_trials, arguments.audits)
        if arguments.stopping:
            report_stopping(set_trials, arguments.audits)
