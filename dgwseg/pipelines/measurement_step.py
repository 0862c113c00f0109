"""The interface through which optional features take part in measuring the images."""

from dgwseg.data.reading import LoadedRecord
from dgwseg.metrology.image_measurement import ImageMeasurement
from dgwseg.pipelines.measurable_image import MeasurableImage


class MeasurementStep:
    """Hooks around `measure_image`, each of which returns its input unchanged unless it is overridden.

    An `InputError` from any but the last is reported as an error of that image, together with those of other images.
    """

    def prepare_record(self, loaded: LoadedRecord) -> LoadedRecord:
        """Return the record whose grits are to be found or read."""
        return loaded

    def prepare_image(self, image: MeasurableImage) -> MeasurableImage:
        """Return the image whose labels are to be measured and shown."""
        return image

    def extend_measurement(self, image: MeasurableImage, measurement: ImageMeasurement) -> ImageMeasurement:
        """Return `measurement` with this step's results, usually through `ImageMeasurement.with_attachment`."""
        return measurement

    def finalize_measurements(self, measurements: list[ImageMeasurement]) -> list[ImageMeasurement]:
        """Return the measurements of all images, after the last one is read and before anything is written."""
        return measurements
