"""The accuracy, CPU time and memory of measuring height maps. Linux and macOS only.

python tests/benchmarks/heights.py [protrusion] [segmentation] [large]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import build_command

from dgwseg.annotations.export import write_labels
from dgwseg.config.synth import SynthSettings
from dgwseg.metrics.scores import compute_pooled_scores, score_image
from dgwseg.synth.wheels import iter_simulations
from dgwseg.topography.form import fit_form, remove_form
from dgwseg.topography.height_map import write_height_map
from dgwseg.topography.image_topography import measure_topography
from dgwseg.topography.segmentation import segment_relief

sys.path.insert(0, str(Path(__file__).parents[1]))
from references.known_heights import PROFILES, build_known_surface
from support import read_csv_rows

SEED = 7
CONDITIONS = {
    "Grits of 30 px": {},
    "Grits of 80 px": {"diameter_px": 80, "pixel_size_um": 1.0, "shape": (1010, 1010)},
    "Grits of 20 px": {"diameter_px": 20},
    "Grits of 12 px": {"diameter_px": 12, "shape": (200, 240)},
    "Spikes of 3×3 px": {"spike_width_px": 3},
    "10% spikes, 20% missing": {"spike_fraction": 0.1, "missing_fraction": 0.2},
    "Noise of 1 µm": {"noise_um": 1.0},
    "Waviness of ±5 µm": {"waviness_um": 5.0},
    "Radius of 0.65 mm": {"radius_um": 650.0},
}
WHEELS = {
    "Metal bond, worn": {"types": "II", "classes": True},
    "Electroplated": {"types": "III"},
    "Electroplated, crushed grits, worn": {"types": "III", "classes": True, "shape": "irregular"},
}


def report_protrusion_errors():
    print("Median absolute error in µm", *PROFILES, "Largest error", sep=" | ")
    for name, conditions in CONDITIONS.items():
        errors = []
        for profile in PROFILES:
            surface = build_known_surface(profile, seed=SEED, **conditions)
            protrusions_um = measure_topography(surface.height_map, surface.labels).protrusion_um[1:]
            errors.append(np.abs(protrusions_um - surface.protrusions_um))
        print(name, *(f"{median:.2f}" for median in np.median(errors, axis=1)), f"{np.max(errors):.1f}", sep=" | ")


def report_segmentation_scores():
    print("Simulated wheel | Grits | Median protrusion error in µm | Object F1 | Count bias | Diameter bias")
    for name, overrides in WHEELS.items():
        image_scores = []
        errors = []
        for simulation in iter_simulations(SynthSettings(count=4, size=384, seed=SEED, heights=True, **overrides)):
            height_map = simulation.height_map
            labels = simulation.sample.labels
            protrusions_um = measure_topography(height_map, labels).protrusion_um[1:]
            errors.extend(np.abs(protrusions_um - simulation.ground_truth["protrusions_um"]))
            form = fit_form(height_map.values_um)
            segmented = segment_relief(remove_form(height_map, form), form.roughness_um, labels.shape)
            image_scores.append(score_image(labels, segmented))
        scores = compute_pooled_scores(image_scores)
        print(
            f"{name} | {len(errors)} | {np.nanmedian(errors):.2f} | {scores['object_f1']:.2f} | "
            f"{scores['count_bias']:+.1%} | {scores['size_bias']:+.1%}"
        )


def write_large_map(directory):
    surface = build_known_surface(shape=(5000, 5000), diameter_px=30, radius_um=50_000, seed=SEED)
    write_height_map(directory / "map.tif", surface.height_map)
    write_labels(directory / "mask.tif", surface.labels, 2.0)
    np.save(directory / "protrusions.npy", surface.protrusions_um)


def report_large_map_cost():
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        # A child process reports at least the peak memory of its parent, so the parent holds no large array.
        subprocess.run([sys.executable, __file__, "write", name], check=True)
        expected_um = np.load(directory / "protrusions.npy")
        for arguments in (["masks=mask.tif", "heights=map.tif", "out=masked"], ["heights=map.tif", "out=alone"]):
            process = subprocess.Popen(build_command("measure", *arguments), cwd=name, stdout=subprocess.DEVNULL)
            _, wait_status, usage = os.wait4(process.pid, 0)
            assert wait_status == 0, arguments
            rows = read_csv_rows(directory / arguments[-1].removeprefix("out=") / "grits.csv")
            mean_um = np.mean([float(row["protrusion_um"]) for row in rows])
            peak_gb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
            print(
                f"{' '.join(arguments)}: {usage.ru_utime + usage.ru_stime:.1f} s of CPU, {peak_gb:.2f} GB, "
                f"{len(rows)} of {len(expected_um)} grits, mean protrusion {mean_um:.2f} of {expected_um.mean():.2f} µm"
            )


if __name__ == "__main__":
    if sys.argv[1:2] == ["write"]:
        write_large_map(Path(sys.argv[2]))
    else:
        parts = {
            "protrusion": report_protrusion_errors,
            "segmentation": report_segmentation_scores,
            "large": report_large_map_cost,
        }
        for part in sys.argv[1:] or parts:
            parts[part]()
