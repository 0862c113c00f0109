"""Image pyramids, and the routes that serve their tiles and thumbnails to `static/viewer.js`."""

import math
import threading
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from dgwseg.exceptions import translate_read_errors
from dgwseg.imaging.arrays import RGBImage
from dgwseg.imaging.micrograph import read_image
from dgwseg.imaging.transforms import invert_orientation

TILE_SIZE = 512
THUMBNAIL_SIZE = 192
CACHED_PYRAMID_COUNT = 3
IMMUTABLE_HEADERS = {"Cache-Control": "private, max-age=86400, immutable"}


@dataclass(frozen=True, eq=False, kw_only=True)
class PyramidCrop:
    image: RGBImage
    left: int
    top: int
    """The crop's position in the full-resolution image."""
    downsample_factor: int


class ImagePyramid:
    """An image at level 0, and its successive halvings down to one tile."""

    def __init__(self, image: RGBImage) -> None:
        self.height, self.width = image.shape[:2]
        self.levels = [np.ascontiguousarray(image)]
        while max(self.levels[-1].shape[:2]) > TILE_SIZE:
            self.levels.append(_halve_image(self.levels[-1]))

    def crop(self, bounds: Sequence[float], min_side_length: int) -> PyramidCrop:
        """Return (left, top, right, bottom) from the coarsest level at which its longer side has `min_side_length`."""
        side_length = max(bounds[2] - bounds[0], bounds[3] - bounds[1], min_side_length)
        level = min(math.floor(math.log2(side_length / min_side_length)), len(self.levels) - 1)
        factor = 2**level
        left, top = (max(0, math.floor(coordinate / factor)) for coordinate in bounds[:2])
        right, bottom = (max(0, math.ceil(coordinate / factor)) for coordinate in bounds[2:])
        image = self.levels[level][top:bottom, left:right]
        return PyramidCrop(image=image, left=left * factor, top=top * factor, downsample_factor=factor)

    def get_tile(self, level: int, column: int, row: int) -> RGBImage:
        """Return a tile, padded to `TILE_SIZE`. Raises `IndexError` outside the pyramid."""
        tile = self.levels[level][row * TILE_SIZE :, column * TILE_SIZE :][:TILE_SIZE, :TILE_SIZE]
        if not tile.size:
            raise IndexError(f"Level {level} has no tile at column={column}, row={row}.")
        return _pad_image(tile, TILE_SIZE - tile.shape[0], TILE_SIZE - tile.shape[1])


class ImageStore:
    """The pyramids of the image files in `paths`, by name. It is thread-safe, and reads a changed file again.

    With `as_stored`, images have no EXIF rotation, as in QuPath and in GeoJSON files.
    """

    def __init__(self, paths: Mapping[str, Path], *, as_stored: bool) -> None:
        self.paths = paths
        self.names = list(paths)
        self._as_stored = as_stored
        self._locks = {name: threading.Lock() for name in paths}
        self._thumbnail_lock = threading.Lock()
        self._get_cached_pyramid = lru_cache(CACHED_PYRAMID_COUNT)(self._read_pyramid)
        self._get_cached_thumbnail = lru_cache(4096)(self._read_thumbnail)

    def get_version(self, name: str) -> str:
        """Return a string that changes with the file. Raises `InputError` if the file is missing or empty."""
        path = self.paths[name]
        with translate_read_errors(path, "an image"):
            stat = path.stat()
        return f"{zlib.crc32(bytes(path.absolute())):x}-{stat.st_mtime_ns:x}-{stat.st_size:x}-{self._as_stored:d}"

    def get_pyramid(self, name: str) -> ImagePyramid:
        with self._locks[name]:
            return self._get_cached_pyramid(name, self.get_version(name))

    def get_thumbnail(self, name: str) -> RGBImage:
        with self._thumbnail_lock:  # one large image at a time is decoded, and no pyramid is evicted
            return self._get_cached_thumbnail(name, self.get_version(name))

    def describe_image(self, name: str) -> dict[str, Any]:
        """Return the argument of `ImageViewer.showImage`. Its URL is relative to the page."""
        pyramid = self.get_pyramid(name)
        return {
            "name": name,
            "width": pyramid.width,
            "height": pyramid.height,
            "levelCount": len(pyramid.levels),
            "tileSize": TILE_SIZE,
            "tileUrl": f"images/{self.names.index(name)}/tiles/{self.get_version(name)}",
        }

    def _read_pixels(self, name: str) -> RGBImage:
        micrograph = read_image(self.paths[name])
        return invert_orientation(micrograph.pixels, micrograph.orientation) if self._as_stored else micrograph.pixels

    def _read_pyramid(self, name: str, version: str) -> ImagePyramid:
        return ImagePyramid(self._read_pixels(name))

    def _read_thumbnail(self, name: str, version: str) -> RGBImage:
        image = np.ascontiguousarray(self._read_pixels(name))
        while max(image.shape[:2]) >= 2 * THUMBNAIL_SIZE:
            image = _halve_image(image)
        return image


def create_image_routes(store: ImageStore) -> list[Route]:
    """Return the routes `/images/INDEX`, with `describe_image` as JSON, `/images/INDEX/thumbnail`, and the tiles."""

    def get_image_name(request: Request) -> str:
        if request.path_params["index"] >= len(store.names):
            raise HTTPException(404)
        return store.names[request.path_params["index"]]

    def get_description(request: Request) -> Response:
        return JSONResponse(store.describe_image(get_image_name(request)))

    def get_thumbnail(request: Request) -> Response:
        return Response(_encode_image(store.get_thumbnail(get_image_name(request)), "jpeg"), media_type="image/jpeg")

    def get_tile(request: Request) -> Response:
        level, column, row = (request.path_params[key] for key in ("level", "column", "row"))
        try:
            tile = store.get_pyramid(get_image_name(request)).get_tile(level, column, row)
        except IndexError:
            raise HTTPException(404) from None
        image_format = "jpeg" if level else "png"  # the user magnifies level 0, so it is lossless
        return Response(_encode_image(tile, image_format), 200, IMMUTABLE_HEADERS, f"image/{image_format}")

    return [
        Route("/images/{index:int}", get_description),
        Route("/images/{index:int}/thumbnail", get_thumbnail),
        Route("/images/{index:int}/tiles/{version}/{level:int}/{column:int}/{row:int}", get_tile),
    ]


def _pad_image(image: RGBImage, row_count: int, column_count: int) -> RGBImage:
    if not (row_count or column_count):
        return image
    return np.asarray(cv2.copyMakeBorder(image, 0, row_count, 0, column_count, cv2.BORDER_REPLICATE), np.uint8)


def _halve_image(image: RGBImage) -> RGBImage:
    """Return the means of 2×2 blocks. An odd side is padded, so that the factor is exactly 2."""
    padded = _pad_image(image, image.shape[0] % 2, image.shape[1] % 2)
    return np.asarray(cv2.resize(padded, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.uint8)


def _encode_image(image: RGBImage, image_format: str) -> bytes:
    return cv2.imencode(f".{image_format}", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()
