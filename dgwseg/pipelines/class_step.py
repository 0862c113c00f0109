"""The step of the measure job that counts each image's classes and wear flats."""

from dgwseg.annotations.class_counts import count_classes
from dgwseg.metrology.image_measurement import ImageMeasurement
from dgwseg.pipelines.measurable_image import MeasurableImage
from dgwseg.pipelines.measurement_step import MeasurementStep


class ClassStep(MeasurementStep):
    """Attaches `ClassCounts` to the measurement of each image that has classes or wear flats."""

    def extend_measurement(self, image: MeasurableImage, measurement: ImageMeasurement) -> ImageMeasurement:
        source = image.segmentation or image.loaded.annotation
        if not (source and source.class_map):
            return measurement
        return measurement.with_attachment(count_classes(image.labels, source.class_map))
