"""The recipe of a training run, and its config groups."""

import math
from copy import deepcopy
from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from typing import Any, Self

from dgwseg.config.components import COMPONENT_CLASSES, Component, LossConfig, OptimizerConfig, ScheduleConfig
from dgwseg.config.groups import Group, build_group_config, convert_field_values, group_field
from dgwseg.config.network import ENCODER_STRIDE, PRETRAINED, Device, NetworkConfig, Precision
from dgwseg.exceptions import validate_setting

AUTO = "auto"
DEFAULT_BATCH_SIZE = 4
STANDARD_EPOCHS = 28
FINE_TUNING_EPOCHS = 6
"""The default epoch count from the pretrained model. From other weights it is `STANDARD_EPOCHS`."""
SPARSE_LR_FRACTION = 0.125
"""The fraction of the default learning rate for fine-tuning on sparse labels, which would otherwise erase what the
initial model knew."""
MIN_SPARSE_EPOCHS = 6
MIN_SPARSE_FINE_TUNING_EPOCHS = 4
DEMO_EPOCHS = 3
"""The default epoch count without `data.images`, when training uses `DEMO_IMAGE_COUNT` simulated images."""
DEMO_IMAGE_COUNT = 36


@dataclass
class AugmentConfig:
    """The `augment.*` keys."""

    crop: int = 128
    """The width and height of a training crop in pixels."""
    crops_per_epoch: int | None = 384
    """The number of crops in an epoch. None makes an epoch one pass over the images."""
    flips: bool = True
    """Apply random flips and rotations by multiples of 90°."""
    zoom: float = 1.0
    """The strength of scale augmentation. At 1, images are resized by a factor of 0.5 to 1.4."""
    lighting: float = 1.0
    """The strength of changes in exposure, gamma, contrast, brightness, colour and noise."""

    def __post_init__(self) -> None:
        min_crop = 2 * ENCODER_STRIDE
        validate_setting(
            min_crop <= self.crop <= 2048 and self.crop % ENCODER_STRIDE == 0,
            "augment.crop",
            self.crop,
            f"a multiple of {ENCODER_STRIDE} from {min_crop} to 2048",
        )
        validate_setting(
            self.crops_per_epoch is None or 1 <= self.crops_per_epoch <= 10**6,
            "augment.crops_per_epoch",
            self.crops_per_epoch,
            "an integer from 1 to 1000000, or null",
        )
        validate_setting(0 <= self.zoom <= 2, "augment.zoom", self.zoom, "a number from 0 to 2")
        validate_setting(0 <= self.lighting <= 3, "augment.lighting", self.lighting, "a number from 0 to 3")


@dataclass
class Recipe:
    """The settings that determine how a network is trained. None leaves a value to `resolve` or to the data.

    Each of `optimizer`, `lr_schedule`, `network`, `loss` and `augment` also takes the name of one of its group's
    options, as in `optimizer="rmsprop"`, or a dict of its keys, as in `network={"encoder": "resnet18"}`.
    """

    lr: float | None = None
    """The peak learning rate. None is the optimizer's own, `optimizer.lr`."""
    batch_size: int | None = None
    """The number of crops in one optimizer step. None is 4."""
    epochs: int | None = None
    """The number of epochs. None is 6 from the pretrained model and else 28, fewer on few labels, and 3 on the
    built-in simulated wheels."""
    seed: int = 0
    """The seed of initialization, cropping and augmentation. The split has its own, `data.split_seed`."""
    encoder_lr_share: float = 0.025
    """The learning rate of a pretrained encoder, as a fraction of `lr`."""
    keep_encoder_statistics: bool = True
    """Freeze a pretrained encoder's batch normalization statistics, since those of a few crops are too noisy."""
    max_gradient_norm: float | None = 2.0
    """The norm to which the gradient is clipped. None does not clip it."""
    small_grit_weight: float = 1.0
    """The largest weight in the loss of a small grit's pixels, whose weight is inverse to its diameter. 1 is off."""
    scale: float | None = None
    """The factor by which images are resized for the network. None derives it from the labelled grits' size."""
    scale_each_image: bool = True
    """Without `scale`, derive one for each image. False derives one for all images."""
    magnify: float = 1.0
    """With `scale_each_image`, the factor on the grit diameter that images are resized to."""
    level_exposure: bool = True
    """Normalize each image's brightness, in training and in prediction."""
    tune_thresholds: bool = True
    """After training, search for the inference settings that score best on the validation images."""
    export: bool = True
    """Store an ONNX copy with the model, for fast prediction on a CPU."""
    classify: bool = False
    """Also learn the classes and wear flats of the labels."""
    init_from: str | None = AUTO
    """The model to fine-tune: `pretrained`, or a run. None starts from `network.weights`. `auto` is `pretrained` for
    the default network, and None for any other."""
    device: Device = "auto"
    """The device to train on. `auto` takes CUDA, then MPS, then the CPU."""
    precision: Precision = "auto"
    """`auto` is bfloat16 where the hardware has it natively, float16 on older CUDA GPUs, and else float32."""
    optimizer: Component[OptimizerConfig] = group_field(dict)  # noqa: RUF009
    lr_schedule: Component[ScheduleConfig] = group_field(dict)  # noqa: RUF009
    network: Group[NetworkConfig] = group_field(NetworkConfig)  # noqa: RUF009
    loss: Component[LossConfig] = group_field(dict)  # noqa: RUF009
    augment: Group[AugmentConfig] = group_field(AugmentConfig)  # noqa: RUF009

    def __post_init__(self) -> None:
        for recipe_field in fields(Recipe):
            key = recipe_field.name
            if key in COMPONENT_CLASSES:
                setattr(self, key, COMPONENT_CLASSES[key].from_value(getattr(self, key)))
            elif isinstance(recipe_field.type, type) and is_dataclass(recipe_field.type):
                setattr(self, key, build_group_config(key, recipe_field.type, getattr(self, key)))
            else:
                vars(self).update(convert_field_values(Recipe, {key: getattr(self, key)}))
        for key in ("lr", "max_gradient_norm", "encoder_lr_share"):
            value = getattr(self, key)
            validate_setting(value is None or 0 < value < math.inf, key, value, "a number above 0")
        for key, max_value in {"batch_size": 4096, "epochs": 10**5}.items():
            value = getattr(self, key)
            validate_setting(value is None or 1 <= value <= max_value, key, value, f"an integer from 1 to {max_value}")
        validate_setting(0 <= self.seed < 2**32, "seed", self.seed, "an integer from 0 to 4294967295")
        validate_setting(
            1 <= self.small_grit_weight <= 16, "small_grit_weight", self.small_grit_weight, "a number from 1 to 16"
        )
        validate_setting(0.25 <= self.magnify <= 4, "magnify", self.magnify, "a number from 0.25 to 4")
        validate_setting(
            self.scale is None or 1 / 64 <= self.scale <= 8, "scale", self.scale, "a number from 1/64 to 8, or null"
        )

    @property
    def initial_model(self) -> str | None:
        """The model that training starts from, or None if it starts from `network.weights`."""
        if self.init_from != AUTO:
            return self.init_from
        network = self.network
        default_network = NetworkConfig(frozen_stages=network.frozen_stages)
        return PRETRAINED if network == default_network else None

    def resolve(self, default_epochs: int | None = None) -> Self:
        """Return a deep copy in which `lr`, `batch_size`, `epochs` and `init_from` have their effective values."""
        return replace(
            deepcopy(self),
            init_from=self.initial_model,
            lr=self.lr or self.optimizer.default_lr,
            batch_size=self.batch_size or DEFAULT_BATCH_SIZE,
            epochs=self.epochs or default_epochs or self.get_default_epochs(),
        )

    def get_default_epochs(self) -> int:
        return FINE_TUNING_EPOCHS if self.initial_model == PRETRAINED else STANDARD_EPOCHS

    def compute_sparse_epochs(self, grit_count: int) -> int:
        """Return the default epoch count for sparse labels with `grit_count` grits.

        A network soon overfits a few labels, and then misses the unlabelled grits.
        """
        if self.initial_model == PRETRAINED:
            return min(max(grit_count // 10, MIN_SPARSE_FINE_TUNING_EPOCHS), FINE_TUNING_EPOCHS)
        return min(max(grit_count // 10, MIN_SPARSE_EPOCHS), STANDARD_EPOCHS)

    def to_dict(self) -> dict[str, Any]:
        """Return the settings as nested dicts."""
        return asdict(self) | {group: getattr(self, group).to_dict() for group in COMPONENT_CLASSES}

    def find_unused_settings(self) -> dict[str, str]:
        """Return the dotted keys that have no effect under the other settings, each with the reason."""
        network = self.network
        unused: dict[str, str] = {}
        if self.scale is not None:
            unused |= dict.fromkeys(["magnify", "scale_each_image"], f"scale={self.scale:g} is given")
        if network.weights is None:
            keys = ["encoder_lr_share", "keep_encoder_statistics", "network.frozen_stages"]
            unused |= dict.fromkeys(keys, "the encoder is not pretrained (network.weights=null)")
        architecture_reason = f"network.architecture={network.architecture} does not take it"
        if network.architecture != "unet":
            unused["network.half_resolution"] = architecture_reason
        if network.architecture not in ("unet", "unetplusplus", "manet"):
            unused["network.width"] = architecture_reason
        if network.architecture == "pspnet":
            unused["network.depth"] = architecture_reason
        if network.depth != 4 or not network.encoder.startswith(("resnet", "resnext")):
            unused["network.last_stage_blocks"] = "it applies only to a ResNet encoder at network.depth=4"
        return unused
