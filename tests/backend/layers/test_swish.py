import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from dynalens.backend.layers.swish import Swish


@pytest.mark.parametrize(("beta", "expected_function"), [(0, lambda x: x / 2), (1, F.silu), (1e6, F.relu)])
def test_beta_interpolates_between_linear_and_relu(beta, expected_function):
    layer = Swish(beta=beta)
    x = torch.randn(2, 3, 4, 4)
    assert_close(layer(x), expected_function(x))
    assert not list(layer.parameters())
