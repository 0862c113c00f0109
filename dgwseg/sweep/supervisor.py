"""The job that a launcher starts. It runs a worker in a child process, so that a crash fails only one trial."""

import json
import logging
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from dgwseg.config.jobs import TrainConfig
from dgwseg.data.splitting import Split
from dgwseg.exceptions import InputError, format_user_error
from dgwseg.sweep.child_process import POLL_INTERVAL_SECONDS, start_child_process
from dgwseg.sweep.plan import SweepPlan
from dgwseg.sweep.search import check_crash_count
from dgwseg.sweep.storage import translate_storage_errors

log = logging.getLogger(__name__)

CRASH_GRACE_PERIOD_SECONDS = 1
"""The delay before a crash is recorded. If all processes are being killed, the supervisor dies within it."""

type SplitLoader = Callable[[TrainConfig], Split]


@dataclass(frozen=True, kw_only=True)
class WorkerResources:
    """The resources that a worker shares with the other workers on its machine."""

    worker_count: int
    thread_count: int | None
    """The number of threads for all of these workers together. None leaves it to the worker's environment."""


@dataclass(frozen=True, kw_only=True)
class _WorkerStatus:
    """A worker's message to its supervisor."""

    trial_number: int | None = None
    """The trial that is running, if any."""
    is_rerun: bool = False
    error_message: str | None = None


def supervise_worker(
    plan: SweepPlan, load_split: SplitLoader, resources: WorkerResources, worker_index: int
) -> str | None:
    """Run a worker until the sweep is done, and restart it after a crash. Return an error message if it cannot go on.

    `load_split` must be picklable, and is called in the worker's process.
    """
    while True:
        exit_status, last_status = _run_worker_process(plan, load_split, resources, worker_index)
        if exit_status == 0:
            return None
        if last_status.error_message is not None:
            return last_status.error_message
        if exit_status == -signal.SIGTERM or last_status.trial_number is None:
            return f"A worker ended with status {exit_status}."
        try:
            _record_crash(plan, last_status.trial_number, last_status.is_rerun, exit_status)
        except InputError as error:
            return str(error)


def _run_worker_process(
    plan: SweepPlan, load_split: SplitLoader, resources: WorkerResources, worker_index: int
) -> tuple[int, _WorkerStatus]:
    """Return the exit status of a worker's process, and its last message."""
    with TemporaryDirectory() as temporary_directory:
        status_path = Path(temporary_directory, "status.jsonl")
        _append_status(status_path, _WorkerStatus())
        with start_child_process(_run_worker, status_path, plan, load_split, resources, worker_index) as process:
            while process.poll() is None:
                time.sleep(POLL_INTERVAL_SECONDS)
        last_line = status_path.read_text().splitlines()[-1]
        return process.returncode, _WorkerStatus(**json.loads(last_line))


def _append_status(status_path: Path, status: _WorkerStatus) -> None:
    with status_path.open("a") as file:
        print(json.dumps(asdict(status)), file=file)


def _record_crash(plan: SweepPlan, trial_number: int, is_rerun: bool, exit_status: int) -> None:
    """Mark the trial as failed. Raise InputError if too many trials have crashed."""
    from dgwseg.tracking import Tracker

    time.sleep(CRASH_GRACE_PERIOD_SECONDS)
    with translate_storage_errors():
        store = plan.open_store(for_reruns=is_rerun)
        note = f"its process ended with status {exit_status}, perhaps for lack of memory"
        trial = store.fail_abandoned_trial(trial_number, note)
        if trial and trial.mlflow_run:
            tracker = Tracker(
                plan.base_config.tracking, plan.format_run_name(trial_number), trial.mlflow_run, lambda _: None
            )
            tracker.close("FAILED")
        check_crash_count(store.get_trials(), plan.max_crash_count)


def _run_worker(
    status_path: Path, plan: SweepPlan, load_split: SplitLoader, resources: WorkerResources, worker_index: int
) -> None:
    """The entry point of a worker's process."""

    def report_current_trial(trial_number: int | None, is_rerun: bool) -> None:
        _append_status(status_path, _WorkerStatus(trial_number=trial_number, is_rerun=is_rerun))

    try:
        with translate_storage_errors():
            import torch

            from dgwseg.models.device import configure_worker_resources, select_device
            from dgwseg.sweep.worker import Worker

            if resources.thread_count:  # joblib has lowered OMP_NUM_THREADS, assuming one process for each core
                torch.set_num_threads(resources.thread_count)
            configure_worker_resources(worker_index, resources.worker_count)
            device_config = select_device(plan.base_config.device, plan.base_config.precision)
            log.info("Worker %d: %s, thread count %d.", worker_index, device_config, torch.get_num_threads())
            Worker(plan, load_split(plan.base_config), report_current_trial).run()
    except (InputError, OSError, MemoryError) as error:
        _append_status(status_path, _WorkerStatus(error_message=format_user_error(error)))
        sys.exit(1)
