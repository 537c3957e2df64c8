"""Charts and text on a TLU model and its ReLU equivalent."""

from collections.abc import Mapping

import numpy as np
import plotly.graph_objects as go

from dynalens.backend.array_types import FloatArray
from dynalens.backend.labs.normalization.tlu_equivalence import EquivalenceResult
from dynalens.components.charts.primitives import add_hatch_pattern, create_figure, make_axis, make_bar_trace
from dynalens.components.labs.normalization.line_charts import (
    LineStyle,
    make_log_axis,
    make_styled_trace,
    plot_by_training_step,
    plot_training_losses,
)
from dynalens.components.labs.normalization.styles import CHART_HEIGHT, FRN_COLOR
from dynalens.components.theme import GRAY, PALETTE, with_opacity

_MODEL_STYLES = {
    "tlu": LineStyle("TLU", with_opacity(FRN_COLOR, 0.45), 7, "solid"),
    "shifted": LineStyle("ReLU(y − τ) + τ", PALETTE[1], 2, "dot"),
    "relu": LineStyle("ReLU twin", GRAY, 2, "dash"),
}
_MIN_PLOTTED_DIFFERENCE = 1e-16  # a logarithmic axis cannot display 0


def plot_activation_curves(inputs: FloatArray, outputs: Mapping[str, FloatArray]) -> go.Figure:
    traces = [make_styled_trace(inputs, output, _MODEL_STYLES[name]) for name, output in outputs.items()]
    return create_figure(
        traces, CHART_HEIGHT, xaxis=make_axis("y, from FRN"), yaxis=make_axis("Output", range=[-1.2, 3.1])
    )


def plot_initial_gradients(result: EquivalenceResult) -> go.Figure:
    channels = np.arange(len(result.beta_gradient))
    hover_template = "Channel %{x}: %{y:.4f}"
    beta_trace = make_bar_trace(
        channels, result.beta_gradient, GRAY, name="β, from values above τ", hovertemplate=hover_template
    )
    tau_trace = make_bar_trace(
        channels, result.tau_gradient, FRN_COLOR, name="τ, from those below", hovertemplate=hover_template
    )
    return create_figure(
        [beta_trace, add_hatch_pattern(tau_trace, "/")],
        CHART_HEIGHT,
        barmode="group",
        xaxis=make_axis("Channel", dtick=1),
        yaxis=make_axis("Gradient at the first step"),
    )


def plot_logit_differences(result: EquivalenceResult) -> go.Figure:
    differences = {
        name: values.clip(_MIN_PLOTTED_DIFFERENCE)
        for name, values in result.logit_differences.items()
        if name != "tlu"
    }
    yaxis = make_log_axis("Largest gap in a class score", range=[-16.6, 1.4], dtick=4)
    return plot_by_training_step(differences, _MODEL_STYLES, yaxis)


def plot_equivalence_losses(result: EquivalenceResult) -> go.Figure:
    return plot_training_losses(result.losses, _MODEL_STYLES)


def describe_equivalence(result: EquivalenceResult) -> str:
    differences = result.logit_differences["relu"]
    if result.is_initially_equivalent:
        first_sentence = "A twin with plain ReLU starts as **the same function** as the TLU network."
    else:
        first_sentence = (
            "With no bias to hold τ, a ReLU twin is **another function** from the start, "
            f"by {differences[0]:.2g}."
        )
    return (
        f"{first_sentence} After one step their class scores differ by up to {differences[1]:.2g}, and at "
        f"the end by {differences[-1]:.2g}. The last loss is {result.losses['tlu'][-1]:.3f} with TLU and "
        f"{result.losses['relu'][-1]:.3f} with ReLU."
    )
