"""Builds the packaged encoder of `dgwseg.classification`: `python -m dgwseg.pretraining.class_encoder`.

Stored classifiers depend on its output, so a different encoder needs a new file beside the old one.
"""

from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import timm
import torch
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from torch import Tensor, nn

from dgwseg.classification.crops import CROP_SIZE, iter_crops
from dgwseg.classification.encoder import ENCODER_PATH, INPUT_NAME, OUTPUT_NAMES
from dgwseg.models.network import IMAGENET_MEAN, IMAGENET_STD
from dgwseg.synth.random_scenes import generate_calibration_samples

TIMM_MODEL = "resnet34.tv_in1k"
CROPS_PER_SCENE = 4


class _Uint8Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = timm.create_model(TIMM_MODEL, pretrained=True, features_only=True, out_indices=(1, 2))

    def forward(self, images: Tensor) -> list[Tensor]:
        normalized = (images.float() / 255 - torch.tensor(IMAGENET_MEAN)) / torch.tensor(IMAGENET_STD)
        return self.encoder(normalized.permute(0, 3, 1, 2))


class _CropReader(CalibrationDataReader):
    """Feeds a few crops of each simulated scene to the quantizer."""

    def __init__(self) -> None:
        batches = (
            [crop.pixels for crop in islice(iter_crops(sample.pixels, sample.labels), CROPS_PER_SCENE)]
            for sample in generate_calibration_samples()
        )
        self.inputs = ({INPUT_NAME: np.stack(batch)} for batch in batches if batch)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.inputs, None)


def export_class_encoder(path: Path) -> None:
    """Write the encoder to `path`, quantized as `export_onnx` quantizes a segmentation network."""
    with TemporaryDirectory() as temporary_directory:
        float_path = Path(temporary_directory, "float32.onnx")
        torch.onnx.export(
            _Uint8Encoder().eval(),
            (torch.zeros(1, CROP_SIZE, CROP_SIZE, 3, dtype=torch.uint8),),
            str(float_path),
            dynamo=False,
            input_names=[INPUT_NAME],
            output_names=OUTPUT_NAMES,
            dynamic_axes={name: {0: "batch"} for name in (INPUT_NAME, *OUTPUT_NAMES)},
        )
        quantize_static(
            float_path,
            path,
            _CropReader(),
            per_channel=True,
            reduce_range=True,
            activation_type=QuantType.QUInt8,
            extra_options={"CalibMovingAverage": True},
        )


if __name__ == "__main__":
    export_class_encoder(ENCODER_PATH)
