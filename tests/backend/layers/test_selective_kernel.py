import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from timm import layers as timm_layers
from torch.testing import assert_close

from dynalens.backend import SelectiveKernel
from tests.backend.layers.helpers import randomize_parameters


@pytest.mark.parametrize("kernel_sizes", [[3, 5], [3, 5, 7]])
@pytest.mark.parametrize("dilated", [True, False])
@pytest.mark.parametrize(("groups", "stride"), [(1, 1), (4, 2), (16, 1)])
def test_matches_timm(kernel_sizes, dilated, groups, stride):
    timm_layer = timm_layers.SelectiveKernel(
        16, 16, kernel_sizes, stride, groups=groups, rd_channels=32, keep_3x3=dilated, split_input=False
    )
    randomize_parameters(timm_layer)
    layer = SelectiveKernel(16, kernel_sizes=kernel_sizes, dilated=dilated, stride=stride, groups=groups)
    layer.eval()
    for timm_branch, conv, norm in zip(timm_layer.paths, layer.convs, layer.norms, strict=True):
        conv.load_state_dict(timm_branch.conv.state_dict())
        norm.load_state_dict(timm_branch.bn.state_dict())
    layer.attention.reduce.weight.data = timm_layer.attn.fc_reduce.weight.flatten(1)
    layer.attention.norm.load_state_dict(timm_layer.attn.bn.state_dict())
    layer.attention.select.weight.data = timm_layer.attn.fc_select.weight.flatten(1)
    x = 0.2 * torch.randn(2, 16, 9, 9)
    assert_close(layer(x), timm_layer(x), atol=1e-4, rtol=1e-4)


@given(st.lists(st.sampled_from([1, 3, 5, 7]), min_size=2, max_size=4), st.booleans(), st.integers(1, 7))
def test_attention_sums_to_one_and_is_batch_independent(kernel_sizes, dilated, map_size):
    layer = randomize_parameters(SelectiveKernel(4, 6, kernel_sizes=kernel_sizes, dilated=dilated, groups=2))
    x = torch.randn(3, 4, map_size, map_size)
    output, attention, _ = layer.explain(x)
    assert_close(attention.sum(1), torch.ones(3, 6))
    assert_close(layer(x[:1]), output[:1], atol=1e-3, rtol=1e-3)


def test_trains_with_batch_size_one():
    layer = SelectiveKernel(4).train()
    layer(torch.randn(1, 4, 5, 5)).square().sum().backward()
    assert layer.attention.reduce.weight.grad.abs().sum() > 0


@pytest.mark.parametrize("kernel_sizes", [[3], [3, 4]])
def test_rejects_invalid_kernel_sizes(kernel_sizes):
    with pytest.raises(ValueError, match="two or more odd"):
        SelectiveKernel(4, kernel_sizes=kernel_sizes)
