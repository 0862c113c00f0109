"""The loss, for training and for validation.

Every sum is weighted per pixel, so ignored pixels have no effect. smp's losses include ignored pixels in their means,
and give no gradient for a batch without foreground.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgwseg.config.components import LossConfig
from dgwseg.config.instantiation import list_parameter_names, load_target, validate_argument_names
from dgwseg.config.network import REFERENCE_DIAMETER
from dgwseg.exceptions import validate_setting
from dgwseg.inference.scale_estimation import TARGET_DIAMETER_PX
from dgwseg.models.targets import DIAMETER_CODES_PER_OCTAVE

DIAMETER_LOSS_WEIGHT = 0.5
"""Per octave of error. The term trains an auxiliary output, and is not part of the validation loss."""
DICE_SMOOTHING = 50
"""Pixels added to the numerator and denominator of a crop's Dice ratio, to limit the cost of noise in empty crops."""
AREA_PENALTY_WEIGHT = 0.04
"""Far below the likelihood's own weight of 1, at which the network memorizes the few labelled grits and misses the
others."""
IGNORED_PIXEL_LOGIT = -20.0
"""A loss without `pixel_weights` sees each ignored pixel as background that is predicted with this certainty."""


@dataclass(frozen=True)
class LossInputs:
    """The argument of every loss term, with the intermediate results that several terms share."""

    logits: Tensor
    """(batch, maps, height, width)"""
    targets: Tensor
    """(batch, maps, height, width), in [0, 1]."""
    pixel_weights: Tensor
    """(batch, 1, height, width): 0 for ignored pixels."""

    @cached_property
    def probabilities(self) -> Tensor:
        return self.logits.sigmoid()

    @cached_property
    def intersection(self) -> Tensor:
        """The soft area of the intersection of prediction and target, (batch, maps)."""
        return (self.probabilities * self.targets * self.pixel_weights).sum((2, 3))

    @cached_property
    def cardinality(self) -> Tensor:
        """The soft area of the prediction plus that of the target, (batch, maps)."""
        return ((self.probabilities + self.targets) * self.pixel_weights).sum((2, 3))


def compute_cross_entropy(inputs: LossInputs) -> Tensor:
    """Return the weighted mean of the binary cross-entropy over all pixels and maps."""
    total = F.binary_cross_entropy_with_logits(inputs.logits, inputs.targets, inputs.pixel_weights, reduction="sum")
    return total / (inputs.pixel_weights.sum().clamp(min=1) * inputs.targets.shape[1])


def compute_dice_loss(inputs: LossInputs) -> Tensor:
    """Return the mean soft Dice loss per crop, which weights small grits as much as large ones."""
    return 1 - ((2 * inputs.intersection + DICE_SMOOTHING) / (inputs.cardinality + DICE_SMOOTHING)).mean()


def compute_jaccard_loss(inputs: LossInputs) -> Tensor:
    """Return the soft Jaccard loss of the whole batch."""
    intersection = inputs.intersection.sum(0)
    union = (inputs.cardinality - inputs.intersection).sum(0)
    return 1 - (intersection / union.clamp(min=1e-7)).mean()


class WeightedLoss(nn.Module):
    """The sum of the terms above, each with the weight that the argument of its name gives."""

    def __init__(self, cross_entropy: float = 0.0, dice: float = 0.0, jaccard: float = 0.0) -> None:
        super().__init__()
        self.weighted_terms: dict[str, tuple[float, Callable[[LossInputs], Tensor]]] = {
            "cross_entropy": (cross_entropy, compute_cross_entropy),
            "dice": (dice, compute_dice_loss),
            "jaccard": (jaccard, compute_jaccard_loss),
        }
        for name, (weight, _) in self.weighted_terms.items():
            validate_setting(0 <= weight < math.inf, f"loss.{name}", weight, "a weight of 0 or more")
        has_term = any(weight for weight, _ in self.weighted_terms.values())
        validate_setting(has_term, "loss.cross_entropy", 0, "a weight above 0 for at least one term")

    def forward(self, logits: Tensor, targets: Tensor, pixel_weights: Tensor) -> Tensor:
        inputs = LossInputs(logits, targets, pixel_weights)
        loss = logits.new_zeros(())
        for weight, compute_term in self.weighted_terms.values():
            if weight:
                loss = loss + weight * compute_term(inputs)
        return loss


def compute_loss(config: LossConfig, logits: Tensor, targets: Tensor, pixel_weights: Tensor) -> Tensor:
    """Return the loss that `config` names, a scalar. `LossInputs` gives the shapes."""
    return _build_loss_function(config)(logits, targets, pixel_weights=pixel_weights)


@cache
def _build_loss_function(config: LossConfig) -> Callable[..., Tensor]:
    target = load_target(config, nn.Module)
    validate_argument_names(config, target)
    module = target(**config.arguments)
    if "pixel_weights" in list_parameter_names(module.forward):
        return module
    return partial(_apply_unweighted_loss, module)


def _apply_unweighted_loss(loss_function: nn.Module, logits: Tensor, targets: Tensor, pixel_weights: Tensor) -> Tensor:
    """Return a loss that takes no weights, with each pixel's gradient multiplied by its weight."""
    is_valid = pixel_weights > 0
    weighted_logits = logits.detach() + pixel_weights * (logits - logits.detach())
    masked_logits = weighted_logits.where(is_valid, IGNORED_PIXEL_LOGIT)
    return loss_function(masked_logits.contiguous(), (targets * is_valid).contiguous())


def compute_sparse_loss(
    config: LossConfig, logits: Tensor, targets: Tensor, valid_mask: Tensor, unlabeled_mask: Tensor
) -> Tensor:
    """Return the loss on the annotated pixels, with the gradient of a penalty on the predicted area elsewhere.

    The penalty is the presence-only likelihood (Warton and Shepherd, 2010). Labelled grits are a sample of all grits,
    so it lowers the probability of pixels that resemble none of them, while the labels keep similar pixels high.
    It adds nothing to the returned value, which is therefore comparable with the validation loss.
    """
    annotated_mask = valid_mask * (1 - unlabeled_mask)
    labeled_area = (targets * annotated_mask).sum((0, 2, 3))
    total_area = (logits.sigmoid() * unlabeled_mask).sum((0, 2, 3)) + labeled_area
    penalty = (labeled_area * total_area.clamp(min=1).log()).mean() / annotated_mask.sum().clamp(min=1)
    loss = compute_loss(config, logits, targets, annotated_mask)
    likelihood_weight = config.arguments.get("cross_entropy", 1.0)
    return loss + AREA_PENALTY_WEIGHT * likelihood_weight * (penalty - penalty.detach())


def compute_diameter_loss(log_diameters: Tensor, diameter_codes: Tensor) -> Tensor:
    """Return the weighted mean error of the `log_diameter` output over grit pixels.

    `diameter_codes` come from `encode_diameters`, at the resolution of the input. Each grit is weighted by its
    diameter and not by its area, as in the statistic that decides the scale.
    """
    codes = diameter_codes[..., ::2, ::2]
    expected = codes / DIAMETER_CODES_PER_OCTAVE - math.log2(REFERENCE_DIAMETER)
    weights = (codes > 0) * torch.exp2(-expected)
    errors = F.smooth_l1_loss(log_diameters, expected, reduction="none", beta=0.2)
    return DIAMETER_LOSS_WEIGHT * (errors * weights).sum() / weights.sum().clamp(min=1)


def compute_size_weights(diameter_codes: Tensor, max_weight: float) -> Tensor:
    """Return pixel weights of 1, which rise to at most `max_weight` on a grit that is smaller than the typical one.

    Scores count grits, whereas the loss counts pixels. The bond beside a grit gets the same weight, or its outline
    would move outwards.
    """
    ratios = TARGET_DIAMETER_PX * torch.exp2(diameter_codes / -DIAMETER_CODES_PER_OCTAVE)
    weights = (ratios * (diameter_codes > 0)).clamp(1, max_weight)
    return F.max_pool2d(weights, kernel_size=5, stride=1, padding=2)
