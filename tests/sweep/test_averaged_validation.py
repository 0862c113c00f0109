from types import SimpleNamespace

import pytest
import torch

from dgwseg.sweep.averaged_validation import AveragedValidator


def test_each_epoch_is_scored_at_its_mean_weights_and_training_continues_from_the_last():
    network = torch.nn.Linear(1, 1)
    weight_reader = SimpleNamespace(compute_metrics=lambda _backend: {"weight": network.weight.item()})
    validator = AveragedValidator(weight_reader, network)
    for weights, expected in [([1, 2, 6], 3), ([10, 20], 15)]:
        for weight in weights:
            torch.nn.init.constant_(network.weight, weight)
            validator.on_step_end(0, 0)
        assert validator.compute_metrics(None)["weight"] == pytest.approx(expected)
        assert network.weight.item() == weights[-1]
