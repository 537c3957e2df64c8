"""Dynamic ReLU (Chen et al., ECCV 2020, arXiv 2003.10027).

Departures from the paper: the hyper-function takes the layer's input and has at least 8 hidden units,
and an optional `ceiling` lets the layer replace ReLU6.
"""

import math
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn

from dynalens.backend.layers.broadcasting import average_over_positions, broadcast_over_positions
from dynalens.backend.layers.torch_function import wrap_torch_method

SLOPE_RANGE = 1.0  # λa
INTERCEPT_RANGE = 0.5  # λb
SPATIAL_TEMPERATURE = 10.0  # τ
MIN_HIDDEN_FEATURES = 8


def dynamic_relu(x: Tensor, slopes: Tensor, intercepts: Tensor, ceiling: float | None = None) -> Tensor:
    """y = max over k of (aᵏ·x + bᵏ), for `x` (N, C, ...) and coefficients (N, C or 1, K).

    >>> slopes, intercepts = torch.tensor([[[1.0, 0.1]]]), torch.zeros(1, 1, 2)
    >>> dynamic_relu(torch.tensor([[-2.0, 3.0]]), slopes, intercepts)
    tensor([[-0.2000,  3.0000]])
    """
    if slopes.shape[-1] != 2 or torch.compiler.is_compiling():  # torch.compile fuses the generic version
        return _compute_piecewise_max(x, slopes, intercepts, ceiling)
    if torch.is_grad_enabled() and (x.requires_grad or slopes.requires_grad or intercepts.requires_grad):
        return _DyReLUFunction.apply(x, slopes.to(x.dtype), intercepts.to(x.dtype), ceiling)
    return _DyReLUFunction.forward(x, slopes, intercepts, ceiling)


def _compute_piecewise_max(x: Tensor, slopes: Tensor, intercepts: Tensor, ceiling: float | None) -> Tensor:
    """The generic implementation, for any K."""
    y, *other_pieces = (
        torch.addcmul(broadcast_over_positions(intercept, x), broadcast_over_positions(slope, x), x)
        for slope, intercept in zip(slopes.unbind(-1), intercepts.unbind(-1), strict=True)
    )
    for piece in other_pieces:
        y = torch.maximum(y, piece)
    return y if ceiling is None else y.clamp(max=ceiling)


def _unbind_pieces(coefficients: Tensor, x: Tensor) -> tuple[Tensor, ...]:
    """Split (N, C or 1, 2) `coefficients` into two tensors that broadcast against `x`."""
    return coefficients.view(*coefficients.shape[:-1], *[1] * (x.dim() - 2), 2).unbind(-1)


class _DyReLUFunction(torch.autograd.Function):
    """K = 2 with a custom backward: autograd's saves three more feature maps and runs many more kernels."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, slopes: Tensor, intercepts: Tensor, ceiling: float | None) -> Tensor:
        # Allocates one feature map. Each operation broadcasts one coefficient, because CPU kernels
        # that broadcast two are not vectorized.
        a1, a2 = _unbind_pieces(slopes, x)
        b1, b2 = _unbind_pieces(intercepts, x)
        y = (x * (a1 - a2)).clamp_min_(b2 - b1).addcmul_(x, a2).add_(b1)  # max(a¹x + b¹, a²x + b²)
        return y if ceiling is None else y.clamp_max_(ceiling)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        x, slopes, intercepts, ceiling = inputs
        ctx.ceiling = ceiling
        ctx.save_for_backward(x, slopes, intercepts, None if ceiling is None else output)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        x, slopes, intercepts, y = ctx.saved_tensors
        if y is not None:
            grad_output = torch.ops.aten.hardtanh_backward(grad_output, y, -math.inf, ctx.ceiling)
        a1, a2 = _unbind_pieces(slopes, x)
        b1, b2 = _unbind_pieces(intercepts, x)
        # y = (a²x + b²) + relu((a¹ − a²)x + b¹ − b²)
        grad_first_piece = torch.ops.aten.threshold_backward(grad_output, (x * (a1 - a2)).add_(b1 - b2), 0)

        def sum_by_piece(grad_first: Tensor, grad_total: Tensor) -> Tensor:
            first_sum = grad_first.sum_to_size(a1.shape)
            total_sum = grad_total.sum_to_size(a1.shape)
            return torch.stack([first_sum, total_sum - first_sum], dim=-1).reshape(slopes.shape)

        grad_x = (grad_output * a2).addcmul_(grad_first_piece, a1 - a2)
        grad_slopes = sum_by_piece(grad_first_piece * x, grad_output * x)
        grad_intercepts = sum_by_piece(grad_first_piece, grad_output)
        return grad_x, grad_slopes, grad_intercepts, None


class HyperFunctionOutput(NamedTuple):
    pooled: Tensor  # (N, C)
    reduced: Tensor  # (N, hidden_features), before the ReLU
    expanded: Tensor  # z, (N, 2, C, K): slopes at index 0, intercepts at index 1; C is 1 for variant A
    delta: Tensor  # same shape as `expanded`
    slopes: Tensor  # (N, C, K)
    intercepts: Tensor


class DyReLUOutput(NamedTuple):
    output: Tensor
    slopes: Tensor  # (N, C, K); C is 1 for variant A
    intercepts: Tensor  # same shape as `slopes`
    spatial: Tensor | None  # variant C's spatial attention π, (N, 1, ...)


class DyReLU(nn.Module):
    """The maximum of linear functions whose coefficients a hyper-function computes from the input.

    The input is (N, C) or (N, C, H, W).

    Args:
        channels: Number of input channels, C.
        variant: "a" shares the coefficients across channels, "b" computes them per channel, and "c"
            multiplies the output of "b" by a spatial attention map.
        pieces: Number of linear functions, K.
        reduction: The hyper-function has `max(channels // reduction, 8)` hidden units.
        ceiling: Upper bound of the output, such as 6 to replace ReLU6. None leaves it unbounded.

    Raises:
        ValueError: If `variant` is unknown, or `channels`, `pieces` or `reduction` is less than 1.

    Example:
        >>> DyReLU(16, "b", pieces=3).explain(torch.randn(2, 16, 5, 5)).slopes.shape
        torch.Size([2, 16, 3])
    """

    def __init__(
        self,
        channels: int,
        variant: Literal["a", "b", "c"] = "b",
        *,
        pieces: int = 2,
        reduction: int = 8,
        ceiling: float | None = None,
    ) -> None:
        super().__init__()
        if variant not in ("a", "b", "c"):
            raise ValueError(f"variant must be 'a', 'b' or 'c', got {variant!r}.")
        if min(channels, pieces, reduction) < 1:
            raise ValueError(
                "channels, pieces and reduction must be at least 1, "
                f"got {channels=}, {pieces=} and {reduction=}."
            )
        self.variant = variant
        self.pieces = pieces
        self.ceiling = ceiling
        hidden_features = max(channels // reduction, MIN_HIDDEN_FEATURES)
        coefficient_channels = 1 if variant == "a" else channels
        self.reduce = nn.Linear(channels, hidden_features)
        # Output layout: Δa¹ … Δaᴷ, then Δb¹ … Δbᴷ, each with `coefficient_channels` values.
        self.expand = nn.Linear(hidden_features, 2 * pieces * coefficient_channels)
        self.spatial = nn.Linear(channels, 1, bias=False) if variant == "c" else None  # a 1×1 convolution
        self.relu_slopes: Tensor
        self.register_buffer("relu_slopes", torch.eye(1, pieces)[0], persistent=False)  # α = (1, 0, …)

    def reset_to_relu(self) -> None:
        """Zero `expand` and `spatial`. With `pieces >= 2`, A and B then equal ReLU, and C equals ReLU / 3."""
        nn.init.zeros_(self.expand.weight)
        nn.init.zeros_(self.expand.bias)
        if self.spatial is not None:
            nn.init.zeros_(self.spatial.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.explain(x).output

    @wrap_torch_method
    def explain(self, x: Tensor) -> DyReLUOutput:
        """Run the layer and also return its coefficients.

        Args:
            x: Input of shape (N, C) or (N, C, H, W).

        Returns:
            `output`; `slopes` and `intercepts`, each (N, C, K), or (N, 1, K) for variant "a"; and
            `spatial`, the attention map of variant "c", otherwise None.
        """
        return self.apply_coefficients(x, *self.compute_coefficients(x))

    def compute_coefficients(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the slopes and intercepts for `x`."""
        result = self.run_hyper_function(x)
        return result.slopes, result.intercepts

    def run_hyper_function(self, x: Tensor) -> HyperFunctionOutput:
        """Return the slopes and intercepts for `x`, with all intermediate tensors."""
        pooled = average_over_positions(x)
        reduced = self.reduce(pooled)
        z = self.expand(reduced.relu()).unflatten(1, (2, self.pieces, -1))
        delta = torch.tanh(z / 2).mT  # Δ = 2σ(z) − 1
        slope_deltas, intercept_deltas = delta.unbind(1)
        slopes = self.relu_slopes.add(slope_deltas, alpha=SLOPE_RANGE)  # a = α + λa·Δa
        intercepts = INTERCEPT_RANGE * intercept_deltas  # b = β + λb·Δb, with β = 0
        return HyperFunctionOutput(pooled, reduced, z.mT, delta, slopes, intercepts)

    def apply_coefficients(self, x: Tensor, slopes: Tensor, intercepts: Tensor) -> DyReLUOutput:
        y = dynamic_relu(x, slopes, intercepts, self.ceiling)
        if self.spatial is None:
            return DyReLUOutput(y, slopes, intercepts, None)
        logits = self.spatial(x.movedim(1, -1)).movedim(-1, 1)
        # π = min(HW/3 · softmax(z/τ), 1)
        weights = torch.softmax(logits.flatten(1) / SPATIAL_TEMPERATURE, dim=1)
        attention = (weights * (weights.shape[1] / 3)).clamp(max=1).view_as(logits)
        return DyReLUOutput(attention * y, slopes, intercepts, attention)

    def extra_repr(self) -> str:
        return f"variant={self.variant!r}, pieces={self.pieces}, ceiling={self.ceiling}"
