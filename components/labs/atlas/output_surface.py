"""Heatmaps of an MLP's output and gradient norm over a 2D input grid."""

import math
from collections.abc import Sequence
from html import escape

import numpy as np
from plotly.colors import hex_to_rgb

from dynalens.backend.array_types import FloatArray
from dynalens.backend.labs.atlas.output_surface import OutputSurface
from dynalens.components.html.elements import encode_image_uri, render_badge
from dynalens.components.html.feature_maps import ColorScale, render_colorbar
from dynalens.components.labs.atlas.styles import get_activation_style
from dynalens.components.theme import GRAY, SEQUENTIAL_COLORS

CONTOUR_LEVEL_COUNT = 14


def render_output_surfaces(surfaces: Sequence[OutputSurface]) -> str:
    panels = "".join(map(_render_panel, surfaces))
    legend = render_colorbar(SEQUENTIAL_COLORS, "Each picture's lowest", "highest")
    if not all(np.isfinite(surface.outputs + surface.gradient_norms).all() for surface in surfaces):
        legend += '<div class="dl-colorbar">Grey is undefined or infinite.</div>'
    return f'<div class="dl-maps" style="--column-count: 3">{panels}</div>{legend}'


def _render_panel(surface: OutputSurface) -> str:
    style = get_activation_style(surface.spec)
    title = render_badge(style)
    if math.isfinite(surface.linear_r_squared):
        title += f" · a plane fits {surface.linear_r_squared:.1%}"
    outputs = _render_heatmap(surface.outputs, "Output", style.label, as_contours=True)
    # Without `from_zero`, rounding errors in a plane's constant gradient norm would fill the color scale.
    norms = _render_heatmap(surface.gradient_norms, "Steepness", style.label, from_zero=True)
    return f"<section><b>{title}</b><div>{outputs}{norms}</div></section>"


def _render_heatmap(
    values: FloatArray,
    title: str,
    activation_label: str,
    *,
    as_contours: bool = False,
    from_zero: bool = False,
) -> str:
    """Scale the colors to the range of the finite `values`, and render the others in gray."""
    is_finite = np.isfinite(values)
    low = high = 0.0
    caption = f"{title}, undefined"
    if is_finite.any():
        low = 0.0 if from_zero else float(values[is_finite].min())
        high = float(values[is_finite].max())
        caption = f"{title}, {low:z.2g} to {high:z.2g}".replace(" -", " −")
    normalized = (np.where(is_finite, values, low) - low) / (high - low or 1)
    if as_contours:
        max_level = CONTOUR_LEVEL_COUNT - 1
        normalized = np.floor(normalized * CONTOUR_LEVEL_COUNT).clip(max=max_level) / max_level
    pixels = ColorScale(SEQUENTIAL_COLORS, 0, 1, (0, 1)).to_rgb(normalized)
    pixels[~is_finite] = hex_to_rgb(GRAY)
    uri = encode_image_uri(pixels[::-1], "jpeg")
    return (
        f'<figure><img src="{uri}" alt="{escape(activation_label)}: {caption}">'
        f"<figcaption>{caption}</figcaption></figure>"
    )
