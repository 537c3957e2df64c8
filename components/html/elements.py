"""Small HTML elements and data URIs, for the app and for reports. All text arguments are escaped."""

import base64
import io
from html import escape
from typing import Literal

from PIL import Image

from dynalens.backend.array_types import UInt8Array
from dynalens.components.theme import SeriesStyle

_GLYPHS_BY_SYMBOL = {
    "circle": "●",
    "diamond": "◆",
    "square": "■",
    "square-open": "□",
    "triangle-up": "▲",
    "triangle-down": "▼",
    "x": "✖",
    "star": "★",
    "hexagon": "⬢",
    "cross": "✚",
    "circle-open": "○",
    "diamond-open": "◇",
    "triangle-up-open": "△",
    "triangle-down-open": "▽",
    "star-open": "☆",
}
_DOWNLOAD_LABELS = {"SVG": "↓ SVG", "PNG": "PNG", "CSV": "CSV"}


def encode_image_uri(image: UInt8Array, image_format: Literal["png", "jpeg"] = "png") -> str:
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, image_format, compress_level=1, quality=90)
    return f"data:image/{image_format};base64," + base64.b64encode(buffer.getvalue()).decode()


def encode_svg_uri(svg: str) -> str:
    """Streamlit's sanitizer strips inline SVG, so it must be the `src` of an `img`."""
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def render_marker(symbol: str, color: str) -> str:
    glyph = _GLYPHS_BY_SYMBOL[symbol]
    return f'<span class="dl-glyph" aria-hidden="true" style="color: {color}">{glyph}</span>'


def render_badge(style: SeriesStyle) -> str:
    return f"{render_marker(style.symbol, style.color)} {escape(style.label)}"


def render_heading_html(title: str, description: str) -> str:
    return f'<div class="dl-heading"><h2>{escape(title)}</h2><p>{escape(description)}</p></div>'


def render_download_buttons(file_stem: str, chart_description: str) -> str:
    """Render buttons for the chart in the same `section`. chart_export.js handles their clicks."""
    buttons = "".join(
        f'<button value="{file_format.lower()}" '
        f'aria-label="Download as {file_format}: {escape(chart_description)}" '
        f'title="Download as {file_format}">{label}</button>'
        for file_format, label in _DOWNLOAD_LABELS.items()
    )
    return (
        f'<span class="dl-download" data-file-stem="{escape(file_stem.replace("_", "-"))}">{buttons}</span>'
    )
