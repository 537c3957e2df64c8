"""Tiles of each branch's receptive field, in the unit's input and in the image."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from dynalens.backend.array_types import UInt8Array
from dynalens.backend.labs.selective_kernel.receptive_field import ReceptiveField
from dynalens.components.html.feature_maps import ColorScale, render_colorbar
from dynalens.components.labs.common.kernel_grid import (
    render_image_tile,
    render_kernel,
    render_tile,
    render_tile_grid,
)
from dynalens.components.theme import SEQUENTIAL_COLORS

OVERLAY_OPACITY = 0.7
MAX_TILE_WIDTH_REM = 13


def render_input_gradients(fields: Sequence[ReceptiveField]) -> str:
    tiles = (
        render_tile(
            render_kernel(field.input_gradient, float(field.input_gradient.max()), show_values=False),
            f"{_format_kernel(field)}: reads {field.position_count} positions, {field.size} across",
        )
        for field in fields
    )
    return render_tile_grid(tiles, len(fields), MAX_TILE_WIDTH_REM)


def render_image_gradients(fields: Sequence[ReceptiveField], input_image: UInt8Array) -> str:
    background = Image.fromarray(input_image).convert("L").convert("RGB")
    scale = ColorScale(SEQUENTIAL_COLORS, 0, 1, (0, 1))
    tiles = []
    for field in fields:
        max_gradient = float(field.image_gradient.max()) or 1.0
        heatmap = scale.to_rgb(np.sqrt(field.image_gradient / max_gradient))
        overlay = np.asarray(Image.blend(background, Image.fromarray(heatmap), OVERLAY_OPACITY))
        size = field.compute_effective_size(0.5)
        caption = f"{_format_kernel(field)}: half of it lies in {size}×{size} pixels"
        tiles.append(render_image_tile(overlay, caption))
    colorbar = render_colorbar(SEQUENTIAL_COLORS, "No gradient", "most (square-root scale)")
    return render_tile_grid(tiles, len(fields), MAX_TILE_WIDTH_REM) + colorbar


def _format_kernel(field: ReceptiveField) -> str:
    shape = f"{field.kernel_size}×{field.kernel_size}"
    return f"Dilated {shape}" if field.dilation > 1 else shape
