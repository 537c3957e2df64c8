import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from torch import nn

from dynalens.backend import DynalensError
from dynalens.backend.labs.atlas.activation_spec import ActivationSpec
from dynalens.backend.labs.atlas.derivatives import compute_derivatives
from dynalens.backend.labs.atlas.properties import measure_properties
from dynalens.backend.labs.formulas.expression import (
    BINARY_FUNCTIONS,
    FUNCTIONS,
    SYMBOLS,
    Formula,
    FormulaLayer,
)
from dynalens.backend.labs.formulas.parser import MAX_FORMULA_DEPTH, MAX_FORMULA_LENGTH, parse_formula

X = np.linspace(-3, 3, 14)
TOKENS = st.sampled_from(
    [*"x()+-*/^|,. 29e−²", "**", "beta", "max(", "exp(", "sin", "1e308", "elu(", "alpha=", "none"]
)
LEAVES = st.sampled_from(["x", "x", *SYMBOLS, 0.0, 2.0, 0.5, 1e-9, 1e300]).map(Formula)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, X**2) for text in ("x^2", "X**2", "x²", "x x", "y = x·x", "f(x) = (−x)^2")),
        ("−x^2", -(X**2)),
        ("2x − 1 − x", X - 1),
        ("2^-x^2", 2 ** -(X**2)),
        ("(1/2)x/4", X / 8),
        ("(e^(2x)-1)/(e^(2x)+1)", np.tanh(X)),
        *((text, math.e**2 * X) for text in ("e²x", "e^(2)x", "(e^2)x", "pow(e, 2)x", "e^2*x")),
        ("x^2(1-x) + e^x sin(x)", X**2 * (1 - X) + np.exp(X) * np.sin(X)),
        ("1e-1x + 2e", 0.1 * X + 2 * math.e),
        ("max(x,0) + .5min(x, 0)", np.where(X > 0, X, X / 2)),
        ("x/(1+|x|)", X / (1 + abs(X))),
        ("||x|-1|", abs(abs(X) - 1)),
        ("xσ(βx)", X * expit(X)),
        ("x torch.tanh(ln(1 + e^x))", X * np.tanh(np.logaddexp(0, X))),
        ("sinc(x)", np.sin(X) / X),
        ("9**9**9**9", np.full_like(X, math.inf)),
        ("1/0 - 1/0", np.full_like(X, np.nan)),
    ],
)
def test_evaluate_mathematical_notation(text, expected):
    module = ActivationSpec(parse_formula(text)).build_module()
    np.testing.assert_allclose(module(torch.tensor(X)), expected)


@pytest.mark.parametrize(
    "text",
    [
        *("pow(x,2)", "torch.pow(2, x)", "x.pow(3)", "torch.square(x)", "torch.log1p(torch.exp(x))"),
        *("torch.nn.functional.relu(x)", "nn.functional.silu(x, inplace=True)", "torch.special.expit(x)"),
        *("F.leaky_relu(x, 0.1)", "F.leaky_relu(x, negative_slope=2)", "F.leaky_relu(x, 0.2, False)"),
        *("F.elu(x, alpha=0.5)", "F.celu(x)", "F.celu(x, 2)", "F.softplus(x, beta=2, threshold=3)"),
        *("F.gelu(x, approximate='tanh')", 'F.gelu(x, approximate="none")', "F.threshold(x, 1, -2)"),
        *("F.hardtanh(x)", "F.hardtanh(x, max_val=2)", "F.hardshrink(x)", "F.softshrink(x, 1)"),
        *("x*F.hardsigmoid(x)", "F.logsigmoid(x)", "F.softsign(x)", "F.tanhshrink(x)", "torch.sinc(x)"),
        *("torch.clamp(x, min=0)", "torch.clip(x, None, 1)", "(x + 1).clamp(0, 2).tanh()", "x.clamp_min(1)"),
    ],
)
def test_pytorch_expression_matches_torch_value_and_gradient(text):
    x = torch.tensor(X, requires_grad=True)
    formula = parse_formula(text)
    expected = eval(text, {"torch": torch, "nn": nn, "F": F, "x": x.clone()})
    actual = FormulaLayer(formula)(x)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(torch.autograd.grad(actual.sum(), x), torch.autograd.grad(expected.sum(), x))
    assert parse_formula(str(formula)) == formula


def test_beta_receives_gradient_as_function_argument():
    layer = FormulaLayer(parse_formula("F.leaky_relu(x, beta)"))
    layer(torch.tensor([-2.0, 3.0])).sum().backward()
    assert layer.beta.grad.item() == -2


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (" ", "empty"),
        ("sigmod(x)", "“sigmod” is not a known name; the nearest is sigmoid"),
        ("__import__('os')", "“__import__” is not a known name"),
        ("x.real", "“.” has no meaning"),
        ("(x", "never closed"),
        ("x)", "never opened"),
        ("sin x", "needs brackets"),
        ("max(x)", "takes two values"),
        ("(e^2x-1)/(e^2x+1)", "“e^2 x” is ambiguous; write e^(2*x) or e^2*x."),
        ("1/2x", "write 1/(2*x) or 1/2*x."),
        *((text, "ambiguous") for text in ("e^-2x", "-3e^2x", "1/(1+e^-beta x)", "x^2x", "1/(x+1)(x+2)")),
        ("pow(x)", "as in pow(x, exponent)"),
        ("F.leaky_relu(x, slope=2)", "as in leaky_relu(x, negative_slope)"),
        ("relu(x, 2)", "takes one value"),
        *((text, "takes") for text in ("relu(None)", "clamp(None, 1)", "elu(x, None)", "clamp(x, 'tanh')")),
        ("x2", "missing before “2”"),
        ("x +", "ends too soon"),
        ("x * / 2", "“/” cannot follow “*”"),
        ("x > 0", "condition"),
        ("|x", "no partner"),
        ("1e999", "too large"),
        ("x" + " " * MAX_FORMULA_LENGTH, f"the limit is {MAX_FORMULA_LENGTH}"),
        ("-" * (MAX_FORMULA_DEPTH + 1) + "x", f"more than {MAX_FORMULA_DEPTH} operations deep"),
    ],
)
def test_reject_invalid_formula(text, expected_message):
    with pytest.raises(DynalensError) as exception_info:
        parse_formula(text)
    assert expected_message in str(exception_info.value)


@settings(max_examples=300)
@given(st.text() | st.lists(TOKENS, max_size=12).map("".join))
def test_arbitrary_text_parses_or_raises_printable_error(text):
    try:
        formula = parse_formula(text)
    except DynalensError as error:
        assert str(error).endswith(".")  # noqa: PT017
        assert str(error).isprintable()  # noqa: PT017
    else:
        assert parse_formula(str(formula)) == formula


def make_operation_strategy(operands):
    unary_names = st.sampled_from(["negative", *(name for name in FUNCTIONS if name not in BINARY_FUNCTIONS)])
    binary_names = st.sampled_from([*"+-*/^", *BINARY_FUNCTIONS])
    unary_operations = st.builds(Formula, unary_names, st.tuples(operands))
    binary_operations = st.builds(Formula, binary_names, st.tuples(operands, operands))
    return unary_operations | binary_operations


@settings(max_examples=80)
@given(st.recursive(LEAVES, make_operation_strategy, max_leaves=6))
def test_arbitrary_formula_round_trips_and_is_measurable(formula):
    assert parse_formula(str(formula)) == formula
    measure_properties(ActivationSpec(formula).build_module())
    derivatives = compute_derivatives(FormulaLayer(formula), torch.linspace(-2, 2, 5))
    assert [values.shape for values in derivatives] == [(5,)] * 3
