"""Accuracy of classes and wear flats, and the coverage of the class fractions' intervals.

python tests/benchmarks/classes.py DIR   DIR has train/ and test/, each with images/ and classified points/
python tests/benchmarks/classes.py       simulated wheels, through a trained network
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import dgwseg
from dgwseg.annotations.class_counts import count_classes
from dgwseg.classification.fractions import estimate_class_fractions
from dgwseg.config.synth import SynthSettings
from dgwseg.inference.class_evaluation import compare_classes, summarize_class_outcomes
from dgwseg.reporting.class_scores import describe_class_scores
from dgwseg.synth.wheels import simulate_samples

TRAINING_IMAGE_COUNT = 12
WHEEL_COUNT = 12
IMAGES_PER_WHEEL = 3
IMAGE_SIZE = 384
EPOCH_COUNT = 8


def train_timed(*arguments, **keywords):
    start = time.process_time()
    model = dgwseg.train(*arguments, classify=True, **keywords)
    print(f"Training: {time.process_time() - start:.0f} CPU seconds")
    print(*describe_class_scores(model.classifier.validation), sep="\n")
    return model


def score_points(data_directory, output_directory):
    model = train_timed(data_directory / "train/images", data_directory / "train/points", output_directory)
    metrics = dgwseg.evaluate(model, data_directory / "test/images", data_directory / "test/points")
    print("Test:", *describe_class_scores(metrics["classes"]))


def estimate_fractions(predictions, model=None):
    classes = estimate_class_fractions([count_classes(*prediction) for prediction in predictions], model)
    return classes.fractions | {"wear flats": classes.wear_flat_fraction}


def score_simulation(output_directory):
    dgwseg.simulate(output_directory / "data", SynthSettings(count=TRAINING_IMAGE_COUNT, size=IMAGE_SIZE, classes=True))
    data_paths = (output_directory / "data/images", output_directory / "data/masks")
    model = train_timed(*data_paths, output_directory / "run", dgwseg.Recipe(epochs=EPOCH_COUNT))
    outcomes = []
    errors = []
    is_covered = []
    grit_counts = np.zeros(2, int)
    for seed in range(1, WHEEL_COUNT + 1):
        samples = simulate_samples(SynthSettings(count=IMAGES_PER_WHEEL, size=IMAGE_SIZE, classes=True, seed=seed))
        segmentations = [model.segment(sample.pixels) for sample in samples]
        predictions = [(segmentation.labels, segmentation.class_map) for segmentation in segmentations]
        for sample, prediction in zip(samples, predictions, strict=True):
            outcomes.append(compare_classes(sample, *prediction))
            grit_counts += (prediction[0].max(), sample.labels.max())
        truth = estimate_fractions((sample.labels, sample.class_map) for sample in samples)
        estimates = estimate_fractions(predictions, model.model_record)
        errors.append([estimates[name].value - truth[name].value for name in truth])
        is_covered.append([estimates[name].low <= truth[name].value <= estimates[name].high for name in truth])
    print("Test:", *describe_class_scores(summarize_class_outcomes(outcomes, model.classifier.names)))
    print("Grits: {} predicted, {} true".format(*grit_counts))
    for name, error, coverage in zip(truth, np.mean(errors, axis=0), np.sum(is_covered, axis=0), strict=True):
        print(f"{name}: mean error {error:+.4f}, true value inside the interval for {coverage} of {WHEEL_COUNT} wheels")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        if sys.argv[1:]:
            score_points(Path(sys.argv[1]), Path(temporary_directory))
        else:
            score_simulation(Path(temporary_directory))
