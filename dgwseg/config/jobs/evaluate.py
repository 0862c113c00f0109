"""The config of dgwseg-evaluate."""

from dataclasses import dataclass, field

from dgwseg.config.data import DataConfig
from dgwseg.config.jobs.options import InferenceOptions
from dgwseg.exceptions import InputError


@dataclass(kw_only=True)
class EvaluateConfig(InferenceOptions):
    """The settings of dgwseg-evaluate."""

    model: str
    """`pretrained`, or the directory of a run, a sweep or a labelling project."""
    out: str
    classify: bool = False
    """Read every class of the labels. It is implied if the model predicts classes."""
    data: DataConfig = field(default_factory=DataConfig)

    def __post_init__(self) -> None:
        if self.data.images is None:
            raise InputError("Give data.images=… and data.masks=…. See --help for examples.")
