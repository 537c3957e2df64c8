"""Figures of a leaderboard: accuracy against cost, and learning curves."""

from collections.abc import Callable, Sequence

import plotly.graph_objects as go

from dynalens.backend.analysis.leaderboard import LeaderboardEntry
from dynalens.components.charts.primitives import (
    create_figure,
    hide_from_legend,
    make_axis,
    make_line_trace,
    make_marker_trace,
)
from dynalens.components.theme import StyleResolver, get_model_style, with_opacity

# For each metric, its axis title and its getter.
COST_METRICS: dict[str, tuple[str, Callable[[LeaderboardEntry], float]]] = {
    "parameters": ("Parameters (millions)", lambda entry: entry.card.params / 1e6),
    "multiply-adds": ("Multiply-adds a photo (millions)", lambda entry: entry.card.macs / 1e6),
    "latency": ("Milliseconds a photo, measured here", lambda entry: entry.latency.median),
}


def plot_accuracy_against_cost(
    leaderboard: Sequence[LeaderboardEntry], cost_metric: str, get_style: StyleResolver = get_model_style
) -> go.Figure:
    """Plot each model's mean accuracy with its 95% confidence interval, and a tick for each seed."""
    x_title, get_cost = COST_METRICS[cost_metric]
    traces = []
    for entry in leaderboard:
        style = get_style(entry.card)
        cost = get_cost(entry)
        low, high = entry.confidence_interval
        error_bars = {
            "array": [high - entry.top1],
            "arrayminus": [entry.top1 - low],
            "color": with_opacity(style.color, 0.6),
            "width": 3,
        }
        traces.append(
            make_marker_trace(
                [cost],
                [entry.top1],
                style,
                mode="markers",
                marker={"symbol": style.symbol, "size": 11, "color": style.color},
                error_y=error_bars,
                hovertemplate=f"{style.legend}: %{{y:.1f}}% ({low:.1f}–{high:.1f})<br>{x_title}: %{{x:.2f}}",
            )
        )
        top1_by_seed = entry.score.top1_by_seed
        if len(top1_by_seed) > 1:
            traces.append(
                make_line_trace(
                    [cost] * len(top1_by_seed),
                    list(top1_by_seed),
                    style.color,
                    mode="markers",
                    marker={"symbol": "line-ew-open", "size": 16, "color": style.color},
                    hovertemplate="One seed: %{y:.1f}%",
                    **hide_from_legend(f"{style.legend}, one seed"),
                )
            )
    return create_figure(
        traces,
        330,
        xaxis=make_axis(x_title, showgrid=True),
        yaxis=make_axis("Top-1 accuracy", ticksuffix="%"),
    )


def plot_learning_curves(
    leaderboard: Sequence[LeaderboardEntry], get_style: StyleResolver = get_model_style
) -> go.Figure:
    traces = [
        make_marker_trace(
            [summary.epoch for summary in entry.card.history],
            [summary.top1 for summary in entry.card.history],
            get_style(entry.card),
            hovertemplate="Epoch %{x}: %{y:.1f}%",
        )
        for entry in leaderboard
        if entry.card.history
    ]
    return create_figure(
        traces, 320, xaxis=make_axis("Epoch"), yaxis=make_axis("Top-1 accuracy", ticksuffix="%")
    )
