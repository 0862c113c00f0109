"""The grits of one image that are to be measured, with a description of where they come from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgwseg.annotations.annotation import Annotation, Mark
from dgwseg.annotations.class_map import ClassMap
from dgwseg.annotations.label_image import IGNORE_LABEL, LabelImage
from dgwseg.annotations.provenance import Provenance
from dgwseg.config.data import Geometry
from dgwseg.data.exclusions.measured_area import select_measured_area
from dgwseg.data.reading import LoadedRecord
from dgwseg.exceptions import InputError
from dgwseg.metrology.audit_sample import CropMeasurer
from dgwseg.metrology.image_measurement import MeasurementSource
from dgwseg.pipelines.wheel_scale import RecordSegmenter

if TYPE_CHECKING:
    from dgwseg.inference.segmenter import Segmentation

OWN_METADATA_SOURCE = "dgwseg metadata"
"""The `pixel_size_source` of a file that dgwseg has written."""


@dataclass(frozen=True, eq=False, kw_only=True)
class MeasurableImage:
    """An image while its pixels are in memory."""

    loaded: LoadedRecord
    source: MeasurementSource
    labels: LabelImage
    """The grits, with `IGNORE_LABEL` wherever nothing is measured. The ids need not be sequential."""
    segmentation: Segmentation | None = None
    """The model's output, if the labels were predicted in this job."""
    area_warnings: tuple[str, ...] = ()
    """The assumptions that were made about the form of the tool."""
    measure_crop: CropMeasurer | None = None
    """Measures an audit's outlines in the image's height map."""

    @property
    def class_map(self) -> ClassMap | None:
        source = self.segmentation or self.loaded.annotation
        return source.class_map if source else None


def extract_measurable_image(
    loaded: LoadedRecord,
    wheel: str,
    segmenter: RecordSegmenter | None,
    regions: Sequence[Any] = (),
    default_provenance: Provenance | None = None,
    *,
    geometry: Geometry = "flat",
    tool_diameter_um: float | None = None,
) -> MeasurableImage | None:
    """Return the record's grits, with `IGNORE_LABEL` wherever nothing is measured.

    The grits are those that `segmenter` finds, or else those of the annotation. `select_measured_area` decides
    the area from the other arguments. Returns None for sparse labels without a checked region.
    """
    metadata = loaded.metadata
    area = select_measured_area(loaded, regions, geometry=geometry, tool_diameter_um=tool_diameter_um)
    provenance = metadata.provenance or default_provenance
    segmentation = None
    if segmenter and loaded.image:
        segmentation = segmenter.segment(loaded)
        labels = segmentation.labels
        provenance = Provenance(
            model=segmenter.model.model_record,
            not_specimen={},
            scale=segmentation.scale,
            unsuitable=segmentation.unsuitable,
        )
    else:
        assert loaded.annotation is not None
        if (complete_labels := _select_complete_labels(loaded.annotation)) is None:
            return None
        labels = complete_labels

    excluded_areas = list(area.descriptions)
    if labels.min(where=True if area.mask is None else area.mask, initial=0) == IGNORE_LABEL:
        excluded_areas.append("areas that the mask ignores")
    area.apply(labels)
    source = MeasurementSource(
        name=loaded.name,
        wheel=wheel,
        pixel_size_um=metadata.pixel_size_um,
        pixel_size_source=_trace_pixel_size_source(loaded),
        simulated=metadata.simulated,
        excluded_areas=tuple(excluded_areas),
        overridden_pixel_size_um=_find_overridden_pixel_size(loaded),
        cylinder=area.cylinder,
        label_warnings=_collect_label_warnings(loaded),
    )
    if provenance:
        source = replace(
            source, model=provenance.model, scale=provenance.scale, ood_reasons=tuple(provenance.unsuitable)
        )
    return MeasurableImage(
        loaded=loaded, source=source, labels=labels, segmentation=segmentation, area_warnings=area.warnings
    )


def _select_complete_labels(annotation: Annotation) -> LabelImage | None:
    """Return the annotation's labels, or None if they are complete nowhere.

    Sparse labels are set to `IGNORE_LABEL` outside the checked regions, in place.
    """
    if annotation.has_mark(Mark.POINT):
        raise InputError("Its labels hold points, which have no size. Outline them with dgwseg-label.")
    if annotation.is_sparse:
        if annotation.marks is None or not annotation.has_mark(Mark.CHECKED):
            return None
        annotation.labels[annotation.marks & Mark.CHECKED == 0] = IGNORE_LABEL
    return annotation.labels


def _trace_pixel_size_source(loaded: LoadedRecord) -> str | None:
    """Return the source of the pixel size. If a predicted mask supplies it, that is the source at prediction."""
    metadata = loaded.metadata
    source = metadata.pixel_size_source
    is_from_mask = source == f"{OWN_METADATA_SOURCE} of the mask" or (
        source == OWN_METADATA_SOURCE and not loaded.image
    )
    if is_from_mask and metadata.provenance and metadata.provenance.pixel_size_source:
        return metadata.provenance.pixel_size_source
    return source


def _find_overridden_pixel_size(loaded: LoadedRecord) -> float | None:
    """Return the pixel size that the image file records, if the one in use differs from it by more than 2%."""
    recorded_um = loaded.image.pixel_size_um if loaded.image else None
    effective_um = loaded.metadata.pixel_size_um
    if recorded_um and effective_um and not math.isclose(recorded_um, effective_um, rel_tol=0.02):
        return recorded_um
    return None


def _collect_label_warnings(loaded: LoadedRecord) -> tuple[str, ...]:
    """Return the warnings about the label file, without its directory, since certificates go to customers."""
    if not loaded.annotation:
        return ()
    path = loaded.record.labels
    if not isinstance(path, Path):
        return loaded.annotation.warnings
    return tuple(warning.replace(str(path), path.name) for warning in loaded.annotation.warnings)
