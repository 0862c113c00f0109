import numpy as np
import pytest
import tifffile

from dgwseg.exceptions import InputError
from dgwseg.topography.formats.instruments import INSTRUMENT_FORMATS
from dgwseg.topography.reading import read_height_map

HEIGHTS_UM = np.random.default_rng(0).uniform(-20, 40, (10, 12)).round(2)
KEYENCE_HEADER = [
    '"Model","VK-X200"',
    '"XY Calibration","689.5","nm"',
    '"Output image data","Height"',
    '"Horizontal","12"',
    '"Vertical","10"',
    '"Minimum value","-20.0"',
    '"Unit","µm"',
    "",
    '"Height"',
]


def format_rows(values, delimiter=",", cell_format="{:.2f}"):
    return [delimiter.join(cell_format.format(value) for value in row) for row in values]


def write_lines(path, lines, encoding="utf-8"):
    path.write_bytes("\r\n".join([*lines, ""]).encode(encoding))
    return path


def test_instrument_file_is_converted_to_rows_and_micrometres(tmp_path):
    header = {
        "ManufacID": "test", "CreateDate": "010120240000", "ModDate": "010120240000", "NumPoints": 12,
        "NumProfiles": 10, "Xscale": 2e-6, "Yscale": 3e-6, "Zscale": 1e-9, "Zresolution": -1, "Compression": 0,
        "DataType": 7, "CheckType": 0,
    }  # fmt: skip
    rows = format_rows(HEIGHTS_UM * 1000, " ")
    rows[1] = "BAD " + rows[1].split(" ", 1)[1]
    lines = ["aISO-1.0", *(f"{key} = {value}" for key, value in header.items()), "*", *rows, "*", "*"]
    height_map = read_height_map(write_lines(tmp_path / "scan.SDF", lines))
    expected = HEIGHTS_UM.copy()
    expected[1, 0] = np.nan
    np.testing.assert_allclose(height_map.values_um, expected, atol=1e-4)
    assert (height_map.pixel_width_um, height_map.pixel_height_um) == pytest.approx((2, 3))


def test_instrument_suffixes_name_the_formats_of_the_library():
    from SurfaceTopography.IO import lookup_reader_by_format

    for suffix, format_name in INSTRUMENT_FORMATS.items():
        assert suffix[1:] in lookup_reader_by_format[format_name].file_extensions()


@pytest.mark.parametrize(
    ("factor", "metadata", "unit"),
    [(1, {}, None), (1000, {}, "nm"), (1000, {"vunit": "nm"}, None), (1e-3, {"vunit": "mm"}, "nm"), (-1, {}, "-1um")],
)
def test_float_tiff_is_in_micrometres_unless_a_unit_is_stated(tmp_path, factor, metadata, unit):
    path = tmp_path / "scan.tif"
    values = (HEIGHTS_UM * factor).astype(np.float32)
    tifffile.imwrite(path, values, imagej=True, resolution=(1 / 2, 1 / 4), metadata={"unit": "um", **metadata})
    height_map = read_height_map(path, unit)
    np.testing.assert_allclose(height_map.values_um, HEIGHTS_UM, atol=1e-4)
    assert (height_map.pixel_width_um, height_map.pixel_height_um) == (2, 4)
    assert bool(height_map.warnings) == bool(metadata and unit)


def test_integer_tiff_needs_the_height_of_one_step(tmp_path):
    path = tmp_path / "scan.tif"
    steps = np.rint((HEIGHTS_UM + 20) * 100).astype(np.uint16)
    steps[2, 3] = 65535
    tifffile.imwrite(path, steps)
    with pytest.raises(InputError, match="height_unit="):
        read_height_map(path)
    expected = HEIGHTS_UM + 20
    expected[2, 3] = np.nan
    np.testing.assert_allclose(read_height_map(path, "10nm").values_um, expected, atol=1e-4)


def test_tiff_with_another_lateral_unit_is_a_question(tmp_path):
    path = tmp_path / "scan.tif"
    tifffile.imwrite(path, HEIGHTS_UM.astype(np.float32), imagej=True, resolution=(500, 500), metadata={"unit": "mm"})
    with pytest.raises(InputError, match="height_unit="):
        read_height_map(path)
    assert read_height_map(path, "um").pixel_width_um == pytest.approx(2)


def test_implausible_pixel_size_is_not_used(tmp_path):
    lines = ["Pixel size: 2000 mm", "Unit: um", *format_rows(HEIGHTS_UM)]
    height_map = read_height_map(write_lines(tmp_path / "scan.csv", lines))
    assert height_map.pixel_width_um is None
    assert "not plausible" in height_map.warnings[0]


@pytest.mark.parametrize(
    "lines",
    [
        format_rows(HEIGHTS_UM),
        format_rows(HEIGHTS_UM, ", "),
        format_rows(HEIGHTS_UM, "\t"),
        format_rows(HEIGHTS_UM, " ", "{:9.2f}"),
        [row.replace(".", ",") for row in format_rows(HEIGHTS_UM, ";")],
        [row.replace(".", ",") for row in format_rows(HEIGHTS_UM, ",", '"{:.2f}"')],
        ["Wheel 7, scan 2", "," * 12, *(f"{row}," for row in format_rows(HEIGHTS_UM)), "," * 12, "End of data"],
        [",".join(map(str, range(12))), *format_rows(HEIGHTS_UM)],
        ["," + ",".join(map(str, range(12))), *(f"{i},{row}" for i, row in enumerate(format_rows(HEIGHTS_UM)))],
        [
            "Y/X," + ",".join(map(str, range(0, 24, 2))),
            *(f"{2 * i},{row}" for i, row in enumerate(format_rows(HEIGHTS_UM))),
        ],
    ],
    ids=["comma", "padded", "tab", "aligned", "semicolon", "quoted", "margins", "one axis", "two axes", "titled axes"],
)
def test_text_matrix_is_read_in_each_dialect(tmp_path, lines):
    path = write_lines(tmp_path / "scan.csv", lines)
    np.testing.assert_allclose(read_height_map(path, "um").values_um, HEIGHTS_UM, atol=1e-4)
    with pytest.raises(InputError, match="does not state the unit"):
        read_height_map(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_keyence_export_has_its_calibration_and_missing_points(tmp_path, encoding):
    expected = HEIGHTS_UM.copy()
    expected[0] = expected[4, 5] = expected[6, 0] = np.nan
    rows = [row.replace("nan", "") for row in format_rows(expected, ",", '"{:.2f}"')]
    rows[4] = rows[4].replace('""', '"-99999.9999"')
    height_map = read_height_map(write_lines(tmp_path / "scan.csv", [*KEYENCE_HEADER, *rows], encoding))
    np.testing.assert_allclose(height_map.values_um, expected, atol=1e-4)
    assert height_map.pixel_width_um == pytest.approx(0.6895)


def test_points_are_arranged_on_their_grid(tmp_path):
    points = [f"{0.005 * y + 1:.4f};{0.002 * x:.4f};255;{z}" for (y, x), z in np.ndenumerate(HEIGHTS_UM)]
    del points[13]
    height_map = read_height_map(
        write_lines(tmp_path / "scan.xyz", ["Y [mm];X [mm];Intensity;Z [µm]", *reversed(points)])
    )
    expected = HEIGHTS_UM.copy()
    expected[1, 1] = np.nan
    np.testing.assert_allclose(height_map.values_um, expected, atol=1e-4)
    assert (height_map.pixel_width_um, height_map.pixel_height_um) == pytest.approx((2, 5), rel=1e-4)


def test_level_bond_is_no_marker_of_missing_points(tmp_path):
    values = np.zeros((20, 20), np.float32)
    values[2:6, 2:6] = 30
    values[10:14, 10:14] = 32
    tifffile.imwrite(tmp_path / "scan.tif", values)
    np.testing.assert_array_equal(read_height_map(tmp_path / "scan.tif").values_um, values)


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("scan.csv", [*format_rows(HEIGHTS_UM[:5]), "1,2,oops,4", *format_rows(HEIGHTS_UM)], "line 6 has 'oops'"),
        ("scan.csv", ["1,2,#REF!,4,5,6,7,8,9,1,2,3", *format_rows(HEIGHTS_UM)], "line 1 has '#REF!'"),
        ("scan.csv", [*format_rows(HEIGHTS_UM), "1,2,3,4"], "line 11 has 4 values, but others have 12"),
        ("scan.csv", [*KEYENCE_HEADER, *format_rows(HEIGHTS_UM[:9])], "states 12×10 points, but it has 12×9"),
        ("scan.csv", format_rows(HEIGHTS_UM[:3]), "12×3 points"),
        ("scan.csv", ["image,wheel", "a,b"], "no rows of numbers"),
        ("scan.vk4", ["not a scan"], "cannot be read as a height map"),
        ("scan.tif", ["not a scan"], "cannot be read as a height map"),
        ("scan.png", ["not a scan"], "its extension"),
    ],
)
def test_invalid_file_is_named_with_the_cause(tmp_path, name, lines, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_height_map(write_lines(tmp_path / name, lines), "um")


@pytest.mark.parametrize("unit", ["furlong", "0um", "5", "1.2.3nm"])
def test_invalid_height_unit_is_rejected(tmp_path, unit):
    with pytest.raises(InputError, match=f"Invalid value height_unit={unit}"):
        read_height_map(tmp_path / "scan.tif", unit)
