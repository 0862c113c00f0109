"""The optional features of dgwseg-measure in combination."""

import json
import re
from dataclasses import replace

import numpy as np
import openpyxl
import pytest
from support import read_csv_rows, write_disc_sample

import dgwseg
from dgwseg.annotations.export import write_labels
from dgwseg.imaging.cylinder import Cylinder
from dgwseg.metrology.image_measurement import MeasurementSource, measure_image
from dgwseg.reporting.wheel_figures import compute_local_density


@pytest.fixture(scope="module")
def simulation(tmp_path_factory):
    """The directory and the truth of one simulated face with classes and heights."""
    directory = tmp_path_factory.mktemp("simulation")
    settings = dgwseg.SynthSettings(count=1, size=384, types=["II"], surface="face", classes=True, heights=True)
    (truth,) = dgwseg.simulate(directory, settings)["images"]
    return directory, truth


def test_classes_heights_and_cylinder_reach_every_output(simulation, tmp_path, browser):
    directory, truth = simulation
    config = dgwseg.MeasureConfig(
        masks=str(directory / "masks"),
        input=str(directory / "images"),
        heights=str(directory / "heights"),
        surface="face",
        geometry="cylinder",
        tool_diameter_um=20_000,
        pixel_size_um=truth["pixel_size_um"],
        spec=dgwseg.Spec("D126", 100),
        certificate=dgwseg.Certificate(order="A long order. " * 20, batch="7", operator="QA"),
        out=str(tmp_path),
    )
    (wheel,) = dgwseg.run_job(config).summary["wheels"]
    assert wheel["class_fractions"] == pytest.approx(truth["class_fractions"], abs=1e-6)
    assert wheel["grits_per_mm"] == pytest.approx(wheel["grits_per_mm2"] * np.pi * 20)
    grits = read_csv_rows(tmp_path / "grits.csv")
    assert [grit["class_name"] for grit in grits] == truth["class_names"]
    errors_um = np.array([grit["protrusion_um"] or "nan" for grit in grits], float) - truth["protrusions_um"]
    assert np.nanmedian(np.abs(errors_um)) < 2

    book = openpyxl.load_workbook(tmp_path / "results.xlsx")
    assert {"Class name", "Protrusion (µm)"} <= {cell.value for cell in book["grits"][1]}
    assert {"Grits (per mm)", "Protrusion mean (µm)"} <= {cell.value for cell in book["wheels"][1]}
    (record,) = json.loads((tmp_path / "traceability.json").read_bytes())["wheels"]
    assert [checksum["role"] for checksum in record["images"][0]["inputs"]] == ["image", "labels", "heights"]
    page = browser.new_page()
    page.goto((tmp_path / "certificate.html").as_uri())
    assert all(label in page.inner_text("body") for label in ("Class flat", "Grits per length", "Protrusion, mean"))
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(prefer_css_page_size=True))) == 1


def test_height_maps_alone_get_no_verdict_and_name_no_model(simulation):
    measurement = dgwseg.measure(heights=simulation[0] / "heights", surface="face", spec={"grade": "D126"})
    (row,) = measurement.wheel_rows
    assert row["verdict"] == "no verdict" and "by their height alone" in row["reasons"]
    assert "without a trained model" in measurement.traceability["wheels"][0]["description"]["Outlines"]


def test_table_sets_the_geometry_of_each_wheel(tmp_path):
    for seed, name in enumerate(("wire", "plate")):
        write_labels(tmp_path / f"masks/{name}/a.tif", write_disc_sample(tmp_path, name, seed).labels, 2)
    (tmp_path / "lot.csv").write_text("wheel,geometry,tool_diameter_um\nwire,Cylinder,1000\nplate,,\n")
    plate, wire = dgwseg.measure(tmp_path / "masks", table=tmp_path / "lot.csv").wheel_rows
    assert (plate["grits_per_mm"], wire["grits_per_mm"]) == (None, pytest.approx(np.pi * wire["grits_per_mm2"]))
    with pytest.raises(dgwseg.InputError, match="tool_diameter_um=1000 has no effect without geometry=cylinder"):
        dgwseg.measure(tmp_path / "masks", tool_diameter_um=1000)


def test_density_map_of_a_cylinder_is_per_surface_area():
    labels = np.zeros((140, 400), np.int32)
    labels[5::10, 5::10] = np.arange(1, 561).reshape(14, 40)
    flat_image = measure_image(MeasurementSource(name="a"), labels)
    round_image = replace(flat_image, source=MeasurementSource(name="a", cylinder=Cylinder(200, 70, 0, 100)))
    specimen_mask = np.ones((14, 40), bool)
    ratios = compute_local_density(round_image, specimen_mask) / compute_local_density(flat_image, specimen_mask)
    sines = (np.arange(5, 140, 10) - 70) / 100
    assert ratios[:, 0] == pytest.approx(np.sqrt(1 - sines**2))
