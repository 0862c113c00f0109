import shutil
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from PIL import Image
from references.known_heights import build_known_surface

from dgwseg.annotations.export import write_labels
from dgwseg.config.data import DataSource
from dgwseg.data.dataset import DatasetMode
from dgwseg.data.reading import iter_records
from dgwseg.exceptions import InputError
from dgwseg.topography.alignment import align_height_map
from dgwseg.topography.height_dataset import open_height_dataset
from dgwseg.topography.height_map import HeightMap, write_height_map

SURFACE = build_known_surface(shape=(120, 160), diameter_px=20)


def write_files(directory, *names):
    """Write an image for each PNG, a mask for each name that has `mask`, and otherwise a distinct height map."""
    for index, name in enumerate(names):
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if "mask" in name:
            write_labels(path, SURFACE.labels)
        elif path.suffix == ".png":
            Image.fromarray(np.random.default_rng(index).integers(256, size=(120, 160, 3), dtype=np.uint8)).save(path)
        else:
            write_height_map(path, replace(SURFACE.height_map, values_um=SURFACE.height_map.values_um + index))


def get_relative_paths(heights, directory):
    return {name: path.relative_to(directory).as_posix() for name, path in heights.paths.items()}


def get_roles(heights):
    return {record.path.name: record.role for record in heights.dataset.inventory.records}


def load_first_record(heights):
    return heights.load(next(iter_records(heights.dataset)))


def test_maps_among_the_images_pair_by_name_and_are_no_images(tmp_path):
    write_files(tmp_path, "A/w1_Optical.png", "A/w1_Height.tif", "B/w1.png", "B/w1.tif")
    (tmp_path / "notes.txt").write_text("dressed on Monday")
    heights = open_height_dataset(DataSource(tmp_path), DatasetMode.IMAGES, tmp_path)
    assert get_relative_paths(heights, tmp_path) == {"A/w1_Optical": "A/w1_Height.tif", "B/w1": "B/w1.tif"}
    assert len(heights.dataset.records) == 2
    assert get_roles(heights) == {
        "w1_Optical.png": "image", "w1.png": "image", "w1_Height.tif": "heights", "w1.tif": "heights",
        "notes.txt": "unused",
    }  # fmt: skip
    assert not heights.dataset.diagnostics.errors + heights.dataset.diagnostics.warnings


def test_maps_pair_with_masks_and_calibrate_them(tmp_path):
    write_files(tmp_path, "masks/w1_mask.tif", "heights/w1.tif")
    heights = open_height_dataset(DataSource(None, tmp_path / "masks"), DatasetMode.MASKS, tmp_path / "heights")
    loaded, height_map = load_first_record(heights)
    assert height_map.shape == (120, 160)
    assert (loaded.metadata.pixel_size_um, loaded.metadata.pixel_size_source) == (2, "height map")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["images/w1.png", "images/w2.png", "maps/w1.tif", "maps/scan2.tif"], "no height map: w2.*no image: .*scan2"),
        (["images/A/w1.png", "images/B/w1.png", "maps/w1.tif"], "could belong to A/w1, B/w1"),
        (["images/w1.png", "maps/w1.tif", "maps/w1_height.tif"], "w1 has several height maps"),
    ],
)
def test_ambiguous_pairing_is_an_error(tmp_path, names, message):
    write_files(tmp_path, *names)
    heights = open_height_dataset(DataSource(tmp_path / "images"), DatasetMode.IMAGES, tmp_path / "maps")
    with pytest.raises(InputError, match=message):
        heights.dataset.diagnostics.raise_on_errors("")


def test_maps_alone_are_records_of_their_wheels_without_copies(tmp_path):
    write_files(tmp_path, "A/w1.tif", "B/w2.tif", "B/w2.png")
    shutil.copy(tmp_path / "A/w1.tif", tmp_path / "A/w1 - Copy.tif")
    np.savetxt(tmp_path / "B/w2.csv", SURFACE.height_map.values_um, "%.2f", ",")
    heights = open_height_dataset(DataSource(), DatasetMode.MASKS, tmp_path)
    assert [(record.name, record.metadata.wheel) for record in heights.dataset.records] == [
        ("A/w1", "A"),
        ("B/w2", "B"),
    ]
    assert {name for name, role in get_roles(heights).items() if role == "unused"} == {
        "w1 - Copy.tif",
        "w2.csv",
        "w2.png",
    }
    loaded, _ = load_first_record(heights)
    assert loaded.annotation.labels.max() == SURFACE.labels.max()
    assert loaded.metadata.provenance.model.simulated


def test_table_may_name_a_map_with_its_extension(tmp_path):
    np.savetxt(tmp_path / "w1.txt", SURFACE.height_map.values_um, "%.2f")
    (tmp_path / "wheels.csv").write_text("image,wheel,pixel_size_um\nw1.txt,A,3\n")
    heights = open_height_dataset(DataSource(table=tmp_path / "wheels.csv"), DatasetMode.MASKS, tmp_path, "um")
    loaded, height_map = load_first_record(heights)
    assert (loaded.metadata.wheel, loaded.metadata.pixel_size_um, height_map.pixel_width_um) == ("A", 3, 3)
    assert get_roles(heights) == {"w1.txt": "heights", "wheels.csv": "table"}


@pytest.mark.parametrize("has_mask", [True, False])
def test_grits_on_pixels_that_are_not_square_have_their_true_area(tmp_path, has_mask):
    values_um = SURFACE.height_map.values_um[::2]
    tifffile.imwrite(tmp_path / "w1.tif", values_um, imagej=True, resolution=(1 / 2, 1 / 4), metadata={"unit": "um"})
    write_labels(tmp_path / "w1_mask.tif", SURFACE.labels[::2])
    source = DataSource(None, tmp_path if has_mask else None)
    loaded, _ = load_first_record(open_height_dataset(source, DatasetMode.MASKS, tmp_path))
    assert loaded.shape == (120, 160)
    assert loaded.metadata.pixel_size_um == 2
    assert np.count_nonzero(loaded.annotation.labels) == pytest.approx(np.count_nonzero(SURFACE.labels), rel=0.05)


@pytest.mark.parametrize(
    ("image_shape", "pixel_size_um", "message"),
    [
        ((120, 200), None, "160×120 pixels over 320×240 µm, and the image 200×120"),
        ((240, 320), 2, "pixel_size_um=1\\."),
    ],
)
def test_map_of_another_extent_is_a_question(image_shape, pixel_size_um, message):
    with pytest.raises(InputError, match=message):
        align_height_map(SURFACE.height_map, image_shape, pixel_size_um)


def test_uncalibrated_map_covers_the_image_above_its_data_bar():
    height_map = align_height_map(HeightMap(values_um=np.zeros((60, 80), np.float32)), (140, 160), 1.5, 20)
    assert (height_map.pixel_width_um, height_map.pixel_height_um) == (3, 3)
    assert np.isnan(height_map.values_um).all(axis=1).tolist() == [False] * 60 + [True] * 10


def test_directory_without_maps_is_an_error(tmp_path):
    write_files(tmp_path, "w1.png")
    with pytest.raises(InputError, match="holds no height map"):
        open_height_dataset(DataSource(tmp_path), DatasetMode.IMAGES, tmp_path)
