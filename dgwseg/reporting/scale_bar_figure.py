"""A burnt-in scale bar as it was read, for the pages of dgwseg-check and dgwseg-measure."""

from dgwseg.imaging.scale_bar_reading import ScaleBarReading
from dgwseg.reporting.page import encode_data_uri
from dgwseg.reporting.result_extension import SectionImage


def build_scale_bar_figure(reading: ScaleBarReading) -> SectionImage:
    caption = f"Read as {reading.text} over {reading.length_px:.1f} pixels: {reading.pixel_size_um:.4g} µm per pixel."
    return SectionImage(
        uri=encode_data_uri(reading.png), caption=f"{caption} Doubtful: {reading.doubt}." if reading.doubt else caption
    )
