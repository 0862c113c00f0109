"""The window's way to a certificate: the questions that are still open, the audit, and the measurement."""

import hashlib
import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from dgwseg.auditing.binding import AuditMismatchError
from dgwseg.exceptions import InputError
from dgwseg.inference.segmenter import Segmenter
from dgwseg.labeling_app.class_learning import MeasuringModel
from dgwseg.labeling_app.document import read_modification_signature
from dgwseg.labeling_app.image_survey import ImageSurvey
from dgwseg.labeling_app.label_store import LabelStore
from dgwseg.labeling_app.measurement_form import parse_form
from dgwseg.labeling_app.messages import describe_error
from dgwseg.labeling_app.preferences import PreferenceStore
from dgwseg.labeling_app.project_audits import ProjectAudits
from dgwseg.labeling_app.training_status import TRAINING_DIRECTORY
from dgwseg.web.server import USER_ERRORS


class Certification:
    """Runs one long job at a time. `get_model` returns the best finished model."""

    def __init__(
        self,
        *,
        labels: LabelStore,
        survey: ImageSurvey,
        preferences: PreferenceStore,
        get_model: Callable[[], MeasuringModel],
        on_change: Callable[[], None],
    ) -> None:
        self._labels = labels
        self._project = labels.project
        self._survey = survey
        self._preferences = preferences
        self._get_model = get_model
        self._on_change = on_change
        self._job_lock = threading.Lock()
        self._activity: str | None = None
        self.audits = ProjectAudits(self._project)

    def find_questions(self) -> list[dict[str, str]]:
        """Return what the user must decide before measuring, each with its image."""
        questions = []
        has_pixel_size = {}
        for name in self._project.image_paths:
            try:
                shapes = self._labels.read_shapes(name)
                if self._survey.get_regions(name).is_unclear(shapes):
                    questions.append({"image": name, "text": "It is unclear which part shows the specimen."})
                pixel_size = self._survey.get_pixel_size(name, wait=True)
                assert pixel_size is not None
                if pixel_size.question:
                    questions.append({"image": name, "text": "Its pixel size is in doubt."})
                else:
                    has_pixel_size[name] = pixel_size.value_um is not None
            except USER_ERRORS as error:
                questions.append({"image": name, "text": describe_error(error)})
        form = self._preferences.values.form
        if any(has_pixel_size.values()) or form.get("grade", "").strip():
            unknown_names = [name for name, is_known in has_pixel_size.items() if not is_known]
            questions += [{"image": name, "text": "It has no pixel size."} for name in unknown_names]
        return questions

    def start_audit(self, *, is_new: bool) -> list[dict[str, str]]:
        """Open the latest audit or a new one, unless there are questions, which are returned."""
        with self._run_job("Finding the grits in all images…"):
            config = parse_form(self._preferences.values.form)
            if not (questions := self.find_questions()):
                self.audits.open_session(config, self._get_model(), self._compute_image_signature(), is_new=is_new)
            return questions

    def measure_wheels(self) -> list[dict[str, str]]:
        """Write the report and the certificate, unless there are questions, which are returned."""
        from dgwseg.pipelines.measure import measure_wheels

        with self._run_job("Measuring…"):
            config = parse_form(self._preferences.values.form)
            if questions := self.find_questions():
                return questions
            signature = self._compute_report_signature()
            audit = self.audits.get_usable_audit(self._compute_image_signature())
            try:
                measure_wheels(
                    self._project.measurement_source,
                    config,
                    region=self._project.label_directory,
                    segmenter=audit.load_model() if audit else self._load_unaudited_model(),
                    audit=audit.directory if audit else None,
                    project_images=False,
                    output_directory=self._project.report_directory,
                    replace_other_job=True,
                )
            except AuditMismatchError:
                assert audit is not None
                self.audits.mark_mismatch(audit)
                raise InputError("The images or their wheels have changed since the audit. Audit them again.") from None
            self._preferences.update(report_signature=signature)
            return []

    def import_audit_labels(self) -> None:
        """Add the reviewed frames of the latest audit to the labels. The audit stays valid for its own model."""
        with self._run_job("Adding the frames to the labels…"):
            if audit := self.audits.find_audit(self._compute_image_signature(), min_reviewed_count=1):
                self.audits.close()  # writes the label files
                self._project.import_label_directory(audit.directory / "labels")

    def describe_state(self) -> dict[str, Any]:
        report = None
        if (self._project.report_directory / "report.html").exists():
            is_current = self._preferences.values.report_signature == self._compute_report_signature()
            report = "current" if is_current else "outdated"
        return {
            "activity": self._activity,
            "report": report,
            "audit": self.audits.describe_state(self._get_model(), self._compute_image_signature()),
        }

    @contextmanager
    def _run_job(self, activity: str) -> Iterator[None]:
        if not self._job_lock.acquire(blocking=False):
            raise InputError("Another tab is measuring. Wait for it to finish.")
        try:
            self._activity = activity
            self._on_change()
            yield
        finally:
            self._activity = None
            self._job_lock.release()
            self._on_change()

    def _load_unaudited_model(self) -> Segmenter:
        model = self._get_model()
        if not model.class_signature:
            return model.segmenter
        return model.save(self._project.directory / TRAINING_DIRECTORY / "measuring")

    def _compute_image_signature(self) -> str:
        """Return a checksum of what is measured: the images, the user's outlines of the specimen, and its form."""
        summaries = self._labels.summaries
        is_cylinder = self._preferences.values.form.get("geometry") == "cylinder"
        return _compute_checksum(
            [is_cylinder, [(name, summary.background_signature) for name, summary in summaries.items()]]
        )

    def _compute_report_signature(self) -> str:
        image_signature = self._compute_image_signature()
        audit = self.audits.get_usable_audit(image_signature)
        return _compute_checksum(
            [
                image_signature,
                {key: text.strip() for key, text in self._preferences.values.form.items() if text.strip()},
                [
                    read_modification_signature(path)
                    for path in (self._project.table_path, *self._project.image_paths.values())
                ],
                audit.read_signature() if audit else self._get_model().id,
            ]
        )


def _compute_checksum(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]
