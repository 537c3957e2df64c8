"""Tests of the components that have too few for a file each, and of `assert_valid_figures`."""

import json

import numpy as np
import plotly.graph_objects as go
import pytest
from PIL import Image
from scipy.special import softmax

from dynalens.assets import EXAMPLE_COMPARISON_PATH
from dynalens.backend import Effect, Silence, attribute, rank_layers, trace
from dynalens.backend.analysis.leaderboard import build_leaderboards
from dynalens.backend.models.model_card import EpochSummary
from dynalens.backend.models.profiling import Timing
from dynalens.backend.models.registry import list_bundled_models
from dynalens.backend.samples import samples
from dynalens.backend.training.comparison.results import Comparison
from dynalens.components.charts.attribution import plot_attribution
from dynalens.components.charts.interventions import (
    plot_changes_by_depth,
    plot_curve_change,
    plot_layer_ranking,
    plot_probability_changes,
)
from dynalens.components.charts.leaderboard import plot_accuracy_against_cost, plot_learning_curves
from dynalens.components.charts.training import (
    plot_accuracy_differences,
    plot_curves_by_epoch,
    plot_deviation_by_epoch,
    plot_metric_by_epoch,
)
from dynalens.components.html.feature_maps import ColorScale, create_thumbnail
from dynalens.components.html.tables import render_leaderboard_table
from tests.support.figure_assertions import assert_plotted, assert_valid_figures, find_plotly_trace


@pytest.mark.parametrize(
    "data",
    [
        [],
        [go.Scatter(x=[], y=[])],
        [go.Scatter(x=[0], y=[np.nan])],
        [go.Bar(x=[1], y=[1], meta="decoration")],
    ],
)
def test_assert_valid_figures_fails_without_finite_data(data):
    with pytest.raises(AssertionError):
        assert_valid_figures(go.Figure(data))


@pytest.mark.parametrize("image", [Image.new("RGB", (1, 1)), samples()[0].path], ids=["black", "horn"])
def test_intervention_and_attribution_figures(image, get_model):
    model = get_model("relu")
    effect = Effect(trace(model, image), trace(model, image, [Silence()]))
    probability_figure = plot_probability_changes(effect)
    depth_figure = plot_changes_by_depth(effect)
    assert_valid_figures(
        probability_figure,
        depth_figure,
        plot_curve_change(effect.before.layers[3], effect.after.layers[3], 0),
        plot_layer_ranking(rank_layers(model, [effect.before], Silence())),
        plot_attribution(attribute(model, effect.before, "integrated_gradients", steps=2)),
    )
    top_class = effect.before.logits.argmax()
    for name, model_trace in ("Before", effect.before), ("After", effect.after):
        bars = find_plotly_trace(probability_figure, name)
        assert_plotted(bars.x[0], softmax(model_trace.logits)[top_class])
    assert_plotted(depth_figure.data[1].y, 1)  # a zeroed output is a relative change of 1


def test_training_figures_of_example_comparison():
    comparison = Comparison.model_validate(json.loads(EXAMPLE_COMPARISON_PATH.read_bytes())["details"])
    baseline, dyrelu, _ = comparison.results
    curve_figures = [
        plot_curves_by_epoch(history, 1)[0] for history in (dyrelu.histories[0], dyrelu.histories[0][:1])
    ]
    difference_figure = plot_accuracy_differences(comparison)
    top1_figure = plot_metric_by_epoch(comparison.results, "top1", comparison.epochs)
    deviation_figure = plot_deviation_by_epoch(dyrelu, comparison.epochs)
    assert_valid_figures(*curve_figures, difference_figure, top1_figure, deviation_figure)
    assert difference_figure.data[1].x[0] == pytest.approx(dyrelu.top1 - baseline.top1, abs=0.01)
    final_means = [line.y[-1] for line in top1_figure.data if line.showlegend]
    assert final_means == pytest.approx([result.top1 for result in comparison.results], abs=0.1)


def test_leaderboard_shows_seeds_and_learning_curves():
    card = list_bundled_models()["sk"]
    score = card.score.model_copy(update={"top1_by_seed": (72, 67, 71)})
    history = (EpochSummary(epoch=1, loss=2, top1=40), EpochSummary(epoch=2, loss=1, top1=70))
    card = card.model_copy(update={"score": score, "history": history})
    [leaderboard] = build_leaderboards({"sk": card}, {"sk": Timing(1, 2, 3)})
    cost_figure = plot_accuracy_against_cost(leaderboard, "latency")
    learning_figure = plot_learning_curves(leaderboard)
    assert_valid_figures(cost_figure, learning_figure)
    assert [list(line.y) for line in cost_figure.data[:2]] == [[70], [72, 67, 71]]
    assert [list(line.y) for line in learning_figure.data] == [[40, 70]]
    assert "67.0–72.0 (3)" in render_leaderboard_table(leaderboard)


@pytest.mark.filterwarnings("error")
def test_constant_map_has_one_color():
    assert len(np.unique(create_thumbnail(np.zeros((4, 4))).reshape(-1, 3), axis=0)) == 1


@pytest.mark.filterwarnings("error")
def test_signed_map_has_diverging_colors():
    signed_map = np.array([[-2.0, 0, 1]])
    negative_rgb, zero_rgb, positive_rgb = ColorScale.from_maps([signed_map]).to_rgb(signed_map)[0].tolist()
    assert np.argmax(negative_rgb) == 2  # blue
    assert len(set(zero_rgb)) == 1  # gray
    assert np.argmax(positive_rgb) == 0  # red
