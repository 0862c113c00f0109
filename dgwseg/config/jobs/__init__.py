"""One dataclass per job. Each is the Hydra schema of a command, and an argument of `dgwseg.run_job`."""

from dgwseg.config.jobs.audit import AuditConfig
from dgwseg.config.jobs.check import CheckConfig
from dgwseg.config.jobs.evaluate import EvaluateConfig
from dgwseg.config.jobs.label import LabelConfig
from dgwseg.config.jobs.measure import MeasureConfig
from dgwseg.config.jobs.options import AnalysisOptions, InferenceOptions
from dgwseg.config.jobs.predict import PredictConfig
from dgwseg.config.jobs.simulate import SimulateConfig
from dgwseg.config.jobs.train import TrainConfig
from dgwseg.config.jobs.wear import WearConfig

__all__ = [
    "AnalysisOptions",
    "AuditConfig",
    "CheckConfig",
    "EvaluateConfig",
    "InferenceOptions",
    "LabelConfig",
    "MeasureConfig",
    "PredictConfig",
    "SimulateConfig",
    "TrainConfig",
    "WearConfig",
]
