"""Counting frames that tile the specimen, and the random order in which they are reviewed."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import cv2
import numpy as np

from dgwseg.annotations.label_image import IGNORE_LABEL, LabelImage
from dgwseg.auditing.box import Box
from dgwseg.auditing.predicted_image import PredictedImage
from dgwseg.metrology.array_types import FloatArray
from dgwseg.metrology.audit_intervals import MIN_FRAME_COUNT

GRITS_PER_FRAME = 8
"""The mean number of predicted grits in a frame."""
MIN_FRAMES_PER_WHEEL = 32
"""Keeps the frames small where the model finds few of the grits."""
COUNT_WEIGHT = 0.4
GRIT_AREA_WEIGHT = 0.3
SPECIMEN_AREA_WEIGHT = 0.3
"""A wheel's frames are equal in this weighted sum of their predicted grits, those grits' area, and their own area."""
SAMPLES_PER_FRAME_SIDE = 48
"""The specimen is divided on a grid with about this many cells along a frame's side."""


@dataclass(frozen=True, kw_only=True)
class Frame:
    image_name: str
    box: Box


def tile_wheels(images: Sequence[PredictedImage], frame_size: int | None = None) -> list[list[Frame]]:
    """Return, for each wheel, frames that tile the specimen of its images.

    `frame_size` is their mean side length in pixels. None derives it from the number of predicted grits.
    """
    images_by_wheel = defaultdict(list)
    for image in images:
        images_by_wheel[image.measurement.source.wheel].append(image)
    return [_tile_wheel(wheel_images, frame_size) for wheel_images in images_by_wheel.values()]


def shuffle_frames(frames_by_wheel: Sequence[Sequence[Frame]], rng: np.random.Generator) -> list[Frame]:
    """Return all frames in an order of which every prefix is a random sample.

    All frames of a wheel have the same probability of being in a prefix. The wheels take turns, starting with two
    frames each.
    """
    sequences = [[frames[index] for index in draw_stratified_order(len(frames), rng)] for frames in frames_by_wheel]
    sequences = [sequences[index] for index in rng.permutation(len(sequences))]
    first_frames = [frame for sequence in sequences for frame in sequence[:2]]
    later_rounds = zip_longest(*(sequence[2:] for sequence in sequences))
    return first_frames + [frame for frames in later_rounds for frame in frames if frame]


def draw_stratified_order(count: int, rng: np.random.Generator) -> list[int]:
    """Return a permutation of `range(count)` in which every prefix is spread evenly over the range.

    The two halves of the range alternate, recursively. A random cyclic shift then gives every index exactly the same
    probability at each position, which halves of unequal size would not.
    """

    def interleave_halves(start: int, stop: int) -> list[int]:
        if stop - start == 1:
            return [start]
        middle = (start + stop) // 2
        halves = [interleave_halves(start, middle), interleave_halves(middle, stop)]
        if rng.random() < 0.5:
            halves.reverse()
        return [index for pair in zip_longest(*halves) for index in pair if index is not None]

    shift = int(rng.integers(count))
    return [(index + shift) % count for index in interleave_halves(0, count)]


def _tile_wheel(images: Sequence[PredictedImage], frame_size: int | None) -> list[Frame]:
    """Return the frames of one wheel. Similar images are adjacent, and so are the frames of an image."""
    measurements = [image.measurement for image in images]
    is_calibrated = all(measurement.source.pixel_size_um for measurement in measurements)
    pixel_areas = np.array([(image.source.pixel_size_um or 1) if is_calibrated else 1 for image in measurements]) ** 2
    pixel_areas = pixel_areas / pixel_areas.max()  # so that a common pixel size does not move any frame
    grit_counts = np.array([len(measurement.grits) for measurement in measurements])
    grit_areas = np.array([measurement.grits.area.sum() for measurement in measurements])
    specimen_areas = np.array([image.pixel_count for image in images])

    # Masses are per grit, per grit pixel and per specimen pixel.
    grit_mass = COUNT_WEIGHT / max(int(grit_counts.sum()), 1)
    grit_pixel_masses = GRIT_AREA_WEIGHT * pixel_areas / (grit_areas @ pixel_areas or 1)
    pixel_masses = SPECIMEN_AREA_WEIGHT * pixel_areas / (specimen_areas @ pixel_areas)
    image_masses = grit_mass * grit_counts + grit_pixel_masses * grit_areas + pixel_masses * specimen_areas
    total_count = max(grit_counts.sum() / GRITS_PER_FRAME, MIN_FRAMES_PER_WHEEL)
    if frame_size:
        total_count = max(specimen_areas.sum() / frame_size**2, MIN_FRAME_COUNT)
    frame_counts = total_count * image_masses / image_masses.sum()

    frames = []
    for index in np.argsort(grit_areas / specimen_areas, kind="stable").tolist():
        grits = measurements[index].grits
        label_masses = np.full(grits.label.max(initial=0) + 2, pixel_masses[index])
        label_masses[grits.label] += grit_mass / grits.area + grit_pixel_masses[index]
        label_masses[IGNORE_LABEL] = 0
        boxes = _tile_image(images[index], label_masses, max(1, round(frame_counts[index])))
        frames += [Frame(image_name=images[index].name, box=box) for box in boxes]
    return frames


def _tile_image(image: PredictedImage, label_masses: FloatArray, frame_count: int) -> Iterator[Box]:
    """Yield about `frame_count` boxes of equal mass, each cropped to its specimen pixels."""
    labels = image.labels
    step = max(1, int(math.sqrt(image.pixel_count / frame_count) / SAMPLES_PER_FRAME_SIDE))
    masses = label_masses[labels[::step, ::step]]
    for cell_box in _split_box(masses, Box.from_shape(masses.shape), frame_count):
        box = Box(*(step * coordinate for coordinate in cell_box)).intersect(Box.from_shape(labels.shape))
        if specimen_box := _find_specimen_box(labels, box):
            yield specimen_box


def _split_box(masses: FloatArray, box: Box, count: int) -> Iterator[Box]:
    """Yield `count` boxes of equal mass, by splitting the longer side of `box`'s non-zero part recursively."""
    column_masses, row_masses = (masses[box.slices].sum(axis=axis) for axis in (0, 1))
    is_wide = np.count_nonzero(column_masses) >= np.count_nonzero(row_masses)
    profile = column_masses if is_wide else row_masses
    if count == 1 or np.count_nonzero(profile) < 2:
        yield box
        return
    first_count = count // 2
    cumulative_masses = np.cumsum(profile)
    offset = min(int(np.searchsorted(cumulative_masses, profile.sum() * first_count / count)) + 1, len(profile) - 1)
    if is_wide:
        first, second = box._replace(right=box.left + offset), box._replace(left=box.left + offset)
    else:
        first, second = box._replace(bottom=box.top + offset), box._replace(top=box.top + offset)
    yield from _split_box(masses, first, first_count)
    yield from _split_box(masses, second, count - first_count)


def _find_specimen_box(labels: LabelImage, box: Box) -> Box | None:
    left, top, width, height = cv2.boundingRect((labels[box.slices] != IGNORE_LABEL).view(np.uint8))
    return Box.from_size(box.left + left, box.top + top, width, height) if width else None
