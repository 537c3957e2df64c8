"""Arranges a transformer's tokens in the grid of their image patches."""

import math

from torch import Tensor

from dynalens.backend.array_types import FloatArray

MAX_PREFIX_TOKENS = 8  # class, distillation and register tokens, which precede the patch tokens


def reshape_tokens_to_grid[Maps: (FloatArray, Tensor)](maps: Maps) -> Maps:
    """Reshape (..., 1, tokens) to a square grid of patches. Maps of any other shape are returned as is."""
    height, token_count = maps.shape[-2:]
    grid_size = math.isqrt(token_count)
    if height > 1 or grid_size < 2 or token_count - grid_size**2 > MAX_PREFIX_TOKENS:
        return maps
    return maps[..., -(grid_size**2) :].reshape(*maps.shape[:-2], grid_size, grid_size)


def is_spatial(maps: FloatArray) -> bool:
    """Whether the values of `maps` correspond to image positions, unlike those of a feature vector."""
    return min(reshape_tokens_to_grid(maps).shape[-2:]) > 1
