"""Where a measurement gets its pixel size, and when it asks."""

import pytest
import tifffile
from PIL import Image
from references.scale_bars import draw_scale_bar
from support import generate_disc_sample

import dgwseg
from dgwseg.exceptions import InputError


def write_micrograph(directory, name, bar=None, recorded_um=None):
    """Write an image and its mask. `bar` is a caption and a length in pixels."""
    sample = generate_disc_sample(ord(name), (216, 288))
    pixels = draw_scale_bar(sample.pixels, "panel", *bar, font_size=16) if bar else sample.pixels
    options = {"resolution": (1 / recorded_um,) * 2, "metadata": {"unit": "um"}} if recorded_um else {}
    for subdirectory in ("images", "masks"):
        (directory / subdirectory).mkdir(exist_ok=True)
    tifffile.imwrite(directory / "images" / f"{name}.tif", pixels, imagej=True, **options)
    Image.fromarray(sample.labels.astype("uint8")).save(directory / "masks" / f"{name}.png")


def measure_directory(directory, **options):
    return dgwseg.measure(directory / "masks", images=directory / "images", **options)


def get_calibrations(directory, **options):
    rows = measure_directory(directory, **options).images
    return [(row["pixel_size_um"] and round(row["pixel_size_um"], 2), row["pixel_size_source"]) for row in rows]


def test_bar_that_contradicts_the_metadata_is_a_question(tmp_path):
    write_micrograph(tmp_path, "a", ("200 µm", 100), recorded_um=4)
    with pytest.raises(InputError, match=r"200 µm over 100.0 px.*ImageJ metadata gives 4.*pixel_size_from=scale_bar"):
        measure_directory(tmp_path)
    assert get_calibrations(tmp_path, pixel_size_from="scale_bar") == [(2, "scale bar")]
    assert get_calibrations(tmp_path, pixel_size_from="metadata") == [(4, "ImageJ metadata")]
    assert get_calibrations(tmp_path, pixel_size_um=3) == [(3, "pixel_size_um setting")]


@pytest.mark.parametrize("recorded_um", [25, 50, 100])
def test_calibration_that_may_be_a_print_resolution_is_a_question(tmp_path, recorded_um):
    write_micrograph(tmp_path, "a", recorded_um=recorded_um)
    with pytest.raises(InputError, match="pixel_size_from=metadata"):
        measure_directory(tmp_path)
    assert get_calibrations(tmp_path, pixel_size_from="metadata") == [(recorded_um, "ImageJ metadata")]


def test_bar_confirms_a_calibration_that_may_be_a_print_resolution(tmp_path):
    write_micrograph(tmp_path, "a", ("5 mm", 100), recorded_um=50)
    assert get_calibrations(tmp_path) == [(50, "ImageJ metadata")]


def test_doubtful_bar_is_a_question_unless_another_image_confirms_it(tmp_path):
    write_micrograph(tmp_path, "a", ("170 µm", 85))
    with pytest.raises(InputError, match="seldom such a number"):
        measure_directory(tmp_path)
    write_micrograph(tmp_path, "b", ("200 µm", 100))
    assert get_calibrations(tmp_path) == [(2, "scale bar")] * 2


def test_bar_in_a_minority_of_images_does_not_exclude_the_others(tmp_path, caplog):
    write_micrograph(tmp_path, "a")
    write_micrograph(tmp_path, "b", ("200 µm", 100))
    write_micrograph(tmp_path, "c")
    assert len(measure_directory(tmp_path).wheels[0].pool.images) == 3
    assert "Only 1 of the 3 images" in caplog.text


def test_sidecar_is_listed_as_used(tmp_path):
    write_micrograph(tmp_path, "a")
    (tmp_path / "images/a.txt").write_text("[SemImageFile]\nPixelSize=2500\n")
    measurement = measure_directory(tmp_path)
    assert measurement.images[0]["pixel_size_um"] == 2.5
    assert [row["role"] for row in measurement.inputs if row["path"].endswith(".txt")] == ["metadata"]
