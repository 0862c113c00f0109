"""Grouping the shapes of a vector label file by their effect on the labels."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from dgwseg.annotations.ambiguities import format_class_prompt
from dgwseg.annotations.class_names import is_self_describing, is_wear_flat_name, parse_class_name
from dgwseg.annotations.label_image import compute_label_areas
from dgwseg.annotations.scanline import compute_pixel_runs, compute_run_areas, fill_runs
from dgwseg.annotations.shapes import (
    AUXILIARY_CLASSES,
    BOND_CLASSES,
    CHECKED_CLASS,
    OVERLAY_DESCRIPTION,
    REGION_CLASS,
    REJECTED_CLASS,
    UNCLASSIFIED,
    Shape,
    VectorAnnotation,
)
from dgwseg.config.labels import LabelRules
from dgwseg.exceptions import InputError
from dgwseg.imaging.arrays import ImageShape
from dgwseg.text import normalize_name

MIN_NESTED_FRACTION = 0.7
"""A shape named `flat` is a wear flat, and not a grit, if larger outlines cover this fraction of it."""


@dataclass(frozen=True, kw_only=True)
class ShapeGroups:
    """The shapes of a file, grouped by class and geometry."""

    class_names: frozenset[str]
    non_grit_classes: frozenset[str]
    """The classes, as the file spells them, whose objects are read although they are no grits."""
    grits: list[Shape]
    non_grit_outlines: list[Shape]
    point_shapes: list[Shape]
    """The points of grits, and of `non_grit_classes`."""
    wear_flats: list[Shape]
    bond_regions: list[Shape]
    checked_regions: list[Shape]
    ignored_regions: list[Shape]
    excluded_outlines: list[Shape]
    """Shapes with an area whose class is not read."""
    excluded_points: list[Shape]
    empty_counts: Counter[str]
    """The number of shapes without an area or a point, by description."""
    omitted_counts: Counter[str]
    """Of those, the number that may represent a grit or a region."""


def group_shapes(
    annotation: VectorAnnotation, area_shapes: list[Shape], image_shape: ImageShape, source: str, rules: LabelRules
) -> ShapeGroups:
    """Return the shapes of `annotation` in groups. `area_shapes` are those of them that have an area."""
    shapes = annotation.shapes
    class_keys = {name: normalize_name(name) for name in {shape.class_name for shape in shapes}}
    ignored_classes = {name for name in class_keys if rules.is_ignored(name)}
    flat_classes = {name for name in class_keys if is_wear_flat_name(name)}
    non_object_classes = {*ignored_classes, *BOND_CLASSES}
    outlines = [shape for shape in area_shapes if shape.class_name not in non_object_classes]
    outlines, wear_flats = _separate_nested_flats(outlines, flat_classes, image_shape)
    wear_flats += _select_shapes(area_shapes, flat_classes & ignored_classes)
    all_point_shapes = [shape for shape in shapes if shape.points]
    point_shapes = [shape for shape in all_point_shapes if shape.class_name not in ignored_classes]

    outline_classes = {shape.class_name for shape in outlines}
    object_classes = outline_classes | {shape.class_name for shape in point_shapes}
    names_by_key = {class_keys[name]: name for name in sorted(object_classes)}
    if outlines and UNCLASSIFIED not in outline_classes:
        names_by_key.pop(UNCLASSIFIED, None)  # beside classified outlines, an unclassified point is another grit
    grit_keys = _select_grit_classes(names_by_key, annotation.declared_classes, source, rules)
    grit_classes = {name for name in object_classes if class_keys[name] in grit_keys}
    non_grit_classes = {
        name
        for name in object_classes - grit_classes - {UNCLASSIFIED}
        if rules.classify or not parse_class_name(name)[1]
    }
    point_classes = {*grit_classes, *non_grit_classes, UNCLASSIFIED}

    ignored_region_classes = ignored_classes - {*BOND_CLASSES, *AUXILIARY_CLASSES, *flat_classes}
    empty_shapes = [shape for shape in shapes if not (shape.has_area or shape.points)]
    omitted_shapes = [shape for shape in empty_shapes if _may_affect_labels(shape, grit_keys, rules)]
    unread_point_classes = (object_classes - point_classes) | (flat_classes & ignored_classes)
    return ShapeGroups(
        class_names=frozenset(names_by_key.values()) - {UNCLASSIFIED},
        non_grit_classes=frozenset(non_grit_classes),
        grits=_select_shapes(outlines, grit_classes),
        non_grit_outlines=_select_shapes(outlines, non_grit_classes),
        point_shapes=_select_shapes(point_shapes, point_classes),
        wear_flats=wear_flats,
        bond_regions=_select_shapes(area_shapes, set(BOND_CLASSES)),
        checked_regions=_select_shapes(area_shapes, {CHECKED_CLASS}),
        ignored_regions=_select_shapes(area_shapes, ignored_region_classes),
        excluded_outlines=_select_shapes(outlines, object_classes - grit_classes - non_grit_classes),
        excluded_points=_select_shapes(all_point_shapes, unread_point_classes),
        empty_counts=Counter(shape.description for shape in empty_shapes),
        omitted_counts=Counter(shape.description for shape in omitted_shapes),
    )


def _select_shapes(shapes: list[Shape], class_names: set[str]) -> list[Shape]:
    return [shape for shape in shapes if shape.class_name in class_names] if class_names else []


def _separate_nested_flats(
    outlines: list[Shape], flat_classes: set[str], image_shape: ImageShape
) -> tuple[list[Shape], list[Shape]]:
    """Return the outlines of objects, and those of `flat_classes` that lie inside a larger outline."""
    if not _select_shapes(outlines, flat_classes):
        return outlines, []
    runs = compute_pixel_runs(outlines, image_shape)
    areas = compute_run_areas(runs, len(outlines))
    runs = runs[np.argsort(areas[runs[:, 0]], kind="stable")]  # the largest shape is filled last
    runs[:, 0] += 1
    labels = np.zeros(image_shape, np.int32)
    fill_runs(labels, runs)
    visible_areas = compute_label_areas(labels)[1:]
    covered_areas = areas - np.pad(visible_areas, (0, len(areas) - len(visible_areas)))
    is_nested = (covered_areas >= MIN_NESTED_FRACTION * areas) & (areas > 0)
    objects = []
    wear_flats = []
    for shape, is_shape_nested in zip(outlines, is_nested.tolist(), strict=True):
        if is_shape_nested and shape.class_name in flat_classes:
            wear_flats.append(shape)
        else:
            objects.append(shape)
    return objects, wear_flats


def _select_grit_classes(
    names_by_key: dict[str, str], declared_classes: frozenset[str], source: str, rules: LabelRules
) -> set[str]:
    """Return the normalized names of the grit classes, given the class names by normalized name."""
    if set(names_by_key) == {UNCLASSIFIED}:
        return {UNCLASSIFIED}
    if rules.classes:
        grit_keys = {key for key in names_by_key if is_selected_grit_class(key, rules)}
        return grit_keys | {UNCLASSIFIED} if rules.classify else grit_keys
    class_names = set(names_by_key.values()) - {UNCLASSIFIED}
    is_unambiguous = rules.classify or all(map(is_self_describing, class_names - declared_classes))
    if len(names_by_key) > 1 and not is_unambiguous:
        prompt = format_class_prompt(sorted(names_by_key.values()), rules)
        raise InputError(f"{source} has shapes of several classes {prompt}.")
    return {key for key in names_by_key if parse_class_name(key)[1]}


def is_selected_grit_class(class_name: str, rules: LabelRules) -> bool:
    """Return whether `grit_classes` selects a class. A wildcard does not select one that is marked as no grit."""
    name, is_grit = parse_class_name(class_name)
    return normalize_name(name) in rules.classes or (is_grit and rules.is_grit(name))


def _may_affect_labels(shape: Shape, grit_keys: set[str], rules: LabelRules) -> bool:
    """Return whether a shape without an area may represent a grit, or a bond, ignored or checked region."""
    class_name = shape.class_name
    if shape.description == OVERLAY_DESCRIPTION or class_name in (REGION_CLASS, REJECTED_CLASS):
        return False
    is_grit = not rules.classes or rules.is_grit(class_name) or normalize_name(class_name) in grit_keys
    return is_grit or rules.is_ignored(class_name) or class_name in BOND_CLASSES
