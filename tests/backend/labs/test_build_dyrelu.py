from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from dynalens.backend import DynalensError
from dynalens.backend.instrumentation.layer_records import DyReLURecord
from dynalens.backend.labs.build_dyrelu.hyper_function import compute_intermediates, count_dynamic_values
from dynalens.backend.labs.build_dyrelu.piecewise_linear import (
    PRESETS,
    LinearPieces,
    compute_linear_regions,
    compute_upper_envelope,
)
from dynalens.backend.labs.build_dyrelu.static_baseline import (
    SNAPSHOT_STEPS,
    compare_with_static_baseline,
    create_models,
)
from dynalens.backend.labs.common.validation import generate_point_splits
from dynalens.backend.models.profiling import count_parameters

COEFFICIENTS = st.integers(-100, 100).map(lambda hundredths: hundredths / 100)


@pytest.mark.parametrize(
    ("preset_name", "activation"),
    [("ReLU", F.relu), ("LeakyReLU", F.leaky_relu), ("PReLU", nn.PReLU()), ("SE", lambda x: 0.6 * x)],
)
def test_presets_match_reference_activations(preset_name, activation):
    envelope = compute_upper_envelope(PRESETS[preset_name])
    np.testing.assert_allclose(envelope.y, activation(torch.tensor(envelope.x)).detach(), atol=1e-6)


@given(st.lists(st.tuples(COEFFICIENTS, COEFFICIENTS), min_size=1, max_size=4))
def test_upper_envelope_values_and_breakpoint_count(pairs):
    envelope = compute_upper_envelope(LinearPieces(*zip(*pairs, strict=True)))
    x = np.linspace(-2, 2, 997)
    expected = np.max([slope * x + intercept for slope, intercept in pairs], axis=0)
    np.testing.assert_allclose(np.interp(x, envelope.x, envelope.y), expected, atol=1e-5)
    assert len(envelope.breakpoints) == len(pairs) - len(envelope.unused_indices) - 1


@pytest.mark.parametrize(("preset_name", "expected"), [("Three lines", 2), ("Maxout", 3)])
def test_three_regions_meet_only_for_maxout(preset_name, expected):
    ticks, piece_indices = compute_linear_regions(PRESETS[preset_name])
    patches = np.lib.stride_tricks.sliding_window_view(piece_indices.reshape(len(ticks), -1), (3, 3))
    region_counts = sum((patches == index).any(axis=(2, 3)).astype(int) for index in range(3))
    assert region_counts.max() == expected


@pytest.mark.parametrize("model_name", ["dyrelu_a", "dyrelu_b", "dyrelu_c"])
def test_intermediates_match_traced_coefficients(model_name, get_model, get_trace):
    for layer in get_trace(model_name).filter_layers(DyReLURecord):
        actual = compute_intermediates(get_model(model_name), layer).coefficients
        np.testing.assert_allclose(actual, np.hstack([layer.slopes, layer.intercepts]), atol=1e-5)


def test_intermediates_match_paper_formulas(get_model, get_trace):
    model = get_model("dyrelu_b")
    layer = get_trace("dyrelu_b").layers[32]
    intermediates = compute_intermediates(model, layer)
    weights = {key: tensor.numpy() for key, tensor in model.get_submodule(layer.name).state_dict().items()}
    z = weights["expand.weight"] @ intermediates.reduced.clip(0) + weights["expand.bias"]
    expected_values = (
        layer.input_maps.mean(axis=(1, 2)),
        weights["reduce.weight"] @ intermediates.pooled + weights["reduce.bias"],
        z.reshape(4, -1).T,
        2 / (1 + np.exp(-intermediates.expanded)) - 1,
        [1, 0, 0, 0] + intermediates.delta * [1, 1, 0.5, 0.5],
    )
    for actual, expected in zip(intermediates, expected_values, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)
    shifted_layer = replace(layer, input_maps=np.roll(layer.input_maps, 1, axis=2))
    shifted_coefficients = compute_intermediates(model, shifted_layer).coefficients
    np.testing.assert_allclose(shifted_coefficients, intermediates.coefficients, atol=1e-5)


def test_compute_intermediates_rejects_static_layer(get_model, get_trace):
    with pytest.raises(DynalensError, match="not a DY-ReLU"):
        compute_intermediates(get_model("dyrelu_b"), get_trace("dyrelu_b").layers[-1])


def test_dynamic_value_counts_match_paper(get_trace):
    layers = [get_trace(f"dyrelu_{variant}").layers[0] for variant in "abc"]
    assert [count_dynamic_values(layer) for layer in layers] == [4, 4 * 16, 4 * 16 + 64 * 64]


@pytest.mark.parametrize("width", [2, 4, 8])
def test_baselines_match_initial_output_and_parameter_count(width):
    static, dynamic, wide = create_models(width, seed=3).values()
    x = torch.randn(50, 2)
    torch.testing.assert_close(dynamic(x), static(x))
    assert 1 <= count_parameters(wide) / count_parameters(dynamic) < 1.15


def test_point_splits_are_disjoint():
    training_points, validation_points = generate_point_splits("spirals", 300, seed=0)
    assert set(map(tuple, training_points.x.tolist())).isdisjoint(map(tuple, validation_points.x.tolist()))


def test_dynamic_outperforms_static_and_matches_wide_baseline():
    static, dynamic, wide = compare_with_static_baseline("spirals", 4, 0).results.values()
    assert (static.parameter_count, dynamic.parameter_count, wide.parameter_count) == (42, 410, 434)
    assert len(dynamic.probability_grids) == len(dynamic.validation_accuracies) == len(SNAPSHOT_STEPS)
    np.testing.assert_allclose(dynamic.probability_grids[0], static.probability_grids[0], atol=1e-6)
    assert dynamic.validation_accuracies[-1] > static.validation_accuracies[-1] + 0.05
    assert dynamic.validation_accuracies[-1] == pytest.approx(wide.validation_accuracies[-1], abs=0.05)
