"""Sidecar files and private tags of JEOL, Hitachi and TESCAN microscopes."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from dgwseg.imaging.micrograph import read_image_header

PIXELS = np.zeros((128, 160), np.uint8)
JEOL = "$CM_FORMAT JEOL/SEM\r\n$CM_FULL_SIZE 160 120\r\n$$SM_MICRON_BAR 80\r\n$$SM_MICRON_MARKER 100µm\r\n"
HITACHI = "[SemImageFile]\r\nInstructName=TM3000\r\nDataSize=160x128\r\nPixelSize=992.1875\r\nMagnification=800\r\n"
TESCAN = "[MAIN]\r\nImageStripSize=10\r\nPixelSizeX=270.0e-9\r\nPixelSizeY=270.0e-9\r\n[SEM]\r\nHV=15.0e3\r\n"


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("w.1.txt", JEOL.encode("cp1252"), (1.25, "JEOL metadata", 8)),
        ("w.1.txt", JEOL.replace("100µm", "0.1mm").encode("utf-8-sig"), (1.25, "JEOL metadata", 8)),
        ("w.1.txt", HITACHI.encode("utf-16"), (0.9921875, "Hitachi metadata", 0)),
        ("w.1.txt", HITACHI.replace("992.", "992,").encode(), (0.9921875, "Hitachi metadata", 0)),
        ("w.1-png.hdr", TESCAN.encode(), (0.27, "TESCAN metadata", 0)),
        ("w.1.txt", b"PixelSize=5, as a note", (None, None, 0)),
    ],
)
def test_sidecar_gives_the_pixel_size(tmp_path, name, content, expected):
    Image.fromarray(PIXELS).save(tmp_path / "w.1.png")
    (tmp_path / name).write_bytes(content)
    header = read_image_header(tmp_path / "w.1.png")
    assert (header.pixel_size_um, header.pixel_size_source, header.data_bar_rows) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (HITACHI.replace("160x128", "320x256"), "is for 320×256 pixels"),
        (JEOL.replace("BAR 80", "BAR 0"), "incomplete or damaged"),
        (JEOL[: JEOL.index("$$SM_MICRON_MARKER")], "incomplete or damaged"),
    ],
)
def test_unusable_sidecar_gives_a_warning(tmp_path, text, reason):
    Image.fromarray(PIXELS).save(tmp_path / "w.png")
    (tmp_path / "w.txt").write_bytes(text.encode())
    header = read_image_header(tmp_path / "w.png")
    assert header.pixel_size_um is None
    assert reason in header.warnings[0]


@pytest.mark.parametrize(
    ("code", "content", "expected"),
    [
        (50431, bytes(range(256)) + TESCAN.removeprefix("[MAIN]\r\n").encode(), (0.27, 10)),
        (40092, HITACHI.encode("utf-16-le"), (0.9921875, 0)),
    ],
)
def test_private_tag_gives_the_pixel_size(tmp_path, code, content, expected):
    tifffile.imwrite(tmp_path / "w.tif", PIXELS, extratags=[(code, "B", len(content), content, True)])
    header = read_image_header(tmp_path / "w.tif")
    assert (header.pixel_size_um, header.data_bar_rows) == pytest.approx(expected)
