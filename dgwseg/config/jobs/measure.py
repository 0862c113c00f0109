"""The config of dgwseg-measure."""

from dataclasses import dataclass, field, replace
from typing import Literal

from dgwseg.config.jobs.specimen_options import SpecimenOptions, VerdictOptions
from dgwseg.config.measurement import Certificate, MeasurementConfig


@dataclass(kw_only=True)
class MeasureConfig(VerdictOptions, SpecimenOptions):
    """The settings of dgwseg-measure."""

    certificate: Certificate = field(default_factory=Certificate)
    reference: str | None = None
    """The name of the wheel that the others are compared with."""
    fail_on: Literal["never", "failed", "unconfirmed"] = "never"
    """Make the command exit with status 3 if a wheel has failed, or if one is not confirmed as consistent."""
    audit: str | None = None
    """The directory of dgwseg-audit, whose reviewed frames correct the figures."""

    def to_measurement_config(self) -> MeasurementConfig:
        return replace(super().to_measurement_config(), certificate=self.certificate)
