"""Classes through training on points, prediction, measuring and evaluation."""

import csv
import json
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import center_of_mass

import dgwseg
from dgwseg.annotations.class_map import build_class_map
from dgwseg.annotations.reading import read_annotation
from dgwseg.config.synth import SynthSettings
from dgwseg.data.metadata import ImageMetadata
from dgwseg.data.sample import Sample
from dgwseg.exceptions import InputError
from dgwseg.inference.class_evaluation import compare_classes
from dgwseg.pipelines.class_samples import include_non_grit_objects, segment_objects
from dgwseg.synth.wheels import simulate_samples

CLASS_NAMES = ("=bright", "dark (no grit)")


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Return a directory with images, a model, and a point on each object that the pretrained model finds."""
    directory = tmp_path_factory.mktemp("classes")
    (directory / "images").mkdir()
    segmenter = dgwseg.load_model()
    for index, sample in enumerate(simulate_samples(SynthSettings(count=2, size=256, classes=True, seed=3))):
        Image.fromarray(sample.pixels).save(directory / "images" / f"{index}.png")
        objects = segment_objects(segmenter, replace(sample, metadata=ImageMetadata(name="a")))
        centers = np.array(center_of_mass(objects > 0, objects, range(1, objects.max() + 1))).astype(int)
        brightnesses = [sample.pixels[objects == label].mean() for label in range(1, objects.max() + 1)]
        features = [
            {
                "type": "Feature",
                "geometry": {"type": "Point", "coordinates": [column, row]},
                "properties": {"classification": {"name": CLASS_NAMES[int(brightness < np.median(brightnesses))]}},
            }
            for (row, column), brightness in zip(centers.tolist(), brightnesses, strict=True)
        ]
        (directory / "images" / f"{index}.geojson").write_text(json.dumps(features))
    dgwseg.train(directory / "images", None, directory / "run", classify=True, report=True)
    return directory


def read_rows(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_points_keep_the_network_and_are_scored_by_class(directory, tmp_path):
    model = dgwseg.load_model(directory / "run")
    assert model.card.weights_id == dgwseg.load_model().card.weights_id
    assert model.card.id != dgwseg.load_model().card.id
    metrics = dgwseg.evaluate(model, directory / "images", out=tmp_path)
    assert metrics["classes"]["accuracy"] > 0.9
    assert metrics["trained_on"] == ["0", "1"]
    assert "Precision" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_predicted_files_and_measurements_agree_without_torch(directory, tmp_path):
    code = (
        "import dgwseg, sys;"
        "dgwseg.predict(dgwseg.load_model(sys.argv[1]), *sys.argv[2:], extras=['geojson', 'previews']);"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, directory / "run", directory / "images", tmp_path / "out"], check=True)
    rows = read_rows(tmp_path / "out" / "classes.csv")
    assert [(row["class_name"], row["is_grit"].lower()) for row in rows] == [("'=bright", "true"), ("dark", "false")]
    counts = [int(row["count"]) for row in rows]
    assert min(counts) > 0
    assert not rows[0]["fraction_low"], "points do not show a model's false grits"
    for masks in ("masks", "geojson"):
        measurement = dgwseg.measure(masks=tmp_path / "out" / masks, images=directory / "images", out=tmp_path / masks)
        assert Counter(grit["class_name"] for grit in measurement.grits) == {"=bright": counts[0]}
        summary = json.dumps(json.loads((tmp_path / masks / "summary.json").read_bytes()))
        assert json.dumps({"class_counts": {"=bright": counts[0], "dark": counts[1]}})[1:-1] in summary
    annotation = read_annotation(tmp_path / "out" / "masks" / "0.tif")
    assert annotation.class_map.non_grit_names == {"dark"}


def test_missing_classifier_file_is_an_error(directory, tmp_path):
    (directory / "run" / "model").copy(tmp_path / "model")
    (tmp_path / "model" / "classifier.safetensors").unlink()
    with pytest.raises(InputError, match="Copy the whole model directory"):
        dgwseg.load_model(tmp_path / "model")


def test_labels_without_classes_are_refused(tmp_path):
    samples = simulate_samples(SynthSettings(count=2, size=128))
    with pytest.raises(InputError, match="classify=true needs labels with two or more classes"):
        dgwseg.train(
            [sample.pixels for sample in samples], [sample.labels > 0 for sample in samples], tmp_path, classify=True
        )


def test_network_trains_on_non_grit_objects_and_is_scored_without_them():
    labels, class_map = build_class_map(np.array([[1, 0, 2, 0, 3]], np.int32), ["whole", "pull-out", "flat"])
    sample = Sample(metadata=ImageMetadata(name="a"), pixels=None, labels=labels, class_map=class_map)
    training_sample = include_non_grit_objects(sample)
    assert training_sample.labels.tolist() == [[1, 0, 3, 0, 2]]
    assert training_sample.exclude_non_grit_objects().labels.tolist() == [[1, 0, 0, 0, 2]]


def test_missed_and_merged_objects_count_as_wrong():
    _, class_map = build_class_map(np.array([[1, 0, 2, 0, 3, 0, 4]], np.int32), ["a", "a", "b", "b"])
    labels = np.zeros((1, 7), np.int32)
    sample = Sample(metadata=ImageMetadata(name="a"), pixels=None, labels=labels, class_map=class_map)
    prediction = build_class_map(np.array([[1, 1, 1, 0, 2, 0, 0]], np.int32), ["a", "a"])
    assert compare_classes(sample, *prediction).pair_counts == {
        ("a", "a"): 1,
        ("a", None): 1,
        ("b", "a"): 1,
        ("b", None): 1,
    }
