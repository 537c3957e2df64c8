import numpy as np
import pytest

from dynalens.backend.labs.build_dyrelu.hyper_function import compute_intermediates
from dynalens.backend.labs.build_dyrelu.piecewise_linear import (
    PRESETS,
    LinearPieces,
    compute_linear_regions,
    compute_upper_envelope,
)
from dynalens.backend.labs.build_dyrelu.static_baseline import compare_with_static_baseline
from dynalens.components.labs.build_dyrelu.hyper_function import (
    plot_delta,
    plot_expanded,
    plot_pooled,
    plot_reduced,
)
from dynalens.components.labs.build_dyrelu.piecewise_linear import plot_linear_regions, plot_upper_envelope
from dynalens.components.labs.build_dyrelu.static_baseline import (
    plot_decision_boundary,
    plot_validation_accuracy,
)
from dynalens.components.labs.build_dyrelu.variants import plot_variant_curves
from dynalens.components.theme import photo_series
from tests.support.figure_assertions import assert_plotted, assert_valid_figures, find_plotly_trace


@pytest.mark.parametrize("pieces", [*PRESETS.values(), LinearPieces((0.0,) * 4, (0.0,) * 4)])
def test_piecewise_linear_figures(pieces):
    figure = plot_upper_envelope(compute_upper_envelope(pieces))
    assert_valid_figures(figure, plot_linear_regions(compute_linear_regions(pieces)))
    envelope = find_plotly_trace(figure, "Their maximum")
    assert_plotted(envelope.y, (np.outer(envelope.x, pieces.slopes) + pieces.intercepts).max(axis=1))


def test_hyper_function_and_variant_figures(get_model, get_trace):
    style = photo_series("Cat")
    layer = get_trace("dyrelu_b").layers[32]
    intermediates = compute_intermediates(get_model("dyrelu_b"), layer)
    pooled_figure = plot_pooled(intermediates, 5, style)
    assert_valid_figures(
        pooled_figure,
        plot_reduced(intermediates, style),
        plot_expanded(intermediates, 5),
        plot_delta(intermediates, 5),
        plot_variant_curves(layer, style),
    )
    assert_plotted(pooled_figure.data[0].y, layer.input_maps.mean(axis=(1, 2)))


def test_static_baseline_figures():
    comparison = compare_with_static_baseline("rings", 2, 0)
    assert_valid_figures(plot_decision_boundary(comparison, "dynamic"), plot_validation_accuracy(comparison))
