"""Renders a Plotly figure through chart_renderer.js."""

import re
from collections.abc import Callable
from html import escape

import plotly.graph_objects as go
import streamlit as st
from plotly.io.json import to_json_plotly

from dynalens.components.charts.primitives import serialize_figure
from dynalens.components.html.elements import render_download_buttons
from dynalens.components.html.legend import render_legend
from dynalens.components.theme import ACCENT_COLOR

type ClickHandler = Callable[[int], None]


def render_chart(
    figure: go.Figure,
    key: str,
    alt_text: str,
    on_click: ClickHandler | None = None,
    *,
    selected: int | None = None,
    title: str = "",
) -> None:
    """Render `figure` with its legend and download buttons.

    Args:
        key: Identifies the chart on the page, and names its downloads.
        on_click: Receives the `customdata` of a clicked point or bar.
        selected: The 1-based layer click target to highlight. A CSS rule does so, without a redraw.
        title: HTML for the start of the legend's row.
    """
    click_key = f"click_{key}"

    def handle_click() -> None:
        if on_click and (match := re.match(r"[0-9]{1,9}", st.session_state[click_key])):
            on_click(int(match[0]))

    title_html = f"<span>{title}</span>" if title else ""
    header = render_legend(figure, title_html + render_download_buttons(key, alt_text))
    if selected:
        selector = f"[data-chart={key}] .barlayer .trace:first-child .point:nth-child({selected}) path"
        header += (
            f"<style>{selector} {{fill: {ACCENT_COLOR} !important; fill-opacity: .22 !important}}</style>"
        )
    spec = serialize_figure(figure)
    height = spec["layout"]["height"]
    st.html(
        f'<section data-chart="{escape(key)}">{header}'
        f'<div class="dl-plot" role="img" aria-label="{escape(alt_text)}" style="height: {height}px">'
        f"<span hidden>{escape(to_json_plotly(spec), quote=False)}</span></div></section>"
    )
    if on_click:
        st.text_input("Clicked", key=click_key, live="0ms", on_change=handle_click)  # hidden by style.css
