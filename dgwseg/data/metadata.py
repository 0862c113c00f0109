"""The metadata of one image, which its dataset record and its samples share."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from dgwseg.annotations.provenance import Provenance
from dgwseg.data.exclusions.excluded_regions import ExcludedRegions
from dgwseg.imaging.scale_bar_reading import ScaleBarReading


@dataclass(frozen=True, kw_only=True)
class ImageMetadata:
    """Everything that is known about an image apart from its pixels and labels.

    `open_dataset` sets the fields that come from the table and the directories. `read_record` returns a copy with
    those that come from the files: the pixel size and its source, `simulated`, `excluded_regions` and
    `has_stable_fingerprint`.
    """

    name: str
    """The path relative to the image directory, with forward slashes and without the extension."""
    wheel: str | None = None
    wheel_type: str | None = None
    wheel_attributes: Mapping[str, str] | None = None
    """The non-empty table cells that describe the wheel, such as its grade, by column."""
    wheel_may_split: bool = False
    """The dataset has too few wheels to reserve one for validation, so this wheel may be in both subsets."""
    split: str | None = None
    """`train`, `val` or `test`, if the table or a directory name assigns one."""
    pixel_size_um: float | None = None
    pixel_size_source: str | None = None
    scale_bar: ScaleBarReading | None = None
    """The burnt-in scale bar, if it was read. It may only confirm the metadata, or be doubtful."""
    pixel_size_question: str | None = None
    """Why the pixel size is unknown although the image suggests one. It names the settings that decide."""
    simulated: bool = False
    provenance: Provenance | None = None
    """Set if a model predicted the labels and the user has neither edited nor accepted them."""
    excluded_regions: ExcludedRegions = field(default_factory=dict)
    """Scale bars, margins and background. The network learns them as bond, but they are never scored or measured."""
    has_stable_fingerprint: bool = True
    """Whether a stored run's fingerprint of these files can be verified. See `dgwseg.migrations.samples`."""


@dataclass(frozen=True, kw_only=True, eq=False)
class MetadataHolder:
    """The base of the classes that describe one image."""

    metadata: ImageMetadata

    @property
    def name(self) -> str:
        return self.metadata.name

    def with_metadata(self, **changes: Any) -> Self:
        """Return a copy in which the `ImageMetadata` fields in `changes` are replaced."""
        return replace(self, metadata=replace(self.metadata, **changes))
