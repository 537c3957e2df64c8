"""Charts, table and text that compare finalists with ReLU, Swish and Mish on the evaluation seeds."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from dynalens.backend.labs.search.curves import CURVE_X, compute_curve
from dynalens.backend.labs.search.reevaluation import (
    ActivationScores,
    Reevaluation,
    compute_mean_accuracy_change,
)
from dynalens.backend.layers.activations import ACTIVATIONS
from dynalens.components.charts.primitives import (
    create_figure,
    hide_from_legend,
    make_axis,
    make_marker_trace,
    set_csv_columns,
)
from dynalens.components.html.tables import render_series_table
from dynalens.components.labs.common.function_curves import compute_y_range, make_function_trace
from dynalens.components.labs.search.leaderboard import ACCURACY_TITLE
from dynalens.components.theme import ACCENT_COLOR, GRAY, PALETTE, SeriesStyle, get_variant_style

_MEAN_STYLE = SeriesStyle("Fresh seeds' mean ± SD", GRAY, "square")
# (color, symbol) pairs, all different from the colors and symbols of ReLU, Swish and Mish.
_FINALIST_MARKERS = (ACCENT_COLOR, "star"), (PALETTE[0], "circle"), (PALETTE[2], "square")


def make_reevaluation_styles(reevaluation: Reevaluation, finalist_labels: Sequence[str]) -> list[SeriesStyle]:
    """Return a style for each of `reevaluation.activations`."""
    finalist_styles = [
        SeriesStyle(label, *marker) for label, marker in zip(finalist_labels, _FINALIST_MARKERS, strict=False)
    ]
    baseline_names = [str(baseline.baseline_name) for baseline in reevaluation.baselines]
    return finalist_styles + [get_variant_style(ACTIVATIONS[name].label, name) for name in baseline_names]


def plot_reevaluation_scores(
    reevaluation: Reevaluation, styles: Sequence[SeriesStyle], search_score_label: str
) -> go.Figure:
    positions = np.arange(len(styles))
    accuracies = 100 * np.array([activation.evaluation_accuracies for activation in reevaluation.activations])
    seed_count = accuracies.shape[1]
    marker_options = {"mode": "markers", "hovertemplate": "%{y:.2f}%"}
    seed_traces = [
        make_marker_trace(
            position + np.linspace(0, 0.3, seed_count),
            seed_accuracies,
            style,
            opacity=0.75,
            **marker_options,
            **hide_from_legend(style.legend),
            **set_csv_columns(["Fresh seed", ACCURACY_TITLE], x=list(range(1, seed_count + 1))),
        )
        for position, seed_accuracies, style in zip(positions, accuracies, styles, strict=True)
    ]
    csv_options = set_csv_columns(["Activation", ACCURACY_TITLE], x=[style.label for style in styles])
    search_trace = make_marker_trace(
        positions - 0.28,
        [100 * activation.search_score.accuracy for activation in reevaluation.activations],
        SeriesStyle(search_score_label, PALETTE[4], "triangle-down"),
        **marker_options,
        **csv_options,
    )
    search_trace["marker"]["size"] = 12
    error_bars = {"array": accuracies.std(1, ddof=1).tolist(), "color": GRAY}
    mean_trace = make_marker_trace(
        positions - 0.13, accuracies.mean(1), _MEAN_STYLE, error_y=error_bars, **marker_options, **csv_options
    )
    xaxis = make_axis(
        "Activation",
        showgrid=False,
        zeroline=False,
        range=[-0.5, len(styles) - 0.5],
        tickvals=positions.tolist(),
        ticktext=[style.legend for style in styles],
    )
    traces = [*seed_traces, search_trace, mean_trace]
    return create_figure(traces, 330, xaxis=xaxis, yaxis=make_axis(ACCURACY_TITLE))


def plot_activation_curves(reevaluation: Reevaluation, styles: Sequence[SeriesStyle]) -> go.Figure:
    curves = [compute_curve(activation.formula) for activation in reevaluation.activations]
    traces = [
        make_function_trace(CURVE_X.numpy(), curve, style, width=1.2 if activation.baseline_name else 3)
        for activation, curve, style in zip(reevaluation.activations, curves, styles, strict=True)
    ]
    return create_figure(
        traces,
        330,
        xaxis=make_axis("Input x", range=[-4, 4]),
        yaxis=make_axis("f(x)", range=compute_y_range(curves, 5)),
    )


def render_reevaluation_table(
    reevaluation: Reevaluation, styles: Sequence[SeriesStyle], search_score_label: str
) -> str:
    def format_cells(activation: ActivationScores) -> list[str]:
        accuracies = activation.evaluation_accuracies
        summary = f"{accuracies.mean():.1%} ± {100 * accuracies.std(ddof=1):.1f}"
        if activation.diverged_count:
            summary += f" ({activation.diverged_count} diverged)"
        return [
            "Diverged" if activation.search_score.has_diverged else f"{activation.search_score.accuracy:.2%}",
            summary,
            "" if activation is reevaluation.relu else _format_improvement(reevaluation, activation),
            str(activation.formula),
        ]

    header = [
        "Activation",
        search_score_label,
        "Fresh seeds, mean ± SD",
        "Over ReLU (95% interval)",
        "Formula",
    ]
    return render_series_table(header, zip(styles, map(format_cells, reevaluation.activations), strict=True))


def describe_conclusion(reevaluation: Reevaluation, finalist_label: str) -> str:
    """Return Markdown that compares the first finalist with ReLU."""
    if not reevaluation.finalists:
        return "**Every candidate diverged.**"
    finalist = reevaluation.finalists[0]
    if finalist.diverged_count == len(finalist.evaluation_scores):
        return (
            f"**{finalist_label} diverges on every fresh seed.** "
            "That counts as 50%, which is what guessing scores."
        )
    improvement = reevaluation.compute_improvement(finalist)
    if improvement.mean > improvement.margin:
        relation = "beats"
    elif improvement.mean < -improvement.margin:
        relation = "loses to"
    else:
        relation = "cannot be told from"
    search_improvement = finalist.search_score.accuracy - reevaluation.relu.search_score.accuracy
    return (
        f"**On fresh seeds, {finalist_label.lower()} {relation} ReLU.** Its lead there is "
        f"{_format_improvement(reevaluation, finalist)} points, against "
        f"{_format_percentage_points(search_improvement)} on the first seed alone."
    )


def describe_selection_bias(reevaluation: Reevaluation) -> str:
    if not reevaluation.finalists:
        return ""
    finalist_change = _format_percentage_points(compute_mean_accuracy_change(reevaluation.finalists))
    baseline_change = _format_percentage_points(compute_mean_accuracy_change(reevaluation.baselines))
    return (
        f"From the search's seed to fresh ones, the winners moved by {finalist_change} points on average. "
        f"ReLU, Swish and Mish, which were not picked for their scores, moved by {baseline_change}."
    )


def _format_improvement(reevaluation: Reevaluation, activation: ActivationScores) -> str:
    improvement = reevaluation.compute_improvement(activation)
    return f"{_format_percentage_points(float(improvement.mean))} ± {100 * improvement.margin:.1f}"


def _format_percentage_points(difference: float) -> str:
    return f"{100 * difference:+z.1f}".replace("-", "−")
