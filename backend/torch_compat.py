"""The only module that uses torch's private API. tests/backend/test_torch_compat.py checks each name."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm, _NormBase

BatchNormBase = _BatchNorm  # of every BatchNorm class
RunningStatisticsNormBase = _NormBase  # of every BatchNorm and InstanceNorm class

# Kernels of `scaled_dot_product_attention` that `FlopCounterMode` omits, in some or all torch releases.
UNCOUNTED_ATTENTION_OPS = (
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu,
    torch.ops.aten._scaled_dot_product_attention_math_for_mps,
)


def list_child_registrations(module: nn.Module) -> list[tuple[str, nn.Module]]:
    """Like `named_children`, but a child that is registered under several names appears under each."""
    return [(name, child) for name, child in module._modules.items() if child is not None]


def has_children(module: nn.Module) -> bool:
    """Faster than `children`, which matters for a check on every intercepted call."""
    return bool(module._modules)


def has_own_buffers(module: nn.Module) -> bool:
    """Faster than `buffers(recurse=False)`, which matters for a check of every module in every pass."""
    return bool(module._buffers)


def unwrap_compiled_model(model: nn.Module) -> nn.Module:
    """Return the module inside a `torch.compile` wrapper, or `model` if it is not one."""
    return getattr(model, "_orig_mod", model)


def override_module_call(module: nn.Module, function: Callable[..., Any]) -> None:
    """Make `module(...)` call `function` directly. Replacing `forward` would still run the hooks."""
    vars(module)["_call_impl"] = function
