"""What is known about a wheel, and the specification that it is assessed against."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, get_args

from dgwseg.config.data import Geometry
from dgwseg.config.grades import Grade, find_grade
from dgwseg.exceptions import InputError, validate_setting

SURFACES = ("unknown", "section", "face", "electroplated")
GEOMETRIES = get_args(Geometry)
SHAPES = ("blocky", "irregular", "sphere", "cube", "cuboctahedron", "truncated_octahedron", "octahedron")
UNKNOWN_CELL = "unknown"
"""The table cell that resets a setting to its default for one wheel."""


@dataclass
class Spec:
    """The specification of the wheel that was ordered."""

    grade: str | None = None
    """A FEPA name (D126) or a US mesh (120/140)."""
    concentration: float | None = None
    """The concentration, where 100 is 25% by volume."""
    tolerance_percent: float = 10.0
    """The tolerance of `concentration`."""
    size_min_um: float | None = None
    """With `size_max_um`, custom limits for the mean sieve size, which replace those of `grade`."""
    size_max_um: float | None = None
    """The upper limit that belongs to `size_min_um`."""

    def __post_init__(self) -> None:
        has_size_limits = self.size_min_um is not None or self.size_max_um is not None
        if has_size_limits and not 0 < (self.size_min_um or 0) < (self.size_max_um or 0) < math.inf:
            raise InputError(
                f"Invalid values spec.size_min_um={self.size_min_um} and spec.size_max_um={self.size_max_um}: "
                "expected both, above 0 and the smaller first."
            )
        if self.grade is not None and not has_size_limits:  # with limits, the grade may be any standard's name
            find_grade(self.grade)
        validate_setting(
            self.concentration is None or 0 < self.concentration < 400,
            "spec.concentration",
            self.concentration,
            "a number between 0 and 400, such as 100",
        )
        validate_setting(
            1 <= self.tolerance_percent < 100,
            "spec.tolerance_percent",
            self.tolerance_percent,
            "a number from 1 to 99, where 10 means ±10%",
        )

    @property
    def band(self) -> Grade | None:
        """The specified size band: the custom limits, or else those of `grade`."""
        if self.size_min_um is not None and self.size_max_um is not None:
            return Grade(self.grade or "Your size", "", self.size_min_um, self.size_max_um)
        return find_grade(self.grade) if self.grade else None

    def describe_size_limits(self) -> str:
        """Return a sentence that states the limits of `band`, or an empty string if there is none."""
        band = self.band
        if not band:
            return ""
        size_range = f"{band.lower_um:g} to {band.upper_um:g} µm"
        if band.mesh:
            return f"The nominal sieves of {band.name} are {size_range}."
        return f"Your own limits are {size_range}."

    def describe(self) -> str:
        """Return the specification in one line, such as `D126, C100 ±10%`."""
        parts = [self.grade] if self.grade else []
        if self.band and not self.band.mesh:
            parts.append(f"{self.band.lower_um:g} to {self.band.upper_um:g} µm")
        if self.concentration:
            parts.append(f"C{self.concentration:g} ±{self.tolerance_percent:g}%")
        return ", ".join(parts) or "nothing specified"


@dataclass
class Certificate:
    """The fields that a certificate shows besides the results."""

    order: str | None = None
    """The order number."""
    batch: str | None = None
    """The batch, by which a lot's report also groups its wheels."""
    operator: str | None = None
    """The name of the person who measured the wheel."""
    logo: str | None = None
    """The path of an image file."""


@dataclass(frozen=True)
class MeasurementConfig:
    """The settings that turn one wheel's measured grits into estimates and a verdict."""

    surface: str = "unknown"
    shape: str = "unknown"
    spec: Spec = field(default_factory=Spec)
    certificate: Certificate = field(default_factory=Certificate)
    geometry: str = "flat"
    """The form of the photographed surface: `flat`, or `cylinder` for a round tool that is seen from the side."""
    tool_diameter_um: float | None = None
    """The diameter of a cylinder, for images that do not show both of its edges."""

    def __post_init__(self) -> None:
        shapes = ("unknown", *SHAPES)
        validate_setting(self.surface in SURFACES, "surface", self.surface, f"one of {', '.join(SURFACES)}")
        validate_setting(self.shape in shapes, "shape", self.shape, f"one of {', '.join(shapes)}")
        validate_setting(self.geometry in GEOMETRIES, "geometry", self.geometry, f"one of {', '.join(GEOMETRIES)}")
        is_valid_diameter = self.tool_diameter_um is None or 0 < self.tool_diameter_um < math.inf
        validate_setting(is_valid_diameter, "tool_diameter_um", self.tool_diameter_um, "a number above 0")

    def apply_table_cells(self, cells: Mapping[str, str]) -> MeasurementConfig:
        """Return a copy in which a wheel's table `cells`, by column, override the settings.

        A cell `unknown` resets its setting to the default. A grade also replaces the custom size limits.
        """
        spec_overrides: dict[str, Any] = {"size_min_um": None, "size_max_um": None} if "grade" in cells else {}
        for column in cells.keys() & vars(self.spec).keys():
            if cells[column] == UNKNOWN_CELL:
                spec_overrides[column] = getattr(Spec, column)
            elif column == "grade":
                spec_overrides[column] = cells[column]
            else:
                spec_overrides[column] = _parse_number(column, cells[column])
        certificate_overrides = {
            column: None if cells[column] == UNKNOWN_CELL else cells[column]
            for column in cells.keys() & vars(self.certificate).keys()
        }
        tool_diameter_um = self.tool_diameter_um
        if diameter_cell := cells.get("tool_diameter_um"):
            tool_diameter_um = (
                None if diameter_cell == UNKNOWN_CELL else _parse_number("tool_diameter_um", diameter_cell)
            )
        geometry = cells.get("geometry", self.geometry).lower()
        return replace(
            self,
            geometry=MeasurementConfig.geometry if geometry == UNKNOWN_CELL else geometry,
            tool_diameter_um=tool_diameter_um,
            surface=cells.get("surface", self.surface).lower(),
            spec=replace(self.spec, **spec_overrides),
            certificate=replace(self.certificate, **certificate_overrides),
        )

    def describe_order(self) -> str:
        """Return the specification, order and batch, which together identify what a certificate is for."""
        parts = [self.spec.describe()]
        if self.certificate.order:
            parts.append(f"order {self.certificate.order}")
        if self.certificate.batch:
            parts.append(f"batch {self.certificate.batch}")
        return ", ".join(parts)


def _parse_number(column: str, text: str) -> float:
    """Return the number in a cell such as `C100`, `±10 %` or `106,5 µm`."""
    match = re.fullmatch(r"(?i)[c±]? ?(\d+(?:[.,]\d+)?(?:e[+-]?\d\d?)?) ?(?:%|[uµμ]m)?", text)
    if not match:
        raise InputError(f"The {column} {text} is not a number.")
    return float(match[1].replace(",", "."))
