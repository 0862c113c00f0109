"""The checks that bind an audit to one model and one set of images."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from dgwseg.auditing.predicted_image import PredictedImage
from dgwseg.auditing.store import AuditPlan, ImageIdentity
from dgwseg.exceptions import InputError
from dgwseg.text import format_list

AREA_TOLERANCE = 0.01
"""The relative change of an image's measured area that is accepted, since its detection can vary by processor."""


class AuditMismatchError(InputError):
    """An audit was made for another model, or for other images."""


def identify_image(image: PredictedImage) -> ImageIdentity:
    return ImageIdentity(checksum=image.checksum, wheel=image.measurement.source.wheel, pixel_count=image.pixel_count)


def require_same_model(plan: AuditPlan, directory: Path, model_id: str, model_name: str) -> None:
    """Raise `AuditMismatchError` unless `plan` was drawn for the model `model_id`."""
    if model_id != plan.model_id:
        raise AuditMismatchError(
            f"The audit {directory} is of the model {plan.model_name} (id {plan.model_id}), not of {model_name} "
            f"(id {model_id or 'unknown'}). Give that model=, or audit this one into another out=. A model that was "
            "trained on an audit's frames needs a new audit."
        )


def has_same_specimen(plan: AuditPlan, image: PredictedImage) -> bool:
    """Return whether the frames of `plan` still tile the measured area of `image`."""
    covered_count = sum(
        image.count_specimen_pixels(frame.box) for frame in plan.frames if frame.image_name == image.name
    )
    return all(
        math.isclose(pixel_count, image.pixel_count, rel_tol=AREA_TOLERANCE)
        for pixel_count in (covered_count, plan.images[image.name].pixel_count)
    )


def require_same_images(
    plan: AuditPlan, directory: Path, identities: Mapping[str, ImageIdentity], changed_specimens: Sequence[str]
) -> None:
    """Raise `AuditMismatchError` unless `identities` are those of `plan`, and `changed_specimens` is empty."""
    if differences := list(_describe_differences(plan.images, identities, changed_specimens)):
        raise AuditMismatchError.from_messages(
            f"The audit {directory} is of other images. Give its input=, or audit these into another out=:", differences
        )


def _describe_differences(
    audited: Mapping[str, ImageIdentity], current: Mapping[str, ImageIdentity], changed_specimens: Sequence[str]
) -> Iterator[str]:
    common_names = [name for name in current if name in audited]
    changed_names = [name for name in common_names if current[name].checksum != audited[name].checksum]
    for description, names in (
        ("Not in the audit", [name for name in current if name not in audited]),
        ("Audited, but not in the input", [name for name in audited if name not in current]),
        ("The pixels differ", changed_names),
        (
            "The measured area differs, so check region=, specimen= and geometry=",
            [name for name in changed_specimens if name not in changed_names],
        ),
    ):
        if names:
            yield f"{description}: {format_list(names)}."
    # A wheel may have been renamed, but the frames were drawn for each group of images.
    wheel_pairs = {(audited[name].wheel, current[name].wheel) for name in common_names}
    if any(count > 1 for wheels in zip(*wheel_pairs, strict=True) for count in Counter(wheels).values()):
        yield "The images are grouped into other wheels, so check table= and wheel_level=."
