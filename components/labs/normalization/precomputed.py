"""Charts and text on the precomputed SVHN runs. Large markers are means, and small ones single seeds."""

from collections.abc import Mapping, Sequence

import plotly.graph_objects as go

from dynalens.backend.labs.normalization.precomputed import (
    ACTIVATION_ABLATION_NORMS,
    ACTIVATION_NAMES,
    BATCH_SIZES,
    LEARNING_RATE_MULTIPLIERS,
    STANDARD_PAIRS,
    NormalizationResults,
    TrialConfig,
    TrialResult,
)
from dynalens.components.charts.primitives import (
    PlotlySpec,
    create_figure,
    hide_from_legend,
    make_axis,
    make_marker_trace,
)
from dynalens.components.labs.normalization.styles import NORM_STYLES
from dynalens.components.theme import SeriesStyle, with_opacity

_CHART_HEIGHT = 320
_STYLES = {"BN": NORM_STYLES["batchnorm"], "GN": NORM_STYLES["groupnorm"], "FRN": NORM_STYLES["frn"]}


def plot_accuracy_by_batch_size(results: NormalizationResults) -> go.Figure:
    series = {
        _make_pair_style(*pair): [results[TrialConfig(*pair, batch_size)] for batch_size in BATCH_SIZES]
        for pair in STANDARD_PAIRS
    }
    return _plot_accuracies(series, "Digits in a batch", list(map(str, BATCH_SIZES)), connect_means=True)


def plot_accuracy_by_activation(results: NormalizationResults) -> go.Figure:
    series = {
        _STYLES[norm]: [results[TrialConfig(norm, activation)] for activation in ACTIVATION_NAMES]
        for norm in ACTIVATION_ABLATION_NORMS
    }
    return _plot_accuracies(series, "Activation", ACTIVATION_NAMES, connect_means=False)


def plot_accuracy_by_warmup(results: NormalizationResults) -> go.Figure:
    schedules = [(multiplier, warmup) for multiplier in LEARNING_RATE_MULTIPLIERS for warmup in (True, False)]
    series = {
        _make_pair_style(*pair): [
            results[TrialConfig(*pair, warmup=warmup, learning_rate_multiplier=multiplier)]
            for multiplier, warmup in schedules
        ]
        for pair in STANDARD_PAIRS
    }
    tick_labels = [
        f"{multiplier}× rate<br>{'with' if warmup else 'without'}" for multiplier, warmup in schedules
    ]
    return _plot_accuracies(series, "Learning rate, and warm-up", tick_labels, connect_means=False)


def describe_training(results: NormalizationResults) -> str:
    text = (
        f"Each stored run trains four convolutions for {results.epochs} epochs on "
        f"{results.training_image_count:,} Street View house numbers (SVHN, Netzer et al.), and scores "
        f"{results.test_image_count:,} others. As in the paper, the optimizer is SGD, and its learning rate "
        "falls in proportion with the batch size."
    )
    if results.failure_count:
        text += f" {results.failure_count} runs diverged or stayed at chance, and are scored as they stood."
    return text


def describe_batch_size_effect(results: NormalizationResults) -> str:
    def describe_change(norm: str, activation: str) -> str:
        large_batch_top1 = results[TrialConfig(norm, activation, BATCH_SIZES[-1])].mean_top1
        small_batch_top1 = results[TrialConfig(norm, activation, BATCH_SIZES[0])].mean_top1
        return f"from {large_batch_top1:.0f}% to {small_batch_top1:.0f}%"

    return (
        f"BatchNorm goes {describe_change('BN', 'ReLU')}, GroupNorm {describe_change('GN', 'ReLU')} and "
        f"FRN+TLU {describe_change('FRN', 'TLU')}."
    )


def _make_pair_style(norm: str, activation: str) -> SeriesStyle:
    return _STYLES[norm]._replace(label=f"{_STYLES[norm].label}+{activation}")


def _set_csv_labels(trace: PlotlySpec, tick_labels: Sequence[str]) -> PlotlySpec:
    """Export `tick_labels` to CSV instead of the x positions, which are offset."""
    return trace | {"meta": {"csv": {"x": [label.replace("<br>", ", ") for label in tick_labels]}}}


def _plot_accuracies(
    series: Mapping[SeriesStyle, Sequence[TrialResult]],
    axis_title: str,
    tick_labels: Sequence[str],
    *,
    connect_means: bool,
) -> go.Figure:
    """Each series has one trial per tick, and is offset horizontally so that markers do not overlap."""
    tick_positions = list(range(len(tick_labels)))
    series_spacing = 0.06 if connect_means else 0.16
    traces: list[PlotlySpec] = []
    for series_index, (style, trials) in enumerate(series.items()):
        offset = series_spacing * (series_index - (len(series) - 1) / 2)
        positions = [position + offset for position in tick_positions]
        seed_points = [
            (position, label, top1)
            for position, label, trial in zip(positions, tick_labels, trials, strict=True)
            for top1 in trial.top1
        ]
        seed_positions, seed_labels, seed_accuracies = zip(*seed_points, strict=True)
        seed_marker = {"size": 5, "color": with_opacity(style.color, 0.55), "symbol": style.symbol}
        seed_trace = make_marker_trace(
            seed_positions,
            seed_accuracies,
            style,
            mode="markers",
            marker=seed_marker,
            **hide_from_legend(f"{style.legend}, one seed"),
        )
        mean_trace = make_marker_trace(
            positions,
            [trial.mean_top1 for trial in trials],
            style,
            mode="lines+markers" if connect_means else "markers",
            marker=seed_marker | {"size": 11, "color": style.color},
            hovertemplate=f"{style.legend}: %{{y:.1f}}%",
        )
        traces += [_set_csv_labels(seed_trace, seed_labels), _set_csv_labels(mean_trace, tick_labels)]
    return create_figure(
        traces,
        _CHART_HEIGHT,
        xaxis=make_axis(
            axis_title,
            showgrid=False,
            zeroline=False,
            tickvals=tick_positions,
            ticktext=list(tick_labels),
            range=[-0.5, len(tick_labels) - 0.5],
        ),
        yaxis=make_axis("Test accuracy", ticksuffix="%"),
        margin={"l": 62, "r": 10, "t": 10, "b": 64},
    )
