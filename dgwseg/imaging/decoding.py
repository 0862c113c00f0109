"""Decoding the stored values of an image file. Micrographs and masks both use this."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, UnidentifiedImageError
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPageSeries

from dgwseg.exceptions import FormatError, InputError, translate_read_errors
from dgwseg.imaging.arrays import ImageShape, iter_row_blocks
from dgwseg.imaging.calibration import (
    Calibration,
    count_fei_data_bar_rows,
    read_jpeg_calibrations,
    read_tiff_calibrations,
)
from dgwseg.imaging.sem_metadata import SemMetadata, read_tiff_metadata
from dgwseg.imaging.transforms import ORIENTATIONS

MAX_PIXELS = 1_000_000_000
IMAGE_SUFFIXES = {
    "TIFF": (".tif", ".tiff", ".btf", ".tf8"),
    "PNG": (".png",),
    "JPEG": (".jpg", ".jpeg", ".jfif", ".jpe"),
    "BMP": (".bmp",),
    "WEBP": (".webp",),
    "JPEG2000": (".jp2",),
}
FORMAT_NAMES = "TIFF, PNG, JPEG, BMP, WebP or JPEG 2000"
ORIENTATION_TAG = 274
PREVIEW_COMMENT = b"dgwseg preview"
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
SUPPORTED_PHOTOMETRICS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
PILLOW_FORMATS = [name for name in IMAGE_SUFFIXES if name != "TIFF"]
PILLOW_MODE_CONVERSIONS = {"CMYK": "RGB", "1": "L"}
PILLOW_LIMIT_LOCK = threading.Lock()
"""Protects the temporary change of the global `Image.MAX_IMAGE_PIXELS`."""


@dataclass(frozen=True, kw_only=True)
class Raster:
    """An open image file whose header has been parsed."""

    format: str
    shape: ImageShape
    """As stored, before `orientation` is applied."""
    decode: Callable[[], NDArray]
    """Returns the stored values, of shape (height, width) or (height, width, channels)."""
    read_calibrations: Callable[[], list[Calibration]]
    orientation: int = 1
    palette: NDArray[np.uint8] | None = None
    """Of shape (entries, 3), if the values are palette indices."""
    white_is_zero: bool = False
    lossy: bool = False
    data_bar_rows: int = 0
    sem_metadata: SemMetadata | None = None
    dgwseg_role: str | None = None
    """For a file that dgwseg wrote: `image`, `labels`, `probabilities` or `preview`."""
    simulated: bool = False


def validate_image_shape(path: Path, shape: ImageShape) -> None:
    """Raise `InputError` if `shape` is empty or exceeds `MAX_PIXELS`."""
    height, width = shape
    if min(shape) < 1:
        raise InputError(f"{path} has size {width}×{height}, and so no pixels. Save it again.")
    if height * width > MAX_PIXELS:
        raise InputError(
            f"{path} is {width}×{height}, above the limit of {MAX_PIXELS // 10**6:,} megapixels. Split it into tiles."
        )


@contextmanager
def open_raster(path: Path) -> Iterator[Raster]:
    """Open an image file by its content, regardless of its extension. Exceptions in the block become `InputError`."""
    with translate_read_errors(path, "an image"), _open_by_signature(path) as raster:
        validate_image_shape(path, raster.shape)
        yield raster


def _open_by_signature(path: Path) -> AbstractContextManager[Raster]:
    with path.open("rb") as file:
        signature = file.read(4)
    return _open_tiff(path) if signature in TIFF_SIGNATURES else _open_with_pillow(path)


def _make_stack_error(path: Path, plane_count: int) -> InputError:
    return InputError(
        f"{path} is a stack of {plane_count} planes, not one image. "
        "Save each plane as a separate file (in Fiji: File > Save As > Image Sequence)."
    )


@contextmanager
def _open_tiff(path: Path) -> Iterator[Raster]:
    with TiffFile(path) as tiff:
        series = _select_main_series(path, tiff)
        page = series.keyframe
        shape = (page.imagelength, page.imagewidth)
        fields = tiff.imagej_metadata or {}
        yield Raster(
            format="TIFF",
            shape=shape,
            decode=lambda: _decode_tiff(path, tiff, series),
            read_calibrations=lambda: read_tiff_calibrations(path, tiff, page),
            orientation=int(page.tags.valueof(ORIENTATION_TAG, 1)),
            palette=_get_tiff_palette(series),
            white_is_zero=page.photometric == PHOTOMETRIC.MINISWHITE,
            lossy=page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG),
            data_bar_rows=count_fei_data_bar_rows(tiff, shape),
            sem_metadata=read_tiff_metadata(page),
            dgwseg_role=fields.get("dgwseg"),
            simulated=fields.get("simulated") is True,
        )


def _select_main_series(path: Path, tiff: TiffFile) -> TiffPageSeries:
    """Return the only full-size plane. Thumbnails, pyramid levels and a greyscale copy or height map are skipped."""
    if not tiff.series:
        raise FormatError("it has no image file directory")
    main_series, *other_series = sorted(
        tiff.series, key=lambda series: -series.keyframe.imagewidth * series.keyframe.imagelength
    )
    main_page = main_series.keyframe
    plane_count = main_series.size // main_page.size
    if main_series.axes == "CYX" and plane_count == 3:  # Fiji and Bio-Formats store 16-bit RGB as three planes
        plane_count = 1
    elif plane_count == 1:  # tifffile finds only the first plane of a truncated stack
        plane_count = (tiff.imagej_metadata or {}).get("images", 1)
    for series in other_series:
        page = series.keyframe
        is_full_size = not page.is_reduced and 2 * page.imagewidth > main_page.imagewidth + 1
        if is_full_size and page.samplesperpixel == main_page.samplesperpixel:
            plane_count += 1
    if plane_count > 1:
        raise _make_stack_error(path, plane_count)
    channel_count = main_page.samplesperpixel
    if channel_count > 4 or (channel_count == 2 and not any(main_page.extrasamples)):
        raise InputError(f"{path} has {channel_count} channels. Save it as a greyscale or RGB image.")
    return main_series


def _get_tiff_palette(series: TiffPageSeries) -> NDArray[np.uint8] | None:
    page = series.keyframe
    if page.photometric != PHOTOMETRIC.PALETTE or "C" in series.axes or (colormap := page.colormap) is None:
        return None
    if colormap.max() > 255:
        colormap = colormap >> 8
    return colormap.T.astype(np.uint8)


def _decode_tiff(path: Path, tiff: TiffFile, series: TiffPageSeries) -> NDArray:
    page = series.keyframe
    end_offset = max(offset + count for offset, count in zip(page.dataoffsets, page.databytecounts, strict=True))
    if end_offset > tiff.filehandle.size or any(plane is None for plane in series.pages):
        raise FormatError("pixel data are missing")
    is_ycbcr_jpeg = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    if page.photometric not in SUPPORTED_PHOTOMETRICS and not is_ycbcr_jpeg:
        raise InputError(
            f"{path} has the unsupported colour space {PHOTOMETRIC(page.photometric).name}. "
            "Save it as a greyscale or RGB image."
        )
    if series.axes == "CYX" and series.shape[0] == 3:
        return np.moveaxis(series.asarray(), 0, -1)
    values = page.asarray()
    if values.shape != page.shape or values.dtype.kind not in "buif":
        raise FormatError("its pixel data type is unsupported")
    return np.moveaxis(values, 0, -1) if page.axes == "SYX" else values


@contextmanager
def _open_with_pillow(path: Path) -> Iterator[Raster]:
    with _open_without_size_limit(path) as image:
        # An MPO file is a camera's JPEG with previews or a depth map appended. Its first frame is the photograph.
        is_jpeg = image.format in ("JPEG", "MPO")
        if not is_jpeg and (frame_count := getattr(image, "n_frames", 1)) > 1:
            raise _make_stack_error(path, frame_count)
        shape = (image.height, image.width)
        # The PNG subclass's getexif and getpalette would decode every pixel.
        orientation = Image.Image.getexif(image).get(ORIENTATION_TAG, 1)
        yield Raster(
            format="JPEG" if is_jpeg else str(image.format),
            shape=shape,
            decode=lambda: _decode_with_pillow(path, image),
            read_calibrations=lambda: read_jpeg_calibrations(path, image.info.get("exif", b""), shape),
            orientation=orientation if orientation in ORIENTATIONS else 1,
            palette=_get_pillow_palette(image),
            lossy=is_jpeg,
            dgwseg_role="preview" if image.info.get("comment") == PREVIEW_COMMENT else None,
        )


def _open_without_size_limit(path: Path) -> ImageFile.ImageFile:
    """Return the opened image. Pillow's size limit rejects ordinary stitched images, so `MAX_PIXELS` replaces it."""
    with PILLOW_LIMIT_LOCK:
        original_limit = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = None
        try:
            return Image.open(path, formats=PILLOW_FORMATS)
        except UnidentifiedImageError:
            raise InputError(
                f"{path} is not a {FORMAT_NAMES} image, or its header is corrupt. Export it in one of those formats."
            ) from None
        finally:
            Image.MAX_IMAGE_PIXELS = original_limit


def _get_pillow_palette(image: Image.Image) -> NDArray[np.uint8] | None:
    if image.mode != "P" or image.palette is None:
        return None
    raw_mode, content = image.palette.getdata()
    entries = Image.frombytes("RGB", (len(content) // len(raw_mode), 1), bytes(content), "raw", raw_mode)
    return np.pad(np.asarray(entries)[0], ((0, 256 - entries.width), (0, 0)))


def _decode_with_pillow(path: Path, image: ImageFile.ImageFile) -> NDArray:
    if image.format == "PNG" and image.mode != "I;16" and ";16" in str(image.tile[0].args):
        import imagecodecs  # Pillow keeps only the high byte of 16-bit colour

        return imagecodecs.png_decode(path.read_bytes())

    def read_rows(top: int, bottom: int) -> NDArray:
        block = image.crop((0, top, image.width, bottom))
        if block.mode in PILLOW_MODE_CONVERSIONS:
            block = block.convert(PILLOW_MODE_CONVERSIONS[block.mode])
        return np.asarray(block)

    # Copy block by block, because np.asarray(image) would allocate two more copies of the whole image.
    first_row = read_rows(0, 1)
    values = np.empty((image.height, *first_row.shape[1:]), first_row.dtype)
    for rows in iter_row_blocks(values):
        values[rows] = read_rows(rows.start, rows.stop)
    return values
