"""Animated training curves: static lines, each with a marker at the player's current step."""

from collections.abc import Mapping, Sequence

import plotly.graph_objects as go

from dynalens.backend.array_types import FloatArray, IndexArray
from dynalens.components.charts.animation import create_animated_figure, render_player
from dynalens.components.charts.primitives import PlotlySpec, make_axis, make_line_trace, make_marker_trace
from dynalens.components.theme import SeriesStyle


def render_step_player(steps: Sequence[int]) -> str:
    """The initial frame is the last step."""
    return render_player("Training step", [f"Step {step}" for step in steps], len(steps) - 1)


def plot_animated_curves(
    steps: Sequence[int], curves: Mapping[SeriesStyle, FloatArray | IndexArray], yaxis: PlotlySpec
) -> go.Figure:
    """A curve with fewer values than `steps` is labeled as diverged."""
    static_traces = []
    for style, values in curves.items():
        name = f"{style.legend} (diverged)" if len(values) < len(steps) else style.legend
        hover_template = f"{style.legend}<br>Step %{{x}}: %{{y}}"
        trace = make_marker_trace(
            steps[: len(values)], values, style, hovertemplate=hover_template, name=name
        )
        trace["marker"] |= {"size": 6, "maxdisplayed": 8}
        static_traces.append(trace)
    static_traces[-1]["line"]["dash"] = "dot"  # the top trace often coincides with ReLU's

    def make_cursor_trace(style: SeriesStyle, index: int) -> PlotlySpec:
        index = min(index, len(curves[style]) - 1)
        marker = {"symbol": style.symbol, "size": 12, "color": style.color}
        options: PlotlySpec = {"mode": "markers", "marker": marker, "meta": {"csv": {"x": [], "y": []}}}
        return make_line_trace([steps[index]], [curves[style][index]], style.color, **options)

    frames = [[make_cursor_trace(style, index) for style in curves] for index in range(len(steps))]
    xaxis = make_axis("Training step", range=[-0.03 * steps[-1], 1.03 * steps[-1]], zeroline=False)
    return create_animated_figure(static_traces, frames, steps, len(steps) - 1, 250, xaxis=xaxis, yaxis=yaxis)


def plot_animated_accuracy(steps: Sequence[int], curves: Mapping[SeriesStyle, FloatArray]) -> go.Figure:
    min_accuracy = min(0.5, *(float(values.min()) for values in curves.values()))
    yaxis = make_axis(
        "Validation accuracy", range=[min_accuracy - 0.04, 1.04], tickformat=".0%", hoverformat=".1%"
    )
    return plot_animated_curves(steps, curves, yaxis)
