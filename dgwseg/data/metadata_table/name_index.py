"""Resolving the `image` cell of a table row to the name of an image in the dataset."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from dgwseg.data.file_names import strip_extension
from dgwseg.data.metadata_table.records import validate_cell_text
from dgwseg.text import format_list, normalize_name

OTHER_EXTENSION = re.compile(r"\.[a-z][a-z\d]{1,3}$")
"""The extension of a height map, such as `.vk4`. The ending of a name such as `w1.5` is none."""


class ImageNameIndex:
    """Image names by every suffix of their path. A key with a leading slash is a complete name."""

    def __init__(self, image_names: Iterable[str]) -> None:
        self._names_by_key: dict[str, list[str]] = defaultdict(list)
        for name in image_names:
            parts = normalize_name(name).split("/")
            suffixes = {"/".join(parts[start:]) for start in range(len(parts))}
            # Spreadsheets drop the leading zeros of a name such as 007.
            numeric_name = re.sub(r"^0+(?=\d+$)", "", parts[-1])
            for key in {f"/{normalize_name(name)}", *suffixes, *map(strip_extension, suffixes), numeric_name}:
                self._names_by_key[key].append(name)

    def find_image(self, cells: Mapping[str, str]) -> str | None:
        """Return the image that a row's cells name, or None. Raise ValueError if several images match.

        Among several matches, those in a directory named like the row's wheel or type take precedence.
        """
        image_cell = validate_cell_text(cells["image"])
        parts = normalize_name(image_cell).removeprefix("'").replace("\\", "/").split("/")
        directory_names = {normalize_name(cells.get(column, "")) for column in ("wheel", "type")}
        for start in range(len(parts)):
            suffix = "/".join(parts[start:])
            keys = [f"/{suffix}", f"/{strip_extension(suffix)}"]
            # The cell's leading directories may be dropped, but only to match a complete name: B/x is not A/x.
            if start == 0:
                keys += [suffix, strip_extension(suffix)]
                keys.append(OTHER_EXTENSION.sub("", suffix))
            for key in keys:
                matches = self._names_by_key.get(key, [])
                preferred = [name for name in matches if directory_names & set(normalize_name(name).split("/")[:-1])]
                matches = preferred or matches
                if len(matches) > 1:
                    raise ValueError(f"{image_cell} could be {format_list(matches)}. Write it as one of those")
                if matches:
                    return matches[0]
        return None
