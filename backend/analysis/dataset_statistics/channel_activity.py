"""Finds the active channels of a layer in one batch. A channel that is active in no batch is dead."""

from typing import Any

from torch import Tensor

from dynalens.backend.instrumentation.adapters.base import LayerAdapter


def find_active_channels(adapter: LayerAdapter, result: Any, inputs: Tensor, outputs: Tensor) -> Tensor:
    """A (channels,) mask: true where some image's output exceeds 0 (TLU: τ) and depends on its input.

    `result` is the layer's return value. `inputs` and `outputs` are (images, positions, channels).
    """
    output_max = outputs.amax(1)
    is_active = output_max > adapter.get_floor(result)
    if outputs.shape[1] > 1:
        is_active &= output_max > outputs.amin(1)
    if (is_responsive := adapter.find_responsive_channels(result, inputs)) is not None:
        is_active &= is_responsive
    return is_active.any(0)
