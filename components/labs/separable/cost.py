"""Tables and charts that compare the costs of standard and separable convolutions."""

import math

import plotly.graph_objects as go

from dynalens.backend.labs.separable.cost import (
    SWEEP_WIDTHS,
    ConvConfig,
    ConvCosts,
    LatencyResult,
    PerConvType,
    WidthSweep,
    compute_receptive_field_size,
    compute_reduction_factor,
    count_layers_within_budget,
)
from dynalens.components.charts.primitives import (
    DECORATION,
    create_figure,
    make_axis,
    make_bar_trace,
    make_line_trace,
    make_marker_trace,
    set_csv_columns,
)
from dynalens.components.html.tables import render_text_table
from dynalens.components.theme import ACCENT_COLOR, GRAY, PALETTE, SeriesStyle

METRIC_LABELS = "Weights", "Multiply-adds", "Time"


def format_square(size: int) -> str:
    return f"{size}×{size}"


def describe_weight_shapes(config: ConvConfig) -> str:
    kernel = format_square(config.kernel_size)
    mid_channels = config.in_channels * config.depth_multiplier
    return (
        f"{kernel}×{config.in_channels}×{config.out_channels} against {kernel}×{mid_channels} + "
        f"{mid_channels}×{config.out_channels}, with no biases."
    )


def render_cost_table(costs: ConvCosts, latency: LatencyResult, requested_map_size: int) -> str:
    parameters, macs, times = costs.parameters, costs.macs, latency.milliseconds
    is_downscaled = latency.map_size < requested_map_size
    time_label = f"Time, {format_square(latency.map_size)}" if is_downscaled else "Time"
    rows = [
        ["Weights", _format_count(parameters.standard), _format_count(parameters.separable)],
        ["Multiply-adds", _format_count(macs.standard), _format_count(macs.separable)],
        [time_label, f"{times.standard:.3g} ms", f"{times.separable:.3g} ms"],
    ]
    for row, metric in zip(rows, _list_metrics(costs, latency), strict=True):
        row.append(f"{compute_reduction_factor(metric):.2f}×")
    return render_text_table(["Measure", "Standard", "Separable", "Saving"], rows)


def plot_relative_costs(costs: ConvCosts, latency: LatencyResult) -> go.Figure:
    percentages = [100 / compute_reduction_factor(metric) for metric in _list_metrics(costs, latency)]
    positions = [0, 1, 2]
    y_title = "Cost, % of the standard layer's"
    bar_trace = make_bar_trace(
        positions,
        percentages,
        ACCENT_COLOR,
        name="Separable",
        width=0.6,
        text=[f"{percentage:.0f}%" for percentage in percentages],
        textposition="outside",
        textfont={"color": GRAY, "size": 14},
        **set_csv_columns(["Cost", y_title], x=list(METRIC_LABELS)),
    )
    reference = make_line_trace([-0.5, 2.5], [100, 100], GRAY, 1.5, "dash", name="Standard", **DECORATION)
    return create_figure(
        [bar_trace, reference],
        270,
        xaxis=make_axis(
            "Measure", tickvals=positions, ticktext=METRIC_LABELS, showgrid=False, zeroline=False
        ),
        yaxis=make_axis(y_title, range=[0, 1.15 * max(100, *percentages)]),
    )


def render_depth_table(costs: ConvCosts, latency: LatencyResult, kernel_size: int) -> str:
    rows = []
    for label, metric in zip(METRIC_LABELS, _list_metrics(costs, latency), strict=True):
        depth = count_layers_within_budget(metric)
        receptive_field = format_square(compute_receptive_field_size(kernel_size, depth)) if depth else "–"
        rows.append([label, f"{depth:,}", receptive_field])
    return render_text_table(["The same", "Separable layers", "Together they see"], rows)


def render_budget_bars(costs: ConvCosts) -> str:
    """Render the standard layer's parameter count as a bar, above the separable stack that fits in it."""
    budget, first_count, stacked_count = costs.parameters
    depth = count_layers_within_budget(costs.parameters)
    if depth == 0:
        return ""

    def render_bar(caption: str, color: str, counts: list[int]) -> str:
        segment_style = f"background: {color}; clip-path: inset(0 min(2px, 30%) 0 0 round 3px)"
        segments = "".join(
            f'<i style="width: {count / budget:.3%}; {segment_style}"></i>' for count in counts
        )
        bar_style = "display: flex; height: 1.6rem; margin-bottom: .4rem"
        return f'<small>{caption}: {sum(counts):,} weights</small><div style="{bar_style}">{segments}</div>'

    layer_counts = [first_count] + [stacked_count] * (depth - 1)
    standard_bar = render_bar("1 standard layer", GRAY, [budget])
    return standard_bar + render_bar(f"{depth} separable", ACCENT_COLOR, layer_counts)


def plot_width_sweep(sweep: WidthSweep) -> go.Figure:
    curves = {
        SeriesStyle("Weights and multiply-adds", ACCENT_COLOR, "circle"): sweep.mac_reductions,
        SeriesStyle("Time", PALETTE[1], "diamond"): sweep.speedups,
        SeriesStyle("Time, channels last", PALETTE[2], "square"): sweep.channels_last_speedups,
    }
    traces = [
        make_marker_trace(SWEEP_WIDTHS, y, style, hovertemplate="%{x} channels: %{y:.2f}×")
        for style, y in curves.items()
    ]
    x_range = [SWEEP_WIDTHS[0] / 1.2, SWEEP_WIDTHS[-1] * 1.2]
    limit = sweep.kernel_size**2
    traces += [
        make_line_trace(x_range, [limit, limit], GRAY, 1.5, "dash", name=f"k² = {limit}", **DECORATION),
        make_line_trace(x_range, [1, 1], GRAY, 1.5, "dot", name="No saving", **DECORATION),
    ]
    return create_figure(
        traces,
        380,
        xaxis=make_axis(
            "Channels in and out", type="log", tickvals=SWEEP_WIDTHS, range=[math.log10(x) for x in x_range]
        ),
        yaxis=make_axis("Saving: standard ÷ separable", ticksuffix="×", rangemode="tozero"),
    )


def _list_metrics(costs: ConvCosts, latency: LatencyResult) -> list[PerConvType[int] | PerConvType[float]]:
    """The order is that of `METRIC_LABELS`."""
    return [costs.parameters, costs.macs, latency.milliseconds]


def _format_count(count: int) -> str:
    return f"{count / 1e6:,.1f}M" if count >= 10**7 else f"{count:,}"
