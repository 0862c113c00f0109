"""Images of tools with a known background, for the tests and benchmarks of specimen detection."""

from dataclasses import replace
from typing import get_args

import cv2
import numpy as np

from dgwseg.config.synth import SynthSettings
from dgwseg.synth.render import render_scene
from dgwseg.synth.round_tool import Background, generate_round_tool, render_round_tool
from dgwseg.synth.scene import create_empty_scene
from dgwseg.synth.wheels import simulate_scene

BACKGROUNDS = get_args(Background)
OUTLINES = ("edge", "rim", "band", "disc", "corner", "tip")


def simulate_wire(seed, size=512):
    """Return a wire of random thickness, direction and coverage. The seed's remainder chooses the background."""
    rng = np.random.default_rng(seed)
    diameter_um = rng.uniform(150, 400)
    field_um = diameter_um / rng.uniform(0.18, 0.8)
    grit_size_um = max(rng.uniform(0.07, 0.16) * diameter_um, 9 * field_um / size)
    tool = generate_round_tool(
        rng,
        diameter_um=diameter_um,
        length_um=1.6 * field_um,
        sieve_range_um=(0.85 * grit_size_um, 1.15 * grit_size_um),
        coverage=rng.uniform(0.08, 0.4),
    )
    return render_round_tool(
        tool,
        rng,
        size=size,
        pixel_size_um=field_um / size,
        background=BACKGROUNDS[seed % len(BACKGROUNDS)],
        angle=rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)]) + rng.normal(0, 0.03),
        offset_um=rng.uniform(-0.3, 0.3) * (field_um - diameter_um),
    )


def imitate_electron_image(wire, rng):
    """Return a grey image of `wire` whose plating is smooth, with equal noise on the tool and the background."""
    grey = wire.pixels.mean(axis=2).astype(np.float32)
    smoothed = cv2.bilateralFilter(cv2.bilateralFilter(grey, 9, 25, 4), 9, 20, 4)
    noisy = np.clip(smoothed + rng.normal(0, rng.uniform(2, 9), grey.shape), 0, 255).astype(np.uint8)
    return np.dstack([noisy] * 3)


def compute_coordinates(shape, rng):
    """Return coordinates along and across a random direction, from the center, in units of the shorter side."""
    y, x = (np.indices(shape[:2]) - np.reshape(shape[:2], (2, 1, 1)) / 2) / min(shape[:2])
    angle = rng.choice([0, np.pi / 2, np.pi, rng.uniform(0, 2 * np.pi)])
    return x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)


def draw_outline(outline, shape, rng):
    """Return the mask of a tool of one of `OUTLINES`."""
    along, across = compute_coordinates(shape, rng)
    position = rng.uniform(-0.1, 0.3)
    half_width = rng.uniform(0.2, 0.35)
    return {
        "edge": across < position,
        "rim": np.hypot(along, across + 1.2) < 1.2 + position,
        "band": np.abs(across) < half_width,
        "disc": np.hypot(along, across) < half_width + 0.12,
        "corner": (across < half_width) & (along < position + 0.1),
        "tip": np.hypot(np.maximum(along, 0), across) < half_width,
    }[outline]


def add_noise(image, rng):
    return np.clip(image + rng.normal(0, rng.uniform(1, 4), image.shape), 0, 255).astype(np.uint8)


def place_on_background(pixels, specimen_mask, rng):
    """Return `pixels` inside the mask, and a smooth background of any brightness outside it."""
    height, width = specimen_mask.shape
    variation = cv2.resize(rng.normal(0, 0.08, (5, 5)), (width, height), interpolation=cv2.INTER_CUBIC)
    background = rng.choice([15, 40, 90, 170, 235]) * np.exp(variation)[..., None] * rng.uniform(0.93, 1.07, 3)
    alpha = cv2.GaussianBlur(specimen_mask.astype(float), (0, 0), rng.uniform(0.7, 2))[..., None]
    return add_noise(background + alpha * (pixels - background), rng)


def defocus_one_side(pixels, blur_px, rng):
    """Return the image with a blur that grows to `blur_px` towards one side, and the fraction of it at each pixel."""
    _, across = compute_coordinates(pixels.shape, rng)
    level = np.clip((across - rng.uniform(-0.15, 0.05)) / 0.3, 0, 1)
    image = pixels.astype(np.float32)
    for step in range(1, 5):
        weight = np.clip(4 * level - step + 1, 0, 1)[..., None]
        image += weight * (cv2.GaussianBlur(pixels, (0, 0), blur_px * step / 4) - image)
    return add_noise(image, rng), level


def simulate_bare_patch(seed, outline, size=384):
    """Return the pixels and labels of a wheel that has no grits outside `outline`."""
    rng = np.random.default_rng(seed)
    scene, _ = simulate_scene(SynthSettings(size=size), ("II", "III", "II", "I")[seed % 4], rng)
    has_grits = draw_outline(outline, (size, size), rng)
    is_removed = np.isin(scene.labels, scene.labels[~has_grits]) & ((scene.labels > 0) | ~has_grits)
    bare_scene = create_empty_scene(scene.surface, scene.grit_size_px, size)
    buffers = {}
    for name in ("labels", "height", "thickness", "front_normals", "back_normals"):
        buffers[name] = getattr(scene, name).copy()
        buffers[name][is_removed] = getattr(bare_scene, name)[is_removed]
    return render_scene(replace(scene, **buffers), rng), buffers["labels"]
