"""The settings that locate and interpret a job's images and labels."""

import math
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal, get_args

from dgwseg.config.labels import LabelRules
from dgwseg.exceptions import InputError, validate_setting

LabelingMode = Literal["auto", "all", "some"]
SpecimenMode = Literal["auto", "detected", "whole"]
PixelSizeOrigin = Literal["auto", "metadata", "scale_bar"]
Geometry = Literal["flat", "cylinder"]


@dataclass(kw_only=True)
class InputOptions:
    """The settings that resolve ambiguous input. Every job that reads images has them."""

    wheel_level: int | None = None
    """The directory level that names the wheel: 1 is the level directly below the input directory."""
    exclude: Any = None
    """A glob pattern, or a list of them, for files and directories to exclude, such as `*.gif`."""
    skip_shapes: bool = False
    """Skip shapes that are not outlines, such as boxes and lines. They are otherwise an error."""
    mixed_pixel_sizes: bool = False
    """Accept an image whose pixel size is far from that of its wheel's other images."""
    specimen: SpecimenMode = "auto"
    """`auto` excludes a clear background and asks about an unclear one. `detected` excludes both, `whole` neither."""
    pixel_size_from: PixelSizeOrigin = "auto"
    """`auto` reads the metadata and the scale bar, and asks if they are doubtful or disagree. The others decide."""

    def get_input_options(self) -> dict[str, Any]:
        """Return these settings as keyword arguments of `DataSource`."""
        return {option.name: getattr(self, option.name) for option in fields(InputOptions)}


@dataclass(frozen=True)
class DataSource:
    """A job's images and labels, each a path or, from Python, a list of arrays, and how to interpret them.

    `DataConfig` and `InputOptions` describe the fields that have the same names there.
    """

    images: Any = None
    masks: Any = None
    _: KW_ONLY
    table: str | Path | None = None
    pixel_size_um: Any = None
    """A number or, for arrays, a list with one number per array."""
    rules: LabelRules = field(default_factory=LabelRules)
    wheels: Any = None
    """A wheel's name or, for arrays, a list with one name per array."""
    skip_unlabelled: bool = False
    simulated: bool = False
    """Whether arrays show simulated wheels. Files record this themselves."""
    wheel_level: int | None = None
    exclude: Any = None
    skip_shapes: bool = False
    mixed_pixel_sizes: bool = False
    specimen: SpecimenMode = "auto"
    pixel_size_from: PixelSizeOrigin = "auto"
    is_for_scoring: bool = False
    """The job trains or evaluates a model, so `auto` neither detects a background nor reads a scale bar."""

    def __post_init__(self) -> None:
        for key, choices in (("specimen", get_args(SpecimenMode)), ("pixel_size_from", get_args(PixelSizeOrigin))):
            value = getattr(self, key)
            validate_setting(value in choices, f"{self.rules.prefix}{key}", value, f"one of {', '.join(choices)}")
        validate_setting(
            self.wheel_level is None or (isinstance(self.wheel_level, int) and self.wheel_level >= 0),
            f"{self.rules.prefix}wheel_level",
            self.wheel_level,
            "an integer of 0 or more",
        )
        pixel_sizes_um = self.pixel_size_um if isinstance(self.pixel_size_um, list | tuple) else [self.pixel_size_um]
        for pixel_size_um in pixel_sizes_um:
            validate_pixel_size(pixel_size_um, self.rules.prefix)

    def with_classes(self, classify: bool) -> DataSource:
        """Return this source, with every class of its labels read if `classify`."""
        return replace(self, rules=replace(self.rules, classify=True)) if classify else self

    @property
    def exclude_patterns(self) -> list[str]:
        """`exclude` as a list of strings. Hydra parses a pattern such as `2024` as a number."""
        if self.exclude is None:
            return []
        patterns = [self.exclude] if isinstance(self.exclude, str | int | float | Path) else self.exclude
        return [str(pattern) for pattern in patterns]


@dataclass
class DataConfig(InputOptions):
    """The `data.*` keys: a labelled dataset and its split."""

    images: str | None = None
    """The directory of the images, or one image."""
    masks: str | None = None
    """The directory of the label files. None looks for them beside the images."""
    table: str | None = None
    """A CSV or xlsx table with each image's wheel, type, pixel size and split."""
    pixel_size_um: float | None = None
    """The pixel size in µm of the images that the table gives none. None reads it from each image."""
    val_fraction: float = 0.2
    """The fraction of the images that is held back for validation."""
    split_seed: int = 0
    """The seed that divides the images into training and validation images."""
    grit_classes: Any = None
    """The class, or list of classes, that are grit: names of shapes, or values or colours of a mask."""
    mask_values: str = "auto"
    """`ids`, `patches`, `binary`, `inverted` or `void`. `auto` infers ids or binary, and asks if in doubt."""
    skip_unlabelled: bool = False
    """Leave out images that have no label file. They are otherwise an error."""
    labelled: LabelingMode = "auto"
    """Whether all grits in the images have labels, or only some. `auto` estimates it, and asks if in doubt."""

    def __post_init__(self) -> None:
        self.to_source()  # validates the fields that DataSource shares
        validate_setting(
            0 < self.val_fraction < 1, "data.val_fraction", self.val_fraction, "a fraction between 0 and 1, such as 0.2"
        )
        validate_setting(self.split_seed >= 0, "data.split_seed", self.split_seed, "an integer of 0 or more")
        validate_labeling_mode(self.labelled, "data.")
        if self.images is None and (self.masks is not None or self.table is not None):
            raise InputError("data.images is missing. Set it to the directory of the images that the labels belong to.")

    def to_source(self) -> DataSource:
        return DataSource(
            self.images,
            self.masks,
            table=self.table,
            pixel_size_um=self.pixel_size_um,
            rules=LabelRules(self.grit_classes, self.mask_values, prefix="data."),
            skip_unlabelled=self.skip_unlabelled,
            **self.get_input_options(),
        )


def validate_pixel_size(pixel_size_um: float | None, prefix: str = "") -> None:
    """Raise `InputError` unless `pixel_size_um` is None, or positive and finite."""
    validate_setting(
        pixel_size_um is None or 0 < pixel_size_um < math.inf,
        f"{prefix}pixel_size_um",
        pixel_size_um,
        "the width of one pixel in µm, above 0",
    )


def validate_labeling_mode(labelled: str, prefix: str = "") -> None:
    """Raise `InputError` unless `labelled` is a `LabelingMode`."""
    validate_setting(labelled in get_args(LabelingMode), f"{prefix}labelled", labelled, "auto, all or some")
