import numpy as np
import pytest
import torch
from scipy import special
from torch.testing import assert_close

from dynalens.backend.layers.activations import ACTIVATIONS

FORMULAS = {
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "leaky_relu": lambda x: np.where(x > 0, x, 0.01 * x),
    "prelu": lambda x: np.where(x > 0, x, 0.25 * x),
    "rrelu": lambda x: np.where(x > 0, x, (1 / 8 + 1 / 3) / 2 * x),
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "selu": lambda x: 1.0507 * np.where(x > 0, x, 1.6733 * np.expm1(x)),
    "gelu": lambda x: x * special.ndtr(x),
    "softplus": special.softplus,
    "swish": lambda x: x * special.expit(x),
    "swish_beta": lambda x: x * special.expit(x),
    "hard_swish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "mish": lambda x: x * np.tanh(special.softplus(x)),
    "sigmoid": special.expit,
    "tanh": np.tanh,
    "none": lambda x: x,
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation_matches_numpy_formula(name):
    x = torch.linspace(-8, 8, 96).view(2, 3, 4, 4)
    layer = ACTIVATIONS[name].create_module(3).eval()
    assert_close(layer(x), torch.tensor(FORMULAS[name](x.numpy())), atol=1e-4, rtol=1e-4)
