"""The label file of one image, which this program and others, such as QuPath, take turns to write."""

import json
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from dgwseg.annotations.formats.geojson import CLASSES_KEY, iter_features
from dgwseg.annotations.shapes import UNCLASSIFIED
from dgwseg.exceptions import translate_read_errors
from dgwseg.labeling_app.shapes import AnnotationShape, Patch, ShapeKind, ShapeSet
from dgwseg.storage.files import write_text
from dgwseg.storage.manifest import compute_file_checksum

type ModificationSignature = tuple[int, int] | None


def read_modification_signature(path: Path) -> ModificationSignature:
    """Return the file's modification time and size, or None if it does not exist."""
    try:
        stat = path.stat()
    except FileNotFoundError:
        return None
    return stat.st_mtime_ns, stat.st_size


class AnnotationDocument:
    """The shapes in the GeoJSON file at `path`. `on_change` is called whenever `shapes` is replaced."""

    def __init__(self, path: Path, on_change: Callable[[], None] = lambda: None) -> None:
        self.path = path
        self.shapes = ShapeSet()
        self.lock = threading.RLock()
        self._on_change = on_change
        self._modification_signature: ModificationSignature = None
        self._base_checksum: str | None = None
        """Of the last version that was read from disk, which a save may replace even if another program wrote it."""
        self.reload_if_modified()

    def reload_if_modified(self) -> None:
        """Read the file if another program has saved it. Raises `InputError` while the file is damaged."""
        with self.lock:
            signature = read_modification_signature(self.path)
            if signature in (None, self._modification_signature):
                return
            with translate_read_errors(self.path, "outlines"):
                checksum = compute_file_checksum(self.path)
                features = iter_features(json.loads(self.path.read_bytes()))
                shapes = ShapeSet(_assign_unique_ids(map(AnnotationShape.from_feature, features)))
            self._base_checksum = checksum
            self._modification_signature = signature
            self._set_shapes(shapes)

    def apply_patch(self, patch: Patch) -> None:
        """Apply and save `patch`. The change is visible during the write, and is taken back if that fails."""
        with self.lock:
            previous_shapes = self.shapes
            self._set_shapes(previous_shapes.apply_patch(patch))
            try:
                write_text(self.path, _encode_shapes(self.shapes), self._base_checksum)
            except BaseException:
                self._set_shapes(previous_shapes)
                raise
            self._modification_signature = read_modification_signature(self.path)

    def _set_shapes(self, shapes: ShapeSet) -> None:
        self.shapes = shapes
        self._on_change()


def _encode_shapes(shapes: ShapeSet) -> str:
    """Return a feature collection. Its two extra keys state, for copies elsewhere, what holds in a project."""
    class_names = sorted({grit.class_name for grit in shapes.select_kind(ShapeKind.GRIT)} - {UNCLASSIFIED})
    classes_member = f'"{CLASSES_KEY}":{json.dumps(class_names)},' if class_names else ""
    features = ",\n".join(shape.feature_json for shape in shapes)
    return f'{{"type":"FeatureCollection","labelled":"some",{classes_member}"features":[\n{features}\n]}}\n'


def _assign_unique_ids(shapes: Iterable[AnnotationShape]) -> Iterator[AnnotationShape]:
    """Yield the shapes, with a missing or repeated id replaced by one that is the same on every read."""
    used_ids = {""}
    for shape in shapes:
        shape_id = shape.id
        while shape_id in used_ids:
            shape_id = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{shape_id}{shape.class_name}{shape.geometry.wkb_hex}"))
        used_ids.add(shape_id)
        yield shape if shape_id == shape.id else replace(shape, id=shape_id)
