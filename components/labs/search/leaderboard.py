"""The table of a search's best trials, and the chart of all its trials."""

from collections.abc import Sequence
from html import escape

import numpy as np
import plotly.graph_objects as go

from dynalens.backend.labs.formulas.expression import Formula
from dynalens.backend.labs.search.curves import compute_curve
from dynalens.backend.labs.search.search import SearchResult, Trial, rank_trials
from dynalens.components.charts.primitives import (
    PlotlySpec,
    create_figure,
    make_axis,
    make_line_trace,
    make_marker_trace,
)
from dynalens.components.html.elements import encode_svg_uri
from dynalens.components.html.tables import render_html_table
from dynalens.components.labs.common.function_curves import compute_y_range
from dynalens.components.theme import ACCENT_COLOR, GRAY, PALETTE, SeriesStyle

LEADERBOARD_ROW_COUNT = 8
ACCURACY_TITLE = "Validation accuracy (%)"
_RANDOM_STYLE = SeriesStyle("Drawn at random", PALETTE[0], "circle")
_MUTATED_STYLE = SeriesStyle("Mutated", PALETTE[2], "diamond")
_DIVERGED_STYLE = SeriesStyle("Diverged (as 50%)", PALETTE[1], "x")


def render_leaderboard(trials: Sequence[Trial]) -> str:
    rows = (
        (
            str(rank),
            "Diverged" if trial.score.has_diverged else f"{trial.score.accuracy:.2%}",
            _render_sparkline(trial.formula),
            f'<span style="white-space: normal">{escape(str(trial.formula))}</span>',
        )
        for rank, trial in enumerate(rank_trials(trials)[:LEADERBOARD_ROW_COUNT], start=1)
    )
    diverged_count = sum(trial.score.has_diverged for trial in trials)
    return render_html_table(("Rank", "Score", "Curve", "Formula"), rows) + (
        f'<div class="dl-colorbar">{len(trials)} candidates trained; {diverged_count} diverged. '
        "Curves run from x = −4 to 4, with beta at 1.</div>"
    )


def _render_sparkline(formula: Formula) -> str:
    """Render the formula's curve as an 80×26 SVG, scaled to that curve's range."""
    y = compute_curve(formula)
    low, high = compute_y_range([y], 8)
    rows = (26 * (high - np.clip(y, 2 * low - high, 2 * high - low)) / (high - low)).round(1)
    path = "M" + " ".join(f"{column},{row}" for column, row in enumerate(rows) if np.isfinite(row))
    uri = encode_svg_uri(
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 80 26" fill="none">'
        f'<path d="M40,0V26M0,{26 * high / (high - low):.1f}H80" stroke="{GRAY}" opacity=".4"/>'
        f'<path d="{path}" stroke="{ACCENT_COLOR}" stroke-width="2"/></svg>'
    )
    return f'<img src="{uri}" alt="Its curve" style="display: block; width: 80px; max-width: none">'


def plot_search_history(result: SearchResult) -> go.Figure:
    trials = result.trials
    traces = [
        _make_trial_trace(matching_trials, style)
        for style in (_RANDOM_STYLE, _MUTATED_STYLE, _DIVERGED_STYLE)
        if (matching_trials := [trial for trial in trials if _get_trial_style(trial) is style])
    ]
    running_max = np.maximum.accumulate([100 * trial.score.accuracy for trial in trials])
    best_trace = make_line_trace(np.arange(len(trials)) + 1, running_max, ACCENT_COLOR, name="Best so far")
    best_trace["line"]["shape"] = "hv"
    relu_accuracy = 100 * result.reevaluation.relu.search_score.accuracy
    relu_trace = make_line_trace([1, len(trials)], [relu_accuracy] * 2, GRAY, dash="dash", name="ReLU")
    return create_figure(
        [*traces, best_trace, relu_trace],
        340,
        xaxis=make_axis("Candidate, in the order tried", zeroline=False),
        yaxis=make_axis(ACCURACY_TITLE),
    )


def _get_trial_style(trial: Trial) -> SeriesStyle:
    if trial.score.has_diverged:
        return _DIVERGED_STYLE
    return _MUTATED_STYLE if trial.parent_number else _RANDOM_STYLE


def _make_trial_trace(trials: Sequence[Trial], style: SeriesStyle) -> PlotlySpec:
    return make_marker_trace(
        [trial.number for trial in trials],
        [100 * trial.score.accuracy for trial in trials],
        style,
        mode="markers",
        text=[_format_hover_text(trial) for trial in trials],
        hovertemplate="%{text}<br>Candidate %{x}: %{y}%",
    )


def _format_hover_text(trial: Trial) -> str:
    if trial.parent_number:
        return f"{trial.formula}<br>from candidate {trial.parent_number}"
    return str(trial.formula)
