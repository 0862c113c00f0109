"""Prediction for any size, exposure and magnification, and the detection of out-of-distribution images."""

import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from support import generate_disc_sample

import dgwseg
from dgwseg.inference.backends.base import Backend
from dgwseg.metrics.scores import score_image

SAMPLE = generate_disc_sample(60, (240, 240))
GRIT_COUNT = SAMPLE.labels.max()
OTHER_MATERIAL = dgwseg.simulate_samples(dgwseg.SynthSettings(count=1, types=["III"]))[0].pixels
OOD_IMAGES = {
    "unfamiliar": OTHER_MATERIAL,
    "clipped": cv2.convertScaleAbs(SAMPLE.pixels, alpha=3.6),
    "blurred": cv2.GaussianBlur(SAMPLE.pixels, (0, 0), 4),
    "grits too small": cv2.resize(SAMPLE.pixels, None, fx=0.27, fy=0.27, interpolation=cv2.INTER_AREA),
}


@pytest.fixture
def validated_model(model):
    """The model with enough validation grits on its card, so that only unsuitable images withhold a verdict."""
    return replace(model, card=replace(model.card, scores=model.card.scores | {"val_labelled_grits": 100}))


@pytest.mark.parametrize("shape", [(1, 1), (1, 300, 3), (37, 5, 4)])
def test_predict_returns_the_shape_of_any_image(model, shape):
    assert model.predict(np.zeros(shape, np.uint16)).shape == shape[:2]


@pytest.mark.parametrize("gain", [0.4, 1.3])
def test_predict_is_invariant_to_exposure_beside_a_white_scale_bar(model, gain):
    """Bond separates the discs from the bar, so that the count can be exact.

    The network may predict the bar as a grit. A disc that touches it then joins that instance, and is removed with it
    if their mean confidence is below the threshold.
    """
    height, width = SAMPLE.labels.shape
    bond_pixels = SAMPLE.pixels[SAMPLE.labels == 0]
    bond_rows = bond_pixels[: 12 * width].reshape(12, width, 3)
    specimen = cv2.convertScaleAbs(np.vstack([SAMPLE.pixels, bond_rows]), alpha=gain)
    white_bar = np.full((6, width, 3), 255, np.uint8)
    expected = model.predict(SAMPLE.pixels)
    actual = model.predict(np.vstack([specimen, white_bar]))[:height]
    assert len(np.unique(actual[actual > 0])) == expected.max() == GRIT_COUNT
    assert np.count_nonzero(actual) == pytest.approx(np.count_nonzero(expected), rel=0.03)


@pytest.mark.parametrize("zoom", [0.6, 2, 4])
def test_segment_estimates_the_scale_from_the_grits_despite_a_wrong_pixel_size(model, zoom):
    calibrated_model = replace(model, card=replace(model.card, pixel_sizes_um=[3.0, 3.0]))
    image = cv2.resize(SAMPLE.pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    segmentation = calibrated_model.segment(image, pixel_size_um=24)
    assert segmentation.labels.max() == pytest.approx(GRIT_COUNT, rel=0.05)
    assert abs(np.log2(segmentation.scale * zoom / model.card.scale)) < 0.75  # in octaves; scales end at 2
    assert replace(calibrated_model, scale=0.5).segment(image).scale == 0.5


def test_segment_without_training_statistics_uses_the_pixel_size_only_if_the_image_agrees(model):
    legacy_model = replace(
        model, card=replace(model.card, pixel_sizes_um=[3.0, 3.0], familiar={}, scale_each_image=False)
    )
    sample = generate_disc_sample(50)
    scale = legacy_model.segment(sample.pixels, pixel_size_um=0.5).scale
    assert scale == pytest.approx(legacy_model.card.scale, abs=1e-3)

    enlarged_image = sample.pixels.repeat(6, 0).repeat(6, 1)
    enlarged_labels = sample.labels.repeat(6, 0).repeat(6, 1)
    prediction = legacy_model.predict(enlarged_image, pixel_size_um=0.5)
    assert score_image(enlarged_labels, prediction).matching.counts.f1 == 1


@pytest.mark.parametrize("reason", OOD_IMAGES)
def test_measure_names_an_ood_image_and_gives_no_verdict(validated_model, reason):
    scale = 5 if reason == "grits too small" else None  # the model must detect the grits to know their size
    model = replace(validated_model, scale=scale)
    measurement = dgwseg.measure(None, 8.0, "section", images=OOD_IMAGES[reason], model=model, spec={"grade": "D126"})
    (wheel,) = measurement.summary["wheels"]
    assert reason in wheel["unsuitable_images"]["image 0"]
    assert (wheel["verdict"], wheel["mixing"], wheel["grade"]) == ("no verdict", "no verdict", None)


def test_measure_excludes_one_ood_image_among_many(validated_model):
    samples = [generate_disc_sample(seed, (240, 240)) for seed in range(61, 65)]
    images = [OTHER_MATERIAL, *(sample.pixels for sample in samples)]
    (wheel,) = dgwseg.measure(images=images, model=validated_model).summary["wheels"]
    assert list(wheel["unsuitable_images"]) == ["image 0"]
    assert wheel["grit_count"] == sum(sample.labels.max() for sample in samples)
    assert wheel["mixing"] == "evenly mixed"


@pytest.mark.parametrize(
    ("filename", "precision"), [("network.onnx", "auto"), ("weights.safetensors", "float32"), ("model.json", "auto")]
)
def test_load_model_names_a_truncated_file(trained_run, tmp_path, filename, precision):
    model_directory = shutil.copytree(trained_run / "model", tmp_path / "copy")
    path = model_directory / filename
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(dgwseg.InputError, match=f"{filename} is missing, truncated or corrupt"):
        dgwseg.load_model(model_directory, "cpu", precision)


class BrightnessBackend(Backend):
    """Confident on grey grits, and just above the threshold on white, as a network may be on a blank margin."""

    def predict_logits(self, images):
        logits = np.select([images[..., 1] > 240, images[..., 1] > 120], [0.2, 8], -8).astype(np.float32)
        return np.stack([logits, logits], axis=1), None


def test_predict_keeps_a_grit_that_touches_a_blank_margin(model):
    pixels = np.random.default_rng(0).integers(50, 70, (200, 200, 3), np.uint8)
    pixels[60:80, 140:160] = 170
    pixels[:, 160:] = 255
    thresholds = replace(model.card.thresholds, grit=0.5, core=0.5, confidence=0.8, min_area=20)
    card = replace(model.card, thresholds=thresholds, level_exposure=False, familiar={})
    labels = replace(model, card=card, backend=BrightnessBackend(), scale=1).predict(pixels)
    assert (labels[62:78, 142:156] == 1).all()
    assert (labels[:, 160:] == -1).all()
