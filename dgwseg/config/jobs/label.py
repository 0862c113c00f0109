"""The config of dgwseg-label."""

from dataclasses import dataclass, field

from dgwseg.config.data import DataConfig
from dgwseg.config.jobs.train import TrainConfig
from dgwseg.config.network import PRETRAINED, NetworkConfig
from dgwseg.config.training import AugmentConfig
from dgwseg.exceptions import InputError, validate_setting


@dataclass(kw_only=True)
class LabelConfig:
    """The settings of dgwseg-label."""

    data: DataConfig = field(default_factory=DataConfig)
    out: str
    model: str | None = None
    """An earlier model, which makes the first proposals and initializes training. None is the packaged one."""
    port: int = 0
    """The port of the page on this computer. 0 chooses a free one."""
    open: bool = True
    """Open the page in the default browser."""
    sam_weights: str | None = None
    """The directory of Segment Anything's weights. None downloads them on first use."""
    weights: str | None = NetworkConfig.weights
    """The encoder's weights, as `network.weights` of dgwseg-train."""
    train: bool = True
    """Whether a model learns from the labels in the background."""
    epochs: int | None = None
    """The epoch count of every training round. None starts with short rounds, and ends with a long one."""
    augment: AugmentConfig = field(default_factory=AugmentConfig)
    """As for dgwseg-train. `crops_per_epoch` and `crop` set the cost of an epoch."""

    def __post_init__(self) -> None:
        validate_setting(0 <= self.port < 2**16, "port", self.port, "an integer from 1 to 65535, or 0 for a free port")
        if self.data.images is None:
            raise InputError(
                "Give data.images=…, the directory of your images, and out=…, a directory for the project."
            )

    def to_train_config(self) -> TrainConfig:
        """Return the settings of the training rounds that run in the background."""
        return TrainConfig(
            out=self.out,
            data=self.data,
            sam_weights=self.sam_weights,
            init_from=self.model or (PRETRAINED if self.weights == NetworkConfig.weights else None),
            network=NetworkConfig(weights="imagenet" if self.model else self.weights),
            epochs=self.epochs,
            augment=self.augment,
        )
