"""Figures of one model's statistics over a dataset."""

import math
from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from dynalens.backend.analysis.dataset_statistics.results import (
    VARIANCE_SOURCES,
    ConfusionMatrix,
    DatasetStatistics,
    LayerStatistics,
)
from dynalens.backend.analysis.distributions import compute_axis_range
from dynalens.components.charts.primitives import (
    DECORATION,
    PlotlySpec,
    add_hatch_pattern,
    create_figure,
    hide_from_legend,
    make_axis,
    make_axis_suffix,
    make_band_trace,
    make_bar_trace,
    make_depth_axis,
    make_layer_click_targets,
    make_line_trace,
    make_marker_trace,
    set_csv_columns,
)
from dynalens.components.theme import (
    ACCENT_COLOR,
    GRAY,
    SECONDARY_PALETTE,
    SeriesStyle,
    escape_chart_text,
    with_opacity,
)

# One per element of VARIANCE_SOURCES. The colors differ in lightness as well as in hue.
VARIANCE_COLORS = (with_opacity(GRAY, 0.45), "#6A3FB5", "#7FCDBB")
VARIANCE_HATCHES = ("", "\\", "/")
MAX_PANEL_POINTS = 120  # per trace, since each point is an SVG element
MAX_CONFUSION_CLASSES = 24  # rows of a plotted confusion matrix


def _make_scatter_panel(
    layer: LayerStatistics, max_points: int, axis_suffix: str = ""
) -> tuple[list[PlotlySpec], list[float], list[float]]:
    """Return the traces of an input-output scatter plot, its x range and its y range.

    Pooled channels deviate from a single curve whenever parameters differ by channel, as in PReLU.
    The points of one channel do so only if the layer is dynamic.
    """
    stride = math.ceil(len(layer.pairs) / max_points)
    pooled_pairs = layer.pairs[::stride].astype(float)
    example_pairs = layer.example_pairs[::stride].astype(float)
    inputs, outputs = np.concatenate([pooled_pairs, example_pairs]).T
    x_range, y_range = list(compute_axis_range([inputs])), list(compute_axis_range([outputs]))
    axes: PlotlySpec = {"xaxis": f"x{axis_suffix}", "yaxis": f"y{axis_suffix}"}
    traces = [make_line_trace(x_range, x_range, with_opacity(GRAY, 0.7), 1, "dash", **axes, **DECORATION)]
    for pairs, color, legend_label, csv_label in (
        (pooled_pairs, with_opacity(GRAY, 0.45), "All channels", "all channels"),
        (example_pairs, with_opacity(ACCENT_COLOR, 0.85), "One channel", f"channel {layer.example_channel}"),
    ):
        traces.append(
            make_line_trace(
                pairs[:, 0],
                pairs[:, 1],
                color,
                name=legend_label,
                showlegend=not axis_suffix,
                mode="markers",
                marker={
                    "size": 3 if max_points <= MAX_PANEL_POINTS else 4,
                    "color": color,
                    "symbol": "circle",
                },
                **axes,
                **set_csv_columns(["Input", "Output"], name=f"{layer.name}, {csv_label}"),
            )
        )
    return traces, x_range, y_range


def plot_layer_input_output(layer: LayerStatistics) -> go.Figure:
    traces, x_range, y_range = _make_scatter_panel(layer, len(layer.pairs))
    traces[-1]["name"] = f"One channel (number {layer.example_channel})"
    return create_figure(
        traces, 300, xaxis=make_axis("Input", range=x_range), yaxis=make_axis("Output", range=y_range)
    )


def plot_block_input_output(statistics: DatasetStatistics) -> go.Figure:
    """Plot up to nine evenly spaced blocks: for MobileNetV2 every second one, as in the DY-ReLU paper."""
    layers = statistics.get_block_output_layers()
    block_indices = np.unique(np.linspace(0, len(layers) - 1, 9).round().astype(int)).tolist()
    traces, annotations, layout = [], [], {}
    for panel_index, block_index in enumerate(block_indices):
        suffix = make_axis_suffix(panel_index)
        panel_traces, x_range, y_range = _make_scatter_panel(layers[block_index], MAX_PANEL_POINTS, suffix)
        traces += panel_traces
        row, column = divmod(panel_index, 3)
        left, top = column * 0.36, 1 - row * 0.35
        # Only the middle panels of the bottom row and of the left column have axis titles.
        x_title = "Input" if (row, column) == (2, 1) else ""
        y_title = "Output" if (row, column) == (1, 0) else ""
        tick_options = {"tickfont": {"size": 10}, "nticks": 4, "showgrid": False}
        layout[f"xaxis{suffix}"] = make_axis(
            x_title, domain=[left, left + 0.28], anchor=f"y{suffix}", range=x_range, **tick_options
        )
        layout[f"yaxis{suffix}"] = make_axis(
            y_title, domain=[top - 0.29, top - 0.04], anchor=f"x{suffix}", range=y_range, **tick_options
        )
        annotations.append(
            {
                "xref": "paper",
                "yref": "paper",
                "x": left,
                "y": top - 0.04,
                "xanchor": "left",
                "yanchor": "bottom",
                "text": f"Block {block_index + 1}",
                "showarrow": False,
            }
        )
    margin = {"l": 50, "r": 6, "t": 4, "b": 44}
    return create_figure(traces, 560, annotations=annotations, margin=margin, **layout)


def _find_layers_with_coefficient(
    statistics: DatasetStatistics, coefficient_index: int
) -> dict[int, tuple[LayerStatistics, int]]:
    """Map the number of each layer that has the coefficient to that layer and the coefficient's row in it."""
    name = statistics.coefficient_names[coefficient_index]
    return {
        layer_number: (layer, layer.coefficient_names.index(name))
        for layer_number, layer in enumerate(statistics.layers, 1)
        if name in layer.coefficient_names
    }


def group_coefficients(statistics: DatasetStatistics) -> dict[str, list[int]]:
    """Map each axis title to the indices in `statistics.coefficient_names` that share that axis."""
    titles_by_name: dict[str, str] = {}
    for layer in statistics.dynamic_layers:
        if layer.kind == "sk":  # the weights sum to 1, so only the widest kernel's is plotted
            titles_by_name[layer.coefficient_names[-1]] = layer.coefficient_names[-1]
        else:
            titles_by_name |= {name: name.split()[0] for name in layer.coefficient_names}
    groups: dict[str, list[int]] = {}
    for name, title in titles_by_name.items():
        groups.setdefault(title, []).append(statistics.coefficient_names.index(name))
    return groups


def plot_coefficients_by_depth(statistics: DatasetStatistics, group: str) -> go.Figure:
    """Plot the median, the interquartile range and the middle 90%, over all images and channels."""
    traces = []
    symbols = ("circle", "diamond", "square", "x")
    coefficient_indices = group_coefficients(statistics)[group]
    for coefficient_index, color, symbol in zip(
        coefficient_indices, SECONDARY_PALETTE, symbols, strict=False
    ):
        style = SeriesStyle(statistics.coefficient_names[coefficient_index], color, symbol)
        layers = _find_layers_with_coefficient(statistics, coefficient_index)
        layer_numbers = list(layers)
        p5, p25, median, p75, p95 = np.transpose([layer.quantiles[row] for layer, row in layers.values()])
        traces += [
            make_band_trace(
                layer_numbers, p5, p95, color, 0.14, **hide_from_legend(f"{style.legend}, middle 90%")
            ),
            make_band_trace(
                layer_numbers, p25, p75, color, 0.24, **hide_from_legend(f"{style.legend}, middle half")
            ),
            make_marker_trace(layer_numbers, median, style, hovertemplate="Layer %{x}: median %{y:.3f}"),
        ]
    return create_figure(traces, 250, xaxis=make_depth_axis(len(statistics.layers)), yaxis=make_axis(group))


def plot_variance_by_depth(statistics: DatasetStatistics, coefficient_index: int) -> go.Figure:
    layers = _find_layers_with_coefficient(statistics, coefficient_index)
    fractions_by_source = np.transpose([layer.variance_fractions[row] for layer, row in layers.values()])
    traces = []
    for source, color, hatch, fractions in zip(
        VARIANCE_SOURCES, VARIANCE_COLORS, VARIANCE_HATCHES, fractions_by_source, strict=True
    ):
        bars = make_bar_trace(
            list(layers), fractions, color, name=f"Between {source}", hovertemplate="Layer %{x}: %{y:.1%}"
        )
        traces.append(add_hatch_pattern(bars, hatch))
    return create_figure(
        traces,
        270,
        barmode="stack",
        xaxis=make_depth_axis(len(statistics.layers)),
        yaxis=make_axis("Share of the variance", range=[0, 1], tickformat=".0%"),
    )


def plot_dead_channels(statistics: DatasetStatistics) -> go.Figure:
    fractions = [len(layer.dead_channels) / layer.channels for layer in statistics.layers]
    layer_numbers = list(range(1, len(fractions) + 1))
    y_max = max(1.1 * max(fractions), 0.05)
    traces = [
        make_layer_click_targets([layer.name for layer in statistics.layers], y_max),
        make_bar_trace(
            layer_numbers,
            fractions,
            SECONDARY_PALETTE[3],
            width=0.7,
            customdata=layer_numbers,
            hovertemplate="Layer %{x}: %{y:.1%}",
        ),
    ]
    yaxis = make_axis("Share of channels", range=[0, y_max], tickformat=".1~%")
    return create_figure(traces, 270, xaxis=make_depth_axis(len(fractions)), yaxis=yaxis)


def plot_confusion_matrix(matrix: ConfusionMatrix) -> go.Figure:
    """Plot the largest classes, normalized by row. The last column sums all omitted predictions."""
    classes_by_size = np.argsort(-matrix.counts.sum(axis=1), kind="stable")
    row_indices = np.sort(classes_by_size[:MAX_CONFUSION_CLASSES]).tolist()
    # Classes that were predicted but label no image fill any remaining columns.
    extra_indices = list(range(len(matrix.labels), len(matrix.predictions)))
    column_indices = row_indices + extra_indices[: MAX_CONFUSION_CLASSES - len(row_indices)]
    row_totals = matrix.counts[row_indices].sum(axis=1)
    counts = matrix.counts[row_indices][:, column_indices]
    column_labels = [escape_chart_text(matrix.predictions[index]) for index in column_indices]
    row_labels = column_labels[: len(row_indices)]
    omitted_counts = row_totals - counts.sum(axis=1)
    if omitted_counts.any():
        counts = np.column_stack([counts, omitted_counts])
        column_labels.append("Any other")
    heatmap = {
        "type": "heatmap",
        "z": (counts / row_totals[:, None]).round(4).tolist(),
        "zmin": 0,
        "zmax": 1,
        # Steep near zero, so that small off-diagonal fractions are visible.
        "colorscale": [
            (0, with_opacity(ACCENT_COLOR, 0.03)),
            (0.1, with_opacity(ACCENT_COLOR, 0.4)),
            (1, ACCENT_COLOR),
        ],
        "showscale": False,
        "xgap": 1,
        "ygap": 1,
        "text": [
            [
                f"{label} taken for {prediction}: {count}"
                for prediction, count in zip(column_labels, row, strict=True)
            ]
            for label, row in zip(row_labels, counts.tolist(), strict=True)
        ],
        "hovertemplate": "%{text} (%{z:.0%})<extra></extra>",
    } | set_csv_columns(["Prediction", "Label", "Photos"], x=column_labels, y=row_labels, z=counts.tolist())
    return create_figure(
        [heatmap],
        190 + 19 * len(row_labels),
        margin={"l": 150, "r": 4, "t": 4, "b": 150},
        xaxis=_make_class_axis("Prediction", column_labels, tickangle=-90),
        yaxis=_make_class_axis("Label", row_labels, autorange="reversed"),
    )


def _make_class_axis(title: str, class_names: Sequence[str], **options: object) -> PlotlySpec:
    return make_axis(
        title,
        showgrid=False,
        zeroline=False,
        ticks="",
        tickfont={"size": 11},
        tickvals=list(range(len(class_names))),
        ticktext=list(class_names),
        **options,
    )
