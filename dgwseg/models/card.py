"""The model directory and its model card, which holds all that prediction needs besides the weights."""

import json
import zlib
from dataclasses import KW_ONLY, asdict, astuple, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgwseg.config.network import PRETRAINED, NetworkConfig
from dgwseg.exceptions import InputError
from dgwseg.migrations.model_cards import MODEL_FORMAT_VERSION, upgrade_card_fields
from dgwseg.storage.files import write_json
from dgwseg.storage.manifest import compute_file_checksum

CARD_FILENAME = "model.json"
WEIGHTS_FILENAME = "weights.safetensors"
ONNX_FILENAME = "network.onnx"
PRETRAINED_DIRECTORY = Path(__file__).parent / PRETRAINED


@dataclass(frozen=True)
class Thresholds:
    """Postprocessing parameters that convert the network's probability maps to grit instances.

    The field names are serialized in the model card, and the field order is hashed into the model id.
    """

    grit: float = 0.5
    """Minimum probability of a grit pixel."""
    core: float = 0.7
    """Minimum probability of a core pixel."""
    confidence: float = 0.0
    """Minimum mean probability over a grit's pixels."""
    min_area: int = 0
    """Minimum area of a grit, in pixels at the network's scale."""
    coreless: bool = False
    """Whether a component without a core, such as a sliver at the image border, counts as a grit."""


@dataclass
class ModelCard:
    """The contents of `model.json`. The field names are its keys."""

    network: NetworkConfig
    _: KW_ONLY
    scale: float = 1.0
    """Factor by which images are resized for the network."""
    thresholds: Thresholds = field(default_factory=Thresholds)
    pixel_sizes_um: list[float] | None = None
    """Minimum and maximum pixel size of the training images. None if any of them was uncalibrated."""
    simulated: bool = False
    """Whether the model was trained on simulated wheels only."""
    scores: dict[str, float] = field(default_factory=dict)
    trained_on: list[str] = field(default_factory=list)
    """Hashes of all images that the weights were trained on, including those of a parent model."""
    weights_id: str = ""
    """Checksum of the weights file."""
    onnx_precision: str | None = None
    """`int8` or `float32`. None if the directory has no ONNX file."""
    onnx_id: str = ""
    """Checksum of the ONNX file."""
    level_exposure: bool = False
    """Whether images are normalized to a common brightness for the network."""
    scale_each_image: bool = False
    """Whether each training image had its own scale. If so, `scale` is their median."""
    magnify: float = 1.0
    """Factor on the grit diameter at which the network sees grits."""
    familiar: dict[str, Any] = field(default_factory=dict)
    """Statistics of the training distribution, for out-of-distribution detection. Older cards have none."""
    errors: dict[str, Any] = field(default_factory=dict)
    """False negatives and false positives in validation, by size. Empty after partial labels, and in older cards."""
    coverage: str = "unknown"
    """How completely the training images were labelled: `complete`, `unknown`, `partial` or `sparse`."""
    credits: list[str] = field(default_factory=list)
    """The authors and licences of the public data that the weights were trained on."""
    classifier_id: str = ""
    """Checksum of the file of the classifier. Empty if the model predicts no classes."""

    @cached_property
    def textures(self) -> NDArray[np.float64]:
        """The texture descriptors in `familiar`, one per row."""
        return np.array([row.split() for row in self.familiar["textures"]], float) / 1000

    @property
    def estimates_diameter(self) -> bool:
        """Whether prediction derives each image's scale from the network's `log_diameter` output."""
        return self.network.predict_diameter and self.scale_each_image

    @property
    def id(self) -> str:
        """An identifier that differs between any two models that predict differently."""
        postprocessing = repr((self.scale, astuple(self.thresholds)))
        return f"{self.weights_id}-{zlib.crc32((postprocessing + self.classifier_id).encode()):08x}"


def find_model_directory(path: str | Path) -> Path:
    """Return the model directory in the output directory `path` of a run or sweep, or `path` if it is one itself.

    The string `pretrained` names the packaged model.
    """
    if path == PRETRAINED:
        return PRETRAINED_DIRECTORY
    for directory in (Path(path, "model"), Path(path)):
        if (directory / CARD_FILENAME).is_file():
            return directory
    reason = "holds no finished model" if Path(path).exists() else "does not exist"
    raise InputError(
        f"{path} {reason}. Expected the out= directory of a finished run or sweep, or its model directory."
    )


def write_model_card(model_directory: Path, card: ModelCard) -> None:
    """Write `card` to `model_directory`, in the current format."""
    write_json(model_directory / CARD_FILENAME, {"format_version": MODEL_FORMAT_VERSION, **asdict(card)})


def read_model_card(model_directory: Path) -> ModelCard:
    """Return the card in `model_directory`, upgraded to the current format."""
    path = model_directory / CARD_FILENAME
    try:
        fields = upgrade_card_fields(json.loads(path.read_bytes()), model_directory)
        fields["network"] = NetworkConfig(**fields["network"])
        fields["thresholds"] = Thresholds(**fields["thresholds"])
        return ModelCard(**fields)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise build_corrupt_file_error(path) from error


def verify_checksum(path: Path, expected_id: str) -> Path:
    """Return `path`, or raise InputError unless it is a file whose checksum is `expected_id`."""
    if not path.is_file() or compute_file_checksum(path) != expected_id:
        raise build_corrupt_file_error(path)
    return path


def build_corrupt_file_error(path: Path) -> InputError:
    """Return the error for an unreadable file in a model directory."""
    return InputError(f"{path} is missing, truncated or corrupt. Copy the whole model directory again.")
