"""An HTML legend for a Plotly figure. Unlike Plotly's legend, it wraps on narrow screens."""

import plotly.graph_objects as go

from dynalens.components.charts.primitives import PlotlySpec
from dynalens.components.html.elements import render_marker

# The lengths of a dash and of the space after it, in pixels.
_DASH_PATTERNS = {"solid": (1, 0), "dot": (2, 2), "dash": (6, 4), "longdash": (13, 4)}
_HATCH_ANGLES = {"": (), "/": (135,), "\\": (45,), "x": (45, 135), "-": (0,)}


def render_legend(figure: go.Figure, trailing_html: str = "") -> str:
    """List the traces with `showlegend`. Their names are already escaped, since Plotly parses HTML too."""
    traces = (trace.to_plotly_json() for trace in figure.data if trace.showlegend)
    entries = "".join(f"<span>{_render_swatch(trace)}{trace['name']}</span>" for trace in traces)
    return f'<div class="dl-legend">{entries}{trailing_html}</div>'


def _render_swatch(trace: PlotlySpec) -> str:
    marker = trace.get("marker", {})
    if trace["type"] == "bar":
        stripes = "".join(
            f"repeating-linear-gradient({angle}deg, #222 0 1px, #fff8 0 2px, #0000 0 5px), "
            for angle in _HATCH_ANGLES[marker.get("pattern", {}).get("shape", "")]
        )
        return f'<i style="height: .7rem; background: {stripes}{marker["color"]}"></i>'
    if "fillcolor" in trace:
        line = trace["line"]
        border_style = "solid" if line["dash"] == "solid" else "dotted"
        border = f"{line['width']}px {border_style} {line['color']}"
        return f'<i style="height: .7rem; background: {trace["fillcolor"]}; border: {border}"></i>'
    if "symbol" in marker:
        color = marker.get("color")  # preferred, since the line may be more transparent than its markers
        return render_marker(marker["symbol"], color if isinstance(color, str) else trace["line"]["color"])
    color = trace["line"]["color"]
    dash_length, space_length = _DASH_PATTERNS[trace["line"]["dash"]]
    period = dash_length + space_length
    dashes = f"repeating-linear-gradient(90deg, {color} 0 {dash_length}px, transparent 0 {period}px)"
    return f'<i style="height: 2px; background: {dashes}"></i>'
