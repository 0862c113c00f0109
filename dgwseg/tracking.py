"""Experiment tracking in MLflow. Every call is guarded, so that a tracking failure never aborts training."""

import json
import logging
import os
import re
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from importlib.metadata import distribution, version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dgwseg.config.flattening import flatten_dict
from dgwseg.config.tracking import LOCAL_TRACKING_URI, TrackingConfig
from dgwseg.data.sample import compute_fingerprint
from dgwseg.data.splitting import Split
from dgwseg.exceptions import redact_passwords
from dgwseg.training.callbacks.base import Callback, EpochMetrics, SystemMetrics

# Limit each MLflow request to 1 retry and a 30 s timeout. The default is 7 retries over several minutes.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "1")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "0")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")

import mlflow
import numpy as np
from filelock import FileLock
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import Schema, TensorSpec
from mlflow.utils.uri import resolve_uri_if_local

log = logging.getLogger(__name__)

RETRY_SECONDS = 120
"""The delay before queued calls are sent again to a store that was unreachable."""
DATABASE_TIMEOUT_SECONDS = 120
MAX_ERROR_LENGTH = 300
MAIN_SCORE_NAMES = ("val_object_f1", "val_object_recall", "val_count_error", "val_iou", "val_f1", "val_score")
MODEL_SIGNATURE = ModelSignature(
    inputs=Schema([TensorSpec(np.dtype(np.uint8), (-1, -1, 3))]),
    outputs=Schema([TensorSpec(np.dtype(np.int32), (-1, -1))]),
)
"""A logged model maps an RGB image to a label image of the same height and width."""
PINNED_LIBRARIES = ("numpy", "onnxruntime", "torch")
"""The libraries whose versions decide a logged model's predictions."""
DATASET_DIGEST_LENGTH = 16
MAX_LISTED_IMAGE_COUNT = 200


def resolve_tracking_uri(uri: str | None) -> str:
    """Return `uri`, or else $MLFLOW_TRACKING_URI, or else the URI of mlflow.db in the working directory."""
    return uri or os.environ.get("MLFLOW_TRACKING_URI") or LOCAL_TRACKING_URI


class Tracker(Callback):
    """One MLflow run. While the store is unreachable, calls are queued in order and retried later."""

    def __init__(
        self,
        config: TrackingConfig,
        run_name: str,
        existing_run_id: str | None,
        on_run_created: Callable[[str], object],
    ) -> None:
        """Resume the run `existing_run_id` if it exists. Otherwise create one, and pass its id to `on_run_created`."""
        self.uri = resolve_tracking_uri(config.uri)
        self.enabled = config.enabled
        self.run_id: str | None = None
        self._system_metrics: list[SystemMetrics] = []
        self._logged_system_metrics_count = 0
        self._pending_calls: deque[Callable[[], object]] = deque()
        self._next_retry_time = 0.0
        self._submit_call(lambda: self._open_run(config.experiment, run_name, existing_run_id, on_run_created))

    def log_params(self, params: Mapping[str, Any]) -> None:
        """Log nested settings under their dotted keys. Keys that the run already has are skipped."""
        entities = [
            Param(re.sub(r"[^\w./ -]", "", key), redact_passwords(str(value)))
            for key, value in flatten_dict(params).items()
        ]

        def log_new_params() -> None:
            logged_params = self.client.get_run(self._open_run_id).data.params  # MLflow refuses to change a param
            new_entities = [entity for entity in entities if entity.key not in logged_params]
            self.client.log_batch(self._open_run_id, params=new_entities)

        self._submit_call(log_new_params)

    def set_tags(self, tags: Mapping[str, Any]) -> None:
        """Set the tags whose values are not None."""
        entities = [RunTag(key, str(value)) for key, value in tags.items() if value is not None]
        self._submit_call(lambda: self.client.log_batch(self._open_run_id, tags=entities))

    def watch_resources(self, system_metrics: list[SystemMetrics]) -> None:
        """After each epoch, log the records that have been appended to `system_metrics`."""
        self._system_metrics = system_metrics
        self._logged_system_metrics_count = len(system_metrics)

    def on_epoch_end(self, metrics: EpochMetrics) -> None:
        epoch_values = {name: value for name, value in metrics.items() if name != "epoch"}
        entities = _build_metric_entities(epoch_values, step=int(metrics["epoch"]))
        for record in self._system_metrics[self._logged_system_metrics_count :]:
            values = {f"system/{name}": value for name, value in record.items() if name not in ("seconds", "time")}
            entities += _build_metric_entities(values, step=int(record["seconds"]), timestamp=record["time"])
        self._logged_system_metrics_count = len(self._system_metrics)
        self._submit_call(lambda: self.client.log_batch(self._open_run_id, entities))

    def set_description(self, markdown: str) -> None:
        self.set_tags({"mlflow.note.content": redact_passwords(markdown)})

    def log_dataset(self, split: Split, image_path: str | None) -> None:
        """Log both subsets of `split` as the run's inputs. `image_path` is None for simulated images and arrays."""
        self._submit_call(lambda: self.client.log_inputs(self._open_run_id, _build_dataset_inputs(split, image_path)))

    def log_metrics(self, values: Mapping[str, float]) -> None:
        """Log values that belong to no epoch."""
        self._submit_call(lambda: self.client.log_batch(self._open_run_id, _build_metric_entities(values, step=0)))

    def log_scores(self, scores: Mapping[str, float]) -> None:
        """Log the main scores of the result. MLflow draws a chart for each; the model card has all."""
        self._submit_call(lambda: self._append_scores(self._open_run_id, scores))

    def log_child_scores(self, run_id: str | None, scores: Mapping[str, float]) -> None:
        """Log the final scores of a trial whose run was closed when it paused."""
        if run_id:
            self._submit_call(lambda: self._append_scores(run_id, scores))

    def log_files(self, *paths: Path) -> None:
        def upload_files() -> None:
            for path in paths:
                self.client.log_artifact(self._open_run_id, str(path))

        self._submit_call(upload_files)

    def log_model(self, model_directory: Path) -> None:
        """Log the model as an artifact that `mlflow.pyfunc.load_model` can load."""

        def upload_model() -> None:
            with TemporaryDirectory() as temporary_directory:
                pyfunc_directory = str(Path(temporary_directory, "model"))
                mlflow.pyfunc.save_model(
                    pyfunc_directory,
                    loader_module=__name__,
                    data_path=str(model_directory),
                    signature=MODEL_SIGNATURE,
                    input_example=np.zeros((8, 8, 3), np.uint8),
                    pip_requirements=list_model_requirements(),
                )
                self.client.log_artifacts(self._open_run_id, pyfunc_directory, "model")

        self._submit_call(upload_model)

    def close(self, status: str = "FINISHED") -> bool:
        """End the run, and return whether tracking is enabled and no call is still queued."""
        self._next_retry_time = 0.0
        self._submit_call(lambda: self.client.set_terminated(self._open_run_id, status))
        return self.enabled and not self._pending_calls

    @contextmanager
    def close_on_error(self) -> Iterator[None]:
        """End the run as killed or failed if the context raises an exception."""
        try:
            yield
        except BaseException as error:
            self.close("KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
            raise

    @property
    def _open_run_id(self) -> str:
        assert self.run_id is not None, "all calls are queued behind the one that opens the run"
        return self.run_id

    def _append_scores(self, run_id: str, scores: Mapping[str, float]) -> None:
        """Log each main score as the point after its curve's last, so that MLflow's tables agree with the report."""
        entities = []
        for name in MAIN_SCORE_NAMES:
            if name not in scores:
                continue
            history = self.client.get_metric_history(run_id, name)
            last_point = max(history, key=lambda metric: (metric.step, metric.timestamp), default=None)
            if last_point is None or last_point.value != scores[name]:
                entities += _build_metric_entities({name: scores[name]}, step=last_point.step + 1 if last_point else 0)
        self.client.log_batch(run_id, entities)

    def _open_run(
        self, experiment_name: str, run_name: str, existing_run_id: str | None, on_run_created: Callable[[str], object]
    ) -> None:
        if self.uri == LOCAL_TRACKING_URI:
            # Two processes that create the tables concurrently would corrupt them.
            with FileLock("mlflow.db.lock", timeout=DATABASE_TIMEOUT_SECONDS):
                self.client = mlflow.MlflowClient(self.uri)
                _relocate_artifact_paths()
        else:
            self.client = mlflow.MlflowClient(self.uri)
        if existing_run_id:
            try:
                self.client.update_run(existing_run_id, "RUNNING")
                self.run_id = existing_run_id
                return
            except MlflowException as error:
                if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                    raise
        experiment_id = self._get_or_create_experiment(experiment_name)
        self.run_id = self.client.create_run(experiment_id, run_name=run_name).info.run_id
        on_run_created(self._open_run_id)

    def _get_or_create_experiment(self, name: str) -> str:
        """Return the id of the active experiment `name`."""
        experiment = self.client.get_experiment_by_name(name)
        if experiment and experiment.lifecycle_stage == "deleted":
            # A deleted experiment still reserves its name, and only an active one can be renamed.
            self.client.restore_experiment(experiment.experiment_id)
            self.client.rename_experiment(experiment.experiment_id, f"{name} (deleted {experiment.experiment_id})")
            self.client.delete_experiment(experiment.experiment_id)
        with suppress(MlflowException):  # it exists, or another process has just created it
            return self.client.create_experiment(name, tags={"mlflow.experimentKind": "custom_model_development"})
        experiment = self.client.get_experiment_by_name(name)
        if experiment is None:
            raise MlflowException(f"The experiment {name} cannot be created.")
        return experiment.experiment_id

    def _submit_call(self, call: Callable[[], object]) -> None:
        """Queue `call`, and run the queue unless a retry is pending.

        A call that fails twice while the store is reachable cannot succeed. It is dropped, so that it blocks no other.
        """
        if self.enabled:
            self._pending_calls.append(call)
        is_retry = False
        while self._pending_calls and time.monotonic() >= self._next_retry_time:
            try:
                self._pending_calls[0]()
            except Exception as error:
                is_reachable = self._is_store_reachable()
                if is_reachable and not is_retry:
                    is_retry = True
                    continue
                reason = redact_passwords(f"{self.uri}: {error}").splitlines()[0][:MAX_ERROR_LENGTH]
                log.warning("MLflow tracking failed (%s). The job continues, and writes all results to out=.", reason)
                if not is_reachable:
                    self._next_retry_time = time.monotonic() + RETRY_SECONDS
                    return
            self._pending_calls.popleft()
            is_retry = False

    def _is_store_reachable(self) -> bool:
        with suppress(Exception):
            self.client.set_tag(self._open_run_id, "mlflow.source.name", "dgwseg")
            return True
        return False


def _relocate_artifact_paths() -> None:
    """Point the artifact locations in mlflow.db to mlruns/ in the working directory.

    MLflow stores absolute paths, which become stale when the directory is moved or copied.
    """
    with closing(sqlite3.connect("mlflow.db", timeout=DATABASE_TIMEOUT_SECONDS)) as connection, connection:
        experiments = connection.execute("SELECT experiment_id, artifact_location FROM experiments").fetchall()
        for experiment_id, stored_location in experiments:
            location = resolve_uri_if_local(f"mlruns/{experiment_id}")
            if stored_location != location and re.fullmatch(rf"(file:|/).*/mlruns/{experiment_id}", stored_location):
                connection.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", (location, experiment_id)
                )
                connection.execute(
                    "UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?) WHERE experiment_id = ?",
                    (stored_location, location, experiment_id),
                )


def list_model_requirements() -> list[str]:
    """Return the pip requirements of a logged model: dgwseg from where it was installed, and its main libraries."""
    dgwseg_requirement = f"dgwseg=={version('dgwseg')}"
    if direct_url_text := distribution("dgwseg").read_text("direct_url.json"):  # PEP 610
        origin = json.loads(direct_url_text)
        url = origin["url"]
        if vcs_info := origin.get("vcs_info"):
            url = f"{vcs_info['vcs']}+{url}@{vcs_info['commit_id']}"
        dgwseg_requirement = f"dgwseg @ {url}"
    # A local version, such as +cpu, is not on PyPI.
    return [dgwseg_requirement, *(f"{name}=={version(name).partition('+')[0]}" for name in PINNED_LIBRARIES)]


def _build_dataset_inputs(split: Split, image_path: str | None) -> list[DatasetInput]:
    """Return the name, fingerprint, location and size of each subset. No pixel is included."""
    if image_path is None:
        name = "simulated wheels" if split.simulated else "arrays"
        source_type = "code"
        source: dict[str, Any] = {"tags": {}}
    else:
        path = Path(image_path).absolute()
        name = "/".join(path.parts[-2:])
        source_type = "local"
        source = {"uri": str(path)}
    inputs = []
    for context, samples in {"training": split.train, "validation": split.val}.items():
        profile = {"num_rows": len(samples), "images": [sample.name for sample in samples][:MAX_LISTED_IMAGE_COUNT]}
        dataset = Dataset(
            name=f"{name} ({context})",
            digest=compute_fingerprint(samples)[:DATASET_DIGEST_LENGTH],
            source_type=source_type,
            source=json.dumps(source),
            profile=json.dumps(profile),
        )
        inputs.append(DatasetInput(dataset, [InputTag("mlflow.data.context", context)]))
    return inputs


def _build_metric_entities(values: Mapping[str, float], step: int, timestamp: float | None = None) -> list[Metric]:
    timestamp_ms = int(1000 * (timestamp or time.time()))
    return [Metric(name, value, timestamp_ms, step) for name, value in values.items()]


def _load_pyfunc(path: str) -> Any:
    """Return the model at `path` for `mlflow.pyfunc.load_model`. Logged models import this function by name."""
    from dgwseg.inference.segmenter import load_model

    segmenter = load_model(path)

    class PyfuncModel:
        def predict(self, model_input: Any, params: Mapping[str, Any] | None = None) -> Any:
            return segmenter.predict(model_input)

    return PyfuncModel()
