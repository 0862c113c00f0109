"""Atomic writes that never leave a partial file, and never overwrite a file that the user modified."""

import csv
import json
import logging
import math
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

from dgwseg.exceptions import InputError
from dgwseg.storage.manifest import compute_file_checksum, find_manifest, is_user_modified
from dgwseg.text import escape_formula, format_list

logger = logging.getLogger(__name__)

RETRY_DELAYS_SECONDS = (0, 0.05, 0.2, 0.75, 2)


class OverwriteError(InputError):
    """A file could not be replaced. Its content is unchanged."""


def require_replaceable(*paths: Path) -> None:
    """Raise `OverwriteError` if the user created or modified any of `paths` in an output directory."""
    if modified_paths := [str(path) for path in paths if is_user_modified(path)]:
        raise OverwriteError(
            f"{format_list(modified_paths)} was edited and would be lost. Move it, or give another out=."
        )


@contextmanager
def warn_on_overwrite_error() -> Iterator[None]:
    """Log an `OverwriteError` in the block as a warning. Use it for optional outputs."""
    try:
        yield
    except OverwriteError as error:
        logger.warning("Not brought up to date: %s", error)


@contextmanager
def atomic_write(path: Path, base_checksum: str | None = None) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block succeeds.

    In an output directory, only a file that dgwseg wrote is replaced. To save an edit of any other file, pass the
    checksum of the version that was read as `base_checksum`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".draft-{path.name}")
    try:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        if not (base_checksum and path.is_file() and compute_file_checksum(path) == base_checksum):
            require_replaceable(path)
        if location := find_manifest(path):
            manifest, name = location
            manifest.append([(name, compute_file_checksum(temporary_path))])
        move_file(temporary_path, path)
    except OSError as error:
        # A failed write reports no filename, or the temporary one.
        if error.errno and error.filename in (None, str(temporary_path)):
            error.filename = str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def move_file(source: Path, target: Path, reported_path: Path | None = None) -> None:
    """Rename `source` to `target`, or raise `OverwriteError` for `reported_path`, which defaults to `target`.

    Windows refuses while another program has either file open: a virus scanner briefly, and Excel until it closes.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    for delay in RETRY_DELAYS_SECONDS:
        time.sleep(delay)
        with suppress(PermissionError):
            source.replace(target)
            return
    raise OverwriteError(
        f"{reported_path or target} is open in another program, or read-only. Close it, and run the command again."
    )


def copy_files(source: Path, target: Path) -> None:
    """Copy the files of the directory `source` to `target`. JSON files describe the others, and are copied last."""
    files = sorted(source.glob("[!.]*"), key=lambda file: file.suffix == ".json")
    require_replaceable(*(target / file.name for file in files))
    for file in files:
        with atomic_write(target / file.name) as temporary_path:
            shutil.copyfile(file, temporary_path)


def write_text(path: Path, text: str, base_checksum: str | None = None) -> None:
    """Write `text` atomically as UTF-8. See `atomic_write` for `base_checksum`."""
    with atomic_write(path, base_checksum) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def write_json(path: Path, content: object) -> None:
    """Write `content` atomically as strict JSON: NaN and infinity raise ValueError."""
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def write_csv(
    path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]], base_checksum: str | None = None
) -> None:
    """Write a table in which None and NaN are empty cells, and text is escaped against formula injection."""
    _write_csv_rows(
        path, columns, ([_format_csv_cell(row.get(name)) for name in columns] for row in rows), base_checksum
    )


def write_csv_columns(path: Path, columns: Sequence[str], blocks: Iterable[Mapping[str, Sequence[object]]]) -> None:
    """As `write_csv`, but faster, for blocks of rows that are given by column. They hold None in place of NaN."""

    def escape_column(cells: Sequence[object]) -> Iterable[object]:
        if str not in set(map(type, cells)):
            return cells
        return map({cell: _format_csv_cell(cell) for cell in set(cells)}.get, cells)

    row_blocks = (zip(*(escape_column(block[name]) for name in columns), strict=True) for block in blocks)
    _write_csv_rows(path, columns, chain.from_iterable(row_blocks))


def _write_csv_rows(
    path: Path, columns: Sequence[str], rows: Iterable[Iterable[object]], base_checksum: str | None = None
) -> None:
    with (
        atomic_write(path, base_checksum) as temporary_path,
        temporary_path.open("w", newline="", encoding="utf-8") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_format_csv_cell, columns))
        writer.writerows(rows)


def _format_csv_cell(value: object) -> object:
    if isinstance(value, str):
        return escape_formula(value)
    return None if isinstance(value, float) and math.isnan(value) else value
