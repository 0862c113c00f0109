"""The config of dgwseg-audit."""

from dataclasses import dataclass, field
from typing import Any

from dgwseg.config.jobs.options import SourceOptions
from dgwseg.config.jobs.specimen_options import VerdictOptions
from dgwseg.config.network import PRETRAINED
from dgwseg.exceptions import InputError, validate_setting

MIN_FRAME_SIZE = 16


@dataclass(kw_only=True)
class AuditConfig(VerdictOptions, SourceOptions):
    """The settings of dgwseg-audit."""

    input: str = field()  # without `field`, it would inherit the default
    """The images that will be measured."""
    out: str
    """The audit's directory. The same command again continues the audit."""
    model: str = PRETRAINED
    """The model that is audited."""
    frame_count: int | None = None
    """The number of frames to review. None is 16, or 4 for each wheel of a larger lot."""
    frame_size: int | None = None
    """The frames' mean side length in pixels. None gives about eight of the model's grits in a frame."""
    seed: int | None = None
    """The seed of the frames' positions. None is 0, or that of the audit in `out`."""
    reviewer: str | None = None
    """The name that the certificate gives for the reviewer. None is the login name."""
    serve: bool = True
    """Review the frames in the browser. With false, or with `masks`, the command writes frames.csv and ends."""
    masks: str | None = None
    """Label files that hold the true outlines of all grits that touch a frame."""
    port: int = 0
    """The port of the page on this computer. 0 selects a free one."""
    open: bool = True
    """Open the page in the default browser."""
    sam_weights: str | None = None
    """A directory with the weights of Segment Anything, which outlines a clicked grit. None downloads them once."""

    def __post_init__(self) -> None:
        validate_sampling_settings(self.frame_count, self.frame_size, self.seed)
        validate_setting(0 <= self.port < 2**16, "port", self.port, "an integer from 1 to 65535, or 0 for a free port")
        if not self.masks and (self.grit_classes is not None or self.mask_values != "auto"):
            raise InputError("grit_classes= and mask_values= apply to masks=, which is not set. Remove them.")

    def get_audit_options(self) -> dict[str, Any]:
        """Return the keyword arguments of `open_audit`."""
        keys = ("region", "project_images", "frame_count", "frame_size", "seed", "reviewer")
        return {key: getattr(self, key) for key in keys}


def validate_sampling_settings(frame_count: int | None, frame_size: int | None, seed: int | None) -> None:
    validate_setting(frame_count is None or frame_count > 0, "frame_count", frame_count, "an integer of 1 or more")
    is_valid_size = frame_size is None or frame_size >= MIN_FRAME_SIZE
    validate_setting(is_valid_size, "frame_size", frame_size, f"at least {MIN_FRAME_SIZE} pixels")
    validate_setting(seed is None or seed >= 0, "seed", seed, "an integer of 0 or more")
