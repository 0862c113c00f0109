"""A round, electroplated tool, such as diamond wire, seen from the side against a background."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from dgwseg.annotations.label_image import LabelImage, relabel_sequential
from dgwseg.config.grades import find_grade
from dgwseg.config.synth import GRIT_SIZE_RANGE_PX, SynthSettings
from dgwseg.imaging.arrays import RGBImage
from dgwseg.imaging.cylinder import Cylinder
from dgwseg.synth.crystals import Crystals, FloatArray, SieveRange, compute_mean_volume, sample_crystals
from dgwseg.synth.packing import resolve_overlaps, sample_centers
from dgwseg.synth.render import render_scene
from dgwseg.synth.scene import Field, Scene, cast_rays, create_empty_scene, is_in_frame
from dgwseg.synth.textures import apply_soft_threshold, blur_field, generate_noise

Background = Literal["dark", "bright", "defocused", "textured"]
"""`defocused` is a stage far below the tool, and `textured` is a support that is in focus, such as carbon tape."""

DEFAULT_COVERAGE = 0.2
"""The fraction of the tool's surface that grits cover."""
DEFAULT_DIAMETER = 8
MIN_LENGTH = 128
"""In grit sizes, as is `DEFAULT_DIAMETER`. The grits' positions do not depend on a field of view that is shorter."""
CENTER_HEIGHT_RANGE = (0.0, 0.2)
"""The height of a crystal's center above the plating, in sieve sizes."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RoundTool:
    """The grits around a length of a tool. Lengths are in µm, so that it can be imaged at any magnification."""

    diameter_um: float
    """Of the plating, without the grits."""
    length_um: float
    crystals: Crystals
    centers_um: FloatArray
    """Shape (crystals, 3): along the axis from the middle, across it, and towards the camera."""

    @property
    def grits_per_mm(self) -> float:
        return 1000 * len(self.crystals) / self.length_um

    @property
    def grits_per_mm2(self) -> float:
        return 1000 * self.grits_per_mm / (np.pi * self.diameter_um)


@dataclass(frozen=True, eq=False, kw_only=True)
class RoundToolImage:
    """One image of a `RoundTool`."""

    pixels: RGBImage
    labels: LabelImage
    """Every visible grit, including those of the far side that protrude beyond the plating."""
    specimen_mask: NDArray[np.bool_]
    cylinder: Cylinder
    """The plating."""


def simulate_round_tool(config: SynthSettings, index: int) -> tuple[RoundTool, RoundToolImage, float]:
    """Return the spot `index` of a tool, its image and the pixel size in µm. Each pixel size shows the same spot."""
    geometry_rng, view_rng = np.random.default_rng([config.seed, index]).spawn(2)
    grade = find_grade(config.grade)
    diameter_um = config.tool_diameter_um or DEFAULT_DIAMETER * grade.middle_um
    pixel_size_um = config.pixel_size_um
    filled_fraction = view_rng.uniform(0.35, 0.7)
    if not pixel_size_um:
        max_pixel_size_um = grade.middle_um / GRIT_SIZE_RANGE_PX[0]
        pixel_size_um = float(f"{min(diameter_um / (filled_fraction * config.size), max_pixel_size_um):.3g}")
    tool = generate_round_tool(
        geometry_rng,
        diameter_um=diameter_um,
        length_um=max(MIN_LENGTH * grade.middle_um, 1.5 * config.size * pixel_size_um),
        sieve_range_um=(grade.lower_um, grade.upper_um),
        shape=config.shape,
        clustering=config.clustering,
    )
    backgrounds = get_args(Background)
    image = render_round_tool(
        tool,
        view_rng,
        size=config.size,
        pixel_size_um=pixel_size_um,
        background=backgrounds[index % len(backgrounds)],
        angle=view_rng.normal(0, 0.15),
        offset_um=view_rng.normal(0, 0.03 * diameter_um),
    )
    return tool, image, pixel_size_um


def generate_round_tool(
    rng: Generator,
    *,
    diameter_um: float,
    length_um: float,
    sieve_range_um: SieveRange,
    shape: str = "blocky",
    coverage: float = DEFAULT_COVERAGE,
    clustering: float = 0,
) -> RoundTool:
    """Return one layer of crystals around the whole circumference."""
    box = np.array([length_um, np.pi * diameter_um])
    projected_area = 1.25 * compute_mean_volume(shape, sieve_range_um) ** (2 / 3)
    crystals = sample_crystals(shape, max(1, round(coverage * box.prod() / projected_area)), sieve_range_um, rng)
    axial_positions, arc_lengths = resolve_overlaps(crystals, sample_centers(crystals, box, clustering, rng), box).T
    azimuths = 2 * arc_lengths / diameter_um
    radii = diameter_um / 2 + rng.uniform(*CENTER_HEIGHT_RANGE, len(crystals)) * crystals.sieve_sizes
    centers = np.column_stack([axial_positions - length_um / 2, radii * np.sin(azimuths), radii * np.cos(azimuths)])
    return RoundTool(diameter_um=diameter_um, length_um=length_um, crystals=crystals, centers_um=centers)


def render_round_tool(
    tool: RoundTool,
    rng: Generator,
    *,
    size: int,
    pixel_size_um: float,
    background: Background,
    angle: float = 0,
    offset_um: float = 0,
) -> RoundToolImage:
    """Return a square image of the tool's middle. Its axis has `angle` in radians, and is `offset_um` off center."""
    normal = np.array([-np.sin(angle), np.cos(angle)])
    axis_x, axis_y = (size - 1) / 2 + offset_um / pixel_size_um * normal
    cylinder = Cylinder(float(axis_x), float(axis_y), angle, tool.diameter_um / 2 / pixel_size_um)
    sines = (cylinder.compute_offsets(np.arange(size), np.arange(size)[:, None]) / cylinder.radius).astype(np.float32)
    cosines = np.sqrt(np.maximum(1 - sines**2, 0))
    scene = _build_scene(tool, cylinder, cosines, pixel_size_um)
    specimen_mask = (cosines > 0) | (scene.labels > 0)

    # A light microscope shows the flanks darker than the crest, and an electron microscope shows them brighter.
    flank_brightness = rng.uniform(0.45, 1.3)
    shading = flank_brightness + (1 - flank_brightness) * cosines
    foreground = render_scene(scene, rng) * shading[..., None]
    defocus = (rng.uniform(0, 1) * (1 - cosines))[..., None]
    alpha = blur_field(specimen_mask.astype(np.float32), 0.7)[..., None]
    background_pixels = _render_background(background, size, rng)
    image = background_pixels + alpha * (foreground - background_pixels)
    image += defocus * (blur_field(image, 0.5 + scene.grit_size_px / 30) - image)
    image += rng.uniform(1, 4) * rng.standard_normal(image.shape, np.float32)
    pixels = np.clip(image, 0, 255).astype(np.uint8)
    return RoundToolImage(pixels=pixels, labels=scene.labels, specimen_mask=specimen_mask, cylinder=cylinder)


def _build_scene(tool: RoundTool, cylinder: Cylinder, cosines: Field, pixel_size_um: float) -> Scene:
    """Return the visible grits, with their heights relative to the plating behind them."""
    size = len(cosines)
    crystals = replace(tool.crystals, sieve_sizes=tool.crystals.sieve_sizes / pixel_size_um)
    cosine = np.cos(cylinder.angle)
    sine = np.sin(cylinder.angle)
    rotation = np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])
    centers = tool.centers_um / pixel_size_um @ rotation + (cylinder.x + 0.5, cylinder.y + 0.5, 0)
    grit_size = float(crystals.sieve_sizes.mean())

    scene = create_empty_scene("electroplated", grit_size, size)
    plating_heights = cylinder.radius * cosines
    depth_buffer = np.where(cosines > 0, plating_heights, -np.inf)
    for index in np.flatnonzero(is_in_frame(centers, crystals.radii, size)).tolist():
        rays = cast_rays(crystals, index, centers[index], size)
        window = rays.window
        is_visible = (rays.top > rays.bottom) & (rays.top > depth_buffer[window])
        depth_buffer[window][is_visible] = rays.top[is_visible]
        scene.labels[window][is_visible] = index + 1
        scene.height[window][is_visible] = np.clip(rays.top - plating_heights[window], 0, grit_size)[is_visible]
        scene.thickness[window][is_visible] = (rays.top - rays.bottom)[is_visible]
        scene.front_normals[window][is_visible] = rays.front_normals[is_visible]
        scene.back_normals[window][is_visible] = rays.back_normals[is_visible]
    return replace(scene, labels=relabel_sequential(scene.labels))


def _render_background(background: Background, size: int, rng: Generator) -> Field:
    """Return the RGB values of the background, from 0 to 255."""
    variation = generate_noise(size, size / 2, rng)
    match background:
        case "dark":
            brightness = rng.uniform(5, 45) * np.exp(0.15 * variation)
        case "bright":
            brightness = rng.uniform(190, 260) * np.exp(0.04 * variation)
        case "defocused":
            blotches = generate_noise(size, size * rng.uniform(0.05, 0.2), rng)
            brightness = rng.uniform(40, 170) * np.exp(0.1 * variation + 0.15 * blotches)
        case "textured":
            pits = apply_soft_threshold(generate_noise(size, size * rng.uniform(0.03, 0.1), rng), 1.4, 0.3)
            grain = generate_noise(size, rng.uniform(2, 6), rng)
            brightness = rng.uniform(30, 70) * np.exp(0.1 * variation + 0.1 * grain - 0.5 * pits)
    return (brightness[..., None] * rng.uniform(0.93, 1.07, 3)).astype(np.float32)
