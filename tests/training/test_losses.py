import numpy as np
import pytest
import segmentation_models_pytorch as smp
import torch
import torch.nn.functional as F

from dgwseg.config.components import LossConfig
from dgwseg.models.targets import encode_diameters
from dgwseg.training.losses import WeightedLoss, compute_loss, compute_size_weights

TERM_NAMES = list(WeightedLoss(dice=1).weighted_terms)


def test_paper_loss_equals_cross_entropy_plus_jaccard():
    torch.manual_seed(0)
    logits = torch.randn(2, 1, 8, 8)
    targets = (torch.rand(2, 1, 8, 8) > 0.6).float()
    expected = F.binary_cross_entropy_with_logits(logits, targets) + smp.losses.JaccardLoss("binary")(logits, targets)
    config = LossConfig(cross_entropy=1, dice=0, jaccard=1)
    torch.testing.assert_close(compute_loss(config, logits, targets, torch.ones_like(targets)), expected)


@pytest.mark.parametrize("term_name", TERM_NAMES)
def test_loss_term_is_independent_of_ignored_pixels(term_name):
    torch.manual_seed(0)
    logits = torch.randn(2, 2, 8, 8)
    targets = torch.rand(2, 2, 8, 8).round()
    pixel_weights = torch.ones(2, 1, 8, 8)
    pixel_weights[..., 4:] = 0
    config = LossConfig(**dict.fromkeys(TERM_NAMES, 0) | {term_name: 1})
    expected = compute_loss(config, logits[..., :4], targets[..., :4], pixel_weights[..., :4])
    assert expected > 0
    torch.testing.assert_close(compute_loss(config, logits, targets, pixel_weights), expected)


def test_loss_without_weights_gets_the_gradient_of_its_weighted_form():
    torch.manual_seed(0)
    logits = torch.randn(2, 2, 8, 8, requires_grad=True)
    targets = torch.rand(2, 2, 8, 8).round()
    pixel_weights = torch.randint(3, (2, 1, 8, 8)) / 2
    loss = compute_loss(LossConfig(_target_="torch.nn.BCEWithLogitsLoss"), logits, targets, pixel_weights)
    expected = F.binary_cross_entropy_with_logits(logits, targets, pixel_weights)
    torch.testing.assert_close(torch.autograd.grad(loss, logits), torch.autograd.grad(expected, logits))
    unweighted = F.binary_cross_entropy_with_logits(logits, targets, (pixel_weights > 0).float())
    torch.testing.assert_close(loss, unweighted)


def test_size_weights_are_inverse_to_diameter_and_cover_the_adjacent_bond():
    labels = np.zeros((1, 40), np.int32)
    labels[0, [5, 15, 25]] = 1, 2, 3
    codes = torch.from_numpy(encode_diameters(labels, np.array([0, 3.0, 14, 56])))
    weights = compute_size_weights(codes[None, None], max_weight=4)[0, 0, 0]
    assert weights[[5, 15, 17, 18, 25, 35]].tolist() == pytest.approx([4, 2, 2, 1, 1, 1], rel=0.02)
