"""dgwseg-train --multirun"""

import logging
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from omegaconf import DictConfig

from dgwseg.cli.messages import print_next_steps, print_resume_hint_on_error
from dgwseg.cli.sweep_plan import HydraComposer, build_sweep_plan
from dgwseg.data.splitting import Split
from dgwseg.exceptions import InputError
from dgwseg.models.card import read_model_card
from dgwseg.pipelines.sweep import SweepResult, load_split, run_sweep
from dgwseg.reporting.advice import build_advice, describe_scores
from dgwseg.sweep.model_selection import TrainingErrors
from dgwseg.sweep.space import SearchSpace
from dgwseg.sweep.supervisor import WorkerResources, supervise_worker

log = logging.getLogger(__name__)

type JobLauncher = Callable[[Sequence[str], Callable[[int], Any], int], list[Any]]
"""Given the jobs' overrides, a task that takes a job's index, and the number of jobs, return the jobs' results."""

LOCAL_LAUNCHERS = ("BasicLauncher", "JoblibLauncher")
"""These run their jobs on this machine. With any other, this process may be on a login node, and must not train."""
DEFAULT_CLUSTER_WORKER_COUNT = 2


def run_sweep_command(config: DictConfig, arguments: list[str], launch_jobs: JobLauncher) -> None:
    """Run the sweep that `config` and the command line's `arguments` describe, and print its result."""
    plan = build_sweep_plan(config, arguments)
    assert isinstance(plan.composer, HydraComposer)
    overrides = plan.composer.fixed_overrides

    def run_workers(_split: Split) -> None:
        # Each job is a worker and not one trial, so that no job waits for a batch or loads the data again.
        worker_count, resources = plan_workers(config)
        task = partial(supervise_worker, plan, load_split, resources)
        for error_message in launch_jobs(overrides, task, worker_count):
            if error_message:
                raise InputError(error_message)

    def submit_job(task: Callable[[], TrainingErrors]) -> TrainingErrors:
        print("Submitting the final training as a job.", flush=True)
        (errors,) = launch_jobs(overrides, lambda _job_index: task(), 1)
        return errors

    _print_space(plan.space)
    is_local = _get_launcher_name(config) in LOCAL_LAUNCHERS
    with print_resume_hint_on_error(plan.output_directory):
        result = run_sweep(plan, run_workers, None if is_local else submit_job)
    _print_result(result)
    print_next_steps(plan.base_config)


def plan_workers(config: DictConfig) -> tuple[int, WorkerResources]:
    """Return the number of workers to launch, and the resources that they share."""
    import torch

    requested_count = config.hydra.sweeper.n_jobs
    match _get_launcher_name(config):
        case "BasicLauncher":
            if requested_count > 1:
                log.warning("hydra.sweeper.n_jobs=%d has no effect without hydra/launcher=joblib.", requested_count)
            return 1, WorkerResources(worker_count=1, thread_count=None)
        case "JoblibLauncher":
            from joblib import effective_n_jobs

            launcher_job_count = config.hydra.launcher.n_jobs
            worker_count = requested_count or max(0, launcher_job_count or 0) or max(1, torch.cuda.device_count())
            concurrent_count = min(worker_count, effective_n_jobs(launcher_job_count))
            thread_count = torch.get_num_threads()
            if threads_per_worker := config.hydra.launcher.inner_max_num_threads:
                thread_count = threads_per_worker * concurrent_count
            return worker_count, WorkerResources(worker_count=concurrent_count, thread_count=thread_count)
        case "LocalLauncher":
            worker_count = requested_count or DEFAULT_CLUSTER_WORKER_COUNT
            return worker_count, WorkerResources(worker_count=worker_count, thread_count=None)
        case _:
            return requested_count or DEFAULT_CLUSTER_WORKER_COUNT, WorkerResources(worker_count=1, thread_count=None)


def _get_launcher_name(config: DictConfig) -> str:
    return config.hydra.launcher._target_.rpartition(".")[2]


def _print_space(space: SearchSpace) -> None:
    size = "continuous" if space.size == math.inf else f"{space.size} configurations"
    print(f"Search space ({size}):")
    for key, values in space.describe().items():
        print(f"  {key}: {values}")
    if space.distinct_count < space.size:
        print(f"At a constant rate a short run is the start of a long one, which leaves {space.distinct_count} to try.")
    print(flush=True)


def _print_result(result: SweepResult) -> None:
    winner = result.winner
    selection = result.selection
    score = f"{winner.compute_mean('score'):.3f}"
    if (deviation := winner.compute_standard_deviation("score")) is not None:
        score += f" ± {deviation:.3f} over {len(winner.runs)} {'folds' if selection.has_folds else 'seeds'}"
    qualifier = " on simulated wheels" if result.simulated else ""
    print(f"\nThe sweep has ended: {result.end_reason}.")
    print(f"Winner:  trial {winner.trial.number}, with a score of {score} during the search{qualifier}")
    print(f"Gain:    {selection.describe_gain()}")
    print(f"Model:   from {selection.candidate.name}. Validation{qualifier}: {describe_scores(selection.scores)}.")
    card = read_model_card(selection.candidate.model_directory)
    print(*build_advice({**selection.scores, "simulated": result.simulated}, card), sep="\n")
    print(f"Retrain: {selection.command}")
