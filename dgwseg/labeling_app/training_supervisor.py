"""The window's side of background training: it keeps the process alive, and loads the models that it finishes."""

import subprocess
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dgwseg.config.network import PRETRAINED
from dgwseg.exceptions import InputError
from dgwseg.inference.segmenter import Segmenter, load_model
from dgwseg.labeling_app.background_training import run_training_loop
from dgwseg.labeling_app.document import ModificationSignature, read_modification_signature
from dgwseg.labeling_app.project import LabelingProject
from dgwseg.labeling_app.training_status import MIN_TRAINING_GRITS, read_status, write_status
from dgwseg.metrology.model_validation import explain_unknown_error
from dgwseg.models.card import CARD_FILENAME
from dgwseg.sweep.child_process import start_child_process

MAX_START_COUNT = 3
"""The process is started this often in a row before the window reports that it keeps ending."""
MIN_GRITS_TO_START = MIN_TRAINING_GRITS // 2
"""The process imports its libraries while the user labels the other grits."""


class TrainingSupervisor:
    """Call `poll` regularly, from one thread."""

    def __init__(self, project: LabelingProject, initial_model: str | None, *, is_enabled: bool) -> None:
        self._is_enabled = is_enabled
        self._project = project
        self._process_context = ExitStack()
        self._process: subprocess.Popen | None = None
        self._start_count = 0
        self._loaded_models: dict[Path, tuple[ModificationSignature, Segmenter]] = {}
        self._initial_model = load_model(initial_model or PRETRAINED)
        self.finished_model = self._initial_model
        """The best finished model, which measures."""
        self.latest_model = self._initial_model
        """The model that makes proposals."""
        self._clear_progress()
        self._load_models()

    def close(self) -> None:
        self._process_context.close()

    def restart(self) -> None:
        """Have the next `poll` start a new process."""
        self._start_count = 0
        if self._process:
            self._process.kill()

    def poll(self, grit_count: int) -> None:
        """Start the process if it is needed and not running, and load any new model."""
        if self._process and self._process.poll() is not None:
            self._process_context.close()
            self._process = None
            self._clear_progress()
        is_needed = self._is_enabled and grit_count >= MIN_GRITS_TO_START
        if is_needed and not self._process and self._start_count < MAX_START_COUNT:
            self._start_count += 1
            self._process = self._process_context.enter_context(
                start_child_process(run_training_loop, self._project.config, self._project.source)
            )
        with suppress(InputError, OSError):  # a file is being replaced, and the next poll retries
            self.status = read_status(self._project.directory)
            self._load_models()

    def describe_state(self, grit_count: int) -> dict[str, Any]:
        """Return the state of training, and the sentences that the page shows for it."""
        status = self.status
        error = status.error
        if not self._process and self._start_count >= MAX_START_COUNT:
            error = "Its process was ended repeatedly, perhaps for lack of memory."
        if error:
            return {"state": "error", "text": f"Training has stopped. {error}"}
        if self.latest_model is not self._initial_model:
            sentences = [f"The model has learnt from {status.grit_count or 'your'} grits."]
            sentences += self._describe_validation()
        elif not self._is_enabled:
            sentences = ["Training is switched off."]
        elif grit_count < MIN_TRAINING_GRITS:
            sentences = [f"Correct or accept {MIN_TRAINING_GRITS} grits, and the model starts to learn from them."]
        else:
            sentences = ["Better proposals will appear soon."]
        state = "idle" if status.progress is None else "training"
        return {"state": state, "progress": status.progress, "text": " ".join(sentences)}

    def _describe_validation(self) -> list[str]:
        model = self.latest_model
        if explain_unknown_error(model.model_record, simulated_images=self._project.is_simulated):
            return []
        scores = model.card.scores
        return [
            f"Its count is off by {scores['val_count_error']:.0%} on {scores['val_labelled_grits']:.0f} checked grits "
            "that it has not learnt from."
        ]

    def _clear_progress(self) -> None:
        self.status = read_status(self._project.directory)
        if self.status.progress is not None or self.status.error:
            self.status = replace(self.status, progress=None, error=None)
            write_status(self._project.directory, self.status)

    def _load_models(self) -> None:
        previous_model = self.latest_model
        self.finished_model = self._load_if_modified(self._project.directory) or self.finished_model
        draft_directory = self.status.draft_directory
        draft_model = self._load_if_modified(self._project.directory / draft_directory) if draft_directory else None
        self.latest_model = draft_model or self.finished_model
        if self.latest_model is not previous_model:
            self._start_count = min(self._start_count, 1)
            self._loaded_models = {
                directory: entry
                for directory, entry in self._loaded_models.items()
                if entry[1] is self.finished_model or entry[1] is draft_model
            }

    def _load_if_modified(self, run_directory: Path) -> Segmenter | None:
        signature = read_modification_signature(run_directory / "model" / CARD_FILENAME)
        if signature is None:
            return None
        if run_directory not in self._loaded_models or self._loaded_models[run_directory][0] != signature:
            self._loaded_models[run_directory] = (signature, load_model(run_directory))
        return self._loaded_models[run_directory][1]
