"""The expression tree of a formula: its operations, evaluation and canonical text.

A tree holds only the operations listed here. Every number is evaluated as a tensor, so overflow and
division by zero give infinity or NaN, and never raise an exception.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dynalens.backend.layers.activations import ACTIVATIONS

INITIAL_BETA = 1.0
CONSTANTS = {"e": math.e, "pi": math.pi, "eps": 1e-6}
SYMBOLS = ("x", "beta", *CONSTANTS)


def _sinc(x: Tensor) -> Tensor:
    """sin(x)/x. Uses the Taylor series near 0, where the quotient's derivatives suffer from cancellation."""
    is_near_zero = x.abs() < 0.01
    safe_x = torch.where(is_near_zero, 1, x)
    return torch.where(is_near_zero, 1 - x * x * (1 / 6 - x * x / 120), safe_x.sin() / safe_x)


_TORCH_FUNCTION_NAMES = (
    "abs sqrt rsqrt square exp expm1 log log1p log2 log10 "
    "sin cos tan sinh cosh asinh atan erf sign floor ceil"
)
_ACTIVATION_MODULES = {
    name: activation.create_module(1).eval()
    for name, activation in ACTIVATIONS.items()
    if activation.functions
}
BINARY_FUNCTIONS: dict[str, Callable[..., Tensor]] = {"max": torch.maximum, "min": torch.minimum}
FUNCTIONS: dict[str, Callable[..., Tensor]] = (
    BINARY_FUNCTIONS
    | {name: getattr(torch, name) for name in _TORCH_FUNCTION_NAMES.split()}
    | {"sinc": _sinc}
    | {name: getattr(F, name) for name in ("hardsigmoid", "logsigmoid", "softsign", "tanhshrink")}
    | {"gelu_tanh": partial(F.gelu, approximate="tanh")}
    | {name: module.forward for name, module in _ACTIVATION_MODULES.items() if not module.state_dict()}
)
# The signatures are torch's. Its implementations take floats, which would pass no gradient to `beta`.
PARAMETERIZED_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "leaky_relu": lambda x, negative_slope=0.01: torch.where(x > 0, x, negative_slope * x),
    "prelu": lambda x, weight: torch.where(x > 0, x, weight * x),
    "elu": lambda x, alpha=1.0: torch.where(x > 0, x, alpha * F.elu(x)),
    "celu": lambda x, alpha=1.0: torch.where(x > 0, x, alpha * (x.clamp(max=0) / alpha).expm1()),
    "softplus": lambda x, beta=1.0, threshold=20.0: torch.where(
        beta * x > threshold, x, F.softplus(beta * x) / beta
    ),
    "hardtanh": lambda x, min_val=-1.0, max_val=1.0: x.maximum(min_val).minimum(max_val),
    "hardshrink": lambda x, lambd=0.5: x * (x.abs() > lambd),
    "softshrink": lambda x, lambd=0.5: x - x.maximum(-lambd).minimum(lambd),
    "threshold": lambda x, threshold, value: torch.where(x > threshold, x, value),
}
_OPERATIONS: dict[str, Callable[..., Tensor]] = FUNCTIONS | {
    "+": torch.add,
    "-": torch.sub,
    "*": torch.mul,
    "/": torch.div,
    "^": torch.pow,
    "negative": torch.neg,
}
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "negative": 2, "^": 3}
_ATOM_PRECEDENCE = 4


class Formula(NamedTuple):
    head: str | float  # an operation, one of `SYMBOLS`, or a number
    arguments: tuple["Formula", ...] = ()

    @property
    def depth(self) -> int:
        return max((argument.depth + 1 for argument in self.arguments), default=0)

    @property
    def has_beta(self) -> bool:
        return self.has_symbol("beta")

    def has_symbol(self, symbol: str) -> bool:
        return self.head == symbol or any(argument.has_symbol(symbol) for argument in self.arguments)

    def evaluate(self, x: Tensor, beta: Tensor) -> Tensor:
        """The result has the shape of `x`, even if the formula is constant."""
        value = self._evaluate_node(x, beta)
        return value if value.shape == x.shape else value.expand_as(x)

    def _evaluate_node(self, x: Tensor, beta: Tensor) -> Tensor:
        match self:
            case ("x", _):
                return x
            case ("beta", _):
                return beta
            case ("^", (base, (2 | 3 as exponent, _))):  # much faster than a tensor exponent
                return base._evaluate_node(x, beta).pow(exponent)
            case (str(name), (_, _, *_)) if name in PARAMETERIZED_FUNCTIONS:
                operation = PARAMETERIZED_FUNCTIONS[name]
            case (str(name), _) if name in _OPERATIONS:
                operation = _OPERATIONS[name]
            case _:
                return x.new_tensor(CONSTANTS[self.head] if isinstance(self.head, str) else self.head)
        return operation(*(argument._evaluate_node(x, beta) for argument in self.arguments))

    def __str__(self) -> str:
        """Return text that parses to the same tree."""
        head, arguments = self
        if not isinstance(head, str):
            return repr(head).removesuffix(".0")
        if head not in _PRECEDENCE:
            return f"{head}({', '.join(map(str, arguments))})" if arguments else head
        precedence = _PRECEDENCE[head]
        if head == "negative":
            return f"-{arguments[0]._format_operand(precedence + 1)}"
        left = arguments[0]._format_operand(precedence + 1 if head == "^" else precedence)
        right = arguments[1]._format_operand(precedence + 1)
        return f"{left} {head} {right}" if head in ("+", "-") else f"{left}{head}{right}"

    def _format_operand(self, min_precedence: int) -> str:
        """Add parentheses if this node's precedence is below `min_precedence`."""
        precedence = _PRECEDENCE.get(str(self.head), _ATOM_PRECEDENCE)
        return f"({self})" if precedence < min_precedence else str(self)


class FormulaLayer(nn.Module):
    """Applies `formula` elementwise. The `beta` parameter exists only if the formula uses it."""

    def __init__(self, formula: Formula) -> None:
        super().__init__()
        self.formula = formula
        if formula.has_beta:
            self.beta = nn.Parameter(torch.tensor([INITIAL_BETA]))

    def forward(self, x: Tensor) -> Tensor:
        return self.formula.evaluate(x, getattr(self, "beta", x))
