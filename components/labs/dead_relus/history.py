"""The hidden units' states over training, and the gradients of the always-negative units."""

import numpy as np
import plotly.graph_objects as go

from dynalens.backend.array_types import FloatArray, IndexArray
from dynalens.backend.labs.dead_relus.training import (
    ACTIVATION_FACTORIES,
    HIDDEN_WIDTH,
    SNAPSHOT_STEPS,
    UNIT_COUNT,
    ActivationComparison,
    TrainingRun,
    compute_negative_slopes,
)
from dynalens.backend.layers.activations import ACTIVATIONS
from dynalens.components.charts.animation import make_step_attributes
from dynalens.components.charts.primitives import PlotlySpec, create_figure, make_axis, make_line_trace
from dynalens.components.html.elements import render_badge
from dynalens.components.html.tables import render_series_table
from dynalens.components.labs.common.training_animation import plot_animated_accuracy, plot_animated_curves
from dynalens.components.theme import get_variant_style

ACTIVATION_LABELS = {
    name: "TLU" if name == "tlu" else ACTIVATIONS[name].label for name in ACTIVATION_FACTORIES
}
ACTIVATION_STYLES = {
    name: get_variant_style(label, "frn_tlu" if name == "tlu" else name)
    for name, label in ACTIVATION_LABELS.items()
}
CHANCE_THRESHOLD = 0.6  # a lower validation accuracy is described as guessing
_DASHES = {"relu": "solid", "leaky_relu": "dash", "swish": "solid", "mish": "longdash", "tlu": "dot"}
_UNIT_LEGEND = (
    '<div class="dl-legend dl-unit-legend"><span>● Active</span><span>○ Active again</span>'
    "<span><s>−</s> Always negative, but still passes a gradient</span>"
    "<span><span><b>✕</b></span> Dead: no gradient on any point</span></div>"
)


def describe_comparison(comparison: ActivationComparison) -> str:
    """Summarize the ReLU and LeakyReLU runs."""

    def describe_run(name: str, counts: IndexArray, state: str) -> str:
        run, label = comparison.runs[name], ACTIVATION_LABELS[name]
        if run.divergence_step is not None:
            return f"{label} diverged at step {run.divergence_step}"
        if (counts == counts[0]).all():
            change = f"had {counts[0]} {state} units throughout"
        else:
            change = f"went from {counts[0]} {state} units to {counts[-1]}"
        accuracy = run.snapshots[-1].validation_accuracy
        conclusion = "is only guessing" if accuracy < CHANCE_THRESHOLD else "learned the task"
        return f"{label} {change}, and {conclusion} ({accuracy:.1%} right)"

    runs = comparison.runs
    relu_summary = describe_run("relu", runs["relu"].dead_counts, "dead")
    leaky_summary = describe_run("leaky_relu", runs["leaky_relu"].always_negative_counts, "always-negative")
    return f"{relu_summary}. {leaky_summary}."


def render_unit_cards(comparison: ActivationComparison) -> str:
    cards = "".join(
        f'<div style="--active-color: {ACTIVATION_STYLES[name].color}">'
        f"<b>{render_badge(ACTIVATION_STYLES[name])}</b>{_render_unit_frames(run)}</div>"
        for name, run in comparison.runs.items()
    )
    return f'<div class="dl-unit-cards">{cards}</div>{_UNIT_LEGEND}'


def plot_dead_counts(comparison: ActivationComparison) -> go.Figure:
    curves = {ACTIVATION_STYLES[name]: run.dead_counts for name, run in comparison.runs.items()}
    return plot_animated_curves(SNAPSHOT_STEPS, curves, _make_count_axis("Dead units"))


def plot_always_negative_counts(comparison: ActivationComparison) -> go.Figure:
    curves = {ACTIVATION_STYLES[name]: run.always_negative_counts for name, run in comparison.runs.items()}
    return plot_animated_curves(SNAPSHOT_STEPS, curves, _make_count_axis("Always negative"))


def plot_validation_accuracy(comparison: ActivationComparison) -> go.Figure:
    curves = {ACTIVATION_STYLES[name]: run.validation_accuracies for name, run in comparison.runs.items()}
    return plot_animated_accuracy(SNAPSHOT_STEPS, curves)


def plot_negative_slopes() -> go.Figure:
    x, slopes = compute_negative_slopes()
    traces = [
        make_line_trace(
            x,
            slopes[name],
            style.color,
            dash=_DASHES[name],
            name=style.legend,
            hovertemplate=f"{style.legend}<br>Slope at %{{x:.2f}}: %{{y:.3f}}",
        )
        for name, style in ACTIVATION_STYLES.items()
    ]
    yaxis = make_axis("Slope, close up", range=[-0.13, 0.13], zeroline=False)
    return create_figure(traces, 250, xaxis=make_axis("The unit's input", zeroline=False), yaxis=yaxis)


def render_gradient_table(comparison: ActivationComparison) -> str:
    """Tabulate each run at its first snapshot with the maximum count of always-negative units."""
    header = [
        "Activation",
        "Most units always negative",
        "Gradient of their weights",
        "Gradient of their τ",
        "Of those, active at the end",
        "Validation accuracy at the end",
    ]
    rows = ((ACTIVATION_STYLES[name], _format_gradient_cells(run)) for name, run in comparison.runs.items())
    return render_series_table(header, rows)


def _render_unit_frames(run: TrainingRun) -> str:
    """Render a frame per snapshot step. Frames after divergence repeat the last snapshot, dimmed."""
    masks = [run.is_dead, run.is_always_negative, run.is_revived]
    symbols = np.select(masks, ["<b>✕</b>", "<s>−</s>", "<i>○</i>"], "<i>●</i>")
    frames = []
    for frame_index in range(len(SNAPSHOT_STEPS)):
        snapshot_index = min(frame_index, len(run.snapshots) - 1)
        snapshot = run.snapshots[snapshot_index]
        if snapshot_index < frame_index:
            status = f"<b>Diverged at step {run.divergence_step}</b>"
            style_attribute = ' style="opacity: .25"'
        else:
            status = f"{snapshot.is_dead.sum()} dead · {snapshot.validation_accuracy:.1%} right"
            style_attribute = ""
        grids = "".join(
            f'<div class="dl-unit-grid" aria-hidden="true"{style_attribute}>{"".join(layer_symbols)}</div>'
            for layer_symbols in symbols[snapshot_index].reshape(-1, HIDDEN_WIDTH)
        )
        frames.append(
            f"<div {make_step_attributes(frame_index, len(SNAPSHOT_STEPS) - 1)}>"
            f"{status}<br>{snapshot.is_always_negative.sum()} always negative{grids}</div>"
        )
    return "".join(frames)


def _make_count_axis(title: str) -> PlotlySpec:
    return make_axis(f"{title}, of {UNIT_COUNT}", range=[-4, UNIT_COUNT + 4], dtick=16)


def _format_gradient_cells(run: TrainingRun) -> list[str]:
    peak_index = int(run.always_negative_counts.argmax())
    snapshot, final_snapshot = run.snapshots[peak_index], run.snapshots[-1]
    unit_mask = snapshot.is_always_negative
    threshold_norms = snapshot.threshold_gradient_norms
    cells = [
        f"{unit_mask.sum()} at step {SNAPSHOT_STEPS[peak_index]}",
        _format_mean_norm(snapshot.gradient_norms[unit_mask]),
        "has none" if threshold_norms is None else _format_mean_norm(threshold_norms[unit_mask]),
    ]
    if run.divergence_step is not None:
        return [*cells, f"diverged at step {run.divergence_step}", "–"]
    revived_count = (unit_mask & ~final_snapshot.is_always_negative).sum()
    return [*cells, str(revived_count), f"{final_snapshot.validation_accuracy:.1%}"]


def _format_mean_norm(norms: FloatArray) -> str:
    if norms.size == 0:
        return "no such unit"
    return f"{norms.mean():.2g}" if norms.any() else "exactly 0"
