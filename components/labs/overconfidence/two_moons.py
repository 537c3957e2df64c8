"""The decision surface of a two-moons model, animated over `AXIS_LIMITS`."""

import numpy as np
import plotly.graph_objects as go

from dynalens.backend.labs.overconfidence.two_moons import AXIS_LIMITS, TwoMoonsResult
from dynalens.components.charts.animation import create_animated_figure, make_step_attributes, render_player
from dynalens.components.charts.primitives import DECORATION, make_line_trace
from dynalens.components.labs.common.decision_boundary import (
    make_heatmap_trace,
    make_plane_layout,
    make_point_traces,
)
from dynalens.components.labs.overconfidence.styles import METHOD_STYLES

_DEFAULT_STEP = 1  # an index into `AXIS_LIMITS`


def render_zoom_player() -> str:
    return render_player("Zoom out", [f"±{axis_limit:,}" for axis_limit in AXIS_LIMITS], _DEFAULT_STEP)


def plot_decision_surface(result: TwoMoonsResult, method: str) -> go.Figure:
    static_traces = list(make_point_traces(result.training_points))
    if method != "plain":  # outline the region that the training noise covers
        x, y = result.noise_limit * np.array([[-1, 1, 1, -1, -1], [-1, -1, 1, 1, -1]])
        static_traces.append(make_line_trace(x, y, "#333333", 1.5, "dash", **DECORATION))
    frames = [[make_heatmap_trace(grid.ticks, grid.probabilities)] for grid in result.grids[method]]
    layouts = [make_plane_layout(axis_limit) for axis_limit in AXIS_LIMITS]
    return create_animated_figure(static_traces, frames, AXIS_LIMITS, _DEFAULT_STEP, 330, layouts)


def render_surface_caption(result: TwoMoonsResult, method: str) -> str:
    confidence_spans = "".join(
        f"<span {make_step_attributes(step, _DEFAULT_STEP)}>{grid.mean_confidence:.0%}</span>"
        for step, grid in enumerate(result.grids[method])
    )
    return (
        f"<b>{METHOD_STYLES[method].label}</b> {result.validation_accuracies[method]:.0%} right; "
        f"on average {confidence_spans} sure in this view"
    )
