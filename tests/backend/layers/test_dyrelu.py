import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from torch.testing import assert_close
from torchvision.ops import SqueezeExcitation

from dynalens.backend import DyReLU
from dynalens.backend.layers.dyrelu import dynamic_relu
from tests.backend.layers.helpers import randomize_parameters

VARIANTS = st.sampled_from("abc")
INPUT_SHAPES = st.tuples(st.integers(1, 3), st.integers(1, 9)).flatmap(
    lambda vector_shape: st.sampled_from([vector_shape, (*vector_shape, 1, 1), (*vector_shape, 4, 3)])
)


def compute_reference_output(layer, sample):
    """Evaluate the paper's formulas element by element, for one (C, H, W) `sample`."""
    weights = {name: tensor.double().numpy() for name, tensor in layer.state_dict().items()}
    x = sample.double().numpy()
    pieces = layer.pieces
    hidden = np.maximum(weights["reduce.weight"] @ x.mean((1, 2)) + weights["reduce.bias"], 0)
    delta = 2 * special.expit(weights["expand.weight"] @ hidden + weights["expand.bias"]) - 1
    slope_deltas, intercept_deltas = delta.reshape(2, pieces, -1)
    initial_slopes = [1] + [0] * (pieces - 1)
    y = np.empty_like(x)
    for c, h, w in np.ndindex(x.shape):
        row = 0 if layer.variant == "a" else c
        y[c, h, w] = max(
            (initial_slopes[k] + slope_deltas[k, row]) * x[c, h, w] + 0.5 * intercept_deltas[k, row]
            for k in range(pieces)
        )
    if layer.variant == "c":
        z = np.tensordot(weights["spatial.weight"][0], x, 1)
        y *= np.minimum(z.size / 3 * special.softmax(z / 10), 1)
    return torch.tensor(y).float()


@pytest.mark.parametrize("variant", "abc")
@pytest.mark.parametrize("pieces", [1, 2, 3])
def test_matches_paper_formulas(variant, pieces):
    layer = randomize_parameters(DyReLU(5, variant, pieces=pieces))
    x = 8 * torch.randn(2, 5, 4, 3)
    expected = torch.stack([compute_reference_output(layer, sample) for sample in x])
    assert_close(layer(x), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("variant", "ceiling", "expected_function"),
    [("a", None, F.relu), ("b", None, F.relu), ("b", 6, F.relu6), ("c", None, lambda x: F.relu(x) / 3)],
)
def test_reset_to_relu(variant, ceiling, expected_function):
    layer = DyReLU(4, variant, ceiling=ceiling)
    x = 5 * torch.randn(2, 4, 6, 6)
    layer.reset_to_relu()
    assert_close(layer(x), expected_function(x))


def test_constant_slopes_equal_prelu():
    layer = DyReLU(3)
    x = torch.randn(2, 3, 4, 4)
    slopes = torch.tensor([0.01, 0.25, -0.5])
    layer.reset_to_relu()
    layer.expand.bias.data[3:6] = torch.logit((slopes + 1) / 2)
    assert_close(layer(x), F.prelu(x, slopes))


def test_single_piece_equals_squeeze_excitation():
    gate = randomize_parameters(SqueezeExcitation(6, 2))
    x = torch.randn(2, 6, 4, 4)
    slopes = gate._scale(x).view(2, 6, 1)
    assert_close(dynamic_relu(x, slopes, torch.zeros_like(slopes)), gate(x))


@given(VARIANTS, st.integers(1, 4), INPUT_SHAPES)
def test_coefficient_shapes_and_ranges(variant, pieces, shape):
    x = 30 * torch.randn(shape)
    layer = randomize_parameters(DyReLU(shape[1], variant, pieces=pieces))
    output, slopes, intercepts, spatial = layer.explain(x)
    assert output.shape == shape
    assert slopes.shape == intercepts.shape == (shape[0], 1 if variant == "a" else shape[1], pieces)
    assert ((slopes[..., 0] - 1).abs() <= 1).all()
    assert (slopes[..., 1:].abs() <= 1).all()
    assert (intercepts.abs() <= 0.5).all()
    if variant == "c":
        assert ((spatial >= 0) & (spatial <= 1)).all()
    else:
        assert spatial is None


@given(VARIANTS, INPUT_SHAPES)
def test_output_is_batch_independent(variant, shape):
    layer = randomize_parameters(DyReLU(shape[1], variant))
    x = torch.randn(shape)
    assert_close(layer(x)[:1], layer(x[:1]))


@pytest.mark.parametrize("variant", "abc")
def test_vector_input_equals_1x1_map(variant):
    layer = randomize_parameters(DyReLU(6, variant))
    x = torch.randn(3, 6)
    assert_close(layer(x), layer(x[..., None, None]).flatten(1))


@pytest.mark.parametrize("kwargs", [{"variant": "d"}, {"pieces": 0}, {"reduction": 0}])
def test_rejects_invalid_arguments(kwargs):
    with pytest.raises(ValueError, match="must be"):
        DyReLU(4, **kwargs)


@pytest.mark.parametrize("ceiling", [None, 0.5])
@pytest.mark.parametrize(
    ("input_shape", "coefficient_channels"),
    [((2, 3, 4, 4), 3), ((2, 3, 4, 4), 1), ((2, 3), 3), ((2, 3, 5), 1)],
)
def test_custom_backward_matches_finite_differences(input_shape, coefficient_channels, ceiling):
    coefficient_shape = (2, coefficient_channels, 2)
    inputs = [
        torch.randn(shape, dtype=torch.float64, requires_grad=True)
        for shape in (input_shape, coefficient_shape, coefficient_shape)
    ]
    assert torch.autograd.gradcheck(dynamic_relu, (*inputs, ceiling))
    assert torch.autograd.gradgradcheck(dynamic_relu, (*inputs, ceiling), fast_mode=True)
