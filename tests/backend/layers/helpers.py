"""Layer fixtures that several test modules share."""

import torch
from torch import nn

from dynalens.backend import TLU, DyReLU, FilterResponseNorm, SelectiveKernel, SeparableConv2d


@torch.no_grad()
def randomize_parameters(module):
    """Randomize parameters and running statistics in place, and return `module` in evaluation mode."""
    for name, tensor in module.state_dict().items():
        if name.endswith("running_var"):
            tensor.uniform_(0.5, 2)
        elif tensor.is_floating_point():
            tensor.normal_(0, 0.5)
    return module.eval()


def create_layer_stack():
    """Return every public layer type in sequence, from 3 input channels to 16 output channels."""
    return nn.Sequential(
        SeparableConv2d(3, 16),
        DyReLU(16, "a"),
        DyReLU(16, ceiling=1),
        DyReLU(16, "c"),
        DyReLU(16, pieces=3),
        SelectiveKernel(16),
        FilterResponseNorm(16),
        TLU(16),
    )
