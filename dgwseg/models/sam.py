"""Segmentation of one grit from a point or box prompt, with Segment Anything 2.1."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from dgwseg.annotations.label_image import compute_label_areas, label_components
from dgwseg.exceptions import InputError
from dgwseg.imaging.arrays import ImageShape, RGBImage
from dgwseg.imaging.transforms import resize
from dgwseg.models.device import select_device
from dgwseg.models.network import IMAGENET_MEAN, IMAGENET_STD
from dgwseg.models.sam_prompt import Prompt
from dgwseg.models.sam_weights import LOAD_ERROR_MESSAGE, MANUAL_DOWNLOAD_HINT, SAM_WEIGHTS_FILENAME, find_sam_directory

SAM_INPUT_SIZE = 1024
MAX_MASK_FRACTION = 0.3
"""A mask that covers a larger fraction of the image is probably the bond."""
MAX_AREA_RATIO = 6
"""A mask whose area differs from the expected area by a larger factor is probably a facet or a cluster."""
AREA_PENALTY_WEIGHT = 0.2


@dataclass(frozen=True, eq=False)
class ImageEmbedding:
    """The image encoder's output for an image of size `shape`."""

    shape: ImageShape
    features: list[torch.Tensor]


class SamPredictor:
    """Embeds an image once, which takes seconds, and then predicts a mask for each prompt in milliseconds."""

    def __init__(self, weights_directory: str | Path | None = None) -> None:
        """Load the model from `weights_directory`, or by default from the Hugging Face Hub."""
        self.device_config = select_device()
        directory = find_sam_directory(weights_directory)
        try:
            self.model, missing_keys = _load_model(directory, self.device_config.dtype)
        except Exception as error:  # transformers propagates the errors of many libraries
            raise InputError(LOAD_ERROR_MESSAGE) from error
        if missing_keys:  # transformers initializes these randomly, and only logs it
            raise InputError(
                f"{directory / SAM_WEIGHTS_FILENAME} does not contain the weights of Segment Anything 2.1: "
                f"{len(missing_keys)} of its {len(self.model.state_dict())} tensors are missing. {MANUAL_DOWNLOAD_HINT}"
            )
        self.model.to(self.device_config.device).eval()

    @torch.no_grad()
    def embed_image(self, pixels: RGBImage) -> ImageEmbedding:
        """Return the embedding of an image of any size."""
        # Sam2Processor resamples bilinearly, which gives other outlines.
        interpolation = cv2.INTER_AREA if min(pixels.shape[:2]) > SAM_INPUT_SIZE else cv2.INTER_CUBIC
        resized = resize(pixels, (SAM_INPUT_SIZE, SAM_INPUT_SIZE), interpolation)
        normalized = (resized / 255 - IMAGENET_MEAN) / IMAGENET_STD
        batch = torch.from_numpy(normalized).permute(2, 0, 1)[None]
        features = self.model.get_image_embeddings(batch.to(self.device_config.device, self.device_config.dtype))
        return ImageEmbedding((pixels.shape[0], pixels.shape[1]), features)

    def predict_mask(
        self, embedding: ImageEmbedding, prompt: Prompt, expected_area: float | None = None
    ) -> NDArray[np.bool_]:
        """Return the mask of one grit, connected and without holes. It is empty if a single point selects the bond.

        `prompt` and `expected_area`, which helps to select among the candidate masks, are in pixels of the embedded
        image.
        """
        height, width = embedding.shape
        logits, scores = self._predict_candidates(embedding, prompt)
        best_index = _select_candidate(logits, scores, embedding.shape, expected_area)
        components = label_components(resize(logits[best_index], embedding.shape, cv2.INTER_LINEAR) > 0)
        component_id = 0
        if prompt.points:
            x, y = prompt.points[0]
            component_id = int(components[min(max(int(y), 0), height - 1), min(max(int(x), 0), width - 1)])
        if not component_id:
            component_id = 1 + int(np.argmax(np.append(compute_label_areas(components)[1:], 0)))
        mask = _fill_holes(components == component_id)
        if prompt.is_single_point and mask.mean() > 2 * MAX_MASK_FRACTION:
            return np.zeros_like(mask)
        return mask

    @torch.no_grad()
    def _predict_candidates(
        self, embedding: ImageEmbedding, prompt: Prompt
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return the low-resolution logits and the predicted IoU of each mask: three for a single point, else one."""
        height, width = embedding.shape
        device = self.device_config.device
        scale = torch.tensor([SAM_INPUT_SIZE / width, SAM_INPUT_SIZE / height])
        inputs = {}
        if points := [*prompt.points, *prompt.negative_points]:
            labels = [1] * len(prompt.points) + [0] * len(prompt.negative_points)
            inputs["input_points"] = (torch.tensor([[points]], dtype=torch.float32) * scale).to(device)
            inputs["input_labels"] = torch.tensor([[labels]], device=device)
        if prompt.box:
            inputs["input_boxes"] = (torch.tensor([[prompt.box]], dtype=torch.float32) * scale.repeat(2)).to(device)
        output = self.model(image_embeddings=embedding.features, multimask_output=prompt.is_single_point, **inputs)
        return output.pred_masks[0, 0].float().cpu().numpy(), output.iou_scores[0, 0].float().cpu().numpy()


def _load_model(directory: Path, dtype: torch.dtype) -> tuple[Any, list[str]]:
    """Return the model, and the names of its tensors that the weights file lacks."""
    import transformers  # takes seconds, and only point labels and the labelling app need it

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # The annotation of from_pretrained omits the tuple that output_loading_info=True returns.
    loaded: Any = transformers.Sam2Model.from_pretrained(
        directory, use_kernels=False, local_files_only=True, dtype=dtype, output_loading_info=True
    )
    model, loading_info = loaded
    return model, list(loading_info["missing_keys"])


def _select_candidate(
    logits: NDArray[np.float32], scores: NDArray[np.float32], image_shape: ImageShape, expected_area: float | None
) -> int:
    """Return the index of the mask with the best score after penalties for an implausible area."""
    height, width = image_shape
    area_fractions = (logits > 0).mean(axis=(1, 2)).clip(1e-6)
    if expected_area:
        log_area_ratios = np.abs(np.log(area_fractions * height * width / expected_area))
        scores = scores - AREA_PENALTY_WEIGHT * np.maximum(0, log_area_ratios - np.log(MAX_AREA_RATIO))
    return int(np.argmax(np.where(area_fractions > MAX_MASK_FRACTION, scores - 1, scores)))


def _fill_holes(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    filled = np.zeros(mask.shape, np.uint8)
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(filled, contours, -1, 1, cv2.FILLED)
    return filled.view(bool)
