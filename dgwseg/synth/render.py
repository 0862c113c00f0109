"""Rendering a scene as an optical microscope with a ring light images it.

Colors are linear RGB until the camera model encodes them. A seed determines an image only as long as the order of the
random draws is unchanged.
"""

import cv2
import numpy as np
from numpy.random import Generator

from dgwseg.imaging.arrays import RGBImage
from dgwseg.synth.scene import Field, Scene
from dgwseg.synth.textures import apply_soft_threshold, blur_field, generate_grinding_marks, generate_noise

BRONZE = (0.34, 0.28, 0.17)
COPPER = (0.35, 0.24, 0.17)
STEEL = (0.25, 0.25, 0.25)
NICKEL = (0.30, 0.29, 0.26)
CLEAR_DIAMOND = np.array([0.95, 0.98, 1.0])
YELLOW_DIAMOND = np.array([1.0, 1.0, 0.5])
FLAT_REFLECTANCE = 0.55
CLEAVAGE_TRANSMITTANCE = 0.4


def render_scene(scene: Scene, rng: Generator, light_rotation: float = 0) -> RGBImage:
    """Return the image of `scene`. `light_rotation`, in radians, is added to the light's random azimuth."""
    if scene.surface == "electroplated":
        metal_color = np.array(NICKEL)
    else:
        metal_color = rng.dirichlet([0.5, 0.3, 0.6]) @ (BRONZE, COPPER, STEEL)
    azimuth = rng.uniform(0, 2 * np.pi) + light_rotation
    light_direction = np.array([0.6 * np.cos(azimuth), 0.6 * np.sin(azimuth), 0.8], np.float32)
    albedo = _generate_bond_albedo(scene, metal_color.astype(np.float32), rng)
    bond_radiance = albedo * _compute_bond_shading(scene, light_direction, rng)[..., None]
    bond_radiance = _add_debris(bond_radiance, scene, rng)
    grit_radiance = _compute_grit_radiance(scene, albedo, light_direction, rng)
    grit_alpha = blur_field((scene.labels > 0).astype(np.float32), 0.4)[..., None]
    return _apply_camera_model(bond_radiance + grit_alpha * (grit_radiance - bond_radiance), scene, rng)


def _generate_bond_albedo(scene: Scene, metal_color: Field, rng: Generator) -> Field:
    """Return the color of sintered powder: grains, and grit-sized inclusions of a second metal and of dark filler."""
    size = len(scene.labels)
    grit_size = scene.grit_size_px
    brightness = np.exp(
        0.12 * generate_noise(size, 1.5 * grit_size, rng) + 0.1 * generate_noise(size, grit_size / 9, rng)
    )
    if scene.surface == "electroplated":
        return brightness[..., None] * metal_color
    edge_noise = 0.45 * generate_noise(size, grit_size / 7, rng) + 0.25 * generate_noise(size, grit_size / 18, rng)
    inclusion_noise = generate_noise(size, grit_size / 2.5, rng) + edge_noise
    inclusion_mask = apply_soft_threshold(inclusion_noise, rng.uniform(0.6, 1.6), 0.5)
    filler_noise = generate_noise(size, grit_size / 3, rng) - edge_noise
    filler_mask = apply_soft_threshold(filler_noise, rng.uniform(1.5, 2.3), 0.4)
    inclusion_color = (np.array(STEEL) * rng.uniform(0.7, 1.5) * rng.uniform(0.92, 1.08, 3)).astype(np.float32)
    color = metal_color + 0.8 * inclusion_mask[..., None] * (inclusion_color - metal_color)
    return color * (brightness * (1 - 0.7 * filler_mask))[..., None]


def _compute_bond_shading(scene: Scene, light_direction: Field, rng: Generator) -> Field:
    """Return the relative brightness of the bond, with its grinding marks, its holes and the shadows of grits."""
    size = len(scene.labels)
    grit_size = scene.grit_size_px
    roughness = rng.uniform(0.25, 0.5) if scene.surface == "section" else rng.uniform(0.7, 1.3)
    grain = generate_noise(size, max(1.3, grit_size / 28), rng)
    protrusion = np.maximum(scene.height, 0)
    waviness = 0.012 * grit_size * roughness * generate_noise(size, grit_size / 6, rng)
    relief = waviness + 0.6 * blur_field(protrusion, grit_size / 6)
    marks = np.zeros_like(relief) if scene.surface == "electroplated" else generate_grinding_marks(size, grit_size, rng)
    y_slope, x_slope = np.gradient(relief)
    slope_towards_light = x_slope * light_direction[0] + y_slope * light_direction[1]
    shading = np.exp(roughness * (0.3 * marks + 0.17 * grain) - 1.3 * slope_towards_light)
    shading += 1.6 * roughness * apply_soft_threshold(grain + 0.7 * marks, 2.5, 0.8)

    hole_depth = np.maximum(-scene.height, 0) / grit_size
    incidence = np.maximum(scene.front_normals @ light_direction, 0)
    hole_shading = (0.15 + 0.9 * incidence**2) * np.exp(0.2 * grain - 2.5 * hole_depth)
    shading += apply_soft_threshold(hole_depth, 0.015, 0.03) * (hole_shading - shading)
    shadow_offset = np.rint(-0.15 * grit_size * light_direction[1::-1]).astype(int)
    shadow = np.roll(blur_field(protrusion, grit_size / 10), tuple(shadow_offset), (0, 1))
    return shading * np.exp(-4.5 * shadow / grit_size)


def _add_debris(radiance: Field, scene: Scene, rng: Generator) -> Field:
    """Return `radiance` with bright, curled chips of the workpiece and dark particles of dirt."""
    size = len(scene.labels)
    grit_size = scene.grit_size_px
    debris_masks = np.zeros((2, size, size), np.uint8)
    for _ in range(rng.poisson(rng.uniform(0.02, 0.12) * (size / grit_size) ** 2)):
        headings = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(rng.normal(0, 0.5), 0.5, 7))
        steps = rng.uniform(0.02, 0.1) * grit_size * np.column_stack([np.cos(headings), np.sin(headings)])
        polyline = (rng.uniform(0, size, 2) + np.cumsum(steps, axis=0)).astype(np.int32)
        mask_index = rng.integers(2)
        line_width = 1 + int(rng.uniform(0.02, 0.14) * grit_size)
        cv2.polylines(debris_masks[mask_index], [polyline], False, 255, line_width, cv2.LINE_AA)
    texture = np.exp(0.45 * generate_noise(size, max(1.5, grit_size / 16), rng))[..., None]
    for mask, brightness in zip(debris_masks, (0.05, 0.55), strict=True):
        radiance = radiance + (mask / np.float32(255))[..., None] * (brightness * texture - radiance)
    return radiance


def _compute_grit_radiance(scene: Scene, bond_albedo: Field, light_direction: Field, rng: Generator) -> Field:
    """Return the light that passes through each grit and returns from the bond, plus what its facets reflect."""
    labels = scene.labels
    size = len(labels)
    grit_size = scene.grit_size_px
    normals = scene.front_normals
    label_count = int(labels.max()) + 1
    yellowness = np.clip(rng.normal(rng.uniform(0.1, 0.7), 0.2, (label_count, 1)), 0, 1)
    brightness = rng.lognormal(rng.uniform(-0.3, 0.3), 0.35, (label_count, 1))
    tints = (CLEAR_DIAMOND + yellowness * (YELLOW_DIAMOND - CLEAR_DIAMOND)) * brightness
    fracture_level = rng.beta(1.2, 2, label_count).astype(np.float32)[labels]
    if scene.chipped_mask is not None:
        fracture_level = np.where(scene.chipped_mask, 1, 0.3 * fracture_level)
    chipping_noise = generate_noise(size, grit_size / 4, rng) + 0.4 * generate_noise(size, grit_size / 12, rng)
    chipping = np.rint(chipping_noise) * fracture_level

    rows, columns = np.indices((size, size), np.float32)
    refraction_shift = 0.6 * scene.thickness
    background = cv2.remap(
        blur_field(bond_albedo, 1 + grit_size / 25),
        columns - refraction_shift * normals[..., 0],
        rows - refraction_shift * normals[..., 1],
        cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REFLECT,
    )
    background += rng.uniform(0, 0.5) * (background.mean() - background)
    # Diamond refracts so strongly that each pair of front and back facets has its own brightness.
    back_facet_phase = scene.back_normals @ rng.normal(0, 3, 3).astype(np.float32)
    facet_brightness = np.sin(back_facet_phase + 4 * normals @ light_direction + 1.2 * chipping)
    transmittance = np.exp(0.55 * facet_brightness - 0.5 * scene.thickness / grit_size) * (0.3 + 0.8 * normals[..., 2])

    incidence = np.clip(normals @ light_direction + 0.06 * chipping, 0, 1)
    grain = generate_noise(size, max(1.3, grit_size / 24), rng)
    facet_edges = sum(np.abs(slope) for slope in np.gradient(normals @ light_direction + 0.12 * chipping))
    highlights = 1.2 * incidence**60 + 0.5 * np.minimum(facet_edges, 0.4) * np.exp(0.8 * grain)
    highlights += 1.5 * fracture_level * apply_soft_threshold(grain + 0.8 * chipping, 2.0, 0.6)
    reflection = 0.05 * incidence**3 + highlights * (0.35 if scene.surface == "section" else 1)
    is_boundary = cv2.morphologyEx(labels.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    boundary_shading = 1 - 0.55 * blur_field(is_boundary.astype(np.float32), 0.3 + grit_size / 60)
    transmittance *= np.exp(0.2 * grain * fracture_level) * boundary_shading
    if scene.flat_mask is not None and scene.cleavage_mask is not None:
        # A flat mirrors the light into the objective. A cleavage face is matt, and tilted away from it.
        reflection = np.where(scene.flat_mask, FLAT_REFLECTANCE * np.exp(0.1 * grain), reflection)
        transmittance = np.where(scene.cleavage_mask, CLEAVAGE_TRANSMITTANCE * transmittance, transmittance)
    return background * tints.astype(np.float32)[labels] * transmittance[..., None] + reflection[..., None]


def _apply_camera_model(radiance: Field, scene: Scene, rng: Generator) -> RGBImage:
    """Return the 8-bit image, after uneven illumination, a shallow depth of field, bloom, gamma and sensor noise."""
    size = len(radiance)
    y, x = np.indices((size, size), np.float32) / size - 0.5
    light_x_slope, light_y_slope, focus_x_slope, focus_y_slope = rng.normal(0, 0.35, 4).astype(np.float32)
    vignetting = rng.uniform(0, 1.2) * (x**2 + y**2)
    illumination = np.exp(
        light_x_slope * x + light_y_slope * y - vignetting + 0.1 * generate_noise(size, size / 2, rng)
    )
    focus_offset = 2.5 * (focus_x_slope * x + focus_y_slope * y) + 0.8 * scene.height / scene.grit_size_px
    defocus = np.clip(np.abs(focus_offset), 0, 1)
    focused = blur_field(radiance, rng.uniform(0.45, 0.75))
    defocused = blur_field(radiance, 0.9 + scene.grit_size_px / 60)
    bloom = 0.5 * blur_field(np.maximum(radiance - 0.9, 0), 2)
    image = focused + defocus[..., None] * (defocused - focused) + bloom
    channel_gains = (rng.lognormal(-0.05, 0.25) * rng.uniform(0.92, 1.08, 3)).astype(np.float32)
    gamma = np.float32(rng.uniform(0.55, 0.7))
    encoded = 255 * np.clip(image * illumination[..., None] * channel_gains, 1e-4, 1) ** gamma
    encoded += rng.uniform(1, 4) * rng.standard_normal(encoded.shape, np.float32)
    return np.clip(encoded, 0, 255).astype(np.uint8)
