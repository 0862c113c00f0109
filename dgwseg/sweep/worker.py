"""A sweep's worker: it claims, trains and records trials until none is left."""

import logging
import shutil
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from typing import cast

from dgwseg.data.splitting import Split
from dgwseg.exceptions import InputError
from dgwseg.sweep.averaged_validation import AveragedValidator
from dgwseg.sweep.finalists import select_next_rerun
from dgwseg.sweep.plan import SweepPlan
from dgwseg.sweep.rerun_splits import list_rerun_folds
from dgwseg.sweep.sampler_cache import CropSamplerCache
from dgwseg.sweep.schedulers import rank_paused_trials
from dgwseg.sweep.search import check_crash_count
from dgwseg.sweep.space import Params
from dgwseg.sweep.storage import JobSelector, TrialStore
from dgwseg.sweep.tables import write_trials_table
from dgwseg.sweep.trial import DIVERGENCE_NOTE_PREFIX, Trial, select_inactive_trials
from dgwseg.tracking import Tracker
from dgwseg.training.callbacks.base import Callback, EpochMetrics
from dgwseg.training.callbacks.checkpoint import CheckpointCallback, read_checkpoint
from dgwseg.training.callbacks.progress import ProgressCallback
from dgwseg.training.run import TrainingRun
from dgwseg.training.trainer import Trainer
from dgwseg.training.validation import Validator

log = logging.getLogger(__name__)

CLAIM_RETRY_SECONDS = 1
MAX_CHECKPOINT_COUNT = 8
"""The number of paused trials that keep their checkpoints. Others are retrained up to their rung if promoted."""


class TrialRecorder(Callback):
    """Stores a trial's progress after each epoch."""

    def __init__(self, store: TrialStore, trial: Trial, trainer: Trainer, metric_name: str) -> None:
        self.store = store
        self.trial = trial
        self.trainer = trainer
        self.metric_name = metric_name

    def on_epoch_end(self, metrics: EpochMetrics) -> None:
        trial = self.trial
        history = self.trainer.history
        # A trial that is retrained without its checkpoint keeps its later scores, and so its rank at its rung.
        trial.curve = [epoch[self.metric_name] for epoch in history] + trial.curve[len(history) :]
        trial.iou_curve = [epoch["val_iou"] for epoch in history] + trial.iou_curve[len(history) :]
        trial.val_iou, trial.val_f1 = max((epoch["val_iou"], epoch["val_f1"]) for epoch in history)
        self.store.save_trial(trial)


class SchedulerCallback(Callback):
    """Pauses a trial with a checkpoint, or stops it, when the scheduler says so."""

    def __init__(self, plan: SweepPlan, store: TrialStore, trial: Trial, trainer: Trainer) -> None:
        self.scheduler = plan.strategy.scheduler
        self.store = store
        self.trial = trial
        self.trainer = trainer
        self.checkpoint_callback = CheckpointCallback(plan.get_checkpoint_path(trial.number), trainer.state_dict)

    def should_stop(self) -> bool:
        completed_epochs = len(self.trainer.history)
        if completed_epochs == self.trial.pause_at:
            self.checkpoint_callback.on_epoch_end(self.trainer.history[-1])
            return True
        if completed_epochs not in self.scheduler.get_rung_epochs(self.trial.number):
            return False
        trial_so_far = replace(self.trial, curve=self.trial.curve[:completed_epochs])
        return self.scheduler.should_stop(trial_so_far, self.store.get_trials())


class Worker:
    def __init__(
        self, plan: SweepPlan, split: Split, report_current_trial: Callable[[int | None, bool], None] | None = None
    ) -> None:
        """`report_current_trial` receives a trial's number at its start and None at its end, and if it is a rerun."""
        self.plan = plan
        self.split = split
        self.report_current_trial = report_current_trial or (lambda _trial_number, _is_rerun: None)
        self.trial_store = plan.open_store()
        self.rerun_store = plan.open_store(for_reruns=True)
        self.sampler_cache = CropSamplerCache()

    def run(self) -> None:
        """Run trials until the search has ended, and then the finalists' reruns."""
        self._run_study(self.trial_store, self.plan.strategy.select_next_job)
        self._update_outputs()
        top_trials = self.plan.select_top_trials(self.trial_store.get_trials())
        self._run_study(self.rerun_store, partial(select_next_rerun, top_trials, self.plan.base_config.search.reruns))

    @cached_property
    def _rerun_splits(self) -> list[Split]:
        return list_rerun_folds(self.split, self.plan.base_config) or [self.split]

    def _run_study(self, store: TrialStore, select_job: JobSelector) -> None:
        """Return when all trials in `store` have ended. Until then, another worker may die and abandon its trial."""
        dimensions = self.plan.space.dimensions if store is self.trial_store else {}
        while True:
            with store.claim_trial(select_job, dimensions) as trial:
                if trial is not None:
                    self._run_trial(store, trial)
                    continue
            if store.try_finish_study(select_job):
                return
            time.sleep(CLAIM_RETRY_SECONDS)

    def _run_trial(self, store: TrialStore, trial: Trial) -> None:
        """Train `trial` until it pauses or ends, and record it in `store` and in MLflow."""
        is_rerun = store is self.rerun_store
        if is_rerun:
            params = self.trial_store.get_trials()[trial.params["trial"]].params
            run_name = self.plan.format_run_name(trial.params["trial"], trial.params["rerun"])
        else:
            params = trial.params
            run_name = self.plan.format_run_name(trial.number)
        self.report_current_trial(trial.number, is_rerun)
        start_time = time.time()
        tracking_config = self.plan.base_config.tracking
        tracker = Tracker(tracking_config, run_name, trial.mlflow_run, partial(setattr, trial, "mlflow_run"))
        store.save_trial(trial)
        parent_run_id = self.trial_store.get_study_attribute("mlflow_run")
        tracker.set_tags(
            {"mlflow.parentRunId": parent_run_id, "sweep": self.plan.name, "simulated": self.split.simulated}
        )
        try:
            self._train_trial(store, trial, params, tracker)
        except (RuntimeError, ValueError, MemoryError, InputError) as error:
            trial.state = "failed"
            trial.note = (str(error) or type(error).__name__).splitlines()[0]
        except BaseException:
            tracker.close("KILLED")
            raise
        trial.spans = [*trial.spans, [round(start_time, 2), round(time.time() - start_time, 2)]]
        if trial.score is not None:
            tracker.log_metrics({"score": trial.score})
        if trial.state != "paused" and trial.val_iou is not None and trial.val_f1 is not None:
            tracker.log_scores({"val_iou": trial.val_iou, "val_f1": trial.val_f1})
        tracker.set_tags({"state": "stopped" if trial.state == "paused" else trial.state})
        # Close the MLflow run first: if the process were killed in between, nothing would close it later.
        tracker.close("FAILED" if trial.state == "failed" else "FINISHED")
        store.save_trial(trial)
        self.report_current_trial(None, is_rerun)
        _log_outcome(run_name.removeprefix(f"{self.plan.name}: "), trial, params)
        if not is_rerun:
            self._update_outputs()

    def _train_trial(self, store: TrialStore, trial: Trial, params: Params, tracker: Tracker) -> None:
        is_rerun = store is self.rerun_store
        config = self.plan.build_trial_config(params, seed_offset=trial.params["rerun"] if is_rerun else 0)
        split = self._rerun_splits[(trial.params["rerun"] - 1) % len(self._rerun_splits)] if is_rerun else self.split
        tracker.log_params(config.get_effective_settings())
        if not trial.curve:
            tracker.log_dataset(split, config.data.images)
        run = TrainingRun(config.to_recipe(), split, self.sampler_cache.get_sampler)
        try:
            self._fit_trial(store, trial, run, tracker)
        finally:
            self.sampler_cache.discard_modified(run.trainer)

    def _fit_trial(self, store: TrialStore, trial: Trial, run: TrainingRun, tracker: Tracker) -> None:
        is_rerun = store is self.rerun_store
        trainer = run.trainer
        tracker.watch_resources(run.system_metrics)
        trial.epochs = trainer.epoch_count
        callbacks: list[Callback] = [TrialRecorder(store, trial, trainer, self.plan.base_config.search.metric)]
        if self.plan.trial_overrides and self.plan.base_config.search.average_weights:
            averaged_validator = AveragedValidator(trainer.validator, trainer.network)
            trainer.validator = cast(Validator, averaged_validator)
            callbacks.append(averaged_validator)
        if not is_rerun:
            self._update_pause_epoch(trial)
            checkpoint_path = self.plan.get_checkpoint_path(trial.number)
            if checkpoint_path.exists():  # without it, the same seed reproduces the epochs up to the rung
                run.restore_trainer(read_checkpoint(checkpoint_path))
            callbacks.append(SchedulerCallback(self.plan, store, trial, trainer))
        progress = ProgressCallback(trial.epochs, trainer.steps_per_epoch, len(trainer.history), log_epochs=False)
        with closing(progress):
            status = run.fit([*callbacks, progress, tracker])
        completed_epochs = len(trainer.history)
        if status == "diverged":
            trial.state = "failed"
            trial.note = f"{DIVERGENCE_NOTE_PREFIX} in epoch {completed_epochs + 1}"
            return
        trial.curve = trial.curve[:completed_epochs]
        trial.iou_curve = trial.iou_curve[:completed_epochs]
        trial.state = "paused" if status == "stopped" and len(trial.curve) == trial.pause_at else status
        if not is_rerun and trial in self.plan.select_top_trials([*select_inactive_trials(store.get_trials()), trial]):
            run.save_draft_model(self.plan.get_draft_directory(trial.number))

    def _update_pause_epoch(self, trial: Trial) -> None:
        """Set the epoch after which `trial` pauses next. The initial configuration never pauses."""
        if trial.pause_at is not None and trial.pause_at > len(trial.curve):
            return  # the trial was taken over before it reached its rung
        is_initial = trial.params == self.plan.initial_params
        trial.pause_at = None if is_initial else self.plan.strategy.scheduler.get_pause_epoch(trial)

    def _update_outputs(self) -> None:
        """Rewrite trials.csv, and delete unneeded weights. Raise InputError if too many trials have crashed."""
        with self.trial_store.lock_study():
            trials = self.trial_store.get_trials()
            write_trials_table(self.plan.output_directory, trials, self.plan.space, self.split.simulated)
            top_trials = self.plan.select_top_trials(trials)
            checkpointed_trials = rank_paused_trials(self.plan.strategy.scheduler, trials)[:MAX_CHECKPOINT_COUNT]
            for trial in select_inactive_trials(trials):
                if trial not in top_trials:
                    shutil.rmtree(self.plan.get_draft_directory(trial.number), ignore_errors=True)
                if trial not in checkpointed_trials:
                    self.plan.get_checkpoint_path(trial.number).unlink(missing_ok=True)
        check_crash_count(trials, self.plan.max_crash_count)


def _log_outcome(run_name: str, trial: Trial, params: Params) -> None:
    outcome = trial.note or f"score {trial.score:.3f}, val IoU {trial.val_iou:.3f} after {len(trial.curve)} epochs"
    overrides = " ".join(f"{key}={value}" for key, value in params.items())
    log.info("%s %s: %s (%s)", run_name.capitalize(), trial.state, outcome, overrides)
