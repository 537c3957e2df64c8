"""Feature maps and charts of a Selective Kernel unit's split, fuse and select steps."""

import numpy as np
import plotly.graph_objects as go

from dynalens.backend.array_types import FloatArray, UInt8Array
from dynalens.backend.labs.selective_kernel.intermediates import SelectiveKernelIntermediates
from dynalens.components.charts.primitives import (
    DECORATION,
    PlotlySpec,
    create_figure,
    make_axis,
    make_bar_trace,
    make_line_trace,
)
from dynalens.components.html.feature_maps import ColorScale, create_thumbnail
from dynalens.components.html.tables import render_text_table
from dynalens.components.labs.common.kernel_grid import (
    render_image_tile,
    render_kernel,
    render_tile,
    render_tile_grid,
)
from dynalens.components.theme import ACCENT_COLOR, GRAY, PALETTE

HIGHLIGHT_COLOR = PALETTE[1]
_MARGIN = {"l": 52, "r": 6, "t": 6, "b": 44}


def render_split_step(
    intermediates: SelectiveKernelIntermediates, channel: int, input_image: UInt8Array
) -> str:
    scale = _create_channel_scale(intermediates, channel)
    labels = _get_branch_labels(intermediates)
    kernels = [branch_kernels[channel] for branch_kernels in intermediates.kernels]
    max_abs_weight = max(float(np.abs(kernel).max()) for kernel in kernels)
    tiles = [
        render_image_tile(input_image, "Photo"),
        render_image_tile(create_thumbnail(intermediates.layer.input_maps[channel]), "The unit's input"),
        *(
            render_tile(render_kernel(kernel, max_abs_weight, show_values=False), f"{label} kernel ↓")
            for label, kernel in zip(labels, kernels, strict=True)
        ),
        *(
            render_image_tile(scale.to_rgb(feature_map), f"{label} branch")
            for label, feature_map in zip(labels, intermediates.branch_maps[channel], strict=True)
        ),
    ]
    return render_tile_grid(tiles, 2, 8.5) + scale.render_colorbar()


def render_fuse_step(intermediates: SelectiveKernelIntermediates, channel: int) -> str:
    scale = _create_channel_scale(intermediates, channel)
    mean = intermediates.pooled[channel]
    tiles = [
        render_image_tile(scale.to_rgb(intermediates.summed_maps[channel]), "Both, added"),
        render_image_tile(scale.to_rgb(np.full((1, 1), mean)), f"Averaged: s = {mean:.2f}"),
    ]
    return render_tile_grid(tiles, 2, 7.5)


def render_select_step(intermediates: SelectiveKernelIntermediates, channel: int) -> str:
    scale = _create_channel_scale(intermediates, channel)
    branches = zip(
        _get_branch_labels(intermediates),
        intermediates.logits[channel],
        intermediates.attention[channel],
        intermediates.weighted_branch_maps[channel],
        strict=True,
    )
    rows, tiles = [], []
    for label, logit, weight, weighted_map in branches:
        rows.append([label, f"{logit:z.2f}", f"{weight:.1%}"])
        tiles.append(render_image_tile(scale.to_rgb(weighted_map), f"{weight:.0%} of {label}"))
    tiles.append(render_image_tile(scale.to_rgb(intermediates.output_maps[channel]), "Added: output"))
    table = render_text_table(["Branch", "Score", "Weight"], rows)
    return f"{table}<br>{render_tile_grid(tiles, len(tiles))}"


def plot_pooled(intermediates: SelectiveKernelIntermediates, channel: int) -> go.Figure:
    return create_figure(
        _make_channel_traces(intermediates.pooled, channel, "%{y:.2f}"),
        150,
        xaxis=make_axis("Channel", showgrid=False),
        yaxis=make_axis("Average s"),
        margin=_MARGIN,
    )


def plot_hidden(intermediates: SelectiveKernelIntermediates) -> go.Figure:
    hidden = intermediates.hidden
    return create_figure(
        [make_bar_trace(range(len(hidden)), hidden, ACCENT_COLOR, hovertemplate="z %{x}: %{y:.2f}")],
        150,
        xaxis=make_axis("Hidden unit", showgrid=False),
        yaxis=make_axis("Summary z"),
        margin=_MARGIN,
    )


def plot_attention(intermediates: SelectiveKernelIntermediates, channel: int) -> go.Figure:
    """Plot the weight of the branch with the largest kernel."""
    weights = intermediates.attention[:, -1]
    branch_label = _get_branch_labels(intermediates)[-1]
    reference = make_line_trace(
        [-0.5, len(weights) - 0.5], [0.5, 0.5], GRAY, 1.5, "dash", name="Even mix", **DECORATION
    )
    return create_figure(
        [*_make_channel_traces(weights, channel, "%{y:.1%}"), reference],
        190,
        xaxis=make_axis("Channel", showgrid=False),
        yaxis=make_axis(f"Weight of {branch_label}", range=[0, 1.05], tickformat=".0%"),
        margin=_MARGIN | {"l": 60},
    )


def _get_branch_labels(intermediates: SelectiveKernelIntermediates) -> list[str]:
    return [f"{size}×{size}" for size in intermediates.layer.kernel_sizes]


def _create_channel_scale(intermediates: SelectiveKernelIntermediates, channel: int) -> ColorScale:
    """All of a channel's maps share the scale, so that a small attention weight gives a dim map."""
    maps = [*intermediates.branch_maps[channel], intermediates.summed_maps[channel]]
    return ColorScale.from_maps(maps, signed=False)


def _make_channel_traces(values: FloatArray, selected_channel: int, value_template: str) -> list[PlotlySpec]:
    """Return a clickable bar per channel, and a marker on `selected_channel`."""
    channels = list(range(len(values)))
    colors = [HIGHLIGHT_COLOR if channel == selected_channel else ACCENT_COLOR for channel in channels]
    bar_trace = make_bar_trace(
        channels, values, colors, customdata=channels, hovertemplate=f"Channel %{{x}}: {value_template}"
    )
    marker_trace = make_line_trace(
        [selected_channel],
        [values[selected_channel]],
        HIGHLIGHT_COLOR,
        mode="markers",
        marker={"symbol": "triangle-down", "size": 10, "color": HIGHLIGHT_COLOR},
        name=f"Channel {selected_channel}",
        **DECORATION,
    )
    return [bar_trace, marker_trace]
