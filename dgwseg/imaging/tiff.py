"""Writing TIFF files whose pixel size Fiji and QuPath read."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import imagecodecs
import tifffile
from numpy.typing import DTypeLike, NDArray

from dgwseg.imaging.arrays import RGBImage, iter_row_blocks, parallel_map
from dgwseg.storage.files import atomic_write


def write_image(
    path: Path, pixels: RGBImage, pixel_size_um: float | None = None, simulated: bool = False, role: str = "image"
) -> None:
    """Write an image atomically as a TIFF file. `role` is read back as `Raster.dgwseg_role`."""
    with atomic_write(path) as temporary_path:
        write_tiff(temporary_path, pixels, pixels.dtype, {"dgwseg": role}, pixel_size_um, simulated)


def write_tiff(
    path: Path,
    array: NDArray,
    dtype: DTypeLike,
    metadata: Mapping[str, object],
    pixel_size_um: float | None,
    simulated: bool,
    extra_tags: Sequence[tuple[int, int, int, bytes, bool]] = (),
) -> None:
    """Write `array` as `dtype`, with `metadata` in an ImageJ description, which QuPath also reads.

    Each strip is converted separately, so the whole array is never copied. `extra_tags` is tifffile's `extratags`.
    """
    fields = dict(metadata)
    resolution = None
    if pixel_size_um is not None:
        fields |= {"unit": "micron", "pixel_size_um": float(pixel_size_um)}
        resolution = (1 / pixel_size_um, 1 / pixel_size_um)
    if simulated:
        fields["simulated"] = "true"

    def encode_strip(rows: slice) -> bytes:
        return bytes(imagecodecs.deflate_encode(array[rows].astype(dtype).tobytes(), level=1))

    row_blocks = list(iter_row_blocks(array))
    tifffile.imwrite(
        path,
        iter(parallel_map(encode_strip, row_blocks)),
        shape=array.shape,
        dtype=dtype,
        photometric="rgb" if array.ndim == 3 else "minisblack",
        compression="zlib",
        rowsperstrip=row_blocks[0].stop,
        description="ImageJ=1.11a\n" + "".join(f"{key}={value}\n" for key, value in fields.items()),
        resolution=resolution,
        resolutionunit="NONE",
        metadata=None,
        ome=False,
        extratags=extra_tags,
    )
