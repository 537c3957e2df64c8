"""Figures of an intervention's effect."""

from collections.abc import Sequence
from html import escape

import numpy as np
import plotly.graph_objects as go

from dynalens.backend.analysis.curves import make_input_grid
from dynalens.backend.analysis.distributions import compute_axis_range
from dynalens.backend.analysis.interventions.effects import Effect, LayerImportance
from dynalens.backend.instrumentation.layer_records import LayerRecord
from dynalens.components.charts.primitives import (
    add_hatch_pattern,
    create_figure,
    make_axis,
    make_bar_trace,
    make_depth_axis,
    make_layer_click_targets,
    make_line_trace,
    set_csv_columns,
)
from dynalens.components.theme import AFTER_COLOR, BEFORE_COLOR, escape_chart_text, with_opacity


def plot_probability_changes(effect: Effect) -> go.Figure:
    changes = effect.shifts()
    row_indices = list(range(len(changes)))
    labels = [escape_chart_text(change.label) for change in changes]
    traces = [
        make_bar_trace(
            probabilities,
            row_indices,
            color,
            name=name,
            orientation="h",
            hovertemplate=name + ": %{x:.2%}",
            text=[f"{probability:.1%}" for probability in probabilities],
            textposition="outside",
            cliponaxis=False,
            constraintext="none",
            **set_csv_columns(["Probability", "Class"], y=labels),
        )
        for name, color, probabilities in (
            ("Before", with_opacity(BEFORE_COLOR, 0.6), [change.before for change in changes]),
            ("After", AFTER_COLOR, [change.after for change in changes]),
        )
    ]
    return create_figure(
        traces,
        290,
        barmode="group",
        margin={"l": 140, "r": 42, "t": 10, "b": 48},
        xaxis=make_axis("Probability", range=[0, 1], tickformat=".0%"),
        yaxis=make_axis(
            tickvals=row_indices, ticktext=labels, autorange="reversed", showgrid=False, zeroline=False
        ),
    )


def plot_changes_by_depth(effect: Effect) -> go.Figure:
    changes = effect.layer_changes
    layer_names = [layer.name for layer in effect.before.layers]
    layer_numbers = list(range(1, len(layer_names) + 1))
    y_max = 1.1 * max(changes) or 1.0
    traces = [
        make_layer_click_targets(layer_names, y_max),
        make_bar_trace(
            layer_numbers,
            changes,
            AFTER_COLOR,
            width=0.7,
            customdata=layer_numbers,
            hovertemplate="Layer %{x}: %{y:.1%}",
        ),
    ]
    yaxis = make_axis("Change in the layer's output", range=[0, y_max], tickformat=".1~%")
    return create_figure(traces, 290, xaxis=make_depth_axis(len(layer_names)), yaxis=yaxis)


def plot_curve_change(before: LayerRecord, after: LayerRecord, channel: int) -> go.Figure:
    x_range = compute_axis_range([before.pre_activation_maps[channel], after.pre_activation_maps[channel]])
    x = make_input_grid(x_range, [np.linspace(-1, 1, 81)])
    hover = "%{x:.2f} → %{y:.3f}"
    traces = [
        make_line_trace(x, layer.curve(x)[channel], color, dash=dash, name=name, hovertemplate=hover)
        for layer, color, dash, name in (
            (before, BEFORE_COLOR, "dot", "Before"),
            (after, AFTER_COLOR, "solid", "After"),
        )
    ]
    return create_figure(traces, 240, xaxis=make_axis("Input"), yaxis=make_axis("Output"))


def plot_layer_ranking(importances: Sequence[LayerImportance]) -> go.Figure:
    """Plot one bar per layer, in the order given. A hatched bar marks a change of the top class."""
    layer_numbers = [importance.number for importance in importances]
    x = list(range(len(importances)))
    trace = make_bar_trace(
        x,
        [importance.moved for importance in importances],
        AFTER_COLOR,
        customdata=layer_numbers,
        text=[f"Layer {importance.number}: {escape(importance.name)}" for importance in importances],
        hovertemplate="%{text}<br>%{y:.2%} of the probability moves",
        **set_csv_columns(["Layer", "Probability moved"], x=layer_numbers),
    )
    hatches = ["/" if importance.changed else "" for importance in importances]
    return create_figure(
        [add_hatch_pattern(trace, hatches)],
        280,
        xaxis=make_axis(
            "Layer, the costliest first",
            tickfont={"size": 10},
            showgrid=False,
            zeroline=False,
            tickvals=x,
            ticktext=list(map(str, layer_numbers)),
            tickangle=None,
        ),
        yaxis=make_axis("Probability moved", tickformat=".2~%", rangemode="tozero"),
        hovermode="x",
    )
