"""Figures that are animated in the browser. All steps are sent at once; animation_player.js shows one.

A page has at most one player, which controls all of its animated figures.
"""

from collections.abc import Sequence
from html import escape
from typing import Any

import plotly.graph_objects as go

from dynalens.components.charts.primitives import PlotlySpec, create_figure

_ANIMATED_KEYS = ("type", "x", "y", "z", "text")


def make_step_attributes(step: int, initial_step: int) -> str:
    """Return the attributes of an HTML element that is visible only at `step`."""
    attributes = f'data-step="{step}"'
    return attributes if step == initial_step else f"{attributes} hidden"


def render_player(label: str, step_labels: Sequence[str], initial_step: int) -> str:
    labels_html = "".join(
        f"<span {make_step_attributes(step, initial_step)}>{escape(step_label)}</span>"
        for step, step_label in enumerate(step_labels)
    )
    label_width = max(map(len, step_labels))
    return (
        '<div class="dl-player"><button aria-pressed="false">Play</button>'
        f'<input type="range" min="0" max="{len(step_labels) - 1}" value="{initial_step}" '
        f'aria-label="{escape(label)}"><b style="min-width: {label_width}ch">{labels_html}</b></div>'
    )


def create_animated_figure(
    static_traces: Sequence[PlotlySpec],
    traces_by_step: Sequence[Sequence[PlotlySpec]],
    step_values: Sequence[float],
    initial_step: int,
    height: int,
    layouts_by_step: Sequence[PlotlySpec] = (),
    **layout: Any,
) -> go.Figure:
    """Create a figure with one Plotly frame per step.

    Args:
        traces_by_step: The animated traces, in the same order at every step.
        step_values: The "Step" column of the CSV export.
        layouts_by_step: The layout properties that change between steps, if any.
    """

    def make_step_meta(trace: PlotlySpec, step: int) -> PlotlySpec:
        return {"meta": trace.get("meta", {}) | {"step": step, "value": step_values[step]}}

    frames = [
        {
            "name": str(step),
            "traces": list(range(len(static_traces), len(static_traces) + len(traces))),
            "data": [
                {key: trace[key] for key in _ANIMATED_KEYS if key in trace} | make_step_meta(trace, step)
                for trace in traces
            ],
            "layout": layouts_by_step[step] if layouts_by_step else {},
        }
        for step, traces in enumerate(traces_by_step)
    ]
    initial_traces = [trace | make_step_meta(trace, initial_step) for trace in traces_by_step[initial_step]]
    for trace in initial_traces:
        if trace["type"] == "scatter" and "line" in trace:
            trace["line"] = trace["line"] | {"simplify": False}
    initial_layout = layouts_by_step[initial_step] if layouts_by_step else {}
    return create_figure([*static_traces, *initial_traces], height, frames=frames, **layout, **initial_layout)
