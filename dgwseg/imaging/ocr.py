"""Offline text recognition. No other module imports RapidOCR."""

import threading
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import numpy as np

from dgwseg.imaging.arrays import RGBImage

if TYPE_CHECKING:
    from rapidocr import RapidOCR

ENGINE_LOCK = threading.Lock()
"""A call stores its options in the engine."""


@dataclass(frozen=True, kw_only=True)
class TextLine:
    """A line of text and its bounding box in pixels."""

    text: str
    confidence: float
    left: float
    top: float
    right: float
    bottom: float


def find_text_lines(pixels: RGBImage) -> list[TextLine]:
    """Return the horizontal lines of text in a small image."""
    with ENGINE_LOCK:
        result: Any = _load_engine()(_to_bgr(pixels), use_det=True)
    if getattr(result, "txts", None) is None:
        return []
    lines = []
    for text, confidence, corners in zip(result.txts, result.scores, result.boxes, strict=True):
        left, top = corners.min(axis=0).tolist()
        right, bottom = corners.max(axis=0).tolist()
        lines.append(TextLine(text=text, confidence=confidence, left=left, top=top, right=right, bottom=bottom))
    return lines


def recognize_text(pixels: RGBImage) -> str:
    """Return the text of an image that shows exactly one line."""
    with ENGINE_LOCK:
        result: Any = _load_engine()(_to_bgr(pixels), use_det=False)
    return "".join(result.txts or ())


def _to_bgr(pixels: RGBImage) -> RGBImage:
    return np.ascontiguousarray(pixels[..., ::-1])


@cache
def _load_engine() -> RapidOCR:
    """Return the engine with the models in its wheel. Without explicit paths, it would download a missing model."""
    from rapidocr import RapidOCR

    model_directory = files("rapidocr") / "models"
    return RapidOCR(
        params={
            "Global.log_level": "error",
            "Global.use_cls": False,
            "Global.use_vertical_padding": False,
            "Det.model_path": str(model_directory / "PP-OCRv6_det_small.onnx"),
            "Det.limit_type": "max",
            "Det.limit_side_len": 1600,
            "Rec.model_path": str(model_directory / "PP-OCRv6_rec_small.onnx"),
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,
        }
    )
