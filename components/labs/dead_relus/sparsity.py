"""Dead and sparse units of a trained model: which unit is active on which point."""

import numpy as np
import plotly.graph_objects as go

from dynalens.backend.labs.common.synthetic_data import LabeledPoints, make_plane_grid
from dynalens.backend.labs.dead_relus.training import (
    HIDDEN_WIDTH,
    UNIT_COUNT,
    ActivationComparison,
    TrainingRun,
)
from dynalens.backend.labs.dead_relus.unit_statistics import GRID_LIMIT, GRID_SIZE, UnitActivity
from dynalens.components.charts.primitives import DECORATION, create_figure, make_axis, make_bar_trace
from dynalens.components.html.tables import render_series_table
from dynalens.components.labs.common.decision_boundary import (
    make_heatmap_trace,
    make_plane_layout,
    make_point_traces,
)
from dynalens.components.labs.dead_relus.history import ACTIVATION_STYLES
from dynalens.components.theme import ACCENT_COLOR, DIVERGING_COLORS, GRAY, PALETTE, with_opacity

CHART_HEIGHT = 330
ACTIVE_COLOR = ACCENT_COLOR
INACTIVE_COLOR = with_opacity(GRAY, 0.12)
DEAD_COLOR = with_opacity(DIVERGING_COLORS[-1], 0.45)
ALWAYS_NEGATIVE_COLOR = with_opacity(PALETTE[4], 0.35)


def get_example_units(activity: UnitActivity) -> dict[str, int | None]:
    """Return a sparse and an inactive unit, or None, by the adjective that describes each."""
    inactive_unit = activity.inactive_example
    adjective = "dead" if inactive_unit is None or activity.is_dead[inactive_unit] else "negative"
    return {"sparse": activity.sparse_example, adjective: inactive_unit}


def describe_unit(activity: UnitActivity, unit: int, inliers: LabeledPoints) -> str:
    layer_index, index_in_layer = divmod(unit, HIDDEN_WIDTH)
    is_active = activity.is_active[unit]
    outlier_note = ", outliers (not drawn) included" if len(is_active) > len(inliers.x) else ""
    return (
        f"Layer {layer_index + 1}, unit {index_in_layer + 1}: "
        f"active on {is_active.sum()} of {len(is_active)} points{outlier_note}."
    )


def plot_activity_matrix(activity: UnitActivity, inliers: LabeledPoints) -> go.Figure:
    """Sort the units by active fraction and the points by their first coordinate, with outliers last."""
    row_order = np.lexsort((activity.active_fractions, ~activity.is_dead))
    point_count = activity.is_active.shape[1]
    column_order = [*inliers.x[:, 0].argsort().tolist(), *range(len(inliers.x), point_count)]
    masks = [activity.is_dead[:, None], activity.active_fractions[:, None] == 0]
    states = np.select(masks, [-1, -2], activity.is_active.astype(int))[row_order][:, column_order]
    state_title = "Active (1), inactive (0), dead (−1) or always negative (−2)"
    heatmap = {
        "type": "heatmap",
        "z": states.tolist(),
        "zmin": -2,
        "zmax": 1,
        "colorscale": [
            [0, ALWAYS_NEGATIVE_COLOR],
            [1 / 3, DEAD_COLOR],
            [2 / 3, INACTIVE_COLOR],
            [1, ACTIVE_COLOR],
        ],
        "showscale": False,
        "hoverinfo": "skip",
        "meta": {"csv": {"titles": ["Point", "Unit", state_title]}},
    }
    legend_colors = {
        "Active": ACTIVE_COLOR,
        "Inactive here, active elsewhere": with_opacity(GRAY, 0.25),
        "Always negative": ALWAYS_NEGATIVE_COLOR,
        "Dead": DEAD_COLOR,
    }
    legend_traces = [
        make_bar_trace([], [], color, name=name, **DECORATION) for name, color in legend_colors.items()
    ]
    dead_count = int(activity.is_dead.sum())
    annotation = {
        "text": f"<b>{dead_count} dead</b>",
        "showarrow": False,
        "x": point_count / 2,
        "y": (dead_count - 1) / 2,
    }
    return create_figure(
        [heatmap, *legend_traces],
        CHART_HEIGHT,
        xaxis=make_axis(
            "Training points, left to right", range=[-0.5, point_count - 0.5], showgrid=False, zeroline=False
        ),
        yaxis=make_axis(
            "Units, by activity", range=[-0.5, UNIT_COUNT - 0.5], dtick=16, showgrid=False, zeroline=False
        ),
        annotations=[annotation] if dead_count else [],
    )


def plot_active_region(activity: UnitActivity, unit: int, inliers: LabeledPoints) -> go.Figure:
    ticks, _ = make_plane_grid(GRID_LIMIT, GRID_SIZE)
    region_color = with_opacity(ACTIVE_COLOR, 0.5)
    heatmap = make_heatmap_trace(
        ticks, activity.is_active_on_grid[unit], "Active", colors=(INACTIVE_COLOR, region_color)
    )
    legend_trace = make_bar_trace([], [], region_color, name="Active", **DECORATION)
    traces = [heatmap, legend_trace, *make_point_traces(inliers, len(inliers.x))]
    return create_figure(traces, CHART_HEIGHT, **make_plane_layout(GRID_LIMIT))


def render_sparsity_table(comparison: ActivationComparison) -> str:
    header = [
        "Activation",
        "Dead units",
        "Always negative",
        "Inactive outputs",
        "Outputs exactly 0 (for TLU, τ)",
        "Validation accuracy",
        "With always-negative units silenced",
    ]
    rows = ((ACTIVATION_STYLES[name], _format_sparsity_cells(run)) for name, run in comparison.runs.items())
    return render_series_table(header, rows)


def _format_sparsity_cells(run: TrainingRun) -> list[str]:
    activity = run.final_activity
    if activity is None:
        return [f"diverged at step {run.divergence_step}", "–", "–", "–", "–", "–"]
    return [
        f"{run.dead_counts[-1]} of {UNIT_COUNT} ({run.is_dead[-1].mean():.0%})",
        str(run.always_negative_counts[-1]),
        f"{1 - activity.is_active.mean():.0%}",
        f"{activity.zero_fraction:.0%}",
        f"{run.snapshots[-1].validation_accuracy:.1%}",
        f"{activity.ablated_accuracy:.1%}",
    ]
