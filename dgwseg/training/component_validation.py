"""A dry run of a recipe's optimizer, schedule and loss, which reports a bad `_target_` before anything is written."""

import torch

from dgwseg.config.instantiation import translate_component_errors
from dgwseg.config.training import Recipe
from dgwseg.exceptions import validate_setting
from dgwseg.training.losses import compute_loss
from dgwseg.training.lr_schedule import LR_MULTIPLIER_KEY, build_lr_scheduler
from dgwseg.training.optimizers import build_optimizer

DRY_RUN_TOTAL_STEPS = 100


def validate_components(recipe: Recipe) -> None:
    """Raise InputError unless one training step succeeds on a stand-in for the network. It draws no random number."""
    lr = recipe.lr or recipe.optimizer.default_lr
    logits = torch.ones(2, 2, 8, 8, requires_grad=True)
    bias = torch.zeros(1, requires_grad=True)
    with translate_component_errors(recipe.loss):
        loss = compute_loss(recipe.loss, logits + bias, torch.eye(8).expand_as(logits), torch.ones(2, 1, 8, 8))
        validate_setting(loss.ndim == 0, "loss._target_", recipe.loss.target, "a loss that returns a scalar")
        loss.backward()
    groups = [{"params": [parameter], LR_MULTIPLIER_KEY: 1.0} for parameter in (logits, bias)]
    with translate_component_errors(recipe.optimizer):
        optimizer = build_optimizer(recipe.optimizer, groups, lr)
        optimizer.step()
    with translate_component_errors(recipe.lr_schedule):
        build_lr_scheduler(optimizer, recipe.lr_schedule, lr, completed_steps=1, total_steps=DRY_RUN_TOTAL_STEPS)
