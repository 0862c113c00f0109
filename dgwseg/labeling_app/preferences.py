"""What the window remembers about a project between runs, apart from its labels."""

import json
import threading
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from dgwseg.annotations.class_names import DEFAULT_CLASS_NAMES
from dgwseg.storage.files import write_json

PREFERENCES_FILENAME = ".window.json"


@dataclass(frozen=True, kw_only=True)
class Preferences:
    project_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    """Keeps a tab from sending its unsaved commands to another project that is later served on its port."""
    port: int = 0
    """The last port. It is used again if possible, since a browser stores unsaved commands by origin."""
    class_names: Sequence[str] = DEFAULT_CLASS_NAMES
    form: Mapping[str, str] = field(default_factory=dict)
    """The fields of the Measure dialog, as they were typed."""
    report_signature: str | None = None
    """A checksum of the inputs of the last measurement."""


class PreferenceStore:
    """The preferences of the project in `directory`. A missing or damaged file gives the defaults."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / PREFERENCES_FILENAME
        self._lock = threading.Lock()
        self.values = Preferences()
        with suppress(FileNotFoundError, ValueError, TypeError):
            self.values = Preferences(**json.loads(self._path.read_bytes()))

    def update(self, **changes: Any) -> None:
        with self._lock:
            values = replace(self.values, **changes)
            write_json(self._path, asdict(values))
            self.values = values
