"""Mosaics of a batch's feature maps, masked to each normalization layer's reduction set."""

import numpy as np
from numpy.typing import NDArray
from plotly.colors import hex_to_rgb

from dynalens.backend.array_types import UInt8Array
from dynalens.backend.labs.normalization.reduction_sets import BatchReductionSets
from dynalens.components.html.elements import render_badge
from dynalens.components.html.feature_maps import ColorScale
from dynalens.components.labs.normalization.map_cards import (
    render_figure,
    render_map_cards,
    resize_square_image,
)
from dynalens.components.labs.normalization.styles import NORM_STYLES
from dynalens.components.theme import GRAY, PALETTE

_SELECTED_COLOR = PALETTE[4]
_TILE_PADDING = 4  # pixels on each edge of a map


def render_reduction_set_cards(batch: BatchReductionSets) -> str:
    color_scale = ColorScale.from_maps([batch.features], signed=True)
    full_mask = np.ones(batch.features.shape, bool)
    full_mosaic = _create_mosaic(batch, color_scale, full_mask, None)
    cards = [
        ("The batch", render_figure(full_mosaic, "Each photo's feature maps", _describe_mask(full_mask)))
    ]
    for norm_name, reduction_set in batch.reduction_sets.items():
        style = NORM_STYLES[norm_name]
        extent = _describe_mask(reduction_set.mask)
        center = "nothing" if norm_name == "frn" else f"{reduction_set.center:z.2f}"
        caption = f"{extent}<br>Subtracts {center}, divides by {reduction_set.scale:.2f}"
        mosaic = _create_mosaic(batch, color_scale, reduction_set.mask, style.color)
        cards.append((render_badge(style), render_figure(mosaic, f"{style.label} pools {extent}", caption)))
    return render_map_cards(cards, 3, color_scale)


def _create_tile(image: UInt8Array, mask: NDArray[np.bool_] | bool, border_color: str | None) -> UInt8Array:
    """Return RGBA, so that masked pixels are translucent in both the light and the dark theme."""
    opaque_image = np.dstack([image, np.full(image.shape[:2], 255)])
    masked_image = np.where(np.expand_dims(mask, -1), opaque_image, (*hex_to_rgb(GRAY), 40))
    size = len(image) + 2 * _TILE_PADDING
    tile = np.zeros((size, size, 4), np.uint8)
    if border_color:
        # The selected map's border fills the padding. Other borders are 1 pixel wide.
        margin = 0 if border_color == _SELECTED_COLOR else _TILE_PADDING - 1
        tile[margin : size - margin, margin : size - margin] = (*hex_to_rgb(border_color), 255)
    tile[_TILE_PADDING:-_TILE_PADDING, _TILE_PADDING:-_TILE_PADDING] = masked_image
    return tile


def _create_mosaic(
    batch: BatchReductionSets, color_scale: ColorScale, mask: NDArray[np.bool_], border_color: str | None
) -> UInt8Array:
    """Each row is an image followed by its feature maps, which are visible only where `mask` is set."""
    rows = []
    for image_index, (image, maps) in enumerate(zip(batch.images, batch.features, strict=True)):
        tiles = [_create_tile(resize_square_image(image, maps.shape[-1]), True, None)]
        for channel, (values, map_mask) in enumerate(zip(maps, mask[image_index], strict=True)):
            tile_color = border_color if map_mask.any() else None
            if image_index == 0 and channel == batch.channel:
                tile_color = _SELECTED_COLOR
            tiles.append(_create_tile(color_scale.to_rgb(values), map_mask, tile_color))
        rows.append(np.hstack(tiles))
    return np.vstack(rows)


def _format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def _describe_mask(mask: NDArray[np.bool_]) -> str:
    images = _format_count(int(mask.any((1, 2, 3)).sum()), "photo")
    channels = _format_count(int(mask.any((0, 2, 3)).sum()), "channel")
    return f"{images} × {channels}: {mask.sum():,} values"
