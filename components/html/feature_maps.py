"""Feature maps as `img` elements, which render much faster than heatmaps and wrap on narrow screens."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Self

import numpy as np
from PIL import Image
from plotly.colors import hex_to_rgb

from dynalens.backend.analysis.distributions import ValueRange, compute_trimmed_range
from dynalens.backend.analysis.tracing.token_grid import reshape_tokens_to_grid
from dynalens.backend.array_types import FloatArray, UInt8Array
from dynalens.backend.instrumentation.layer_records import DyReLURecord, LayerRecord, SelectiveKernelRecord
from dynalens.components.html.elements import encode_image_uri, render_badge
from dynalens.components.theme import DIVERGING_COLORS, SEQUENTIAL_COLORS, SeriesStyle

OVERLAY_OPACITY = 0.6


@dataclass(frozen=True)
class ColorScale:
    colors: Sequence[str]
    low: float
    high: float
    data_range: ValueRange  # may exceed `low` and `high`: outliers are clipped to preserve contrast

    @classmethod
    def from_maps(cls, maps: Sequence[FloatArray], *, signed: bool | None = None) -> Self:
        """A `signed` scale is symmetric about zero. None selects it if the minimum is below −0.2 × |max|."""
        values = np.stack(maps)
        data_range = float(values.min()), float(values.max())
        low, high = compute_trimmed_range(values)
        if low == high:  # constant apart from outliers, so those must not be clipped
            low, high = data_range
        if signed is None:
            signed = low < -0.2 * abs(high)
        if signed:
            high = max(-low, high) or 1.0
            low = -high
        elif low == high:
            high += 1
        return cls(DIVERGING_COLORS if signed else SEQUENTIAL_COLORS, low, high, data_range)

    def to_rgb(self, values: FloatArray) -> UInt8Array:
        values = reshape_tokens_to_grid(values)
        stops = np.linspace(self.low, self.high, len(self.colors))
        channels = zip(*map(hex_to_rgb, self.colors), strict=True)
        return np.dstack([np.interp(values, stops, channel) for channel in channels]).round().astype(np.uint8)

    def render_colorbar(self) -> str:
        data_min, data_max = self.data_range
        low_prefix = "≤ " if data_min < self.low else ""
        high_prefix = "≥ " if data_max > self.high else ""
        return render_colorbar(self.colors, f"{low_prefix}{self.low:z.2f}", f"{high_prefix}{self.high:z.2f}")


def render_colorbar(colors: Sequence[str], low_label: str, high_label: str) -> str:
    gradient = f'<i style="background: linear-gradient(90deg, {", ".join(colors)})"></i>'
    return f'<div class="dl-colorbar">{low_label} {gradient} {high_label}</div>'


def create_thumbnail(feature_map: FloatArray) -> UInt8Array:
    """Color `feature_map` by its own range, so that a channel with small values still shows its pattern."""
    return ColorScale.from_maps([feature_map], signed=False).to_rgb(feature_map)


def _render_panels(
    styles: Sequence[SeriesStyle], image_rows: Sequence[dict[str, UInt8Array]], scale: ColorScale
) -> str:
    """Render one panel per style. Each of `image_rows` maps captions to images."""
    panels = ""
    for style, images_by_caption in zip(styles, image_rows, strict=True):
        figures = "".join(
            f'<figure><img src="{encode_image_uri(image)}" alt="{escape(f"{style.label}: {caption}")}">'
            f"<figcaption>{escape(caption)}</figcaption></figure>"
            for caption, image in images_by_caption.items()
        )
        panels += f"<section><b>{render_badge(style)}</b><div>{figures}</div></section>"
    column_count = len(image_rows[0])
    return (
        f'<div class="dl-maps" style="--column-count: {column_count}">{panels}</div>{scale.render_colorbar()}'
    )


def _render_with_shared_scale(
    styles: Sequence[SeriesStyle], map_rows: Sequence[dict[str, FloatArray]], signed: bool | None
) -> str:
    scale = ColorScale.from_maps([values for row in map_rows for values in row.values()], signed=signed)
    image_rows = [{caption: scale.to_rgb(values) for caption, values in row.items()} for row in map_rows]
    return _render_panels(styles, image_rows, scale)


def render_input_output_maps(
    layers: Sequence[LayerRecord], styles: Sequence[SeriesStyle], channel: int
) -> str:
    rows = [{"Before": layer.input_maps[channel], "After": layer.output_maps[channel]} for layer in layers]
    return _render_with_shared_scale(styles, rows, signed=True)


def render_intervention_maps(
    before: LayerRecord, after: LayerRecord, channel: int, style: SeriesStyle
) -> str:
    """Render one channel's output without and with an intervention, and their difference."""
    before_map, after_map = before.output_maps[channel], after.output_maps[channel]
    row = {"Before": before_map, "After": after_map, "Difference": after_map - before_map}
    return _render_with_shared_scale([style], [row], signed=True)


def render_branch_maps(
    layers: Sequence[SelectiveKernelRecord], styles: Sequence[SeriesStyle], channel: int
) -> str:
    rows = []
    for layer in layers:
        branches = zip(layer.kernel_sizes, layer.attention[channel], layer.branch_maps[channel], strict=True)
        row = {f"{size}×{size}, weight {weight:.1%}": branch_map for size, weight, branch_map in branches}
        rows.append(row | {"Fused": layer.output_maps[channel]})
    return _render_with_shared_scale(styles, rows, signed=None)


def _render_overlays(
    maps: Sequence[FloatArray], caption: str, styles: Sequence[SeriesStyle], images: Sequence[UInt8Array]
) -> str:
    scale = ColorScale.from_maps(maps, signed=False)
    rows = []
    for values, image in zip(maps, images, strict=True):
        background = Image.fromarray(image).convert("L").convert("RGB")
        overlay = Image.fromarray(scale.to_rgb(values)).resize(background.size, Image.Resampling.NEAREST)
        rows.append({"Photo": image, caption: np.asarray(Image.blend(background, overlay, OVERLAY_OPACITY))})
    return _render_panels(styles, rows, scale)


def render_channel_overlay(layer: LayerRecord, channel: int, style: SeriesStyle, image: UInt8Array) -> str:
    return _render_overlays([layer.output_maps[channel]], f"Channel {channel} over it", [style], [image])


def render_spatial_overlays(
    layers: Sequence[DyReLURecord], styles: Sequence[SeriesStyle], images: Sequence[UInt8Array]
) -> str:
    """Render DY-ReLU-C's spatial attention π over each input image."""
    maps = [layer.spatial for layer in layers if layer.spatial is not None]
    return _render_overlays(maps, "π over it", styles, images)
