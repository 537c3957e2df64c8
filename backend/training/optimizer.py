"""The optimizer, its parameter groups and the learning-rate schedule."""

import math

import torch
from torch import Tensor, nn

from dynalens.backend.layers.dyrelu import DyReLU
from dynalens.backend.training.config import TrainingConfig


def compute_lr_factor(step: int, total_steps: int, warmup_fraction: float) -> float:
    """Linear warmup to 1, then cosine decay to 0."""
    warmup_steps = math.ceil(warmup_fraction * total_steps)
    if step < warmup_steps:
        return (step + 1) / warmup_steps
    return (1 + math.cos(math.pi * (step - warmup_steps) / max(total_steps - warmup_steps, 1))) / 2


def create_optimizer(
    model: nn.Module, config: TrainingConfig, pretrained_parameters: set[Tensor]
) -> torch.optim.Optimizer:
    param_groups = _create_param_groups(model, config, pretrained_parameters)
    if config.momentum is None:
        return torch.optim.AdamW(param_groups, betas=(0.9, config.beta2), fused=True)
    return torch.optim.SGD(param_groups, momentum=config.momentum, fused=True)


def _create_param_groups(
    model: nn.Module, config: TrainingConfig, pretrained_parameters: set[Tensor]
) -> list[dict[str, object]]:
    """Group the trainable parameters by learning rate and weight decay."""
    expand_parameters = {
        parameter
        for module in model.modules()
        if isinstance(module, DyReLU)
        for parameter in module.expand.parameters()
    }
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for parameter in model.parameters():
        if parameter.requires_grad:
            lr_factor = min(
                config.expand_lr_factor if parameter in expand_parameters else 1,
                config.pretrained_lr_factor if parameter in pretrained_parameters else 1,
            )
            weight_decay = config.weight_decay if parameter.dim() > 1 else 0
            groups.setdefault((config.learning_rate * lr_factor, weight_decay), []).append(parameter)
    return [
        {"params": parameters, "lr": learning_rate, "weight_decay": weight_decay}
        for (learning_rate, weight_decay), parameters in groups.items()
    ]
