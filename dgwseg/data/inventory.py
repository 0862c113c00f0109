"""The record of every input that a job found, and of what the job did with it."""

from collections import defaultdict
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from dgwseg.annotations.formats import coco
from dgwseg.storage.files import write_csv
from dgwseg.text import format_list

INVENTORY_FILE = "inputs.csv"
INVENTORY_COLUMNS = ("path", "role", "reason")
MAX_PATHS_PER_LINE = 4
MAX_SUMMARY_LINES = 15
STOPPED_BY_ERROR = "stopped by an error"
"""The reason for an input that an error message names, and that a summary therefore omits."""


class Role(StrEnum):
    """What a job uses an input for."""

    IMAGE = "image"
    LABELS = "labels"
    HEIGHTS = "heights"
    TABLE = "table"
    REGION = "region"
    METADATA = "metadata"
    LOGO = "logo"
    UNUSED = "unused"


@dataclass(frozen=True, kw_only=True)
class InputRecord:
    path: Path
    """A file or directory, or the name of an array."""
    role: Role
    reason: str
    part: str = ""
    """The part of the file that this record is about, such as `row 7`. Empty for the whole file."""

    def describe_location(self) -> str:
        return f"{self.path} [{self.part}]" if self.part else str(self.path)


class InputInventory:
    """One record for each input file, and one for each part of a file that was not used."""

    def __init__(self) -> None:
        self._records: dict[tuple[Path, str], InputRecord] = {}
        self._reported: set[InputRecord] = set()

    def record(self, path: Path | str, role: Role | str, reason: str = "", *, part: str = "") -> None:
        """Set the role of `path`, or of one `part` of it. This replaces an earlier record of the same input.

        The labels of one image in a COCO file are a part of that file, which is in use if any of its parts is.
        """
        file, member = split_coco_member(Path(path))
        part = ", ".join(filter(None, (member, part)))
        if member and role != Role.UNUSED:
            self._records.pop((file.absolute(), part), None)
            part = reason = ""
        self._records[file.absolute(), part] = InputRecord(path=file, role=Role(role), reason=reason, part=part)

    def update(self, inventory: InputInventory) -> None:
        """Add the records of `inventory`. An input that is in use here keeps its role."""
        for key, record in inventory._records.items():
            if key not in self._records or self._records[key].role == Role.UNUSED:
                self._records[key] = record

    @property
    def records(self) -> list[InputRecord]:
        return sorted(self._records.values(), key=lambda record: record.path.as_posix())

    @property
    def unused(self) -> list[InputRecord]:
        return [record for record in self.records if record.role == Role.UNUSED]

    @property
    def rows(self) -> list[dict[str, str]]:
        """The rows of inputs.csv."""
        return [
            {
                "path": record.path.as_posix(),
                "role": record.role.value,
                "reason": f"{record.part}: {record.reason}" if record.part else record.reason,
            }
            for record in self.records
        ]

    def write_csv(self, path: Path) -> None:
        write_csv(path, INVENTORY_COLUMNS, self.rows)

    def summarize_unused(self) -> list[str]:
        """Return one line for each reason for which inputs were left out."""
        return _summarize_records(self.unused)

    def pop_summary(self) -> list[str]:
        """Return the lines of `summarize_unused` for the records that no earlier call has covered."""
        records = [record for record in self.unused if record not in self._reported]
        self._reported.update(records)
        return _summarize_records(records)


def split_coco_member(path: Path) -> tuple[Path, str]:
    """Return the file that holds the labels `path`, and the image's name in it if that is a COCO file."""
    if path.suffix == coco.MEMBER_SUFFIX and (file := next(filter(Path.is_file, path.parents), None)):
        return file, path.relative_to(file).as_posix().removesuffix(coco.MEMBER_SUFFIX)
    return path, ""


def _summarize_records(records: list[InputRecord]) -> list[str]:
    locations_by_reason = defaultdict(list)
    for record in records:
        if record.reason != STOPPED_BY_ERROR:
            locations_by_reason[record.reason].append(record.describe_location())
    lines = [
        f"Left out: {format_list(locations, MAX_PATHS_PER_LINE)} ({reason})."
        for reason, locations in locations_by_reason.items()
    ]
    if (excess := len(lines) - MAX_SUMMARY_LINES) > 1:
        return [
            *lines[:MAX_SUMMARY_LINES],
            f"Left out: more inputs, for {excess:,} other reasons. See {INVENTORY_FILE}.",
        ]
    return lines
