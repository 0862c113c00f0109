"""The density of simulated wires at one to four times the magnification, from true masks and from the packaged model.

Usage: round_tools.py [spot_count] [model]
"""

import sys

import numpy as np

import dgwseg
from dgwseg.synth.round_tool import generate_round_tool, render_round_tool

DIAMETER_UM = 300
SIEVE_RANGE_UM = (25, 35)
IMAGE_SIZE = 640
FIELD_UM = 1700
MAGNIFICATIONS = (1, 2, 3, 4)
BACKGROUNDS = ("dark", "bright", "defocused", "textured")


def render_spot(seed):
    """Return a wire, and its image and pixel size at each magnification."""
    rng = np.random.default_rng(seed)
    tool = generate_round_tool(
        rng, diameter_um=DIAMETER_UM, length_um=1.2 * FIELD_UM, sieve_range_um=SIEVE_RANGE_UM, coverage=0.2
    )
    views = {}
    for magnification in MAGNIFICATIONS:
        pixel_size_um = FIELD_UM / magnification / IMAGE_SIZE
        image = render_round_tool(
            tool,
            np.random.default_rng(seed),
            size=IMAGE_SIZE,
            pixel_size_um=pixel_size_um,
            background=BACKGROUNDS[seed % len(BACKGROUNDS)],
            angle=0.1 * (seed % 3 - 1),
        )
        views[magnification] = (image, pixel_size_um)
    return tool, views


def main(spot_count, use_model):
    tools, spots = zip(*map(render_spot, range(spot_count)), strict=True)
    print(f"truth: {tools[0].grits_per_mm2:.1f} per mm², {tools[0].grits_per_mm:.1f} per mm, {DIAMETER_UM} µm")
    model = dgwseg.load_model() if use_model else None
    for magnification in MAGNIFICATIONS:
        images = [spot[magnification][0] for spot in spots]
        pixel_size_um = spots[0][magnification][1]
        pixels = [image.pixels for image in images]
        inputs = {"model": model} if model else {"masks": [image.labels for image in images], "mask_values": "ids"}
        for options in [{"geometry": "cylinder"}] if model else [{"specimen": "whole"}, {"geometry": "cylinder"}]:
            measurement = dgwseg.measure(pixel_size_um=pixel_size_um, images=pixels, **inputs, **options)
            (wheel,) = measurement.wheels
            print(
                f"×{magnification} {options}: {wheel.density.value:.1f} per mm², {wheel.grits_per_mm.value:.1f} per mm,"
                f" diameter {wheel.tool_diameter_um or np.nan:.0f} µm, {wheel.pool.grit_count} grits"
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 16, "model" in sys.argv)
