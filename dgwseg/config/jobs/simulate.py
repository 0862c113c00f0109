"""The config of dgwseg-synth."""

from dataclasses import dataclass, field

from dgwseg.config.synth import SynthSettings, WearSimulationConfig


@dataclass(kw_only=True)
class SimulateConfig(SynthSettings):
    """The settings of dgwseg-synth."""

    wear: WearSimulationConfig = field(default_factory=WearSimulationConfig)
    out: str
