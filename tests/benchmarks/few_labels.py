"""Train on 40 scattered outlines, or on their points, and score on test images.

python tests/benchmarks/few_labels.py TRAIN TEST OUT [--points] [--seed 0]
"""

import argparse
from pathlib import Path

import numpy as np
import shapely
from accuracy import score_predictions
from scripted_user import iter_true_grits, read_true_labels
from timing import build_command, measure_command

LABELED_GRIT_COUNT = 40


def write_sparse_labels(train_directory, label_directory, use_points, seed):
    """Write a GeoJSON file for each training image, with the outlines or points of a random sample of all grits."""
    image_names = [path.stem for path in sorted((train_directory / "images").glob("*.tif"))]
    grits = [
        (name, *grit[:2]) for name in image_names for grit in iter_true_grits(read_true_labels(train_directory, name))
    ]
    shapes_by_image = {name: [] for name in image_names}
    for index in np.random.default_rng(seed).permutation(len(grits))[:LABELED_GRIT_COUNT]:
        name, outline, center = grits[index]
        shapes_by_image[name].append(shapely.Point(center) if use_points else outline)
    label_directory.mkdir(parents=True)
    for name, shapes in shapes_by_image.items():
        (label_directory / f"{name}.geojson").write_text(f"[{','.join(map(shapely.to_geojson, shapes))}]")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("train", "test", "out"):
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    parser.add_argument("--points", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    write_sparse_labels(arguments.train, arguments.out / "labels", arguments.points, arguments.seed)
    overrides = [f"data.images={arguments.train / 'images'}", "data.masks=labels", "tracking.enabled=false"]
    measure_command(build_command("train", *overrides, f"seed={arguments.seed}", "out=run"), arguments.out)
    predict_command = build_command("predict", "model=run", f"input={arguments.test / 'images'}", "out=test")
    measure_command(predict_command, arguments.out)
    scores = score_predictions(arguments.out / "test/masks", arguments.test / "masks")
    print(arguments.train, {name: round(value, 3) for name, value in scores.items()})


if __name__ == "__main__":
    main()
