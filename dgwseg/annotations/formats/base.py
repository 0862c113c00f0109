"""The interface of a vector label format."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from dgwseg.annotations.formats.json_rings import parse_json_with_rings
from dgwseg.annotations.shapes import VectorAnnotation
from dgwseg.config.labels import LabelRules

JSON_SUFFIXES = (".geojson", ".json")


class FileMember(NamedTuple):
    """One decompressed file: a member of an archive, or the label file itself."""

    name: str
    content: bytes


@dataclass(frozen=True, kw_only=True)
class LabelFile:
    """The input of a parser. It has exactly one member, unless the format has `one_file_per_shape`."""

    path: Path
    members: list[FileMember]
    rules: LabelRules

    @cached_property
    def document(self) -> Any:
        """The first member, parsed as JSON. A list of vertices may be an array."""
        return parse_json_with_rings(self.members[0].content)


@dataclass(frozen=True, kw_only=True)
class LabelFormat:
    """A vector label format. Each module in the registry defines one as `FORMAT`."""

    name: str
    """For error messages."""
    suffixes: tuple[str, ...]
    """In lower case, before any compression. Files with these suffixes are discovered as label files."""
    parse: Callable[[LabelFile], VectorAnnotation]
    """Returns the shapes. The registry adds the file's path to any exception, such as `FormatError`."""
    matches: Callable[[LabelFile], bool] | None = None
    """Recognizes the format by its content. Required only if another format has the same suffix."""
    one_file_per_shape: bool = False
    """Whether the labels of one image may be a zip archive with any number of members."""

    def accepts(self, file: LabelFile) -> bool:
        """Return whether `file` is in this format."""
        if len(file.members) != 1 and not self.one_file_per_shape:
            return False
        if not all(member.name.lower().endswith(self.suffixes) for member in file.members):
            return False
        return self.matches is None or self.matches(file)
