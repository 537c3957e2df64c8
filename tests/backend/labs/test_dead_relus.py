from functools import cache

import numpy as np
import pytest
import torch

from dynalens.backend.labs.common.mlp import create_mlp
from dynalens.backend.labs.common.synthetic_data import LabeledPoints
from dynalens.backend.labs.dead_relus.training import (
    ACTIVATION_FACTORIES,
    HIDDEN_WIDTH,
    DeadReLUConfig,
    compare_activations,
    compute_negative_slopes,
    create_model,
)
from dynalens.backend.labs.dead_relus.unit_statistics import measure_unit_activity, record_unit_snapshot

NEGATIVE_BIAS_CONFIG = DeadReLUConfig("adam", 0.01, initial_bias=-1.5)
LEAKY_ACTIVATIONS = "leaky_relu", "swish", "mish"
POINTS = LabeledPoints(torch.tensor([[-1.0, 0], [0.2, 0], [0.4, 0], [1, 0]]), torch.tensor([0, 0, 0, 1]))


@cache
def get_runs(config):
    return compare_activations(config).runs


@torch.no_grad()
def create_three_unit_model(activation_name):
    """The pre-activations are x₁ + 2, x₁ − 0.5 and x₁ − 1.5: dense, sparse and always negative on POINTS."""
    model = create_mlp((2, 3, 2), ACTIVATION_FACTORIES[activation_name], seed=0)
    model.linear1.weight.copy_(torch.tensor([[1.0, 0]] * 3))
    model.linear1.bias.copy_(torch.tensor([2, -0.5, -1.5]))
    return model


@pytest.mark.parametrize("activation_name", ACTIVATION_FACTORIES)
def test_statistics_distinguish_dead_from_sparse_units(activation_name):
    model = create_three_unit_model(activation_name)
    is_leaky = activation_name in LEAKY_ACTIVATIONS
    snapshot = record_unit_snapshot(model, POINTS, POINTS)
    activity = measure_unit_activity(model, POINTS, POINTS)
    assert snapshot.is_always_negative.tolist() == [False, False, True]
    assert snapshot.is_dead.tolist() == activity.is_dead.tolist() == [False, False, not is_leaky]
    assert activity.active_fractions.tolist() == [1, 0.25, 0]
    assert (activity.sparse_example, activity.inactive_example) == (1, 2)
    assert activity.is_active_on_grid[2].any()
    assert (snapshot.gradient_norms > 0).tolist() == [True, True, is_leaky]
    assert activity.zero_fraction == pytest.approx(0 if is_leaky else 7 / 12)


def test_swish_is_dead_only_after_slope_underflow():
    model = create_three_unit_model("swish")
    model.linear1.bias.data = torch.tensor([2.0, -20, -200])
    snapshot = record_unit_snapshot(model, POINTS, POINTS)
    assert snapshot.is_dead.tolist() == (snapshot.gradient_norms == 0).tolist() == [False, False, True]


def test_dead_tlu_has_threshold_gradient():
    model = create_three_unit_model("tlu")
    model.act1.tau.data = torch.tensor([3.5, 0, -1])
    snapshot = record_unit_snapshot(model, POINTS, POINTS)
    assert snapshot.is_dead.tolist() == [True, False, False]
    assert snapshot.gradient_norms[0] == 0 < snapshot.threshold_gradient_norms[0]


def test_initial_weights_are_independent_of_activation():
    expected = create_model("relu", -1.0, seed=4).state_dict()
    assert (expected["linear2.bias"] == -1).all()
    for activation_name in ACTIVATION_FACTORIES:
        actual = create_model(activation_name, -1.0, seed=4).state_dict()
        assert all(torch.equal(actual[key], tensor) for key, tensor in expected.items())


def test_negative_slopes_match_analytic_derivatives():
    x, slopes = compute_negative_slopes()
    sigmoid = 1 / (1 + np.exp(-x))
    tanh_softplus = np.tanh(np.log1p(np.exp(x)))
    expected_slopes = {
        "relu": 0,
        "leaky_relu": 0.01,
        "swish": sigmoid + x * sigmoid * (1 - sigmoid),
        "mish": tanh_softplus + x * sigmoid * (1 - tanh_softplus**2),
        "tlu": 0,
    }
    for name, expected in expected_slopes.items():
        np.testing.assert_allclose(slopes[name], expected, atol=1e-6)


def test_default_relu_run_is_sparse_with_few_dead_units():
    run = get_runs(DeadReLUConfig())["relu"]
    assert run.validation_accuracies[-1] > 0.98
    assert run.is_dead[-1].mean() < 0.1
    assert 0.4 < run.final_activity.zero_fraction < 0.6


@pytest.mark.parametrize("config", [DeadReLUConfig(learning_rate=0.5), DeadReLUConfig(outlier_count=8)])
def test_high_learning_rate_or_outliers_increase_dead_count(config):
    baseline_run, run = get_runs(DeadReLUConfig())["relu"], get_runs(config)["relu"]
    assert run.dead_counts.max() > 2 * baseline_run.dead_counts[-1]
    assert not any(snapshot.gradient_norms[snapshot.is_dead].any() for snapshot in run.snapshots)


def test_only_leaky_activations_recover_from_negative_bias():
    runs = get_runs(NEGATIVE_BIAS_CONFIG)
    for name in ("relu", "tlu"):
        assert runs[name].is_dead[:, HIDDEN_WIDTH:].all()
        assert not runs[name].is_revived.any()
        assert runs[name].validation_accuracies[-1] == 0.5
    for name in LEAKY_ACTIVATIONS:
        assert not runs[name].is_dead.any()
        assert runs[name].is_revived[-1].sum() > 10
        assert runs[name].validation_accuracies[-1] > 0.85


def test_sgd_stalls_leaky_relu_and_swish_uses_negative_units():
    runs = get_runs(NEGATIVE_BIAS_CONFIG._replace(optimizer="sgd"))
    assert runs["leaky_relu"].snapshots[0].gradient_norms.all()
    assert runs["leaky_relu"].validation_accuracies[-1] < 0.6
    assert runs["swish"].validation_accuracies[-1] > runs["swish"].final_activity.ablated_accuracy + 0.05


def test_diverged_runs_are_finite_and_deterministic():
    config = DeadReLUConfig(learning_rate=3.0, outlier_count=16)
    runs, repeated_runs = compare_activations(config).runs, compare_activations(config).runs
    for run, repeated_run in zip(runs.values(), repeated_runs.values(), strict=True):
        assert run.divergence_step
        assert run.final_activity is None
        assert all(np.isfinite([snapshot.loss, *snapshot.gradient_norms]).all() for snapshot in run.snapshots)
        assert run.divergence_step == repeated_run.divergence_step
        assert run.snapshots[-1].loss == repeated_run.snapshots[-1].loss
