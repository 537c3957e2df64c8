"""A tile grid for each step of the standard and separable convolutions: inputs, kernels and outputs."""

import numpy as np

from dynalens.backend.array_types import FloatArray
from dynalens.backend.labs.separable.factorization import SeparableIntermediates
from dynalens.components.html.feature_maps import ColorScale
from dynalens.components.html.tables import render_text_table
from dynalens.components.labs.common.kernel_grid import (
    render_image_tile,
    render_kernel,
    render_tile,
    render_tile_grid,
)

CHANNEL_NAMES = "Red", "Green", "Blue"
MAX_TILE_WIDTH_REM = 8


def render_standard_step(intermediates: SeparableIntermediates) -> str:
    scale = _create_output_scale(intermediates)
    input_tiles = _render_rgb_tiles(intermediates)
    output_tiles = _render_numbered_tiles("Output", intermediates.standard_maps, scale)
    grid = _render_convolution_grid(intermediates, input_tiles, intermediates.standard_weight, output_tiles)
    return grid + scale.render_colorbar()


def render_depthwise_step(intermediates: SeparableIntermediates) -> str:
    scale = _create_depthwise_scale(intermediates)
    weight = intermediates.depthwise_weight
    max_abs_weight = float(np.abs(weight).max())
    tiles = [
        *_render_rgb_tiles(intermediates),
        *(render_tile(render_kernel(kernel, max_abs_weight), "↓") for kernel in weight),
        *_render_depthwise_tiles(intermediates, scale),
    ]
    return render_tile_grid(tiles, 3, 1.3 * MAX_TILE_WIDTH_REM) + scale.render_colorbar()


def render_pointwise_step(intermediates: SeparableIntermediates) -> str:
    scale = _create_output_scale(intermediates)
    padded_weight = np.full_like(intermediates.standard_weight, np.nan)
    padded_weight[..., 1, 1] = intermediates.pointwise_weight
    input_tiles = _render_depthwise_tiles(intermediates, _create_depthwise_scale(intermediates))
    output_tiles = _render_numbered_tiles("Output", intermediates.separable_maps, scale)
    grid = _render_convolution_grid(intermediates, input_tiles, padded_weight, output_tiles)
    return grid + scale.render_colorbar()


def render_comparison_step(intermediates: SeparableIntermediates) -> str:
    scale = _create_output_scale(intermediates)
    rows = {
        "Standard": intermediates.standard_maps,
        "Separable": intermediates.separable_maps,
        "Difference": intermediates.difference_maps,
    }
    tiles = [tile for label, maps in rows.items() for tile in _render_numbered_tiles(label, maps, scale)]
    column_count = len(intermediates.standard_maps)
    return render_tile_grid(tiles, column_count, 1.25 * MAX_TILE_WIDTH_REM) + scale.render_colorbar()


def render_weight_table(intermediates: SeparableIntermediates) -> str:
    depthwise, pointwise = intermediates.depthwise_weight, intermediates.pointwise_weight
    weights = {"Standard": intermediates.standard_weight, "Depthwise": depthwise, "Pointwise": pointwise}
    rows = [[name, " × ".join(map(str, weight.shape)), str(weight.size)] for name, weight in weights.items()]
    rows.append(["Separable", f"{depthwise.size} + {pointwise.size}", str(depthwise.size + pointwise.size)])
    return render_text_table(["Step", "Shape", "Weights"], rows)


def _create_output_scale(intermediates: SeparableIntermediates) -> ColorScale:
    return ColorScale.from_maps([*intermediates.standard_maps, *intermediates.separable_maps], signed=True)


def _create_depthwise_scale(intermediates: SeparableIntermediates) -> ColorScale:
    return ColorScale.from_maps(list(intermediates.depthwise_maps), signed=True)


def _render_rgb_tiles(intermediates: SeparableIntermediates) -> list[str]:
    return [
        render_image_tile(intermediates.input_image * mask, name)
        for name, mask in zip(CHANNEL_NAMES, np.eye(3, dtype=np.uint8), strict=True)
    ]


def _render_depthwise_tiles(intermediates: SeparableIntermediates, scale: ColorScale) -> list[str]:
    return [
        render_image_tile(scale.to_rgb(feature_map), f"{name}, filtered")
        for name, feature_map in zip(CHANNEL_NAMES, intermediates.depthwise_maps, strict=True)
    ]


def _render_numbered_tiles(label: str, maps: FloatArray, scale: ColorScale) -> list[str]:
    return [
        render_image_tile(scale.to_rgb(feature_map), f"{label} {number}")
        for number, feature_map in enumerate(maps, start=1)
    ]


def _render_convolution_grid(
    intermediates: SeparableIntermediates, input_tiles: list[str], weight: FloatArray, output_tiles: list[str]
) -> str:
    """Render a row per input and a column per output. `weight` is (outputs, inputs, 3, 3), NaN if absent."""
    max_abs_weight = float(np.nanmax(np.abs(weight)))
    tiles = []
    for index, (input_tile, kernels) in enumerate(zip(input_tiles, weight.swapaxes(0, 1), strict=True)):
        caption = "↓" if index == len(input_tiles) - 1 else "+"
        tiles.append(input_tile)
        tiles += [render_tile(render_kernel(kernel, max_abs_weight), caption) for kernel in kernels]
    tiles += [render_image_tile(intermediates.input_image, "Photo"), *output_tiles]
    return render_tile_grid(tiles, len(output_tiles) + 1, MAX_TILE_WIDTH_REM)
