"""Multilayer perceptrons with seeded weights, and a training step."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from dynalens.backend.labs.common.seeding import create_generator


@torch.no_grad()
def initialize_weights[M: nn.Module](model: M, seed: int, *, use_kaiming_init: bool = False) -> M:
    """Initialize each linear and convolutional layer in place, from `seed` and the layer's module path.

    The distribution is PyTorch's default, or with `use_kaiming_init`, Kaiming normal with zero bias.
    """
    for path, layer in model.named_modules():
        if not isinstance(layer, nn.Linear | nn.Conv2d):
            continue
        generator = create_generator(seed, path)
        if use_kaiming_init:
            nn.init.kaiming_normal_(layer.weight, generator=generator)
            if layer.bias is not None:
                layer.bias.zero_()
        else:
            bound = layer.weight[0].numel() ** -0.5
            layer.weight.uniform_(-bound, bound, generator=generator)
            if layer.bias is not None:
                layer.bias.uniform_(-bound, bound, generator=generator)
    return model


def create_mlp(
    widths: Sequence[int],
    activation_factory: Callable[[int], nn.Module],
    seed: int,
    *,
    use_kaiming_init: bool = False,
) -> nn.Sequential:
    """Create linear1, act1, linear2, …, ending in a linear layer.

    `activation_factory` receives the layer's width, and does not affect the linear layers' weights.
    """
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for number, (in_features, out_features) in enumerate(pairwise(widths), start=1):
        layers[f"linear{number}"] = nn.Linear(in_features, out_features)
        if number < len(widths) - 1:
            layers[f"act{number}"] = activation_factory(out_features)
    return initialize_weights(nn.Sequential(layers), seed, use_kaiming_init=use_kaiming_init)


def run_optimizer_step(optimizer: torch.optim.Optimizer, loss: Tensor) -> float:
    """Backpropagate `loss`, update the parameters, and return the loss value."""
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()
