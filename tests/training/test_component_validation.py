import pytest
import torch

from dgwseg.config.training import Recipe
from dgwseg.exceptions import InputError
from dgwseg.training.component_validation import validate_components


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"optimizer": {"name": "adam", "momentum": 0.9}}, "no setting 'optimizer.momentum' for torch.optim.Adam"),
        ({"optimizer": {"name": "sgd", "momentum": -1}}, "optimizer.momentum=-1: Invalid momentum"),
        ({"optimizer": {"_target_": "torch.optim.Adan"}}, "Cannot import optimizer._target_=torch.optim.Adan"),
        ({"optimizer": {"_target_": "torch.nn.ReLU"}}, "expected a subclass of torch's Optimizer"),
        ({"optimizer": {"_target_": "torch.optim.SparseAdam"}}, "does not support dense gradients"),
        ({"optimizer": {"_target_": "torch.optim.LBFGS"}}, "Cannot train with optimizer._target_=torch.optim.LBFGS"),
        ({"lr_schedule": {"warmup": 1}}, "lr_schedule.warmup=1"),
        ({"lr_schedule": {"interval": "batch"}}, "lr_schedule.interval=batch: expected step or epoch"),
        ({"lr_schedule": {"_target_": "torch.optim.lr_scheduler.StepLR"}}, "missing.*'step_size'"),
        ({"lr_schedule": {"_target_": "torch.optim.lr_scheduler.ReduceLROnPlateau"}}, "missing.*'metrics'"),
        ({"loss": {"dise": 1}}, "no setting 'loss.dise'.*Choose from: cross_entropy, dice"),
        ({"loss": {"dice": -1}}, "loss.dice=-1"),
        ({"loss": {"cross_entropy": 0, "dice": 0}}, "at least one term"),
        ({"loss": {"_target_": "torch.nn.BCEWithLogitsLoss", "reduction": "none"}}, "returns a scalar"),
    ],
)
def test_unusable_component_is_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        validate_components(Recipe(**arguments))


@pytest.mark.parametrize("name", ["ASGD", "Adafactor", "RAdam", "Rprop"])
def test_other_torch_optimizers_pass_without_drawing_a_random_number(name):
    rng_state = torch.get_rng_state()
    validate_components(Recipe(optimizer={"_target_": f"torch.optim.{name}"}, loss="focal"))
    assert torch.equal(torch.get_rng_state(), rng_state)
