"""Whether a model's validation establishes its error. Every verdict, grade and interval depends on this decision."""

from dgwseg.annotations.provenance import ModelRecord
from dgwseg.migrations.model_cards import get_validation_image_count

MIN_VALIDATION_GRITS = 30
"""Validation on fewer grits cannot exclude an error rate of 10%, even if it finds no error (the rule of three)."""
MIN_VALIDATION_IMAGES = 2
"""Minimum number of images for an estimate of the error's variance between images."""
UNKNOWN_ERROR_ADVICE = (
    "Audit the images with dgwseg-audit, which needs no training. Or label every grit in more images or checked "
    "regions like these, and train or fine-tune the model on them."
)


def explain_unknown_error(model: ModelRecord, *, simulated_images: bool) -> str | None:
    """Return a sentence that says why the error of `model` is unknown, or None if it is known.

    `simulated_images` says whether the images that the model is applied to are simulated.
    """
    cause = _find_cause(model, simulated_images)
    return cause and f"The model's error is unknown: {cause}."


def _find_cause(model: ModelRecord, simulated_images: bool) -> str | None:
    if (model.simulated or model.errors.get("simulated")) and not simulated_images:
        return "it was validated only on simulated wheels"
    if "val_labelled_grits" not in model.scores:
        return "there is no record of what it was validated on"
    if "val_count_bias" not in model.scores:
        return "it was not validated on any image or region in which every grit is labelled"
    grit_count = model.scores["val_labelled_grits"]
    if grit_count < MIN_VALIDATION_GRITS:
        return f"its validation has {grit_count:.0f} of the {MIN_VALIDATION_GRITS} labelled grits that are needed"
    if not model.errors:
        return "it found almost none of the grits in its validation"
    image_count = get_validation_image_count(model.scores)
    if image_count < MIN_VALIDATION_IMAGES:
        return f"its validation has {image_count:.0f} of the {MIN_VALIDATION_IMAGES} labelled images that are needed"
    return None
