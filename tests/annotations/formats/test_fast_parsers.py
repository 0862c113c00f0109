"""The fast parsers against the libraries whose results they must reproduce."""

import io
import json
import zipfile

import numpy as np
import pytest
from roifile import ROI_TYPE, ImagejRoi

from dgwseg.annotations.formats.imagej_roi import _parse_roi, _unpack_polygon
from dgwseg.annotations.formats.json_rings import parse_json_with_rings
from dgwseg.annotations.formats.zip_members import read_zip_member

RING = [[0, 1], [-2, 3], [40, 5]]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("extra_value", [1, float("nan"), float("-inf")])
def test_json_rings_equal_the_standard_parser(indent, extra_value):
    values = [[RING], [[RING]], [RING, RING], RING, [1, 2], [], [[]], [[1, 2, 3], [4]], [[0.1, 1e-7], [2e30, -0.5]]]
    document = [{"extra": extra_value, "coordinates": value, "name": '"points": [[1, 2]]'} for value in values]
    parsed = parse_json_with_rings(json.dumps(document, indent=indent).encode())
    assert isinstance(parsed[0]["coordinates"][0], np.ndarray) == (extra_value != float("-inf"))
    assert json.loads(json.dumps(parsed, default=np.ndarray.tolist), parse_constant=str) == json.loads(
        json.dumps(document), parse_constant=str
    )


@pytest.mark.parametrize(
    "ring", ["[[1,2],[,4]]", "[[1,2],[3,4 5]]", "[[1,2],[3,--4]]", "[[1,2],[3,]]", "[[1,2],[3,-]]", "[[1, ],[3,4]]"]
)
def test_json_rings_reject_invalid_numbers(ring):
    with pytest.raises(json.JSONDecodeError):
        parse_json_with_rings(f'{{"coordinates":{ring}}}'.encode())


@pytest.mark.parametrize("scale", [1, 1.25])
@pytest.mark.parametrize("group", [0, 7, 300])
def test_polygon_rois_equal_those_of_roifile(scale, group):
    roi = ImagejRoi.frompoints(np.array([[3, 4], [30, 6], [9, 25]]) * scale, name="Körner-1", c=1, z=2, t=3)
    roi.roitype = ROI_TYPE.POLYGON
    roi.version = 229
    roi.group = group
    unpacked = _unpack_polygon(roi.tobytes())
    expected = _parse_roi(roi.tobytes())
    assert unpacked[:3] == expected[:3] == ("Körner-1", group, (3, 4))
    assert np.array_equal(unpacked.polygons, expected.polygons)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_zip_members_are_decompressed_and_verified(compression):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        archive.writestr("a.roi", b"content" * 50)
    with zipfile.ZipFile(buffer) as archive:
        (entry,) = archive.infolist()
        assert read_zip_member(archive, buffer.getvalue(), entry) == b"content" * 50
        entry.CRC += 1
        with pytest.raises(zipfile.BadZipFile):
            read_zip_member(archive, buffer.getvalue(), entry)
