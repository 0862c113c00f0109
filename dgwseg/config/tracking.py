"""The `tracking.*` keys."""

from dataclasses import dataclass

LOCAL_TRACKING_URI = "sqlite:///mlflow.db"


@dataclass
class TrackingConfig:
    """Whether and where runs are logged to MLflow."""

    enabled: bool = True
    """Log to MLflow."""
    uri: str | None = None
    """An MLflow server or database. None uses MLFLOW_TRACKING_URI, or else mlflow.db in the working directory."""
    experiment: str = "dgwseg"
    """The name of the MLflow experiment."""
