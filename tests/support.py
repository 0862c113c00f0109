"""Small data sets and the installed commands, for the tests."""

import csv
import io
import json
import os
import shlex
import socket
import struct
import subprocess
import sysconfig
import time
from pathlib import Path

import forked_cli
import numpy as np
import tifffile
from PIL import Image
from skimage.draw import disk

from dgwseg.annotations.export import write_labels
from dgwseg.config.network import NetworkConfig
from dgwseg.config.training import AugmentConfig, Recipe
from dgwseg.data.metadata import ImageMetadata
from dgwseg.data.sample import Sample
from dgwseg.imaging.tiff import write_image

TINY_OVERRIDES = ["network.encoder=resnet18", "network.depth=3", "network.width=4", "augment.crop=64"]
PROCESS_TIMEOUT_SECONDS = 600
CONDITION_TIMEOUT_SECONDS = 300


def build_tiny_recipe(epochs=2, crop_count=8, **overrides):
    """Return a resolved recipe with the network of TINY_OVERRIDES."""
    network = NetworkConfig(encoder="resnet18", depth=3, width=4)
    augment = AugmentConfig(crop=64, crops_per_epoch=crop_count)
    return Recipe(epochs=epochs, network=network, augment=augment, **overrides).resolve()


def generate_disc_sample(seed, shape=(96, 96)):
    """Return bright discs on a noisy background, one in most cells of a 24 px grid."""
    rng = np.random.default_rng(seed)
    intensities = rng.normal(70, 12, shape)
    labels = np.zeros(shape, np.int32)
    rows, columns = np.mgrid[12 : shape[0] - 11 : 24, 12 : shape[1] - 11 : 24]
    for center in np.column_stack([rows.ravel(), columns.ravel()])[rng.random(rows.size) < 0.6]:
        disc_pixels = disk(center + rng.integers(-3, 4, 2), rng.uniform(6, 9), shape=shape)
        intensities[disc_pixels] += 110
        labels[disc_pixels] = labels.max() + 1
    pixels = np.dstack([intensities.clip(0, 255).astype(np.uint8)] * 3)
    return Sample(metadata=ImageMetadata(name=f"disc {seed}"), pixels=pixels, labels=labels)


def write_disc_dataset(directory, count=10):
    """Write `count` images and masks of discs to `directory`/images and `directory`/masks, and return `directory`."""
    (directory / "images").mkdir(parents=True)
    (directory / "masks").mkdir()
    for seed in range(count):
        sample = generate_disc_sample(seed, (96, 96 + 24 * (seed % 2)))
        filename = f"{chr(ord('a') + seed)}.tif"
        tifffile.imwrite(directory / "images" / filename, sample.pixels)
        tifffile.imwrite(directory / "masks" / filename, sample.labels.astype(np.uint16))
    return directory


def write_disc_sample(directory, name, seed, mask_directory=None, shape=(96, 96)):
    """Write an image of discs and, if `mask_directory` is given, its mask. Return the sample."""
    sample = generate_disc_sample(seed, shape)
    write_image(directory / f"{name}.tif", sample.pixels)
    if mask_directory:
        write_labels(mask_directory / f"{name}.tif", sample.labels)
    return sample


def write_keyence_jpeg(path, size=(128, 96)):
    """Write a JPEG whose calibration follows the image data, at offsets from the TIFF header of its EXIF segment."""

    def encode_jpeg(offset):
        entries = [(3, 3, 1, size[0]), (4, 3, 1, size[1]), (0x11, 7, 14, offset), (0x144, 7, 14, offset + 14)]
        exif = Image.Exif()
        exif[0x8769] = {0x927C: b"KmsFile\x01\x04\x00" + b"".join(struct.pack("<HHII", *entry) for entry in entries)}
        buffer = io.BytesIO()
        Image.fromarray(generate_disc_sample(0, (96, 128)).pixels).save(buffer, "JPEG", exif=exif, dpi=(96, 96))
        return buffer.getvalue()

    unpatched = encode_jpeg(0)
    calibration = b"".join(struct.pack("<4xHd", 5, value) for value in (4.0, 0.8))
    path.write_bytes(encode_jpeg(len(unpatched) - unpatched.index(b"Exif\0\0") - 6) + calibration)
    return path


def remove_first_feature(geojson_path):
    collection = json.loads(geojson_path.read_bytes())
    del collection["features"][0]
    geojson_path.write_text(json.dumps(collection))


def read_csv_rows(path):
    """Return the rows of a CSV file as dicts, or no rows if the file does not exist yet."""
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines())) if path.exists() else []


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def get_script_path(name):
    return str(Path(sysconfig.get_path("scripts"), name))


def has_launcher(arguments):
    return any(str(argument).startswith("hydra/launcher=") for argument in arguments)


def start_cli(command, *arguments, cwd, env=None):
    """Start dgwseg-`command` and return its process. A value of None in `env` removes that variable."""
    environment = dict(os.environ)
    if has_launcher(arguments):
        environment.pop("OMP_NUM_THREADS", None)  # launchers set it themselves, and conftest's value would hide that
    environment |= env or {}
    return subprocess.Popen(
        [get_script_path(f"dgwseg-{command}"), *map(str, arguments)],
        cwd=cwd,
        env={name: value for name, value in environment.items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )


def wait_for_exit(process, exit_status=0):
    """Return the output of `process`, which must end without a traceback. None expects any status but 0."""
    output = process.communicate(timeout=PROCESS_TIMEOUT_SECONDS)[0]
    return check_exit(process.returncode, output, exit_status)


def check_exit(actual_status, output, expected_status):
    if expected_status is None:
        assert actual_status != 0, output
    else:
        assert actual_status == expected_status, output
    assert "Traceback" not in output, output
    return output


def run_cli(command, *arguments, cwd, exit_status=0, env=None):
    """Run dgwseg-`command` and return its output. Libraries read `env` on import, so it needs a new interpreter."""
    if env or has_launcher(arguments) or not forked_cli.IS_SUPPORTED:
        return wait_for_exit(start_cli(command, *arguments, cwd=cwd, env=env), exit_status)
    return check_exit(*forked_cli.run_forked_command(command, arguments, cwd, PROCESS_TIMEOUT_SECONDS), exit_status)


def run_suggested_command(output, prefix, *arguments, cwd):
    """Run the command that follows `prefix` on a line of `output`, with further `arguments`."""
    line = next(line for line in output.splitlines() if line.startswith(prefix))
    script, *suggested_arguments = shlex.split(line.removeprefix(prefix))
    return run_cli(script.removeprefix("dgwseg-"), *suggested_arguments, *arguments, cwd=cwd)


def wait_until(condition, process):
    """Poll `condition` until it holds. Fail if `process` ends first."""
    deadline = time.monotonic() + CONDITION_TIMEOUT_SECONDS
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.05)
