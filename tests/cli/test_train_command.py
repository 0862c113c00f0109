import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from support import (
    TINY_OVERRIDES,
    find_free_port,
    generate_disc_sample,
    read_csv_rows,
    run_cli,
    start_cli,
    wait_for_exit,
    wait_until,
)

SHORT_RUN_OVERRIDES = [*TINY_OVERRIDES, "augment.crops_per_epoch=8", "export=false", "tune_thresholds=false"]


def read_json(path):
    return json.loads(path.read_bytes())


def test_run_learns_and_writes_its_results(trained_run):
    metrics = read_json(trained_run / "metrics.json")
    split = read_json(trained_run / "split.json")
    assert min(metrics["val_iou"], metrics["val_object_f1"]) > 0.8
    assert (len(split["train"]), len(split["val"]), metrics["simulated"]) == (8, 2, False)
    assert len(read_csv_rows(trained_run / "history.csv")) == 6
    page = (trained_run / "report.html").read_text(encoding="utf-8")
    assert page.count('src="data:image/') == page.count("<img") >= 4
    assert not (trained_run / "checkpoint.pt").exists()


def test_mlflow_has_the_run_and_a_model_that_predicts(trained_run):
    from dgwseg.tracking import mlflow

    client = mlflow.MlflowClient(f"sqlite:///{trained_run.parent / 'mlflow.db'}")
    (run,) = client.search_runs([client.get_experiment_by_name("dgwseg").experiment_id])
    assert (run.info.status, run.data.params["network.encoder"]) == ("FINISHED", "resnet18")
    assert (run.data.params["lr"], run.data.params["batch_size"]) == ("0.004", "4")
    assert {"lr", "crops_per_second", "val_f1", "system/cpu_utilization_percentage"} <= run.data.metrics.keys()
    assert run.data.tags["data_fingerprint"]
    curve = [metric.value for metric in client.get_metric_history(run.info.run_id, "val_iou")]
    assert curve[:6] == pytest.approx([float(row["val_iou"]) for row in read_csv_rows(trained_run / "history.csv")])
    assert run.data.metrics["val_iou"] == read_json(trained_run / "metrics.json")["val_iou"]
    profiles = {item.tags[0].value: json.loads(item.dataset.profile) for item in run.inputs.dataset_inputs}
    split = read_json(trained_run / "split.json")
    assert (profiles["training"]["images"], profiles["validation"]["images"]) == (split["train"], split["val"])
    assert {"curves.png", "report.html", "model"} <= {item.path for item in client.list_artifacts(run.info.run_id)}
    sample = generate_disc_sample(99)
    logged_model = mlflow.pyfunc.load_model(f"{run.info.artifact_uri}/model")
    labels = logged_model.predict(sample.pixels)
    assert labels.max() == sample.labels.max()
    assert logged_model.metadata.signature.outputs.numpy_types() == [labels.dtype]
    requirements = Path(mlflow.pyfunc.get_model_dependencies(f"{run.info.artifact_uri}/model")).read_text()
    assert {"dgwseg", "onnxruntime"} <= {Requirement(line).name for line in requirements.splitlines()}


def test_finished_run_is_never_overwritten(trained_run, data_overrides):
    modification_times = {path: path.stat().st_mtime_ns for path in trained_run.rglob("*.*") if path.name != ".lock"}
    arguments = [*data_overrides, *TINY_OVERRIDES, "epochs=6", "augment.crops_per_epoch=64", "out=2024"]
    assert "already finished" in run_cli("train", *arguments, cwd=trained_run.parent)
    assert "seed was 0, and is now 1" in run_cli("train", *arguments, "seed=1", cwd=trained_run.parent, exit_status=1)
    assert modification_times == {path: path.stat().st_mtime_ns for path in modification_times}


def test_killed_run_resumes_despite_an_unreachable_tracking_server(data_overrides, tmp_path):
    tracking_uri = f"http://ann:secret@127.0.0.1:{find_free_port()}"
    arguments = [*data_overrides, *SHORT_RUN_OVERRIDES, "epochs=12", "out=run", f"tracking.uri={tracking_uri}"]
    run_directory = tmp_path / "run"
    process = start_cli("train", *arguments, cwd=tmp_path)
    wait_until((run_directory / "checkpoint.pt").exists, process)
    process.kill()
    output = wait_for_exit(process, exit_status=None) + run_cli("train", *arguments, cwd=tmp_path)
    assert "Resuming after epoch" in output
    assert "MLflow tracking failed" in output
    assert [int(row["epoch"]) for row in read_csv_rows(run_directory / "history.csv")] == list(range(1, 13))
    assert (run_directory / "model" / "weights.safetensors").exists()
    assert "secret" not in output + (run_directory / "config.yaml").read_text(encoding="utf-8")


def test_cross_validation_on_simulated_wheels_is_marked_and_scores_each_image_once(tmp_path):
    overrides = ["epochs=1", "folds=2", "synth.count=6", "synth.size=96", "tracking.enabled=false", "out=run"]
    assert "on simulated wheels" in run_cli("train", *SHORT_RUN_OVERRIDES, *overrides, cwd=tmp_path)
    validated_names = [name for fold in "12" for name in read_json(tmp_path / "run/folds" / fold / "split.json")["val"]]
    assert len(validated_names) == len(set(validated_names)) == 6
    metrics = read_json(tmp_path / "run/metrics.json")
    assert metrics["val_iou"] == pytest.approx(sum(fold["val_iou"] for fold in metrics["folds"]) / 2)
    assert read_json(tmp_path / "run/model/model.json")["simulated"]
    assert "batch_size: 4" in (tmp_path / "run/config.yaml").read_text(encoding="utf-8")


def test_missing_weights_while_offline_name_the_setting(data_overrides, tmp_path):
    offline_env = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    output = run_cli("train", *data_overrides, "init_from=null", cwd=tmp_path, exit_status=1, env=offline_env)
    assert "network.weights=FILE" in output
    assert not (tmp_path / "outputs").exists()


def test_mlflow_sends_no_telemetry_outside_ci():
    """MLflow disables telemetry by itself under CI and pytest, so the check runs without their variables."""
    env = {name: value for name, value in os.environ.items() if name in ("PATH", "HOME", "SYSTEMROOT", "USERPROFILE")}
    code = "import dgwseg.tracking, mlflow.telemetry as t; print(t.get_telemetry_client())"
    assert subprocess.check_output([sys.executable, "-c", code], env=env, text=True).strip() == "None"
