"""The registry of graft variants. Each one creates replacement modules for a model's graft targets."""

import copy
import math
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import torch
import torch.nn.functional as F
from timm.layers import BatchNormAct2d
from torch import nn

from dynalens.backend.errors import DynalensError
from dynalens.backend.layers.activations import ACTIVATIONS
from dynalens.backend.layers.broadcasting import ChannelsLast
from dynalens.backend.layers.dyrelu import DyReLU
from dynalens.backend.layers.frn import TLU, FilterResponseNorm
from dynalens.backend.layers.selective_kernel import SelectiveKernel
from dynalens.backend.models.graft.targets import ActivationTarget, ConvTarget, GraftTargets

CHANNELS_PER_GROUP = 8  # GroupNorm's channels per group, if that divides the channel count
RECTIFIERS = ("relu", "relu6")

type Replacements = dict[str, nn.Module]  # new modules by path, applied in order
type ReplacementFactory = Callable[[nn.Module, GraftTargets, int | None], Replacements]


class Variant(NamedTuple):
    label: str
    formula: str  # LaTeX
    create_replacements: ReplacementFactory  # takes the model, its targets and `graft`'s `reduction`
    equivalent_activations: tuple[str, ...] = ()  # the activation kinds that it equals at initialization


def _adapt_channel_axis(target: ActivationTarget, layer: nn.Module) -> nn.Module:
    return ChannelsLast(layer) if target.channels_last else layer


def _create_static_replacements(
    name: str, model: nn.Module, targets: GraftTargets, reduction: int | None
) -> Replacements:
    create_activation = ACTIVATIONS[name].create_module
    if not create_activation(1).state_dict():  # without parameters, the channel count and axis are irrelevant
        return {target.path: create_activation(1) for target in targets.activations}
    return {
        target.path: _adapt_channel_axis(target, create_activation(target.channels))
        for target in targets.activations
    }


def _create_dyrelu_replacements(
    variant: Literal["a", "b", "c"], model: nn.Module, targets: GraftTargets, reduction: int | None
) -> Replacements:
    replacements: Replacements = {}
    for target in targets.activations:
        original = model.get_submodule(target.path)
        ceiling = 6.0 if target.kind == "relu6" else getattr(original, "ceiling", None)
        layer = DyReLU(target.channels, variant, reduction=reduction or 8, ceiling=ceiling)
        layer.reset_to_relu()
        replacements[target.path] = _adapt_channel_axis(target, layer)
    return replacements


def _create_norm_replacements(
    model: nn.Module, targets: GraftTargets, create_norm: Callable[[int], nn.Module]
) -> Replacements:
    replacements: Replacements = {}
    for path in targets.norm_paths:
        batch_norm: Any = model.get_submodule(path)
        norm = create_norm(batch_norm.num_features)
        if isinstance(batch_norm, BatchNormAct2d):
            replacements[path] = nn.Sequential(OrderedDict(norm=norm, act=batch_norm.act))
        else:
            replacements[path] = norm
    return replacements


def _create_frn_replacements(model: nn.Module, targets: GraftTargets, reduction: int | None) -> Replacements:
    tlu_replacements = {
        target.path: _adapt_channel_axis(target, TLU(target.channels)) for target in targets.activations
    }
    return _create_norm_replacements(model, targets, FilterResponseNorm) | tlu_replacements


def _create_group_norm_replacements(
    model: nn.Module, targets: GraftTargets, reduction: int | None
) -> Replacements:
    def create_group_norm(channels: int) -> nn.GroupNorm:
        return nn.GroupNorm(channels // math.gcd(channels, CHANNELS_PER_GROUP), channels)

    return _create_norm_replacements(model, targets, create_group_norm)


def _create_sk_replacements(model: nn.Module, targets: GraftTargets, reduction: int | None) -> Replacements:
    replacements: Replacements = {}
    for target in targets.convs:
        replacements[target.conv_path] = _convert_to_selective_kernel(model, target, reduction or 16)
        # `SelectiveKernel` contains the norm and activation. In timm, the activation is the norm's child.
        if target.activation_path:
            replacements[target.activation_path] = nn.Identity()
        if target.norm_path:
            replacements[target.norm_path] = nn.Identity()
    return replacements


@torch.no_grad()
def _convert_to_selective_kernel(model: nn.Module, target: ConvTarget, reduction: int) -> SelectiveKernel:
    """Initialize both branches from the original convolution, so any attention weights give its output."""
    conv: Any = model.get_submodule(target.conv_path)
    norm: Any = model.get_submodule(target.norm_path)
    if target.activation_path:
        activation = copy.deepcopy(model.get_submodule(target.activation_path))
    else:
        activation = nn.ReLU()
    layer: Any = SelectiveKernel(
        conv.in_channels,
        conv.out_channels,
        dilated=False,
        stride=conv.stride,
        groups=conv.groups,
        reduction=reduction,
        activation=lambda: activation,
    ).to(conv.weight)
    layer.convs[0].weight.copy_(conv.weight)
    layer.convs[1].weight.copy_(F.pad(conv.weight, (1, 1, 1, 1)))
    for branch_norm in layer.norms:
        branch_norm.load_state_dict(norm.state_dict(), strict=False)
        branch_norm.eps = norm.eps
        branch_norm.momentum = norm.momentum
        if conv.bias is not None:
            branch_norm.running_mean -= conv.bias
    return layer


_DYRELU_SHARED_FORMULA = r"\max_k\, (a^k(x)\, x_c + b^k(x))"
_DYRELU_CHANNELWISE_FORMULA = r"\max_k\, (a^k_c(x)\, x_c + b^k_c(x))"

VARIANTS = {
    name: Variant(
        activation.label,
        activation.formula,
        partial(_create_static_replacements, name),
        (name.removesuffix("_beta"),),  # "swish_beta" is initialized with β = 1, which is "swish"
    )
    for name, activation in ACTIVATIONS.items()
} | {
    "dyrelu_a": Variant(
        "DY-ReLU-A", _DYRELU_SHARED_FORMULA, partial(_create_dyrelu_replacements, "a"), RECTIFIERS
    ),
    "dyrelu_b": Variant(
        "DY-ReLU-B", _DYRELU_CHANNELWISE_FORMULA, partial(_create_dyrelu_replacements, "b"), RECTIFIERS
    ),
    "dyrelu_c": Variant(
        "DY-ReLU-C", r"\pi_{hw}(x) " + _DYRELU_CHANNELWISE_FORMULA, partial(_create_dyrelu_replacements, "c")
    ),
    "sk": Variant("Selective Kernel", r"\textstyle\sum_m w_{m,c}(x)\, U_{m,c}", _create_sk_replacements),
    "frn_tlu": Variant(
        "FRN+TLU",
        r"\max(\gamma_c\, x / \sqrt{\nu^2 + \epsilon} + \beta_c,\ \tau_c)",
        _create_frn_replacements,
    ),
    "groupnorm": Variant(
        "GroupNorm",
        r"\gamma_c\, (x - \mu_g) / \sqrt{\sigma_g^2 + \epsilon} + \beta_c",
        _create_group_norm_replacements,
    ),
}


def get_variant(name: str) -> Variant:
    if name not in VARIANTS:
        raise DynalensError(f"There is no variant {name!r}; choose one of {', '.join(VARIANTS)}.")
    return VARIANTS[name]
