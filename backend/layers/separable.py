"""Depthwise-separable convolution, as in MobileNet but with no norm or activation between the steps."""

from torch import Tensor, nn


class SeparableConv2d(nn.Module):
    """A depthwise convolution followed by a pointwise (1×1) convolution.

    Args:
        in_channels: Number of input channels.
        out_channels: Number of output channels.
        kernel_size: Kernel size of the depthwise convolution.
        stride: Stride of the depthwise convolution.
        padding: Zero padding of the depthwise convolution.
        dilation: Dilation of the depthwise convolution.
        multiplier: Number of depthwise filters per input channel.
        bias: Add a bias to the pointwise convolution.

    Example:
        >>> sum(p.numel() for p in SeparableConv2d(3, 4, 3).parameters())  # a standard convolution has 108
        39
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 3,
        *,
        stride: int = 1,
        padding: int = 0,
        dilation: int = 1,
        multiplier: int = 1,
        bias: bool = False,
    ) -> None:
        super().__init__()
        mid_channels = in_channels * multiplier
        self.depthwise = nn.Conv2d(
            in_channels, mid_channels, kernel_size, stride, padding, dilation, groups=in_channels, bias=False
        )
        self.pointwise = nn.Conv2d(mid_channels, out_channels, 1, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.pointwise(self.depthwise(x))
