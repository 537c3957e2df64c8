"""A chart for each stage of the hyper-function. All highlight the same channel."""

from dataclasses import replace

import numpy as np
import plotly.graph_objects as go

from dynalens.backend.array_types import FloatArray, IndexArray, UInt8Array
from dynalens.backend.instrumentation.coefficients import CoefficientSpec, describe_dyrelu_coefficients
from dynalens.backend.instrumentation.layer_records import LayerRecord
from dynalens.backend.labs.build_dyrelu.hyper_function import HyperFunctionIntermediates
from dynalens.components.charts.primitives import (
    PlotlySpec,
    create_figure,
    hide_from_legend,
    make_axis,
    make_bar_trace,
    make_line_trace,
    make_marker_trace,
)
from dynalens.components.html.feature_maps import render_channel_overlay
from dynalens.components.html.tables import render_series_table
from dynalens.components.theme import (
    ACCENT_COLOR,
    GRAY,
    SECONDARY_PALETTE,
    SYMBOLS,
    SeriesStyle,
    with_opacity,
)

CHART_HEIGHT = 230


def render_input_overlay(
    layer: LayerRecord, channel: int, image_style: SeriesStyle, input_image: UInt8Array
) -> str:
    """Overlay the channel's input map, rather than its output map, on `input_image`."""
    input_record = replace(layer, output_maps=layer.input_maps)
    return render_channel_overlay(input_record, channel, image_style, input_image)


def plot_pooled(
    intermediates: HyperFunctionIntermediates, channel: int, image_style: SeriesStyle
) -> go.Figure:
    channels = list(range(len(intermediates.pooled)))
    trace = make_bar_trace(
        channels,
        intermediates.pooled,
        image_style.color,
        width=1,
        customdata=channels,
        hovertemplate="Channel %{x}: %{y:.3f}",
    )
    return create_figure(
        [trace],
        CHART_HEIGHT,
        xaxis=make_axis("Channel"),
        yaxis=make_axis("Mean input"),
        shapes=[_make_channel_rule(channel)],
        hovermode="x",
    )


def plot_reduced(intermediates: HyperFunctionIntermediates, image_style: SeriesStyle) -> go.Figure:
    values = intermediates.reduced
    units = np.arange(len(values))
    is_positive = values > 0
    groups = (is_positive, image_style.color, "Passed"), (~is_positive, with_opacity(GRAY, 0.5), "Cut to 0")
    traces = [
        make_bar_trace(
            units[mask], values[mask], color, width=0.8, name=name, hovertemplate="Unit %{x}: %{y:.3f}"
        )
        for mask, color, name in groups
    ]
    return create_figure(
        traces, CHART_HEIGHT, xaxis=make_axis("Hidden unit"), yaxis=make_axis("Value before the ReLU")
    )


def plot_expanded(intermediates: HyperFunctionIntermediates, channel: int) -> go.Figure:
    expanded = intermediates.expanded
    channels = np.arange(expanded.size) // expanded.shape[1]
    highlights = [
        _make_highlight_trace(style, channel, z)
        for style, z in zip(_make_coefficient_styles(intermediates), expanded[channel], strict=True)
    ]
    return create_figure(
        [_make_background_trace(channels, expanded), *highlights],
        CHART_HEIGHT,
        xaxis=make_axis("Channel", zeroline=False),
        yaxis=make_axis("z"),
        shapes=[_make_channel_rule(channel)],
    )


def plot_delta(intermediates: HyperFunctionIntermediates, channel: int) -> go.Figure:
    expanded, delta = intermediates.expanded, intermediates.delta
    z_grid = np.linspace(-1, 1, 81) * max(4, float(np.abs(expanded).max()))
    sigmoid_trace = make_line_trace(z_grid, np.tanh(z_grid / 2), GRAY, 1, **hide_from_legend("2σ(z) − 1"))
    styles = _make_coefficient_styles(intermediates)
    highlights = [
        _make_highlight_trace(style, x, y)
        for style, x, y in zip(styles, expanded[channel], delta[channel], strict=True)
    ]
    return create_figure(
        [sigmoid_trace, _make_background_trace(expanded, delta), *highlights],
        CHART_HEIGHT,
        xaxis=make_axis("z"),
        yaxis=make_axis("Δ", range=[-1.12, 1.12]),
    )


def render_derivation_table(intermediates: HyperFunctionIntermediates, channel: int) -> str:
    """Tabulate how each of the channel's coefficients follows from z."""
    values = zip(
        _get_coefficient_specs(intermediates),
        intermediates.expanded[channel],
        intermediates.delta[channel],
        intermediates.coefficients[channel],
        strict=True,
    )
    cells = (
        [f"{z:z.3f}", f"{delta:z.3f}", f"{(low + high) / 2:g} + {(high - low) / 2:g} × Δ", f"{value:z.3f}"]
        for (_, low, high), z, delta, value in values
    )
    header = [f"Channel {channel}", "z", "Δ", "ReLU's value + range × Δ", "Coefficient"]
    return render_series_table(header, zip(_make_coefficient_styles(intermediates), cells, strict=True))


def _get_coefficient_specs(intermediates: HyperFunctionIntermediates) -> list[CoefficientSpec]:
    return describe_dyrelu_coefficients(intermediates.coefficients.shape[1] // 2)


def _make_coefficient_styles(intermediates: HyperFunctionIntermediates) -> list[SeriesStyle]:
    """Use `SECONDARY_PALETTE`, so that no coefficient has the color of an image."""
    specs = _get_coefficient_specs(intermediates)
    return [
        SeriesStyle(f"For {spec.label.split()[1]}", color, symbol)
        for spec, color, symbol in zip(specs, SECONDARY_PALETTE, SYMBOLS, strict=False)
    ]


def _make_channel_rule(channel: int) -> PlotlySpec:
    line = {"color": ACCENT_COLOR, "width": 1.5, "dash": "dot"}
    return {"type": "line", "x0": channel, "x1": channel, "yref": "paper", "y0": 0, "y1": 1, "line": line}


def _make_highlight_trace(style: SeriesStyle, x: float, y: float) -> PlotlySpec:
    outline = {"color": "white", "width": 1}
    marker = {"symbol": style.symbol, "size": 12, "color": style.color, "line": outline}
    return make_marker_trace(
        [x], [y], style, mode="markers", marker=marker, hovertemplate=f"{style.label}: %{{y:.3f}}"
    )


def _make_background_trace(x: FloatArray | IndexArray, y: FloatArray) -> PlotlySpec:
    marker = {"size": 3, "color": with_opacity(GRAY, 0.5)}
    return make_line_trace(
        x.ravel(), y.ravel(), GRAY, mode="markers", marker=marker, **hide_from_legend("All channels")
    )
