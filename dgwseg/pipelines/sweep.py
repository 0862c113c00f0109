"""A sweep as a whole job: validate the plan, launch the workers, train the winner and publish the results."""

import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgwseg.config.flattening import flatten_dict
from dgwseg.config.jobs import TrainConfig
from dgwseg.data.inventory import InputInventory
from dgwseg.data.sample import Sample
from dgwseg.data.splitting import Split
from dgwseg.exceptions import InputError
from dgwseg.models.card import CARD_FILENAME
from dgwseg.pipelines.splits import choose_splits, load_training_samples
from dgwseg.pipelines.train import train_on_split
from dgwseg.pipelines.training_data import DATA_OUTPUTS, load_training_data
from dgwseg.storage.files import copy_files, write_json, write_text
from dgwseg.storage.job import describe_changed_settings
from dgwseg.storage.output_directory import OutputDirectory
from dgwseg.sweep.finalists import Finalist, rank_finalists
from dgwseg.sweep.local_plan import create_local_plan
from dgwseg.sweep.model_selection import Candidate, TrainingErrors, select_model
from dgwseg.sweep.plan import SweepPlan
from dgwseg.sweep.rerun_splits import list_rerun_folds
from dgwseg.sweep.search import SPACE_EXHAUSTED_REASON
from dgwseg.sweep.storage import TrialStore, translate_storage_errors
from dgwseg.sweep.summary import SweepResult, describe_sweep
from dgwseg.sweep.tables import write_finalists_table, write_trials_table
from dgwseg.sweep.trial import Trial, compute_elapsed_seconds

if TYPE_CHECKING:
    from dgwseg.tracking import Tracker

log = logging.getLogger(__name__)

COMMAND = "dgwseg-train --multirun"
RESULT_FILES = ("model", "report.html", "config.yaml", "metrics.json", "finalists.csv", "retrain.txt")
"""The outputs that are published together when a sweep ends."""
OUTPUTS = (*RESULT_FILES, *DATA_OUTPUTS, "leaders", "final", "split.json", "trials.csv")
TRACKED_FILES = ("report.html", "trials.csv", "finalists.csv", "retrain.txt")

type JobSubmitter = Callable[[Callable[[], TrainingErrors]], TrainingErrors]
"""Run a picklable task in a job of the launcher, and return its result."""


def run_local_sweep(
    config: TrainConfig, samples: list[Sample] | None = None, *, inventory: InputInventory | None = None
) -> SweepResult:
    """Run or resume a sweep over `config.search.space`, with one worker in this process.

    `samples` replaces the data that `config` names, and `inventory` holds their records.
    """
    plan = create_local_plan(config)

    def run_worker(split: Split) -> None:
        from dgwseg.sweep.worker import Worker

        Worker(plan, split).run()

    return run_sweep(plan, run_worker, samples=samples, inventory=inventory)


def run_sweep(
    plan: SweepPlan,
    run_workers: Callable[[Split], None],
    submit_job: JobSubmitter | None = None,
    *,
    samples: list[Sample] | None = None,
    inventory: InputInventory | None = None,
) -> SweepResult:
    """Run or resume the sweep. `run_workers` returns when all trials have ended.

    With `submit_job`, the final training runs in a job too, so this machine needs no training device.
    """
    data = load_training_data(plan.base_config, samples, inventory, is_sweep=True)
    output_directory = plan.output_directory
    split = data.splits[output_directory]
    if all(sample.coverage.is_sparse for sample in split.val):
        log.warning(
            "Validation has no background, so the trials' scores cannot show false grits. "
            "Label every grit inside one region, and mark it as Checked."
        )
    _validate_trial_configs(plan, check_device=submit_job is None)
    from dgwseg.training.run import get_resume_settings

    study_settings = flatten_dict(get_resume_settings(plan.base_config.to_recipe(), split) | plan.get_resume_settings())
    job_settings = study_settings | {"hydra.sweeper.study_name": plan.study_name}
    with OutputDirectory.open(output_directory, COMMAND, job_settings, OUTPUTS) as output, translate_storage_errors():
        output.require_replaceable(RESULT_FILES)
        data.write_record(output_directory)
        write_json(output_directory / "split.json", split.names)
        store = plan.open_store()
        tracker = _join_study(plan, store, study_settings, split.simulated)
        tracker.log_dataset(split, plan.base_config.data.images)
        with tracker.close_on_error():
            try:
                run_workers(split)
            finally:
                write_trials_table(output_directory, store.get_trials(), plan.space, split.simulated)
            trials = store.get_trials()
            finalists = _rank_finalists(plan, trials)
            train_candidates = partial(_run_final_training, plan, split, submit_job)
            has_folds = bool(list_rerun_folds(split, plan.base_config))
            result = SweepResult(
                winner=finalists[0],
                end_reason=plan.strategy.get_end_reason(trials) or SPACE_EXHAUSTED_REASON,
                selection=select_model(plan, finalists, train_candidates, has_folds),
                simulated=split.simulated,
            )
            _publish_results(plan, output, trials, finalists, result)
            _log_results(tracker, plan, trials, result)
        tracker.close()
    return result


def load_split(config: TrainConfig) -> Split:
    """Return a sweep's split, for a process that has not loaded the data."""
    return choose_splits(config, load_training_samples(config))[Path(config.out)]


def _validate_trial_configs(plan: SweepPlan, check_device: bool) -> None:
    """Raise InputError for what would fail many trials: invalid values, and missing weights or devices."""
    from dgwseg.models.device import select_device
    from dgwseg.models.encoders import find_encoder_weights
    from dgwseg.training.component_validation import validate_components

    base_config = plan.base_config
    if check_device:
        select_device(base_config.device, base_config.precision)
    configs = [base_config]
    for key, values in plan.space.get_boundary_values().items():
        configs += [plan.build_trial_config({key: value}) for value in values]
    for config in configs:
        validate_components(config)
    unused_by_config = [config.find_unused_settings() for config in configs]
    for key in plan.space.dimensions:
        if all(key in unused_settings for unused_settings in unused_by_config):
            log.warning("Sweeping %s has no effect, since %s.", key, unused_by_config[0][key])
    networks = [config.network for config in configs if config.initial_model is None]
    for network_config in {(network.encoder, network.weights): network for network in networks}.values():
        find_encoder_weights(network_config)


def _join_study(plan: SweepPlan, store: TrialStore, study_settings: dict[str, Any], simulated: bool) -> Tracker:
    """Return the study's parent run in MLflow. Raise InputError if the study was created with other settings."""
    from dgwseg.tracking import Tracker

    with store.lock_study():
        stored_settings = store.get_study_attribute("settings")
        if stored_settings is None:
            store.set_study_attribute("settings", study_settings)
        elif changes := list(describe_changed_settings(stored_settings, study_settings)):
            raise InputError.from_messages(
                f"The study '{plan.study_name}' has other settings. Restore them, or change hydra.sweeper.study_name:",
                changes,
            )
        run_name = f"sweep {plan.name}" + (" (simulated wheels)" if simulated else "")
        save_run_id = partial(store.set_study_attribute, "mlflow_run")
        tracker = Tracker(plan.base_config.tracking, run_name, store.get_study_attribute("mlflow_run"), save_run_id)
    tracker.log_params({"space": plan.space.describe(), **plan.get_resume_settings()})
    tracker.set_tags({"sweep": plan.name, "simulated": simulated})
    return tracker


def _rank_finalists(plan: SweepPlan, trials: Sequence[Trial]) -> list[Finalist]:
    """Return the finalists, the winner first. Raise InputError if there is none."""
    finalists = rank_finalists(plan.select_top_trials(trials), plan.open_store(for_reruns=True).get_trials())
    if not finalists:
        table_path = plan.output_directory / "trials.csv"
        raise InputError(f"No trial ran to completion. Last error: {trials[-1].note}. See {table_path}.")
    return finalists


def _run_final_training(
    plan: SweepPlan, split: Split, submit_job: JobSubmitter | None, candidates: list[Candidate]
) -> TrainingErrors:
    if submit_job is None:
        return _train_candidates(plan, candidates, split)
    return submit_job(partial(_train_candidates, plan, candidates))


def _train_candidates(plan: SweepPlan, candidates: Sequence[Candidate], split: Split | None = None) -> TrainingErrors:
    """Write each candidate's finalized model to its directory. Without `split`, the data is loaded first."""
    errors = {}
    for candidate in candidates:
        try:
            split = split or load_split(plan.base_config)
            _train_candidate(plan, candidate, split)
        except InputError as error:
            errors[candidate.directory] = str(error)
    return errors


def _train_candidate(plan: SweepPlan, candidate: Candidate, split: Split) -> None:
    """Train a candidate, or only finalize it if its trial ran at full length and the weights are on this machine."""
    from dgwseg.training.finalization import finalize_model

    config = replace(candidate.config, out=str(candidate.directory))
    if candidate.draft_directory is None or not (candidate.draft_directory / CARD_FILENAME).exists():
        log.info("Training %s at full length.", candidate.name)
        train_on_split(config, split, candidate.directory, report=False)
    elif not (candidate.model_directory / CARD_FILENAME).exists():
        draft_copy = plan.output_directory / ".draft-model"
        shutil.copytree(candidate.draft_directory, draft_copy, dirs_exist_ok=True)
        finalize_model(draft_copy, candidate.model_directory, config.to_recipe(), split)


def _publish_results(
    plan: SweepPlan,
    output: OutputDirectory,
    trials: Sequence[Trial],
    finalists: Sequence[Finalist],
    result: SweepResult,
) -> None:
    from dgwseg.reporting.sweep import write_sweep_report

    selection = result.selection
    metrics = {
        "simulated": result.simulated,
        "winner": result.winner.trial.number,
        **selection.gain_metrics,
        **selection.scores,
    }
    with output.publish(RESULT_FILES) as staging_directory:
        copy_files(selection.candidate.model_directory, staging_directory / "model")
        write_finalists_table(staging_directory, finalists, plan.space)
        write_text(staging_directory / "retrain.txt", selection.command + "\n")
        write_text(staging_directory / "config.yaml", selection.candidate.config.to_yaml())
        write_sweep_report(
            staging_directory,
            sweep_name=output.path.name,
            space=plan.space,
            search_config=plan.base_config.search,
            trials=trials,
            elapsed_seconds=compute_elapsed_seconds([trial for trial in trials if trial.curve]),
            finalists=finalists,
            end_reason=result.end_reason,
            selection=selection,
            default_params=plan.initial_params if not plan.base_config.search.start else None,
            simulated=result.simulated,
        )
        write_json(staging_directory / "metrics.json", metrics)


def _log_results(tracker: Tracker, plan: SweepPlan, trials: Sequence[Trial], result: SweepResult) -> None:
    """Log the winner as tags, since extending the sweep can change it, and MLflow cannot change a param."""
    from dgwseg.reporting.advice import describe_scores

    selection = result.selection
    winner = result.winner.trial
    tracker.set_description(describe_sweep(plan, trials, result, describe_scores(selection.scores)))
    tracker.set_tags({"winner": winner.number, "model_source": selection.candidate.name})
    tracker.set_tags({f"winner.{key}": str(value) for key, value in winner.params.items()})
    tracker.log_metrics({"score": result.winner.compute_mean("score"), **selection.gain_metrics})
    tracker.log_scores(selection.scores)
    for trial in trials:
        if trial.state == "stopped" and trial.val_iou is not None and trial.val_f1 is not None:
            tracker.log_child_scores(trial.mlflow_run, {"val_iou": trial.val_iou, "val_f1": trial.val_f1})
    tracker.log_files(*(plan.output_directory / name for name in TRACKED_FILES))
    tracker.log_model(plan.output_directory / "model")
