"""Detecting label files that have several interpretations. Each message names the setting that selects one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dgwseg.annotations.annotation import Annotation
from dgwseg.annotations.class_names import is_self_describing, parse_class_name
from dgwseg.annotations.masks.statistics import INVERTED_POLARITY_THRESHOLD, MAX_TYPICAL_CLASS_COUNT, MaskStatistics
from dgwseg.annotations.shapes import UNCLASSIFIED
from dgwseg.config.labels import LabelRules
from dgwseg.text import format_list, normalize_name

MAX_DATASET_DISTANT_FRACTION = 0.1
"""Of the components of all masks. Real instance masks have 0.002, and class masks have 0.3 or more."""
MAX_FILE_DISTANT_FRACTION = 0.03
"""Of the components of one mask. Real instance masks have at most about 0.02."""
MAX_FILE_DISTANT_COUNT = 4
"""One mask may have this many distant components, whatever their fraction."""
BINARY_FOREGROUND_VALUES = frozenset({"1", "255", "65535"})
"""These mask values only mean "not zero", unless other values occur as well."""


def find_label_ambiguities(annotations: Sequence[Annotation], rules: LabelRules) -> Iterator[str]:
    """Yield an error message for each ambiguity that shows when the label files of a dataset are compared."""
    statistics = [annotation.mask_statistics for annotation in annotations if annotation.mask_statistics]
    yield from find_mask_ambiguities(statistics, rules)
    names_by_key = {normalize_name(name): name for annotation in annotations for name in annotation.class_names}
    id_sources = [mask.source for mask in statistics if mask.polarity is None]
    if rules.classify and id_sources and any(name.replace("-", "").isdigit() for name in names_by_key):
        yield (
            f"classify=true reads the values of masks as classes, but {format_list(id_sources, 3)} has one value for "
            f"each grit. Set {rules.prefix}mask_values=patches if all values are classes, or "
            f"{rules.prefix}mask_values=ids if none is."
        )
    declared_classes = {name for annotation in annotations for name in annotation.declared_classes}
    yield from _find_class_ambiguities(sorted(names_by_key.values()), declared_classes, rules)


def find_mask_ambiguities(masks: Sequence[MaskStatistics], rules: LabelRules) -> Iterator[str]:
    """Yield an error message if masks contradict `mask_values=auto`, which expects grits or instance ids on zero."""
    setting = f"{rules.prefix}mask_values"
    if inverted_sources := _find_inverted_sources(masks):
        yield (
            f"{format_list(inverted_sources, 3)} looks inverted: its non-zero pixels have the shape of bond. "
            f"Set {setting}=inverted if zero is grit in all masks, or {setting}=binary if it is bond in all."
        )
    if repeating_masks := _find_masks_with_repeated_values(masks):
        sources = [mask.source for mask in repeating_masks]
        values = list(dict.fromkeys(value for mask in repeating_masks for value in mask.values))
        yield (
            f"{format_list(sources, 3)} repeats its values in distant components. Set {setting}=patches if ids were "
            f"reused, or {setting}=ids if each value is one grit. Or the masks hold classes "
            f"{format_class_prompt(values, rules)}."
        )


def format_class_prompt(class_names: Sequence[str], rules: LabelRules) -> str:
    """Return the end of a message that lists `class_names` and asks for the `grit_classes` setting."""
    setting = f"{rules.prefix}grit_classes"
    return (
        f'({format_list(class_names)}). Select the grit classes with {setting}=NAME or "{setting}=[NAME,NAME]", '
        "or keep all of them as classes of grits with classify=true"
    )


def _find_inverted_sources(masks: Sequence[MaskStatistics]) -> list[str]:
    polarities = {mask.source: mask.polarity for mask in masks if mask.polarity is not None}
    is_dataset_inverted = sum(polarities.values()) < 0
    threshold = 0 if is_dataset_inverted else INVERTED_POLARITY_THRESHOLD
    return [source for source, polarity in polarities.items() if polarity < threshold]


def _find_masks_with_repeated_values(masks: Sequence[MaskStatistics]) -> list[MaskStatistics]:
    if len(masks) > 1 and len({value for mask in masks for value in mask.values}) <= MAX_TYPICAL_CLASS_COUNT:
        masks = [replace(mask, distant_count=max(0, mask.component_count - len(mask.values))) for mask in masks]
    distant_count = sum(mask.distant_count for mask in masks)
    component_count = sum(mask.component_count for mask in masks)
    if distant_count > MAX_DATASET_DISTANT_FRACTION * component_count:
        return [mask for mask in masks if mask.distant_count > 0]
    return [
        mask
        for mask in masks
        if mask.distant_count > max(MAX_FILE_DISTANT_COUNT, MAX_FILE_DISTANT_FRACTION * mask.component_count)
    ]


def _find_class_ambiguities(class_names: list[str], declared_classes: set[str], rules: LabelRules) -> Iterator[str]:
    if not class_names:
        return
    prompt = format_class_prompt(class_names, rules)
    if not rules.classes:
        if rules.classify or all(map(is_self_describing, set(class_names) - declared_classes)):
            return
        specific_names = set(class_names) - BINARY_FOREGROUND_VALUES
        has_class_values = any(name.isdigit() for name in specific_names)
        if len(class_names if has_class_values else specific_names) > 1:
            yield f"The label files have different classes {prompt}."
        return
    missing_names = [
        pattern
        for pattern in sorted(rules.classes - {UNCLASSIFIED})
        if not any(LabelRules(pattern).is_grit(parse_class_name(name)[0]) for name in class_names)
    ]
    # A mask value may be absent from a dataset, but a missing name is probably misspelt.
    has_missing_word = not all(name.replace("-", "").isdigit() for name in missing_names)
    if has_missing_word or len(missing_names) == len(rules.classes):
        yield f"No label file has the class {format_list(missing_names)}. They have others {prompt}."
