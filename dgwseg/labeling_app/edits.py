"""The editing operations, as functions from a set of shapes to a patch.

A target is a label in the set or a proposal, which is not. An edited proposal becomes a label. A shape that continues
through an edit keeps its id, so that a queued command can still name it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import shapely
from shapely import Geometry

from dgwseg.annotations.shapes import CHECKED_CLASS, REJECTED_CLASS, UNCLASSIFIED
from dgwseg.data.exclusions.measurement_regions import NON_SPECIMEN_NAME
from dgwseg.exceptions import InputError
from dgwseg.labeling_app.geometry import split_polygons
from dgwseg.labeling_app.shapes import (
    BOND_CLASS,
    IGNORED_CLASS,
    AnnotationShape,
    Patch,
    ShapeKind,
    ShapeSet,
    build_properties,
    generate_shape_id,
)

type Targets = Sequence[AnnotationShape]

MERGE_GAP_RADIUS = 2
CUT_HALF_WIDTH = 0.01


def is_duplicate(first: Geometry, second: Geometry) -> bool:
    """Return whether two outlines overlap by more than half of the smaller, and so describe one grit."""
    return 2 * (first & second).area > min(first.area, second.area)


def insert_outlines(shapes: ShapeSet, outlines: Iterable[AnnotationShape], replaced: Targets = ()) -> Patch:
    """Add grits or flats in place of `replaced`, clipped to avoid the other shapes of their kind.

    An outline that loses half of its area is left out, since the remainder is no grit. Bond and rejected shapes are
    clipped to avoid the new grits.
    """
    replaced_ids = {shape.id for shape in replaced}
    added = []
    for outline in outlines:
        neighbours = [
            neighbour.geometry
            for neighbour in shapes.find_intersecting(outline.geometry, outline.kind)
            if neighbour.id not in replaced_ids and neighbour.geometry.area
        ]
        geometry = outline.geometry
        if neighbours:
            geometry = next(iter(split_polygons(geometry - shapely.union_all(neighbours))), shapely.Polygon())
        if 2 * geometry.area > outline.geometry.area:
            added.append(replace(outline, geometry=geometry))
    if not added:
        return Patch()
    removed = [shape for shape in replaced if shape.id in shapes.by_id]
    return Patch(removed, added) + _clip_background_marks(shapes, ShapeSet(added))


def draw_outline(shapes: ShapeSet, outline: AnnotationShape, targets: Targets) -> Patch:
    """Add `outline` in place of the targets that it duplicates. If it has no class, it takes theirs."""
    replaced = [
        target
        for target in targets
        if target.kind == outline.kind
        and (is_duplicate(target.geometry, outline.geometry) or outline.geometry.contains(target.geometry))
    ]
    if replaced and outline.class_name == UNCLASSIFIED:
        outline = outline.with_class(replaced[0].class_name)
    return insert_outlines(shapes, [outline], replaced)


def reshape_outline(shapes: ShapeSet, target: AnnotationShape, geometry: Geometry) -> Patch:
    """Give `target` the largest part of `geometry`. If nothing is left, delete it."""
    if not (parts := split_polygons(geometry)):
        return delete_shapes(shapes, [target])
    if parts[0].equals(target.geometry):
        return Patch()
    return insert_outlines(shapes, [replace(target, geometry=parts[0])], [target])


def accept_proposals(shapes: ShapeSet, targets: Targets) -> Patch:
    return insert_outlines(shapes, [target for target in targets if target.id not in shapes.by_id])


def mark_checked(shapes: ShapeSet, region: Geometry, proposals: Targets, shape_id: str) -> Patch:
    """Accept `proposals`, and mark `region` as having a label on every grit."""
    return accept_proposals(shapes, proposals) + Patch(added=[AnnotationShape(region, CHECKED_CLASS, shape_id)])


def delete_shapes(shapes: ShapeSet, targets: Targets) -> Patch:
    """Remove the labels among `targets`, and reject the proposals."""
    labels = [target for target in targets if target.id in shapes.by_id]
    proposals = [target for target in targets if target.id not in shapes.by_id]
    return Patch(labels, [AnnotationShape(proposal.geometry, REJECTED_CLASS, proposal.id) for proposal in proposals])


def cut_outlines(shapes: ShapeSet, targets: Targets, line: Geometry) -> Patch:
    """Split each target that `line` crosses completely."""
    replaced = []
    pieces = []
    for target in targets:
        parts = split_polygons(target.geometry - line.buffer(CUT_HALF_WIDTH))
        if len(parts) > len(split_polygons(target.geometry)):
            replaced.append(target)
            pieces.append(replace(target, geometry=parts[0]))
            pieces += [AnnotationShape(part, target.class_name) for part in parts[1:]]
    if not pieces:
        raise InputError("The line cuts no outline in two. Start and end it outside the outline.")
    return insert_outlines(shapes, pieces, replaced)


def merge_outlines(shapes: ShapeSet, targets: Targets) -> Patch:
    """Join the targets. Gaps of up to 4 px are closed, and a wider one is bridged where it is narrowest."""
    if len(targets) < 2:
        raise InputError("Merging needs two outlines. Draw the line through both.")
    union = shapely.union_all([target.geometry for target in targets])
    closed = union.buffer(MERGE_GAP_RADIUS, join_style="mitre").buffer(-MERGE_GAP_RADIUS, join_style="mitre")
    merged, *parts = split_polygons(closed | union)
    for part in sorted(parts, key=merged.distance):
        merged = shapely.union_all([merged, part, shapely.shortest_line(merged, part).buffer(1, 2)])
    return insert_outlines(shapes, [replace(targets[0], geometry=merged.simplify(0.01))], targets)


def classify_grits(shapes: ShapeSet, targets: Targets, class_name: str) -> Patch:
    """Give the grits among `targets` a class. That accepts a proposal."""
    grits = [target for target in targets if target.kind == ShapeKind.GRIT]
    labels = [grit for grit in grits if grit.id in shapes.by_id and grit.class_name != class_name]
    reclassified = Patch(labels, [label.with_class(class_name) for label in labels])
    return reclassified + accept_proposals(shapes, [grit.with_class(class_name) for grit in grits])


def mark_bond(shapes: ShapeSet, region: Geometry) -> Patch:
    """Mark `region` as bond, except where it has labelled grits."""
    grits = shapely.union_all([grit.geometry for grit in shapes.find_intersecting(region, ShapeKind.GRIT)])
    return Patch(added=[AnnotationShape(part, BOND_CLASS) for part in split_polygons(region - grits)])


def mark_specimen(shapes: ShapeSet, specimen: Geometry | None, image_box: Geometry) -> Patch:
    """Ignore all of `image_box` outside `specimen`, in place of any earlier outline. None only removes that.

    A specimen that fills the image is stored as a border around the image, so that it too overrides the detection.
    """
    parts = []
    if specimen is not None:
        parts = split_polygons(image_box - specimen) or [image_box.buffer(1, join_style="mitre") - image_box]
    properties = build_properties(IGNORED_CLASS) | {"name": NON_SPECIMEN_NAME}
    added = [AnnotationShape(part, IGNORED_CLASS, properties=properties) for part in parts]
    return Patch(shapes.select_kind(ShapeKind.BACKGROUND), added)


def revert_patch(shapes: ShapeSet, patch: Patch) -> Patch:
    """Return the inverse of an earlier patch. Raises `InputError` if that would discard or overlap a later edit."""
    added_ids = {shape.id for shape in patch.added}
    is_modified = any(
        shape.id not in shapes.by_id or not shapes.by_id[shape.id].is_equivalent(shape) for shape in patch.added
    )
    is_obstructed = any(
        neighbour.id not in added_ids
        and (
            neighbour.id == shape.id
            or (shape.kind == ShapeKind.GRIT and is_duplicate(neighbour.geometry, shape.geometry))
        )
        for shape in patch.removed
        for neighbour in shapes.find_intersecting(shape.geometry, shape.kind)
    )
    if is_modified or is_obstructed:
        raise InputError("That step cannot be taken back, because another tab or program has changed its shapes since.")
    return Patch([shapes.by_id[shape.id] for shape in patch.added], patch.removed)


def _clip_background_marks(shapes: ShapeSet, new_shapes: ShapeSet) -> Patch:
    removed = []
    added = []
    for mark in [*shapes.select_kind(ShapeKind.BOND), *shapes.select_kind(ShapeKind.REJECTED)]:
        grits = shapely.union_all(
            [grit.geometry for grit in new_shapes.find_intersecting(mark.geometry, ShapeKind.GRIT)]
        )
        if (mark.geometry & grits).area:
            removed.append(mark)
            parts = split_polygons(mark.geometry - grits)
            added += [replace(mark, geometry=part, id=generate_shape_id()) for part in parts]
    return Patch(removed, added)
