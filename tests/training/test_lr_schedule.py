import pytest
import torch

from dgwseg.config.components import ScheduleConfig
from dgwseg.training.lr_schedule import LR_MULTIPLIER_KEY, build_lr_scheduler


def record_learning_rates(config, *, multiplier=1.0, completed_steps=0):
    """Return the optimizer's learning rate at each remaining step of 100, for a peak of 2."""
    optimizer = torch.optim.SGD([{"params": [torch.ones(1, requires_grad=True)], LR_MULTIPLIER_KEY: multiplier}])
    scheduler = build_lr_scheduler(
        optimizer, config, 2.0, completed_steps=completed_steps, total_steps=100, steps_per_epoch=10
    )
    learning_rates = []
    for _ in range(completed_steps, 100):
        learning_rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    return learning_rates


def test_cosine_schedule_warms_up_and_decays():
    learning_rates = record_learning_rates(ScheduleConfig(warmup=0.1))
    assert (learning_rates[0], learning_rates[4], learning_rates[50]) == pytest.approx((0.2, 1, 1))
    assert 0 < learning_rates[-1] < 2e-3


def test_constant_schedule_applies_the_group_multiplier():
    assert set(record_learning_rates(ScheduleConfig(name="constant", warmup=0), multiplier=0.25)) == {0.5}


def test_torch_scheduler_advances_by_epoch_unless_the_interval_is_step():
    values = {"_target_": "torch.optim.lr_scheduler.StepLR", "step_size": 5, "gamma": 0.5}
    assert record_learning_rates(ScheduleConfig(**values), multiplier=0.5) == [1] * 50 + [0.5] * 50
    assert record_learning_rates(ScheduleConfig(**values, interval="step"))[:10] == [2] * 5 + [1] * 5


def test_one_cycle_peaks_at_the_rate_of_its_group():
    learning_rates = record_learning_rates(ScheduleConfig(name="one_cycle"), multiplier=0.25)
    assert (learning_rates[0], learning_rates[29], max(learning_rates)) == pytest.approx((0.5 / 25, 0.5, 0.5))


@pytest.mark.parametrize(
    "values", [{"warmup": 0.1}, {"name": "one_cycle"}, {"_target_": "torch.optim.lr_scheduler.CosineAnnealingLR"}]
)
def test_scheduler_resumes_without_stored_state(values):
    config = ScheduleConfig(**values)
    assert record_learning_rates(config, completed_steps=37) == record_learning_rates(config)[37:]
