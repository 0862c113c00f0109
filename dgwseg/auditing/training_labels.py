"""The reviewed frames as label files that dgwseg-train reads."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dgwseg.annotations.class_map import build_class_map
from dgwseg.annotations.class_names import parse_class_name
from dgwseg.annotations.export import write_geojson
from dgwseg.annotations.label_image import IGNORE_LABEL
from dgwseg.auditing.box import Box
from dgwseg.auditing.outline import Outline, rasterize_outlines
from dgwseg.auditing.predicted_image import PredictedImage
from dgwseg.auditing.store import Review


def write_training_labels(path: Path, image: PredictedImage, reviews: Sequence[tuple[Box, Review]]) -> None:
    """Write a GeoJSON file in which each reviewed frame of `image` is a checked region with its objects."""
    outlines: list[Outline] = []
    checked_mask = np.zeros(image.box.shape, bool)
    for frame, review in reviews:
        checked_mask[frame.slices] = image.labels[frame.slices] != IGNORE_LABEL
        if review.ignored:
            checked_mask[frame.slices] &= ~review.ignored.get_mask_in(frame)
        # A grit on the border between two frames is in both reviews. The later one counts.
        outlines = [
            outline
            for outline in outlines
            if 2 * sum(map(outline.count_common_pixels, review.outlines)) <= outline.area
        ]
        outlines += review.outlines
    labels = rasterize_outlines(outlines, image.box)
    class_map = None
    if any(outline.class_name for outline in outlines):
        classes = [parse_class_name(outline.class_name) for outline in outlines]
        non_grit_names = {name for name, is_grit in classes if not is_grit}
        labels, class_map = build_class_map(labels, [name for name, _ in classes], non_grit_names=non_grit_names)
    write_geojson(path, labels, image.orientation, class_map=class_map, checked_mask=checked_mask)
