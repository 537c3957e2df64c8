"""Figures of DY-ReLU's curves, for a whole model, one layer or one channel.

This module stays outside `charts` because the released notebook imports `layer_curves` from here.
"""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import plotly.graph_objects as go

from dynalens.backend.analysis.curves import (
    CURVE_SHAPES,
    ChannelCurve,
    LayerComparison,
    QuantileBand,
    compute_channel_curve,
    compute_static_curve,
)
from dynalens.backend.analysis.distributions import ValueRange, compute_axis_range, compute_histogram
from dynalens.backend.analysis.tracing.token_grid import reshape_tokens_to_grid
from dynalens.backend.array_types import FloatArray
from dynalens.components.charts.primitives import (
    DECORATION,
    PlotlySpec,
    add_hatch_pattern,
    create_figure,
    hide_from_legend,
    make_axis,
    make_band_trace,
    make_bar_trace,
    make_depth_axis,
    make_layer_click_targets,
    make_line_trace,
    make_marker_trace,
)
from dynalens.components.distributions import make_histogram_trace
from dynalens.components.theme import GRAY, SeriesStyle, with_opacity

EXTRA_CHANNEL_DASHES = ("dot", "longdash")  # one per channel that is plotted in addition to the selected one
# One per element of CURVE_SHAPES. The colors differ in lightness as well as in hue.
SHAPE_COLORS = (with_opacity(GRAY, 0.45), "#7FCDBB", "#6A3FB5", "#D9A400", "#B2182B")
SHAPE_HATCHES = ("", "/", "\\", "-", "x")


def plot_relu_deviation(comparisons: Sequence[LayerComparison], styles: Sequence[SeriesStyle]) -> go.Figure:
    """Plot each layer's distance from ReLU, with one line per image."""
    layer_numbers = list(range(1, len(comparisons) + 1))
    deviations = np.array([layer.relu_deviation for layer in comparisons]).T
    y_max = 1.18 * float(deviations.max()) or 1.0
    traces = [make_layer_click_targets([layer.name for layer in comparisons], y_max)]
    if len(styles) > 1:
        traces.append(
            make_bar_trace(
                layer_numbers,
                [layer.score for layer in comparisons],
                with_opacity(GRAY, 0.6),
                width=0.6,
                name="Gap between photos",
                customdata=layer_numbers,
                hovertemplate="Layer %{x}: the photos differ by %{y:.1%}",
            )
        )
    for style, deviation in zip(styles, deviations, strict=True):
        hover = style.legend + "<br>Layer %{x}: %{y:.1%} from ReLU"
        traces.append(
            make_marker_trace(layer_numbers, deviation, style, customdata=layer_numbers, hovertemplate=hover)
        )
    dividers, annotations = _make_stage_markers(comparisons, y_max)
    return create_figure(
        traces,
        290,
        xaxis=make_depth_axis(len(comparisons)),
        yaxis=make_axis("Distance from ReLU", range=[0, y_max], tickformat=".0%"),
        shapes=dividers,
        annotations=annotations,
    )


def _make_stage_markers(
    comparisons: Sequence[LayerComparison], y_max: float
) -> tuple[list[PlotlySpec], list[PlotlySpec]]:
    """Return the dividers between runs of layers with equal map size, and an annotation for each run."""
    dividers: list[PlotlySpec] = []
    annotations: list[PlotlySpec] = []
    x_start = 0.5
    map_sizes = [reshape_tokens_to_grid(layer.layers[0].output_maps).shape[-1] for layer in comparisons]
    for map_size, stage in groupby(map_sizes):
        layer_count = len(list(stage))
        line = {"color": with_opacity(GRAY, 0.4), "width": 1, "dash": "dot"}
        dividers.append({"type": "line", "x0": x_start, "x1": x_start, "y0": 0, "y1": y_max, "line": line})
        annotation = {"text": f"{map_size}px", "font": {"size": 10}, "showarrow": False}
        annotations.append(annotation | {"x": x_start + layer_count / 2, "y": y_max, "yanchor": "top"})
        x_start += layer_count
    return dividers[1:], annotations


def make_static_reference_trace(x: FloatArray, ceiling: float | None = None) -> PlotlySpec:
    name = "Static ReLU6" if ceiling else "Static ReLU"
    return make_line_trace(x, compute_static_curve(x, ceiling), GRAY, 1.5, "dash", name=name)


def layer_curves(
    layer: LayerComparison,
    styles: Sequence[SeriesStyle],
    channels: Sequence[int],
    *,
    subtract_mean: bool = False,
) -> go.Figure:
    """Plot all channels as a band and `channels` as lines, the first in bold, above the input histograms."""
    selected_channel, *extra_channels = channels
    extra_lines = list(zip(extra_channels, EXTRA_CHANNEL_DASHES, strict=False))
    x, y = layer.compute_curves(layer.value_range, channels, subtract_mean=subtract_mean)
    band = QuantileBand.from_curves(x, y)
    traces = [
        make_band_trace(x, band.min, band.max, GRAY, 0.14, name="All channels"),
        make_band_trace(x, band.low, band.high, GRAY, 0.28, name="Middle 90%"),
    ]
    if not subtract_mean:
        traces.append(make_static_reference_trace(x, layer.layers[0].ceiling))
    out_of_range_fraction = 0.0
    for style, curves, record in zip(styles, y, layer.layers, strict=True):
        for channel, dash in extra_lines:
            name_options = hide_from_legend(f"{style.legend}, channel {channel}")
            traces.append(make_line_trace(x, curves[channel], style.color, 1.3, dash, **name_options))
        name = f"{style.legend}, channel {selected_channel}"
        hover = name + "<br>%{x:.2f} → %{y:.3f}"
        curve = curves[selected_channel]
        end_marker = {"symbol": style.symbol, "size": 9, "color": style.color}
        histogram = compute_histogram(record.input_maps, layer.value_range)
        out_of_range_fraction = max(out_of_range_fraction, histogram.out_of_range_fraction)
        traces += [
            make_line_trace(
                x, curve, style.color, 3, hovertemplate=hover, meta="curve", **hide_from_legend(name)
            ),
            make_marker_trace(x[-1:], curve[-1:], style, mode="markers", marker=end_marker, **DECORATION),
            make_histogram_trace(
                histogram,
                style.color,
                yaxis="y2",
                fillcolor=with_opacity(style.color, 0.15),
                **hide_from_legend(style.legend),
            ),
        ]
    for channel, dash in extra_lines:
        traces.append(_make_channel_click_targets(x, y[:, channel], channel, dash))
    return create_figure(
        traces,
        410,
        xaxis=make_axis(f"Input ({out_of_range_fraction:.1%} lie beyond this range)", anchor="y2"),
        yaxis=make_axis("Output minus the photos' mean" if subtract_mean else "Output", domain=[0.23, 1]),
        yaxis2=make_axis("Inputs", domain=[0, 0.17], tickformat=".0%", nticks=3, rangemode="tozero"),
        hoverdistance=40,
    )


def _make_channel_click_targets(x: FloatArray, curves: FloatArray, channel: int, dash: str) -> PlotlySpec:
    """Plotly reports clicks only on markers, so transparent ones are placed along each of `curves`."""
    marker_x, marker_y = np.tile(x[::5], len(curves)), curves[:, ::5].ravel()
    return make_line_trace(
        marker_x,
        marker_y,
        GRAY,
        dash=dash,
        mode="markers",
        marker={"color": with_opacity(GRAY, 0)},
        customdata=[channel] * len(marker_x),
        name=f"Channel {channel}",
        hovertemplate=f"Open channel {channel}",
        **DECORATION,
    )


def plot_channel_curves(layer: LayerComparison, styles: Sequence[SeriesStyle], channel: int) -> go.Figure:
    """Plot one channel's lines, their maximum, its breakpoints, and recorded (input, output) pairs."""
    channel_curves = [compute_channel_curve(record, channel) for record in layer.layers]
    clipped_breakpoints = [
        np.clip(curve.breakpoints[:, 0], *layer.value_range)
        for curve in channel_curves
        if len(curve.breakpoints)
    ]
    low, high = compute_axis_range([curve.inputs for curve in channel_curves] + clipped_breakpoints)
    min_extent = 0.15 * (high - low)  # on each side of zero, so that both pieces of the curve are visible
    x_range = min(low, -min_extent), max(high, min_extent)
    x, y = layer.compute_curves(x_range, [channel])
    outputs = y[:, channel]
    traces = [make_static_reference_trace(x, layer.layers[0].ceiling)]
    for style, curve, image_outputs in zip(styles, channel_curves, outputs, strict=True):
        traces += _make_channel_traces(curve, x, image_outputs, x_range, style)
    y_min, y_max = min(float(outputs.min()), 0), float(outputs.max())
    margin = 0.12 * (y_max - y_min) or 1.0
    y_title = "Output" if layer.layers[0].spatial is None else "Output ÷ π"
    return create_figure(
        traces,
        340,
        xaxis=make_axis("Input", range=list(x_range)),
        yaxis=make_axis(y_title, range=[y_min - margin, y_max + margin]),
    )


def _make_channel_traces(
    curve: ChannelCurve, x: FloatArray, y: FloatArray, x_range: ValueRange, style: SeriesStyle
) -> list[PlotlySpec]:
    traces = []
    line_color = with_opacity(style.color, 0.6)
    for line_number, endpoints in enumerate(np.outer(curve.slopes, x_range) + curve.intercepts[:, None], 1):
        name_options = hide_from_legend(f"{style.legend}, line {line_number}")
        traces.append(make_line_trace(list(x_range), endpoints, line_color, 1, "dot", **name_options))
    sample_marker = {"symbol": style.symbol, "size": 6, "color": with_opacity(style.color, 0.7)}
    breakpoint_marker = {"symbol": "circle-open", "size": 15, "color": style.color, "line": {"width": 2}}
    hover = "%{x:.3f} → %{y:.3f}"
    breakpoint_x, breakpoint_y = curve.breakpoints.T
    return [
        *traces,
        make_line_trace(x, y, style.color, meta="curve", **hide_from_legend(f"{style.legend}, curve")),
        make_marker_trace(
            curve.inputs, curve.outputs, style, mode="markers", marker=sample_marker, hovertemplate=hover
        ),
        make_line_trace(
            breakpoint_x,
            breakpoint_y,
            style.color,
            mode="markers",
            marker=breakpoint_marker,
            hovertemplate=f"Kink: {hover}",
            **hide_from_legend(f"{style.legend}, kink"),
        ),
    ]


def plot_shapes_by_depth(comparisons: Sequence[LayerComparison]) -> go.Figure:
    layer_numbers = list(range(1, len(comparisons) + 1))
    fractions_by_shape = np.array([layer.compute_shape_fractions() for layer in comparisons]).T
    traces = []
    for shape, color, hatch, fractions in zip(
        CURVE_SHAPES, SHAPE_COLORS, SHAPE_HATCHES, fractions_by_shape, strict=True
    ):
        hover = "Layer %{x}: %{y:.0%} " + shape
        bars = make_bar_trace(layer_numbers, fractions, color, name=shape, hovertemplate=hover)
        traces.append(add_hatch_pattern(bars, hatch))
    return create_figure(
        traces,
        260,
        barmode="stack",
        xaxis=make_depth_axis(len(comparisons)),
        yaxis=make_axis("Share of channels", range=[0, 1], tickformat=".0%"),
    )
