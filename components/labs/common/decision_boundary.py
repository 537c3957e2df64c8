"""Traces for a decision boundary chart: two classes of 2D points over a heatmap of a model's output."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dynalens.backend.labs.common.synthetic_data import LabeledPoints
from dynalens.components.charts.primitives import PlotlySpec, make_axis, make_marker_trace, round_to_list
from dynalens.components.theme import DIVERGING_COLORS, SeriesStyle

DATASET_TITLES = {"moons": "Two moons", "rings": "Rings", "spirals": "Spirals", "checks": "Checkerboard"}
CLASS_STYLES = (
    SeriesStyle("Class A", DIVERGING_COLORS[0], "circle"),
    SeriesStyle("Class B", DIVERGING_COLORS[-1], "diamond"),
)
HEATMAP_COLORS = DIVERGING_COLORS[1:-1]  # lighter than the markers, for contrast


def make_point_traces(points: LabeledPoints, max_count: int = 200) -> list[PlotlySpec]:
    traces = []
    for label, style in enumerate(CLASS_STYLES):
        x, y = points.x[points.labels == label][: max_count // 2].T
        trace = make_marker_trace(x, y, style, mode="markers")
        trace["marker"] |= {"size": 6, "line": {"color": "white", "width": 0.6}}
        traces.append(trace)
    return traces


def make_heatmap_trace(
    ticks: ArrayLike,
    values: ArrayLike,
    title: str = "Probability of class B",
    value_range: tuple[float, float] = (0, 1),
    colors: Sequence[str] = HEATMAP_COLORS,
    decimals: int = 2,
) -> PlotlySpec:
    """`ticks` is the axis from `make_plane_grid`, and `values` has one entry per point of that grid."""
    grid_size = np.shape(ticks)[0]
    return {
        "type": "heatmap",
        "x": round_to_list(ticks, 4),
        "y": round_to_list(ticks, 4),
        "z": round_to_list(np.asarray(values).reshape(grid_size, grid_size), decimals),
        "zmin": value_range[0],
        "zmax": value_range[1],
        "zsmooth": "fast",  # the browser interpolates the image, which is fast enough for animation
        "colorscale": [[index / (len(colors) - 1), color] for index, color in enumerate(colors)],
        "showscale": False,
        "hovertemplate": f"{title}: %{{z}}<extra></extra>",
        "meta": {"csv": {"titles": ["x₁", "x₂", title]}},
    }


def make_plane_layout(axis_limit: float) -> dict[str, Any]:
    """Return layout options for a figure whose axes both cover ±`axis_limit`."""
    options = {"range": [-axis_limit, axis_limit], "showgrid": False, "zeroline": False, "nticks": 5}
    return {
        "xaxis": make_axis("x₁", **options),
        "yaxis": make_axis("x₂", **options),
        "margin": {"l": 48, "r": 6, "t": 6, "b": 52},
    }
