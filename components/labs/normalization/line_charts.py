"""Line charts that the ε and TLU sections share."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import plotly.graph_objects as go

from dynalens.backend.array_types import FloatArray
from dynalens.components.charts.primitives import PlotlySpec, create_figure, make_axis, make_line_trace
from dynalens.components.labs.normalization.styles import CHART_HEIGHT


class LineStyle(NamedTuple):
    label: str
    color: str
    width: float
    dash: str


def make_styled_trace(x: FloatArray, y: FloatArray, style: LineStyle) -> PlotlySpec:
    trace = make_line_trace(
        x,
        y,
        style.color,
        style.width,
        style.dash,
        name=style.label,
        hovertemplate=style.label + ": %{y:.3~g}",
    )
    # Round to significant digits: a fixed number of decimals would round tiny values to 0.
    return trace | {"y": [float(f"{value:.4g}") for value in y]}


def make_log_axis(title: str, **options: object) -> PlotlySpec:
    return make_axis(title, type="log", exponentformat="power", minorloglabels="none", **options)


def plot_by_training_step(
    series: Mapping[str, FloatArray], styles: Mapping[str, LineStyle], yaxis: PlotlySpec
) -> go.Figure:
    traces = [
        make_styled_trace(np.arange(len(values), dtype=float), values, styles[name])
        for name, values in series.items()
    ]
    return create_figure(traces, CHART_HEIGHT, xaxis=make_axis("Training step", zeroline=False), yaxis=yaxis)


def plot_training_losses(losses: Mapping[str, FloatArray], styles: Mapping[str, LineStyle]) -> go.Figure:
    return plot_by_training_step(losses, styles, make_axis("Loss", rangemode="tozero"))
