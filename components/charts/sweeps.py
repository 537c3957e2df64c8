"""The animation player of a sweep, and the images and figures that it controls."""

from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np
import plotly.graph_objects as go

from dynalens.backend.analysis.curves import make_input_grid
from dynalens.backend.analysis.distributions import ValueRange
from dynalens.backend.analysis.sweeps.scale_experiment import (
    SCALES,
    ConfidenceInterval,
    ScaleExperimentResult,
)
from dynalens.backend.analysis.sweeps.sweep import LayerCoefficients, Sweep, find_top_classes
from dynalens.components.charts.animation import create_animated_figure, make_step_attributes, render_player
from dynalens.components.charts.primitives import (
    DECORATION,
    PlotlySpec,
    create_figure,
    hide_from_legend,
    make_axis,
    make_band_trace,
    make_depth_axis,
    make_line_trace,
    make_marker_trace,
    round_to_list,
)
from dynalens.components.curves import make_static_reference_trace
from dynalens.components.html.elements import encode_image_uri, render_badge
from dynalens.components.theme import GRAY, SECONDARY_PALETTE, SYMBOLS, SeriesStyle, with_opacity

SWEEP_CHART_HEIGHT = 290
TOP_CLASS_COUNT = 3
SCALE_STYLES = tuple(
    SeriesStyle(f"{scale:g}×", color, symbol)
    for scale, color, symbol in zip(
        SCALES,
        (GRAY, SECONDARY_PALETTE[1], SECONDARY_PALETTE[0]),
        ("circle", "diamond", "square"),
        strict=True,
    )
)


def render_sweep_player(sweep: Sweep) -> str:
    step_labels = [sweep.perturbation.value_format.format(value) for value in sweep.values]
    return render_player(sweep.perturbation.label, step_labels, sweep.neutral_step)


def render_sweep_frames(sweeps: Sequence[Sweep], styles: Sequence[SeriesStyle]) -> str:
    """Render each step's input image, captioned with each model's top prediction."""
    probabilities_by_sweep = [sweep.probabilities for sweep in sweeps]
    frames = []
    for step, image in enumerate(sweeps[0].pictures):
        captions = "".join(
            f"<figcaption>{render_badge(style)}<br>{probabilities[step].max():.0%} "
            f"<b>{escape(sweep.labels[probabilities[step].argmax()])}</b></figcaption>"
            for sweep, probabilities, style in zip(sweeps, probabilities_by_sweep, styles, strict=True)
        )
        frames.append(
            f'<figure class="dl-frame" {make_step_attributes(step, sweeps[0].neutral_step)}>'
            f'<img src="{encode_image_uri(image, "jpeg")}" alt="The changed photo">{captions}</figure>'
        )
    return "".join(frames)


def _create_sweep_figure(
    sweep: Sweep, static_traces: Sequence[PlotlySpec], trace_by_step: Sequence[PlotlySpec], **layout: Any
) -> go.Figure:
    """Create a figure with a single animated trace."""
    return create_animated_figure(
        static_traces,
        [[trace] for trace in trace_by_step],
        sweep.values.tolist(),
        sweep.neutral_step,
        SWEEP_CHART_HEIGHT,
        **layout,
    )


def plot_sweep_predictions(sweeps: Sequence[Sweep], styles: Sequence[SeriesStyle]) -> go.Figure:
    """Plot the probabilities of the top classes, for one or two models with the same classes."""
    first_sweep = sweeps[0]
    static_traces = []
    class_indices = find_top_classes(sweeps, TOP_CLASS_COUNT)
    for class_index, color, symbol in zip(class_indices, SECONDARY_PALETTE, SYMBOLS, strict=False):
        class_style = SeriesStyle(first_sweep.labels[class_index], color, symbol)
        for sweep, model_style, dash in zip(sweeps, styles, ("solid", "dot"), strict=False):
            name = f"{class_style.legend}, {model_style.legend}"
            static_traces.append(
                make_line_trace(
                    sweep.values,
                    sweep.probabilities[:, class_index],
                    color,
                    dash=dash,
                    hovertemplate=name + ": %{y:.1%}",
                    **hide_from_legend(name),
                )
            )
        marker_x, marker_y = first_sweep.values[::3], first_sweep.probabilities[::3, class_index]
        static_traces.append(make_marker_trace(marker_x, marker_y, class_style, mode="markers", **DECORATION))
    cursor_by_step = [
        make_line_trace([value, value], [0, 1], GRAY, 1.5, **hide_from_legend("Position"))
        for value in first_sweep.values
    ]
    perturbation = first_sweep.perturbation
    return _create_sweep_figure(
        first_sweep,
        static_traces,
        cursor_by_step,
        xaxis=make_axis(f"{perturbation.label} ({perturbation.unit})", zeroline=False),
        yaxis=make_axis("Probability", range=[-0.02, 1.02], tickformat=".0%"),
    )


def plot_sweep_curves(
    sweep: Sweep, layer: LayerCoefficients, channel: int, value_range: ValueRange, style: SeriesStyle
) -> go.Figure:
    """Plot one channel's curve at the current step, over its translucent curves at all steps."""
    curves = layer.compute_curves(channel, value_range)
    static_traces = [
        make_line_trace(x, y, with_opacity(style.color, 0.25), 1, **DECORATION) for x, y in curves
    ]
    static_traces.append(make_static_reference_trace(make_input_grid(value_range), layer.ceiling))
    trace_by_step = [make_line_trace(x, y, style.color, 3, name=f"Channel {channel}") for x, y in curves]
    outputs = np.concatenate([[0], *(y for _, y in curves)])
    margin = 0.08 * float(np.ptp(outputs)) or 1.0
    return _create_sweep_figure(
        sweep,
        static_traces,
        trace_by_step,
        xaxis=make_axis("Input", range=list(value_range)),
        yaxis=make_axis("Output", range=[float(outputs.min()) - margin, float(outputs.max()) + margin]),
    )


def plot_sweep_attention(sweep: Sweep, style: SeriesStyle) -> go.Figure:
    """Plot each unit's mean weight of its widest kernel, minus that weight for the unperturbed image."""
    weights = np.transpose([layer.coefficients[..., -1].mean(axis=1) for layer in sweep.attention_layers])
    changes = weights - weights[sweep.neutral_step]
    unit_numbers = np.arange(1, len(sweep.attention_layers) + 1)
    band = make_band_trace(
        unit_numbers, changes.min(axis=0), changes.max(axis=0), GRAY, 0.2, name="All steps"
    )
    axis_limit = 1.1 * float(np.abs(changes).max()) or 0.01
    return _create_sweep_figure(
        sweep,
        [band],
        [make_marker_trace(unit_numbers, step_changes, style, name="This step") for step_changes in changes],
        xaxis=make_depth_axis(len(unit_numbers), "Unit"),
        yaxis=make_axis("Change in the 5×5 weight", range=[-axis_limit, axis_limit], tickformat="+.1~%"),
    )


def plot_attention_difference_by_scale(result: ScaleExperimentResult) -> go.Figure:
    return _plot_intervals_by_unit(result, result.difference, range(len(SCALES)), "D: 5×5 minus 3×3 weight")


def plot_attention_change_by_scale(result: ScaleExperimentResult) -> go.Figure:
    return _plot_intervals_by_unit(result, result.change, range(1, len(SCALES)), "Change in D from 1×")


def _plot_intervals_by_unit(
    result: ScaleExperimentResult, interval: ConfidenceInterval, scale_indices: range, y_title: str
) -> go.Figure:
    unit_count = len(result.names)
    traces = []
    for scale_index in scale_indices:
        style = SCALE_STYLES[scale_index]
        error_bars = {
            "array": round_to_list(interval.margin[scale_index]),
            "color": with_opacity(style.color, 0.7),
            "width": 3,
        }
        traces.append(
            make_marker_trace(
                np.arange(1, unit_count + 1),
                interval.mean[scale_index],
                style,
                error_y=error_bars,
                hovertemplate=f"Unit %{{x}} at {style.legend}: %{{y:+.4f}} ± %{{error_y.array:.4f}}",
            )
        )
    last_stage_shape = {
        "type": "rect",
        "x0": result.early_unit_count + 0.5,
        "x1": unit_count + 0.6,
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "fillcolor": with_opacity(GRAY, 0.12),
        "line": {"width": 0},
        "layer": "below",
    }
    last_stage_annotation = {
        "text": "Last stage",
        "x": unit_count + 0.5,
        "xanchor": "right",
        "yref": "paper",
        "y": 1,
        "yanchor": "bottom",
        "showarrow": False,
    }
    return create_figure(
        traces,
        320,
        xaxis=make_depth_axis(unit_count, "Unit, from the photo to the prediction"),
        yaxis=make_axis(y_title, zerolinewidth=2, nticks=8),
        shapes=[last_stage_shape],
        annotations=[last_stage_annotation],
        margin={"l": 62, "r": 10, "t": 22, "b": 48},
    )
