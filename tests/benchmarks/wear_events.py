"""The false and the detected events of dgwseg-wear, through a model.

    python tests/benchmarks/wear_events.py OUT [--images DIR ...] [--simulated] [--heights] [--model RUN] [--seed 0]

--images compares real images with second views of themselves, in which every event is false.
--simulated tracks simulated wear, and a control without wear. Predictions are cached in OUT.
--heights measures the loss of height in simulated height maps.
"""

import argparse
import csv
import json
import pickle
import shutil
import sys
from collections import Counter
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from references.repeated_views import change_illumination, remap_image, sample_view_map

import dgwseg
from dgwseg.config.synth import WearSimulationConfig
from dgwseg.data.sample import compute_array_hash
from dgwseg.imaging.micrograph import read_image
from dgwseg.imaging.tiff import write_image
from dgwseg.metrology.region_properties import measure_regions

EVENTS = ("lost", "new", "broken", "more_exposed")
ZOOMS = (0.6, 1.8, 0.8, 1.3, 1.0)
MAX_IMAGE_SIZE = 512
MAX_IMAGE_COUNT = 12
SIMULATED_SETS = {"I": (12, 512), "II": (8, 384), "III": (5, 320)}
"""By wheel type, the number of spots and their size."""


@dataclass(frozen=True)
class CachedSegmenter(dgwseg.Segmenter):
    cache_directory: Path = Path()
    labels_by_hash: dict = field(default_factory=dict)
    """The most recent labels of each image."""

    def segment(self, image, pixel_size_um=None, excluded_regions=None, sizes=None, fixed_scale=None):
        image_hash = compute_array_hash(image)
        path = self.cache_directory / f"{self.card.id}-{image_hash}-{fixed_scale or 0:.2f}.pickle"
        if not path.exists():
            segmentation = super().segment(image, pixel_size_um, excluded_regions, sizes, fixed_scale)
            path.write_bytes(pickle.dumps(replace(segmentation, maps=None)))
        segmentation = pickle.loads(path.read_bytes())
        self.labels_by_hash[image_hash] = segmentation.labels
        return segmentation


def count_events(step):
    return Counter({event: step[event] for event in EVENTS}, grits=step["kept"] + step["lost"], unsure=step["unsure"])


def print_false_events(title, counts):
    false_count = sum(counts[event] for event in EVENTS)
    print(f"{title}: {false_count / max(counts['grits'], 1):.2%} false events, {dict(+counts)}", flush=True)


def benchmark_repeated_views(model, image_directory, output_directory, seed):
    """Every second pair has no pixel sizes."""
    rng = np.random.default_rng(seed)
    paths = sorted(image_directory.iterdir())
    counts = Counter()
    for index in range(max(len(ZOOMS), min(len(paths), MAX_IMAGE_COUNT))):
        path = paths[index * max(1, len(paths) // MAX_IMAGE_COUNT) % len(paths)]
        image = np.ascontiguousarray(read_image(path).pixels[:MAX_IMAGE_SIZE, :MAX_IMAGE_SIZE])
        zoom = ZOOMS[index % len(ZOOMS)]
        view = change_illumination(remap_image(image, sample_view_map(image.shape, zoom, rng)), rng)
        write_image(output_directory / "before/spot.tif", image, None if index % 2 else 1)
        write_image(output_directory / "after/spot.tif", view, None if index % 2 else 1 / zoom)
        counts["pairs"] += 1
        try:
            summary = dgwseg.track_wear(images=output_directory, model=model, specimen="whole")
        except dgwseg.InputError:
            counts["refused"] += 1
        else:
            counts += count_events(summary["steps"][0])
    print_false_events(image_directory, counts)
    return counts


def read_events(tracks_path):
    """Return the event of each grit of the first stage, by its image and label."""
    with tracks_path.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    events = {row["track"]: row["change"] or row["fate"] for row in rows if row["stage"] == "stage_1"}
    return {(row["image"], int(row["grit"])): events.get(row["track"]) for row in rows if row["stage"] == "stage_0"}


def compare_events(model, directory):
    """Count the truly lost and broken grits that both views show, by the event of the outline that covers them."""
    expected_events = read_events(directory / "expected/tracks.csv")
    actual_events = read_events(directory / "actual/tracks.csv")
    images = json.loads((directory / "data/truth.json").read_bytes())["images"]
    counts = Counter()
    for earlier, later in zip(images[::2], images[1::2], strict=True):
        name = earlier["image"]
        true_labels = dgwseg.read_labels(directory / f"data/masks/{name}.tif")
        labels = model.labels_by_hash[compute_array_hash(read_image(directory / f"data/images/{name}.tif").pixels)]
        grits = measure_regions(true_labels)
        for label in grits.label[~grits.touches_border].tolist():
            event = expected_events[name, label]
            if event in ("lost", "broken") and earlier["grits"][label - 1] in later[event]:
                predicted_label = int(np.bincount(labels[true_labels == label].clip(0)).argmax())
                counts[event, actual_events.get((name, predicted_label), "not outlined")] += 1
    return counts


def benchmark_simulated_wear(model, output_directory, seed):
    total_counts = Counter()
    control_counts = Counter()
    for wheel_type, (spot_count, size) in SIMULATED_SETS.items():
        for name, wear in {"worn": (0.15, 0.05, 0.15), "control": (0, 0, 0)}.items():
            directory = output_directory / f"{name}-{wheel_type}-{seed}"
            if not directory.exists():
                count = spot_count if name == "worn" else spot_count // 2
                settings = dgwseg.SynthSettings(count=count, size=size, seed=500 + seed, types=[wheel_type])
                dgwseg.simulate(directory / "data", settings, WearSimulationConfig(2, *wear))
                dgwseg.track_wear(
                    directory / "data/masks", images=directory / "data/images", out=directory / "expected"
                )
            shutil.rmtree(directory / "actual", ignore_errors=True)
            (step,) = dgwseg.track_wear(images=directory / "data/images", model=model, out=directory / "actual")[
                "steps"
            ]
            if name == "control":
                control_counts += count_events(step)
                continue
            (expected,) = json.loads((directory / "expected/summary.json").read_bytes())["steps"]
            shares = [f"{key} {step[f'{key}_share']} ({expected[f'{key}_share']})" for key in EVENTS]
            counts = compare_events(model, directory)
            total_counts += counts
            print(f"Type {wheel_type}: {', '.join(shares)}; {len(step['refused'])} refused; {dict(counts)}", flush=True)
    for event in ("lost", "broken"):
        total = sum(count for (expected_event, _), count in total_counts.items() if expected_event == event)
        outlined_count = total - total_counts[event, "not outlined"]
        print(f"{event}: found {total_counts[event, event]} of {total}, of which the model outlined {outlined_count}")
    print_false_events("Control", control_counts)


def benchmark_height_losses(output_directory, seed):
    """Compare each grit's loss of height with the truth, given the true masks."""
    for pixel_size_um in (4, 2):
        directory = output_directory / f"heights-{pixel_size_um}-{seed}"
        settings = dgwseg.SynthSettings(
            count=3, size=512, seed=500 + seed, types="I", pixel_size_um=pixel_size_um, classes=True, heights=True
        )
        images = dgwseg.simulate(directory / "data", settings, WearSimulationConfig(2, 0.15, 0.05, 0.1))["images"]
        losses_by_image = {image["image"]: image["height_losses_um"] for image in images}
        inputs = {name: directory / "data" / name for name in ("masks", "images", "heights")}
        dgwseg.track_wear(**inputs, out=directory / "actual")
        with (directory / "actual/tracks.csv").open(encoding="utf-8") as file:
            rows = [row for row in csv.DictReader(file) if row["height_loss_um"]]
        actual = np.array([row["height_loss_um"] for row in rows], float)
        expected = np.array([losses_by_image[row["image"]][int(row["grit"]) - 1] for row in rows], float)
        errors = np.abs(actual - expected)
        print(
            f"{pixel_size_um} µm per pixel, {len(rows)} grits: mean loss {actual.mean():.2f} ({expected.mean():.2f}), "
            f"median error {np.median(errors[expected > 0]):.2f} µm if worn, "
            f"and {np.median(errors[expected == 0]):.2f} if not"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--images", type=Path, nargs="+", default=[])
    parser.add_argument("--simulated", action="store_true")
    parser.add_argument("--heights", action="store_true")
    parser.add_argument("--model", default="pretrained")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    model = dgwseg.load_model(arguments.model)
    cache_directory = arguments.out / "predictions"
    cache_directory.mkdir(parents=True, exist_ok=True)
    model_fields = {item.name: getattr(model, item.name) for item in fields(model) if item.init}
    model = CachedSegmenter(**model_fields, cache_directory=cache_directory)
    counts = [
        benchmark_repeated_views(model, directory, arguments.out / "views", arguments.seed)
        for directory in arguments.images
    ]
    if counts:
        print_false_events("All images", sum(counts, Counter()))
    if arguments.simulated:
        benchmark_simulated_wear(model, arguments.out, arguments.seed)
    if arguments.heights:
        benchmark_height_losses(arguments.out, arguments.seed)


if __name__ == "__main__":
    main()
