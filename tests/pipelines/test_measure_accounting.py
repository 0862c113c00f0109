"""Every wheel and warning reaches the results, and an output directory holds one job."""

import json
import shutil
from dataclasses import replace

import pytest
from support import generate_disc_sample, read_csv_rows

import dgwseg
from dgwseg.annotations.export import write_labels
from dgwseg.cli.measure import run_command
from dgwseg.config.jobs import MeasureConfig
from dgwseg.config.measurement import Spec
from dgwseg.data.sample import compute_array_hash
from dgwseg.imaging.tiff import write_image
from dgwseg.reporting import certificate
from dgwseg.reporting.measurement_terminal import format_terminal_summary
from dgwseg.storage.output_directory import OutputDirectory

SECTION = {"pixel_size_um": 3.4, "surface": "section", "spec": {"concentration": 75, "tolerance_percent": 30}}


@pytest.fixture
def lot(tmp_path):
    """Wheels W1 and W2, with three images and masks each."""
    for seed in range(6):
        sample = generate_disc_sample(seed, (168, 168))
        write_image(tmp_path / f"images/W{1 + seed // 3}/{seed}.tif", sample.pixels, 3.4)
        write_labels(tmp_path / f"masks/W{1 + seed // 3}/{seed}.tif", sample.labels)
    return tmp_path


def write_table(lot, extra_rows):
    image_rows = "".join(f"{seed}.tif,W{1 + seed // 3},,\n" for seed in range(6))
    (lot / "table.csv").write_text(f"image,wheel,surface,concentration\n{extra_rows}\n{image_rows}")
    return lot / "table.csv"


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("[!.]*")}


@pytest.mark.parametrize(
    ("row", "verdicts"),
    [
        (",W2,,150", {"W1": "consistent", "W2": "not consistent"}),
        (",W2,unknown,", {"W1": "consistent", "W2": "no verdict"}),
        (",W2,,unknown", {"W1": "consistent", "W2": None}),
        (",W3,,150", {"W1": "consistent", "W2": "consistent", "W3": "no verdict"}),
    ],
)
def test_table_row_without_image_applies_to_its_wheel(lot, row, verdicts):
    result = dgwseg.measure(lot / "masks", table=write_table(lot, row), **SECTION)
    assert {row["wheel"]: row["verdict"] for row in result.wheel_rows} == verdicts


def test_wheel_without_masks_is_listed_in_every_output(lot, capsys):
    shutil.rmtree(lot / "masks/W2")
    (lot / "masks/W1/0.tif").unlink()
    output_directory = lot / "out"
    config = MeasureConfig(
        masks=str(lot / "masks"), input=str(lot / "images"), surface="section", out=str(output_directory)
    )
    with pytest.raises(SystemExit) as exit_info:
        run_command(replace(config, spec=Spec(**SECTION["spec"]), fail_on="unconfirmed"))
    assert exit_info.value.code == 3

    assert "W2: NO VERDICT" in capsys.readouterr().out
    first, second = read_csv_rows(output_directory / "wheels.csv")
    assert (first["verdict"], first["concentration_warning"]) == ("consistent", "images left out")
    assert (second["verdict"], second["image_count"], second["grit_count"]) == ("no verdict", "0", "")
    first, second = json.loads((output_directory / "summary.json").read_bytes())["wheels"]
    assert first.keys() == second.keys()
    for name in ("report.html", "certificate.html"):
        page = (output_directory / name).read_text(encoding="utf-8")
        assert "no complete labels for W1/0." in page and "not measured: there are no complete labels for W2/3" in page
    assert [row["role"] for row in read_csv_rows(output_directory / "inputs.csv")].count("unused") == 4


def test_warning_marks_only_affected_columns(lot):
    result = dgwseg.measure(lot / "masks/W1", 5, "section", images=lot / "images/W1")
    (row,) = result.wheel_rows
    assert row["d50_um_warning"] == row["grits_per_mm2_warning"] == "pixel size overridden"
    assert row["concentration_warning"] is None


def test_terminal_summary_keeps_warnings_of_large_lot():
    masks = [generate_disc_sample(seed).labels for seed in range(7)]
    result = dgwseg.measure(masks, [3.4] * 6 + [3400], wheels=list("abcdefg"))
    flagged = [line[0] for line in format_terminal_summary(result) if "implausible" in line]
    assert flagged == ["g"]


@pytest.mark.parametrize(
    "overrides",
    [
        {"spec": {"grade": "D64"}},
        {"certificate": {"order": "7"}},
        {"certificate": {"batch": "7"}},
        {"table": ",W2,,150"},
    ],
)
def test_output_directory_refuses_another_order(lot, overrides):
    dgwseg.measure(lot / "masks", **SECTION).write(lot / "out")
    expected = read_files(lot / "out")
    if "table" in overrides:
        overrides = {"table": write_table(lot, overrides["table"])}
    with pytest.raises(dgwseg.InputError, match="the order"):
        dgwseg.measure(lot / "masks", out=lot / "out", **SECTION | overrides)
    with pytest.raises(dgwseg.InputError, match="the order"):
        dgwseg.measure(lot / "masks", **SECTION | overrides).write(lot / "out")
    assert read_files(lot / "out") == expected


def test_results_are_replaced_atomically(lot, monkeypatch):
    def fail_to_write(*_):
        raise OSError("disk full")

    mask = lot / "masks/W1/0.tif"
    output_directory = lot / "out"
    dgwseg.measure(mask, 3.4, out=output_directory)
    expected = read_files(output_directory)
    monkeypatch.setattr(certificate, "write_certificate", fail_to_write)
    with pytest.raises(OSError, match="disk full"):
        dgwseg.measure(mask, 5, out=output_directory)
    assert read_files(output_directory) == expected

    dgwseg.measure(mask, 5).write(output_directory)
    assert read_csv_rows(output_directory / "images.csv")[0]["pixel_size_um"] == "5"
    assert not list(output_directory.glob("*.html"))


@pytest.fixture
def project_model(model, tmp_path):
    """The model of a project whose image `a` has a pixel size, and its right half outlined as an ignored region."""
    pixels = generate_disc_sample(0, (96, 192)).pixels
    write_image(tmp_path / "images/a.tif", pixels)
    project = tmp_path / "project"
    ring = [[96, 0], [192, 0], [192, 96], [96, 96], [96, 0]]
    feature = {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [ring]},
        "properties": {"classification": {"name": "Ignore*"}},
    }
    with OutputDirectory.open(project, "dgwseg-label", {}, ["labels", "images.csv", "model"]):
        (project / "labels").mkdir()
        (project / "labels/a.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
        (project / "images.csv").write_text("image,wheel,pixel_size_um\na,W7,2.5\n")
    return replace(
        model, card=replace(model.card, trained_on=[compute_array_hash(pixels)]), directory=project / "model"
    )


def measure_pixel_size_and_area(model, images, **options):
    (row,) = dgwseg.measure(model=model, images=images, **options).images
    return row["pixel_size_um"], row["specimen_area_px"]


def test_project_model_supplies_regions_and_pixel_sizes(project_model, tmp_path):
    assert measure_pixel_size_and_area(project_model, tmp_path / "images") == (2.5, 96 * 96)
    assert measure_pixel_size_and_area(project_model, tmp_path / "images/a.tif", pixel_size_um=3) == (3, 96 * 96)
    assert measure_pixel_size_and_area(project_model, tmp_path / "images", region="0,0,192,48") == (2.5, 96 * 48)


def test_project_regions_apply_to_other_images_only_on_request(project_model, tmp_path):
    write_image(tmp_path / "same names/a.tif", generate_disc_sample(1, (96, 192)).pixels)
    write_image(tmp_path / "other names/b.tif", generate_disc_sample(1, (96, 192)).pixels)
    assert measure_pixel_size_and_area(project_model, tmp_path / "other names") == (None, 96 * 192)
    with pytest.raises(dgwseg.InputError, match="project_images=true"):
        measure_pixel_size_and_area(project_model, tmp_path / "same names")
    assert measure_pixel_size_and_area(project_model, tmp_path / "same names", project_images=False) == (None, 96 * 192)
    assert measure_pixel_size_and_area(project_model, tmp_path / "same names", project_images=True) == (2.5, 96 * 96)

    result = dgwseg.measure(model=project_model, images=tmp_path, exclude="project", wheel_level=1)
    areas = {row["image"]: row["specimen_area_px"] for row in result.images}
    assert (areas["images/a"], areas["same names/a"]) == (96 * 96, 96 * 192)
