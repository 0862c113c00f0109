"""The settings that several jobs share."""

from dataclasses import dataclass, fields
from typing import Any

from dgwseg.config.data import DataSource, InputOptions
from dgwseg.config.labels import LabelRules
from dgwseg.config.network import Device, Precision
from dgwseg.exceptions import InputError


@dataclass(kw_only=True)
class InferenceOptions:
    """The settings with which a job runs its model. They are the arguments of `dgwseg.load_model`."""

    flips: bool = False
    """Average the predictions of four flips of each image."""
    scale: float | None = None
    """The factor by which images are resized for the network. None estimates it."""
    device: Device = "auto"
    """The device that runs the network."""
    precision: Precision = "auto"
    """The floating-point type of the network when torch runs it."""


@dataclass(kw_only=True)
class SourceOptions(InferenceOptions, InputOptions):
    """The settings that name a job's images and label files, and say how to read them."""

    input: str | None = None
    """An image, or a directory of images."""
    masks: str | None = None
    """A label file, or a directory of them, to use in place of a model."""
    table: str | None = None
    """A CSV or xlsx table with each image's wheel, pixel size and specification."""
    pixel_size_um: float | None = None
    """The pixel size in µm of the images that the table gives none. None reads it from each image."""
    grit_classes: Any = None
    """The classes of `masks` that are grit, as `data.grit_classes` of dgwseg-train."""
    mask_values: str = "auto"
    """What the values of `masks` mean, as `data.mask_values` of dgwseg-train."""

    def to_label_rules(self) -> LabelRules:
        return LabelRules(self.grit_classes, self.mask_values)

    def to_source(self) -> DataSource:
        return DataSource(
            self.input,
            self.masks,
            table=self.table,
            pixel_size_um=self.pixel_size_um,
            rules=self.to_label_rules(),
            **self.get_input_options(),
        )


@dataclass(kw_only=True)
class AnalysisOptions(SourceOptions):
    """The settings of a job that analyses the grits in `masks`, or those that `model` finds in `input`."""

    model: str | None = None
    """None is the packaged model, unless `masks` is given."""
    classify: bool = False
    """Read every class of `masks`, and give the classes' fractions. A model that has classes needs no setting."""
    out: str

    def __post_init__(self) -> None:
        if self.model and self.masks:
            raise InputError("Give model= to find the grits, or masks= that already hold them, but not both.")
        if not (self.masks or self.input):
            raise InputError("Give input=PATH, or masks=PATH. See --help for examples.")
        if self.masks:
            self._reject_inference_options()

    def _reject_inference_options(self) -> None:
        if self.scale is not None:
            raise InputError(
                f"scale={self.scale:g} resizes images for model=, and has no effect with masks=. "
                "To calibrate the masks, give pixel_size_um=."
            )
        for option in fields(InferenceOptions):
            value = getattr(self, option.name)
            if value != option.default:
                raise InputError(
                    f"{option.name}={str(value).lower()} applies to model=, and has no effect with masks=. Remove it."
                )

    def to_label_rules(self) -> LabelRules:
        return LabelRules(self.grit_classes, self.mask_values, classify=self.classify)
