"""Figures of a model's values before and after its activation functions.

This module stays outside `charts` because the released notebook imports `ridgeline` from here.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import plotly.graph_objects as go

from dynalens.backend.analysis.distributions import ActivationHistograms, DepthProfile, Histogram
from dynalens.components.charts.primitives import (
    PlotlySpec,
    create_figure,
    make_axis,
    make_bar_trace,
    make_depth_axis,
    make_layer_click_targets,
    make_line_trace,
    make_marker_trace,
    round_to_list,
    set_csv_columns,
)
from dynalens.components.theme import AFTER_COLOR, BEFORE_COLOR, SECONDARY_PALETTE, SeriesStyle, with_opacity

RIDGE_HEIGHT = 1.5  # in rows of the ridgeline plot
SPARSITY_STYLES = {  # keyed by the fields of `Sparsity`
    "lower_branch": SeriesStyle("Lower-branch inputs", BEFORE_COLOR, "square-open"),
    "zero": SeriesStyle("Outputs exactly zero", AFTER_COLOR, "circle"),
    "negative": SeriesStyle("Outputs negative", SECONDARY_PALETTE[1], "triangle-down"),
    "inactive_channels": SeriesStyle("Inactive channels", SECONDARY_PALETTE[3], "x"),
}


def get_edge_range(distributions: Sequence[ActivationHistograms]) -> list[float]:
    edges = np.concatenate([distribution.before.edges for distribution in distributions])
    return [float(edges.min()), float(edges.max())]


def make_histogram_trace(histogram: Histogram, color: str, dash: str = "solid", **options: Any) -> PlotlySpec:
    """Plot steps at the bin edges, since a line between centers would cross zero. The CSV has centers."""
    y = [*histogram.fractions, histogram.fractions[-1]]
    trace = make_line_trace(histogram.edges, y, color, 1.5, dash, fill="tozeroy", **options)
    trace["line"]["shape"] = "hv"
    return trace | set_csv_columns(
        ["Value", "Share of values"], x=round_to_list(histogram.centers), y=round_to_list(histogram.fractions)
    )


def ridgeline(profile: DepthProfile) -> go.Figure:
    """Plot each layer's histograms, each normalized to its peak. A third panel has the floor fractions."""
    layer_count = len(profile.names)
    layer_numbers = list(range(1, layer_count + 1))
    low, high = get_edge_range(profile.distributions)
    panels = (
        ("Before", "x", BEFORE_COLOR, [distribution.before for distribution in profile.distributions]),
        ("After", "x2", AFTER_COLOR, [distribution.after for distribution in profile.distributions]),
    )
    traces = []
    for name, xaxis, color, histograms in panels:
        targets = make_layer_click_targets(profile.names, high - low, orientation="h", base=low, xaxis=xaxis)
        targets["text"] = [
            f"{text}<br>{histogram.out_of_range_fraction:.1%} of values lie beyond the axis"
            for text, histogram in zip(targets["text"], histograms, strict=True)
        ]
        traces += [targets, _make_ridge_trace(histograms, color, xaxis, name)]
    floor_title = "Zeros" if all(layer.floor_is_zero for layer in profile.distributions) else "At τ"
    floor_panel: PlotlySpec = {"orientation": "h", "xaxis": "x3"}
    traces += [
        make_layer_click_targets(profile.names, 1, **floor_panel),
        make_bar_trace(
            [distribution.after.floor_fraction for distribution in profile.distributions],
            layer_numbers,
            AFTER_COLOR,
            width=0.6,
            customdata=layer_numbers,
            hovertemplate="%{x:.1%}",
            **floor_panel,
            **set_csv_columns(["Share of values", "Layer"], name=floor_title),
        ),
    ]
    yaxis = make_depth_axis(layer_count) | {
        "range": [layer_count + 0.6, 0.8 - RIDGE_HEIGHT],
        "tickvals": [1, *range(5, layer_count + 1, 5)],
    }
    return create_figure(
        traces,
        500,
        xaxis=make_axis("Value before", domain=[0, 0.4], range=[low, high]),
        xaxis2=make_axis("Value after", domain=[0.44, 0.84], range=[low, high]),
        xaxis3=make_axis(
            floor_title, domain=[0.88, 1], range=[0, 1], tickvals=[0.5], tickformat=".0%", showgrid=True
        ),
        yaxis=yaxis,
    )


def _make_ridge_trace(histograms: Sequence[Histogram], color: str, xaxis: str, csv_name: str) -> PlotlySpec:
    """Return the outlines of all `histograms` as one trace, separated by NaN."""
    x_segments, y_segments = [], []
    for layer_number, histogram in enumerate(histograms, 1):
        bin_heights = RIDGE_HEIGHT * histogram.fractions / (histogram.fractions.max() or 1)
        x_segments.append([histogram.edges[0], *histogram.edges, np.nan])
        y_segments.append(layer_number + 0.4 - np.array([0, *bin_heights, 0, np.nan]))
    x, y = np.concatenate(x_segments, dtype=np.float32), np.concatenate(y_segments, dtype=np.float32)
    csv_options = set_csv_columns(
        ["Value", "Layer", "Share of values"],
        name=csv_name,
        x=[round_to_list(histogram.centers) for histogram in histograms],
        y=list(range(1, len(histograms) + 1)),
        z=[round_to_list(histogram.fractions) for histogram in histograms],
    )
    trace = make_line_trace(
        x, y, color, 0.7, fill="toself", fillcolor=with_opacity(color, 0.35), xaxis=xaxis, **csv_options
    )
    trace["line"]["shape"] = "hv"
    return trace


def plot_sparsity_by_depth(profile: DepthProfile) -> go.Figure:
    fractions = [[getattr(sparsity, field) for sparsity in profile.sparsities] for field in SPARSITY_STYLES]
    return plot_fractions_by_depth(profile.names, list(SPARSITY_STYLES.values()), fractions, "Share", 480)


def plot_fractions_by_depth(
    layer_names: Sequence[str],
    styles: Sequence[SeriesStyle],
    fractions_by_series: Sequence[Sequence[float]],
    y_title: str,
    height: int,
) -> go.Figure:
    layer_numbers = list(range(1, len(layer_names) + 1))
    traces = [make_layer_click_targets(layer_names, 1)]
    for style, fractions in zip(styles, fractions_by_series, strict=True):
        hover = style.legend + "<br>Layer %{x}: %{y:.1%}"
        traces.append(
            make_marker_trace(layer_numbers, fractions, style, customdata=layer_numbers, hovertemplate=hover)
        )
    return create_figure(
        traces,
        height,
        xaxis=make_depth_axis(len(layer_names)),
        yaxis=make_axis(y_title, range=[-0.02, 1.02], tickformat=".0%"),
    )


def make_histogram_traces(
    distribution: ActivationHistograms, after_color: str, names: Sequence[str], **options: Any
) -> list[PlotlySpec]:
    """Return a dotted trace for `distribution.before` and a solid one for `distribution.after`."""
    histogram_styles = (
        (distribution.before, BEFORE_COLOR, "dot", 0.12),
        (distribution.after, after_color, "solid", 0.35),
    )
    traces = []
    for (histogram, color, dash, opacity), name in zip(histogram_styles, names, strict=True):
        bin_labels = [f"{low:.3g} to {high:.3g}" for low, high in pairwise(histogram.edges)]
        trace_options = {
            "hovertemplate": "%{y:.1%} from %{text}",
            "fillcolor": with_opacity(color, opacity),
            "name": name,
            "text": [*bin_labels, bin_labels[-1]],
        }
        traces.append(make_histogram_trace(histogram, color, dash, **trace_options | options))
    return traces


def describe_floor_fraction(distribution: ActivationHistograms) -> str:
    """Describe the outputs that the histogram excludes from its bins."""
    floor_label = "exactly zero" if distribution.floor_is_zero else "at τ"
    return f"{distribution.after.floor_fraction:.0%} {floor_label}"


def make_value_axis(distributions: Sequence[ActivationHistograms], **options: Any) -> PlotlySpec:
    max_fraction = max(
        histogram.out_of_range_fraction
        for distribution in distributions
        for histogram in (distribution.before, distribution.after)
    )
    title = f"Value (up to {max_fraction:.1%} lie beyond this range)" if max_fraction else "Value"
    return make_axis(title, **options)


def plot_activation_histograms(distribution: ActivationHistograms, height: int) -> go.Figure:
    after_name = "After"
    if distribution.after.floor_fraction:
        after_name += f", and {describe_floor_fraction(distribution)}"
    return create_figure(
        make_histogram_traces(distribution, AFTER_COLOR, ["Before", after_name]),
        height,
        xaxis=make_value_axis([distribution]),
        yaxis=make_axis("Share of values", tickformat=".1~%", rangemode="tozero"),
    )
