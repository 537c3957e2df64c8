import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from dynalens.backend.analysis.distributions import (
    compute_activation_histograms,
    compute_axis_range,
    compute_histogram,
    compute_sparsity,
    compute_trimmed_range,
)
from dynalens.backend.instrumentation.layer_records import TLURecord

FLOAT_ARRAYS = arrays(np.float32, st.integers(1, 300), elements=st.floats(-50, 50, width=32))


@given(FLOAT_ARRAYS)
def test_histogram_counts_every_value_within_rounding(values):
    histogram = compute_histogram(values, (-10, 20), floor=np.zeros(1))
    cumulative_counts = (np.cumsum([histogram.underflow, *histogram.fractions]) * values.size).round()
    min_counts, max_counts = (
        (values[values != 0, None] < histogram.edges + tolerance).sum(0) for tolerance in (-1e-5, 1e-5)
    )
    assert (min_counts <= cumulative_counts).all()
    assert (cumulative_counts <= max_counts).all()
    assert histogram.floor_fraction == pytest.approx(np.mean(values == 0))
    total = histogram.fractions.sum() + histogram.floor_fraction + histogram.out_of_range_fraction
    assert total == pytest.approx(1)


def test_histogram_matches_numpy(get_trace):
    for layer in get_trace("relu").layers:
        histogram = compute_histogram(layer.input_maps, (-3.1, 4.7))
        expected_counts, _ = np.histogram(layer.input_maps, histogram.edges)
        np.testing.assert_allclose(histogram.fractions * layer.input_maps.size, expected_counts, atol=1.001)


@given(FLOAT_ARRAYS, st.floats(-5, 5, width=32, allow_subnormal=False))
def test_zero_and_tau_are_exact_bin_edges(values, tau):
    inputs = np.append(values, np.float32([-6, 6]))[None, None]
    thresholds = np.float32([tau])
    outputs = np.maximum(inputs, np.nextafter(thresholds, 9) if tau else 1e-20)
    layer = TLURecord(name="act", kind="tlu", input_maps=inputs, output_maps=outputs, thresholds=thresholds)
    before, after, _ = compute_activation_histograms(layer, value_range=(-6.3, 7.9))
    assert {0, tau} <= set(after.edges.tolist())
    assert not after.fractions[after.edges[:-1] < tau].any()
    fraction_below_tau = before.underflow + before.fractions[before.edges[:-1] < tau].sum()
    subnormal_fraction = np.mean((inputs != 0) & (abs(inputs) < 1e-37))
    assert fraction_below_tau == pytest.approx(np.mean(inputs < tau), abs=subnormal_fraction + 1e-9)


def test_trimmed_range_matches_order_statistics():
    normal_values = np.random.default_rng(0).normal(size=4000).astype(np.float32)
    for values in normal_values, np.maximum(normal_values, 0):
        assert compute_trimmed_range(values) == tuple(np.sort(values)[[20, -21]])


def test_axis_range_ignores_outlier():
    assert compute_axis_range([np.append(np.linspace(-1, 1, 1000), 1e6)]) == pytest.approx((-1, 1), abs=0.07)


def test_tlu_sparsity_and_floor_use_tau():
    tau = np.array([-1.5, 5], np.float32)
    inputs = np.array([[[-2, -1], [1, 3]]] * 2, np.float32)
    outputs = np.maximum(inputs, tau[:, None, None])
    layer = TLURecord(name="act", kind="tlu", input_maps=inputs, output_maps=outputs, thresholds=tau)
    assert compute_sparsity(layer)._asdict() == {
        "zero": 0,
        "negative": 2 / 8,
        "lower_branch": 5 / 8,
        "inactive_channels": 1 / 2,
    }
    assert compute_activation_histograms(layer, channel=0).after.floor_fraction == 1 / 4
