from copy import deepcopy

import pytest
import torch

from dgwseg.training.muon import Muon, orthogonalize_matrix


@pytest.mark.parametrize("shape", [(16, 144), (144, 16)])
@pytest.mark.parametrize("magnitude", [1e-6, 1e3])
def test_orthogonalize_matrix_keeps_singular_vectors_and_equalizes_values(shape, magnitude):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    matrix = magnitude * left * torch.logspace(0, -1.5, 16) @ right
    projection = left.T @ orthogonalize_matrix(matrix) @ right.T
    assert ((projection.diag() > 0.6) & (projection.diag() < 1.25)).all()
    assert (projection - projection.diag().diag()).abs().max() < 0.01


def test_zero_gradient_leaves_weights_finite():
    assert not orthogonalize_matrix(torch.zeros(8, 8)).any()


def run_steps(optimizer, parameters, seeds):
    for seed in seeds:
        torch.manual_seed(seed)
        for parameter in parameters:
            parameter.grad = torch.randn(parameter.shape)
        optimizer.step()


def test_kernel_update_agrees_with_torchs_muon_on_the_flattened_matrix():
    kernel = torch.zeros(16, 8, 3, 3).to(memory_format=torch.channels_last).requires_grad_()
    matrix = torch.zeros(16, 72, requires_grad=True)
    run_steps(Muon([kernel], lr=0.01), [kernel], range(5))
    options = {"momentum": 0.9, "weight_decay": 0.01, "ns_steps": 4, "adjust_lr_fn": "match_rms_adamw"}
    run_steps(torch.optim.Muon([matrix], lr=0.01, **options), [matrix], range(5))
    assert (kernel.flatten(1) - matrix).norm() < 0.3 * matrix.norm()


def test_biases_and_output_layers_follow_adamw():
    actual, expected = ([torch.ones(shape, requires_grad=True) for shape in [(16,), (3, 16, 3, 3)]] for _ in range(2))
    run_steps(Muon(actual, lr=0.01), actual, range(3))
    run_steps(torch.optim.AdamW(expected, lr=0.01, betas=(0.9, 0.98)), expected, range(3))
    torch.testing.assert_close(actual, expected)


def test_loaded_state_continues_identically():
    parameters = [torch.ones(shape, requires_grad=True) for shape in [(16,), (16, 8, 3, 3)]]
    optimizer = Muon(parameters, lr=0.01)
    run_steps(optimizer, parameters, [0, 1])
    copies = deepcopy(parameters)
    resumed_optimizer = Muon(copies, lr=0.01)
    resumed_optimizer.load_state_dict(deepcopy(optimizer.state_dict()))
    run_steps(optimizer, parameters, [2])
    run_steps(resumed_optimizer, copies, [2])
    torch.testing.assert_close(copies, parameters, rtol=0, atol=0)
