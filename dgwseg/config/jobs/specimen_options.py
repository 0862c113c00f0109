"""The settings that auditing, measuring and wear share: the area to analyse, its specification and its height maps."""

from dataclasses import dataclass, field, fields

from dgwseg.config.jobs.options import AnalysisOptions, InferenceOptions
from dgwseg.config.measurement import MeasurementConfig, Spec
from dgwseg.exceptions import InputError


@dataclass(kw_only=True)
class AreaOptions:
    """The settings that determine the analysed area. An audit applies only to a measurement that has the same."""

    geometry: str = "flat"
    """`flat`, or `cylinder` for a round tool that is seen from the side."""
    tool_diameter_um: float | None = None
    """The diameter of a cylinder, for images that do not show both of its edges."""
    region: str | None = None
    """The area to analyse: `left,top,width,height` in pixels, an outline or mask file, or a directory of them."""
    project_images: bool | None = None
    """Whether `input` holds the images of the labelling project in `model`. None infers it, and asks if in doubt."""


@dataclass(kw_only=True)
class VerdictOptions(AreaOptions):
    """The settings that a wheel's verdict depends on."""

    surface: str = "unknown"
    """`section`, `face`, `electroplated` or `unknown`, which decides whether a grade and a concentration are given."""
    shape: str = "unknown"
    """The shape of the crystals, if it is known, which narrows the interval of the sieve size."""
    spec: Spec = field(default_factory=Spec)

    def to_measurement_config(self) -> MeasurementConfig:
        return MeasurementConfig(
            surface=self.surface,
            shape=self.shape,
            geometry=self.geometry,
            tool_diameter_um=self.tool_diameter_um,
            spec=self.spec,
        )


@dataclass(kw_only=True)
class SpecimenOptions(AreaOptions, AnalysisOptions):
    """The settings of a job that analyses a specimen in images, masks or height maps."""

    heights: str | None = None
    """A height map, or a directory of them, which pair with the images or masks by name."""
    height_unit: str | None = None
    """The unit of height maps that do not record one."""

    def __post_init__(self) -> None:
        if self.input or self.masks or not self.heights:
            super().__post_init__()
            return
        for option in fields(self):
            is_model_option = option.name == "model" or hasattr(InferenceOptions, option.name)
            if is_model_option and getattr(self, option.name) != option.default:
                raise InputError(
                    f"{option.name}= has no effect with heights= alone, whose grits are found without a model. "
                    "Remove it, or give the photographs as input=."
                )
