"""Per-channel operations that accept both vectors (N, C) and feature maps (N, C, H, W)."""

from torch import Tensor, nn


def broadcast_over_positions(values: Tensor, x: Tensor) -> Tensor:
    """View `values`, (C,) or (N, C), with one singleton dimension per spatial dimension of `x`."""
    return values.view(*values.shape, *[1] * (x.dim() - 2))


def average_over_positions(x: Tensor) -> Tensor:
    """Global average pooling to (N, C). An (N, C) input is returned unchanged."""
    return x.mean(tuple(range(2, x.dim()))) if x.dim() > 2 else x


class ChannelsLast(nn.Module):
    """Applies a channels-first `layer` to (N, ..., C) tensors, as used in transformers and ConvNeXt."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x.movedim(-1, 1)).movedim(1, -1)
