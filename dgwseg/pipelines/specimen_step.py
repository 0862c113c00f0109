"""Keeps what was read or assumed about an image's specimen for the report."""

from dgwseg.metrology.image_measurement import ImageMeasurement
from dgwseg.pipelines.measurable_image import MeasurableImage
from dgwseg.pipelines.measurement_step import MeasurementStep
from dgwseg.reporting.specimen_details import SpecimenDetails


class SpecimenStep(MeasurementStep):
    def extend_measurement(self, image: MeasurableImage, measurement: ImageMeasurement) -> ImageMeasurement:
        details = SpecimenDetails(scale_bar=image.loaded.metadata.scale_bar, area_warnings=image.area_warnings)
        return measurement.with_attachment(details)
