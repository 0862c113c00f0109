"""Scale bars of known length are read within 2%, or else doubted."""

import io

import numpy as np
import pytest
from PIL import Image
from references.scale_bars import STYLES, draw_scale_bar
from support import generate_disc_sample

from dgwseg.imaging.scale_bar_captions import parse_lengths
from dgwseg.imaging.scale_bar_reading import read_scale_bar
from dgwseg.imaging.scale_bar_shapes import find_bar_shapes

PIXELS = generate_disc_sample(0, (480, 640)).pixels


@pytest.mark.parametrize("style", STYLES)
def test_read_scale_bar_in_a_jpeg(style):
    buffer = io.BytesIO()
    Image.fromarray(draw_scale_bar(PIXELS, style, "200 µm", 220, font_size=18)).save(buffer, "JPEG", quality=85)
    reading = read_scale_bar(np.asarray(Image.open(buffer)))
    assert (reading.text, reading.doubt) == ("200 µm", None)
    assert reading.pixel_size_um == pytest.approx(200 / 220, rel=0.01)
    assert Image.open(io.BytesIO(reading.png)).format == "PNG"


def test_thick_end_ticks_are_measured_between_their_centers():
    (bar,) = find_bar_shapes(draw_scale_bar(PIXELS // 2, "end ticks", "", 100, font_size=40, thickness=12))
    assert bar.length == pytest.approx(100, abs=0.5)


def test_short_bar_is_doubted():
    assert "too short" in read_scale_bar(draw_scale_bar(PIXELS // 2, "solid", "10 µm", 30)).doubt


def test_bar_of_alternating_segments_is_doubted():
    pixels = draw_scale_bar(np.full_like(PIXELS, 128), "solid", "100 µm", 200, thickness=8).copy()
    pixels[458:466, 374:474] = 0
    assert "segments" in read_scale_bar(pixels).doubt


def test_half_of_an_interrupted_bar_is_doubted():
    pixels = draw_scale_bar(PIXELS, "interrupted", "100 µm", 300)[:, :540]
    assert "continues beyond" in read_scale_bar(pixels).doubt


def test_bar_that_is_cut_or_has_no_caption_is_not_read():
    assert read_scale_bar(draw_scale_bar(PIXELS, "solid", "100 µm", 300)[:, :540]) is None
    assert read_scale_bar(draw_scale_bar(PIXELS, "solid", "", 200)) is None


def test_image_without_a_bar_has_no_candidate_for_text_recognition():
    assert find_bar_shapes(PIXELS) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x100 100μm JEOL", [(100, False)]),
        ("0,5 mm", [(500, False)]),
        ("1.000mm", [(1000, False)]),
        ("500nm WD 10mm", [(0.5, False)]),
        ("View field: 200 um", []),
        ("00 nm", []),
        ("10 µm²", []),
        ("1,000 µm", [(1000, True)]),
        ("137 µm", [(137, True)]),
        ("10 µm/div", [(10, True)]),
    ],
)
def test_parse_lengths(text, expected):
    assert [(length.length_um, length.doubt is not None) for length in parse_lengths(text)] == expected
