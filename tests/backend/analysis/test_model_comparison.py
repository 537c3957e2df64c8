import numpy as np

from dynalens.backend.analysis.model_comparison import compare_aligned_layers


def test_shared_bin_edges_include_zero_and_min_tau(get_trace):
    relu, tlu = compare_aligned_layers([get_trace("relu"), get_trace("frn_tlu")], 2).summaries
    np.testing.assert_array_equal(relu.distribution.after.edges, tlu.distribution.after.edges)
    assert {0, tlu.layer.thresholds.min()} <= set(relu.distribution.after.edges)


def test_aligned_variants_share_shapes_and_bins(get_trace):
    traces = [get_trace(model_name) for model_name in ("relu", "dyrelu_b", "sk", "frn_tlu")]
    for layer_index in range(35):
        summaries = compare_aligned_layers(traces, layer_index).summaries
        assert len({summary.layer.output_maps.shape for summary in summaries}) == 1
        assert len({tuple(summary.distribution.after.edges) for summary in summaries}) == 1
        relu_band = summaries[0].band
        np.testing.assert_allclose(relu_band.median, np.maximum(relu_band.x, 0))
