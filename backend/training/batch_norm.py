"""Freezing, re-estimating and folding BatchNorm layers."""

from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_linear_bn_eval

from dynalens.backend.layers.dyrelu import DyReLU
from dynalens.backend.torch_compat import BatchNormBase


@contextmanager
def standardize_hyper_functions(model: nn.Module) -> Iterator[None]:
    """Append a BatchNorm to each trainable DY-ReLU's `reduce` layer, and fold it into that layer on exit.

    Without it most hidden units die under AdamW, and the curves become static while accuracy looks normal.
    """
    layers: list[Any] = [
        module
        for module in model.modules()
        if isinstance(module, DyReLU) and module.reduce.weight.requires_grad
    ]
    for layer in layers:
        norm = nn.BatchNorm1d(layer.reduce.out_features, affine=False).to(layer.reduce.weight)
        layer.reduce = nn.Sequential(layer.reduce, norm)
    try:
        yield
    finally:
        for layer in layers:
            linear, norm = layer.reduce.eval()
            norm.weight = nn.Parameter(torch.ones_like(linear.bias))  # torch folds only affine norms
            norm.bias = nn.Parameter(torch.zeros_like(linear.bias))
            layer.reduce = fuse_linear_bn_eval(linear, norm)


def set_training_mode(
    model: nn.Module, frozen_norm_parameters: Container[Tensor] = frozenset()
) -> list[BatchNormBase]:
    """Call `model.train()`, and return the BatchNorm layers that update their running statistics.

    A BatchNorm stays in eval mode if one of its parameters requires no gradient or is in
    `frozen_norm_parameters`.
    """
    norms = [module for module in model.train().modules() if isinstance(module, BatchNormBase)]
    for norm in norms:
        norm.training = all(
            parameter.requires_grad and parameter not in frozen_norm_parameters
            for parameter in norm.parameters(recurse=False)
        )
    return [norm for norm in norms if norm.training]


def has_default_batch_norm_statistics(model: nn.Module) -> bool:
    """Whether `model` has BatchNorm layers, and every `running_mean` is still zero."""
    running_means = [
        module.running_mean
        for module in model.modules()
        if isinstance(module, BatchNormBase) and module.running_mean is not None
    ]
    return bool(running_means) and not any(mean.any() for mean in running_means)


@torch.no_grad()
def update_batch_norm_statistics(
    model: nn.Module, batches: Iterable[Tensor], frozen_norm_parameters: Container[Tensor] = frozenset()
) -> None:
    """Replace the running statistics with those of `batches`, and leave `model` in eval mode.

    Statistics depend on the input size: those of small training crops are wrong for full-size images.
    """
    original_momenta = {norm: norm.momentum for norm in set_training_mode(model, frozen_norm_parameters)}
    if original_momenta:
        for batch_count, batch in enumerate(batches, start=1):
            for norm in original_momenta:
                norm.momentum = 1 / batch_count  # a cumulative average
            model(batch)
    for norm, momentum in original_momenta.items():
        norm.momentum = momentum
    model.eval()
