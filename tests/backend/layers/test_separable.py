import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from dynalens.backend import SeparableConv2d


def test_parameter_count_against_standard_conv():
    layers = SeparableConv2d(3, 4, 3), nn.Conv2d(3, 4, 3, bias=False)
    assert [sum(parameter.numel() for parameter in layer.parameters()) for layer in layers] == [39, 108]


@given(st.integers(1, 3), st.integers(1, 2), st.integers(1, 2))
def test_equals_conv_with_product_kernel(multiplier, stride, dilation):
    layer = SeparableConv2d(3, 4, stride=stride, padding=1, dilation=dilation, multiplier=multiplier)
    kernel = torch.einsum(
        "oim,imhw->oihw",
        layer.pointwise.weight.view(4, 3, multiplier),
        layer.depthwise.weight.view(3, multiplier, 3, 3),
    )
    x = torch.randn(2, 3, 8, 8)
    assert_close(layer(x), F.conv2d(x, kernel, stride=stride, padding=1, dilation=dilation))
