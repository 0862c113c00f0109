"""The `network.*` keys, and the choices of device and precision."""

from dataclasses import dataclass
from typing import Literal

from dgwseg.exceptions import validate_setting

Architecture = Literal[
    "unet", "unetplusplus", "manet", "linknet", "fpn", "pspnet", "deeplabv3", "deeplabv3plus",
    "pan", "upernet", "segformer"
]  # fmt: skip
Activation = Literal["sigmoid", "relu", "selu", "elu", "softplus", "softmax", "softsign", "tanh", "exponential"]
Device = Literal["auto", "cpu", "cuda", "mps"]
Precision = Literal["auto", "float32", "bfloat16", "float16"]

ENCODER_STRIDE = 32
"""The height and width of every encoder's input must be multiples of this."""
REFERENCE_DIAMETER = 32
"""The network's `log_diameter` output is 0 for a grit of this diameter, in pixels."""
PRETRAINED = "pretrained"
"""The name of the packaged model, as a value of `model` and `init_from`."""


@dataclass
class NetworkConfig:
    """The network's architecture and initial weights. Model cards store these fields by name."""

    architecture: Architecture = "unet"
    """The decoder, from segmentation-models-pytorch."""
    encoder: str = "resnet34"
    """An encoder of segmentation-models-pytorch, or `tu-` and the name of a timm model."""
    weights: str | None = "imagenet"
    """`imagenet`, the path of a safetensors file, or None for random initialization."""
    depth: int | None = None
    """The number of encoder stages in use. None is 4 for a U-Net, which is then as accurate and faster, else 5."""
    last_stage_blocks: int | None = 3
    """The number of blocks in use in the last stage of a ResNet at depth 4. None uses all."""
    width: int = 8
    """The decoder's channel count at full resolution. It doubles with each level below."""
    half_resolution: bool = True
    """U-Net only: interpolate the last decoder level, which has no skip connection and so gets no new detail."""
    frozen_stages: int = 3
    """The number of a pretrained encoder's first stages that are frozen, which saves their backward pass."""
    activation: Activation = "sigmoid"
    """The activation of the output, which the paper searched over."""
    separate: bool = True
    """Predict each grit's core as a second output channel, so that touching grits can be separated."""
    predict_diameter: bool = True
    """Predict each grit's diameter, from which prediction derives an image's scale."""

    def __post_init__(self) -> None:
        if self.depth is None:
            self.depth = 4 if self.architecture == "unet" else 5
        validate_setting(self.depth in (3, 4, 5), "network.depth", self.depth, "3, 4 or 5")
        validate_setting(
            self.last_stage_blocks is None or self.last_stage_blocks >= 1,
            "network.last_stage_blocks",
            self.last_stage_blocks,
            "an integer of 1 or more, or null",
        )
        validate_setting(1 <= self.width <= 128, "network.width", self.width, "an integer from 1 to 128")
        validate_setting(
            0 <= self.frozen_stages <= 5, "network.frozen_stages", self.frozen_stages, "an integer from 0 to 5"
        )
