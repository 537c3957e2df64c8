"""Animated decision boundaries and accuracies of DY-ReLU and its ReLU baselines."""

import plotly.graph_objects as go

from dynalens.backend.labs.build_dyrelu.static_baseline import GRID_LIMIT, SNAPSHOT_STEPS, BaselineComparison
from dynalens.components.charts.animation import create_animated_figure, make_step_attributes
from dynalens.components.html.elements import render_badge
from dynalens.components.labs.common.decision_boundary import (
    make_heatmap_trace,
    make_plane_layout,
    make_point_traces,
)
from dynalens.components.labs.common.training_animation import plot_animated_accuracy
from dynalens.components.theme import GRAY, SeriesStyle, get_variant_style

MODEL_STYLES = {
    "static": get_variant_style("ReLU", "relu"),
    "dynamic": get_variant_style("DY-ReLU-B", "dyrelu_b"),
    "wide": SeriesStyle("Wider ReLU", GRAY, "square"),
}
_LAST_SNAPSHOT_INDEX = len(SNAPSHOT_STEPS) - 1


def plot_decision_boundary(comparison: BaselineComparison, model_name: str) -> go.Figure:
    grids = comparison.results[model_name].probability_grids
    return create_animated_figure(
        make_point_traces(comparison.training_points),
        [[make_heatmap_trace(comparison.ticks, grid)] for grid in grids],
        SNAPSHOT_STEPS,
        _LAST_SNAPSHOT_INDEX,
        300,
        **make_plane_layout(GRID_LIMIT),
    )


def render_model_caption(comparison: BaselineComparison, model_name: str) -> str:
    result = comparison.results[model_name]
    accuracy_frames = "".join(
        f"<b {make_step_attributes(index, _LAST_SNAPSHOT_INDEX)}>{accuracy:.1%}</b>"
        for index, accuracy in enumerate(result.validation_accuracies)
    )
    return (
        f"<b>{render_badge(MODEL_STYLES[model_name])}</b><br><small>{result.width} units a layer · "
        f"{result.parameter_count:,} parameters · {accuracy_frames} right</small>"
    )


def plot_validation_accuracy(comparison: BaselineComparison) -> go.Figure:
    curves = {MODEL_STYLES[name]: result.validation_accuracies for name, result in comparison.results.items()}
    return plot_animated_accuracy(SNAPSHOT_STEPS, curves)
