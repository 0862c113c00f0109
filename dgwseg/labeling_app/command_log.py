"""The ordered, durable log of the edits that the browser sends.

A command is journalled when it arrives, and its change is journalled before any project file is written. After a kill,
a journalled change is applied again, which is idempotent, and a command without one is executed. So each command takes
effect exactly once, however often a tab sends it.
"""

import json
import logging
import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from dgwseg.labeling_app.messages import describe_error
from dgwseg.labeling_app.shapes import AnnotationShape, Patch
from dgwseg.storage.files import write_text
from dgwseg.web.server import USER_ERRORS

logger = logging.getLogger(__name__)

MAX_RETAINED_COMMANDS = 1000
"""The number of finished commands that can be undone after the project is opened again."""

type Command = Mapping[str, Any]
"""A JSON object with `id`, `type` and `image`. `commands.py` defines the other keys."""


@dataclass(frozen=True, kw_only=True)
class Change:
    """The effect of one command on the project's files."""

    image_name: str
    patch: Patch = field(default_factory=Patch)
    old_pixel_sizes: Mapping[str, float | None] = field(default_factory=dict)
    new_pixel_sizes: Mapping[str, float | None] = field(default_factory=dict)
    """The table's cells by image name."""

    def __bool__(self) -> bool:
        return bool(self.patch) or self.old_pixel_sizes != self.new_pixel_sizes

    def to_json(self) -> dict[str, Any]:
        patch = [[shape.feature_json for shape in shapes] for shapes in (self.patch.removed, self.patch.added)]
        return vars(self) | {"patch": patch}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Change:
        removed, added = (
            [AnnotationShape.from_feature(json.loads(text)) for text in texts] for texts in content["patch"]
        )
        fields: dict[str, Any] = content | {"patch": Patch(removed, added)}
        return cls(**fields)


@dataclass(frozen=True)
class CommandResult:
    status: Literal["saved", "unchanged", "refused", "failed"]
    """A command that was refused does not apply. One that failed could not be saved, and may be sent again."""
    message: str | None = None


class CommandHandler(Protocol):
    def compute_change(self, command: Command) -> Change: ...

    def apply_change(self, change: Change) -> None: ...


class CommandLog:
    """Executes commands one at a time in the order of their arrival. `on_result` is called after each."""

    def __init__(self, path: Path, handler: CommandHandler, on_result: Callable[[], None]) -> None:
        self._path = path
        self._handler = handler
        self._on_result = on_result
        self._lock = threading.RLock()
        self._executor = ThreadPoolExecutor(1, "commands")
        self._entries = _read_journal(path)
        """By command id: `command`, then `change`, then `result`."""
        write_text(path, "".join(json.dumps(entry) + "\n" for entry in self._entries.values()))

    def resume(self) -> None:
        """Queue the commands that an earlier process received and did not finish."""
        for command_id, entry in list(self._entries.items()):
            if "result" not in entry:
                self._executor.submit(self._execute, command_id)

    def close(self) -> None:
        """Finish the current command. The queued ones stay in the journal."""
        self._executor.shutdown(cancel_futures=True)

    def submit(self, command: Command) -> None:
        """Journal and queue a command, unless the log has its id already."""
        command_id = command["id"]
        with self._lock:
            if command_id in self._entries:
                return
            try:
                self._append(command_id, command=command)
            except OSError as error:
                self._finish(command_id, CommandResult("failed", describe_error(error)))
            else:
                self._executor.submit(self._execute, command_id)

    def wait_until_idle(self) -> None:
        """Return when all commands that were submitted before have finished."""
        self._executor.submit(lambda: None).result()

    def get_result(self, command_id: str) -> CommandResult | None:
        result = self._entries.get(command_id, {}).get("result")
        return CommandResult(**result) if result else None

    def get_saved_change(self, command_id: str) -> Change | None:
        """Return the change of a command, or None if it changed nothing. Raises `KeyError` for an unknown id."""
        entry = self._entries[command_id]
        return Change.from_json(entry["change"]) if entry.get("result", {}).get("status") == "saved" else None

    def _execute(self, command_id: str) -> None:
        entry = self._entries[command_id]
        error_status: Literal["refused", "failed"] = "refused"
        try:
            if "change" in entry:
                change = Change.from_json(entry["change"])
            else:
                change = self._handler.compute_change(entry["command"])
            error_status = "failed"
            if change:
                self._append(command_id, change=change.to_json())
                self._handler.apply_change(change)
            result = CommandResult("saved" if change else "unchanged")
        except Exception as error:  # the queue must continue, and the tab must learn the outcome
            if not isinstance(error, USER_ERRORS):
                logger.exception("The command %s failed.", entry["command"].get("type"))
            result = CommandResult(error_status, describe_error(error))
        self._finish(command_id, result)

    def _finish(self, command_id: str, result: CommandResult) -> None:
        with suppress(OSError):  # on a full disk, the tab still gets the result
            self._append(command_id, result=asdict(result))
        self._entries[command_id] = _merge_entry(self._entries.get(command_id, {}), {"result": asdict(result)})
        self._on_result()

    def _append(self, command_id: str, **values: Any) -> None:
        record = {"id": command_id, **values}
        with self._lock:
            with self._path.open("ab") as file:
                file.write(f"\n{json.dumps(record)}\n".encode())  # the first newline ends a truncated line
                file.flush()
                os.fsync(file.fileno())
            self._entries[command_id] = _merge_entry(self._entries.get(command_id, {}), record)


def _merge_entry(entry: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
    merged = entry | record
    if "result" in merged:
        merged.pop("command", None)
    return merged


def _read_journal(path: Path) -> dict[str, dict[str, Any]]:
    """Return the unfinished and the most recent entries by id, in the order of their arrival."""
    entries: dict[str, dict[str, Any]] = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError):  # an empty line, or one that a kill truncated
            record = json.loads(line)
            entries[record["id"]] = _merge_entry(entries.get(record["id"], {}), record)
    recent_ids = set(list(entries)[-MAX_RETAINED_COMMANDS:])
    return {key: entry for key, entry in entries.items() if key in recent_ids or "result" not in entry}
