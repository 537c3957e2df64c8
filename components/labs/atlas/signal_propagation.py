"""The chart and table of signal and gradient magnitudes in a deep MLP."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import plotly.graph_objects as go

from dynalens.backend.labs.atlas.signal_propagation import LAYER_COUNT, SignalPropagation
from dynalens.components.charts.primitives import create_figure, make_axis
from dynalens.components.html.tables import render_series_table
from dynalens.components.labs.atlas.styles import get_activation_style, get_line_width
from dynalens.components.labs.common.function_curves import make_function_trace

MAX_AXIS_EXPONENT = 8  # the y axis stays within about 10⁻⁸ to 10⁸
VANISHING_THRESHOLD = 1e-2
EXPLODING_THRESHOLD = 1e2


def plot_signal_propagation(
    propagations: Sequence[SignalPropagation], quantity: Literal["signal", "gradient"]
) -> go.Figure:
    curves, traces = [], []
    for spec, signal_rms, gradient_rms in propagations:
        rms = signal_rms if quantity == "signal" else gradient_rms
        curve = np.where(rms > 0, rms, np.nan)  # a log axis cannot show 0
        curves.append(curve)
        style = get_activation_style(spec)
        traces.append(make_function_trace(np.arange(LAYER_COUNT + 1.0), curve, style, get_line_width(spec)))
    exponents = np.log10(np.concatenate([[0.1, 10], *curves])).clip(-MAX_AXIS_EXPONENT, MAX_AXIS_EXPONENT)
    low, high = np.nanmin(exponents) - 0.2, np.nanmax(exponents) + 0.2
    return create_figure(
        traces,
        340,
        xaxis=make_axis("Layer (0 is the input)", range=[0, LAYER_COUNT], zeroline=False),
        yaxis=make_axis(
            f"Size of the {quantity} (RMS)",
            type="log",
            range=[low, high],
            dtick=2 if high - low > 8 else 1,
            exponentformat="power",
        ),
    )


def render_propagation_table(propagations: Sequence[SignalPropagation]) -> str:
    header = ["Function", f"Signal after layer {LAYER_COUNT}", "Gradient back at the input"]
    rows = (
        (get_activation_style(spec), [_describe_rms(signal_rms[-1]), _describe_rms(gradient_rms[0])])
        for spec, signal_rms, gradient_rms in propagations
    )
    return render_series_table(header, rows)


def _describe_rms(rms: float) -> str:
    if not np.isfinite(rms):
        return "Undefined or infinite"
    if rms < VANISHING_THRESHOLD:
        return f"Vanishes: {rms:.2g}"
    if rms > EXPLODING_THRESHOLD:
        return f"Explodes: {rms:.2g}"
    return f"Holds: {rms:.2g}"
