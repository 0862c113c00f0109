"""A fitted classifier of objects and wear flats, and its file in a model directory."""

import json
from dataclasses import dataclass, field, fields, replace
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save

from dgwseg.annotations.class_map import ClassMap, build_class_map
from dgwseg.annotations.label_image import LabelImage, compute_equivalent_diameter, compute_label_areas
from dgwseg.classification.crops import iter_crops
from dgwseg.classification.descriptors import compute_descriptors
from dgwseg.classification.kernel_ridge import KernelRidge
from dgwseg.classification.wear_flats import FlatDetector
from dgwseg.imaging.arrays import RGBImage
from dgwseg.models.card import read_model_card, verify_checksum, write_model_card
from dgwseg.storage.files import atomic_write
from dgwseg.storage.manifest import compute_file_checksum

CLASSIFIER_FILENAME = "classifier.safetensors"
CROP_BATCH_SIZE = 32
DIAMETER_TOLERANCE = 1.25
"""An image whose median diameter is within this factor of the training images' has their magnification and grade."""
COMPONENT_TYPES: dict[str, Any] = {"kernel_ridge": KernelRidge, "flat_detector": FlatDetector}


@dataclass(frozen=True, eq=False, kw_only=True)
class GritClassifier:
    """Predicts the class of each object, the wear flats, or both. The field names are serialized."""

    names: tuple[str, ...]
    """Empty if only wear flats were learnt."""
    non_grit_names: frozenset[str]
    flatless_names: frozenset[str]
    """The classes whose labelled grits had no wear flats, and in which none are predicted."""
    training_diameter_px: float
    """The median diameter of the objects in the training images."""
    kernel_ridge: KernelRidge | None
    flat_detector: FlatDetector | None
    validation: dict[str, Any] = field(default_factory=dict)
    """The results of cross-validation, from `dgwseg.classification.validation`."""
    trained_on: tuple[str, ...] = ()
    """The hashes of the training images."""

    def predict(self, pixels: RGBImage, labels: LabelImage) -> tuple[LabelImage, ClassMap]:
        """Return the grits among the objects of `labels`, and the classes and wear flats. Label order is preserved."""
        typical_diameter = select_typical_diameter(labels, self.training_diameter_px)
        class_names = [""] * max(0, int(labels.max()))
        skipped_names = self.non_grit_names | self.flatless_names
        wear_flats = np.zeros(labels.shape, np.bool_)
        for crops in batched(iter_crops(pixels, labels, typical_diameter), CROP_BATCH_SIZE, strict=False):
            if self.kernel_ridge:
                for crop, class_index in zip(crops, self.kernel_ridge.predict(compute_descriptors(crops)), strict=True):
                    class_names[crop.label - 1] = self.names[class_index]
            flat_crops = [crop for crop in crops if class_names[crop.label - 1] not in skipped_names]
            if self.flat_detector and flat_crops:
                for crop, flats in zip(flat_crops, self.flat_detector.predict(flat_crops), strict=True):
                    wear_flats[crop.window] |= flats & (labels[crop.window] == crop.label)
        return build_class_map(
            labels,
            class_names,
            wear_flats if self.flat_detector else None,
            non_grit_names=self.non_grit_names,
            all_names=self.names,
        )

    def save(self, model_directory: Path) -> None:
        """Write the classifier to a model directory, and its checksum to the model card there."""
        arrays = {
            f"{name}.{array_field.name}": np.ascontiguousarray(getattr(component, array_field.name), np.float32)
            for name in COMPONENT_TYPES
            if (component := getattr(self, name))
            for array_field in fields(component)
        }
        description = {
            "names": self.names,
            "non_grit_names": sorted(self.non_grit_names),
            "flatless_names": sorted(self.flatless_names),
            "training_diameter_px": self.training_diameter_px,
            "validation": self.validation,
            "trained_on": self.trained_on,
        }
        path = model_directory / CLASSIFIER_FILENAME
        with atomic_write(path) as temporary_path:
            temporary_path.write_bytes(save(arrays, {"description": json.dumps(description)}))
        card = read_model_card(model_directory)
        write_model_card(model_directory, replace(card, classifier_id=compute_file_checksum(path)))


def load_classifier(model_directory: Path) -> GritClassifier | None:
    """Return the classifier that the model card in `model_directory` names, or None if it names none."""
    if not (classifier_id := read_model_card(model_directory).classifier_id):
        return None
    arrays: dict[str, dict[str, NDArray]] = {name: {} for name in COMPONENT_TYPES}
    with safe_open(verify_checksum(model_directory / CLASSIFIER_FILENAME, classifier_id), "numpy") as file:
        description = json.loads(file.metadata()["description"])
        for key in file.keys():  # noqa: SIM118  (it is not iterable)
            name, _, field_name = key.partition(".")
            arrays[name][field_name] = file.get_tensor(key)
    return GritClassifier(
        names=tuple(description["names"]),
        non_grit_names=frozenset(description["non_grit_names"]),
        flatless_names=frozenset(description["flatless_names"]),
        training_diameter_px=description["training_diameter_px"],
        validation=description["validation"],
        trained_on=tuple(description["trained_on"]),
        **{name: COMPONENT_TYPES[name](**values) if values else None for name, values in arrays.items()},
    )


def compute_median_diameter(labels: LabelImage) -> float | None:
    """Return the median equivalent diameter in pixels, without objects below a tenth of the mean area, or None."""
    areas = compute_label_areas(labels)[1:]
    areas = areas[areas > 0]
    return float(compute_equivalent_diameter(np.median(areas[areas >= areas.mean() / 10]))) if len(areas) else None


def select_typical_diameter(labels: LabelImage, training_diameter_px: float) -> float:
    """Return the diameter that sets the magnification of an image's crops.

    It is that of training, moved in steps of `DIAMETER_TOLERANCE` until it is within one step of the image's median.
    """
    median_diameter = compute_median_diameter(labels) or training_diameter_px
    step_count = int(np.log(median_diameter / training_diameter_px) / np.log(DIAMETER_TOLERANCE))
    return training_diameter_px * DIAMETER_TOLERANCE**step_count
