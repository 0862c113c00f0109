"""The config of dgwseg-predict."""

from dataclasses import dataclass

from dgwseg.config.data import DataSource, InputOptions
from dgwseg.config.jobs.options import InferenceOptions
from dgwseg.config.network import PRETRAINED


@dataclass(kw_only=True)
class PredictConfig(InferenceOptions, InputOptions):
    """The settings of dgwseg-predict."""

    model: str = PRETRAINED
    """`pretrained`, or the directory of a run, a sweep or a labelling project."""
    input: str
    """An image, or a directory of images."""
    out: str
    pixel_size_um: float | None = None
    """The pixel size in µm of the images that the table gives none. None reads it from each image."""
    table: str | None = None
    """A CSV or xlsx table with each image's wheel and pixel size."""
    previews: bool = True
    """Write each image with its outlines drawn on it."""
    probabilities: bool = False
    """Write each image's map of the probability of grit."""
    geojson: bool = False
    """Write the outlines as GeoJSON, for QuPath."""
    rois: bool = False
    """Write the outlines as ROI sets, for Fiji."""

    def get_extra_formats(self) -> list[str]:
        """Return the enabled output formats besides masks."""
        return [name for name in ("previews", "probabilities", "geojson", "rois") if getattr(self, name)]

    def to_source(self) -> DataSource:
        return DataSource(self.input, table=self.table, pixel_size_um=self.pixel_size_um, **self.get_input_options())
