"""Finding the height maps below a directory, and the images that they belong to."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from dgwseg.data.dataset import DatasetRecord
from dgwseg.data.diagnostics import Diagnostics
from dgwseg.data.discovery import FileListing
from dgwseg.data.file_names import LABEL_AFFIX, has_label_affix, sort_paths, strip_extension
from dgwseg.data.image_index import ImageIndex, get_base_directory
from dgwseg.data.inventory import STOPPED_BY_ERROR, Role
from dgwseg.exceptions import InputError, translate_read_errors
from dgwseg.storage.ownership import find_output_path
from dgwseg.text import format_list, normalize_name
from dgwseg.topography.formats.text import TEXT_SUFFIXES
from dgwseg.topography.formats.text_table import find_delimiter
from dgwseg.topography.formats.tiff import get_tiff_value_kind
from dgwseg.topography.reading import HEIGHT_SUFFIXES, TIFF_SUFFIXES

HEIGHT_WORDS = r"(?:height(?:s|[ _-]?maps?)?|topo(?:graphy)?|depth(?:[ _-]?map)?|dem|3d|z)"
HEIGHT_AFFIX = re.compile(rf"(?:^|[ _.-]+){HEIGHT_WORDS}$|^{HEIGHT_WORDS}[ _-]+")
PHOTOGRAPH_AFFIX = re.compile(r"[ _.-]+(?:colou?r|(?:laser\+)?optical|texture|intensity|photo|rgb)$")
"""What instruments append to the name of the image that they export with a map."""


class HeightListing(FileListing):
    """The height maps at or below `root`. `image_roots` are the paths of the job's images and masks."""

    def __init__(self, root: Path, image_roots: Sequence[Path], exclude: Sequence[str], table: Path | None) -> None:
        self.paths: list[Path] = []
        self._integer_tiffs: list[Path] = []
        self._table = table and table.resolve()
        self._shared_roots = [path.resolve() for path in image_roots if path.resolve().is_relative_to(root.resolve())]
        super().__init__(root, exclude=exclude)
        self.paths = self._remove_copies(self.paths or self._integer_tiffs)
        if not self.paths:
            advice = " ".join(self.inventory.summarize_unused()) or "Check the path."
            raise InputError(f"heights={root} holds no height map. {advice}")

    def _classify_file(self, path: Path) -> str:
        if reason := self.find_exclusion(path):
            return reason
        suffix = path.suffix.lower()
        if path == self.root:
            self.paths.append(path)
        elif suffix not in HEIGHT_SUFFIXES or path.resolve() == self._table:
            return "not a format of height maps"
        elif suffix in TIFF_SUFFIXES:
            return self._classify_tiff(path)
        elif suffix in TEXT_SUFFIXES and (find_output_path(path) or not _has_rows_of_numbers(path)):
            return "text without rows of heights"
        else:
            self.paths.append(path)
        return "a height map that this job does not need"

    def _classify_tiff(self, path: Path) -> str:
        """Distinguish heights from images and masks, which may be TIFF files in the same directories."""
        *directories, name = path.relative_to(self.root).parts
        is_named_as_heights = any(HEIGHT_AFFIX.search(normalize_name(part)) for part in (*directories, path.stem))
        if not is_named_as_heights and any(map(has_label_affix, (*directories, strip_extension(name)))):
            return "named as a mask, and not as a height map"
        value_kind: str | None = "f"  # A corrupt file is reported when it is read.
        with suppress(InputError), translate_read_errors(path, "a height map"):
            value_kind = get_tiff_value_kind(path)
        if value_kind is None:
            return "a colour image, and no height map"
        if value_kind == "f" or is_named_as_heights:
            self.paths.append(path)
        elif not any(path.resolve().is_relative_to(root) for root in self._shared_roots):
            self._integer_tiffs.append(path)
        return "an image of integers. If it holds heights, add _height to its name"

    def _remove_copies(self, paths: list[Path]) -> list[Path]:
        """Return `paths` without the exports of a map to other formats, and without identical files beside it."""
        originals_by_name: dict[tuple[Path, str], Path] = {}
        originals_by_size: dict[tuple[Path, int], list[Path]] = defaultdict(list)
        suffix_ranks = {suffix: rank for rank, suffix in enumerate(HEIGHT_SUFFIXES)}
        for path in sorted(paths, key=lambda path: (suffix_ranks.get(path.suffix.lower(), 0), len(path.name))):
            name = (path.parent, _remove_height_affix(get_height_stem(path)))
            candidates = originals_by_size[path.parent, path.stat().st_size]
            original = originals_by_name.get(name)
            if original is None or original.suffix.lower() == path.suffix.lower():
                original = next((file for file in candidates if filecmp.cmp(file, path, shallow=False)), None)
            if original:
                self.inventory.record(path, Role.UNUSED, f"a copy of {original.name}")
            else:
                originals_by_name.setdefault(name, path)
                candidates.append(path)
        return sort_paths(path for originals in originals_by_size.values() for path in originals)


def get_height_stem(path: Path) -> str:
    """Return the file's name without its extension, which may be `.ome.tif`."""
    return strip_extension(path.name) if path.suffix.lower() in TIFF_SUFFIXES else path.stem


def name_height_maps(listing: HeightListing) -> dict[str, Path]:
    """Return the maps by record name: the path below the listing's root, without its extension."""
    base_directory = get_base_directory(listing.root)
    return {
        (path.parent / get_height_stem(path)).relative_to(base_directory).as_posix(): path for path in listing.paths
    }


def pair_height_maps(
    paths_by_name: Mapping[str, Path], records: Sequence[DatasetRecord], diagnostics: Diagnostics
) -> dict[str, Path]:
    """Return the maps by the name of their record. Maps that are ambiguous, or belong to none, go to `diagnostics`."""
    names_by_key: dict[Path, list[str]] = defaultdict(list)
    for record in records:
        names_by_key[_get_record_key(record)].append(record.name)
    index = ImageIndex(names_by_key, Path())
    paths_by_record = defaultdict(list)
    for name, path in paths_by_name.items():
        *directories, stem = name.split("/")
        directory = Path(*map(_remove_height_affix, directories))
        keys = index.find_matches(directory / f"{stem}.tif", Path())
        keys = keys or index.find_matches(directory / f"{_remove_height_affix(stem) or 'mask'}.tif", Path())
        record_names = [record_name for key in keys for record_name in names_by_key[key]]
        diagnostics.inventory.record(path, Role.UNUSED, "a height map that belongs to no image")
        if len(record_names) > 1:
            diagnostics.inventory.record(path, Role.UNUSED, STOPPED_BY_ERROR)
            diagnostics.errors.append(
                f"{path} could belong to {format_list(record_names)}. Give it the directory and name of exactly one."
            )
        elif record_names:
            paths_by_record[record_names[0]].append(path)
    for record_name, paths in paths_by_record.items():
        if len(paths) > 1:
            diagnostics.errors.append(
                f"{record_name} has several height maps: {format_list(list(map(str, paths)))}. Keep one, or exclude "
                "the others with exclude=PATTERN."
            )
    return {record_name: paths[0] for record_name, paths in paths_by_record.items()}


def _get_record_key(record: DatasetRecord) -> Path:
    """Return a relative path under which `ImageIndex` finds the record, without affixes that its map cannot have."""
    *directories, stem = record.name.split("/")
    stem = normalize_name(strip_extension(stem))
    if record.image is None:
        stem = LABEL_AFFIX.sub("", stem)
    return Path(*directories, f"{PHOTOGRAPH_AFFIX.sub('', stem) or 'image'}.tif")


def _remove_height_affix(name: str) -> str:
    return HEIGHT_AFFIX.sub("", normalize_name(name))


def _has_rows_of_numbers(path: Path) -> bool:
    """Return whether a text file may hold a map. One that cannot be opened does, so that reading it reports why."""
    with suppress(OSError):
        return find_delimiter(path) is not None
    return True
