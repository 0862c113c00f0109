"""The `pretraining.*` keys of `dgwseg-train experiment=pretrain`."""

from dataclasses import dataclass, field

from dgwseg.exceptions import validate_setting


@dataclass(kw_only=True)
class PretrainingConfig:
    steps: int = 3000
    """The number of optimizer steps of `experiment=pretrain`."""
    tile_count: int = 4000
    """Number of labelled tiles that are generated first and kept on the device. Each takes 0.4 MB."""
    source_weights: dict[str, float] = field(default_factory=dict)
    """Relative frequency of each source: `simulated_tools`, `simulated_grains`, `simulated_wheels`, and each set of
    real images in `data.images`."""
    credits: dict[str, str] = field(default_factory=dict)
    """The authors and the licence of each set of real images, for the model card."""

    def __post_init__(self) -> None:
        validate_setting(self.steps >= 1, "pretraining.steps", self.steps, "1 or more")
        validate_setting(self.tile_count >= 1, "pretraining.tile_count", self.tile_count, "1 or more")
        weights = list(self.source_weights.values())
        is_valid = any(weights) and min(weights) >= 0
        validate_setting(is_valid, "pretraining.source_weights", self.source_weights, "weights of 0 or more, not all 0")
