"""What dgwseg-check says about points, calibration and height maps."""

import json

import numpy as np
import pytest
from support import read_csv_rows, write_disc_sample

import dgwseg
from dgwseg.reporting.check import describe_conclusion, describe_dataset
from dgwseg.topography.height_map import HeightMap, write_height_map


def test_points_count_as_grits(tmp_path):
    points = [{"type": "Feature", "geometry": {"type": "Point", "coordinates": [x, 40]}} for x in (20, 45, 70)]
    for seed in range(2):
        write_disc_sample(tmp_path / "images", str(seed), seed)
        (tmp_path / f"images/{seed}.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": points}))
    summary = dgwseg.check(tmp_path / "images", out=tmp_path / "out")
    assert describe_dataset(summary)["Grits"] == "6 marked by a point"
    assert [row["point_count"] for row in read_csv_rows(tmp_path / "out/images.csv")] == ["3", "3"]
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert page.count("3 points") == 2 and "0 grits" not in page


@pytest.mark.parametrize(("pixel_size_um", "expected"), [(None, "need a pixel size"), (2, "No problems found")])
def test_conclusion_depends_on_the_pixel_size(tmp_path, pixel_size_um, expected):
    write_disc_sample(tmp_path, "a", 0)
    assert expected in describe_conclusion(dgwseg.check(tmp_path, pixel_size_um=pixel_size_um))


def test_height_maps_alone_are_listed_with_their_grid_and_range(tmp_path):
    values_um = np.tile(np.linspace(5, 35, 80, dtype=np.float32), (60, 1))
    write_height_map(tmp_path / "maps/a.tif", HeightMap(values_um=values_um, pixel_width_um=2, pixel_height_um=2))
    dgwseg.check(heights=tmp_path / "maps", out=tmp_path / "out")
    (row,) = read_csv_rows(tmp_path / "out/images.csv")
    assert [float(row[column]) for column in ("width", "height", "pixel_size_um", "height_range_um")] == [80, 60, 2, 30]
