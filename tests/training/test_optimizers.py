"""Each optimizer against a NumPy implementation of its published rule, with Keras's defaults."""

from collections import defaultdict

import numpy as np
import pytest
import torch

from dgwseg.config.components import OptimizerConfig
from dgwseg.training.optimizers import build_optimizer

LR = 0.05
EPSILON = 1e-7


def update_moments(state, gradient):
    state["m"] = 0.9 * state["m"] + 0.1 * gradient
    state["v"] = 0.999 * state["v"] + 0.001 * gradient**2
    return state["m"], state["v"]


def step_sgd(weights, gradient, state, step):
    return weights - LR * gradient


def step_adam(weights, gradient, state, step):
    m, v = update_moments(state, gradient)
    return weights - LR * np.sqrt(1 - 0.999**step) / (1 - 0.9**step) * m / (np.sqrt(v) + EPSILON)


def step_adamax(weights, gradient, state, step):
    state["u"] = np.maximum(0.999 * state["u"], np.abs(gradient))
    m, _ = update_moments(state, gradient)
    return weights - LR / (1 - 0.9**step) * m / (state["u"] + EPSILON)


def step_nadam(weights, gradient, state, step):
    m, v = update_moments(state, gradient)
    mu = 0.9 * (1 - 0.5 * 0.96 ** (0.004 * np.arange(1, step + 2)))
    nesterov_moment = mu[-1] * m / (1 - mu.prod()) + (1 - mu[-2]) * gradient / (1 - mu[:-1].prod())
    return weights - LR * nesterov_moment / (np.sqrt(v / (1 - 0.999**step)) + EPSILON)


def step_rmsprop(weights, gradient, state, step):
    state["v"] = 0.9 * state["v"] + 0.1 * gradient**2
    return weights - LR * gradient / (np.sqrt(state["v"]) + EPSILON)


def step_adagrad(weights, gradient, state, step):
    state["v"] += gradient**2
    return weights - LR * gradient / (np.sqrt(0.1 + state["v"]) + EPSILON)


def step_adadelta(weights, gradient, state, step):
    state["v"] = 0.95 * state["v"] + 0.05 * gradient**2
    delta = np.sqrt(state["u"] + EPSILON) / np.sqrt(state["v"] + EPSILON) * gradient
    state["u"] = 0.95 * state["u"] + 0.05 * delta**2
    return weights - LR * delta


def step_ftrl(weights, gradient, state, step):
    n = 0.1 + state["n"]
    state["z"] += gradient - (np.sqrt(n + gradient**2) - np.sqrt(n)) / LR * weights
    state["n"] += gradient**2
    return -state["z"] / (np.sqrt(n + gradient**2) / LR)


@pytest.mark.parametrize(
    "reference_step",
    [step_sgd, step_adam, step_adamax, step_nadam, step_rmsprop, step_adagrad, step_adadelta, step_ftrl],
)
def test_optimizer_matches_its_published_rule(reference_step):
    rng = np.random.default_rng(0)
    expected = rng.normal(size=6)
    state = defaultdict(float)
    weights = torch.tensor(expected, requires_grad=True)
    optimizer = build_optimizer(OptimizerConfig(name=reference_step.__name__.removeprefix("step_")), [weights], LR)
    for step, gradient in enumerate(rng.normal(size=(12, 6)), start=1):
        weights.grad = torch.tensor(gradient)
        optimizer.step()
        expected = reference_step(expected, gradient, state, step)
    np.testing.assert_allclose(weights.detach(), expected, atol=2e-5)


@pytest.mark.parametrize(
    "config, expected",
    [
        (OptimizerConfig(name="sgd", momentum=0.9), 1 - 0.1 - 0.1 * 1.9),
        (OptimizerConfig(name="rmsprop", momentum=0.5), 1 - 0.1 * (1.5 / 0.1**0.5 + 1 / 0.19**0.5)),
        (OptimizerConfig(name="adamw", weight_decay=0.5), (0.95 - 0.1) * 0.95 - 0.1),
        (OptimizerConfig(name="adamw"), (0.999 - 0.1) * 0.999 - 0.1),
    ],
)
def test_optimizer_applies_its_hyperparameters(config, expected):
    weight = torch.ones(1, requires_grad=True)
    optimizer = build_optimizer(config, [weight], lr=0.1)
    for _ in range(2):
        weight.grad = torch.ones(1)
        optimizer.step()
    assert weight.item() == pytest.approx(expected, abs=1e-5)
