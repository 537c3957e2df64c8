"""Builders of Plotly traces, axes and figures. They return plain dicts, which skip Plotly's validation."""

from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np
import plotly.graph_objects as go
from numpy.typing import ArrayLike

from dynalens.components.theme import ACCENT_COLOR, GRAY, SeriesStyle, with_opacity

type PlotlySpec = dict[str, Any]
_TRANSPARENT = "rgba(0,0,0,0)"
DECORATION: PlotlySpec = {"meta": "decoration"}  # trace options that exclude it from the CSV export


def make_axis(title: str = "", **options: Any) -> PlotlySpec:
    return {
        "title": {"text": title, "standoff": 10, "font": {"size": 13}},
        "gridcolor": with_opacity(GRAY, 0.18),
        "zerolinecolor": with_opacity(GRAY, 0.4),
        "ticklabelstandoff": 4,
        "fixedrange": True,  # so that a touch gesture on the chart scrolls the page
        # Without these three, Plotly measures every tick label and renders a second time.
        "automargin": False,
        "ticklabeloverflow": "allow",
        "tickangle": 0,
    } | options


def make_depth_axis(layer_count: int, title: str = "Layer, from the photo to the prediction") -> PlotlySpec:
    return make_axis(title, range=[0.4, layer_count + 0.6], showgrid=False, zeroline=False)


def make_axis_suffix(panel_index: int) -> str:
    """Plotly names the axes of successive panels "x", "x2", "x3", and so on."""
    return str(panel_index + 1) if panel_index else ""


def make_line_trace(
    x: ArrayLike, y: ArrayLike, color: str, width: float = 2, dash: str = "solid", **options: Any
) -> PlotlySpec:
    """The trace has a legend entry only if `options` has a `name`."""
    line = {"color": color, "width": width, "dash": dash}
    spec = {"type": "scatter", "mode": "lines", "line": line, "hoverinfo": "skip"} | _make_xy_lists(x, y)
    return spec | {"showlegend": "name" in options} | _enable_hover(options)


def make_marker_trace(x: ArrayLike, y: ArrayLike, style: SeriesStyle, **options: Any) -> PlotlySpec:
    marker = {"symbol": style.symbol, "size": 7, "color": style.color}
    defaults: PlotlySpec = {"mode": "lines+markers", "marker": marker, "name": style.legend}
    return make_line_trace(x, y, style.color, **defaults | options)


def make_band_trace(
    x: ArrayLike, low: ArrayLike, high: ArrayLike, color: str, opacity: float, **options: Any
) -> PlotlySpec:
    outline_x, outline_y = np.concatenate([x, np.flip(x)]), np.concatenate([high, np.flip(low)])
    return make_line_trace(
        outline_x, outline_y, color, 0, fill="toself", fillcolor=with_opacity(color, opacity), **options
    )


def make_bar_trace(x: ArrayLike, y: ArrayLike, color: str | Sequence[str], **options: Any) -> PlotlySpec:
    """The trace has a legend entry only if `options` has a `name`."""
    spec = {"type": "bar", "marker": {"color": color}, "hoverinfo": "skip", "textposition": "none"}
    return spec | _make_xy_lists(x, y) | {"showlegend": "name" in options} | _enable_hover(options)


def add_hatch_pattern(trace: PlotlySpec, shape: str | Sequence[str]) -> PlotlySpec:
    r"""Make bars distinguishable without color. `shape` is "/", "\", "x", "-" or "", or one per bar."""
    pattern = {"shape": shape, "fillmode": "overlay", "size": 7, "solidity": 0.25}
    return trace | {"marker": trace["marker"] | {"pattern": pattern}}


def hide_from_legend(name: str) -> PlotlySpec:
    """Return trace options that set `name` for the CSV export, without a legend entry."""
    return {"name": name, "showlegend": False}


def set_csv_columns(titles: Sequence[str], **columns: Any) -> PlotlySpec:
    """Return trace options that override the CSV export's column titles, and its `name`, `x`, `y` or `z`."""
    return {"meta": {"csv": {"titles": list(titles)} | columns}}


def round_to_list(values: ArrayLike, decimals: int = 6) -> Any:
    return np.asarray(values, float).round(decimals).tolist()


def _make_xy_lists(x: ArrayLike, y: ArrayLike) -> PlotlySpec:
    """Plotly would serialize arrays as base64, but chart_export.js needs lists to write a CSV."""
    return {"x": round_to_list(x), "y": round_to_list(y)}


def _enable_hover(options: PlotlySpec) -> PlotlySpec:
    if "hovertemplate" not in options:
        return options
    return options | {"hoverinfo": "all", "hovertemplate": options["hovertemplate"] + "<extra></extra>"}


def make_layer_click_targets(
    layer_names: Sequence[str], bar_length: float, *, noun: str = "Layer", **options: Any
) -> PlotlySpec:
    """Return one transparent bar per layer, so that a click anywhere in its column selects the layer.

    This must be its panel's first bar trace, which is the one that `render_chart` highlights.
    """
    layer_numbers = list(range(1, len(layer_names) + 1))
    lengths = [bar_length] * len(layer_names)
    x, y = (lengths, layer_numbers) if options.get("orientation") == "h" else (layer_numbers, lengths)
    return make_bar_trace(
        x,
        y,
        with_opacity(ACCENT_COLOR, 0),
        width=1,
        customdata=layer_numbers,
        text=[f"{noun} {number}: {escape(name)}" for number, name in enumerate(layer_names, 1)],
        hovertemplate="%{text}",
        **options | DECORATION,
    )


def create_figure(traces: Sequence[PlotlySpec], height: int, *, frames: Any = (), **layout: Any) -> go.Figure:
    default_layout = {
        "paper_bgcolor": _TRANSPARENT,
        "plot_bgcolor": _TRANSPARENT,
        "font": {"family": "inherit"},
        "height": height,
        "margin": {"l": 62, "r": 10, "t": 10, "b": 48},
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom", "traceorder": "normal"},
        "template": {},
        "barmode": "overlay",
        "hovermode": "closest",
    }
    # Validation takes longer than the rest of a rerun; the tests validate every figure instead.
    return go.Figure(
        {"data": list(traces), "layout": default_layout | layout, "frames": list(frames)}, _validate=False
    )


def serialize_figure(figure: go.Figure) -> PlotlySpec:
    """Return `figure` as a dict without Plotly's legend. The app and the reports use `render_legend`.

    Plotly's legend does not wrap on a narrow screen, and expanding the margin for it causes a second render.
    """
    spec = figure.to_dict()
    spec["layout"] |= {"showlegend": False, "dragmode": False, "template": {}}
    spec["layout"]["margin"] |= {"autoexpand": False}
    return spec
