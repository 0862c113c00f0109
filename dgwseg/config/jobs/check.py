"""The config of dgwseg-check."""

from dataclasses import dataclass, field

from dgwseg.config.data import DataConfig


@dataclass(kw_only=True)
class CheckConfig:
    """The settings of dgwseg-check."""

    data: DataConfig = field(default_factory=DataConfig)
    classify: bool = False
    """Read every class of the labels, as training with this setting does."""
    heights: str | None = None
    """A height map, or a directory of them. They are checked alone, or with the images that they pair with."""
    height_unit: str | None = None
    """The unit of height maps that do not record one."""
    out: str
    """The output directory."""
