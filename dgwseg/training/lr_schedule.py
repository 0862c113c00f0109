"""The packaged learning rate schedules, and the adapter that runs any of torch's."""

import math
import warnings
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import CyclicLR, LRScheduler

from dgwseg.config.components import ScheduleConfig
from dgwseg.config.instantiation import list_parameter_names, load_target, validate_argument_names
from dgwseg.exceptions import validate_setting

LR_MULTIPLIER_KEY = "share"
"""The key of a parameter group's factor on the learning rate. It is stored in checkpoints."""


class ConstantLR(LRScheduler):
    """A linear warmup over the fraction `warmup` of the steps, followed by `peak_lr`.

    The rate is positive at every step of the run, which `Ftrl` requires because it divides by it.
    """

    def __init__(self, optimizer: Optimizer, peak_lr: float, total_steps: int, warmup: float = 0.0) -> None:
        validate_setting(0 <= warmup < 1, "lr_schedule.warmup", warmup, "a fraction from 0 to below 1")
        self.peak_lr = peak_lr
        self.total_steps = total_steps
        self.warmup = warmup
        super().__init__(optimizer)

    def compute_factor(self, step: int) -> float:
        """Return the fraction of `peak_lr` at `step`, counted from 0."""
        return min(1.0, (step + 1) / max(1.0, self.warmup * self.total_steps))

    def get_lr(self) -> list[Any]:
        lr = self.peak_lr * self.compute_factor(self.last_epoch)
        return [group[LR_MULTIPLIER_KEY] * lr for group in self.optimizer.param_groups]


class CosineLR(ConstantLR):
    """A linear warmup, followed by a cosine decay towards zero."""

    def compute_factor(self, step: int) -> float:
        return min(super().compute_factor(step), 0.5 + 0.5 * math.cos(math.pi * step / self.total_steps))


class IntervalScheduler:
    """Advances `scheduler` once in every `interval_steps` optimizer steps."""

    def __init__(self, scheduler: LRScheduler, interval_steps: int) -> None:
        self.scheduler = scheduler
        self.interval_steps = interval_steps
        self.step_count = 0

    def step(self) -> None:
        self.step_count += 1
        if self.step_count % self.interval_steps == 0:
            self.scheduler.step()

    def get_last_lr(self) -> list[Any]:
        return self.scheduler.get_last_lr()


def build_lr_scheduler(
    optimizer: Optimizer,
    config: ScheduleConfig,
    peak_lr: float,
    *,
    completed_steps: int,
    total_steps: int,
    steps_per_epoch: int = 1,
) -> IntervalScheduler:
    """Return the scheduler that `config` names, advanced by `completed_steps`, so that checkpoints need not store it.

    Each parameter group starts from its multiplier times `peak_lr`. As in torch's documentation, `CyclicLR` and the
    classes that take `total_steps` advance after each step, and the others after each epoch.
    """
    target = load_target(config, LRScheduler)
    validate_argument_names(config, target)
    parameter_names = list_parameter_names(target)
    default_interval = "step" if "total_steps" in parameter_names or issubclass(target, CyclicLR) else "epoch"
    interval_steps = 1 if (config.interval or default_interval) == "step" else steps_per_epoch
    multipliers = [group[LR_MULTIPLIER_KEY] for group in optimizer.param_groups]
    for group, multiplier in zip(optimizer.param_groups, multipliers, strict=True):
        group["lr"] = multiplier * peak_lr
        group["initial_lr"] = multiplier * peak_lr
    run_arguments = {
        "peak_lr": peak_lr,
        "max_lr": peak_lr,
        "total_steps": total_steps // interval_steps,
        "T_max": total_steps // interval_steps,
    }
    arguments = {key: value for key, value in run_arguments.items() if key in parameter_names} | config.arguments
    for key in arguments.keys() & {"base_lr", "max_lr"}:  # a single value would discard the groups' multipliers
        arguments[key] = [multiplier * arguments[key] for multiplier in multipliers]
    scheduler = IntervalScheduler(target(optimizer, **arguments), interval_steps)
    with warnings.catch_warnings(action="ignore"):  # torch warns of scheduler steps without optimizer steps
        for _ in range(completed_steps):
            scheduler.step()
    return scheduler
