"""Selective Kernel convolution (Li et al., CVPR 2019, arXiv 1903.06586).

Departures from the paper: `groups` defaults to 1 rather than 32, so that any channel count is valid, and
in training with batch size 1, where batch variance is undefined, the attention uses its running statistics.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dynalens.backend.layers.torch_function import wrap_torch_method

MIN_HIDDEN_FEATURES = 32  # L


class AttentionIntermediates(NamedTuple):
    hidden: Tensor  # z, (N, d)
    logits: Tensor  # (N, M, C)
    weights: Tensor  # (N, M, C)


class KernelAttention(nn.Module):
    """Maps pooled features (N, C) to weights (N, M, C) that sum to 1 over the M branches."""

    def __init__(self, channels: int, branch_count: int, hidden_features: int) -> None:
        super().__init__()
        self.branches = branch_count
        self.reduce = nn.Linear(channels, hidden_features, bias=False)
        self.norm = nn.BatchNorm1d(hidden_features)
        self.select = nn.Linear(hidden_features, branch_count * channels, bias=False)
        nn.init.normal_(self.reduce.weight, std=0.01)
        nn.init.normal_(self.select.weight, std=0.01)

    def forward(self, pooled: Tensor) -> Tensor:
        return self.compute_intermediates(pooled).weights

    def compute_intermediates(self, pooled: Tensor) -> AttentionIntermediates:
        z = self.reduce(pooled)
        norm = self.norm
        if self.training and len(z) == 1:
            z = F.batch_norm(z, norm.running_mean, norm.running_var, norm.weight, norm.bias, eps=norm.eps)
        else:
            z = norm(z)
        hidden = z.relu()
        logits = self.select(hidden).unflatten(1, (self.branches, -1))
        return AttentionIntermediates(hidden, logits, logits.softmax(dim=1))


def fuse_branches(branches: Sequence[Tensor]) -> Tensor:
    """The paper's Fuse step: s = GAP(Σ Uₘ), from M `branches` of (N, C, H, W) to (N, C)."""
    return torch.stack([branch.mean((2, 3)) for branch in branches]).sum(0)


def mix_branches(branches: Sequence[Tensor], attention: Tensor) -> Tensor:
    """The paper's Select step: V = Σ wₘ·Uₘ, for M `branches` of (N, C, H, W) and `attention` (N, M, C)."""
    weights = attention[..., None, None].unbind(1)
    y = branches[0] * weights[0]
    for branch, weight in zip(branches[1:], weights[1:], strict=True):
        y = torch.addcmul(y, branch, weight)
    return y


class SelectiveKernelOutput(NamedTuple):
    output: Tensor
    attention: Tensor  # (N, M, C)
    branch_inputs: list[Tensor]  # each branch before its activation


class SelectiveKernel(nn.Module):
    """Parallel convolutions of different kernel sizes, summed with input-dependent per-channel weights.

    Args:
        in_channels: Number of input channels.
        out_channels: Number of output channels, C. Defaults to `in_channels`.
        kernel_sizes: The effective kernel size of each of the M branches.
        dilated: Implement each kernel size above 3 as a dilated 3×3 kernel, as in the paper.
        stride: Stride of every branch.
        groups: Number of convolution groups. `groups=in_channels` makes the branches depthwise.
        reduction: The attention has `max(out_channels // reduction, 32)` hidden units.
        activation: Factory of the activation that follows each branch's batch norm.

    Raises:
        ValueError: If `kernel_sizes` is not two or more positive odd integers.

    Example:
        >>> layer = SelectiveKernel(8, kernel_sizes=(3, 5, 7), groups=8).eval()
        >>> layer.explain(torch.randn(2, 8, 9, 9)).attention.shape
        torch.Size([2, 3, 8])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int | None = None,
        *,
        kernel_sizes: Sequence[int] = (3, 5),
        dilated: bool = True,
        stride: int | tuple[int, int] = 1,
        groups: int = 1,
        reduction: int = 16,
        activation: Callable[[], nn.Module] = nn.ReLU,
    ) -> None:
        super().__init__()
        if len(kernel_sizes) < 2 or any(size < 1 or size % 2 == 0 for size in kernel_sizes):
            raise ValueError(f"kernel_sizes must be two or more odd positive integers, got {kernel_sizes}.")
        out_channels = out_channels or in_channels
        self.kernel_sizes = tuple(kernel_sizes)
        self.convs = nn.ModuleList()
        for effective_size in kernel_sizes:
            padding = effective_size // 2
            is_dilated = dilated and effective_size > 3
            kernel_size = 3 if is_dilated else effective_size
            dilation = padding if is_dilated else 1
            conv = nn.Conv2d(
                in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias=False
            )
            nn.init.kaiming_normal_(conv.weight)
            self.convs.append(conv)
        self.norms = nn.ModuleList(nn.BatchNorm2d(out_channels) for _ in kernel_sizes)
        self.act = activation()
        if hasattr(self.act, "inplace"):
            self.act.inplace = False  # type: ignore[assignment]  # `explain` returns the activation's input
        hidden_features = max(out_channels // reduction, MIN_HIDDEN_FEATURES)  # d = max(C / r, L)
        self.attention = KernelAttention(out_channels, len(kernel_sizes), hidden_features)

    def forward(self, x: Tensor) -> Tensor:
        return self.explain(x).output

    @wrap_torch_method
    def explain(self, x: Tensor) -> SelectiveKernelOutput:
        """Run the layer and also return its attention weights and branches.

        Args:
            x: Input of shape (N, in_channels, H, W).

        Returns:
            `output`; `attention`, (N, M, C); and `branch_inputs`, the M branches before their activation.
        """
        branch_inputs = [norm(conv(x)) for conv, norm in zip(self.convs, self.norms, strict=True)]
        branches = [self.act(branch_input) for branch_input in branch_inputs]  # the paper's Split step: Uₘ
        attention = self.attention(fuse_branches(branches))
        return SelectiveKernelOutput(mix_branches(branches, attention), attention, branch_inputs)
