"""dgwseg-audit with label files, and dgwseg-measure with its result."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from support import read_csv_rows, run_cli, run_suggested_command, write_disc_sample

import dgwseg
from dgwseg.annotations.export import write_labels
from dgwseg.config.data import DataSource
from dgwseg.data.reading import load_samples
from dgwseg.models.card import Thresholds

IMAGE_NAMES = ("a", "b", "c")


@pytest.fixture(scope="module")
def wheel_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    for seed, name in enumerate(IMAGE_NAMES):
        write_disc_sample(directory / "images", name, seed, directory / "masks", shape=(168, 192))
    return directory


@pytest.fixture(scope="module")
def poor_model(model):
    """A model that drops the smaller grits."""
    return replace(model, card=replace(model.card, thresholds=Thresholds(min_area=round(180 * model.card.scale**2))))


@pytest.fixture(scope="module")
def audit_directory(wheel_directory, poor_model):
    directory = wheel_directory / "audit"
    dgwseg.audit(
        wheel_directory / "images",
        directory,
        model=poor_model,
        masks=wheel_directory / "masks",
        reviewer="Q",
        pixel_size_um=8,
    )
    return directory


def get_frame_slices(row):
    left, top, width, height = (int(row[key]) for key in ("left", "top", "width", "height"))
    return np.s_[top : top + height, left : left + width]


def write_frame_labels(wheel_directory, rows, output_directory):
    """Write masks that hold only the grits which touch the frames `rows`."""
    for file_name in {row["image"] for row in rows}:
        labels = tifffile.imread(wheel_directory / "masks" / file_name)
        frames = [labels[get_frame_slices(row)].ravel() for row in rows if row["image"] == file_name]
        write_labels(output_directory / file_name, labels * np.isin(labels, np.concatenate(frames)))


def measure_wheel(wheel_directory, model, audit_directory, **options):
    options = {"images": wheel_directory / "images"} | options
    return dgwseg.measure(pixel_size_um=8, surface="section", model=model, audit=audit_directory, **options)


def test_commands_lead_from_frames_to_certificate(wheel_directory, trained_run, tmp_path):
    arguments = [f"input={wheel_directory / 'images'}", f"model={trained_run}", "out=audit", "pixel_size_um=8"]
    run_cli("audit", *arguments, "serve=false", "frame_count=12", "seed=3", cwd=tmp_path)
    rows = read_csv_rows(tmp_path / "audit" / "frames.csv")
    assert list(rows[0]) == ["image", "left", "top", "width", "height", "reviewed"]
    assert [row["reviewed"] for row in rows] == ["False"] * 12

    write_frame_labels(wheel_directory, rows, tmp_path / "labels")
    output = run_cli("audit", *arguments, "masks=labels", "reviewer=<b>Q, 7", cwd=tmp_path)
    assert read_csv_rows(tmp_path / "audit" / "frames.csv") == [row | {"reviewed": "True"} for row in rows]
    run_suggested_command(output, "Next: ", "out=results", cwd=tmp_path)
    (wheel,) = json.loads((tmp_path / "results" / "summary.json").read_bytes())["wheels"]
    assert (wheel["audit"]["frame_count"], wheel["audit"]["seed"]) == (12, 3)
    certificate = (tmp_path / "results" / "certificate.html").read_text(encoding="utf-8")
    assert "12 random frames, reviewed by &lt;b&gt;Q, 7" in certificate
    assert wheel["audit"]["id"] in certificate


def test_audit_corrects_poor_model(wheel_directory, poor_model, audit_directory):
    (expected,) = dgwseg.measure(wheel_directory / "masks", 8, "section").summary["wheels"]
    (uncorrected,) = measure_wheel(wheel_directory, poor_model, None).summary["wheels"]
    (corrected,) = measure_wheel(wheel_directory, poor_model, audit_directory).summary["wheels"]
    assert uncorrected["grits_per_mm2"] < 0.75 * expected["grits_per_mm2"]
    for key in ("grits_per_mm2", "concentration", "d50_um", "sieve_size_um"):
        assert corrected[key] == pytest.approx(expected[key], rel=0.15)
        assert corrected[f"{key}_ci"][0] < expected[key] < corrected[f"{key}_ci"][1]


def test_labels_outside_frames_are_not_used(wheel_directory, poor_model, audit_directory, tmp_path):
    write_frame_labels(wheel_directory, read_csv_rows(audit_directory / "frames.csv"), tmp_path / "labels")
    images = wheel_directory / "images"
    (wheel,) = dgwseg.audit(
        images, tmp_path / "audit", model=poor_model, masks=tmp_path / "labels", pixel_size_um=8
    ).wheels
    (expected,) = measure_wheel(wheel_directory, poor_model, audit_directory).wheels
    assert wheel.density == expected.density

    with pytest.raises(dgwseg.InputError, match="labels no grit beyond the first 16 frames"):
        dgwseg.audit(images, tmp_path / "audit", model=poor_model, masks=tmp_path / "labels", frame_count=20)
    result = dgwseg.audit(images, tmp_path / "audit", model=poor_model, masks=wheel_directory / "masks")
    assert [row["reviewed"] for row in result.frames] == [True] * 20


def test_audit_is_refused_for_other_model_region_or_wheels(
    wheel_directory, model, poor_model, audit_directory, tmp_path
):
    with pytest.raises(dgwseg.InputError, match="is of the model"):
        measure_wheel(wheel_directory, model, audit_directory)
    with pytest.raises(dgwseg.InputError, match="is of the model"):
        dgwseg.audit(wheel_directory / "images", audit_directory, model=model)
    with pytest.raises(dgwseg.InputError, match="not drawn with seed=1"):
        dgwseg.audit(wheel_directory / "images", audit_directory, model=poor_model, seed=1)
    with pytest.raises(dgwseg.InputError, match="measured area differs"):
        measure_wheel(wheel_directory, poor_model, audit_directory, region="0,0,100,100")
    (tmp_path / "table.csv").write_text("image,wheel\na,W1\nb,W1\nc,W2\n")
    with pytest.raises(dgwseg.InputError, match="grouped into other wheels"):
        measure_wheel(wheel_directory, poor_model, audit_directory, table=tmp_path / "table.csv")
    with pytest.raises(dgwseg.InputError, match="drawn or edited by hand"):
        measure_wheel(wheel_directory, None, audit_directory, masks=wheel_directory / "masks")


def test_audit_survives_move_but_not_changed_images_or_reviews(wheel_directory, poor_model, audit_directory, tmp_path):
    images = shutil.copytree(wheel_directory / "images", tmp_path / "renamed")
    moved_audit = shutil.copytree(audit_directory, tmp_path / "audit")
    assert measure_wheel(wheel_directory, poor_model, moved_audit, images=images).wheels[0].audit

    (images / "a.tif").unlink()
    write_disc_sample(images, "b", 10, shape=(168, 192))
    write_disc_sample(images, "d", 11, shape=(168, 192))
    with pytest.raises(dgwseg.InputError, match=r"(?s)Not in the audit: d.*not in the input: a.*pixels differ: b"):
        measure_wheel(wheel_directory, poor_model, moved_audit, images=images)

    review_path = moved_audit / "reviews" / "0003.json"
    review_path.write_text(review_path.read_text().replace('"Q"', '"Z"'))
    with pytest.raises(dgwseg.InputError, match=r"0003\.json is not as dgwseg-audit wrote it"):
        measure_wheel(wheel_directory, poor_model, moved_audit)
    review_path.unlink()
    with pytest.raises(dgwseg.InputError, match="has 2 reviewed frames"):
        measure_wheel(wheel_directory, poor_model, moved_audit)


def test_predictions_can_be_measured_with_audit_but_review_no_frame(
    wheel_directory, poor_model, audit_directory, tmp_path
):
    images = wheel_directory / "images"
    dgwseg.predict(poor_model, images, tmp_path / "predicted", extras=[], pixel_size_um=8)
    masks = tmp_path / "predicted" / "masks"
    (wheel,) = measure_wheel(wheel_directory, None, audit_directory, masks=masks).wheels
    assert wheel.density.value == pytest.approx(
        measure_wheel(wheel_directory, poor_model, audit_directory).wheels[0].density.value
    )
    with pytest.raises(dgwseg.InputError, match="predictions that nobody has edited"):
        dgwseg.audit(images, tmp_path / "audit", model=poor_model, masks=masks)


def test_reviewed_frames_are_training_labels_that_audit_no_other_model(
    wheel_directory, model, audit_directory, tmp_path
):
    images = wheel_directory / "images"
    rows = read_csv_rows(audit_directory / "frames.csv")
    samples = load_samples(DataSource(images, audit_directory / "labels"))
    assert [sample.name for sample in samples] == list(IMAGE_NAMES)
    for sample in samples:
        expected_mask = np.zeros(sample.labels.shape, bool)
        for row in rows:
            expected_mask[get_frame_slices(row)] |= row["image"] == f"{sample.name}.tif"
        true_labels = tifffile.imread(wheel_directory / "masks" / f"{sample.name}.tif")
        assert sample.coverage.is_sparse
        assert np.array_equal(sample.marks > 0, expected_mask)
        assert np.array_equal(sample.labels[expected_mask] > 0, true_labels[expected_mask] > 0)
        assert sample.labels.max() == np.count_nonzero(np.unique(true_labels[expected_mask]))
    with pytest.raises(dgwseg.InputError, match="checked regions, which do not cover the frame"):
        dgwseg.audit(images, tmp_path / "audit", model=model, masks=audit_directory / "labels")


def test_missing_label_file_reviews_no_frame(wheel_directory, poor_model, tmp_path):
    masks = shutil.copytree(wheel_directory / "masks", tmp_path / "masks")
    (masks / "b.tif").unlink()
    with pytest.raises(dgwseg.InputError, match="b has a frame, but no label file"):
        dgwseg.audit(wheel_directory / "images", tmp_path / "audit", model=poor_model, masks=masks)
    assert {row["reviewed"] for row in read_csv_rows(tmp_path / "audit" / "frames.csv")} == {"False"}
