"""The services that all tabs share, without any view state."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import shapely

from dgwseg.annotations.class_names import get_class_color, parse_class_name, validate_class_name
from dgwseg.config.jobs import LabelConfig
from dgwseg.exceptions import InputError
from dgwseg.labeling_app.active_learning import suggest_region
from dgwseg.labeling_app.certification import Certification
from dgwseg.labeling_app.class_learning import ClassLearning
from dgwseg.labeling_app.command_log import CommandLog
from dgwseg.labeling_app.commands import CommandInterpreter
from dgwseg.labeling_app.document import read_modification_signature
from dgwseg.labeling_app.image_survey import ImageSurvey
from dgwseg.labeling_app.label_store import LabelStore
from dgwseg.labeling_app.preferences import PreferenceStore
from dgwseg.labeling_app.project import COMMAND, OUTPUTS, LabelingProject
from dgwseg.labeling_app.prompting import PromptService
from dgwseg.labeling_app.proposals import REGION_KINDS, ProposalService
from dgwseg.labeling_app.sam_worker import SamWorker
from dgwseg.labeling_app.training_supervisor import TrainingSupervisor
from dgwseg.storage.output_directory import OutputDirectory
from dgwseg.web.server import USER_ERRORS
from dgwseg.web.tiles import ImageStore

logger = logging.getLogger(__name__)

JOURNAL_FILENAME = ".commands.jsonl"
POLL_INTERVAL_SECONDS = 0.5
"""How often label files, the table and the training process are checked for changes."""


@contextmanager
def open_session(config: LabelConfig) -> Iterator[LabelingSession]:
    """Lock and open the project in `config.out`, and yield its session."""
    with OutputDirectory.open(Path(config.out), COMMAND, {}, OUTPUTS), ExitStack() as cleanup:
        yield LabelingSession(config, cleanup)


class LabelingSession:
    """Starts the project's background work, and registers its end with `cleanup`."""

    def __init__(self, config: LabelConfig, cleanup: ExitStack) -> None:
        project = LabelingProject(config.to_train_config())
        self.project = project
        self.listeners: set[Callable[[], object]] = set()
        """Called from any thread when something that a tab shows may have changed."""
        self.preferences = PreferenceStore(project.directory)
        self.images = ImageStore(project.image_paths, as_stored=True)
        self.labels = LabelStore(project, self.notify_listeners)
        self.training = cleanup.enter_context(
            closing(TrainingSupervisor(project, config.model, is_enabled=config.train))
        )
        self.survey = cleanup.enter_context(closing(ImageSurvey(project, self.images, self.notify_listeners)))
        self.proposals = cleanup.enter_context(
            closing(ProposalService(self.images, self.survey, self.notify_listeners))
        )
        self.classes = cleanup.enter_context(closing(ClassLearning(self.labels, self._apply_classifier)))
        self.sam = SamWorker(project.config.sam_weights)
        self.prompts = PromptService(self.images, self.sam)
        interpreter = CommandInterpreter(self.labels, self.prompts)
        self.commands = CommandLog(project.directory / JOURNAL_FILENAME, interpreter, self.notify_listeners)
        interpreter.log = self.commands
        cleanup.callback(self.sam.close)
        cleanup.callback(self.commands.close)  # first, since the current command may wait for Segment Anything
        self.certification = Certification(
            labels=self.labels,
            survey=self.survey,
            preferences=self.preferences,
            get_model=lambda: self.classes.combine_with(self.training.finished_model),
            on_change=self.notify_listeners,
        )
        cleanup.callback(self.certification.audits.close)
        self.status: dict[str, Any] = {}
        """The part of the page's state that polling finds."""
        self._stop_event = threading.Event()
        watcher = threading.Thread(target=self._watch_project, name="watcher")
        self.commands.resume()
        watcher.start()
        cleanup.callback(watcher.join)
        cleanup.callback(self._stop_event.set)

    def notify_listeners(self) -> None:
        for listener in list(self.listeners):
            listener()

    def describe_images(self) -> list[dict[str, Any]]:
        return [
            {"name": name, "gritCount": summary.grit_count, "isDone": summary.is_done, "error": summary.error}
            for name, summary in self.labels.summaries.items()
        ]

    def describe_classes(self) -> list[dict[str, Any]]:
        """Return the user's list of classes, followed by any others that the label files have."""
        summaries = list(self.labels.summaries.values())
        used_names = sorted({name for summary in summaries for name in summary.class_counts})
        names = list(dict.fromkeys([*self.preferences.values.class_names, *used_names]))
        titles = [parse_class_name(name)[0] for name in names]
        return [
            {
                "name": name,
                "color": f"#{bytes(get_class_color(title, titles)).hex()}",
                "count": sum(summary.class_counts.get(name, 0) for summary in summaries),
            }
            for name, title in zip(names, titles, strict=True)
        ]

    def set_class_names(self, lines: Sequence[str]) -> None:
        names = list(dict.fromkeys(filter(None, map(str.strip, lines))))
        for name in names:
            validate_class_name(name)
        self.preferences.update(class_names=names)
        self.notify_listeners()

    def find_next_region(self) -> dict[str, Any]:
        """Return the image and bounds of the region to label next.

        Images with the fewest labels come first, since a new image improves the model more than further labels in one.
        """
        self.commands.wait_until_idle()
        summaries = self.labels.summaries
        seed = sum(summary.grit_count for summary in summaries.values())
        for name in sorted(summaries, key=lambda name: summaries[name].grit_count):
            if summaries[name].is_done:
                continue
            try:
                shapes = self.labels.read_shapes(name)
                closed_shapes = [shape.geometry for shape in shapes if shape.kind in REGION_KINDS]
                closed_area = shapely.union_all(
                    [self.survey.get_regions(name).get_excluded_area(shapes), *closed_shapes]
                )
                pixels = self.images.get_pyramid(name).levels[0]
            except InputError:  # the page shows the error when that image is chosen
                continue
            if bounds := suggest_region(self.training.latest_model, pixels, closed_area, seed):
                return {"image": name, "bounds": bounds}
        raise InputError("No large region is left to check.")

    def refresh_status(self) -> None:
        grit_count = sum(summary.grit_count for summary in self.labels.summaries.values())
        status = {
            "training": self.training.describe_state(grit_count),
            "classifier": self.classes.describe_state(),
            "certification": self.certification.describe_state(),
            "modelId": self.training.latest_model.card.id,
            "tableSignature": str(read_modification_signature(self.project.table_path)),
        }
        if status != self.status:
            self.status = status
            self.notify_listeners()

    def _apply_classifier(self) -> None:
        self.proposals.set_classifier(self.classes.classifier)

    def _watch_project(self) -> None:
        """Poll the project's files, at most a tenth of the time."""
        delay = 0.0
        while not self._stop_event.wait(delay):
            start_time = time.thread_time()
            try:
                self.labels.refresh_summaries()
                self.training.poll(sum(summary.grit_count for summary in self.labels.summaries.values()))
                self.classes.poll()
                self.refresh_status()
            except USER_ERRORS as error:  # such as a network drive that is briefly unavailable
                logger.debug("Polling the project failed: %s", error)
            delay = min(max(POLL_INTERVAL_SECONDS, 10 * (time.thread_time() - start_time)), 5)
