import json
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from references.known_heights import build_known_surface
from support import read_csv_rows, run_cli, write_disc_sample

import dgwseg
from dgwseg.annotations.export import write_labels
from dgwseg.annotations.reading import read_labels
from dgwseg.exceptions import InputError
from dgwseg.models.card import Thresholds

SURFACE = build_known_surface(shape=(216, 324))


def test_measure_command_reports_protrusions_of_the_images_that_have_a_map(tmp_path):
    write_labels(tmp_path / "masks/w1.tif", SURFACE.labels, 2.0)
    write_labels(tmp_path / "masks/w2.tif", build_known_surface(shape=(216, 324), seed=1).labels, 2.0)
    (tmp_path / "scans").mkdir()
    np.savetxt(tmp_path / "scans/w1_Height.csv", SURFACE.height_map.values_um * 1000, "%.0f", ";")
    output = run_cli("measure", "masks=masks", "heights=scans", "out=result", cwd=tmp_path, exit_status=1)
    assert "height_unit=" in output

    run_cli("measure", "masks=masks", "heights=scans", "height_unit=nm", "out=result", cwd=tmp_path)
    rows = read_csv_rows(tmp_path / "result/grits.csv")
    protrusions_um = [float(row["protrusion_um"]) for row in rows if row["image"] == "w1"]
    assert protrusions_um == pytest.approx(SURFACE.protrusions_um, abs=0.6)
    assert {row["protrusion_um"] for row in rows if row["image"] == "w2"} == {""}
    (wheel,) = json.loads((tmp_path / "result/summary.json").read_bytes())["wheels"]
    low, high = wheel["protrusion_mean_um_ci"]
    assert low < SURFACE.protrusions_um.mean() < high
    depth_rows = read_csv_rows(tmp_path / "result/cutting_edges.csv")
    assert float(depth_rows[-1]["cutting_edges_per_mm2"]) == pytest.approx(wheel["grits_per_mm2"], rel=0.02)
    report = (tmp_path / "result/report.html").read_text(encoding="utf-8")
    assert "Only 1 of the 2 images have a height map" in report
    assert "The form has a radius of" in report


def test_measure_finds_the_grits_of_a_map_without_image_or_pixel_size(tmp_path):
    tifffile.imwrite(tmp_path / "scan.tif", SURFACE.height_map.values_um)
    measurement = dgwseg.measure(heights=tmp_path / "scan.tif", out=tmp_path / "result")
    protrusions_um = sorted(grit["protrusion_um"] for grit in measurement.grits)
    assert protrusions_um == pytest.approx(sorted(SURFACE.protrusions_um), abs=0.6)
    assert measurement.summary["wheels"][0]["verdict"] == "no verdict"


def test_measure_asks_for_the_unit_of_a_map_in_millimetres(tmp_path):
    tifffile.imwrite(tmp_path / "scan.tif", SURFACE.height_map.values_um / 1000)
    with pytest.raises(InputError, match="height_unit="):
        dgwseg.measure(heights=tmp_path / "scan.tif", pixel_size_um=2)
    measurement = dgwseg.measure(heights=tmp_path / "scan.tif", pixel_size_um=2, height_unit="mm")
    assert measurement.summary["wheels"][0]["protrusion_mean_um"] == pytest.approx(SURFACE.protrusions_um.mean(), abs=1)


def test_audit_corrects_the_protrusion_of_a_model_that_misses_small_grits(model, tmp_path):
    protrusions_um = []
    for seed in range(3):
        write_disc_sample(tmp_path / "images", f"w{seed}", seed, tmp_path / "masks", shape=(168, 192))
        labels = read_labels(tmp_path / "masks" / f"w{seed}.tif")
        heights_um = np.append(0, np.bincount(labels.ravel())[1:] / 5).astype(np.float32)
        tifffile.imwrite(tmp_path / "images" / f"w{seed}_height.tif", heights_um[labels])
        protrusions_um += heights_um[1:].tolist()
    poor_model = replace(
        model, card=replace(model.card, thresholds=Thresholds(min_area=round(180 * model.card.scale**2)))
    )
    images = tmp_path / "images"
    dgwseg.audit(images, tmp_path / "audit", model=poor_model, masks=tmp_path / "masks", exclude="*_height.tif")

    options = {"images": images, "heights": images, "pixel_size_um": 8, "model": poor_model}
    (uncorrected,) = dgwseg.measure(**options).summary["wheels"]
    (corrected,) = dgwseg.measure(**options, audit=tmp_path / "audit").summary["wheels"]
    assert uncorrected["protrusion_mean_um"] > 1.15 * np.mean(protrusions_um)
    assert uncorrected["protrusion_mean_um_ci"] is None
    assert corrected["protrusion_mean_um"] == pytest.approx(np.mean(protrusions_um), rel=0.08)
    low, high = corrected["protrusion_mean_um_ci"]
    assert low < np.mean(protrusions_um) < high
