import numpy as np
import pytest

from dynalens.backend import trace
from dynalens.backend.analysis.curves import compare_photos
from dynalens.components.curves import (
    layer_curves,
    plot_channel_curves,
    plot_relu_deviation,
    plot_shapes_by_depth,
)
from dynalens.components.theme import photo_series
from tests.support.figure_assertions import assert_plotted, assert_valid_figures, find_plotly_trace


@pytest.mark.parametrize("model_name", ["dyrelu_a", "dyrelu_b", "dyrelu_c"])
def test_curve_figures(trace_images, image_styles, model_name):
    comparisons = compare_photos(trace_images(model_name))
    assert_valid_figures(plot_relu_deviation(comparisons, image_styles), plot_shapes_by_depth(comparisons))
    for layer in comparisons[::16]:
        layer_figure = layer_curves(layer, image_styles, [0, 1, 2])
        centered_figure = layer_curves(layer, image_styles, [3], subtract_mean=True)
        channel_figure = plot_channel_curves(layer, image_styles, 3)
        assert_valid_figures(layer_figure, centered_figure, channel_figure)
        slopes, intercepts = layer.layers[-1].broadcast_coefficients()
        for figure, label, channel in (layer_figure, "channel 0", 0), (channel_figure, "curve", 3):
            curve = find_plotly_trace(figure, f"{image_styles[-1].label}, {label}")
            assert_plotted(curve.y, (np.outer(curve.x, slopes[channel]) + intercepts[channel]).max(axis=1))


def test_curve_figures_with_mixed_layer_kinds(mixed_model, cat_image):
    comparisons = compare_photos([trace(mixed_model, cat_image)])
    styles = [photo_series("Photo")]
    assert_valid_figures(
        plot_relu_deviation(comparisons, styles),
        layer_curves(comparisons[0], styles, [0, 1]),
        plot_channel_curves(comparisons[0], styles, 3),
    )
