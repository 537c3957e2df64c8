import pytest
import torch
from torch import nn

from dynalens.backend import TLU, DyReLU, FilterResponseNorm, SelectiveKernel, SeparableConv2d
from dynalens.backend.layers.swish import Swish
from tests.backend.layers.helpers import randomize_parameters


@pytest.mark.parametrize(
    "create_layer",
    [
        lambda: DyReLU(3, "a"),
        lambda: DyReLU(3, "b", pieces=3, ceiling=1),
        lambda: DyReLU(3, "c"),
        lambda: SelectiveKernel(3, groups=3),
        lambda: nn.Sequential(FilterResponseNorm(3, learn_eps=True), TLU(3)),
        lambda: SeparableConv2d(3, 2),
        lambda: Swish(3, learn_beta=True),
    ],
    ids=["dyrelu_a", "dyrelu_b", "dyrelu_c", "sk", "frn_tlu", "separable", "swish_beta"],
)
def test_gradcheck_input_and_parameters(create_layer):
    layer = randomize_parameters(create_layer()).double()
    parameters = dict(layer.named_parameters())

    def call_layer(x, *parameter_values):
        return torch.func.functional_call(layer, dict(zip(parameters, parameter_values, strict=True)), x)

    x = torch.randn(2, 3, 4, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(call_layer, (x, *parameters.values()))
