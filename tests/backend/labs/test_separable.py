from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from PIL import Image

from dynalens.backend import DynalensError
from dynalens.backend.labs.separable.cost import (
    BENCHMARK_ROUNDS,
    MAX_BENCHMARK_ELEMENTS,
    MAX_BENCHMARK_MACS,
    ConvConfig,
    PerConvType,
    compute_benchmark_map_size,
    compute_receptive_field_size,
    compute_reduction_factor,
    count_costs,
    count_layers_within_budget,
    create_meta_layers,
    measure_latency,
)
from dynalens.backend.labs.separable.factorization import (
    compose_weights,
    compute_intermediates,
    factorize_weight,
)
from dynalens.backend.models.metadata import get_model_metadata

CONFIGS = st.builds(
    ConvConfig,
    st.integers(1, 512),
    st.integers(1, 512),
    st.sampled_from([3, 5, 7]),
    st.integers(1, 224),
    st.integers(1, 4),
)


@pytest.mark.parametrize("source", ["designed", "trained", "random"])
def test_separable_output_equals_convolution_with_composed_weight(cat_image, get_model, source):
    model = get_model("relu")
    result = compute_intermediates(cat_image, model, source)
    preprocessing = get_model_metadata(model).preprocessing
    x = (result.input_image / 255 - preprocessing.mean) / preprocessing.std
    patches = np.lib.stride_tricks.sliding_window_view(x, (3, 3), axis=(0, 1))
    standard, depthwise = result.standard_weight, result.depthwise_weight
    composed = np.einsum("oc,cij->ocij", result.pointwise_weight, depthwise)
    assert_allclose(result.standard_maps, np.einsum("hwcij,ocij->ohw", patches, standard), atol=1e-4)
    assert_allclose(result.depthwise_maps, np.einsum("hwcij,cij->chw", patches, depthwise), atol=1e-4)
    assert_allclose(result.separable_maps, np.einsum("hwcij,ocij->ohw", patches, composed), atol=1e-4)
    if source == "designed":
        assert np.array_equal(standard, composed)
        assert result.relative_error < 1e-5
    else:
        assert not np.array_equal(standard, composed)
        assert result.relative_error > 0.05


def test_trained_filters_come_from_stem(cat_image, get_model):
    stem_weight = get_model("relu").conv_stem.weight.detach().numpy()
    for kernel in compute_intermediates(cat_image, get_model("relu"), "trained").standard_weight:
        assert any(np.array_equal(kernel, stem_kernel) for stem_kernel in stem_weight)


def test_factorization_recovers_separable_weight():
    weight = compose_weights(torch.randn(3, 3, 3), torch.randn(4, 3))
    assert_allclose(compose_weights(*factorize_weight(weight)), weight, atol=1e-5)


def test_factorization_is_locally_optimal():
    weight = torch.randn(4, 3, 3, 3)
    factors = factorize_weight(weight)
    for _ in range(20):
        perturbed_factors = (factor + 0.05 * torch.randn_like(factor) for factor in factors)
        assert compose_weights(*perturbed_factors).dist(weight) > compose_weights(*factors).dist(weight)


def test_seeded_runs_preserve_global_rng_state(get_model):
    model = get_model("relu")
    black_image = Image.new("RGB", (9, 9))
    rng_state = torch.get_rng_state()
    weight, same_seed_weight, other_seed_weight = (
        compute_intermediates(black_image, model, "random", seed).standard_weight for seed in (1, 1, 2)
    )
    measure_latency(ConvConfig(map_size=7), channels_last=True)
    assert np.array_equal(weight, same_seed_weight)
    assert not np.array_equal(weight, other_seed_weight)
    assert torch.equal(rng_state, torch.get_rng_state())


def test_default_config_parameter_counts():
    counts = count_costs(ConvConfig()).parameters
    assert (counts.standard, counts.separable, count_layers_within_budget(counts)) == (108, 39, 2)


def test_parameter_counts_quoted_on_page():
    counts = count_costs(ConvConfig(256, 256)).parameters
    assert (counts.standard, counts.separable, count_layers_within_budget(counts)) == (589_824, 67_840, 8)
    assert compute_reduction_factor(count_costs(ConvConfig(256, 1)).parameters) < 1


@given(CONFIGS)
def test_counts_match_formulas(config):
    in_channels, out_channels, kernel_size, map_size, multiplier = config
    kernel_area = kernel_size**2
    parameters, macs = count_costs(config)
    assert parameters == (
        kernel_area * in_channels * out_channels,
        multiplier * in_channels * (kernel_area + out_channels),
        multiplier * out_channels * (kernel_area + out_channels),
    )
    assert macs == tuple(count * map_size**2 for count in parameters)
    expected_ratio = multiplier * (1 / out_channels + 1 / kernel_area)
    assert 1 / compute_reduction_factor(macs) == pytest.approx(expected_ratio)


@given(st.builds(PerConvType, *[st.integers(1, 1000)] * 3))
def test_layer_count_within_budget_is_maximal(costs):
    depth = count_layers_within_budget(costs)
    assert depth == 0 or costs.separable + (depth - 1) * costs.stacked <= costs.standard
    assert costs.separable + depth * costs.stacked > costs.standard


def test_receptive_field_size_matches_gradient_support():
    layer = create_meta_layers(ConvConfig(2, 2, 5)).stacked.to_empty(device="cpu")
    for weight in layer.parameters():
        weight.data.fill_(1)
    x = torch.zeros(1, 2, 21, 21, requires_grad=True)
    layer(layer(layer(x)))[0, 0, 10, 10].backward()
    assert x.grad[0, 0, 10].count_nonzero() == compute_receptive_field_size(5, 3)


@given(CONFIGS)
def test_benchmark_map_size_is_within_limits(config):
    map_size = compute_benchmark_map_size(config)
    assert 1 <= map_size <= config.map_size
    assert max(count_costs(config).parameters) * map_size**2 <= MAX_BENCHMARK_MACS
    max_channel_count = max(config.in_channels, config.out_channels) * config.depth_multiplier
    assert max_channel_count * map_size**2 <= MAX_BENCHMARK_ELEMENTS


@pytest.mark.parametrize("config", [ConvConfig(in_channels=0), ConvConfig(kernel_size=4)])
def test_invalid_config_is_rejected(config):
    with pytest.raises(DynalensError, match="at least 1"):
        count_costs(config)


def test_latency_ignores_delayed_rounds(monkeypatch):
    timestamps = []
    for round_index in range(BENCHMARK_ROUNDS + 2):
        delay = 0 if round_index == 5 else 0.1
        for seconds in (0.004 + delay, 0.001, 0.001):
            timestamps += [0, seconds]
    clock = iter(timestamps)
    monkeypatch.setattr("dynalens.backend.models.profiling.time", Mock(perf_counter=lambda: next(clock)))
    latency = measure_latency(ConvConfig(map_size=7))
    assert compute_reduction_factor(latency.milliseconds) == pytest.approx(4)
