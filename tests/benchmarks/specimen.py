"""What background detection finds in simulated images with a known outline, and in full-frame micrographs.

Usage: specimen.py [directory ...]
"""

import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
from references import tool_scenes

from dgwseg.config.synth import SynthSettings
from dgwseg.data.exclusions import excluded_regions
from dgwseg.imaging.micrograph import read_image
from dgwseg.synth.wheels import simulate_samples

SEEDS = range(1000, 1024)


def iter_simulated_sets():
    """Yield each set's name, and its images with their specimen masks. None is a specimen that fills the image."""
    rng = np.random.default_rng(SEEDS[0])
    outlines = tool_scenes.OUTLINES * (len(SEEDS) // len(tool_scenes.OUTLINES))
    wires = [tool_scenes.simulate_wire(seed) for seed in SEEDS]
    yield "wires", [(wire.pixels, wire.specimen_mask) for wire in wires]
    yield "noisy grey wires", [(tool_scenes.imitate_electron_image(wire, rng), wire.specimen_mask) for wire in wires]
    wheels = [sample.pixels for sample in simulate_samples(SynthSettings(count=len(SEEDS), size=448, seed=SEEDS[0]))]
    masks = [tool_scenes.draw_outline(outline, wheels[0].shape, rng) for outline in outlines]
    placed = [tool_scenes.place_on_background(pixels, mask, rng) for pixels, mask in zip(wheels, masks, strict=True)]
    yield "wheels on a background", list(zip(placed, masks, strict=True))
    defocused = [tool_scenes.defocus_one_side(pixels, rng.uniform(4, 9), rng) for pixels in wheels]
    yield "one side defocused", [(pixels, blur_levels < 0.4) for pixels, blur_levels in defocused]
    yield "full-frame wheels", [(pixels, None) for pixels in wheels]
    patches = map(tool_scenes.simulate_bare_patch, SEEDS, sorted(outlines), strict=True)
    yield "bare patches", [(pixels, None) for pixels, _ in patches]


def report_set(name, images):
    findings = Counter()
    errors = []
    durations = []
    for pixels, specimen_mask in images:
        start = time.process_time()
        regions = excluded_regions.find_excluded_regions(pixels)
        durations.append(time.process_time() - start)
        region_types = [key for key in regions if key in excluded_regions.SPECIMEN_REGION_TYPES]
        if specimen_mask is not None and not region_types:
            region_types = list(regions)  # a straight, blank background is a margin
        findings[region_types[0] if region_types else "nothing"] += 1
        if specimen_mask is not None and region_types:
            errors.append(
                np.mean(excluded_regions.build_exclusion_mask(regions, pixels.shape, regions) == specimen_mask)
            )
    error_text = f"; wrong pixels: median {np.median(errors):.1%}, worst {max(errors):.1%}" if errors else ""
    print(f"{name}: {dict(findings)}{error_text}; {1000 * np.mean(durations):.0f} ms of CPU time", flush=True)


def main(directories):
    for directory in directories:
        report_set(directory, ((read_image(path).pixels, None) for path in sorted(Path(directory).iterdir())))
    if not directories:
        for name, images in iter_simulated_sets():
            report_set(name, images)


if __name__ == "__main__":
    main(sys.argv[1:])
