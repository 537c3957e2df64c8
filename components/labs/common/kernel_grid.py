"""Kernels and feature maps as square HTML tiles in a grid."""

from collections.abc import Iterable
from html import escape

import numpy as np

from dynalens.backend.array_types import FloatArray, UInt8Array
from dynalens.components.html.elements import encode_image_uri
from dynalens.components.theme import GRAY, with_opacity

# Mid tones, so that the text color of both the light and the dark theme is legible on them.
POSITIVE_COLOR = "#E5534B"
NEGATIVE_COLOR = "#3B8EDB"


def render_tile_grid(tiles: Iterable[str], column_count: int, max_tile_width_rem: float = 9) -> str:
    columns = f"repeat({column_count}, minmax(0, {max_tile_width_rem}rem))"
    return f'<div class="dl-tiles" style="grid-template-columns: {columns}">{"".join(tiles)}</div>'


def render_tile(content: str = "", caption: str = "") -> str:
    return f"<figure>{content}<figcaption>{escape(caption)}</figcaption></figure>"


def render_image_tile(image: UInt8Array, caption: str) -> str:
    return render_tile(f'<img src="{encode_image_uri(image)}" alt="{escape(caption)}">', caption)


def render_kernel(weights: FloatArray, max_magnitude: float, *, show_values: bool = True) -> str:
    """Render positive weights in red, negative ones in blue, zeros in gray, and NaN as an empty cell.

    Args:
        max_magnitude: The absolute weight that gets the highest opacity.
        show_values: Label each cell with its weight. Otherwise only negative cells get a label, "−".
    """

    def render_cell(weight: float) -> str:
        if np.isnan(weight):
            return "<span></span>"
        if weight == 0:
            color = with_opacity(GRAY, 0.12)
        else:
            opacity = round(0.22 + 0.48 * abs(weight) / (max_magnitude or 1), 2)
            color = with_opacity(POSITIVE_COLOR if weight > 0 else NEGATIVE_COLOR, opacity)
        sign = "−" if weight < 0 else ""
        label = _format_weight(weight) if show_values else sign
        return f'<span style="background: {color}" title="{weight:.3g}">{label}</span>'

    cells = "".join(map(render_cell, weights.astype(float).ravel().tolist()))
    return f'<div class="dl-kernel" style="grid-template-columns: repeat({len(weights)}, 1fr)">{cells}</div>'


def _format_weight(weight: float) -> str:
    """Use three or four characters, to fit a cell on a phone screen."""
    if weight.is_integer():
        return f"{weight:z.0f}".replace("-", "−")
    text = f"{weight:z.2f}".replace("0.", ".") if abs(weight) < 1 else f"{weight:.1f}"
    return text.replace("-", "−")
