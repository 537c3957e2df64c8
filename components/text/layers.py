"""A sentence about a layer's output shape."""

from dynalens.backend.analysis.tracing.token_grid import reshape_tokens_to_grid
from dynalens.backend.instrumentation.layer_records import LayerRecord


def describe_layer(layer: LayerRecord) -> str:
    channel_count, height, width = reshape_tokens_to_grid(layer.output_maps).shape
    is_token_grid = height > layer.output_maps.shape[1]
    unit = " patches" if is_token_grid else ""
    return f"{layer.name} has {channel_count} channels of {height}×{width}{unit}."
