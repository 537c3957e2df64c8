"""Filter Response Normalization and the Thresholded Linear Unit (Singh and Krishnan, arXiv 1911.09737)."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from dynalens.backend.layers.broadcasting import average_over_positions, broadcast_over_positions
from dynalens.backend.layers.torch_function import wrap_torch_method


class FilterResponseNorm(nn.Module):
    """Divides each channel of each sample by its root mean square, then applies an affine transform.

    It uses no batch statistics. The input is (N, C) or (N, C, H, W).

    Args:
        channels: Number of input channels, C.
        eps: Added to the mean square before the square root.
        learn_eps: Add a learned |εₗ|, initially 1e-4, to `eps`. Use it on vectors and 1×1 feature maps,
            where a small `eps` makes the normalization a sign function.

    Example:
        >>> FilterResponseNorm(1)(torch.tensor([[[[3.0, -3.0]]]])).detach()
        tensor([[[[ 1.0000, -1.0000]]]])
    """

    def __init__(self, channels: int, *, eps: float = 1e-6, learn_eps: bool = False) -> None:
        super().__init__()
        self.eps = eps
        self.weight = nn.Parameter(torch.ones(channels))  # γ
        self.bias = nn.Parameter(torch.zeros(channels))  # β
        self.learned_eps: nn.Parameter | None = None
        self.set_learn_eps(learn_eps)

    def set_learn_eps(self, learn_eps: bool) -> None:
        """Add or remove the `learned_eps` parameter. An existing parameter keeps its value."""
        if not learn_eps:
            self.learned_eps = None
        elif self.learned_eps is None:
            self.learned_eps = nn.Parameter(self.weight.new_tensor(1e-4))

    def forward(self, x: Tensor) -> Tensor:
        eps = self.eps if self.learned_eps is None else self.eps + self.learned_eps.abs()
        x_upcast = x.to(torch.promote_types(x.dtype, torch.float32))  # squares overflow float16
        scale = self.weight * torch.rsqrt(average_over_positions(x_upcast.square()) + eps)  # γ / √(ν² + ε)
        return torch.addcmul(
            broadcast_over_positions(self.bias, x), broadcast_over_positions(scale, x), x_upcast
        ).to(x.dtype)


class TLUOutput(NamedTuple):
    output: Tensor
    thresholds: Tensor  # (C,)


def apply_threshold(x: Tensor, tau: Tensor) -> TLUOutput:
    threshold = broadcast_over_positions(tau, x).to(x.dtype)
    if torch.compiler.is_compiling() or not torch.is_grad_enabled():
        return TLUOutput(torch.maximum(x, threshold), tau)
    return TLUOutput(_TLUFunction.apply(x, threshold), tau)


class _TLUFunction(torch.autograd.Function):
    """`torch.maximum` with a custom backward, in which `tau` receives the gradient where `x == tau`.

    The built-in backward splits the gradient at ties, and takes five times as long.
    """

    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, tau: Tensor) -> Tensor:
        return torch.maximum(x, tau)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, Tensor]:
        x, tau = ctx.saved_tensors
        grad_x = torch.ops.aten.threshold_backward(grad_output, x - tau, 0)
        return grad_x, (grad_output - grad_x).sum_to_size(tau.shape)


class TLU(nn.Module):
    """Thresholded Linear Unit: max(x, τ), with a learned threshold τ per channel, initially 0.

    Args:
        channels: Number of channels, C, of the (N, C) or (N, C, H, W) input.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.tau = nn.Parameter(torch.zeros(channels))

    def forward(self, x: Tensor) -> Tensor:
        return self.explain(x).output

    @wrap_torch_method
    def explain(self, x: Tensor) -> TLUOutput:
        """Run the layer and also return its thresholds."""
        return apply_threshold(x, self.tau)
