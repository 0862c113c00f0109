"""Converting a mask to a label image, according to the settings `mask_values` and `grit_classes`."""

import re

import cv2
import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.ambiguities import format_class_prompt
from dgwseg.annotations.annotation import Annotation
from dgwseg.annotations.class_map import build_class_map
from dgwseg.annotations.label_image import (
    IGNORE_LABEL,
    MIN_COMPONENT_AREA,
    LabelImage,
    compute_label_areas,
    find_distant_components,
    label_components,
    label_value_components,
    relabel_sequential,
    select_labels,
)
from dgwseg.annotations.masks.binarization import binarize_mask, is_blurred_mask
from dgwseg.annotations.masks.indexing import IndexedMask, index_mask, normalize_mask_values
from dgwseg.annotations.masks.statistics import (
    INVERTED_POLARITY_THRESHOLD,
    MAX_TYPICAL_CLASS_COUNT,
    MaskStatistics,
    compute_polarity,
    get_border_values,
)
from dgwseg.config.labels import LabelRules
from dgwseg.exceptions import InputError
from dgwseg.imaging.arrays import RGBImage

MAX_VOID_BORDER_WIDTH = 10
"""With `mask_values=void`, a void line up to this width in pixels is a border between grits."""
MAX_MASK_CLASS_COUNT = 32
"""With `classify`, a mask that has more values holds instance ids."""
MASK_VALUE_PATTERN = re.compile(r"[\d*-]+")
"""Matches an entry of `grit_classes` that names a mask value or colour."""


def interpret_mask(
    values: NDArray, source: str, rules: LabelRules, lossy: bool = False, pixels: RGBImage | None = None
) -> Annotation:
    """Return the annotation in a mask of shape (height, width) or (height, width, channels).

    `source` names the mask in messages. `pixels` is its image, which helps to detect an inverted mask.
    """
    warnings = []
    class_names = []
    statistics = None
    values = normalize_mask_values(values, source)
    if lossy or (rules.mask_values not in ("ids", "patches", "void") and is_blurred_mask(values)):
        values = binarize_mask(values, source)
        warnings.append(
            f"{source} has blurred edges, as JPEG or resizing leaves them, and was cut at half its brightness."
        )
    mask = index_mask(values)

    label_classes = None
    if rules.classify and rules.mask_values in ("auto", "patches") and _has_class_values(mask, rules):
        labels = label_value_components(mask.indices)
        label_classes = _get_label_values(labels, mask)
        class_names = mask.format_values()
    elif rules.mask_values != "auto":
        labels = _apply_mask_values(mask, rules.mask_values)
        if (
            rules.mask_values == "inverted"
            and labels.any()
            and compute_polarity(labels > 0, pixels) < INVERTED_POLARITY_THRESHOLD
        ):
            warnings.append(
                f"{source} looks right without {rules.prefix}mask_values=inverted. Check it in dgwseg-check."
            )
    elif any(MASK_VALUE_PATTERN.fullmatch(name) for name in rules.classes):
        is_grit = np.array([rules.is_grit(mask.format_value(index)) for index in range(mask.value_count + 1)])
        labels = label_value_components(select_labels(mask.indices, is_grit))
        class_names = mask.format_values()
        if np.count_nonzero(is_grit) > 1 or len(rules.classes) > 1:
            label_classes = _get_label_values(labels, mask)
        if is_grit[0]:
            class_names.append(mask.format_value(0))
        if not is_grit.any() and mask.value_count:
            warnings.append(f"{source} holds none of {rules.prefix}grit_classes, and so no grits.")
    elif mask.value_count == 1:
        labels = label_components(mask.indices > 0)
        statistics = MaskStatistics(source=source, polarity=compute_polarity(mask.indices > 0, pixels))
        if labels.max() > 1 and not rules.classes:
            class_names = mask.format_values()
    else:
        labels = mask.indices
        if mask.value_count:
            statistics = _validate_instance_mask(mask, source, rules)

    if mask.indices.min() < 0:
        labels[mask.indices < 0] = IGNORE_LABEL
    class_map = None
    if label_classes is not None:
        non_grit_names = [name for name in class_names if rules.classes and not rules.is_grit(name)]
        labels, class_map = build_class_map(labels, label_classes, non_grit_names=non_grit_names)
    return Annotation(
        labels=labels,
        class_map=class_map,
        class_names=frozenset(class_names),
        warnings=tuple(warnings),
        mask_statistics=statistics,
    )


def _has_class_values(mask: IndexedMask, rules: LabelRules) -> bool:
    """Return whether `classify` reads the values of a mask as classes. Otherwise they are instance ids."""
    if mask.value_count > MAX_MASK_CLASS_COUNT or not mask.has_background:
        return False
    if rules.mask_values == "patches" or rules.classes or mask.value_count <= MAX_TYPICAL_CLASS_COUNT:
        return True
    return len(find_distant_components(mask.indices, label_value_components(mask.indices))) > 0


def _get_label_values(labels: LabelImage, mask: IndexedMask) -> list[str]:
    """Return the formatted mask value of each label. Label i + 1 is at index i."""
    value_indices = np.zeros(max(0, int(labels.max())) + 1, np.intp)
    is_foreground = labels > 0
    value_indices[labels[is_foreground]] = mask.indices[is_foreground]
    return [mask.format_value(index) for index in value_indices[1:].tolist()]


def _apply_mask_values(mask: IndexedMask, mask_values: str) -> LabelImage:
    """Return the labels for a `mask_values` other than `auto`."""
    indices = mask.indices
    if mask_values == "void":
        has_void_value = indices.max() > 0 and mask.value_count > 1
        return _remove_void(indices) if has_void_value else label_value_components(indices)
    if mask_values == "inverted" and mask.value_count + int(mask.has_background) <= 2:
        if mask.has_background or mask.value_count == 1:
            return label_components(indices == 0)
        return label_components(indices != _find_border_mode(indices))
    if mask_values == "inverted" or (mask.is_colour and not mask.has_background):
        is_bond = indices == _find_border_mode(indices)
        indices = relabel_sequential(np.where(is_bond, 0, indices + (indices >= 0)))  # index 0 becomes a grit
    if mask_values == "binary":
        return label_components(indices > 0)
    return label_value_components(indices) if mask_values == "patches" else indices


def _remove_void(indices: LabelImage) -> LabelImage:
    """Return the labels of a mask whose highest value is void. Void lines become bond, and wider areas are ignored."""
    is_void = (indices == indices.max()) & (indices > 0)
    kernel = np.ones((MAX_VOID_BORDER_WIDTH + 1, MAX_VOID_BORDER_WIDTH + 1), np.uint8)
    is_ignored = cv2.morphologyEx(is_void.view(np.uint8), cv2.MORPH_OPEN, kernel) > 0
    labels = label_value_components(np.where(is_void, 0, indices))
    return np.where(is_ignored, IGNORE_LABEL, labels).astype(np.int32)


def _validate_instance_mask(mask: IndexedMask, source: str, rules: LabelRules) -> MaskStatistics:
    """Return the statistics of a mask with several values, or raise `InputError` if they cannot be ids on zero."""
    setting = f"{rules.prefix}mask_values"
    class_prompt = format_class_prompt(mask.format_values(), rules)
    components = label_value_components(mask.indices)
    areas = compute_label_areas(components)[1:]
    if len(areas) > 64 and np.mean(areas < MIN_COMPONENT_AREA) > 0.75:
        raise InputError(
            f"{source} looks like a photograph, or like ids that were resized with interpolation: most of its "
            f"components have fewer than {MIN_COMPONENT_AREA} pixels. Check that images and masks are not swapped, "
            f"or set {setting}=ids if each value is a grit."
        )
    border_index = _find_border_mode(mask.indices)
    if not mask.has_background or (border_index > 0 and compute_polarity(mask.indices == border_index, None) == -1):
        raise InputError(
            f"{source} does not seem to have {mask.format_value(0)} for bond. Set {setting}=inverted if "
            f"{mask.format_value(border_index)} is bond, or {setting}=ids if each value is a grit. "
            f"Or it holds classes {class_prompt}."
        )
    second_value, max_value = mask.values[-2:].tolist()
    is_isolated = second_value < max_value / 2 and second_value <= 2 * mask.value_count
    if not mask.is_colour and max_value in (255, 65535) and is_isolated:
        raise InputError(
            f"{source} has the value {max_value} far above its others. Set {setting}=void if it marks borders or void, "
            f"or {setting}=ids if it is a grit. Or it holds classes {class_prompt}."
        )

    distant_count = 0
    if len(areas) > mask.value_count:
        has_few_values = mask.value_count <= MAX_TYPICAL_CLASS_COUNT
        resembles_classes = has_few_values and (len(areas) >= 2 * mask.value_count or max_value >= 128)
        distant_count = len(find_distant_components(mask.indices, components, min_gap=0 if resembles_classes else 1))
    return MaskStatistics(
        source=source,
        values=mask.format_values(),
        component_count=int(np.count_nonzero(areas >= MIN_COMPONENT_AREA)),
        distant_count=distant_count,
    )


def _find_border_mode(indices: LabelImage) -> int:
    """Return the most frequent index along the image border."""
    return int(np.bincount(get_border_values(indices).clip(0)).argmax())
