"""Reading a label file of any format, or an array, as a label image."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from dgwseg.annotations.ambiguities import find_label_ambiguities
from dgwseg.annotations.annotation import Annotation
from dgwseg.annotations.class_map_storage import read_class_map_tag
from dgwseg.annotations.formats.registry import is_vector_file, read_vector_annotation
from dgwseg.annotations.label_image import LabelImage, relabel_sequential
from dgwseg.annotations.masks.interpretation import interpret_mask
from dgwseg.annotations.rasterization import rasterize_shapes
from dgwseg.config.labels import LabelRules
from dgwseg.exceptions import InputError
from dgwseg.imaging.arrays import ImageShape, RGBImage, apply_lookup_table
from dgwseg.imaging.decoding import open_raster, validate_image_shape
from dgwseg.imaging.micrograph import Micrograph
from dgwseg.imaging.transforms import apply_orientation, get_oriented_shape

MIN_CONTRAST_RATIO = 1.25
"""An orientation of the labels is selected if its boundary contrast exceeds the other's by this factor."""


def read_labels(
    path: Path | str, shape: ImageShape | None = None, rules: LabelRules | None = None, *, skip_shapes: bool = False
) -> LabelImage:
    """Return the label image in a file of any format.

    `shape` is the image's (height, width). Vector formats need it, and a mask must match it. Lines and boxes without
    an outline raise `InputError`, unless `skip_shapes` omits them.
    """
    rules = rules or LabelRules()
    annotation = read_annotation(Path(path), shape, rules)
    if annotation.omitted_shapes and not skip_shapes:
        shapes = "; ".join(f"{count} {description}" for count, description in annotation.omitted_shapes)
        raise InputError(f"{path} contains {shapes}. Outline any grits that they mark, or pass skip_shapes=True.")
    _raise_on_ambiguity(annotation, rules)
    return annotation.labels


def read_annotation(
    path: Path, shape: ImageShape | None = None, rules: LabelRules | None = None, pixels: RGBImage | None = None
) -> Annotation:
    """Return the annotation in a file of any format, for the caller to pass to `find_label_ambiguities`.

    `shape` is as for `read_labels`. `pixels` is the image, which helps to detect an inverted mask.
    """
    rules = rules or LabelRules()
    if not is_vector_file(path):
        return _read_mask(path, shape, rules, pixels)
    with _pause_garbage_collection():
        return _read_shapes(path, shape, rules)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Parsing creates no reference cycles, and searching its many containers for them takes a fifth of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _read_shapes(path: Path, shape: ImageShape | None, rules: LabelRules) -> Annotation:
    vector_annotation = read_vector_annotation(path, rules)
    image_shape = shape or vector_annotation.image_shape
    if image_shape is None:
        setting = "data.images" if rules.prefix else "input"
        raise InputError(f"{path} contains outlines, but not the size of their image. Give the images with {setting}=.")
    validate_image_shape(path, image_shape)
    return rasterize_shapes(vector_annotation, image_shape, str(path), rules)


def read_image_annotation(path: Path, image: Micrograph, rules: LabelRules | None = None) -> Annotation:
    """Return the annotation of `image`, in the same orientation as its pixels."""
    if image.orientation == 1:
        return read_annotation(path, image.shape, rules, image.pixels)
    return _read_with_best_orientation(path, image, rules)


def convert_array_to_labels(array: ArrayLike, rules: LabelRules | None = None) -> LabelImage:
    """Return a mask array as a label image. An ambiguous mask raises `InputError`."""
    rules = rules or LabelRules()
    annotation = convert_array_to_annotation(array, "The mask", rules)
    _raise_on_ambiguity(annotation, rules)
    return annotation.labels


def convert_array_to_annotation(
    array: ArrayLike, source: str, rules: LabelRules, pixels: RGBImage | None = None
) -> Annotation:
    """Return the annotation in a mask or label image from the Python API. `array` is not modified."""
    values = np.array(array, order="C")
    has_valid_shape = values.size > 0 and (values.ndim == 2 or values.shape[2:] in ((1,), (3,), (4,)))
    if values.dtype.kind not in "buif" or not has_valid_shape:
        raise InputError(
            f"A mask must be a numeric array of the shape (height, width), not {values.dtype} of {values.shape}. "
            "Pass one mask at a time."
        )
    if pixels is not None and pixels.shape[:2] != values.shape[:2]:
        raise InputError(f"{source} has the shape {values.shape[:2]}, but its image has {pixels.shape[:2]}.")
    if class_map := getattr(array, "class_map", None):  # from `Segmenter.predict`
        return Annotation(labels=relabel_sequential(values), class_map=class_map)
    return interpret_mask(values, source, rules, pixels=pixels)


def _raise_on_ambiguity(annotation: Annotation, rules: LabelRules) -> None:
    if message := next(find_label_ambiguities([annotation], rules), None):
        raise InputError(message)


def _read_mask(path: Path, shape: ImageShape | None, rules: LabelRules, pixels: RGBImage | None) -> Annotation:
    with open_raster(path) as raster:
        height, width = get_oriented_shape(raster.shape, raster.orientation)
        if shape is not None and (height, width) != tuple(shape):
            raise InputError(
                f"{path} is {width}×{height}, but its image is {shape[1]}×{shape[0]}. "
                "Export the mask at the image's full resolution."
            )
        values = apply_orientation(raster.decode(), raster.orientation)
    if raster.dgwseg_role == "labels":
        return Annotation(labels=relabel_sequential(values), class_map=read_class_map_tag(path, (height, width)))
    if raster.palette is not None and _has_quantized_palette(values, raster.palette):
        values = apply_lookup_table(raster.palette, values)
    return interpret_mask(values, str(path), rules, raster.lossy, pixels)


def _has_quantized_palette(indices: NDArray, palette: NDArray[np.uint8]) -> bool:
    """Return whether the colours, and not the indices, are the labels.

    A program that quantizes an RGB mask may put its black background at any index of the palette.
    """
    modal_index = int(np.bincount(indices[:: len(indices) // 256 + 1].ravel()).argmax())
    is_inverted_lut = np.array_equal(palette[:, 0], np.arange(255, -1, -1))
    return modal_index > 0 and not palette[modal_index].any() and bool(palette[0].any()) and not is_inverted_lut


def _read_with_best_orientation(path: Path, image: Micrograph, rules: LabelRules | None) -> Annotation:
    """Return the annotation of an image with an EXIF orientation, which only some labelling tools apply."""
    candidates = []
    errors = []
    for orientation in (1, image.orientation):
        try:
            candidates.append(_read_with_orientation(path, image.shape, orientation, rules))
        except InputError as error:
            errors.append(error)
    if not candidates:
        raise errors[0]
    if len(candidates) == 1:
        return candidates[0]
    as_displayed, as_stored = candidates
    if not (as_displayed.labels.any() or as_stored.labels.any()):  # only points: QuPath and Fiji show the stored image
        return as_stored
    if as_displayed.declared_sparse:  # dgwseg-label saves outlines for the stored image
        return as_stored
    if np.array_equal(as_displayed.labels > 0, as_stored.labels > 0):
        return as_displayed
    displayed_contrast, stored_contrast = _compute_boundary_contrasts(image.pixels, candidates)
    if displayed_contrast > MIN_CONTRAST_RATIO * stored_contrast:
        return as_displayed
    if stored_contrast > MIN_CONTRAST_RATIO * displayed_contrast:
        return as_stored
    raise InputError(
        f"{path} belongs to an image with an EXIF rotation, and matches it equally well with and without that "
        "rotation. Save the image as TIFF or PNG from the program that you labelled it in."
    )


def _read_with_orientation(path: Path, shape: ImageShape, orientation: int, rules: LabelRules | None) -> Annotation:
    """Return the annotation after applying `orientation` to it. `shape` is that of the result."""
    annotation = read_annotation(path, get_oriented_shape(shape, orientation), rules)

    def orient_array(array: NDArray) -> NDArray:
        return np.ascontiguousarray(apply_orientation(array, orientation))

    return replace(
        annotation,
        labels=orient_array(annotation.labels),
        marks=None if annotation.marks is None else orient_array(annotation.marks),
        class_map=annotation.class_map and annotation.class_map.transform(orient_array),
    )


def _compute_boundary_contrasts(pixels: RGBImage, annotations: list[Annotation]) -> list[float]:
    """Return the mean gradient of the image along the grit boundaries of each annotation."""
    kernel = np.ones((3, 3), np.uint8)
    gradient = cv2.morphologyEx(cv2.blur(pixels, (3, 3)), cv2.MORPH_GRADIENT, kernel)
    contrasts = []
    for annotation in annotations:
        boundaries = cv2.morphologyEx((annotation.labels > 0).view(np.uint8), cv2.MORPH_GRADIENT, kernel)
        contrasts.append(float(sum(cv2.mean(gradient, mask=boundaries))))
    return contrasts
