"""The construction of any torch optimizer, and the one of the paper's eight that torch lacks."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import optim
from torch.optim.optimizer import ParamsT

from dgwseg.config.components import OptimizerConfig
from dgwseg.config.instantiation import load_target, validate_argument_names
from dgwseg.exceptions import validate_setting

FUSED_OPTIMIZERS = (optim.AdamW, optim.Adam, optim.SGD)
"""The optimizers for which torch has a fused step on every device. They use it unless the config chooses otherwise."""


class Ftrl(optim.Optimizer):
    """FTRL-Proximal (McMahan et al., 2013, Algorithm 1) with Keras's defaults: β = λ₁ = λ₂ = 0, and n starts at 0.1.

    The rule computes each weight from z, which starts at zero, so its first step almost erases pretrained weights.
    Keras's implementation does the same.
    """

    def __init__(self, params: ParamsT, lr: float) -> None:
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is None:
                    continue
                state = self.state[parameter]
                if not state:
                    state.update(n=torch.full_like(parameter, 0.1), z=torch.zeros_like(parameter))
                previous_sqrt_n = state["n"].sqrt()
                sqrt_n = state["n"].addcmul_(parameter.grad, parameter.grad).sqrt()
                state["z"] += parameter.grad - (sqrt_n - previous_sqrt_n) / group["lr"] * parameter
                parameter.copy_(-state["z"] * group["lr"] / sqrt_n)


def build_optimizer(config: OptimizerConfig, parameters: ParamsT, lr: float) -> optim.Optimizer:
    """Return the optimizer that `config` names, for `parameters` or parameter groups."""
    target = load_target(config, optim.Optimizer)
    validate_argument_names(config, target)
    arguments = config.arguments
    if target in FUSED_OPTIMIZERS and "foreach" not in arguments:
        arguments.setdefault("fused", True)
    return target(parameters, lr=lr, **arguments)


def validate_optimizer_state(config: OptimizerConfig, state: Mapping[str, Any]) -> None:
    """Raise InputError if loading `state` would overwrite an argument in `config` with another value."""
    stored_group = state["param_groups"][0]
    cycled_keys = ("momentum", "betas") if "max_momentum" in stored_group else ()  # OneCycleLR and CyclicLR set these
    for key, value in config.arguments.items():
        if key in stored_group and key not in cycled_keys:
            expected = f"{stored_group[key]}, as in the checkpoint"
            validate_setting(stored_group[key] == value, f"optimizer.{key}", value, expected)


def apply_gradients(
    loss: torch.Tensor,
    network: torch.nn.Module,
    optimizer: optim.Optimizer,
    scaler: torch.amp.GradScaler,
    max_gradient_norm: float | None,
) -> None:
    """Take one optimizer step on `loss`, with loss scaling and, unless `max_gradient_norm` is None, clipping."""
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    if max_gradient_norm:
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(network.parameters(), max_gradient_norm)
    scaler.step(optimizer)
    scaler.update()
