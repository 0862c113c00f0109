"""Converting the shapes of a vector label file to a label image."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.annotation import Annotation, Mark
from dgwseg.annotations.class_map import ClassMap, build_class_map
from dgwseg.annotations.class_names import parse_class_name
from dgwseg.annotations.label_image import (
    IGNORE_LABEL,
    MIN_COMPONENT_AREA,
    LabelImage,
    compute_label_areas,
    find_distant_components,
    label_components,
    relabel_sequential,
)
from dgwseg.annotations.scanline import PixelRuns, compute_pixel_runs, compute_run_areas, fill_runs
from dgwseg.annotations.shape_groups import ShapeGroups, group_shapes
from dgwseg.annotations.shapes import REGION_CLASS, UNCLASSIFIED, WEAR_FLAT_CLASS, Shape, VectorAnnotation
from dgwseg.config.labels import LabelRules
from dgwseg.exceptions import InputError
from dgwseg.imaging.arrays import ImageShape
from dgwseg.text import normalize_name

MAX_OUTSIDE_FRACTION = 0.1
"""If more of the shapes are entirely outside the image, they were drawn on a different image."""
MAX_OCCLUSION_GAP = 3
"""The widest gap between the two parts of one occluded grit, in the unit of `find_distant_components`."""


@dataclass(frozen=True, kw_only=True)
class _Points:
    """The point labels inside the image."""

    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    class_names: list[str]
    outside_count: int


@dataclass(frozen=True, kw_only=True)
class _GritCounts:
    """The numbers of grit shapes that did not simply become one label each."""

    empty: int
    hidden: int
    nested: int
    split: int


def rasterize_shapes(
    annotation: VectorAnnotation, image_shape: ImageShape, source: str, rules: LabelRules
) -> Annotation:
    """Return the labels of a vector annotation. `source` names it in messages.

    Where shapes overlap, the smaller one takes precedence, so none is lost and their order in the file has no effect.
    """
    _validate_image_geometry(annotation, image_shape, source)
    area_shapes = [shape for shape in annotation.shapes if shape.has_area]
    _validate_shape_positions(area_shapes, image_shape, source)
    groups = group_shapes(annotation, area_shapes, image_shape, source, rules)

    labels, label_classes, grit_counts = _rasterize_objects(groups.grits, groups.bond_regions, image_shape, source)
    if groups.non_grit_outlines:
        objects, object_classes, _ = _rasterize_objects(
            groups.non_grit_outlines, groups.bond_regions, image_shape, source
        )
        is_object = (objects > 0) & (labels == 0)
        labels[is_object] = objects[is_object] + len(label_classes)
        label_classes += object_classes
    fill_ignored_regions(labels, groups.ignored_regions)
    points = _collect_points(groups.point_shapes, image_shape)
    point_labels = labels[points.rows, points.columns]
    marks = _rasterize_marks(groups, points, point_labels, image_shape)
    conflict_count = _apply_point_classes(label_classes, points, point_labels)
    labels, class_map = _build_classes(labels, label_classes, groups, points, annotation.declared_classes)

    counted_warnings = [
        *_count_warnings(groups, grit_counts),
        (points.outside_count, "points lie outside the image"),
        (conflict_count, "outlines hold points of different classes, and were given no class"),
    ]
    if marks is None or not (marks & Mark.POINT).any():  # a point's outline is made later
        counted_warnings.append(
            (_count_stray_flats(groups.wear_flats, labels), "wear flats lie in no grit, and do not count")
        )
    warnings = [f"{source}: {count:,} {description}." for count, description in counted_warnings if count]
    if groups.excluded_outlines and not groups.grits:
        warnings.append(f"{source} holds none of {rules.prefix}grit_classes, and so no grits.")
    return Annotation(
        labels=labels,
        class_map=class_map,
        declared_classes=annotation.declared_classes,
        class_names=groups.class_names,
        warnings=tuple(warnings),
        declared_sparse=annotation.declared_sparse,
        is_blank=bool(annotation.shapes) and not area_shapes and marks is None and class_map is None,
        marks=marks,
        omitted_shapes=tuple((count, description) for description, count in groups.omitted_counts.items()),
    )


def fill_ignored_regions(labels: LabelImage, shapes: list[Shape]) -> None:
    """Set the pixels of `labels` inside `shapes` to IGNORE_LABEL."""
    runs = compute_pixel_runs(shapes, (labels.shape[0], labels.shape[1]))
    runs[:, 0] = IGNORE_LABEL
    fill_runs(labels, runs)


def _validate_image_geometry(annotation: VectorAnnotation, image_shape: ImageShape, source: str) -> None:
    if annotation.plane_count > 1:
        raise InputError(
            f"{source} contains {len(annotation.shapes):,} shapes that were drawn on {annotation.plane_count} planes "
            "of a stack. Save each plane and its shapes as separate files."
        )
    if annotation.image_shape is not None and annotation.image_shape != image_shape:
        height, width = annotation.image_shape
        raise InputError(
            f"{source} was drawn on an image of {width}×{height}, but its image is "
            f"{image_shape[1]}×{image_shape[0]}. Use the image that it was drawn on."
        )


def _validate_shape_positions(shapes: list[Shape], image_shape: ImageShape, source: str) -> None:
    """Raise `InputError` if too many shapes are outside the image. Shapes may cross its border."""
    height, width = image_shape
    outside_count = 0
    for shape in shapes:
        ring = shape.polygons[0][0] if shape.polygons[0] else np.empty(0)
        if len(ring) and 0 < ring.item(0) < width and 0 < ring.item(1) < height:  # the fast path for almost every shape
            continue
        vertices = np.concatenate(shape.rings)
        if (vertices.min(axis=0) >= (width, height)).any() or (vertices.max(axis=0) <= 0).any():
            outside_count += 1
    if outside_count > MAX_OUTSIDE_FRACTION * len(shapes):
        raise InputError(
            f"{source} has {outside_count:,} of its {len(shapes):,} shapes outside its {width}×{height} image. "
            "Use the image that they were drawn on, at full resolution."
        )


def _rasterize_objects(
    grits: list[Shape], bond_regions: list[Shape], image_shape: ImageShape, source: str
) -> tuple[LabelImage, list[str], _GritCounts]:
    """Return a label image with gaps in its numbering, the class of label i + 1 at index i, and counts for warnings."""
    runs = compute_pixel_runs([*grits, *bond_regions], image_shape)
    shape_areas = compute_run_areas(runs, len(grits))
    runs = runs[np.argsort(-shape_areas[runs[:, 0]], kind="stable")]
    runs[:, 0] = np.where(runs[:, 0] < len(grits), runs[:, 0] + 1, 0)  # from shape index to label
    labels = np.zeros(image_shape, np.int32)
    fill_runs(labels, runs)

    grit_areas = shape_areas[: len(grits)]
    visible_areas = np.zeros(len(grits), np.int64)
    label_areas = compute_label_areas(labels)[1:]
    visible_areas[: len(label_areas)] = label_areas
    nested_count = _count_nested_grits(labels, runs, grit_areas, visible_areas, source)
    label_classes = [shape.class_name for shape in grits]
    split_count = _split_merged_grits(labels, grits, label_classes)
    return (
        labels,
        label_classes,
        _GritCounts(
            empty=int(np.count_nonzero(grit_areas == 0)),
            hidden=int(np.count_nonzero(grit_areas) - np.count_nonzero(visible_areas)),
            nested=nested_count,
            split=split_count,
        ),
    )


def _count_nested_grits(
    labels: LabelImage, runs: PixelRuns, grit_areas: NDArray, visible_areas: NDArray, source: str
) -> int:
    """Return the number of grits that are entirely inside another. Several inside one shape raise `InputError`."""
    overlapped_labels = 1 + np.flatnonzero((visible_areas < grit_areas) & (visible_areas > 0))
    segments_by_label: dict[int, list[NDArray]] = {}
    for label, row, start, stop in runs[np.isin(runs[:, 0], overlapped_labels)].tolist():
        segments_by_label.setdefault(label, []).append(labels[row, start:stop])
    nested_counts = []
    for label, segments in segments_by_label.items():
        inner_labels, overlap_areas = np.unique(np.concatenate(segments), return_counts=True)
        is_nested = (inner_labels > 0) & (inner_labels != label) & (overlap_areas >= grit_areas[inner_labels - 1])
        nested_counts.append(int(np.count_nonzero(is_nested)))
    if (max_count := max(nested_counts, default=0)) > 1:
        raise InputError(
            f"{source} has a shape with {max_count:,} others inside it, which looks like a frame and not a grit. "
            f"Delete it, or give it the class {REGION_CLASS} in QuPath."
        )
    return sum(nested_counts)


def _split_merged_grits(labels: LabelImage, grits: list[Shape], label_classes: list[str]) -> int:
    """Give each component of a merged object a new label, and return the number of such objects.

    New labels append their class to `label_classes`. An object of two components that are close together is
    one partly occluded grit, and keeps its label.
    """
    split_count = 0
    for label, shape in enumerate(grits, start=1):
        if len(shape.polygons) == 1 and len(shape.polygons[0]) == 1:
            continue
        rings = [ring for ring in shape.rings if len(ring)]
        vertices = np.concatenate(rings).clip(0, labels.shape[::-1]).astype(int)
        left, top = vertices.min(axis=0)
        right, bottom = vertices.max(axis=0) + 1
        window = labels[top:bottom, left:right]
        mask = window == label
        if not mask.any():
            continue
        components = label_components(mask)
        large_count = np.count_nonzero(compute_label_areas(components)[1:] >= MIN_COMPONENT_AREA)
        if large_count > 2 or (
            large_count == 2 and len(find_distant_components(mask.astype(np.int32), components, MAX_OCCLUSION_GAP))
        ):
            window[mask] = len(label_classes) + components[mask]
            label_classes += [shape.class_name] * int(components.max())
            split_count += 1
    return split_count


def _collect_points(shapes: list[Shape], image_shape: ImageShape) -> _Points:
    coordinates = [point for shape in shapes for point in shape.points]
    class_names = [shape.class_name for shape in shapes for _ in shape.points]
    points = np.floor(np.clip(coordinates, -1, 2**30)).astype(np.intp).reshape(-1, 2)
    is_inside = ((points >= 0) & (points < image_shape[::-1])).all(axis=1)
    return _Points(
        rows=points[is_inside, 1],
        columns=points[is_inside, 0],
        class_names=list(compress(class_names, is_inside)),
        outside_count=int(np.count_nonzero(~is_inside)),
    )


def _rasterize_marks(
    groups: ShapeGroups, points: _Points, point_labels: NDArray[np.int32], image_shape: ImageShape
) -> NDArray[np.uint8] | None:
    """Return the `Mark` flags of each pixel, or None if there are none. Points on labelled pixels are dropped."""
    is_grit = np.array([name not in groups.non_grit_classes for name in points.class_names], bool)
    is_marked = is_grit & (point_labels == 0)
    if not (is_marked.any() or groups.checked_regions or groups.bond_regions):
        return None
    marks = np.zeros(image_shape, np.uint8)
    for flag, regions in ((Mark.CHECKED, groups.checked_regions), (Mark.BOND, groups.bond_regions)):
        for _, row, start, stop in compute_pixel_runs(regions, image_shape).tolist():
            marks[row, start:stop] |= flag
    marks[points.rows[is_marked], points.columns[is_marked]] |= Mark.POINT
    return marks


def _apply_point_classes(label_classes: list[str], points: _Points, point_labels: NDArray[np.int32]) -> int:
    """Give each outline the class of the points inside it, and return the number of outlines whose points disagree."""
    names_by_label: dict[int, dict[str, str]] = {}
    for label, name in zip(point_labels.tolist(), points.class_names, strict=True):
        if label > 0 and name != UNCLASSIFIED:
            names_by_label.setdefault(label, {})[normalize_name(name)] = name
    for label, names in names_by_label.items():
        label_classes[label - 1] = next(iter(names.values())) if len(names) == 1 else UNCLASSIFIED
    return sum(len(names) > 1 for names in names_by_label.values())


def _build_classes(
    labels: LabelImage, label_classes: list[str], groups: ShapeGroups, points: _Points, declared_classes: frozenset[str]
) -> tuple[LabelImage, ClassMap | None]:
    """Return the grits among the objects of `labels`, numbered sequentially, and the class map if there is one."""
    unlabeled_point_indices = np.flatnonzero(labels[points.rows, points.columns] == 0).tolist()
    file_classes = {*label_classes, *(points.class_names[index] for index in unlabeled_point_indices)}
    excluded_classes = {shape.class_name for shape in groups.excluded_outlines + groups.excluded_points}
    file_classes = (file_classes | (declared_classes - excluded_classes)) - {UNCLASSIFIED, WEAR_FLAT_CLASS}
    wear_flats = None
    if groups.wear_flats or WEAR_FLAT_CLASS in declared_classes:
        runs = compute_pixel_runs(groups.wear_flats, (labels.shape[0], labels.shape[1]))
        runs[:, 0] = 1
        wear_flats = np.zeros(labels.shape, np.bool_)
        fill_runs(wear_flats, runs)
    if not file_classes and wear_flats is None:
        return relabel_sequential(labels), None

    names = {text: parse_class_name(text)[0] for text in file_classes}
    non_grit_classes = file_classes & groups.non_grit_classes
    non_grit_classes |= {text for text in file_classes - groups.class_names if not parse_class_name(text)[1]}
    is_present = compute_label_areas(labels)[1:] > 0
    grit_labels, class_map = build_class_map(
        relabel_sequential(labels),
        [names.get(text, "") for text in compress(label_classes, is_present)],
        non_grit_names=[names[text] for text in non_grit_classes],
        all_names=names.values(),
    )
    index_by_key = {normalize_name(name): index for index, name in enumerate(("", *class_map.names))}
    for index in unlabeled_point_indices:
        if name := names.get(points.class_names[index]):
            class_map.indices[points.rows[index], points.columns[index]] = index_by_key[normalize_name(name)]
    return grit_labels, replace(class_map, wear_flats=wear_flats)


def _count_stray_flats(wear_flats: list[Shape], labels: LabelImage) -> int:
    """Return the number of wear flats that overlap neither a grit nor an ignored region."""
    runs = compute_pixel_runs(wear_flats, (labels.shape[0], labels.shape[1]))
    overlapping_indices = set()
    for shape_index, row, start, stop in runs.tolist():
        if shape_index not in overlapping_indices and labels[row, start:stop].any():
            overlapping_indices.add(shape_index)
    return len(wear_flats) - len(overlapping_indices)


def _count_warnings(groups: ShapeGroups, grit_counts: _GritCounts) -> Iterator[tuple[int, str]]:
    """Yield the count, which may be 0, and the description of each case that the user should know about."""
    yield grit_counts.empty, "shapes cover no pixel of the image"
    yield grit_counts.hidden, "shapes are hidden by others, and were left out"
    yield grit_counts.nested, "shapes lie wholly inside another, and were read as grits of their own"
    yield grit_counts.split, "shapes consist of separate grits, and were split into them"
    for description, count in (groups.empty_counts - groups.omitted_counts).items():
        yield count, f"shapes that are no grits were left out: {description}"
    for class_name, count in Counter(shape.class_name for shape in groups.ignored_regions).items():
        if "ignore" not in normalize_name(class_name):
            yield count, f"shapes have the class {class_name}, whose asterisk marks an ignored region"
    excluded_shapes = groups.excluded_outlines + groups.excluded_points
    for class_name, count in Counter(shape.class_name for shape in excluded_shapes).items():
        class_description = "no class" if class_name == UNCLASSIFIED else f"the class {class_name}"
        yield count, f"shapes have {class_description}, and were left out"
