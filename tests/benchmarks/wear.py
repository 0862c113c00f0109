"""The accuracy of dgwseg-wear, and the coverage of the confidence interval of a difference between wheels.

    python tests/benchmarks/wear.py OUT [--masks DIR ...] [--pairs N] [--large] [--seed 0]

--masks transforms true masks and removes grits from them. wear_events.py measures wear through a model.
--pairs compares simulated sections. --large times two masks of 100 MP.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from large_mask import generate_large_mask
from timing import build_command, measure_command

import dgwseg
from dgwseg.annotations.export import write_labels
from dgwseg.annotations.label_image import relabel_sequential
from dgwseg.config.labels import LabelRules
from dgwseg.synth.wheels import compute_wheel_ground_truth, simulate_scene

KEPT, LOST, NEW = range(3)
SPOT_COUNT = 24
ZOOMS = (1, 1, 1.5, 0.7)
REMOVED_FRACTION = 0.15


def transform_randomly(labels, rng, zoom=1):
    """Return `labels` rotated at random, and shifted by up to a third of the image. Uncovered pixels are ignored."""
    size = np.array(labels.shape[::-1])
    matrix = cv2.getRotationMatrix2D(size / 2, rng.uniform(0, 360), zoom)
    matrix[:, 2] += size * (zoom - 1) / 2 + zoom * size * rng.uniform(-1, 1, 2) / 3 / 2**0.5
    output_size = (size * zoom).astype(int).tolist()
    warped = cv2.warpAffine(labels.astype(np.float32), matrix, output_size, flags=cv2.INTER_NEAREST, borderValue=-1)
    return warped.astype(np.int32)


def write_pair(directory, name, labels, rng, zoom=1):
    """Write two stages with 15% lost and 10% new grits. Return the visible numbers of kept, lost and new grits."""
    fates = np.append(KEPT, rng.choice(3, labels.max(), p=[0.75, 0.15, 0.1]))
    later_labels = transform_randomly(labels, rng, zoom)
    earlier_areas = np.bincount(labels[labels > 0], minlength=len(fates))
    later_areas = np.bincount(later_labels[later_labels > 0], minlength=len(fates))
    is_visible = (later_areas >= 0.75 * zoom**2 * earlier_areas) & (earlier_areas * min(zoom, 1) ** 2 >= np.pi * 1.5**2)
    earlier_mask = relabel_sequential(labels * (fates != NEW)[labels])
    later_mask = relabel_sequential(later_labels * (fates != LOST)[later_labels.clip(0)])
    write_labels(directory / "before" / f"{name}.tif", earlier_mask, 1)
    write_labels(directory / "after" / f"{name}.tif", later_mask, 1 / zoom)
    # The earlier image covers all of the later one.
    is_visibly_new = (fates == NEW) & (later_areas >= np.pi * (1.5 * max(zoom, 1)) ** 2)
    return np.append(np.bincount(fates[is_visible], minlength=3)[[KEPT, LOST]], is_visibly_new.sum())


def benchmark_true_masks(mask_directory, output_directory, seed):
    rng = np.random.default_rng(seed)
    rules = LabelRules(mask_values="ids")
    masks = [dgwseg.read_labels(path, rules=rules) for path in sorted(mask_directory.glob("*.tif"))]
    masks = [mask for mask in masks if mask.max() >= 30]
    counts_by_spot = [
        write_pair(output_directory, spot, masks[spot % len(masks)], rng, ZOOMS[spot % len(ZOOMS)])
        for spot in range(SPOT_COUNT)
    ]
    (step,) = dgwseg.track_wear(output_directory)["steps"]
    expected = sum(
        counts
        for spot, counts in enumerate(counts_by_spot)
        if not any(f"/{spot} " in message for message in step["refused"])
    )
    actual = [step[fate] for fate in ("kept", "lost", "new")]
    print(
        f"{mask_directory}: kept, lost and new {actual}, truly {expected}. "
        f"Refused {len(step['refused'])} of {SPOT_COUNT}.",
        flush=True,
    )


def benchmark_differences(pair_count, seed):
    """Half of the pairs show different fields of two wheels, and half the same fields with 15% of the grits removed."""
    rng = np.random.default_rng(seed)
    reference_settings, other_settings = (
        dgwseg.SynthSettings(size=384, surface="section", concentration=concentration, pixel_size_um=6)
        for concentration in (100, 75)
    )
    reference_truth, other_truth = (
        np.array([truth["sections_per_mm2"], truth["concentration"]])
        for truth in map(compute_wheel_ground_truth, (reference_settings, other_settings))
    )
    hits_by_design = defaultdict(list)
    for pair_index in range(pair_count):
        image_count = 1 + pair_index // 2 % 5
        reference_masks = [simulate_scene(reference_settings, "II", rng)[0].labels for _ in range(image_count)]
        if pair_index % 2:
            design = "Same"
            other_masks = [
                relabel_sequential(mask * (rng.random(mask.max() + 1) > REMOVED_FRACTION)[mask])
                for mask in reference_masks
            ]
            true_differences = [*(-REMOVED_FRACTION * reference_truth), 0]
        else:
            design = "Other"
            other_masks = [simulate_scene(other_settings, "II", rng)[0].labels for _ in range(image_count)]
            true_differences = [*(other_truth - reference_truth), 0]
        wheels = ["a"] * image_count + ["b"] * image_count
        measurement = dgwseg.measure(
            reference_masks + other_masks, 6, "section", wheels=wheels, reference="a", mask_values="ids"
        )
        estimates = [measurement.differences["b"][key] for key in ("grits_per_mm2", "concentration", "d50_um")]
        hits_by_design[design].append(
            [estimate.low <= true <= estimate.high for estimate, true in zip(estimates, true_differences, strict=True)]
        )
    for design, hits in hits_by_design.items():
        print(f"{design} fields: coverage of density, concentration and D50", np.mean(hits, axis=0))


def benchmark_large_masks(output_directory, seed):
    expected = write_pair(output_directory / "masks", "spot", generate_large_mask(), np.random.default_rng(seed))
    seconds, gigabytes = measure_command(build_command("wear", "masks=masks", "out=result"), output_directory)
    summary = (output_directory / "result/summary.json").read_text()
    print(f"100 MP: {seconds:.0f} s, {gigabytes:.1f} GB. Truly {expected}:", summary[:160])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--masks", type=Path, nargs="+", default=[])
    parser.add_argument("--pairs", type=int, default=0)
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for index, mask_directory in enumerate(arguments.masks):
        benchmark_true_masks(mask_directory, arguments.out / f"masks-{index}", arguments.seed)
    benchmark_differences(arguments.pairs, arguments.seed)
    if arguments.large:
        benchmark_large_masks(arguments.out / "large", arguments.seed)


if __name__ == "__main__":
    main()
