"""A class map in a private tag of a label TIFF. Other programs see an ordinary label image."""

import io
from pathlib import Path

import numpy as np
from tifffile import DATATYPE, TiffFile

from dgwseg.annotations.class_map import ClassMap
from dgwseg.exceptions import FormatError, translate_read_errors
from dgwseg.imaging.arrays import ImageShape

CLASS_MAP_TAG = 65117
"""In the range 65000 to 65535, which the TIFF specification leaves to private use."""
PLANE_TYPES = {"indices": np.uint8, "non_grit_labels": np.int32, "wear_flats": np.bool_}


def encode_class_map_tag(class_map: ClassMap) -> tuple[int, int, int, bytes, bool]:
    """Return an entry of tifffile's `extratags`, whose value is a NumPy .npz archive."""
    planes = {name: plane for name in PLANE_TYPES if (plane := getattr(class_map, name)) is not None}
    buffer = io.BytesIO()
    np.savez_compressed(
        buffer,
        names=np.array(class_map.names, str),
        non_grit_names=np.array(sorted(class_map.non_grit_names), str),
        **planes,
    )
    content = buffer.getvalue()
    return CLASS_MAP_TAG, DATATYPE.UNDEFINED, len(content), content, True


def read_class_map_tag(path: Path, shape: ImageShape) -> ClassMap | None:
    """Return the class map in a label TIFF of the size `shape`, or None if it has none."""
    with translate_read_errors(path, "labels"), TiffFile(path) as tiff:
        if (content := tiff.pages.first.tags.valueof(CLASS_MAP_TAG)) is None:
            return None
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            planes = {
                name: archive[name].astype(dtype, copy=False) for name, dtype in PLANE_TYPES.items() if name in archive
            }
            names = tuple(archive["names"].tolist())
            non_grit_names = frozenset(archive["non_grit_names"].tolist())
        if any(plane.shape != shape for plane in planes.values()) or planes["indices"].max() > len(names):
            raise FormatError("its embedded classes do not match its pixels")
        return ClassMap(names=names, non_grit_names=non_grit_names, **planes)
