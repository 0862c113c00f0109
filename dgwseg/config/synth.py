"""The settings of simulated wheels and their simulated wear."""

import re
from dataclasses import dataclass, field
from typing import Any

from dgwseg.config.grades import find_grade
from dgwseg.config.measurement import GEOMETRIES, SHAPES
from dgwseg.exceptions import InputError, validate_setting

WHEEL_TYPES = ("I", "II", "III")
SYNTH_SURFACES = ("mixed", "face", "section")
IMAGE_SIZE_RANGE_PX = (32, 4096)
GRIT_SIZE_RANGE_PX = (8, 1024)
TOOL_DIAMETER_RANGE = (3, 100)
"""In grit sizes."""
MAX_GRITS_ACROSS = 256
"""The maximum width of an image, in grit diameters."""


@dataclass
class SynthSettings:
    """The wheels to simulate, and how they are imaged and labelled."""

    count: int = 120
    """The number of images."""
    size: int = 256
    """The images' width and height in pixels."""
    seed: int = 0
    """The seed of the simulation."""
    types: Any = field(default_factory=lambda: list(WHEEL_TYPES))
    """One or more wheel types. I and II are metal bond at high and low magnification. III is electroplated."""
    grade: str = "D126"
    """The grits' size, as a FEPA name or a US mesh."""
    concentration: float = 100.0
    """The concentration of the metal-bond wheels."""
    shape: str = "blocky"
    """The crystals' shape, such as `blocky`, `irregular`, `cube` or `cuboctahedron`."""
    surface: str = "mixed"
    """The surface of the metal-bond wheels: a dressed `face`, a polished `section`, or some of each."""
    pixel_size_um: float | None = None
    """None gives each image its own magnification, in the range of its wheel type."""
    clustering: float = 0.0
    """The fraction of crystals that lie in clusters, as after poor mixing."""
    labelled_share: float = 1.0
    """The fraction of each image's grits that its mask contains, large and distinct ones first."""
    classes: bool = False
    """Give each grit a state of wear, and label its class and its wear flat. Metal-bond wheels then show a face."""
    heights: bool = False
    """Also simulate a height map of each image."""
    geometry: str = "flat"
    """`cylinder` draws a round, electroplated tool, such as a wire, against a background."""
    tool_diameter_um: float | None = None
    """The diameter of that tool without its grits. None is eight grit sizes."""

    def __post_init__(self) -> None:
        self.types = re.findall(r"\w+", str(self.types))
        min_size, max_size = IMAGE_SIZE_RANGE_PX
        min_grit_size, max_grit_size = GRIT_SIZE_RANGE_PX
        grade = find_grade(self.grade)
        min_pixel_size_um = grade.middle_um / max_grit_size
        max_pixel_size_um = min(grade.middle_um / min_grit_size, grade.middle_um * MAX_GRITS_ACROSS / max(self.size, 1))
        is_round = self.geometry == "cylinder"
        min_diameter_um, max_diameter_um = (factor * grade.middle_um for factor in TOOL_DIAMETER_RANGE)
        constraints = {
            "count": (self.count >= 1, "an integer of 1 or more"),
            "size": (min_size <= self.size <= max_size, f"an integer from {min_size} to {max_size}"),
            "seed": (self.seed >= 0, "an integer of 0 or more"),
            "types": (
                bool(self.types) and set(self.types) <= set(WHEEL_TYPES),
                f"one or more of {','.join(WHEEL_TYPES)}",
            ),
            "concentration": (5 <= self.concentration <= 150, "a number from 5 to 150"),
            "shape": (self.shape in SHAPES, f"one of {', '.join(SHAPES)}"),
            "surface": (self.surface in SYNTH_SURFACES, f"one of {', '.join(SYNTH_SURFACES)}"),
            "pixel_size_um": (
                self.pixel_size_um is None or min_pixel_size_um <= self.pixel_size_um <= max_pixel_size_um,
                f"a number from {min_pixel_size_um:.3g} to {max_pixel_size_um:.3g} "
                f"for grade={grade.name} and size={self.size}",
            ),
            "geometry": (
                self.geometry in GEOMETRIES and not (is_round and (self.classes or self.heights)),
                "flat, or cylinder without classes and heights",
            ),
            "tool_diameter_um": (
                self.tool_diameter_um is None
                or (is_round and min_diameter_um <= self.tool_diameter_um <= max_diameter_um),
                f"a number from {min_diameter_um:.4g} to {max_diameter_um:.4g}, with geometry=cylinder",
            ),
            "clustering": (0 <= self.clustering <= 1, "a fraction from 0 to 1"),
            "labelled_share": (0 < self.labelled_share <= 1, "a fraction above 0 and at most 1"),
            "classes": (
                not (self.classes and self.surface == "section"),
                "false with surface=section, since a polished section shows no wear",
            ),
        }
        errors = [
            f"Invalid value {key}={getattr(self, key)}: expected {expected}."
            for key, (is_valid, expected) in constraints.items()
            if not is_valid
        ]
        if errors:
            raise InputError.from_messages("These wheels cannot be simulated:", errors)


@dataclass
class WearSimulationConfig:
    """The `wear.*` keys of dgwseg-synth. With `lost`, `new` and `broken` all 0, the stages are a negative control."""

    stages: int = 1
    """The number of wear stages at which each of the `count` spots is imaged."""
    lost: float = 0.1
    """The fraction of grits that are lost at each step."""
    new: float = 0.05
    """The fraction of grits that are newly exposed at each step."""
    broken: float = 0.05
    """The fraction of grits that break at each step."""

    def __post_init__(self) -> None:
        validate_setting(1 <= self.stages <= 50, "wear.stages", self.stages, "an integer from 1 to 50")
        for key in ("lost", "new", "broken"):
            value = getattr(self, key)
            validate_setting(0 <= value <= 0.5, f"wear.{key}", value, "a fraction from 0 to 0.5")
