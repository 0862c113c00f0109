"""What one tab has been sent, and the update that brings it up to date."""

import json
import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from dataclasses import asdict, dataclass, field
from typing import Any

import shapely
from shapely import Geometry

from dgwseg.annotations.shapes import UNCLASSIFIED
from dgwseg.labeling_app.command_log import Command
from dgwseg.labeling_app.messages import describe_error
from dgwseg.labeling_app.prompting import compute_max_view_size
from dgwseg.labeling_app.proposals import ProposalJob, ProposalProgress, ProposalTile, is_annotated
from dgwseg.labeling_app.session import LabelingSession
from dgwseg.labeling_app.shapes import AnnotationShape, Patch, ShapeKind, ShapeSet
from dgwseg.web.server import USER_ERRORS


@dataclass(kw_only=True)
class _OpenImage:
    name: str
    request_id: int
    """The tab's counter, by which it discards updates for an image that it has left."""
    shapes: ShapeSet = field(default_factory=ShapeSet)
    job: ProposalJob | None = None
    progress: ProposalProgress = field(default_factory=ProposalProgress)
    checked_tiles: set[ProposalTile] = field(default_factory=set)
    """The tiles for whose proposals `visible_proposals` is up to date."""
    visible_proposals: set[AnnotationShape] = field(default_factory=set)
    has_specimen_outline: bool | None = None
    excluded_area: Geometry = field(default_factory=shapely.MultiPolygon)


class TabState:
    """Handles a tab's messages, and computes its updates. Its methods block, and may be called from any thread."""

    def __init__(self, session: LabelingSession) -> None:
        self._session = session
        self._lock = threading.Lock()
        self._image: _OpenImage | None = None
        self._view: Mapping[str, Any] = {}
        self._model = session.training.latest_model
        """The model whose proposals are shown. It changes only when the tab asks, never under the user's eyes."""
        self._embedding: tuple[Mapping[str, Any], Future[Any] | None] = ({}, None)
        """The last view that needed an embedding, and its future."""
        self._sam_predictor: Future[Any] | None = None
        self._awaited_command_ids: list[str] = []
        self._sent_values: dict[str, Any] = {}

    def close(self) -> None:
        self._session.proposals.unsubscribe(self)

    def handle_message(self, message: Mapping[str, Any]) -> None:
        match message["type"]:
            case "command":
                self._submit_command(message["command"])
            case "open":
                self._model = self._session.training.latest_model
                self._view = {}
                self._image = _OpenImage(name=message["image"], request_id=message["requestId"])
            case "view":
                self._view = message
            case "useLatestModel":
                self._model = self._session.training.latest_model

    def predict_preview(self, request: Mapping[str, Any]) -> str:
        """Return the message with the outline that a click would give."""
        session = self._session
        try:
            name = request["image"]
            outline = session.prompts.predict_outline(name, request, session.labels.get_shapes(name))
        except USER_ERRORS:  # a click reports it
            outline = None
        return f'{{"preview":{{"geometry":{shapely.to_geojson(outline) if outline else "null"}}}}}'

    def collect_update(self) -> str | None:
        """Return a JSON object with the values that have changed since the last call, or None."""
        session = self._session
        # Results are read first, so that the shapes of an acknowledged command are never behind it.
        members = {"results": json.dumps(results)} if (results := self._pop_results()) else {}
        values = {
            "images": session.describe_images(),
            "classes": session.describe_classes(),
            "form": session.preferences.values.form,
            **{key: session.status.get(key) for key in ("training", "classifier", "certification")},
        }
        if image := self._image:
            try:
                members |= self._collect_shapes(image)
                values |= self._describe_image(image)
            except USER_ERRORS as error:
                values["imageError"] = describe_error(error)
            if image.request_id != self._sent_values.get("requestId"):
                self._sent_values = {key: self._sent_values.get(key) for key in ("images", "classes", "form")}
            values["requestId"] = image.request_id
        changed_values = {key: value for key, value in values.items() if (key, value) not in self._sent_values.items()}
        self._sent_values |= changed_values
        members |= {key: json.dumps(value) for key, value in changed_values.items()}
        if not members:
            return None
        members["requestId"] = json.dumps(image and image.request_id)
        return "{" + ",".join(f'"{key}":{text}' for key, text in members.items()) + "}"

    def _submit_command(self, command: Command) -> None:
        self._session.commands.submit(command)
        with self._lock:
            self._awaited_command_ids.append(command["id"])

    def _pop_results(self) -> list[dict[str, Any]]:
        with self._lock:
            results = {
                key: result for key in self._awaited_command_ids if (result := self._session.commands.get_result(key))
            }
            self._awaited_command_ids = [key for key in self._awaited_command_ids if key not in results]
        return [{"id": command_id, **asdict(result)} for command_id, result in results.items()]

    def _collect_shapes(self, image: _OpenImage) -> dict[str, str]:
        """Return the changes of the image's labels and proposals, as JSON texts by key."""
        session = self._session
        shapes = session.labels.get_shapes(image.name)
        regions = session.survey.get_regions(image.name)
        job = image.job
        if job is None or job.model is not self._model:
            job = session.proposals.subscribe(self, image.name, self._model)
        if bounds := self._view.get("bounds"):
            job.focus = shapely.box(*bounds).centroid.coords[0]

        members = {}
        patch = Patch() if shapes is image.shapes else image.shapes.compute_patch(shapes)
        if patch:
            members["labels"] = _encode_changes([shape.id for shape in patch.removed], patch.added)
        image.shapes = shapes
        has_outline = bool(shapes.select_kind(ShapeKind.BACKGROUND))
        if has_outline != image.has_specimen_outline:
            image.has_specimen_outline = has_outline
            image.excluded_area = regions.get_excluded_area(shapes)
            shapely.prepare(image.excluded_area)
            image.checked_tiles = set()
            unclear_area = regions.possible_background if regions.is_unclear(shapes) else shapely.MultiPolygon()
            excluded_json, unclear_json = shapely.to_geojson([image.excluded_area, unclear_area])
            members["detected"] = f'{{"excluded":{excluded_json},"unclear":{unclear_json}}}'
        return members | self._collect_proposals(image, job, patch)

    def _collect_proposals(self, image: _OpenImage, job: ProposalJob, patch: Patch) -> dict[str, str]:
        """Check the proposals of new tiles and those that `patch` touches, and return the changes."""
        progress = job.progress
        tiles = set(progress.tiles)
        candidates = {proposal for tile in tiles - image.checked_tiles for proposal in tile.proposals}
        if changed_geometries := [shape.geometry for shape in (*patch.removed, *patch.added)]:
            for tile in tiles & image.checked_tiles:
                candidates.update(tile.proposals.find_near(changed_geometries))
        obsolete = {proposal for tile in set(image.progress.tiles) - tiles for proposal in tile.proposals}
        shown = {proposal for proposal in candidates if not is_annotated(proposal, image.shapes, image.excluded_area)}
        removed = ((candidates | obsolete) - shown) & image.visible_proposals
        added = shown - image.visible_proposals
        image.visible_proposals -= removed
        image.visible_proposals |= added
        image.job = job
        image.progress = progress
        image.checked_tiles = tiles
        return {"proposals": _encode_changes([shape.id for shape in removed], added)} if removed or added else {}

    def _describe_image(self, image: _OpenImage) -> dict[str, Any]:
        session = self._session
        progress = image.progress
        has_first_proposals = bool(progress.tiles or progress.error)
        return {
            "imageError": session.labels.summaries[image.name].error,
            "proposalProgress": {
                "pendingTiles": progress.pending_bounds,
                "finishedCount": len(progress.tiles),
                "error": progress.error,
                "hasNewerModel": self._model is not session.training.latest_model,
                "maxPromptViewSize": compute_max_view_size(progress.grit_diameter),
            },
            # These two would delay the first proposals.
            "pixelSize": session.survey.describe_pixel_size(image.name) if has_first_proposals else None,
            "sam": self._describe_sam(image) if has_first_proposals else {"state": "loading"},
        }

    def _describe_sam(self, image: _OpenImage) -> dict[str, Any]:
        """Return whether a click is answered at once, and start the work that this needs."""
        session = self._session
        if self._sam_predictor is None:
            self._sam_predictor = session.sam.load_predictor()
            self._sam_predictor.add_done_callback(lambda future: session.notify_listeners())
        if not self._sam_predictor.done():
            return {"state": "loading"}
        if error := self._sam_predictor.exception():
            return {"state": "error", "text": str(error)}
        view = self._view
        if not view.get("needsEmbedding"):
            return {"state": "idle"}
        embedded_view, embedding = self._embedding
        if embedding is None or embedded_view is not view:
            embedding = session.prompts.prefetch_view(image.name, view["bounds"])
            self._embedding = (view, embedding)
            embedding.add_done_callback(lambda future: session.notify_listeners())
        if embedding.cancelled():  # by another tab's view; a click embeds this one
            return {"state": "idle"}
        return {"state": "ready" if embedding.done() else "embedding", "bounds": view["bounds"]}


def _encode_changes(removed_ids: list[str], added: Iterable[AnnotationShape]) -> str:
    """Return the JSON of a change. Each geometry's text is cached, so that it is encoded once for all uses."""
    encoded_shapes = ",".join(
        f'{{"id":{json.dumps(shape.id)},"kind":"{shape.kind}","geometry":{shape.geometry_json},'
        f'"className":{json.dumps("" if shape.class_name == UNCLASSIFIED else shape.class_name)}}}'
        for shape in added
    )
    return f'{{"removed":{json.dumps(removed_ids)},"added":[{encoded_shapes}]}}'
