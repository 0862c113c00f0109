"""The tool against its background, on images whose geometry is known."""

import numpy as np
import pytest
from references.tool_scenes import (
    defocus_one_side,
    draw_outline,
    place_on_background,
    simulate_bare_patch,
    simulate_wire,
)

from dgwseg.config.synth import SynthSettings
from dgwseg.data.exclusions.excluded_regions import (
    BACKGROUND,
    OUT_OF_FOCUS,
    build_exclusion_mask,
    find_excluded_regions,
)
from dgwseg.data.exclusions.preview import EXCLUDED_COLOR, draw_specimen_outline
from dgwseg.data.exclusions.silhouette import fit_silhouette
from dgwseg.imaging.transforms import make_thumbnail
from dgwseg.synth.wheels import simulate_samples


@pytest.fixture(scope="module")
def micrograph():
    return simulate_samples(SynthSettings(count=1, size=448, types=["II"], surface="face"))[0].pixels


def detect_background_mask(pixels, region_type=BACKGROUND):
    regions = find_excluded_regions(pixels)
    assert list(regions) == [region_type]
    return build_exclusion_mask(regions, pixels.shape, regions)


@pytest.mark.parametrize("seed", range(100, 104))
def test_background_of_a_wire_is_excluded(seed):
    wire = simulate_wire(seed, size=400)
    assert np.mean(detect_background_mask(wire.pixels) == wire.specimen_mask) < 0.03


@pytest.mark.parametrize("outline", ["edge", "rim", "corner", "tip"])
def test_background_of_a_wheel_is_excluded(micrograph, outline):
    rng = np.random.default_rng(1)
    specimen_mask = draw_outline(outline, micrograph.shape, rng)
    pixels = place_on_background(micrograph, specimen_mask, rng)
    assert np.mean(detect_background_mask(pixels) == specimen_mask) < 0.02


def test_background_is_found_beside_a_blank_margin():
    wire = simulate_wire(101, size=400)
    pixels = wire.pixels.copy()
    pixels[:, :40] = (0, 0, 255)
    regions = find_excluded_regions(pixels)
    assert set(regions) == {"blank margin", BACKGROUND}
    is_excluded = build_exclusion_mask(regions, pixels.shape, regions)
    assert np.mean((is_excluded == wire.specimen_mask)[:, 40:]) < 0.03


def test_defocused_side_is_excluded(micrograph):
    pixels, blur_levels = defocus_one_side(micrograph, 8, np.random.default_rng(0))
    is_excluded = detect_background_mask(pixels, OUT_OF_FOCUS)
    assert is_excluded[blur_levels == 1].mean() > 0.99
    assert is_excluded[blur_levels == 0].mean() < 0.03


@pytest.mark.parametrize("seed", range(4))
def test_bare_patch_is_specimen(seed):
    assert find_excluded_regions(simulate_bare_patch(seed, "edge")[0]) == {}


@pytest.mark.parametrize("shape", [(1, 1), (130, 4000), (200, 200)])
def test_blank_image_has_no_background(shape):
    assert BACKGROUND not in find_excluded_regions(np.full((*shape, 3), 90, np.uint8))


def test_black_background_below_protruding_grits_is_no_data_bar(micrograph):
    pixels = micrograph.copy()
    pixels[380:] = 0
    pixels[380:400, 100:130] = 160
    assert "data bar" not in find_excluded_regions(pixels)


def test_preview_outlines_the_specimen_at_its_own_scale():
    pixels = np.zeros((400, 800, 3), np.uint8)
    preview = make_thumbnail(pixels, 200)
    draw_specimen_outline(preview, {BACKGROUND: [[[[0, 0], [800, 0], [800, 100], [0, 100]]]]}, pixels.shape)
    assert np.flatnonzero((preview == EXCLUDED_COLOR).all(axis=(1, 2))).tolist() == [24]


@pytest.mark.parametrize("angle", [0, 0.4, np.pi / 2, 2.5])
def test_fit_silhouette_recovers_a_band(angle):
    y, x = np.indices((600, 900))
    offsets = (y - 280) * np.cos(angle) - (x - 430) * np.sin(angle)
    silhouette = fit_silhouette(np.abs(offsets) < 120.5, np.abs(offsets) >= 120.5)
    assert silhouette.width == pytest.approx(241, abs=1)
    cylinder = silhouette.to_cylinder(120)
    assert np.abs(np.abs(cylinder.compute_offsets(x, y)) - np.abs(offsets)).max() < 1.5


def test_fit_silhouette_rejects_a_disc_and_two_bands():
    y, x = np.indices((400, 400))
    for tool_mask in (np.hypot(x - 200, y - 200) < 150, (y + 50) // 100 % 2 == 1):
        assert fit_silhouette(tool_mask, ~tool_mask) is None
