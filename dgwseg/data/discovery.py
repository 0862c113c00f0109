"""Listing the files below a directory, and classifying each as raster, vector labels or unused."""

import json
import mimetypes
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import combinations
from pathlib import Path

from dgwseg.annotations.formats.coco import list_coco_members
from dgwseg.annotations.formats.registry import is_vector_file
from dgwseg.data.file_names import LABEL_AFFIX, RASTER_SUFFIXES, sort_paths
from dgwseg.data.inventory import InputInventory, Role
from dgwseg.exceptions import InputError
from dgwseg.imaging.decoding import open_raster
from dgwseg.storage.manifest import JOB_FILENAME
from dgwseg.storage.ownership import find_output_path
from dgwseg.text import normalize_name

SYSTEM_FILE_PREFIXES = (".", "~$", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "Thumbs.db", "desktop.ini")
OUTPUT_FILE_PREFIXES = ("mlruns", "mlflow.db", JOB_FILENAME)
OUTPUT_FILE_REASON = "dgwseg's own results"
CELLPOSE_FIGURE = re.compile(r".+_(?:(?:outlines|flows|dp)_cp_masks|cp_output)")
"""The stems of the files that Cellpose's `io.save_masks` writes in addition to the masks."""
MEDIA_TYPES = mimetypes.MimeTypes()
"""Python's built-in table, which is the same on every system."""
MICROSCOPE_SUFFIXES = (".czi", ".dm3", ".dm4", ".lif", ".lsm", ".nd2", ".oir", ".vk4", ".vk6", ".vk7", ".vsi", ".zvi")
UNSUPPORTED_LABEL_FORMATS = {
    rb"_seg\.npy\0": "Cellpose's own format. In Cellpose, choose File > Save masks as PNG/tif",
    rb'(?s)\.json\0.*("_via_|"shape_attributes")': "VIA's own format. In VIA, choose Annotation > Export as COCO",
    rb"\.txt\0\d+( [01]\.\d+| [01]){4}": "YOLO's format. Export the labels as COCO or as masks",
}
"""Export advice, by a pattern for the end of the file name, a null byte, and the start of the content."""
SIGNATURE_BYTES = 4096
MAX_INSPECTED_JSON_BYTES = 10**9


class FileListing:
    """The files at or below `root`, except those below `skipped_directory` or matching a pattern in `exclude`.

    `inventory` lists every file as unused. The code that uses a file replaces its record.
    """

    def __init__(self, root: Path, *, skipped_directory: Path | None = None, exclude: Sequence[str] = ()) -> None:
        if not root.exists():
            raise InputError(f"{root} does not exist. Check the path (the working directory is {Path.cwd()}).")
        self.root = root
        self.rasters: list[Path] = []
        """Images and masks."""
        self.vector_files: list[Path] = []
        """Files of outlines. A COCO file has one path for each of its images."""
        self.generated_masks: set[Path] = set()
        """The rasters that dgwseg wrote as masks, which are never images."""
        self.unsupported_images: list[Path] = []
        self.unsupported_labels: list[Path] = []
        self.inventory = InputInventory()
        self.matched_patterns: set[str] = set()
        self._exclude = exclude
        self._skipped_directory = skipped_directory.resolve() if skipped_directory else None
        self._visited_directories: set[Path] = set()
        paths = sort_paths(self._walk(root)) if root.is_dir() else [root]
        for path in paths:
            self.inventory.record(path, Role.UNUSED, self._classify_file(path))

    def find_exclusion(self, path: Path) -> str | None:
        """Return the reason to report if a pattern in `exclude` matches `path`, and otherwise None.

        A pattern matches any consecutive components of the path relative to `root`. It may start with `root`.
        """
        parts = [normalize_name(part) for part in path.relative_to(self.root).parts]
        for pattern in self._exclude:
            root_prefix = f"{normalize_name(self.root.as_posix())}/"
            relative_pattern = normalize_name(pattern).replace("\\", "/").removeprefix(root_prefix).rstrip("/")
            # Brackets are literal, since the names of tiles contain them.
            escaped_pattern = relative_pattern.replace("[", "[[]")
            subpaths = ("/".join(parts[start:stop]) for start, stop in combinations(range(len(parts) + 1), 2))
            if any(fnmatchcase(subpath, escaped_pattern) for subpath in subpaths):
                self.matched_patterns.add(pattern)
                return f"matches exclude={pattern}"
        return None

    def _walk(self, directory: Path) -> Iterator[Path]:
        self._visited_directories.add(directory.resolve())
        with os.scandir(directory) as entries:
            children = sorted((entry.name, entry.is_dir()) for entry in entries)
        for name, is_directory in children:
            path = directory / name
            if name.startswith(SYSTEM_FILE_PREFIXES):
                self.inventory.record(path, Role.UNUSED, "hidden, or a file of the operating system")
            elif name.startswith(OUTPUT_FILE_PREFIXES):
                self.inventory.record(path, Role.UNUSED, OUTPUT_FILE_REASON)
            elif not is_directory:
                yield path
            elif path.resolve() in self._visited_directories:
                self.inventory.record(path, Role.UNUSED, "a link to a directory that is already read")
            elif path.resolve() != self._skipped_directory:
                yield from self._walk(path)

    def _classify_file(self, path: Path) -> str:
        """Add `path` to the list for its format, and return the reason to report if no job uses it."""
        if reason := self.find_exclusion(path):
            return reason
        output_path = find_output_path(path)
        if path.suffix.lower() in RASTER_SUFFIXES:
            return self._classify_raster(path, output_path)
        if is_vector_file(path) and (members := _list_vector_members(path)):
            for member in members:
                if reason := self.find_exclusion(member):
                    self.inventory.record(member, Role.UNUSED, reason)
                else:
                    self.vector_files.append(member)
            return "labels that this job does not need"
        if output_path:
            return OUTPUT_FILE_REASON
        if advice := _find_export_advice(path):
            self.unsupported_labels.append(path)
            return advice
        if _has_raster_suffix(path):
            self.unsupported_images.append(path)
            return "not a format that dgwseg reads. Export images as TIFF or PNG"
        return "neither an image nor labels"

    def _classify_raster(self, path: Path, output_path: Path | None) -> str:
        role = _read_embedded_role(path)
        if role == "labels" or (output_path and LABEL_AFFIX.search(output_path.parts[0])):
            self.rasters.append(path)
            self.generated_masks.add(path)
            return OUTPUT_FILE_REASON
        if output_path or role in ("preview", "probabilities", "heights"):
            return OUTPUT_FILE_REASON
        if CELLPOSE_FIGURE.fullmatch(normalize_name(path.stem)):
            return "a figure from Cellpose, and no mask"
        self.rasters.append(path)
        return "a picture that this job does not need"


def _read_embedded_role(path: Path) -> str | None:
    """Return the role that dgwseg stored in a raster that it wrote, such as `labels`."""
    with suppress(InputError), open_raster(path) as raster:  # A corrupt file is reported when it is decoded.
        return raster.dgwseg_role
    return None


def _list_vector_members(path: Path) -> list[Path]:
    """Return one label path for each image in `path`, and none for a JSON file that contains no labels.

    Malformed JSON counts as labels, so that reading it reports the error.
    """
    if path.suffix.lower() != ".json" or path.stat().st_size > MAX_INSPECTED_JSON_BYTES:
        return [path]
    content = path.read_bytes()
    if b'"annotations"' in content and b'"file_name"' in content:
        return list_coco_members(path)
    with suppress(ValueError, RecursionError):
        has_label_keys = re.search(rb'"(shapes|features|geometry|coordinates)"', content)
        if not has_label_keys and isinstance(json.loads(content), dict):
            return []
    return [path]


def _find_export_advice(path: Path) -> str | None:
    """Return the advice from `UNSUPPORTED_LABEL_FORMATS` if `path` has one of those formats."""
    with suppress(OSError), path.open("rb") as file:
        signature = normalize_name(path.name).encode(errors="replace") + b"\0" + file.read(SIGNATURE_BYTES)
        for pattern, advice in UNSUPPORTED_LABEL_FORMATS.items():
            if re.search(pattern, signature):
                return advice
    return None


def _has_raster_suffix(path: Path) -> bool:
    """Return whether the suffix of `path` is that of any format that can hold a micrograph or a mask."""
    media_type = MEDIA_TYPES.guess_file_type(path)[0] or ""
    is_raster = media_type.startswith("image/") and not re.search("svg|icon|[ew]mf", media_type)
    return is_raster or path.suffix.lower() in MICROSCOPE_SUFFIXES
