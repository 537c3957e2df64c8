"""Charts of a maximum of linear pieces."""

import numpy as np
import plotly.graph_objects as go

from dynalens.backend.labs.build_dyrelu.piecewise_linear import AXIS_LIMIT, LinearRegions, UpperEnvelope
from dynalens.backend.labs.common.synthetic_data import make_plane_grid
from dynalens.components.charts.primitives import create_figure, hide_from_legend, make_axis, make_line_trace
from dynalens.components.labs.common.decision_boundary import make_heatmap_trace, make_plane_layout
from dynalens.components.theme import ACCENT_COLOR, PALETTE, with_opacity

CHART_HEIGHT = 340
PIECE_DASHES = ("dash", "dot", "longdash", "solid")


def describe_upper_envelope(envelope: UpperEnvelope) -> str:
    unused_notes = (f"Line {index + 1} is never on top." for index in envelope.unused_indices)
    return " ".join(["Rings mark the kinks, where another takes over.", *unused_notes])


def plot_upper_envelope(envelope: UpperEnvelope) -> go.Figure:
    hover_template = "%{x:.2f} → %{y:.2f}"
    envelope_trace = make_line_trace(
        envelope.x,
        envelope.y,
        with_opacity(ACCENT_COLOR, 0.6),
        7,
        name="Their maximum",
        hovertemplate=hover_template,
    )
    piece_traces = [
        make_line_trace(envelope.x, y, PALETTE[index], 1.5, PIECE_DASHES[index], name=f"Line {index + 1}")
        for index, y in enumerate(envelope.piece_outputs)
    ]
    breakpoint_trace = make_line_trace(
        envelope.breakpoints[:, 0],
        envelope.breakpoints[:, 1],
        ACCENT_COLOR,
        mode="markers",
        marker={"symbol": "circle-open", "size": 15, "color": ACCENT_COLOR, "line": {"width": 2}},
        hovertemplate=f"Kink: {hover_template}",
        **hide_from_legend("Kink"),
    )
    y_range = [min(-1.5, float(envelope.y.min()) - 0.1), max(2.5, float(envelope.y.max()) + 0.1)]
    return create_figure(
        [envelope_trace, *piece_traces, breakpoint_trace],
        CHART_HEIGHT,
        xaxis=make_axis("Input", range=[-AXIS_LIMIT, AXIS_LIMIT]),
        yaxis=make_axis("Output", range=y_range),
    )


def plot_linear_regions(regions: LinearRegions) -> go.Figure:
    colors = [with_opacity(color, 0.4) for color in PALETTE[: len(PIECE_DASHES)]]
    piece_numbers = regions.piece_indices + 1
    heatmap = make_heatmap_trace(regions.ticks, piece_numbers, "Line on top", (1, len(colors)), colors)
    points = make_plane_grid(AXIS_LIMIT, len(regions.ticks))[1].numpy()
    label_limit = 0.85 * AXIS_LIMIT
    annotations = []
    for number in np.unique(piece_numbers):
        x, y = points[piece_numbers == number].mean(axis=0).clip(-label_limit, label_limit).tolist()
        annotations.append({"text": f"<b>Line {number}</b>", "x": x, "y": y, "showarrow": False})
    return create_figure([heatmap], CHART_HEIGHT, annotations=annotations, **make_plane_layout(AXIS_LIMIT))
