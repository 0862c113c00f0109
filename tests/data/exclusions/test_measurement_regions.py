import json
import shutil

import numpy as np
import pytest
import shapely

from dgwseg.config.data import DataSource
from dgwseg.data.dataset import DatasetMode
from dgwseg.data.exclusions.measurement_regions import find_regions, read_region
from dgwseg.data.opening import open_dataset
from dgwseg.data.reading import read_record
from dgwseg.exceptions import InputError
from dgwseg.imaging.tiff import write_image

GRIT = (shapely.box(20, 20, 30, 30), None)
IGNORED = (shapely.box(0, 0, 40, 10), "Ignore*")
CHECKED = (shapely.box(15, 15, 35, 35), "Checked*")


def compute_region_area(tmp_path, shapes, directory="regions"):
    """Return the area of a region file in QuPath's format: a list of features, without any key of dgwseg's own."""
    write_image(tmp_path / "images" / "a.tif", np.random.default_rng(0).integers(50, 200, (40, 40, 3), np.uint8))
    features = [
        {"type": "Feature", "geometry": shapely.geometry.mapping(geometry), "properties": {"classification": name}}
        for geometry, name in shapes
    ]
    path = tmp_path / directory / "a.geojson"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(features))
    source = DataSource(tmp_path / "images")
    (record,) = open_dataset(source, DatasetMode.IMAGES).records
    return read_region(path, read_record(record, source)).mask.sum()


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [([GRIT], 100), ([IGNORED], 1200), ([GRIT, CHECKED], 1600), ([GRIT, CHECKED, IGNORED], 1200)],
)
def test_region_is_an_outline_or_what_a_label_file_does_not_ignore(tmp_path, shapes, expected):
    assert compute_region_area(tmp_path, shapes) == expected


def test_region_mask_ignores_the_grits_of_a_labelling_project(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project" / "started.json").write_text(json.dumps({"command": "dgwseg-label"}))
    assert compute_region_area(tmp_path, [GRIT, IGNORED], "project/labels") == 1200


def test_region_with_an_open_line_is_refused(tmp_path):
    with pytest.raises(InputError, match="closed outline"):
        compute_region_area(tmp_path, [GRIT, (shapely.LineString([(0, 0), (9, 0), (9, 9)]), None)])


def test_every_file_of_a_region_directory_is_in_the_inventory(tmp_path):
    compute_region_area(tmp_path, [GRIT])
    shutil.copy(tmp_path / "regions/a.geojson", tmp_path / "regions/b.geojson")
    (tmp_path / "regions/notes.docx").write_text("x")
    dataset = open_dataset(DataSource(tmp_path / "images"), DatasetMode.IMAGES)
    find_regions(tmp_path / "regions", dataset)
    roles = {record.path.name: record.role for record in dataset.inventory.records}
    assert roles == {"a.tif": "image", "a.geojson": "region", "b.geojson": "unused", "notes.docx": "unused"}
