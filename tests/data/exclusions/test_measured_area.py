"""Measuring a tool that does not fill the image, through the public interface."""

import cv2
import numpy as np
import pytest
from references.tool_scenes import simulate_bare_patch

import dgwseg
from dgwseg.exceptions import InputError
from dgwseg.metrology.mixing import MixingFault
from dgwseg.synth.round_tool import generate_round_tool, render_round_tool

SIZE = 400
DIAMETER_UM = 300


@pytest.fixture(scope="module")
def tool():
    return generate_round_tool(
        np.random.default_rng(0), diameter_um=DIAMETER_UM, length_um=1500, sieve_range_um=(20, 26), coverage=0.3
    )


@pytest.fixture(scope="module")
def wire(tool):
    """At 2.5 µm per pixel."""
    return render_round_tool(tool, np.random.default_rng(1), size=SIZE, pixel_size_um=2.5, background="bright")


def measure_wheel(image, pixel_size_um=2.5, **options):
    return dgwseg.measure(image.labels, pixel_size_um, images=image.pixels, mask_values="ids", **options).wheels[0]


@pytest.mark.parametrize("pixel_size_um", [2, 1])
def test_cylinder_gives_the_density_of_a_lattice_on_its_surface(pixel_size_um):
    """A Fibonacci lattice of 700 grits per mm, which has far less sampling error than random positions."""
    indices = np.arange(700)
    azimuths = indices * np.pi * (3 - np.sqrt(5))
    centers_um = np.column_stack([indices / 0.7, DIAMETER_UM / 2 * np.sin(azimuths)])[np.cos(azimuths) > 0]
    size = 800 // pixel_size_um
    labels = np.zeros((size, size), np.int32)
    for label, (x, y) in enumerate(np.rint(centers_um / pixel_size_um + (0, size / 2)).astype(int).tolist(), 1):
        cv2.circle(labels, (x, y), 6 // pixel_size_um, label, cv2.FILLED)
    is_tool = np.abs(np.arange(size) - (size - 1) / 2)[:, None] < DIAMETER_UM / 2 / pixel_size_um
    grey = 40 + is_tool * (80 + 100 * (labels > 0)) + np.random.default_rng(0).normal(0, 9, labels.shape)
    image = grey.clip(0, 255).astype(np.uint8)

    (wheel,) = dgwseg.measure(labels, pixel_size_um, images=image, geometry="cylinder", mask_values="ids").wheels
    assert wheel.tool_diameter_um == pytest.approx(DIAMETER_UM, rel=0.015)
    assert wheel.grits_per_mm.value == pytest.approx(700, rel=0.03)
    assert wheel.density.value == pytest.approx(700 / (np.pi * DIAMETER_UM / 1000), rel=0.03)


def test_cylinder_area_is_the_arc_of_the_measured_band(wire):
    wheel = measure_wheel(wire, geometry="cylinder", tool_diameter_um=DIAMETER_UM)
    assert wheel.pool.specimen_areas.sum() == pytest.approx(DIAMETER_UM * np.arcsin(0.7) * 2.5 * SIZE, rel=0.015)


def test_cylinder_asks_for_a_diameter_that_is_missing_or_contradicted(tool, wire):
    with pytest.raises(InputError, match=r"3\d\d(\.\d)? µm wide in the image, but tool_diameter_um=600"):
        measure_wheel(wire, geometry="cylinder", tool_diameter_um=600)
    close_up = render_round_tool(tool, np.random.default_rng(3), size=200, pixel_size_um=1, background="dark")
    with pytest.raises(InputError, match="Give tool_diameter_um="):
        measure_wheel(close_up, 1, geometry="cylinder")
    assert measure_wheel(close_up, 1, geometry="cylinder", tool_diameter_um=300).tool_diameter_um == pytest.approx(300)


def test_outline_replaces_the_detected_background_and_a_box_does_not(wire):
    def get_area_fraction(**options):
        return measure_wheel(wire, 1, **options).pool.specimen_areas.sum() / SIZE**2

    expected = wire.specimen_mask.mean()
    assert get_area_fraction() == pytest.approx(expected, rel=0.03)
    assert get_area_fraction(specimen="whole") == 1
    assert get_area_fraction(region=np.ones((SIZE, SIZE), bool)) == 1
    assert get_area_fraction(region=f"0,0,{SIZE // 2},{SIZE}") == pytest.approx(expected / 2, rel=0.05)


def test_unclear_background_is_a_question():
    """A band with a few grits may be a tool, or one fibre on the specimen."""
    rng = np.random.default_rng(0)
    y, x = np.indices((SIZE, SIZE))
    labels = np.zeros((SIZE, SIZE), np.int32)
    for index in range(18):
        labels[np.hypot(x - 40 - 40 * (index // 2), y - 170 - 60 * (index % 2)) < 7] = index + 1
    grey = np.where(np.abs(y - 200) < 80, 120, 40) + 100 * (labels > 0) + rng.normal(0, 9, labels.shape)
    options = {"masks": labels, "images": grey.clip(0, 255).astype(np.uint8), "pixel_size_um": 1}
    with pytest.raises(InputError, match=r"60% of it may be background.*specimen=detected.*specimen=whole.*region="):
        dgwseg.measure(**options)
    (wheel,) = dgwseg.measure(**options, specimen="detected").wheels
    assert wheel.pool.specimen_areas.sum() == pytest.approx(0.4 * SIZE**2, rel=0.02)


def test_bare_patch_fails_the_mixing_test():
    pixels, labels = simulate_bare_patch(1, "edge")
    (wheel,) = dgwseg.measure(labels, 4, images=pixels, mask_values="ids").wheels
    assert wheel.pool.specimen_areas.sum() == labels.size * 4**2
    assert MixingFault.GAPS in wheel.mixing.faults
