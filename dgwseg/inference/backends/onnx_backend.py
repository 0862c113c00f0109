"""The ONNX Runtime backend: the fastest on a CPU, and independent of torch."""

from pathlib import Path
from shutil import which

import numpy as np
from numpy.typing import NDArray

from dgwseg.config.network import Device, Precision
from dgwseg.inference.backends.base import Backend, FeatureBatch, ImageBatch
from dgwseg.inference.sliding_window import MIN_INPUT_SIZE
from dgwseg.models.card import ONNX_FILENAME, ModelCard, verify_checksum
from dgwseg.models.onnx_session import create_session

INPUT_NAME = "pixels"
OUTPUT_NAMES = ["log_odds", "features"]
DIAMETER_OUTPUT_NAME = "log_diameter"


class OnnxBackend(Backend):
    """Runs the ONNX file at `path` on the CPU."""

    def __init__(self, path: Path) -> None:
        self.session = create_session(path)

    def predict_logits(self, images: ImageBatch) -> tuple[NDArray[np.float32], FeatureBatch | None]:
        outputs = self.session.run(None, {INPUT_NAME: np.ascontiguousarray(images)})
        features = outputs[1] if len(outputs) > 1 else None  # older exports have no feature output
        return outputs[0], features

    def predict_diameters(self, images: ImageBatch) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        output_names = [OUTPUT_NAMES[0], DIAMETER_OUTPUT_NAME]
        logits, log_diameter = self.session.run(output_names, {INPUT_NAME: np.ascontiguousarray(images)})
        return logits, log_diameter

    def release_memory(self) -> None:
        """Shrink the session's arena, which ONNX Runtime does only at the end of a run."""
        from onnxruntime import RunOptions

        options = RunOptions()
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        self.session.run(None, {INPUT_NAME: np.zeros((1, MIN_INPUT_SIZE, MIN_INPUT_SIZE, 3), np.uint8)}, options)


def load_backend(model_directory: Path, card: ModelCard, device: Device, precision: Precision) -> OnnxBackend | None:
    """Return the backend if the model has an ONNX export and runs on a CPU with precision=auto, or else None."""
    if not card.onnx_precision or precision != "auto":
        return None
    if device == "cpu" or (device == "auto" and not _has_cuda()):
        return OnnxBackend(verify_checksum(model_directory / ONNX_FILENAME, card.onnx_id))
    return None


def _has_cuda() -> bool:
    """Return whether CUDA is usable. Importing torch takes seconds, so NVIDIA's driver is checked first."""
    if not which("nvidia-smi"):
        return False
    from dgwseg.models.device import is_cuda_usable

    return is_cuda_usable()
