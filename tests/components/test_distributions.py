import numpy as np

from dynalens.backend.analysis.distributions import compute_activation_histograms, depth_profile
from dynalens.backend.analysis.model_comparison import compare_aligned_layers
from dynalens.backend.models.registry import list_bundled_models
from dynalens.components.charts.model_comparison import plot_model_curves, plot_model_distributions
from dynalens.components.distributions import plot_activation_histograms, plot_sparsity_by_depth, ridgeline
from dynalens.components.theme import get_model_style, photo_series
from tests.support.figure_assertions import assert_plotted, assert_valid_figures, find_plotly_trace


def test_distribution_and_model_comparison_figures(trace_images):
    model_names = ["relu", "mish", "prelu", "dyrelu_c", "sk", "frn_tlu"]
    traces = [trace_images(name)[0] for name in model_names]
    styles = [get_model_style(list_bundled_models()[name]) for name in model_names]
    for model_trace in traces[-2:]:
        profile = depth_profile(model_trace)
        histogram_figure = plot_activation_histograms(profile.distributions[1], 300)
        assert_valid_figures(ridgeline(profile), plot_sparsity_by_depth(profile), histogram_figure)

    layers = compare_aligned_layers(traces, 1)
    curve_figure = plot_model_curves(layers, styles)
    distribution_figure = plot_model_distributions(layers, styles)
    assert_valid_figures(curve_figure, distribution_figure)
    relu_curve = find_plotly_trace(curve_figure, f"{styles[0].legend}, median")
    assert_plotted(relu_curve.y, np.maximum(relu_curve.x, 0))
    histogram = find_plotly_trace(distribution_figure, f"{styles[0].legend}, before")
    inputs = traces[0].layers[1].input_maps
    expected_counts, _ = np.histogram(inputs, histogram.x)
    np.testing.assert_allclose(histogram.y[:-1], expected_counts / inputs.size, atol=1e-3)


def test_relu_output_histograms_are_empty_below_zero(get_trace):
    relu_trace = get_trace("relu")
    layer_figure = plot_activation_histograms(compute_activation_histograms(relu_trace.layers[2]), 300)
    comparison_figure = plot_model_distributions(
        compare_aligned_layers([relu_trace, get_trace("frn_tlu")], 2),
        [photo_series("ReLU"), photo_series("TLU", 1)],
    )
    for histogram in layer_figure.data[1], comparison_figure.data[1]:
        assert histogram.line.shape == "hv"  # each y value extends from its x to the next x
        assert np.array(histogram.x)[np.nonzero(histogram.y)].min() == 0

    ridges = ridgeline(depth_profile(relu_trace)).data[3]
    x, y = np.array([ridges.x, ridges.y])
    assert ridges.line.shape == "hv"
    expected_baselines = np.arange(1, len(relu_trace.layers) + 1) + 0.4
    np.testing.assert_allclose(np.unique(y[x < 0]), expected_baselines, atol=1e-4)
