"""Signal and gradient magnitudes in a deep untrained MLP. All activations get the same random weights."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from dynalens.backend.array_types import FloatArray
from dynalens.backend.labs.atlas.activation_spec import ActivationSpec
from dynalens.backend.labs.common.seeding import create_generator

LAYER_COUNT = 50
LAYER_WIDTH = 128
BATCH_SIZE = 32


class SignalPropagation(NamedTuple):
    """Root mean squares at the input and after each layer."""

    spec: ActivationSpec
    signal_rms: FloatArray
    gradient_rms: FloatArray


def measure_signal_propagation(
    specs: Sequence[ActivationSpec], variance_scale: float, seed: int
) -> list[SignalPropagation]:
    """Weights have variance `variance_scale / LAYER_WIDTH`. Inputs and output gradients are N(0, 1)."""
    generator = create_generator(seed, "stack")
    weight_std = (variance_scale / LAYER_WIDTH) ** 0.5
    weights = torch.randn(LAYER_COUNT, LAYER_WIDTH, LAYER_WIDTH, generator=generator).double() * weight_std
    inputs, output_gradient = torch.randn(2, BATCH_SIZE, LAYER_WIDTH, generator=generator).double()
    propagations = []
    for spec in specs:
        module = spec.build_module()
        signals = [inputs.requires_grad_()]
        for weight in weights:
            preactivation = signals[-1] @ weight
            # The zero term keeps the autograd graph connected if a formula does not depend on x.
            signals.append(module(preactivation) + 0 * preactivation.nan_to_num())
        gradients = torch.autograd.grad(signals[-1], signals, output_gradient)
        propagations.append(SignalPropagation(spec, _compute_rms(signals), _compute_rms(gradients)))
    return propagations


def _compute_rms(tensors: Sequence[Tensor]) -> FloatArray:
    return torch.stack(list(tensors)).detach().square().mean((1, 2)).sqrt().numpy()
