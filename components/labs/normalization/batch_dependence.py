"""Animated charts and HTML of one image's normalized output as the rest of its batch varies."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import plotly.graph_objects as go
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from dynalens.backend.array_types import UInt8Array
from dynalens.backend.labs.normalization.batch_dependence import BatchDependence
from dynalens.components.charts.animation import create_animated_figure, make_step_attributes, render_player
from dynalens.components.charts.primitives import (
    PlotlySpec,
    hide_from_legend,
    make_axis,
    make_line_trace,
    make_marker_trace,
)
from dynalens.components.html.elements import encode_image_uri, render_badge
from dynalens.components.html.feature_maps import ColorScale
from dynalens.components.labs.normalization.map_cards import (
    render_figure,
    render_map_cards,
    resize_square_image,
)
from dynalens.components.labs.normalization.styles import CHART_HEIGHT, NORM_STYLES
from dynalens.components.theme import GRAY


class _StepLabels(NamedTuple):
    axis_title: str
    value_format: str


_STEP_LABELS = {
    "brightness": _StepLabels("Batch-mates' brightness (times)", "{:.2f}×"),
    "number": _StepLabels("Number of batch-mates", "{} beside yours"),
    "photos": _StepLabels("Random draw of batch-mates", "Draw {}"),
}
_IMAGE_GRID_SIZE = 192  # pixels


def render_batch_player(dependence: BatchDependence) -> str:
    axis_title, value_format = _STEP_LABELS[dependence.variation]
    step_labels = [value_format.format(value) for value in dependence.step_values]
    return render_player(axis_title, step_labels, dependence.default_step)


def render_batch_frames(dependence: BatchDependence) -> str:
    frames = []
    for step, images in enumerate(dependence.batches):
        image_uri = encode_image_uri(_create_image_grid(images), "jpeg")
        frames.append(
            f'<figure class="dl-frame" {make_step_attributes(step, dependence.default_step)}>'
            f'<img src="{image_uri}" alt="A batch of {len(images)}"></figure>'
        )
    return "".join(frames)


def render_output_cards(dependence: BatchDependence, channel: int) -> str:
    """Render the image's map after each normalization layer at each step, on one color scale."""
    maps = {norm_name: output[:, channel] for norm_name, output in dependence.outputs.items()}
    color_scale = ColorScale.from_maps(list(maps.values()), signed=True)
    cards = []
    for norm_name, style in NORM_STYLES.items():
        deviations = dependence.rms_deviations[norm_name][:, channel]
        figures = "".join(
            render_figure(
                color_scale.to_rgb(values),
                f"The photo after {style.label}",
                f"Moved by {deviation:.3f}",
                make_step_attributes(step, dependence.default_step),
            )
            for step, (values, deviation) in enumerate(zip(maps[norm_name], deviations, strict=True))
        )
        cards.append((render_badge(style), figures))
    return render_map_cards(cards, 1, color_scale)


def plot_mean_outputs(dependence: BatchDependence, channel: int) -> go.Figure:
    means = {norm_name: output[:, channel].mean((1, 2)) for norm_name, output in dependence.outputs.items()}
    static_traces = [
        _make_norm_trace(
            dependence.step_values, means[norm_name], norm_name, hovertemplate=style.legend + ": %{y:.3f}"
        )
        for norm_name, style in NORM_STYLES.items()
    ]
    y_range = _compute_padded_range(means.values())
    cursor_frames = [
        [make_line_trace([value] * 2, y_range, GRAY, 1.5, "dot", **hide_from_legend("Position"))]
        for value in dependence.step_values
    ]
    return create_animated_figure(
        static_traces,
        cursor_frames,
        dependence.step_values,
        dependence.default_step,
        CHART_HEIGHT,
        xaxis=make_axis(_STEP_LABELS[dependence.variation].axis_title, zeroline=False),
        yaxis=make_axis("Mean of your photo's output", range=y_range),
    )


def plot_output_against_input(dependence: BatchDependence, channel: int) -> go.Figure:
    """Plot four of the map's values, evenly spaced from its minimum to its maximum."""
    inputs = dependence.features[channel].ravel()
    targets = np.linspace(inputs.min(), inputs.max(), 4)
    indices = np.abs(inputs - targets[:, None]).argmin(1)
    outputs = {
        norm_name: output[:, channel].reshape(len(output), -1)[:, indices]
        for norm_name, output in dependence.outputs.items()
    }
    frames = [
        [_make_norm_trace(inputs[indices], outputs[norm_name][step], norm_name) for norm_name in NORM_STYLES]
        for step in range(len(dependence.step_values))
    ]
    return create_animated_figure(
        [],
        frames,
        dependence.step_values,
        dependence.default_step,
        CHART_HEIGHT,
        xaxis=make_axis("A value in your photo's map", range=_compute_padded_range([inputs])),
        yaxis=make_axis("Its output", range=_compute_padded_range(outputs.values())),
    )


def _create_image_grid(images: UInt8Array) -> UInt8Array:
    column_count = math.ceil(math.sqrt(len(images)))
    cell_size = _IMAGE_GRID_SIZE // column_count
    grid = Image.new("RGB", (_IMAGE_GRID_SIZE, _IMAGE_GRID_SIZE), GRAY)
    for index, image in enumerate(images):
        row, column = divmod(index, column_count)
        cell = Image.fromarray(resize_square_image(image, cell_size))
        grid.paste(cell, (column * cell_size, row * cell_size))
    return np.asarray(grid)


def _compute_padded_range(arrays: Iterable[NDArray[np.floating]]) -> list[float]:
    values = np.concatenate([array.ravel() for array in arrays])
    margin = 0.08 * float(np.ptp(values)) or 1.0
    return [float(values.min()) - margin, float(values.max()) + margin]


def _make_norm_trace(x: ArrayLike, y: ArrayLike, norm_name: str, **options: str) -> PlotlySpec:
    """BatchNorm's line is wider, since it is the only one that depends on the batch."""
    width = 4.5 if norm_name == "batchnorm" else 1.5
    return make_marker_trace(x, y, NORM_STYLES[norm_name], width=width, **options)
