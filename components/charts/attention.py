"""Figures of Selective Kernel attention, by unit and by channel."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from dynalens.backend.analysis.attention import UnitComparison
from dynalens.components.charts.primitives import (
    DECORATION,
    PlotlySpec,
    create_figure,
    make_axis,
    make_band_trace,
    make_depth_axis,
    make_layer_click_targets,
    make_line_trace,
    make_marker_trace,
    set_csv_columns,
)
from dynalens.components.theme import ACCENT_COLOR, GRAY, SeriesStyle, with_opacity


def plot_attention_by_unit(units: Sequence[UnitComparison], styles: Sequence[SeriesStyle]) -> go.Figure:
    unit_numbers = list(range(1, len(units) + 1))
    low, high = np.array([np.quantile(unit.widest_branch_weights, [0.05, 0.95]) for unit in units]).T
    traces = [
        make_layer_click_targets([unit.name for unit in units], 1, noun="Unit"),
        make_band_trace(unit_numbers, low, high, GRAY, 0.2, name="Middle 90% of channels"),
        _make_uniform_weight_trace(units[0], len(units) + 1),
    ]
    means_by_image = np.array([unit.widest_branch_weights.mean(axis=1) for unit in units]).T
    for style, means in zip(styles, means_by_image, strict=True):
        hover = style.legend + "<br>Unit %{x}: %{y:.1%} on average"
        traces.append(
            make_marker_trace(unit_numbers, means, style, customdata=unit_numbers, hovertemplate=hover)
        )
    return create_figure(
        traces,
        250,
        xaxis=make_depth_axis(len(units), "Unit, from the photo to the prediction"),
        yaxis=_make_weight_axis(units[0], range=[max(0, low.min() - 0.03), min(1, high.max() + 0.03)]),
    )


def plot_attention_by_channel(
    unit: UnitComparison, styles: Sequence[SeriesStyle], selected_channel: int
) -> go.Figure:
    sorted_channels = np.argsort(unit.widest_branch_weights.mean(axis=0), kind="stable").tolist()
    channel_count = len(sorted_channels)
    marker_size = 7 if channel_count < 150 else 5
    traces = [_make_uniform_weight_trace(unit, channel_count + 1)]
    for style, weights in zip(styles, unit.widest_branch_weights, strict=True):
        traces.append(
            make_marker_trace(
                np.arange(1, channel_count + 1),
                weights[sorted_channels],
                style,
                mode="markers",
                marker={"symbol": style.symbol, "size": marker_size, "color": with_opacity(style.color, 0.8)},
                customdata=sorted_channels,
                hovertemplate=style.legend + "<br>Channel %{customdata}: %{y:.1%}",
                **set_csv_columns(["Channel", _format_weight_title(unit)], x=sorted_channels),
            )
        )
    selected_x = sorted_channels.index(selected_channel) + 1
    highlight = {
        "type": "line",
        "x0": selected_x,
        "x1": selected_x,
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "layer": "below",
        "line": {"color": with_opacity(ACCENT_COLOR, 0.35), "width": 9},
    }
    narrowest_branch, *_, widest_branch = unit.branch_names
    x_title = f"Channels, from most {narrowest_branch} to most {widest_branch}"
    return create_figure(
        traces,
        400,
        xaxis=make_axis(x_title, showticklabels=False, showgrid=False, zeroline=False),
        yaxis=_make_weight_axis(unit),
        shapes=[highlight],
    )


def _make_uniform_weight_trace(unit: UnitComparison, x_max: float) -> PlotlySpec:
    weight = 1 / len(unit.branch_names)
    return make_line_trace([0, x_max], [weight, weight], GRAY, 1.5, "dash", name="Even mix", **DECORATION)


def _make_weight_axis(unit: UnitComparison, **options: object) -> PlotlySpec:
    return make_axis(_format_weight_title(unit), tickformat=".2~%", **options)


def _format_weight_title(unit: UnitComparison) -> str:
    return f"Weight of the {unit.branch_names[-1]} branch"
