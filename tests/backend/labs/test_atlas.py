import math

import numpy as np
import pytest
import torch
from torch import nn

from dynalens.backend.labs.atlas.activation_spec import ActivationSpec
from dynalens.backend.labs.atlas.derivatives import compute_derivative_curves, compute_derivatives
from dynalens.backend.labs.atlas.output_surface import compute_output_surface
from dynalens.backend.labs.atlas.properties import create_property_reports, measure_properties
from dynalens.backend.labs.atlas.signal_propagation import measure_signal_propagation
from dynalens.backend.labs.formulas.parser import parse_formula
from dynalens.backend.layers.activations import ACTIVATIONS, Activation


def make_spec(source, **overrides):
    """`source` is a key of `ACTIVATIONS` or the text of a formula."""
    return ActivationSpec(
        source if source in ACTIVATIONS else parse_formula(source), tuple(overrides.items())
    )


def get_properties(source, **overrides):
    return measure_properties(make_spec(source, **overrides).build_module())


def get_derivatives(source, **overrides):
    return compute_derivative_curves(make_spec(source, **overrides), 4).derivatives


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_derivatives_match_finite_differences(name):
    x = torch.linspace(-3, 3, 14, dtype=torch.float64) + 0.01
    module = ActivationSpec(name).build_module()
    below, actual, above = (compute_derivatives(module, x + offset) for offset in (-1e-5, 0, 1e-5))
    for order in (1, 2):
        expected = (above[order - 1] - below[order - 1]) / 2e-5
        torch.testing.assert_close(actual[order], expected, atol=1e-6, rtol=0)


def test_overrides_change_curves():
    x = compute_derivative_curves(ActivationSpec("none"), 4).x
    np.testing.assert_allclose(get_derivatives("swish_beta", beta=0)[0], x / 2)
    swish_derivatives = get_derivatives("swish_beta", beta=10)
    np.testing.assert_allclose(get_derivatives("x sigmoid(beta x)", beta=10), swish_derivatives, atol=1e-12)
    assert swish_derivatives[2].max() == pytest.approx(5, rel=0.01)
    assert get_derivatives("prelu", weight=0.5)[1][0] == 0.5
    assert get_derivatives("leaky_relu", negative_slope=0.5)[1][0] == 0.5
    assert get_derivatives("rrelu")[1][:200] == pytest.approx((1 / 8 + 1 / 3) / 2)


def test_registered_activation_exposes_hyperparameter(monkeypatch):
    monkeypatch.setitem(ACTIVATIONS, "celu", Activation("CELU", "", lambda _: nn.CELU(0.7), ()))
    hyperparameter, default = ActivationSpec("celu").find_hyperparameters()["alpha"]
    assert default == 0.7
    assert default in hyperparameter.values
    [report] = create_property_reports([make_spec("celu", alpha=2)])
    assert report.properties.lower_bound == pytest.approx(-2)
    assert report.nanoseconds_per_element > 0


@pytest.mark.parametrize(
    ("source", "saturation", "lower_bound", "is_monotonic", "discontinuity_order"),
    [
        ("relu", (True, False), 0, True, 1),
        ("relu6", (True, True), 0, True, 1),
        ("leaky_relu", (False, False), -math.inf, True, 1),
        ("rrelu", (False, False), -math.inf, True, 1),
        ("elu", (True, False), -1, True, 2),
        ("selu", (True, False), -1.7581, True, 1),
        ("softplus", (True, False), 0, True, None),
        ("swish", (True, False), -0.27846, False, None),
        ("mish", (True, False), -0.30884, False, None),
        ("hard_swish", (True, False), -0.375, False, 1),
        ("tanh", (True, True), -1, True, None),
        ("log(1 + exp(x))", (True, False), 0, True, None),
        ("x/(1 + |x|)", (True, True), -1, True, 2),
        ("sign(x - 0.3)", (True, True), -1, True, 0),
        ("sinc(x)", (True, True), -0.21723, False, None),
        ("cos(x) - x", (False, False), -math.inf, True, None),
        ("(x - 30)^2", (False, False), 0, False, None),
        ("1/x", (True, True), -math.inf, False, 0),
    ],
)
def test_properties_match_analytic_values(source, saturation, lower_bound, is_monotonic, discontinuity_order):
    properties = get_properties(source)
    assert properties.is_nonlinear
    assert properties.saturation == saturation
    assert properties.is_monotonic == is_monotonic
    assert properties.discontinuity_order == discontinuity_order
    assert properties.lower_bound == pytest.approx(lower_bound, abs=1e-4)
    assert properties.has_negative_outputs == (lower_bound < 0)


def test_output_mean():
    for source, expected in {"relu": (2 * math.pi) ** -0.5, "selu": 0, "exp(x)": math.exp(0.5)}.items():
        assert get_properties(source).output_mean == pytest.approx(expected, abs=1e-5)
    assert math.isnan(get_properties("exp(x^2)").output_mean)


def test_detect_linear_functions():
    for source in "none", "3x + 1", "0":
        assert not get_properties(source).is_nonlinear
    assert not get_properties("swish_beta", beta=0).is_nonlinear


def test_detect_singularities():
    assert get_properties("elu", alpha=2).discontinuity_order == 1
    assert not get_properties("sqrt(x)").is_finite
    assert get_properties("log(|x - 0.3|)").lower_bound == -math.inf
    assert get_properties("9^9^9^9") is None


def test_signal_propagation_matches_theory():
    relu, selu, identity = measure_signal_propagation(list(map(make_spec, ("relu", "selu", "none"))), 1, 0)
    he_relu, sigmoid = measure_signal_propagation([make_spec("relu"), make_spec("sigmoid")], 2, 0)
    assert relu.signal_rms[-1] < 1e-6
    assert selu.signal_rms == pytest.approx(1, abs=0.1)
    for propagation in identity, he_relu:
        assert 0.2 < propagation.signal_rms[-1] < 5
        assert 0.2 < propagation.gradient_rms[0] < 5
    # ReLU is positively homogeneous, so doubling the weight variance scales the signal by √2 per layer.
    np.testing.assert_allclose(he_relu.signal_rms / relu.signal_rms, 2 ** (np.arange(51) / 2))
    assert sigmoid.gradient_rms[0] < 1e-20


def test_output_surface_is_planar_only_for_affine_activations():
    identity, affine, nonlinear = (
        compute_output_surface(make_spec(source), 0) for source in ("none", "3x + 1", "abs(x)")
    )
    assert [identity.linear_r_squared, affine.linear_r_squared] == pytest.approx([1, 1])
    assert nonlinear.linear_r_squared < 0.99
    # Three activations with slope 3. The ratio holds only if the two models have the same weights.
    np.testing.assert_allclose(affine.gradient_norms, 3**3 * identity.gradient_norms, rtol=1e-4)
    finite_difference_norms = np.hypot(*np.gradient(identity.outputs, 10 / 191))
    np.testing.assert_allclose(finite_difference_norms, identity.gradient_norms, rtol=1e-2)
