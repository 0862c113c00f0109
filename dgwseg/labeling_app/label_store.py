"""The label files of a project: the open documents, and a summary of each that follows changes on disk."""

import threading
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import shapely

from dgwseg.annotations.shapes import UNCLASSIFIED
from dgwseg.labeling_app.document import AnnotationDocument, ModificationSignature, read_modification_signature
from dgwseg.labeling_app.messages import describe_error
from dgwseg.labeling_app.project import LabelingProject
from dgwseg.labeling_app.shapes import Patch, ShapeKind, ShapeSet
from dgwseg.web.server import USER_ERRORS

MAX_OPEN_DOCUMENTS = 8
MIN_DONE_FRACTION = 0.99
"""An image is done if checked and ignored regions cover this fraction of it."""


@dataclass(frozen=True, kw_only=True)
class LabelSummary:
    grit_count: int = 0
    flat_count: int = 0
    class_counts: Mapping[str, int] = field(default_factory=dict)
    class_signature: int = 0
    """A checksum of the shapes from which classes and wear flats are learnt."""
    is_done: bool = False
    background_signature: int = 0
    """A checksum of the shapes that exclude a part of the image from measuring."""
    error: str | None = None
    """Why the file cannot be read."""


class LabelStore:
    """Thread-safe access to the label files. `on_change` is called when shapes or summaries have changed."""

    def __init__(self, project: LabelingProject, on_change: Callable[[], None]) -> None:
        self.project = project
        self.summaries = dict.fromkeys(project.image_paths, LabelSummary())
        self._on_change = on_change
        self._lock = threading.RLock()
        self._summary_lock = threading.Lock()
        self._documents: dict[str, AnnotationDocument] = {}
        self._summarized_signatures: dict[str, ModificationSignature] = {}

    def get_shapes(self, name: str) -> ShapeSet:
        """Return the shapes in memory, without waiting for a write in progress."""
        return self._get_document(name).shapes

    def read_shapes(self, name: str) -> ShapeSet:
        """Return the shapes as they are on disk. Raises `InputError` if the file is damaged."""
        document = self._get_document(name)
        document.reload_if_modified()
        return document.shapes

    def apply_patch(self, name: str, patch: Patch) -> None:
        document = self._get_document(name)
        with document.lock:
            document.reload_if_modified()
            document.apply_patch(patch)
        self._refresh_summary(name)

    def refresh_summaries(self) -> None:
        """Read the files that have changed since the last call."""
        for name in self.summaries:
            self._refresh_summary(name)

    def _refresh_summary(self, name: str) -> None:
        with self._summary_lock:
            path = self.project.get_label_path(name)
            signature = read_modification_signature(path)
            if signature == self._summarized_signatures.get(name):
                return
            try:
                shapes = self.read_shapes(name) if name in self._documents else AnnotationDocument(path).shapes
                self.summaries[name] = self._summarize_shapes(name, shapes)
            except USER_ERRORS as error:
                self.summaries[name] = LabelSummary(error=describe_error(error))
            self._summarized_signatures[name] = signature
        self._on_change()

    def _summarize_shapes(self, name: str, shapes: ShapeSet) -> LabelSummary:
        grits = shapes.select_kind(ShapeKind.GRIT)
        excluded = [*shapes.select_kind(ShapeKind.BACKGROUND), *shapes.select_kind(ShapeKind.IGNORED)]
        flats = shapes.select_kind(ShapeKind.FLAT)
        classified_grits = [grit for grit in grits if grit.class_name != UNCLASSIFIED]
        checked = shapes.select_kind(ShapeKind.CHECKED)
        is_done = False
        if checked:
            image_box = self.project.read_image_box(name)
            covered = shapely.union_all([shape.geometry for shape in (*checked, *excluded)]) & image_box
            is_done = covered.area >= MIN_DONE_FRACTION * image_box.area
        return LabelSummary(
            grit_count=len(grits),
            flat_count=len(flats),
            class_counts=Counter(grit.class_name for grit in classified_grits),
            class_signature=sum(shape.checksum for shape in (*classified_grits, *flats, *(checked if flats else ()))),
            is_done=is_done,
            background_signature=sum(shape.checksum for shape in excluded),
        )

    def _get_document(self, name: str) -> AnnotationDocument:
        with self._lock:
            document = self._documents.pop(name, None) or AnnotationDocument(
                self.project.get_label_path(name), self._on_change
            )
            self._documents[name] = document  # the most recently used is last
            if len(self._documents) > MAX_OPEN_DOCUMENTS:
                del self._documents[next(iter(self._documents))]
            return document
