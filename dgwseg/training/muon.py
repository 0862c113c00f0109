"""Muon (Jordan et al., 2024) for convolutional networks.

`torch.optim.Muon` takes only matrices, and iterates in bfloat16, which is slow on a processor without it.
"""

import torch
from torch import Tensor, optim
from torch.optim.optimizer import ParamsT

POLYNOMIAL_COEFFICIENTS = (3.4445, -4.775, 2.0315)
"""Of the odd quintic that each Newton-Schulz iteration applies to the singular values."""
ITERATION_COUNT = 4
UPDATE_RMS = 0.2
"""The root mean square of an update at a learning rate of 1. It is about AdamW's, so both take the same rates."""
MIN_MATRIX_SIZE = 8
"""A weight with fewer rows or columns, such as that of the output layer, is left to AdamW."""


class Muon(optim.AdamW):
    """Updates each weight matrix or kernel by its orthogonalized Nesterov momentum, and all else as AdamW does."""

    def __init__(
        self,
        params: ParamsT,
        lr: float,
        betas: tuple[float, float] = (0.9, 0.98),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, foreach=True)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            beta = group["betas"][0]
            for parameter in filter(_has_matrix_gradient, group["params"]):
                state = self.state[parameter]
                if not state:  # AdamW expects `step` in each state that it loads
                    state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(parameter))
                momentum = state["exp_avg"].lerp_(parameter.grad, 1 - beta)
                update = orthogonalize_matrix(parameter.grad.lerp(momentum, beta).flatten(1))
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.sub_(
                    update.reshape(parameter.shape), alpha=group["lr"] * UPDATE_RMS * max(update.shape) ** 0.5
                )
                parameter.grad = None  # so that AdamW skips it
        super().step()


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Return `matrix` with the same singular vectors, and with singular values near 1.

    The iteration runs on the Gram matrix, which for a 3×3 convolution has a ninth of the elements.
    """
    if len(matrix) > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T
    gram = matrix @ matrix.T
    norm = gram.norm().clamp(min=1e-20)
    gram /= norm
    identity = torch.eye(len(gram), device=gram.device)
    linear, cubic, quintic = POLYNOMIAL_COEFFICIENTS
    transform = None
    for iteration in range(1, ITERATION_COUNT + 1):
        factor = torch.addmm(linear * identity + cubic * gram, gram, gram, alpha=quintic)
        transform = factor if transform is None else factor @ transform
        if iteration < ITERATION_COUNT:
            gram = factor @ gram @ factor
    return transform / norm.sqrt() @ matrix


def _has_matrix_gradient(parameter: Tensor) -> bool:
    return parameter.grad is not None and min(len(parameter), parameter[0].numel()) >= MIN_MATRIX_SIZE
