"""Copying the user's earlier labels, in any format, into a project's label files."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from dgwseg.annotations.annotation import Mark
from dgwseg.annotations.class_names import format_class_name
from dgwseg.annotations.shapes import CHECKED_CLASS, UNCLASSIFIED, WEAR_FLAT_CLASS
from dgwseg.config.jobs import TrainConfig
from dgwseg.data.dataset import DatasetMode
from dgwseg.data.inventory import InputInventory, Role
from dgwseg.data.opening import open_dataset
from dgwseg.data.reading import iter_samples
from dgwseg.data.sample import Sample, compute_array_hash
from dgwseg.imaging.micrograph import read_image_header
from dgwseg.imaging.transforms import invert_orientation
from dgwseg.labeling_app.document import AnnotationDocument
from dgwseg.labeling_app.edits import insert_outlines
from dgwseg.labeling_app.geometry import polygonize_labels, polygonize_mask
from dgwseg.labeling_app.shapes import BOND_CLASS, IGNORED_CLASS, AnnotationShape, Patch, ShapeKind, ShapeSet
from dgwseg.pipelines.coverage import resolve_training_coverage
from dgwseg.storage.manifest import get_manifest

logger = logging.getLogger(__name__)

KEY_PREFIX = "imported labels"
"""Of the manifest's records: one for each image with an import, and one for each imported version."""


def import_labels(
    config: TrainConfig, image_paths: Mapping[str, Path], label_paths: Mapping[str, Path]
) -> InputInventory:
    """Add the labels of `config.data` to the files in `label_paths`, by image name. Return the files' inventory.

    A grit that the project has already keeps its outline. Labels are imported once, so that the same command does not
    bring back those that the user has deleted.
    """
    dataset = open_dataset(replace(config.data.to_source(), skip_unlabelled=True), DatasetMode.OPTIONAL_LABELS)
    records = {record.name: record for record in dataset.records if record.labels}
    samples = list(iter_samples(dataset, [record for name, record in records.items() if name in label_paths]))
    if not samples and not config.data.masks:
        dataset.diagnostics.warnings.clear()
    dataset.diagnostics.raise_on_errors("Cannot import the existing labels:")

    manifest = get_manifest(Path(config.out).resolve())
    keys = {sample.name: _get_import_key(sample) for sample in samples}
    new_samples = [
        sample
        for sample in samples
        if not label_paths[sample.name].exists() or keys[sample.name] not in manifest.get_records()
    ]
    imported_names = set()
    for sample in resolve_training_coverage(config, new_samples) if new_samples else ():
        shapes = _convert_to_shapes(sample, read_image_header(image_paths[sample.name]).orientation)
        document = AnnotationDocument(label_paths[sample.name])
        grits = [shape for shape in shapes if shape.kind == ShapeKind.GRIT]
        marks = [shape for shape in shapes if shape.kind != ShapeKind.GRIT]
        if f"{KEY_PREFIX}/{sample.name}" in manifest.get_records() or not _is_imported(document.shapes, grits):
            marks = [mark for mark in marks if not any(map(mark.is_equivalent, document.shapes.select_kind(mark.kind)))]
            document.apply_patch(insert_outlines(document.shapes, grits) + Patch(added=marks))
            imported_names.add(sample.name)
        manifest.append(records={keys[sample.name]: {}, f"{KEY_PREFIX}/{sample.name}": {}})
    skipped_names = records.keys() - imported_names
    for name in skipped_names:
        dataset.inventory.record(records[name].labels, Role.UNUSED, "the project has these labels, or edits of them")
    if config.data.masks:
        logger.info(
            "Imported the labels of %d images. %d were imported before.", len(imported_names), len(skipped_names)
        )
    return dataset.inventory


def _get_import_key(sample: Sample) -> str:
    marks_hash = "" if sample.marks is None else compute_array_hash(sample.marks)
    return f"{KEY_PREFIX}/{sample.name}/{compute_array_hash(sample.labels)}{marks_hash}"


def _is_imported(existing_shapes: ShapeSet, grits: list[AnnotationShape]) -> bool:
    """Return whether most of `grits` have exactly their outline in the project, from an import that has no record."""
    match_count = sum(
        any(label.geometry.equals(grit.geometry) for label in existing_shapes.find_intersecting(grit.geometry))
        for grit in grits
    )
    return 2 * match_count > len(grits)


def _convert_to_shapes(sample: Sample, orientation: int) -> list[AnnotationShape]:
    """Return the sample's labels as shapes on the image as it is stored, which is how QuPath shows it.

    Complete labels make the full image a checked region.
    """
    class_map = sample.class_map
    labels = class_map.merge_non_grit_objects(sample.labels) if class_map else sample.labels
    outlines = polygonize_labels(invert_orientation(labels, orientation))
    class_names = [UNCLASSIFIED] * len(outlines)
    if class_map:
        class_names = [
            format_class_name(name, name not in class_map.non_grit_names) or UNCLASSIFIED
            for name in class_map.get_label_names(labels)
        ]
    shapes = list(map(AnnotationShape, outlines, class_names, strict=True))
    checked_mask = sample.get_mark_mask(Mark.CHECKED)
    masks_by_class = {
        WEAR_FLAT_CLASS: class_map.wear_flats if class_map else None,
        IGNORED_CLASS: sample.labels < 0,
        BOND_CLASS: sample.get_mark_mask(Mark.BOND),
        CHECKED_CLASS: checked_mask if sample.coverage.is_incomplete else np.ones_like(checked_mask),
    }
    for class_name, mask in masks_by_class.items():
        if mask is not None and mask.any():
            stored_mask = np.ascontiguousarray(invert_orientation(mask, orientation))
            shapes += [AnnotationShape(polygon, class_name) for polygon in polygonize_mask(stored_mask)]
    return shapes
