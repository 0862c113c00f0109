"""tracks.csv of dgwseg-wear."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from dgwseg.storage.files import write_csv
from dgwseg.wear.tracker import TrackedImage

TRACK_COLUMNS = [
    "spot",
    "track",
    "stage",
    "image",
    "grit",
    "fate",
    "x_px",
    "y_px",
    "area_px",
    "area_um2",
    "area_change",
    "change",
    "class_name",
    "protrusion_um",
    "height_loss_um",
]


def write_tracks_table(path: Path, images: Iterable[TrackedImage]) -> None:
    """Write a row for each grit of each image, and one without measurements where a track ends."""
    write_csv(path, TRACK_COLUMNS, chain.from_iterable(map(_iter_track_rows, images)))


def _iter_track_rows(image: TrackedImage) -> Iterator[dict[str, Any]]:
    yield from _iter_rows(image, track=image.ended_track_ids, fate=image.ended_fates, change=image.ended_changes)
    x, y = image.centroids.round(1).T
    pixel_size_um = image.source.pixel_size_um or math.nan
    yield from _iter_rows(
        image,
        track=image.track_ids,
        grit=image.label_ids,
        fate=image.fates,
        x_px=x,
        y_px=y,
        area_px=image.areas.astype(int),
        area_um2=(image.areas * pixel_size_um**2).round(3),
        area_change=image.area_changes.round(3),
        change=image.changes,
        class_name=image.class_names,
        protrusion_um=image.protrusions_um.round(3),
        height_loss_um=image.height_losses_um.round(3),
    )


def _iter_rows(image: TrackedImage, /, **columns: NDArray) -> Iterator[dict[str, Any]]:
    identifiers = {"spot": image.spot, "stage": image.stage, "image": image.source.name}
    for values in zip(*(column.tolist() for column in columns.values()), strict=True):
        yield identifiers | dict(zip(columns, values, strict=True))
