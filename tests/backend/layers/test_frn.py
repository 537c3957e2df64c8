import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from timm import layers as timm_layers
from torch.testing import assert_close

from dynalens.backend import TLU, FilterResponseNorm
from tests.backend.layers.helpers import randomize_parameters


@pytest.mark.parametrize("shape", [(2, 5, 6, 4), (2, 5, 1, 1)])
def test_frn_with_tlu_matches_timm(shape):
    timm_layer = randomize_parameters(timm_layers.FilterResponseNormTlu2d(5, eps=1e-6))
    norm = FilterResponseNorm(5)
    norm.weight = timm_layer.weight
    norm.bias = timm_layer.bias
    tlu = TLU(5)
    tlu.tau = timm_layer.tau
    x = 0.01 * torch.randn(shape)  # small enough for ε to affect the output
    assert_close(tlu(norm(x)), timm_layer(x))


@given(st.floats(1, 1000))
def test_output_is_scale_invariant(scale):
    norm = randomize_parameters(FilterResponseNorm(3))
    x = torch.randn(2, 3, 5, 5)
    assert_close(norm(scale * x), norm(x), atol=1e-4, rtol=1e-4)


def test_learned_eps_smooths_sign_function():
    x = torch.tensor([[0.01, -0.01]])
    assert_close(FilterResponseNorm(2, eps=1e-12)(x), x.sign())
    norm = FilterResponseNorm(2, learn_eps=True)
    norm.learned_eps.data.neg_()  # only its absolute value is used
    assert_close(norm(x), x / math.sqrt(1e-4 + 1e-6 + 1e-4))


def test_float16_does_not_overflow():
    x = torch.full((1, 1, 2, 2), 1000, dtype=torch.float16)
    assert_close(FilterResponseNorm(1).half()(x), torch.ones_like(x))
