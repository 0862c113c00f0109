"""Outputs of releases 0.1.0 and 0.2.0 open and resume. make.py in tests/format_1 and format_2 made the archives."""

import json
import os
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import shapely
from support import generate_disc_sample, read_csv_rows, remove_first_feature, run_cli

import dgwseg
from dgwseg.config.data import DataConfig
from dgwseg.config.jobs import TrainConfig
from dgwseg.labeling_app.document import AnnotationDocument
from dgwseg.labeling_app.project import COMMAND, OUTPUTS, LabelingProject
from dgwseg.labeling_app.shapes import AnnotationShape, Patch
from dgwseg.storage.output_directory import OutputDirectory

TESTS_DIRECTORY = Path(__file__).parents[1]
ARCHIVES = {1: TESTS_DIRECTORY / "format_1/stored.zip", 2: TESTS_DIRECTORY / "format_2/stored.tar.xz"}
COMMANDS = runpy.run_path(str(TESTS_DIRECTORY / "format_1/commands.py"))

only_format_2 = pytest.mark.parametrize("version", [2])


@pytest.fixture(params=ARCHIVES)
def version(request):
    return request.param


@pytest.fixture
def stored_directory(version, tmp_path, monkeypatch):
    shutil.unpack_archive(ARCHIVES[version], tmp_path)
    if version == 1:  # it identifies an image by its modification time, which a zip file rounds
        for path in (tmp_path / "predicted/.done").iterdir():
            os.utime(tmp_path / f"images/W0/{path.stem}.tif", ns=(json.loads(path.read_text())["stamp"][0][1],) * 2)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_model_predicts_the_masks_of_its_release(stored_directory):
    model = dgwseg.load_model("run", "cpu")
    for name in ("0.tif", "1.tif"):
        labels = model.predict(dgwseg.read_image(f"images/W0/{name}").pixels)
        expected = dgwseg.read_labels(f"predicted/masks/{name}")
        assert labels.max() == expected.max() > 0
        assert np.mean(labels == expected) > 0.995  # int8 rounding differs between processors


def test_predictions_are_recognized_and_edits_are_kept(stored_directory, version):
    edited_path = stored_directory / "predicted/geojson/1.geojson"
    if version == 1:  # the archive of format 2 has this edit
        remove_first_feature(edited_path)
    edited_text = edited_path.read_text()
    model = dgwseg.load_model("run")
    for _ in range(2):  # before and after the migration
        assert [image.sample.name for image in dgwseg.check("images/W0", "predicted/geojson").images] == ["1"]
        assert dgwseg.predict(model, "images/W0", "predicted", ["geojson", "previews"]).skipped == 2
    assert dgwseg.predict(model, "images/W0", "predicted", ["geojson", "probabilities"]).segmented == 2
    assert [path.name for path in (stored_directory / "predicted").glob(".*") if path.is_dir()] == []
    result = dgwseg.measure("predicted/masks", 8.0, "section", spec={"concentration": 100})
    assert result.summary["wheels"][0]["verdict"] == "no verdict"
    assert all(row["drawn_by"] for row in result.images)
    with pytest.raises(dgwseg.InputError, match="own results"):
        dgwseg.check("predicted/previews")

    other_model = dgwseg.load_model("run", flips=True)
    with pytest.raises(dgwseg.InputError, match=r"1\.geojson was edited"):
        dgwseg.predict(other_model, "images/W0", "predicted")
    assert edited_path.read_text() == edited_text
    edited_path.unlink()
    assert dgwseg.predict(other_model, "images/W0", "predicted").segmented == 2


def test_edited_table_of_a_check_is_kept(stored_directory):
    table = stored_directory / "check/images.csv"
    table.write_text(edited_text := table.read_text().replace(",W0,", ",first wheel,"))
    os.utime("check/report.html", (0, 0))
    dgwseg.check("images", "masks", "check")
    assert "first wheel" in edited_text == table.read_text()


def test_run_resumes_with_its_own_split(stored_directory):
    split = (stored_directory / "unfinished/split.json").read_text()
    assert "Resuming after epoch 1" in run_cli("train", *COMMANDS["TRAIN"], "out=unfinished", cwd=stored_directory)
    assert (stored_directory / "unfinished/split.json").read_text() == split
    assert dgwseg.load_model("unfinished").card.scores["val_iou"] > 0.9
    assert "already finished" in run_cli("train", *COMMANDS["TRAIN"], "out=run", cwd=stored_directory)


def test_sweep_resumes(stored_directory):
    stored_rows = read_csv_rows(stored_directory / "sweep/trials.csv")
    run_cli("train", *COMMANDS["SWEEP"], "out=sweep", cwd=stored_directory)
    rows = read_csv_rows(stored_directory / "sweep/trials.csv")
    assert (len(rows), rows[:1]) == (3, stored_rows)
    assert json.loads((stored_directory / "sweep/split.json").read_text()) == json.loads(
        (stored_directory / "run/split.json").read_text()
    )
    assert dgwseg.load_model("sweep").card.scores["val_iou"] > 0.5


@only_format_2
def test_measurement_is_repeated_with_the_same_figures(stored_directory):
    # The archive was made in another directory, whose path identifies the measurement.
    job = json.loads((stored_directory / "measured/started.json").read_text())
    job["settings"]["what is measured"] = str((stored_directory / "masks/W0").resolve())
    (stored_directory / "measured/started.json").write_text(json.dumps(job))
    expected = read_csv_rows(stored_directory / "measured/wheels.csv")[0]
    dgwseg.measure("masks/W0", 8.0, "section", out="measured")
    (row,) = read_csv_rows(stored_directory / "measured/wheels.csv")
    for column in ("grit_count", "grits_per_mm2", "area_fraction", "d50_um", "concentration"):
        assert float(row[column]) == pytest.approx(float(expected[column]))
    assert (stored_directory / "measured/inputs.csv").exists()


@only_format_2
def test_labelling_project_opens_with_its_labels_scale_and_model(stored_directory):
    with OutputDirectory.open(Path("project"), COMMAND, {}, OUTPUTS):
        project = LabelingProject(TrainConfig(out="project", data=DataConfig(images="images/W0")))
        assert project.read_table_pixel_sizes(["0"]) == {"0": 8}
        project.set_pixel_sizes({"1": 4})
        assert project.read_table_pixel_sizes(["1"]) == {"1": 4}
        AnnotationDocument(project.get_label_path("0")).apply_patch(
            Patch(added=[AnnotationShape(shapely.box(69, 69, 72, 72))])
        )
    assert (
        dgwseg.read_labels(project.get_label_path("0"), (72, 72)).max()
        == generate_disc_sample(0, (72, 72)).labels.max() + 2
    )
    np.testing.assert_array_equal(
        dgwseg.read_labels(project.get_label_path("1"), (72, 72)), generate_disc_sample(1, (72, 72)).labels
    )
    assert dgwseg.load_model("project").card.id == dgwseg.load_model("run").card.id
