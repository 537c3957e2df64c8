"""The registry of static activations. Grafting, tracing and plotting support each entry automatically."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dynalens.backend.layers.swish import Swish, swish


class Activation(NamedTuple):
    label: str
    formula: str  # LaTeX
    create_module: Callable[[int], nn.Module]  # takes the channel count
    functions: tuple[Callable[..., Any], ...]  # the torch functions that tracing identifies as it


ACTIVATIONS = {
    "relu": Activation(
        "ReLU",
        r"\max(x, 0)",
        lambda _: nn.ReLU(),
        (F.relu, torch.relu, torch.relu_, Tensor.relu, Tensor.relu_),
    ),
    "relu6": Activation("ReLU6", r"\min(\max(x, 0), 6)", lambda _: nn.ReLU6(), (F.relu6,)),
    "leaky_relu": Activation(
        "LeakyReLU", r"\max(x, 0.01x)", lambda _: nn.LeakyReLU(), (F.leaky_relu, F.leaky_relu_)
    ),
    "prelu": Activation("PReLU", r"\max(x, 0) + a_c \min(x, 0)", nn.PReLU, (F.prelu, Tensor.prelu)),
    "rrelu": Activation(
        "RReLU",
        r"\max(x, 0) + a \min(x, 0),\ a \sim U(\tfrac18, \tfrac13)",
        lambda _: nn.RReLU(),
        (F.rrelu, torch.rrelu, torch.rrelu_),
    ),
    "elu": Activation("ELU", r"\max(x, 0) + \min(e^x - 1, 0)", lambda _: nn.ELU(), (F.elu, F.elu_)),
    "selu": Activation(
        "SELU",
        r"1.0507\,(\max(x, 0) + 1.6733 \min(e^x - 1, 0))",
        lambda _: nn.SELU(),
        (F.selu, torch.selu, torch.selu_),
    ),
    "gelu": Activation("GELU", r"x\,\Phi(x)", lambda _: nn.GELU(), (F.gelu,)),
    "softplus": Activation("Softplus", r"\ln(1 + e^x)", lambda _: nn.Softplus(), (F.softplus,)),
    "swish": Activation("Swish", r"x\,\sigma(x)", lambda _: nn.SiLU(), (F.silu,)),
    "swish_beta": Activation(
        "Swish-β", r"x\,\sigma(\beta_c x)", lambda channels: Swish(channels, learn_beta=True), (swish,)
    ),
    "hard_swish": Activation(
        "Hard-swish", r"x \min(\max(x + 3, 0), 6) / 6", lambda _: nn.Hardswish(), (F.hardswish,)
    ),
    "mish": Activation("Mish", r"x \tanh(\ln(1 + e^x))", lambda _: nn.Mish(), (F.mish,)),
    "sigmoid": Activation(
        "Sigmoid",
        r"1 / (1 + e^{-x})",
        lambda _: nn.Sigmoid(),
        (torch.sigmoid, torch.sigmoid_, Tensor.sigmoid, Tensor.sigmoid_),
    ),
    "tanh": Activation(
        "Tanh", r"\tanh x", lambda _: nn.Tanh(), (torch.tanh, torch.tanh_, Tensor.tanh, Tensor.tanh_)
    ),
    "none": Activation("No activation", "x", lambda _: nn.Identity(), ()),
}

# Activations in third-party models that are traced but are not graft variants.
_TRACE_ONLY_KINDS = {F.hardtanh: "hardtanh", F.hardsigmoid: "hard_sigmoid", F.celu: "celu"}
_KIND_BY_FUNCTION = {
    function: name for name, activation in ACTIVATIONS.items() for function in activation.functions
} | _TRACE_ONLY_KINDS
ACTIVATION_FUNCTIONS = frozenset(_KIND_BY_FUNCTION)


def get_activation_kind(function: Callable[..., Any], kwargs: dict[str, Any]) -> str:
    """Return the activation's name. `function` must be in `ACTIVATION_FUNCTIONS`."""
    if function is F.hardtanh and (kwargs["min_val"], kwargs["max_val"]) == (0, 6):
        return "relu6"  # nn.ReLU6 calls F.hardtanh
    return _KIND_BY_FUNCTION[function]
