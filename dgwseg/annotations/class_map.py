"""The classes and wear flats that accompany a label image."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dgwseg.annotations.class_names import format_class_name, parse_class_name, sort_class_names
from dgwseg.annotations.label_image import IGNORE_LABEL, LabelImage, relabel_sequential, select_labels
from dgwseg.exceptions import InputError
from dgwseg.imaging.arrays import apply_lookup_table, iter_row_blocks
from dgwseg.imaging.cache import ArrayCache, CachedArrayField
from dgwseg.text import normalize_name

MAX_CLASS_COUNT = 255


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassMap:
    """The class of each pixel, which stays valid when the label image is renumbered or partly ignored.

    The label image itself holds only grits, so an object that is no grit counts in no density or concentration.
    """

    names: tuple[str, ...]
    non_grit_names: frozenset[str] = frozenset()
    indices: CachedArrayField[NDArray[np.uint8]] = CachedArrayField()
    """0 for no class, and i + 1 for `names[i]`. A point label outside every outline is a single pixel."""
    non_grit_labels: CachedArrayField[LabelImage | None] = CachedArrayField(optional=True)
    """The objects whose class is in `non_grit_names`. None if there are none."""
    wear_flats: CachedArrayField[NDArray[np.bool_] | None] = CachedArrayField(optional=True)
    """None if wear flats were neither labelled nor predicted."""

    def transform(self, function: Callable[[NDArray], NDArray]) -> ClassMap:
        """Return a copy with `function`, such as a crop, applied to each array. It gets no boolean array."""
        non_grit_labels = self.non_grit_labels
        wear_flats = self.wear_flats
        return replace(
            self,
            indices=function(self.indices),
            non_grit_labels=None if non_grit_labels is None else function(non_grit_labels),
            wear_flats=None if wear_flats is None else function(wear_flats.view(np.uint8)).view(np.bool_),
        )

    def store_in(self, cache: ArrayCache) -> ClassMap:
        """Return an equal class map whose arrays `cache` holds."""
        return replace(
            self,
            indices=cache.store(self.indices),
            non_grit_labels=cache.store(self.non_grit_labels),
            wear_flats=cache.store(self.wear_flats),
        )

    def get_label_indices(self, labels: LabelImage) -> NDArray[np.intp]:
        """Return the most frequent non-zero value of `indices` in each label, or 0. Label i + 1 is at index i."""
        pixel_counts = count_label_values(labels, self.indices, len(self.names) + 1)[1:]
        pixel_counts[:, 0] = 0
        return pixel_counts.argmax(axis=1)

    def get_label_names(self, labels: LabelImage) -> list[str]:
        """Return the class of each label, or an empty string. Label i + 1 is at index i."""
        names = ("", *self.names)
        return [names[index] for index in self.get_label_indices(labels).tolist()]

    def find_points(self, objects: LabelImage) -> NDArray[np.intp]:
        """Return the row and column of each classified point outside `objects`, from `merge_non_grit_objects`."""
        return np.argwhere((self.indices > 0) & (objects == 0))

    def format_name(self, name: str) -> str:
        """Return the class `name` as a label file holds it."""
        return format_class_name(name, is_grit=name not in self.non_grit_names)

    def merge_non_grit_objects(self, labels: LabelImage) -> LabelImage:
        """Return `labels` followed by the objects that are no grit, except where `labels` is not bond."""
        if (non_grit_labels := self.non_grit_labels) is None:
            return labels
        objects = relabel_sequential(np.where(labels == 0, non_grit_labels, 0))
        is_object = objects > 0
        merged_labels = labels.copy()
        merged_labels[is_object] = objects[is_object] + max(0, int(labels.max()))
        return merged_labels


def build_class_map(
    labels: LabelImage,
    class_names: Sequence[str],
    wear_flats: NDArray[np.bool_] | None = None,
    *,
    non_grit_names: Collection[str] | None = None,
    all_names: Iterable[str] = (),
) -> tuple[LabelImage, ClassMap]:
    """Return the grits of `labels`, and the class map of all its objects. `wear_flats` is clipped to the grits.

    `class_names[i]` is the class of label i + 1, or an empty string. `all_names` adds classes that have no object.
    If `non_grit_names` is None, `parse_class_name` decides which classes are no grit.
    """
    names = sort_class_names({*class_names, *all_names} - {""})
    if len(names) > MAX_CLASS_COUNT:
        raise InputError(f"The labels have {len(names):,} classes: expected at most {MAX_CLASS_COUNT}.")
    if non_grit_names is None:
        non_grit_names = [name for name in names if not parse_class_name(name)[1]]
    non_grit_keys = set(map(normalize_name, non_grit_names))
    is_non_grit_class = np.array([False, *(normalize_name(name) in non_grit_keys for name in names)])
    index_by_key = {normalize_name(name): index for index, name in enumerate(("", *names))}
    index_by_name = {name: index_by_key[normalize_name(name)] for name in set(class_names)}
    label_indices = np.array([0, *(index_by_name[name] for name in class_names)], np.uint8)

    grit_labels = labels
    non_grit_labels = None
    if (is_non_grit := is_non_grit_class[label_indices]).any():
        non_grit_labels = select_labels(labels, is_non_grit)
        grit_labels = select_labels(labels, np.append(False, ~is_non_grit[1:]))
        grit_labels[labels < 0] = IGNORE_LABEL
    return grit_labels, ClassMap(
        names=names,
        non_grit_names=frozenset(name for name in names if normalize_name(name) in non_grit_keys),
        indices=apply_lookup_table(label_indices, labels),
        non_grit_labels=non_grit_labels,
        wear_flats=None if wear_flats is None else wear_flats & (grit_labels > 0),
    )


def count_label_values(labels: LabelImage, values: NDArray[np.uint8], value_count: int) -> NDArray[np.int64]:
    """Return the number of pixels with each label and value, of shape (labels + 1, value_count).

    Negative labels count as 0.
    """
    pixel_counts = np.zeros((max(0, int(labels.max())) + 1) * value_count, np.int64)
    for rows in iter_row_blocks(labels):
        block_labels = np.asarray(labels[rows]).ravel()
        block_values = values[rows].ravel()
        is_run_start = (block_labels[1:] != block_labels[:-1]) | (block_values[1:] != block_values[:-1])
        run_starts = np.append(0, np.flatnonzero(is_run_start) + 1)
        keys = np.maximum(block_labels[run_starts], 0).astype(np.intp) * value_count + block_values[run_starts]
        np.add.at(pixel_counts, keys, np.diff(run_starts, append=len(block_labels)))
    return pixel_counts.reshape(-1, value_count)
