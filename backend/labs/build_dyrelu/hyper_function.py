"""The intermediate values of a trained DY-ReLU's hyper-function, for one image."""

from typing import NamedTuple

import torch
from torch import nn

from dynalens.backend.array_types import FloatArray
from dynalens.backend.device import get_reference_parameter
from dynalens.backend.errors import DynalensError
from dynalens.backend.instrumentation.layer_records import DyReLURecord
from dynalens.backend.layers.dyrelu import DyReLU


class HyperFunctionIntermediates(NamedTuple):
    """The last three fields have shape (channels, 2K): slopes, then intercepts."""

    pooled: FloatArray
    reduced: FloatArray  # before the ReLU
    expanded: FloatArray
    delta: FloatArray
    coefficients: FloatArray


@torch.no_grad()
def compute_intermediates(model: nn.Module, layer: DyReLURecord) -> HyperFunctionIntermediates:
    """Rerun the hyper-function on the input that `layer` recorded in a trace of `model`."""
    module = model.get_submodule(layer.name)
    if not isinstance(module, DyReLU):
        raise DynalensError(f"layer {layer.name!r} is not a DY-ReLU: its type is {type(module).__name__}.")
    x = torch.tensor(layer.input_maps[None]).to(get_reference_parameter(module))
    output = module.run_hyper_function(x)
    tensors = (
        output.pooled[0],
        output.reduced[0],
        torch.cat(tuple(output.expanded[0]), dim=1),
        torch.cat(tuple(output.delta[0]), dim=1),
        torch.cat([output.slopes[0], output.intercepts[0]], dim=1),
    )
    return HyperFunctionIntermediates(*(tensor.float().cpu().numpy() for tensor in tensors))


def count_dynamic_values(layer: DyReLURecord) -> int:
    """Count the input-dependent values per image: 2K for variant A, 2KC for B, and 2KC + HW for C."""
    return layer.coefficients.size + (0 if layer.spatial is None else layer.spatial.size)
