"""Calibrate the score for unsuitable images, and compare it with the rules of format 2.

    suitability.py DATA MODELS CACHE

MODELS/NAME is a run that was trained on every second image of DATA/NAME/train. Each model segments the other images,
unchanged and degraded, and images of the other sets. A failure is an object F1, over grits of every size, under
FAILURE_RATIO of the model's own on the unchanged images. Each model is scored with coefficients that were fitted on
the other models.
"""

import argparse
import json
from pathlib import Path

import cv2
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

import dgwseg
from dgwseg.config.data import DataSource
from dgwseg.data.reading import load_samples
from dgwseg.imaging.transforms import resize, resize_labels
from dgwseg.inference.exposure import estimate_exposure_gain
from dgwseg.inference.image_statistics import compute_image_statistics
from dgwseg.inference.ood_detection import compute_failure_terms
from dgwseg.metrics.matching import match_instances
from dgwseg.migrations import ood_rules

SETS = ("pebbles", "sand", "carbides", "emps", "nuclei", "axons")
CROP_SIZE = 256
FAILURE_RATIO = 0.8


def load_crops(data, name, max_count):
    """Return crops of the images that the set's model was not trained on, each with its labels."""
    samples = load_samples(DataSource(data / name / "train/images", data / name / "train/masks"))[1::2]
    crops = []
    for sample in samples:
        for top in range(0, len(sample.labels) - CROP_SIZE // 2 - 63, CROP_SIZE):
            for left in range(0, sample.labels.shape[1] - CROP_SIZE // 2 - 63, CROP_SIZE):
                window = np.s_[top : top + CROP_SIZE, left : left + CROP_SIZE]
                crops.append((np.array(sample.pixels[window]), np.array(sample.labels[window])))
    crops = [(pixels, labels) for pixels, labels in crops if len(np.unique(labels)) > 5]
    return [crops[index] for index in np.random.default_rng(0).permutation(len(crops))[:max_count]]


def degrade(pixels, labels, kind, rng):
    match kind:
        case "blurred":
            return cv2.GaussianBlur(pixels, (0, 0), rng.uniform(1, 5)), labels
        case "clipped":
            return cv2.convertScaleAbs(pixels, alpha=rng.uniform(1.5, 5)), labels
        case "noisy":
            noise = rng.normal(0, rng.uniform(10, 60), labels.shape)[..., None]
            return (pixels + noise).clip(0, 255).astype(np.uint8), labels
        case "small":
            factor = rng.uniform(0.2, 0.6)
            shape = tuple(round(factor * length) for length in labels.shape)
            return resize(pixels, shape), resize_labels(labels, shape)
    return pixels, labels


def collect_rows(data, name, model):
    rng = np.random.default_rng(0)
    own_crops = load_crops(data, name, 40)
    cases = [("own", crop) for crop in own_crops]
    cases += [(kind, crop) for kind in ("blurred", "clipped", "noisy", "small") for crop in own_crops[:10]]
    cases += [("other", crop) for other in SETS if other != name for crop in load_crops(data, other, 5)]
    rows = []
    for kind, crop in cases:
        pixels, labels = degrade(*crop, kind, rng)
        segmentation = model.segment(pixels)
        statistics = compute_image_statistics(
            model.backend, model.card.thresholds, pixels, segmentation.scale, estimate_exposure_gain(pixels)
        )
        rows.append(
            {
                "model": name,
                "kind": kind,
                "f1": match_instances(labels, segmentation.labels, min_area=1).counts.f1,
                "rules": bool(ood_rules.find_ood_reasons(model.card, statistics, pixels)),
                "terms": compute_failure_terms(model.card, statistics, pixels),
            }
        )
    own_f1 = np.mean([row["f1"] for row in rows if row["kind"] == "own"])
    return [row | {"failed": bool(row["f1"] < FAILURE_RATIO * own_f1)} for row in rows]


def fit_logistic_regression(terms, failed):
    """Return the intercept and the coefficients, which are at least 0 and lightly regularized."""

    def compute_loss(weights):
        logits = weights[0] + terms @ weights[1:]
        return np.sum(np.logaddexp(0, logits) - failed * logits) + 0.01 * weights[1:] @ weights[1:]

    bounds = [(None, None)] + [(0, None)] * terms.shape[1]
    return minimize(compute_loss, np.zeros(len(bounds)), bounds=bounds).x


def print_report(rows):
    terms = np.array([list(row["terms"].values()) for row in rows])
    failed, models, kinds, rules = (
        np.array([row[key] for row in rows]) for key in ("failed", "model", "kind", "rules")
    )
    probabilities = np.empty(len(rows))
    for model in set(models):
        weights = fit_logistic_regression(terms[models != model], failed[models != model])
        probabilities[models == model] = expit(weights[0] + terms[models == model] @ weights[1:])
    for title, flags in {"rules": rules, **{f"score > {p}": probabilities > p for p in (0.15, 0.25, 0.5)}}.items():
        groups = {"failures": failed, "others": ~failed, "own images": kinds == "own"}
        print(title, *(f"{flags[group].sum()} of {group.sum()} {name};" for name, group in groups.items()))
    for lower in np.arange(0, 1, 0.2):
        is_in_bin = (probabilities >= lower) & (probabilities < lower + 0.2)
        print(f"score {lower:.1f} to {lower + 0.2:.1f}: {failed[is_in_bin].sum()} of {is_in_bin.sum()} failed")
    print(dict(zip(["intercept", *rows[0]["terms"]], fit_logistic_regression(terms, failed).round(2), strict=True)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for argument in ("data", "models", "cache"):
        parser.add_argument(argument, type=Path)
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    all_rows = []
    for set_name in (name for name in SETS if (arguments.models / name / "model").exists()):
        path = arguments.cache / f"{set_name}.json"
        if not path.exists():
            segmenter = dgwseg.load_model(arguments.models / set_name)
            path.write_text(json.dumps(collect_rows(arguments.data, set_name, segmenter)))
        all_rows += json.loads(path.read_text())
    print_report(all_rows)
