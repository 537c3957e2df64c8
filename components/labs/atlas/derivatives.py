"""Charts of activation functions and their derivatives."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from dynalens.backend.array_types import FloatArray
from dynalens.backend.labs.atlas.derivatives import DerivativeCurves
from dynalens.components.charts.primitives import create_figure, make_axis
from dynalens.components.labs.atlas.styles import get_activation_style, get_line_width
from dynalens.components.labs.common.function_curves import compute_y_range, make_function_trace

DERIVATIVE_LABELS = "f(x)", "f′(x)", "f″(x)"


def plot_derivative(curves: Sequence[DerivativeCurves], order: int, axis_limit: float) -> go.Figure:
    y_limit = (2 * axis_limit, 3, 5)[order]
    y_range = compute_y_range([curve.derivatives[order] for curve in curves], y_limit)
    traces = [
        make_function_trace(
            curve.x,
            _mask_poles(curve.derivatives[order], y_range),
            get_activation_style(curve.spec),
            get_line_width(curve.spec),
        )
        for curve in curves
    ]
    return create_figure(
        traces,
        330,
        xaxis=make_axis("Input x", range=[-axis_limit, axis_limit]),
        yaxis=make_axis(DERIVATIVE_LABELS[order], range=y_range),
    )


def _mask_poles(y: FloatArray, y_range: Sequence[float]) -> FloatArray:
    """Insert NaN where consecutive values lie beyond opposite ends of `y_range`, as those of 1/x do."""
    overflow_sign = (y > y_range[1]).astype(int) - (y < y_range[0])
    return np.where(abs(np.diff(overflow_sign, prepend=0)) == 2, np.nan, y)


def describe_non_finite_ranges(curves: Sequence[DerivativeCurves]) -> str:
    return " ".join(
        f"{get_activation_style(curve.spec).label} is undefined or infinite on "
        f"{max(curve.non_finite_fraction, 0.01):.0%} of this range, so its line has a gap."
        for curve in curves
        if curve.non_finite_fraction > 0
    )
