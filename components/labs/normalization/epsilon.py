"""Charts and text on FRN's ε."""

from collections.abc import Mapping

import numpy as np
import plotly.graph_objects as go

from dynalens.backend.labs.normalization.epsilon import PAPER_EPSILON, EpsilonRun, TransferCurve
from dynalens.components.charts.primitives import create_figure, make_axis
from dynalens.components.labs.normalization.line_charts import (
    LineStyle,
    make_log_axis,
    make_styled_trace,
    plot_by_training_step,
    plot_training_losses,
)
from dynalens.components.labs.normalization.styles import CHART_HEIGHT, FRN_COLOR
from dynalens.components.theme import ACCENT_COLOR, PALETTE


def format_epsilon(epsilon: float) -> str:
    return np.format_float_positional(epsilon, trim="-")


def make_epsilon_styles(selected_epsilon: float) -> dict[str, LineStyle]:
    return {
        "paper": LineStyle(f"ε = {format_epsilon(PAPER_EPSILON)}", PALETTE[1], 2, "solid"),
        "selected": LineStyle(f"ε = {format_epsilon(selected_epsilon)}", ACCENT_COLOR, 2, "dash"),
        "learned": LineStyle("Learned ε", FRN_COLOR, 2.5, "dot"),
    }


def plot_transfer_curves(curves: Mapping[str, TransferCurve], styles: Mapping[str, LineStyle]) -> go.Figure:
    traces = [make_styled_trace(curve.x, curve.output, styles[name]) for name, curve in curves.items()]
    return create_figure(traces, CHART_HEIGHT, xaxis=make_axis("Input x"), yaxis=make_axis("Output"))


def plot_transfer_slopes(curves: Mapping[str, TransferCurve], styles: Mapping[str, LineStyle]) -> go.Figure:
    traces = [make_styled_trace(curve.x, curve.slope, styles[name]) for name, curve in curves.items()]
    yaxis = make_log_axis("Slope", range=[-7.2, 3.4], dtick=2)
    return create_figure(traces, CHART_HEIGHT, xaxis=make_axis("Input x"), yaxis=yaxis)


def plot_epsilon_losses(runs: Mapping[str, EpsilonRun], styles: Mapping[str, LineStyle]) -> go.Figure:
    return plot_training_losses({name: run.losses for name, run in runs.items()}, styles)


def plot_learned_epsilons(run: EpsilonRun) -> go.Figure:
    styles = {
        "first": LineStyle("First hidden layer", FRN_COLOR, 2.5, "dot"),
        "second": LineStyle("Second hidden layer", PALETTE[0], 2, "solid"),
    }
    epsilons = dict(zip(styles, run.epsilons.T, strict=True))
    return plot_by_training_step(epsilons, styles, make_log_axis("ε", dtick=1))


def describe_epsilon_runs(runs: Mapping[str, EpsilonRun], styles: Mapping[str, LineStyle]) -> str:
    accuracies = {name: f"**{run.validation_accuracy:.0%}**" for name, run in runs.items()}
    return (
        f"From the same weights, a dense network gets {accuracies['paper']} of the validation set right "
        f"with {styles['paper'].label}, {accuracies['selected']} with {styles['selected'].label}, and "
        f"{accuracies['learned']} with a learned ε. Guessing gets 50%."
    )
