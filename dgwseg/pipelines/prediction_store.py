"""The predictions in an output directory: which of them are current, and publishing each image's files together."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from dgwseg.annotations.checksums import compute_class_checksum, compute_pixel_checksum
from dgwseg.annotations.class_counts import count_classes
from dgwseg.annotations.export import write_geojson, write_labels, write_roi_set
from dgwseg.annotations.provenance import Provenance
from dgwseg.data.dataset import Dataset, DatasetRecord
from dgwseg.data.exclusions.excluded_regions import ignore_excluded_regions
from dgwseg.data.exclusions.preview import draw_specimen_outline
from dgwseg.data.inventory import INVENTORY_FILE
from dgwseg.data.reading import LoadedRecord
from dgwseg.exceptions import InputError
from dgwseg.imaging.decoding import PREVIEW_COMMENT
from dgwseg.imaging.tiff import write_image
from dgwseg.inference.logit_maps import LEVEL_PROBABILITIES, compute_uncertainty
from dgwseg.inference.segmenter import Segmentation, Segmenter
from dgwseg.reporting.class_overlay import draw_class_overlay
from dgwseg.reporting.overlay import draw_overlay
from dgwseg.storage.files import OverwriteError, atomic_write, warn_on_overwrite_error, write_csv
from dgwseg.storage.manifest import ManifestRecord, compute_file_checksum
from dgwseg.storage.output_directory import OutputDirectory
from dgwseg.text import format_list

SUFFIXES = {"masks": ".tif", "previews": ".jpg", "probabilities": ".tif", "geojson": ".geojson", "rois": "_RoiSet.zip"}
"""The subdirectory of each output format, and the suffix of its files."""
TABLES = ("images.csv", "classes.csv", INVENTORY_FILE)
COLUMNS = ["image", "uncertainty", "grit_count", "pixel_size_um", "pixel_size_source", "scale", "unsuitable"]
MAX_PREVIEW_SIDE_LENGTH = 2048


class PredictionStore:
    """The predictions for a dataset's images, as the manifest of an output directory records them.

    The manifest holds a prediction for each image, under its case-folded name. An empty one has been removed.
    A prediction holds the image's row of images.csv, the `path` and `checksum` of the image file, and under `stamp`
    the signature `[[file size, modification time], given pixel size, model id, flips]`, followed by `scale` if set.
    """

    def __init__(self, output: OutputDirectory, segmenter: Segmenter, dataset: Dataset, formats: Sequence[str]) -> None:
        self._output = output
        self._segmenter = segmenter
        self._dataset = dataset
        self._formats = formats
        self._outdated: dict[str, ManifestRecord] = {}
        self._model_signature: list[Any] = [segmenter.card.id, segmenter.flips]
        if segmenter.scale:
            self._model_signature.append(segmenter.scale)

    def get_prediction(self, record: DatasetRecord) -> ManifestRecord:
        """Return the manifest's entry for the image of `record`, or an empty dict."""
        return self._output.manifest.get_records().get(record.name.casefold(), {})

    def is_current(self, record: DatasetRecord) -> bool:
        """Return whether the stored prediction is of this image, with this pixel size and model."""
        prediction = self.get_prediction(record)
        if prediction.get("image") != record.name:
            return False
        has_same_settings = prediction["stamp"][1:] == self._compute_signature(record)[1:]
        return has_same_settings and self._is_same_image(record, prediction)

    def is_done(self, record: DatasetRecord) -> bool:
        """Return whether the stored prediction is current and has a file in every requested format."""
        paths = (self._output.path / _get_file_name(record.name, output_format) for output_format in self._formats)
        return self.is_current(record) and all(path.exists() for path in paths)

    def select_records(self) -> list[DatasetRecord]:
        """Return the records that can be segmented, and mark the predictions that this run supersedes.

        An edited file is never removed. If its image has changed, that image gets an error. If the model has,
        `InputError` is raised.
        """
        self._validate_same_images()
        self._check_other_images()
        outdated = {
            key: prediction
            for key, prediction in self._output.manifest.get_records().items()
            if prediction and self._is_of_other_model(prediction)
        }
        records = []
        for record in self._dataset.records:
            prediction = self.get_prediction(record)
            if prediction and record.name.casefold() not in outdated and not self.is_current(record):
                try:
                    self._output.require_replaceable(_get_file_names(prediction))
                except OverwriteError as error:
                    self._dataset.diagnostics.errors.append(f"{record.name}: {error}")
                    self._dataset.mark_unused(record, "a file of its earlier prediction was edited")
                    continue
                outdated[record.name.casefold()] = prediction
            records.append(record)
        self._outdated = outdated
        self._output.require_replaceable(self._list_outdated_files())
        return records

    def write(self, loaded: LoadedRecord, segmentation: Segmentation) -> None:
        """Publish the missing files of one image, together with its manifest entry."""
        self._remove_outdated()
        provenance_json = Provenance(
            model=self._segmenter.model_record,
            not_specimen=loaded.metadata.excluded_regions,
            scale=segmentation.scale,
            unsuitable=segmentation.unsuitable,
            pixel_size_source=loaded.metadata.pixel_size_source,
        ).to_json()
        stored_prediction = self.get_prediction(loaded.record)
        prediction = self._build_prediction(loaded, segmentation, provenance_json)
        if self._has_mask(loaded.name):
            prediction |= stored_prediction  # the mask stays, and another processor's can differ by a few pixels
        else:
            prediction = stored_prediction | prediction
        with self._output.publish([], records={loaded.name.casefold(): prediction}) as staging_directory:
            for output_format in self._formats:
                file_name = _get_file_name(loaded.name, output_format)
                path = self._output.path / file_name
                if self._output.manifest.is_user_modified(file_name):
                    self._dataset.diagnostics.warnings.append(f"{path} is your own, and stays as it is.")
                elif not (stored_prediction and path.exists()):
                    _write_file(staging_directory / file_name, output_format, loaded, segmentation, provenance_json)

    def write_tables(self, class_rows: Sequence[dict[str, Any]]) -> None:
        """Publish the `TABLES`. The masks do not depend on them, so a locked table is only a warning."""
        if self._outdated:  # no image could be segmented, so the earlier run's results stay complete
            return
        predictions = filter(None, self._output.manifest.get_records().values())
        rows = sorted(predictions, key=lambda prediction: (-prediction["uncertainty"], prediction["image"]))
        with warn_on_overwrite_error(), self._output.publish(TABLES, keep_edited=TABLES) as staging_directory:
            write_csv(staging_directory / "images.csv", COLUMNS, rows)
            if class_rows:
                write_csv(staging_directory / "classes.csv", list(class_rows[0]), class_rows)
            self._dataset.inventory.write_csv(staging_directory / INVENTORY_FILE)

    def _list_outdated_files(self) -> list[str]:
        file_names = [name for prediction in self._outdated.values() for name in _get_file_names(prediction)]
        return [*file_names, *TABLES] if file_names else []

    def _remove_outdated(self) -> None:
        """Remove all outdated files before the first new one is published, so that a kill leaves no mix of models."""
        if self._outdated:
            with self._output.publish(self._list_outdated_files(), records={key: {} for key in self._outdated}):
                pass
            self._outdated = {}

    def _build_prediction(
        self, loaded: LoadedRecord, segmentation: Segmentation, provenance_json: str
    ) -> ManifestRecord:
        assert loaded.image is not None
        record = loaded.record
        return {
            "image": record.name,
            "uncertainty": round(compute_uncertainty(segmentation.maps[0]), 4),
            "grit_count": max(0, int(segmentation.labels.max())),
            "pixel_size_um": loaded.metadata.pixel_size_um,
            "pixel_size_source": loaded.metadata.pixel_size_source,
            "scale": segmentation.scale,
            "unsuitable": "; ".join(segmentation.unsuitable),
            "stamp": self._compute_signature(record),
            "path": str(record.image.resolve()),
            "checksum": compute_file_checksum(record.image),
            "shape": segmentation.labels.shape,
            "orientation": loaded.image.orientation,
            "pixel_checksum": compute_pixel_checksum(segmentation.labels),
            "class_checksum": compute_class_checksum(segmentation.labels, segmentation.class_map),
            "provenance": provenance_json,
            "classes": _describe_classes(loaded, segmentation),
        }

    def _validate_same_images(self) -> None:
        """Raise `InputError` if a stored prediction has the name of an input image but is of another file."""
        conflicts = [
            str(record.image)
            for record in self._dataset.records
            if (prediction := self.get_prediction(record))
            and prediction.get("path") != str(record.image.resolve())
            and not self._is_same_image(record, prediction)
        ]
        if conflicts:
            heading = f"{self._output.path} holds the masks of other images with these names. Give another out=:"
            raise InputError.from_messages(heading, conflicts[:8])

    def _check_other_images(self) -> None:
        """Warn of the masks of images that the input lacks. Raise `InputError` if another model predicted one."""
        input_keys = {record.name.casefold() for record in self._dataset.records}
        predictions = [
            prediction
            for key, prediction in self._output.manifest.get_records().items()
            if prediction and key not in input_keys and self._has_mask(prediction["image"])
        ]
        names = format_list([prediction["image"] for prediction in predictions])
        if any(map(self._is_of_other_model, predictions)):
            raise InputError(
                f"{self._output.path} holds masks that were predicted with another model, flips= or scale=, and input= "
                f"lacks their images: {names}. Give another out=."
            )
        if predictions:
            self._dataset.diagnostics.warnings.append(
                f"{self._output.path} also holds the masks of images outside input=: {names}."
            )

    def _has_mask(self, image_name: str) -> bool:
        return (self._output.path / _get_file_name(image_name, "masks")).exists()

    def _is_of_other_model(self, prediction: ManifestRecord) -> bool:
        return prediction["stamp"][2:] != self._model_signature

    def _compute_signature(self, record: DatasetRecord) -> list[Any]:
        stat = record.image.stat()
        source = self._dataset.source
        image_settings = record.metadata.pixel_size_um or source.pixel_size_um
        if (source.specimen, source.pixel_size_from) != ("auto", "auto"):
            image_settings = [image_settings, source.specimen, source.pixel_size_from]
        return [[stat.st_size, stat.st_mtime_ns], image_settings, *self._model_signature]

    def _is_same_image(self, record: DatasetRecord, prediction: ManifestRecord) -> bool:
        path = str(record.image.resolve())
        is_unmodified = prediction["stamp"][0] == self._compute_signature(record)[0]
        if is_unmodified and prediction.get("path", path) == path:
            return True
        return prediction.get("checksum") == compute_file_checksum(record.image)


def _describe_classes(loaded: LoadedRecord, segmentation: Segmentation) -> dict[str, Any] | None:
    """Return the sums for classes.csv, over the specimen."""
    if segmentation.class_map is None:
        return None
    labels = segmentation.labels.copy()
    ignore_excluded_regions(labels, loaded.metadata.excluded_regions)
    return {"sums": count_classes(labels, segmentation.class_map).to_record(), "simulated": loaded.metadata.simulated}


def _get_file_name(image_name: str, output_format: str) -> str:
    return f"{output_format}/{image_name}{SUFFIXES[output_format]}"


def _get_file_names(prediction: ManifestRecord) -> list[str]:
    return [_get_file_name(prediction["image"], output_format) for output_format in SUFFIXES]


def _write_file(
    path: Path, output_format: str, loaded: LoadedRecord, segmentation: Segmentation, provenance_json: str
) -> None:
    assert loaded.image is not None
    labels = segmentation.labels
    class_map = segmentation.class_map
    metadata = loaded.metadata
    match output_format:
        case "masks":
            write_labels(path, labels, metadata.pixel_size_um, metadata.simulated, provenance_json, class_map)
        case "probabilities":
            probabilities = np.round(255 * LEVEL_PROBABILITIES).astype(np.uint8)[segmentation.maps[0]]
            write_image(path, probabilities, metadata.pixel_size_um, role=output_format)
        case "previews":
            if class_map:
                overlay = draw_class_overlay(loaded.image.pixels, labels, class_map, MAX_PREVIEW_SIDE_LENGTH)
            else:
                overlay = draw_overlay(loaded.image.pixels, labels, MAX_PREVIEW_SIDE_LENGTH)
            draw_specimen_outline(overlay, metadata.excluded_regions, labels.shape)
            preview = Image.fromarray(overlay)
            with atomic_write(path) as temporary_path:
                preview.save(temporary_path, quality=88, comment=PREVIEW_COMMENT)
        case "geojson":
            write_geojson(path, labels, loaded.image.orientation, provenance_json, class_map)
        case "rois":
            write_roi_set(path, labels, loaded.image.orientation, provenance_json, class_map)
