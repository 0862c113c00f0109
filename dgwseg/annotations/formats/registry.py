"""The list of vector label formats, and reading a file, which may be compressed, in any of them."""

import gzip
import io
import zipfile
from importlib import import_module
from pathlib import Path

from dgwseg.annotations.formats import coco
from dgwseg.annotations.formats.base import FileMember, LabelFile, LabelFormat
from dgwseg.annotations.formats.zip_members import read_zip_member
from dgwseg.annotations.shapes import VectorAnnotation
from dgwseg.config.labels import LabelRules
from dgwseg.exceptions import InputError, translate_read_errors

FORMAT_MODULES = (
    "imagej_roi",
    "labelme",
    "geojson",
    "coco",
)
"""The modules of this package that define a `FORMAT`. A file is parsed by the first that accepts it."""

FORMATS: tuple[LabelFormat, ...] = tuple(import_module(f"{__package__}.{name}").FORMAT for name in FORMAT_MODULES)
FORMAT_SUFFIXES = tuple(dict.fromkeys(suffix for label_format in FORMATS for suffix in label_format.suffixes))
VECTOR_SUFFIXES = (".geojson.gz", ".geojson.zip", *FORMAT_SUFFIXES, ".zip", coco.MEMBER_SUFFIX)
"""The suffixes of label files that contain shapes and not pixels. Compound suffixes are first."""
MAX_CONTENT_BYTES = 10**9


def is_vector_file(path: Path) -> bool:
    """Return whether the suffix of `path` is that of a vector label file."""
    return path.name.lower().endswith(VECTOR_SUFFIXES)


def read_vector_annotation(path: Path, rules: LabelRules) -> VectorAnnotation:
    """Return the shapes in a vector label file of any registered format."""
    if path.suffix == coco.MEMBER_SUFFIX:  # a virtual path, with no file to open
        return coco.read_coco(path)
    with translate_read_errors(path, "outlines"):
        file = LabelFile(path=path, members=_read_members(path), rules=rules)
        for label_format in FORMATS:
            if label_format.accepts(file):
                return label_format.parse(file)
    if len(file.members) > 1:
        raise InputError(f"{path} contains {len(file.members)} label files. Extract it, so each image has its own.")
    format_names = ", ".join(label_format.name for label_format in FORMATS)
    raise InputError(f"{path} is not in a supported label format. Export the labels as one of: {format_names}.")


def _read_members(path: Path) -> list[FileMember]:
    _validate_byte_count(path, path.stat().st_size)
    match path.suffix.lower():
        case ".gz":
            with gzip.open(path) as file:
                content = file.read(MAX_CONTENT_BYTES + 1)
            _validate_byte_count(path, len(content))
            return [FileMember(path.stem, content)]
        case ".zip":
            return _read_zip_members(path)
    return [FileMember(path.name, path.read_bytes())]


def _read_zip_members(path: Path) -> list[FileMember]:
    content = path.read_bytes()
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        entries = [(entry.filename.rpartition("/")[2], entry) for entry in archive.infolist()]
        label_entries = [(name, entry) for name, entry in entries if _is_label_member(name)]
        if entries and not label_entries:
            raise InputError(
                f"{path} contains no label files ({', '.join(FORMAT_SUFFIXES)}). "
                "Save it from Fiji's ROI Manager or from QuPath."
            )
        _validate_byte_count(path, sum(entry.file_size for _, entry in label_entries))
        return [FileMember(name, read_zip_member(archive, content, entry)) for name, entry in label_entries]


def _is_label_member(name: str) -> bool:
    return name.lower().endswith(FORMAT_SUFFIXES) and not name.startswith(".")


def _validate_byte_count(path: Path, byte_count: int) -> None:
    if byte_count > MAX_CONTENT_BYTES:
        raise InputError(f"{path} exceeds the limit of 1 GB of outlines. Export the labels as a mask.")
