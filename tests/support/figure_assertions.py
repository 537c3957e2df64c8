"""Assertions on Plotly figures."""

import numpy as np
import plotly.graph_objects as go

from dynalens.components.html.legend import render_legend


def assert_valid_figures(*figures):
    """Assert that each figure passes Plotly's validation, which the app skips, and plots finite data."""
    assert figures, "figures is empty"
    for figure in figures:
        go.Figure(figure.to_dict())
        legend = render_legend(figure)
        value_count = 0
        for trace in figure.data:
            assert not trace.showlegend or f"{trace.name}</span>" in legend
            values = np.array(trace.z if trace.type == "heatmap" else [trace.x, trace.y], float)
            # NaN separates the outlines of a ridgeline plot.
            assert np.isfinite(values).all() or (trace.fill == "toself" and np.isfinite(values).mean() > 0.9)
            if trace.meta != "decoration":
                value_count += values.size
        assert value_count, "the figure has no data outside its decoration traces"


def find_plotly_trace(figure, name):
    [trace] = (trace for trace in figure.data if trace.name == name)
    return trace


def assert_plotted(actual, expected):
    """Assert equality to within a figure's rounding and float32 precision."""
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)
