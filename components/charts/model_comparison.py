"""Figures that compare the aligned layers of several models."""

from collections.abc import Sequence

import plotly.graph_objects as go

from dynalens.backend.analysis.model_comparison import AlignedLayers
from dynalens.components.charts.primitives import (
    DECORATION,
    create_figure,
    hide_from_legend,
    make_axis,
    make_axis_suffix,
    make_band_trace,
    make_line_trace,
    make_marker_trace,
)
from dynalens.components.distributions import (
    describe_floor_fraction,
    get_edge_range,
    make_histogram_traces,
    make_value_axis,
)
from dynalens.components.theme import SeriesStyle


def plot_model_curves(layers: AlignedLayers, styles: Sequence[SeriesStyle]) -> go.Figure:
    """Plot each model's median curve, inside a band of the middle 90% of its channels."""
    band_traces, median_traces = [], []
    for index, (summary, style) in enumerate(zip(layers.summaries, styles, strict=True)):
        band = summary.band
        band_traces.append(
            make_band_trace(
                band.x,
                band.low,
                band.high,
                style.color,
                0.18,
                **hide_from_legend(f"{style.legend}, middle 90%"),
            )
        )
        # Staggered, so that each model's symbol is visible where curves coincide.
        marker_slice = slice(2 * index + 1, None, 2 * len(styles) + 5)
        median_traces += [
            make_line_trace(
                band.x,
                band.median,
                style.color,
                hovertemplate=style.legend + ", median channel<br>%{x:.2f} → %{y:.3f}",
                **hide_from_legend(f"{style.legend}, median"),
            ),
            make_marker_trace(
                band.x[marker_slice], band.median[marker_slice], style, mode="markers", **DECORATION
            ),
        ]
    return create_figure(
        band_traces + median_traces,
        420,
        xaxis=make_axis("Input", range=list(layers.value_range)),
        yaxis=make_axis("Output"),
    )


def plot_model_distributions(layers: AlignedLayers, styles: Sequence[SeriesStyle]) -> go.Figure:
    """Plot one row of histograms per model, all with the same axis ranges."""
    row_count = len(styles)
    distributions = [summary.distribution for summary in layers.summaries]
    traces, annotations, layout = [], [], {}
    for row, (distribution, style) in enumerate(zip(distributions, styles, strict=True)):
        suffix = make_axis_suffix(row)
        top = 1 - (row + 0.14) / row_count
        names = f"{style.legend}, before", f"{style.legend}, after"
        traces += make_histogram_traces(
            distribution, style.color, names, yaxis=f"y{suffix}", showlegend=False
        )
        layout[f"yaxis{suffix}"] = make_axis(
            domain=[1 - (row + 1) / row_count, top],
            range=[0, 1.05 * layers.max_bin_fraction],
            tickformat=".0%",
            nticks=3,
        )
        text = f"<b>{style.legend}</b><br>{describe_floor_fraction(distribution)}"
        position = {"xref": "paper", "yref": "paper", "x": 1, "y": top, "xanchor": "right", "yanchor": "top"}
        annotations.append(position | {"text": text, "align": "right", "showarrow": False})
    title_position = {"xref": "paper", "yref": "paper", "x": 0, "y": 0.5, "xshift": -60, "textangle": -90}
    annotations.append(title_position | {"text": "Share of values", "font": {"size": 13}, "showarrow": False})
    xaxis = make_value_axis(distributions, anchor=f"y{row_count}", range=get_edge_range(distributions))
    return create_figure(traces, 440, xaxis=xaxis, annotations=annotations, **layout)
