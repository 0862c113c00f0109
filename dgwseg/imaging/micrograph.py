"""Reading a micrograph as 8-bit RGB in its display orientation, with the metadata in its file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dgwseg.imaging.arrays import ImageShape, RGBImage, apply_lookup_table
from dgwseg.imaging.bit_depth import convert_to_rgb8
from dgwseg.imaging.calibration import CalibrationCandidate, CalibrationWarning, select_calibration
from dgwseg.imaging.decoding import IMAGE_SUFFIXES, Raster, open_raster
from dgwseg.imaging.sem_metadata import read_sidecar
from dgwseg.imaging.transforms import apply_orientation, get_oriented_shape


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageHeader:
    """The metadata of an image file, which is available without decoding its pixels."""

    shape: ImageShape
    pixel_size_um: float | None = None
    ambiguous_pixel_size_um: float | None = None
    """A value in the metadata that is either the pixel size or a converted print resolution."""
    metadata_source: str | None = None
    """The metadata that `pixel_size_um` or `ambiguous_pixel_size_um` comes from, such as `Zeiss metadata`."""
    simulated: bool = False
    data_bar_rows: int = 0
    """Number of rows at the bottom that the instrument recorded as its data bar."""
    warnings: tuple[str, ...] = ()
    """Messages for the user, each of which names the file."""
    orientation: int = 1
    """The EXIF orientation, which has been applied to `shape` and to the pixels."""

    @property
    def pixel_size_source(self) -> str | None:
        return self.metadata_source if self.pixel_size_um else None


@dataclass(frozen=True, eq=False, kw_only=True)
class Micrograph(ImageHeader):
    """A decoded image with its metadata."""

    pixels: RGBImage
    high_bit_depth: bool = False
    """Whether the file has more than 8 bits per channel."""


def read_image_header(path: Path) -> ImageHeader:
    """Return the metadata of an image file without decoding its pixels."""
    with open_raster(path) as raster:
        return _build_header(path, raster)


def read_image(path: Path | str) -> Micrograph:
    """Return the image in a TIFF, PNG, JPEG, BMP, WebP or JPEG 2000 file. An invalid file raises `InputError`."""
    path = Path(path)
    with open_raster(path) as raster:
        header = _build_header(path, raster)
        values = apply_orientation(raster.decode(), raster.orientation)
    pixels = convert_to_rgb8(values) if raster.palette is None else apply_lookup_table(raster.palette, values)
    if raster.white_is_zero:
        np.invert(pixels, out=pixels)
    return Micrograph(**vars(header), pixels=pixels, high_bit_depth=values.itemsize > 1)


def _build_header(path: Path, raster: Raster) -> ImageHeader:
    warnings = []
    pixel_size_um = None
    ambiguous_pixel_size_um = None
    metadata_source = None
    calibration = select_calibration(path, raster.read_calibrations())
    sem_metadata = None
    if not isinstance(calibration, CalibrationCandidate):
        sem_metadata = raster.sem_metadata or read_sidecar(path, raster.shape)
    if sem_metadata:
        calibration = select_calibration(path, [sem_metadata.calibration])
    match calibration:
        case CalibrationCandidate(source=source, width_um=width_um):
            pixel_size_um = width_um
            metadata_source = f"{source} metadata"
        case CalibrationWarning(candidate=CalibrationCandidate(source=source, width_um=width_um)):
            ambiguous_pixel_size_um = width_um
            metadata_source = f"{source} metadata"
        case CalibrationWarning(reason=reason):
            warnings.append(f"{path}: the pixel size is not taken from the file, because {reason}.")
    if path.suffix.lower() not in IMAGE_SUFFIXES[raster.format]:
        warnings.append(f"{path} is a {raster.format} file with another format's extension, and was read by content.")
    return ImageHeader(
        shape=get_oriented_shape(raster.shape, raster.orientation),
        pixel_size_um=pixel_size_um,
        ambiguous_pixel_size_um=ambiguous_pixel_size_um,
        metadata_source=metadata_source,
        simulated=raster.simulated,
        data_bar_rows=sem_metadata.data_bar_rows if sem_metadata else raster.data_bar_rows,
        warnings=tuple(warnings),
        orientation=raster.orientation,
    )
