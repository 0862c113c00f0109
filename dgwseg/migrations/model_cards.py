"""Hooks for model cards that lack fields which later releases added.

Cards of format 1 have empty `familiar` and `errors` fields. Cards up to release 0.2.0 have no `val_image_count`.
"""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgwseg.exceptions import InputError
from dgwseg.migrations import format_1, format_2

if TYPE_CHECKING:
    from dgwseg.models.card import ModelCard

MODEL_FORMAT_VERSION = 3
"""The format of the model cards that this release writes."""


def upgrade_card_fields(stored: Mapping[str, Any], model_directory: Path) -> dict[str, Any]:
    """Return the fields of `ModelCard` from a parsed model.json. A malformed card raises KeyError or TypeError."""
    fields = {**stored}
    version = fields.pop("format_version")
    if version > MODEL_FORMAT_VERSION:
        raise InputError(
            f"{model_directory} has model format {version}, from a newer dgwseg. Upgrade dgwseg to open it."
        )
    fields["network"] = format_1.NETWORK_DEFAULTS | format_2.NETWORK_DEFAULTS | fields["network"]
    return fields


def get_validation_image_count(scores: Mapping[str, float]) -> float:
    """Return the number of validation images, or infinity if the card lacks it, so that only its grit count decides."""
    return scores.get("val_image_count", math.inf)


def get_fallback_scales(card: ModelCard, pixel_size_scale: float) -> tuple[float, ...]:
    """Return the scales to compare for a card without image statistics, or none if there is only one candidate.

    A card of format 1 does not record the size of its grits. The candidates are therefore its training scale and
    `pixel_size_scale`, which follows from the image's pixel size.
    """
    return () if pixel_size_scale == card.scale else (card.scale, pixel_size_scale)
