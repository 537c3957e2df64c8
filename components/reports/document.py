"""The self-contained HTML document that every report uses. Its charts are interactive and work offline."""

from collections.abc import Mapping
from html import escape

import plotly.graph_objects as go
from plotly.io import to_html

from dynalens.components.charts.primitives import serialize_figure
from dynalens.components.html.elements import render_download_buttons
from dynalens.components.html.legend import render_legend
from dynalens.components.static import SCRIPT, STYLE


def render_document(title: str, intro_html: str, figures_by_heading: Mapping[str, go.Figure]) -> str:
    sections = "".join(
        _render_chart_section(heading, figure, chart_number)
        for chart_number, (heading, figure) in enumerate(figures_by_heading.items(), 1)
    )
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="color-scheme" content="light dark">'
        f'<meta name="viewport" content="width=device-width"><title>{escape(title)}</title>{STYLE}</head>'
        '<body style="font-family: system-ui, sans-serif; max-width: 60rem; margin: auto; padding: 1rem">'
        f'<main><h1 style="overflow-wrap: anywhere">{escape(title)}</h1>{intro_html}{sections}</main>'
        f"{SCRIPT}</body></html>"
    )


def _render_chart_section(heading: str, figure: go.Figure, chart_number: int) -> str:
    """The first section also embeds plotly.js."""
    legend = render_legend(figure, render_download_buttons(f"chart-{chart_number}", heading))
    chart = to_html(
        serialize_figure(figure),
        config={"displayModeBar": False},
        include_plotlyjs=chart_number == 1,
        full_html=False,
        validate=False,
    )
    return (
        f"<section><h2>{escape(heading)}</h2>{legend}"
        f'<div role="img" aria-label="{escape(heading)}">{chart}</div></section>'
    )
