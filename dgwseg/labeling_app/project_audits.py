"""The audits of a project. Each keeps a copy of its model, which background training would otherwise replace."""

import json
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgwseg.auditing.binding import AuditMismatchError
from dgwseg.auditing.store import REVIEW_DIRECTORY, count_reviewed_frames
from dgwseg.config.measurement import MeasurementConfig
from dgwseg.inference.segmenter import Segmenter, load_model
from dgwseg.labeling_app.class_learning import MeasuringModel
from dgwseg.labeling_app.document import ModificationSignature, read_modification_signature
from dgwseg.labeling_app.project import LabelingProject
from dgwseg.metrology.audit_intervals import MIN_FRAME_COUNT
from dgwseg.storage.files import write_json

if TYPE_CHECKING:
    from dgwseg.auditing.session import AuditSession

RECORD_FILENAME = ".window.json"


@dataclass(frozen=True, kw_only=True)
class StoredAudit:
    """`PROJECT/audits/NUMBER`: an output directory of dgwseg-audit, with the model in `model/`."""

    directory: Path
    model_id: str
    model_name: str
    image_signature: str
    """A checksum of what was audited. Empty once the audit has turned out not to fit the images."""

    @property
    def reviewed_count(self) -> int:
        return count_reviewed_frames(self.directory)

    def load_model(self) -> Segmenter:
        return replace(load_model(self.directory), name=self.model_name)

    def read_signature(self) -> list[ModificationSignature]:
        paths = sorted((self.directory / REVIEW_DIRECTORY).glob("[!.]*"))
        return [read_modification_signature(path) for path in paths]

    def save(self) -> None:
        write_json(
            self.directory / RECORD_FILENAME, {key: value for key, value in vars(self).items() if key != "directory"}
        )


class ProjectAudits:
    """Opens one audit at a time for the audit page. Audits are never deleted, since certificates cite them."""

    def __init__(self, project: LabelingProject) -> None:
        self.session: AuditSession | None = None
        self._project = project
        self._session_context = ExitStack()
        self._audits: dict[int, StoredAudit] = {}
        for path in project.audit_root.glob(f"*/{RECORD_FILENAME}"):
            with suppress(ValueError, TypeError):
                self._audits[int(path.parent.name)] = StoredAudit(
                    directory=path.parent, **json.loads(path.read_bytes())
                )

    def close(self) -> None:
        self.session = None
        self._session_context.close()

    def find_audit(self, image_signature: str, min_reviewed_count: int = 0) -> StoredAudit | None:
        """Return the latest audit of the images as they are now that has so many reviewed frames."""
        audits = (audit for _, audit in sorted(self._audits.items(), reverse=True))
        matches = (audit for audit in audits if audit.image_signature == image_signature)
        return next((audit for audit in matches if audit.reviewed_count >= min_reviewed_count), None)

    def get_usable_audit(self, image_signature: str) -> StoredAudit | None:
        return self.find_audit(image_signature, MIN_FRAME_COUNT)

    def open_session(
        self, config: MeasurementConfig, model: MeasuringModel, image_signature: str, *, is_new: bool
    ) -> None:
        """Open the latest audit if it has reviews or is of `model`. Otherwise, or with `is_new`, start one."""
        audit = self.find_audit(image_signature)
        if audit and (audit.model_id == model.id or (audit.reviewed_count and not is_new)):
            try:
                return self._open_audit(audit, config)
            except AuditMismatchError:
                self.mark_mismatch(audit)
        self._open_audit(self._create_audit(model, image_signature), config)

    def mark_mismatch(self, audit: StoredAudit) -> None:
        audit = replace(audit, image_signature="")
        audit.save()
        self._audits[int(audit.directory.name)] = audit

    def describe_state(self, model: MeasuringModel, image_signature: str) -> dict[str, Any]:
        audit = self.find_audit(image_signature)
        usable_audit = self.get_usable_audit(image_signature)
        reviewed_count = audit.reviewed_count if audit else 0
        has_newer_model = audit is not None and reviewed_count > 0 and audit.model_id != model.id
        if usable_audit:
            text = f"An audit of {usable_audit.reviewed_count} frames corrects the figures."
            if usable_audit.model_id != model.id:
                text += " They come from the model that was audited. The newer model needs a new audit."
        elif reviewed_count:
            text = f"The audit has {reviewed_count} of at least {MIN_FRAME_COUNT} frames."
        elif not audit and any(earlier.reviewed_count for earlier in list(self._audits.values())):
            text = "The images, the specimen or the tool's form have changed since the last audit. Audit them again."
        else:
            text = "In an audit you correct the model in a few random frames. A verdict needs to know its error."
        return {
            "text": text,
            "isUsable": usable_audit is not None,
            "canContinue": reviewed_count > 0,
            "hasNewerModel": has_newer_model,
        }

    def _create_audit(self, model: MeasuringModel, image_signature: str) -> StoredAudit:
        numbers = [int(path.name) for path in self._project.audit_root.glob("*") if path.name.isdecimal()]
        number = max(numbers, default=0) + 1
        directory = self._project.audit_root / str(number)
        model.save(directory)
        audit = StoredAudit(
            directory=directory, model_id=model.id, model_name=model.segmenter.name, image_signature=image_signature
        )
        audit.save()
        self._audits[number] = audit
        return audit

    def _open_audit(self, audit: StoredAudit, config: MeasurementConfig) -> None:
        """Each audit has its own seed, so that none reuses frames that a later model may have been trained on."""
        from dgwseg.pipelines.audit import open_audit

        self.close()
        self.session = self._session_context.enter_context(
            open_audit(
                self._project.measurement_source,
                config,
                audit.load_model(),
                audit.directory,
                region=self._project.label_directory,
                project_images=False,
                seed=int(audit.directory.name) - 1,
            )
        )
