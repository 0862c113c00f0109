"""Reading a dataset into samples, and checking it with dgwseg-check."""

import csv
import json
import shutil
import subprocess
import sys
import weakref

import numpy as np
import pytest
import tifffile
from PIL import Image

from dgwseg.config.data import DataConfig
from dgwseg.data.dataset import DatasetMode
from dgwseg.data.opening import open_dataset
from dgwseg.data.reading import capture_record_errors, iter_records, load_samples, read_record
from dgwseg.data.sample import compute_fingerprint
from dgwseg.exceptions import InputError
from dgwseg.imaging.tiff import write_image

NAMES = ["a", "b", "c", "plated/d & e"]
MASK = np.pad(np.full((10, 20), 255, np.uint8), ((5, 25), (10, 20)))


@pytest.fixture
def dataset_root(tmp_path):
    root = tmp_path / "Meule é (1)"
    (root / "masks/plated").mkdir(parents=True)
    for seed, name in enumerate(NAMES):
        pixels = np.random.default_rng(seed).integers(0, 256, (40, 50, 3), np.uint8)
        write_image(root / f"images/{name}.tif", pixels, 2.0 if seed < 2 else None)
        Image.fromarray(MASK).save(root / f"masks/{name}_mask.png")
    return root


def load_dataset(root, **settings):
    return load_samples(DataConfig(str(root / "images"), str(root / "masks"), **settings).to_source())


def replace_mask_with_geojson(root, name, class_name, geometry="Polygon"):
    (root / f"masks/{name}_mask.png").unlink()
    shape = {"type": geometry, "coordinates": [[[0, 0], [9, 0], [9, 9], [0, 0]]]}
    feature = {"type": "Feature", "geometry": shape, "properties": {"classification": {"name": class_name}}}
    (root / f"masks/{name}.geojson").write_text(json.dumps(feature))


def run_check(root, *arguments):
    code = "import sys; sys.modules['torch'] = None; from dgwseg.cli.check import main; main()"
    command = [sys.executable, "-X", "utf8", "-c", code, f"data.images={root / 'images'}", *arguments]
    return subprocess.run([*command, f"data.masks={root / 'masks'}"], capture_output=True, encoding="utf-8", cwd=root)


def test_load_samples_records_pixel_size_source(dataset_root):
    (dataset_root / "t.csv").write_text("image,pixel_size_um\na,3\n")
    samples = load_dataset(dataset_root, table=str(dataset_root / "t.csv"))
    assert [(sample.metadata.pixel_size_um, sample.metadata.pixel_size_source) for sample in samples[:3]] == [
        (3, "table"),
        (2, "dgwseg metadata"),
        (None, None),
    ]
    assert [sample.metadata.wheel for sample in samples] == [None, None, None, "plated"]
    samples = load_dataset(dataset_root, table=str(dataset_root / "t.csv"), pixel_size_um=5)
    assert [sample.metadata.pixel_size_um for sample in samples] == [3, 5, 5, 5]


def test_load_samples_lists_all_invalid_files_in_one_error(dataset_root):
    (dataset_root / "masks/a_mask.png").unlink()
    Image.fromarray(MASK[::2, ::2]).save(dataset_root / "masks/b_mask.png")
    (dataset_root / "images/c.tif").write_bytes(b"")
    replace_mask_with_geojson(dataset_root, NAMES[3], "Diamond", "MultiLineString")
    with pytest.raises(InputError) as caught:
        load_dataset(dataset_root)
    for part in (
        "a.tif has no labels",
        "b_mask.png is 25×20, but its image is 50×40",
        "c.tif is empty",
        "Found 1 lines",
    ):
        assert part in str(caught.value)


def test_skip_unlabelled_omits_images_without_labels(dataset_root):
    (dataset_root / "masks/a_mask.png").unlink()
    assert [sample.name for sample in load_dataset(dataset_root, skip_unlabelled=True)] == NAMES[1:]
    with pytest.raises(InputError, match=r"No image has labels beside it \(data.masks is not set\)"):
        load_samples(DataConfig(str(dataset_root / "images")).to_source())


def test_load_samples_compares_classes_across_files(dataset_root):
    replace_mask_with_geojson(dataset_root, "a", "Diamond")
    replace_mask_with_geojson(dataset_root, "b", "Pore")
    with pytest.raises(InputError, match=r"different classes \(Diamond, Pore\)"):
        load_dataset(dataset_root)
    with pytest.raises(InputError, match="No label file has the class daimond"):
        load_dataset(dataset_root, grit_classes="Daimond")
    assert [sample.labels.max() for sample in load_dataset(dataset_root, grit_classes="Diamond")] == [1, 0, 1, 1]


def test_load_samples_ignores_data_bar(dataset_root):
    text = b"[Image]\r\nResolutionX=50\r\nResolutionY=33\r\n"
    tifffile.imwrite(dataset_root / "images/a.tif", MASK, extratags=[(34682, "B", len(text), text)])
    assert load_dataset(dataset_root)[0].labels[:, 0].tolist() == [0] * 33 + [-1] * 7


def test_fingerprint_depends_on_content_not_location(dataset_root, tmp_path):
    moved = shutil.copytree(dataset_root, tmp_path / "moved")
    assert compute_fingerprint(load_dataset(moved)) == compute_fingerprint(load_dataset(dataset_root)[::-1])
    Image.fromarray(np.roll(MASK, 1)).save(moved / "masks/a_mask.png")
    assert compute_fingerprint(load_dataset(moved)) != compute_fingerprint(load_dataset(dataset_root))


@pytest.mark.parametrize(
    "settings", [{"val_fraction": 1}, {"pixel_size_um": 0}, {"mask_values": "id"}, {"split_seed": -1}, {"masks": "m"}]
)
def test_data_config_rejects_invalid_values(settings):
    with pytest.raises(InputError, match=r"^(Invalid value |Missing )?data\."):
        DataConfig(**settings)


def test_check_command_writes_report_without_torch(dataset_root):
    shutil.copy(dataset_root / "images/a.tif", dataset_root / "images/b.tif")
    result = run_check(dataset_root, "out=check")
    assert result.returncode == 0, result.stderr
    assert "Duplicates: a, b" in result.stdout
    with (dataset_root / "check/images.csv").open(encoding="utf-8") as file:
        rows = [(row["image"], row["grit_count"], row["area_fraction"]) for row in csv.DictReader(file)]
    assert rows == [(name, "1", "0.1") for name in NAMES]
    page = (dataset_root / "check/report.html").read_text(encoding="utf-8")
    assert page.count("data:image/jpeg") == 4
    assert "d &amp; e" in page

    (dataset_root / "images/c.tif").write_text("not an image")
    result = run_check(dataset_root, "out=check")
    assert result.returncode == 1
    assert "c.tif is not a TIFF" in result.stderr
    assert "c.tif is not a TIFF" in (dataset_root / "check/report.html").read_text(encoding="utf-8")


def test_check_command_does_not_overwrite_user_table(dataset_root):
    (dataset_root / "images.csv").write_text("user content")
    assert "another out=" in run_check(dataset_root, "out=.").stderr
    assert (dataset_root / "images.csv").read_text() == "user content"


def open_labelled_dataset(root):
    return open_dataset(DataConfig(str(root / "images"), str(root / "masks")).to_source(), DatasetMode.LABELS)


def test_iter_records_continues_after_read_and_processing_errors(dataset_root):
    (dataset_root / "images/a.tif").write_bytes(b"")
    dataset = open_labelled_dataset(dataset_root)
    processed_names = []
    for loaded in iter_records(dataset):
        with capture_record_errors(dataset, loaded):
            if loaded.name == "b":
                raise InputError("Rejected.")
            processed_names.append(loaded.name)
    assert processed_names == NAMES[2:]
    read_error, processing_error = dataset.diagnostics.errors
    assert "a.tif is empty" in read_error
    assert processing_error == "b: Rejected."
    assert {record.path.name for record in dataset.inventory.unused} == {"a.tif", "a_mask.png", "b.tif", "b_mask.png"}


def test_iter_records_releases_large_image_before_reading_next(dataset_root, monkeypatch):
    references = []
    live_counts = []

    def read_and_count(*arguments):
        live_counts.append(sum(reference() is not None for reference in references))
        return read_record(*arguments)

    monkeypatch.setattr("dgwseg.data.reading.MAX_PREFETCH_PIXELS", 100)
    monkeypatch.setattr("dgwseg.data.reading.read_record", read_and_count)
    for loaded in iter_records(open_labelled_dataset(dataset_root)):
        references.append(weakref.ref(loaded))
        del loaded
    assert live_counts == [0, 0, 0, 0]
