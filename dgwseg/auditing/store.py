"""The files of an audit's directory: its plan, and one review for each frame."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from itertools import count, takewhile
from pathlib import Path
from typing import Literal

from dgwseg.auditing.box import Box
from dgwseg.auditing.frames import Frame
from dgwseg.auditing.outline import Outline
from dgwseg.exceptions import InputError, translate_read_errors
from dgwseg.metrology.audit_intervals import AuditProgress
from dgwseg.metrology.wheel_audit import AuditRecord
from dgwseg.storage.files import write_text
from dgwseg.storage.manifest import is_user_modified

PLAN_FILE = "audit.json"
REVIEW_DIRECTORY = "reviews"

type PlantedOutcome = Literal["caught", "missed"] | None


@dataclass(frozen=True, kw_only=True)
class ImageIdentity:
    """What binds an audit to an image. The field names are serialized."""

    checksum: str
    wheel: str
    pixel_count: int
    """The size of the measured area."""


@dataclass(frozen=True, kw_only=True)
class AuditPlan:
    """The frames of an audit in their order, and what they were drawn for. The field names are serialized."""

    model_id: str
    model_name: str
    seed: int
    frame_size: int | None
    planned_count: int
    """The number of frames that was intended before the first review, at which the intervals are most efficient."""
    listed_count: int
    """The number of frames in frames.csv."""
    images: Mapping[str, ImageIdentity]
    frames: Sequence[Frame]
    """All frames of the specimen."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Review:
    """The true objects that touch one frame."""

    outlines: Sequence[Outline]
    ignored: Outline | None = None
    """The part of the frame that a label file ignores."""
    reviewer: str
    time: str = field(default_factory=lambda: datetime.now().astimezone().isoformat(timespec="seconds"))
    is_from_label_file: bool = False
    planted_outcome: PlantedOutcome = None

    def to_json(self) -> str:
        outlines = [outline.to_json() for outline in self.outlines]
        return json.dumps(vars(self) | {"outlines": outlines, "ignored": self.ignored and self.ignored.to_json()})


def write_plan(directory: Path, plan: AuditPlan) -> None:
    images = {name: asdict(identity) for name, identity in plan.images.items()}
    frames = [[frame.image_name, *frame.box] for frame in plan.frames]
    write_text(directory / PLAN_FILE, json.dumps(vars(plan) | {"images": images, "frames": frames}))


def read_plan(directory: Path) -> AuditPlan:
    """Return the plan of the audit in `directory`. Raises `InputError` if it has none, or an edited one."""
    path = directory / PLAN_FILE
    if not path.is_file():
        raise InputError(f"{directory} holds no audit: expected the out= directory of dgwseg-audit.")
    with translate_read_errors(path, "an audit"):
        fields = _read_unmodified_json(path)
        fields["images"] = {name: ImageIdentity(**identity) for name, identity in fields["images"].items()}
        fields["frames"] = [Frame(image_name=name, box=Box(*box)) for name, *box in fields["frames"]]
        return AuditPlan(**fields)


def write_review(directory: Path, frame_index: int, review: Review) -> None:
    write_text(_get_review_path(directory, frame_index), review.to_json())


def count_reviewed_frames(directory: Path) -> int:
    """Return the number of frames that have been reviewed without a gap, or 0 if `directory` holds no audit."""
    return len(list(takewhile(lambda index: _get_review_path(directory, index).is_file(), count())))


def read_reviews(directory: Path) -> list[Review]:
    """Return the reviews of the first frames. Those after a gap are omitted, since they are no random sample."""
    reviews = []
    for frame_index in range(count_reviewed_frames(directory)):
        path = _get_review_path(directory, frame_index)
        with translate_read_errors(path, "a review"):
            fields = _read_unmodified_json(path)
            fields["outlines"] = [Outline.from_json(outline) for outline in fields["outlines"]]
            fields["ignored"] = fields["ignored"] and Outline.from_json(fields["ignored"])
            reviews.append(Review(**fields))
    return reviews


def build_audit_record(plan: AuditPlan, reviews: Sequence[Review]) -> AuditRecord:
    """Return the summary that a certificate cites."""
    identities = sorted(identity.checksum for identity in plan.images.values())
    reviewed_frames = [[frame.box, review.to_json()] for frame, review in zip(plan.frames, reviews, strict=False)]
    digest = hashlib.sha256(json.dumps([plan.model_id, identities, reviewed_frames]).encode())
    outcomes = [review.planted_outcome for review in reviews if review.planted_outcome]
    return AuditRecord(
        id=digest.hexdigest()[:12],
        seed=plan.seed,
        progress=AuditProgress(
            reviewed_count=len(reviews), planned_count=plan.planned_count, population_count=len(plan.frames)
        ),
        reviewers=tuple(dict.fromkeys(review.reviewer for review in reviews)),
        date=max((review.time[:10] for review in reviews), default=""),
        label_file_frame_count=sum(review.is_from_label_file for review in reviews),
        planted_count=len(outcomes),
        caught_count=outcomes.count("caught"),
    )


def _get_review_path(directory: Path, frame_index: int) -> Path:
    return directory / REVIEW_DIRECTORY / f"{frame_index + 1:04d}.json"


def _read_unmodified_json(path: Path) -> dict:
    if is_user_modified(path):
        raise InputError(
            f"{path} is not as dgwseg-audit wrote it. Restore the whole audit directory, with its hidden files, "
            "or audit again into another out=."
        )
    return json.loads(path.read_bytes())
