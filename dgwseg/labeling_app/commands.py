"""The meaning of each command that the browser sends. Coordinates are in the pixels of the image as it is stored.

`targets` names the shapes that were on screen: a label by its `id`, and a proposal also by its `geometry` and
`className`, since the model that made it may have been replaced. A new shape takes the command's id.
"""

from collections.abc import Mapping
from typing import Any

import shapely
from shapely import Geometry

from dgwseg.annotations.shapes import UNCLASSIFIED, WEAR_FLAT_CLASS
from dgwseg.exceptions import InputError
from dgwseg.labeling_app import edits
from dgwseg.labeling_app.command_log import Change, Command, CommandLog
from dgwseg.labeling_app.geometry import repair_polygon, split_polygons
from dgwseg.labeling_app.label_store import LabelStore
from dgwseg.labeling_app.prompting import PromptService
from dgwseg.labeling_app.shapes import AnnotationShape, Patch, ShapeKind, ShapeSet


class CommandInterpreter:
    """The `CommandHandler` of a project. `log` must be set before the first command."""

    log: CommandLog

    def __init__(self, labels: LabelStore, prompts: PromptService) -> None:
        self._labels = labels
        self._project = labels.project
        self._prompts = prompts

    def compute_change(self, command: Command) -> Change:
        """Return what `command` does to the files as they are now. Raises `InputError` if it does not apply."""
        name = command["image"]
        if name not in self._project.image_paths:
            raise InputError(f"The project no longer has the image {name}.")
        match command["type"]:
            case "revert":
                return self._compute_inverse(name, command["commandId"])
            case "pixelSize":
                new_sizes = dict.fromkeys(command["images"], float(f"{command['pixelSizeUm']:.5g}"))
                old_sizes = self._project.read_table_pixel_sizes(new_sizes)
                return Change(image_name=name, old_pixel_sizes=old_sizes, new_pixel_sizes=new_sizes)
        return Change(image_name=name, patch=self._compute_patch(command))

    def apply_change(self, change: Change) -> None:
        if change.patch:
            self._labels.apply_patch(change.image_name, change.patch)
        if change.new_pixel_sizes:
            self._project.set_pixel_sizes(change.new_pixel_sizes)

    def _compute_inverse(self, name: str, command_id: str) -> Change:
        try:
            change = self.log.get_saved_change(command_id)
        except KeyError:
            raise InputError("That step is too old to be taken back.") from None
        if change is None:
            return Change(image_name=name)
        if (
            change.new_pixel_sizes
            and self._project.read_table_pixel_sizes(change.new_pixel_sizes) != change.new_pixel_sizes
        ):
            raise InputError("That step cannot be taken back, because the pixel size has been changed since.")
        return Change(
            image_name=change.image_name,
            patch=edits.revert_patch(self._labels.read_shapes(change.image_name), change.patch),
            old_pixel_sizes=change.new_pixel_sizes,
            new_pixel_sizes=change.old_pixel_sizes,
        )

    def _compute_patch(self, command: Command) -> Patch:
        name = command["image"]
        shapes = self._labels.read_shapes(name)
        image_box = self._project.read_image_box(name)
        targets = _resolve_targets(command, shapes)
        if command.get("targets") and not targets and command["type"] not in ("draw", "prompt", "check"):
            raise InputError("That shape has been removed meanwhile.")

        def create_outline(geometry: Geometry) -> AnnotationShape:
            return AnnotationShape(
                _clip_area(geometry, image_box), command.get("className") or UNCLASSIFIED, command["id"]
            )

        match command["type"]:
            case "draw":
                return _require_change(edits.draw_outline(shapes, create_outline(_parse_geometry(command)), targets))
            case "prompt" if _is_click_on_label(command, shapes):  # such as the second of a double click
                return Patch()
            case "prompt":
                outline = create_outline(self._predict_outline(command, shapes))
                return _require_change(edits.draw_outline(shapes, outline, targets))
            case "refine":
                return edits.reshape_outline(shapes, targets[0], self._predict_outline(command, shapes) & image_box)
            case "reshape":
                return edits.reshape_outline(shapes, targets[0], _parse_geometry(command) & image_box)
            case "paint" if targets:
                return edits.reshape_outline(
                    shapes, targets[0], targets[0].geometry | _parse_brush(command) & image_box
                )
            case "paint":
                return edits.insert_outlines(shapes, [create_outline(_parse_brush(command))])
            case "erase":
                return edits.reshape_outline(shapes, targets[0], targets[0].geometry - _parse_brush(command))
            case "accept":
                return edits.accept_proposals(shapes, targets)
            case "check":
                return edits.mark_checked(
                    shapes, _clip_area(_parse_geometry(command), image_box), targets, command["id"]
                )
            case "delete":
                return edits.delete_shapes(shapes, targets)
            case "cut":
                return edits.cut_outlines(shapes, targets, _parse_geometry(command))
            case "merge":
                return edits.merge_outlines(shapes, targets)
            case "classify":
                return edits.classify_grits(shapes, targets, command["className"] or UNCLASSIFIED)
            case "bond":
                return edits.mark_bond(shapes, _parse_brush(command) & image_box)
            case "specimen":
                return edits.mark_specimen(shapes, _compute_specimen(command, shapes, image_box), image_box)
        raise InputError(f"Unknown command type {command['type']}. Reload the page.")

    def _predict_outline(self, command: Command, shapes: ShapeSet) -> Geometry:
        outline = self._prompts.predict_outline(command["image"], command, shapes)
        if outline is None:
            raise InputError("No grit was found there. Zoom in, drag a box around it, or draw it by hand.")
        return outline


def _resolve_targets(command: Command, shapes: ShapeSet) -> list[AnnotationShape]:
    """Return the current version of each target. One that has been deleted or rejected is left out."""
    targets = []
    for target in command.get("targets", ()):
        if shape := shapes.by_id.get(target["id"]):
            if shape.kind != ShapeKind.REJECTED or "geometry" not in target:
                targets.append(shape)
        elif "geometry" in target:
            targets.append(
                AnnotationShape(_parse_geometry(target), target.get("className") or UNCLASSIFIED, target["id"])
            )
    return targets


def _is_click_on_label(command: Command, shapes: ShapeSet) -> bool:
    kind = ShapeKind.FLAT if command.get("className") == WEAR_FLAT_CLASS else ShapeKind.GRIT
    return not command.get("box") and bool(shapes.find_intersecting(shapely.Point(command["points"][0]), kind))


def _compute_specimen(command: Command, shapes: ShapeSet, image_box: Geometry) -> Geometry | None:
    """Return the specimen after the command, or None for the detected one. `excluded` is the detection on screen."""
    if command["mode"] == "detect":
        return None
    specimen = _parse_geometry(command)
    if command["mode"] != "replace":
        background = [shape.geometry for shape in shapes.select_kind(ShapeKind.BACKGROUND)]
        previous = image_box - shapely.union_all(background or [shapely.geometry.shape(command["excluded"])])
        specimen = previous | specimen if command["mode"] == "add" else previous - specimen
    if not split_polygons(specimen & image_box):
        raise InputError("That would leave no specimen. Draw a closed outline around it.")
    return specimen


def _parse_geometry(content: Mapping[str, Any]) -> Geometry:
    return repair_polygon(shapely.geometry.shape(content["geometry"]))


def _parse_brush(command: Command) -> Geometry:
    """Return the area that a round brush covers along the command's line."""
    return shapely.geometry.shape(command["geometry"]).buffer(command["radius"], 4).simplify(command["radius"] / 40)


def _clip_area(geometry: Geometry, image_box: Geometry) -> Geometry:
    """Return the largest part of `geometry` inside the image."""
    if not (parts := split_polygons(geometry & image_box)):
        raise InputError("The stroke encloses no area of the image. Hold the mouse button and draw a closed outline.")
    return parts[0]


def _require_change(patch: Patch) -> Patch:
    if not patch:
        raise InputError("Most of that area has an outline already. Drag a box around a grit to replace its outline.")
    return patch
