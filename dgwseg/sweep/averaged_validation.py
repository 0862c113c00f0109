"""The score of a short trial: that of its weights averaged over the last epoch.

At a high learning rate the weights of one step are noisy, so an early score favours low rates. The average has little
of that noise, like the weights at the end of a decaying schedule (Izmailov et al., 2018).
"""

import torch
from torch import Tensor, nn

from dgwseg.inference.backends.base import Backend
from dgwseg.training.callbacks.base import Callback
from dgwseg.training.validation import Validator


class AveragedValidator(Callback):
    """Takes the role of a trainer's validator, and must also be one of its callbacks. Training is unaffected."""

    def __init__(self, validator: Validator, network: nn.Module) -> None:
        self.validator = validator
        trained_parameters = [parameter.data for parameter in network.parameters() if parameter.requires_grad]
        self.tensors = trained_parameters + [buffer for buffer in network.buffers() if buffer.is_floating_point()]
        self.averages = [tensor.clone() for tensor in self.tensors]
        self.step_count = 0

    def on_step_end(self, completed_steps: int, total_steps: int) -> None:
        self.step_count += 1
        torch._foreach_lerp_(self.averages, self.tensors, 1 / self.step_count)

    def compute_metrics(self, backend: Backend) -> dict[str, float]:
        """Return the metrics of the averaged weights, and start a new average."""
        current_values: list[Tensor] = [tensor.clone() for tensor in self.tensors]
        torch._foreach_copy_(self.tensors, self.averages)
        metrics = self.validator.compute_metrics(backend)
        torch._foreach_copy_(self.tensors, current_values)
        self.step_count = 0
        return metrics
