"""dgwseg-train --multirun, with real processes, launchers and servers."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import psutil
import pytest
from support import TINY_OVERRIDES, generate_disc_sample, read_csv_rows, run_cli, start_cli, wait_for_exit, wait_until

import dgwseg
from dgwseg.config.training import STANDARD_EPOCHS
from dgwseg.sweep.storage import TrialStore

SWEEP_ARGUMENTS = [
    *TINY_OVERRIDES,
    "network.predict_diameter=false",
    "augment.crops_per_epoch=16",
    "export=false",
    "tune_thresholds=false",
    "--multirun",
]
NO_RERUNS = ["search.finalists=1", "search.reruns=0"]
# Without this, each process first estimates the labelled fraction of the data.
COMPLETE_LABELS = "data.labelled=all"


def list_mlflow_runs(uri):
    from dgwseg.tracking import mlflow

    client = mlflow.MlflowClient(uri)
    return client.search_runs([client.get_experiment_by_name("dgwseg").experiment_id])


def get_default_thread_count():
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    code = "import torch; print(torch.get_num_threads())"
    return int(subprocess.check_output([sys.executable, "-c", code], env=environment))


def is_in_progress(store, trial_number):
    """Return whether the trial has trained an epoch and is still running."""
    return any(
        trial.number == trial_number and trial.state == "running" and trial.curve for trial in store.get_trials()
    )


def test_sweep_survives_a_crashed_trial_and_a_kill(data_overrides, tmp_path):
    search_overrides = ["search.trials=7", "search.epochs=4", "search.finalists=2", "search.reruns=1"]
    arguments = [*data_overrides, COMPLETE_LABELS, *SWEEP_ARGUMENTS, *search_overrides, "out=sweep"]
    output_directory = tmp_path / "sweep"
    output_directory.mkdir()
    store = TrialStore(f"sqlite:///{output_directory / 'study.db'}", "dgwseg")
    process = start_cli("train", *arguments, cwd=tmp_path)
    wait_until(lambda: is_in_progress(store, 1), process)
    children = psutil.Process(process.pid).children(recursive=True)
    workers = [child for child in children if "dgwseg.sweep.child_process" in child.cmdline()]
    workers[-1].kill()  # as the operating system does when it runs out of memory
    wait_until(lambda: is_in_progress(store, 3), process)
    process.kill()
    assert wait_for_exit(process, exit_status=None).startswith("Search space")
    rows_before_kill = read_csv_rows(output_directory / "trials.csv")
    interrupted_trial = store.get_trials()[3]

    run_cli("train", *arguments, cwd=tmp_path)
    rows = read_csv_rows(output_directory / "trials.csv")
    assert [row["number"] for row in rows] == list("0123456")
    assert rows[:2] == rows_before_kill[:2]
    assert [row["number"] for row in rows if row["state"] == "failed"] == ["1"]
    assert float(rows[3]["lr"]) == interrupted_trial.params["lr"]
    assert {row["epochs_run"] for row in rows if row["state"] == "stopped"} == {"3"}
    finalist_rows = read_csv_rows(output_directory / "finalists.csv")
    assert {row["seeds"] for row in finalist_rows} == {"2"}
    assert not list((output_directory / ".paused").iterdir())
    card = dgwseg.load_model(output_directory).card
    candidate_cards = [dgwseg.load_model(directory).card for directory in (output_directory / "final").iterdir()]
    assert card.scores["val_score"] == max(candidate.scores["val_score"] for candidate in candidate_cards)
    assert len(read_csv_rows(next(output_directory.glob("final/*/history.csv")))) == STANDARD_EPOCHS
    assert {path.name for path in (output_directory / "leaders").iterdir()} == {row["number"] for row in finalist_rows}

    runs = list_mlflow_runs(f"sqlite:///{tmp_path / 'mlflow.db'}")
    assert [run.info.run_name for run in runs if run.info.status != "FINISHED"] == ["sweep: trial 1"]
    assert sum("score" in run.data.metrics for run in runs) >= 6 + len(finalist_rows)
    (parent_run,) = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    parent_ids = [run.data.tags.get("mlflow.parentRunId") for run in runs]
    assert parent_ids.count(parent_run.info.run_id) == 7 + len(finalist_rows)

    assert {run.data.tags["sweep"] for run in runs} == {"sweep"}
    winner_row = finalist_rows[0]
    assert parent_run.data.tags["winner"] == winner_row["number"]
    assert parent_run.data.tags["winner.lr"] == winner_row["lr"]
    assert f"Trial {winner_row['number']} won" in parent_run.data.tags["mlflow.note.content"]
    metrics = json.loads((output_directory / "metrics.json").read_bytes())
    for name in ("gain_over_default", "seed_noise", "val_iou"):
        assert parent_run.data.metrics[name] == metrics[name]
    runs_by_name = {run.info.run_name: run for run in runs}
    for row in rows[2:]:
        assert runs_by_name[f"sweep: trial {row['number']}"].data.metrics["val_iou"] == float(row["val_iou"])
    winner_runs = [runs_by_name[f"sweep: trial {winner_row['number']}{suffix}"] for suffix in ("", ", rerun 1")]
    digests = {dataset_input.dataset.digest for run in winner_runs for dataset_input in run.inputs.dataset_inputs}
    assert len(digests) == 4  # the rerun has another fold

    retrain_arguments = shlex.split((output_directory / "retrain.txt").read_text(encoding="utf-8"))[1:]
    run_cli("train", *retrain_arguments, "tracking.enabled=false", "out=retrained", cwd=tmp_path)
    assert dgwseg.load_model(tmp_path / "retrained").card.weights_id == card.weights_id
    assert "the space was" in run_cli("train", *arguments, "magnify=1", cwd=tmp_path, exit_status=1)


def test_sweep_rejects_an_invalid_value_before_it_writes(data_overrides, tmp_path):
    arguments = [*data_overrides, COMPLETE_LABELS, *SWEEP_ARGUMENTS, "optimizer=adam,adan"]
    assert "no optimizer=adan" in run_cli("train", *arguments, cwd=tmp_path, exit_status=1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_launcher_runs_a_grid(launcher, data_overrides, tmp_path):
    space_overrides = ["search=paper_c", "optimizer=adam,rmsprop", "lr=1e-3", "batch_size=8", "epochs=1"]
    hydra_overrides = ["hydra/sweeper/sampler=grid", f"hydra/launcher={launcher}", "hydra.sweeper.n_jobs=1"]
    arguments = [*data_overrides, *SWEEP_ARGUMENTS, *NO_RERUNS, *space_overrides, *hydra_overrides]
    output = run_cli("train", *arguments, "tracking.enabled=false", "out=sweep", cwd=tmp_path)
    assert "every configuration has been tried" in output
    rows = read_csv_rows(tmp_path / "sweep/trials.csv")
    assert sorted((row["optimizer"], row["state"]) for row in rows) == [("adam", "complete"), ("rmsprop", "complete")]
    report = (tmp_path / "sweep/report.html").read_text(encoding="utf-8")
    assert "By optimizer" in report
    assert "other seeds" not in report
    scores = dgwseg.load_model(tmp_path / "sweep").card.scores
    expected_scores = f"IoU {scores['val_iou']:.3f}, F1 {scores['val_f1']:.3f}"
    assert expected_scores in output
    assert expected_scores in report
    assert [row["role"] for row in read_csv_rows(tmp_path / "sweep/inputs.csv")].count("image") == 10
    if launcher == "joblib":
        assert f"thread count {get_default_thread_count()}." in output
    else:  # one job for the worker, and one for the final training
        assert len(list(tmp_path.glob("sweep/.submitit/**/*_result.pkl"))) == 2


def test_worker_takes_over_the_trial_of_a_killed_worker(
    postgres_uri, mlflow_uri, data_overrides, disc_directory, tmp_path
):
    data_copy = shutil.copytree(disc_directory, tmp_path / "copy")
    copy_overrides = [f"data.images={data_copy / 'images'}", f"data.masks={data_copy / 'masks'}"]
    arguments = [
        COMPLETE_LABELS,
        *SWEEP_ARGUMENTS,
        *NO_RERUNS,
        "search.trials=6",
        "epochs=6",
        "search.early_stopping=none",
        f"tracking.uri={mlflow_uri}",
        f"hydra.sweeper.storage={postgres_uri}",
        "hydra.sweeper.study_name=wheel 7",
    ]
    environment = {"OMP_NUM_THREADS": "1"}
    killed_worker = start_cli("train", *data_overrides, *arguments, "out=first", cwd=tmp_path, env=environment)
    surviving_worker = start_cli("train", *copy_overrides, *arguments, "out=second", cwd=tmp_path, env=environment)
    store = TrialStore(postgres_uri, "wheel 7")

    def are_both_training():
        return sum(trial.state == "running" and 0 < len(trial.curve) < 6 for trial in store.get_trials()) == 2

    wait_until(are_both_training, killed_worker)
    killed_worker.kill()
    wait_for_exit(killed_worker, exit_status=None)
    wait_for_exit(surviving_worker)

    rows = read_csv_rows(tmp_path / "second/trials.csv")
    expected_rows = [(number, "complete", "6") for number in "012345"]
    assert [(row["number"], row["state"], row["epochs_run"]) for row in rows] == expected_rows
    assert len({row["lr"] for row in rows}) == 6
    assert [run.info.status for run in list_mlflow_runs(mlflow_uri)] == ["FINISHED"] * 7
    assert dgwseg.load_model(tmp_path / "second").predict(generate_disc_sample(0).pixels).shape == (96, 96)


def test_basic_sweeper_gives_each_job_a_directory(data_overrides, tmp_path):
    overrides = ["epochs=1", "tracking.enabled=false", "out=runs", "hydra/sweeper=basic", "optimizer=adam,rmsprop"]
    run_cli("train", *data_overrides, COMPLETE_LABELS, *SWEEP_ARGUMENTS, *overrides, cwd=tmp_path)
    for job_index, optimizer_name in enumerate(["adam", "rmsprop"]):
        run_directory = tmp_path / "runs" / str(job_index)
        assert f"name: {optimizer_name}" in (run_directory / "config.yaml").read_text(encoding="utf-8")
        assert dgwseg.load_model(run_directory).card.scores["val_score"] > 0
