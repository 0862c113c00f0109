"""How many drawn scale bars are read, doubted, missed or misread, over simulated wheels and any given micrographs.

Usage: scale_bars.py [bar_count] [micrograph ...]
"""

import sys
import time
from collections import Counter

import numpy as np
from references.scale_bars import STYLES, draw_random_scale_bar

from dgwseg.config.synth import SynthSettings
from dgwseg.imaging.micrograph import read_image
from dgwseg.imaging.scale_bar_reading import read_scale_bar
from dgwseg.imaging.transforms import resize
from dgwseg.synth.wheels import simulate_samples

SEED = 2000
SHAPE = (768, 1024)


def main(bar_count, paths):
    images = [sample.pixels for sample in simulate_samples(SynthSettings(count=8, size=512, seed=SEED))]
    images = [resize(pixels, SHAPE) for pixels in images + [read_image(path).pixels for path in paths]]
    start = time.process_time()
    print("read without a bar:", sum(read_scale_bar(pixels) is not None for pixels in images))
    print(f"{1000 * (time.process_time() - start) / len(images):.0f} ms of CPU time for an image without a bar")

    outcomes = Counter()
    errors = []
    durations = []
    for index in range(bar_count):
        rng = np.random.default_rng([SEED, index])
        style = STYLES[index % len(STYLES)]
        pixels, expected_um = draw_random_scale_bar(images[rng.integers(len(images))], style, rng)
        start = time.process_time()
        reading = read_scale_bar(pixels)
        durations.append(time.process_time() - start)
        outcome = "missed" if reading is None else "doubted"
        if reading and not reading.doubt:
            errors.append(abs(reading.pixel_size_um / expected_um - 1))
            outcome = "read" if errors[-1] <= 0.02 else "misread"
        outcomes[outcome] += 1
        if outcome != "read":
            print(index, style, outcome, reading and (reading.text, reading.pixel_size_um / expected_um, reading.doubt))
    print(dict(outcomes), f"error: median {np.median(errors):.2%}, worst {max(errors):.2%}")
    print(f"{1000 * np.median(durations):.0f} ms of CPU time for an image with a bar")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 210, sys.argv[2:])
