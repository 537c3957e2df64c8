"""Line traces and axis ranges for functions that may have poles, NaN or infinite values."""

from collections.abc import Sequence

import numpy as np

from dynalens.backend.array_types import FloatArray
from dynalens.components.charts.primitives import PlotlySpec, make_marker_trace
from dynalens.components.theme import SeriesStyle

_MAX_MAGNITUDE = 1e150  # Plotly's arithmetic overflows on larger values


def make_function_trace(x: FloatArray, y: FloatArray, style: SeriesStyle, width: float = 2) -> PlotlySpec:
    """Return a line that breaks where `y` is not finite, with a few markers to identify the series."""
    hover_template = f"{style.legend}: %{{y:.4~g}} at %{{x:.3~g}}"
    trace = make_marker_trace(x, [], style, width=width, hovertemplate=hover_template)
    trace["y"] = [float(f"{value:.6g}") if abs(value) < _MAX_MAGNITUDE else None for value in y]
    trace["marker"]["maxdisplayed"] = 6
    return trace


def compute_y_range(curves: Sequence[FloatArray], axis_limit: float) -> list[float]:
    """Clip the range to ±`axis_limit`, so that a pole does not flatten the other values.

    The limit is raised for a curve that would otherwise be mostly out of range.
    """
    bounds = [0.0]
    for curve in curves:
        values = curve[abs(curve) < _MAX_MAGNITUDE]
        if len(values):
            limit = max(axis_limit, 1.5 * float(np.quantile(abs(values), 0.2)))
            bounds += [float(bound) for bound in np.clip([values.min(), values.max()], -limit, limit)]
    margin = max(0.05 * (max(bounds) - min(bounds)), 0.05)
    return [min(bounds) - margin, max(bounds) + margin]
