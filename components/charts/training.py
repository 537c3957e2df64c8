"""Figures of training runs: accuracy differences, metrics by epoch, and DY-ReLU's deviation from ReLU."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
import plotly.graph_objects as go

from dynalens.backend.training.comparison.results import Comparison, VariantResult
from dynalens.backend.training.metrics import EpochMetrics
from dynalens.components.charts.primitives import (
    DECORATION,
    PlotlySpec,
    create_figure,
    hide_from_legend,
    make_axis,
    make_line_trace,
    make_marker_trace,
)
from dynalens.components.text.comparison import format_interval, format_signed
from dynalens.components.theme import (
    GRAY,
    PALETTE,
    SeriesStyle,
    get_variant_style,
    photo_series,
    with_opacity,
)

CURVE_INPUTS = np.linspace(-3, 3, 61)
MAX_EARLIER_EPOCHS = 5  # whose curves are plotted behind the latest epoch's
NEAR_RELU_THRESHOLD = 0.02  # of `EpochMetrics.relu_deviation`
_IMAGE_DASHES = ("solid", "longdash", "dot")
_WIDE_LABEL_MARGIN = {"l": 74, "r": 10, "t": 10, "b": 48}


def get_result_style(result: VariantResult) -> SeriesStyle:
    return get_variant_style(result.label, result.variant)


def plot_accuracy_differences(comparison: Comparison) -> go.Figure:
    """Plot each variant's accuracy difference from the baseline, with its confidence interval."""
    baseline, *results = comparison.scored_results
    traces, bound_magnitudes = [], []
    for row, result in enumerate(results):
        style = get_result_style(result)
        difference = result.accuracy_difference
        assert difference is not None
        bound_magnitudes += [-difference.low, difference.high]
        hover = f"{style.legend}: {format_signed(difference.mean)} ({format_interval(difference)})"
        traces += [
            make_line_trace(
                [difference.low, difference.high],
                [row, row],
                with_opacity(style.color, 0.6),
                4,
                **hide_from_legend(f"{style.legend}, 95% interval"),
            ),
            make_marker_trace(
                [difference.mean],
                [row],
                style,
                mode="markers",
                marker={"symbol": style.symbol, "size": 13, "color": style.color},
                hovertemplate=hover,
            ),
        ]
    axis_limit = 1.1 * max(bound_magnitudes)
    return create_figure(
        traces,
        70 + 36 * len(results),
        xaxis=make_axis(
            f"Points of top-1 over {baseline.label}", range=[-axis_limit, axis_limit], zerolinewidth=2
        ),
        yaxis=make_axis("Variant", range=[len(results) - 0.5, -0.5], visible=False),
        margin={"l": 10, "r": 10, "t": 10, "b": 48},
    )


def plot_metric_by_epoch(results: Sequence[VariantResult], metric_name: str, epoch_count: int) -> go.Figure:
    """Plot "top1" or "loss": the mean over the seeds run so far with markers, and each seed translucently."""
    traces = []
    for result in results:
        style = get_result_style(result)
        histories = [history for history in result.histories if history]
        values_by_epoch: dict[int, list[float]] = {}
        for history in histories:
            epochs = [metrics.epoch for metrics in history]
            values = [getattr(metrics, metric_name) for metrics in history]
            for epoch, value in zip(epochs, values, strict=True):
                values_by_epoch.setdefault(epoch, []).append(value)
            if len(histories) > 1:
                name_options = hide_from_legend(f"{style.legend}, one seed")
                traces.append(
                    make_line_trace(epochs, values, with_opacity(style.color, 0.3), 1, **name_options)
                )
        if values_by_epoch:
            means = list(map(fmean, values_by_epoch.values()))
            traces.append(
                make_marker_trace(list(values_by_epoch), means, style, hovertemplate="Epoch %{x}: %{y:.2f}")
            )
    if metric_name == "top1":
        accuracies = [y for trace in traces for y in trace["y"]] or [0, 100]
        y_range = [max(min(accuracies) - 5, -0.5), min(max(accuracies) + 5, 100.5)]
        yaxis = make_axis("Top-1 accuracy", ticksuffix="%", range=y_range)
    else:
        yaxis = make_axis("Training loss")
    return create_figure(traces, 260, xaxis=_make_epoch_axis(1, epoch_count), yaxis=yaxis)


def plot_deviation_by_epoch(result: VariantResult, epoch_count: int) -> go.Figure:
    """Plot the first seed's slope deviation from ReLU, and its slope variation between images."""
    history = result.histories[0]
    epochs = [metrics.epoch for metrics in history]
    deviations = [metrics.relu_deviation or 0 for metrics in history]
    variations = [metrics.variation or 0 for metrics in history]
    if result.graft:  # an untrained graft equals ReLU for every image, so both lines start at (0, 0)
        for values in (epochs, deviations, variations):
            values.insert(0, 0)
    options: PlotlySpec = {"mode": "lines+markers", "hovertemplate": "Epoch %{x}: %{y:.3f}"}
    color = get_result_style(result).color
    traces = [
        make_line_trace(epochs, deviations, color, name="From ReLU's slopes", **options),
        make_line_trace(epochs, variations, GRAY, dash="dash", name="Between two photos", **options),
    ]
    return create_figure(
        traces,
        260,
        xaxis=_make_epoch_axis(epochs[0], epoch_count),
        yaxis=make_axis("Difference in slope", rangemode="tozero", exponentformat="none"),
        margin=_WIDE_LABEL_MARGIN,
    )


def is_near_relu(history: Sequence[EpochMetrics]) -> bool:
    """Whether the latest curves would visually overlap ReLU, so that their difference is plotted instead."""
    return (history[-1].relu_deviation or 0) < NEAR_RELU_THRESHOLD


def plot_curves_by_epoch(history: Sequence[EpochMetrics], layer_index: int) -> tuple[go.Figure, str]:
    """Return the figure and title of the recorded channel that deviates most from ReLU.

    `layer_index` indexes `EpochMetrics.curves`.
    """
    latest_curves = history[-1].curves[layer_index]
    latest_outputs = latest_curves.compute_outputs(CURVE_INPUTS)
    relu = np.maximum(CURVE_INPUTS, 0)
    offset = relu if is_near_relu(history) else np.zeros_like(relu)
    channel = int(np.abs(latest_outputs - relu).mean((0, 2)).argmax())
    traces = [make_line_trace(CURVE_INPUTS, relu - offset, GRAY, 1.5, "dash", name="ReLU", **DECORATION)]

    epoch_indices = np.unique(np.linspace(0, len(history) - 1, MAX_EARLIER_EPOCHS + 1).astype(int))
    earlier_metrics = [history[index] for index in epoch_indices[:-1].tolist()]
    for index, metrics in enumerate(earlier_metrics):
        color = with_opacity(PALETTE[0], 0.2 + 0.3 * index / len(earlier_metrics))
        outputs = metrics.curves[layer_index].compute_outputs(CURVE_INPUTS)[0, channel] - offset
        name_options = hide_from_legend(f"Photo 1, epoch {metrics.epoch}")
        traces.append(make_line_trace(CURVE_INPUTS, outputs, color, 1, **name_options))
    for image_index, outputs in enumerate(latest_outputs[:, channel] - offset):
        style = photo_series(f"Photo {image_index + 1}", image_index)
        dash = _IMAGE_DASHES[image_index]
        traces.append(make_line_trace(CURVE_INPUTS, outputs, style.color, 2.5, dash, name=style.legend))

    yaxis = make_axis("Output minus ReLU's" if is_near_relu(history) else "Output", exponentformat="none")
    figure = create_figure(traces, 260, xaxis=make_axis("Input"), yaxis=yaxis, margin=_WIDE_LABEL_MARGIN)
    return figure, f"{latest_curves.layer}, channel {channel}"


def _make_epoch_axis(first_epoch: int, last_epoch: int) -> PlotlySpec:
    tick_interval = max(1, round(last_epoch / 6))
    return make_axis(
        "Epoch", range=[first_epoch - 0.2, last_epoch + 0.2], dtick=tick_interval, zeroline=False
    )
