"""Swish with any β (Ramachandran et al., arXiv 1710.05941). For β = 1, torch has `nn.SiLU`."""

import torch
from torch import Tensor, nn
from torch.overrides import wrap_torch_function

from dynalens.backend.layers.broadcasting import broadcast_over_positions


@wrap_torch_function(lambda x, beta: (x,))  # intercepted as one call, not a sigmoid and two products
def swish(x: Tensor, beta: Tensor) -> Tensor:
    """x·σ(βx), for `beta` of shape (1,) or (C,)."""
    return x * torch.sigmoid(broadcast_over_positions(beta, x) * x)


class Swish(nn.Module):
    """Swish with one β per channel, or a shared β if `channels` is 1. `learn_beta` makes β a parameter."""

    def __init__(self, channels: int = 1, *, beta: float = 1.0, learn_beta: bool = False) -> None:
        super().__init__()
        initial_beta = torch.full((channels,), float(beta))
        self.beta: Tensor = nn.Parameter(initial_beta) if learn_beta else nn.Buffer(initial_beta)

    def forward(self, x: Tensor) -> Tensor:
        return swish(x, self.beta)
