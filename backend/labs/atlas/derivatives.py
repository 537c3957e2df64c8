"""An activation's derivatives, computed by autograd."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dynalens.backend.array_types import FloatArray
from dynalens.backend.labs.atlas.activation_spec import ActivationSpec

CURVE_POINT_COUNT = 400  # even, to exclude x = 0, where autograd's gradient at a breakpoint is a convention


class DerivativeCurves(NamedTuple):
    spec: ActivationSpec
    x: FloatArray
    derivatives: list[FloatArray]  # f, f′ and f″, any of which may contain NaN or infinity

    @property
    def non_finite_fraction(self) -> float:
        """The fraction of `x` at which f is NaN or infinite."""
        return float(np.mean(~np.isfinite(self.derivatives[0])))


def compute_gradient(output: Tensor, x: Tensor, *, create_graph: bool = False) -> Tensor:
    """Return the gradient of `output.sum()`, which is zero if `output` does not depend on `x`."""
    if not output.requires_grad:
        return torch.zeros_like(x)
    return torch.autograd.grad(output.sum(), x, create_graph=create_graph, materialize_grads=True)[0]


def compute_derivatives(module: nn.Module, x: Tensor, max_order: int = 2) -> list[Tensor]:
    """Return f, f′ and so on up to `max_order`, each with the shape of `x`."""
    column = x.detach().reshape(-1, 1).requires_grad_(max_order > 0)
    derivatives = [module(column)]
    for order in range(1, max_order + 1):
        derivatives.append(compute_gradient(derivatives[-1], column, create_graph=order < max_order))
    # Cloned, because autograd returns the second derivative of abs as a ZeroTensor, which NumPy rejects.
    return [values.detach().clone().reshape(x.shape) for values in derivatives]


def compute_derivative_curves(spec: ActivationSpec, axis_limit: float) -> DerivativeCurves:
    x = torch.linspace(-axis_limit, axis_limit, CURVE_POINT_COUNT, dtype=torch.float64)
    derivatives = compute_derivatives(spec.build_module(), x)
    return DerivativeCurves(spec, x.numpy(), [values.numpy() for values in derivatives])
