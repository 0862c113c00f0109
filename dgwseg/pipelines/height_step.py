"""The step of the measure job that reads each image's height map, and measures its grits in it."""

from dataclasses import replace

from dgwseg.data.reading import LoadedRecord
from dgwseg.metrology.image_measurement import ImageMeasurement
from dgwseg.pipelines.measurable_image import MeasurableImage
from dgwseg.pipelines.measurement_step import MeasurementStep
from dgwseg.topography.height_dataset import HeightDataset
from dgwseg.topography.height_map import HeightMap
from dgwseg.topography.image_topography import ImageTopography, measure_leveled_map
from dgwseg.topography.leveled_map import level_height_map


class HeightStep(MeasurementStep):
    """Attaches an `ImageTopography` to the measurement of each image that has a height map.

    It must follow the steps that change the labels.
    """

    def __init__(self, heights: HeightDataset) -> None:
        self._heights = heights
        self._height_map: HeightMap | None = None
        """The map of the image that is being measured."""
        self._topography: ImageTopography | None = None

    def prepare_record(self, loaded: LoadedRecord) -> LoadedRecord:
        loaded, self._height_map = self._heights.load(loaded)
        return loaded

    def prepare_image(self, image: MeasurableImage) -> MeasurableImage:
        height_map = self._height_map
        self._height_map = None
        self._topography = None
        if height_map is None:
            return image
        leveled = level_height_map(height_map, image.labels)
        self._topography = measure_leveled_map(leveled, image.labels)
        return replace(image, measure_crop=leveled.measure_crop)

    def extend_measurement(self, image: MeasurableImage, measurement: ImageMeasurement) -> ImageMeasurement:
        return measurement.with_attachment(self._topography) if self._topography else measurement
