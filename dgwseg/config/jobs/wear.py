"""The config of dgwseg-wear."""

from dataclasses import dataclass
from typing import Any

from dgwseg.config.jobs.specimen_options import SpecimenOptions


@dataclass(kw_only=True)
class WearConfig(SpecimenOptions):
    """The settings of dgwseg-wear."""

    stages: Any = None
    """The stages' directories from first to last. None infers the order, and asks if in doubt."""
    work: str | None = None
    """The title of the column in `table` that rates refer to. None finds a column of time, parts or volume."""
