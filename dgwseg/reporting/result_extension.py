"""The interface through which optional features add to the tables, the report and the certificate."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import Any

import numpy as np

from dgwseg.metrology.estimate import Estimate
from dgwseg.metrology.image_measurement import ImageMeasurement
from dgwseg.metrology.wheel import WheelMeasurement


class Quantity(Flag):
    COUNT = auto()
    """The grit count and the density."""
    AREA = auto()
    """The area fraction and the concentration."""
    SIZE = auto()
    """The percentiles of the diameter."""
    GRADE = auto()
    """The sieve size and the grade."""
    SPACING = auto()
    """The nearest-neighbour distance and the mixing."""
    HEIGHT = auto()
    """The figures from height maps."""
    CLASS = auto()
    """The fractions of the classes and of the wear flats."""
    SCALED = COUNT | SIZE | GRADE | SPACING
    """All that depend on the pixel size."""
    ALL = SCALED | AREA | HEIGHT | CLASS


@dataclass(frozen=True, kw_only=True)
class MeasurementWarning:
    quantities: Quantity
    label: str
    """A few words, to print beside each affected figure."""
    text: str
    advice: str = ""
    """The remedy. It is for the operator, so the certificate omits it."""

    @property
    def message(self) -> str:
        return f"{self.label.capitalize()}: {self.text} {self.advice}".rstrip()


@dataclass(frozen=True, kw_only=True)
class WheelResult:
    """One estimate of a wheel. It is listed in summary.json, the tables and the report, and charted for a lot."""

    key: str
    """The key in summary.json, ending in its unit, such as `protrusion_mean_um`."""
    member: str | None = None
    """If set, summary.json has a mapping under `key`, with this entry. The column is then `<key>_<member>`."""
    label: str
    estimate: Estimate
    """If it is unknown, the tables have an empty value and the pages omit the result."""
    unit: str = ""
    """The unit on the pages. With `%`, `estimate` is a fraction, and the pages multiply it by 100."""
    quantity: Quantity = Quantity.ALL
    """The warnings that affect this quantity are shown beside the result."""
    is_certified: bool = True
    """Whether the certificate shows it."""

    @property
    def column(self) -> str:
        return self.key if self.member is None else f"{self.key}_{self.member}"


@dataclass(frozen=True, kw_only=True)
class SectionImage:
    uri: str
    """From `encode_figure_uri` or `encode_image_uri`."""
    caption: str


@dataclass(frozen=True, kw_only=True)
class ReportSection:
    """A part of a wheel's details in report.html. All text is escaped."""

    title: str
    paragraphs: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()
    """Rows of formatted cells. The first row is the header."""
    images: Sequence[SectionImage] = field(default_factory=list)
    """One image takes the page's width. Several are shown in a grid."""


class ResultExtension:
    """Adds results from the attachments of `ImageMeasurement`. It is stateless, and by default adds nothing.

    Every method is called for every job, so it must return nothing if the images lack the feature's attachment.
    """

    table_names: tuple[str, ...] = ()
    """The CSV files that `collect_tables` may fill."""

    def collect_grit_columns(self, image: ImageMeasurement) -> Mapping[str, np.ndarray]:
        """Return further columns of grits.csv, each aligned with `image.grits`. NaN and None are empty cells."""
        return {}

    def collect_image_fields(self, image: ImageMeasurement) -> Mapping[str, Any]:
        """Return further cells of the image's row in images.csv."""
        return {}

    def collect_results(self, wheel: WheelMeasurement) -> Iterable[WheelResult]:
        """Return the estimates of `wheel`. For images.csv it is also called with each image as a wheel."""
        return ()

    def collect_summary_fields(self, wheel: WheelMeasurement) -> Mapping[str, Any]:
        """Return further JSON values of the wheel's entry in summary.json."""
        return {}

    def collect_tables(self, wheel: WheelMeasurement) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        """Return the wheel's rows of further CSV files by file name. They get the column `wheel`."""
        return {}

    def collect_warnings(self, wheel: WheelMeasurement) -> Iterable[MeasurementWarning]:
        return ()

    def collect_notes(self, wheel: WheelMeasurement) -> Iterable[str]:
        """Return notes for the operator, which the certificate omits."""
        return ()

    def describe_traceability(self, wheel: WheelMeasurement) -> Mapping[str, str]:
        """Return lines of the certificate's traceability table by title, without paths or command-line advice."""
        return {}

    def describe_method(self, wheel: WheelMeasurement) -> Mapping[str, str]:
        """Return entries of the report's list of methods, by title."""
        return {}

    def build_sections(self, wheel: WheelMeasurement) -> Iterable[ReportSection]:
        """Return the sections of the wheel's details in report.html. It is called once, so it may plot."""
        return ()
