"""SKNet (Li et al., 2019): timm's ResNeXt, with a `SelectiveKernel` in place of each 3×3 convolution."""

from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from timm.models.resnet import Bottleneck, ResNet
from torch import nn

from dynalens.backend.errors import DynalensError
from dynalens.backend.layers.selective_kernel import SelectiveKernel
from dynalens.backend.models.profiling import count_macs, count_parameters

BLOCK_COUNTS_BY_DEPTH = {26: (2, 2, 2, 2), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3)}  # per stage
CARDINALITY = 32
BASE_WIDTH = 4
IMAGE_SIZE = 224


class SKNetConfig(NamedTuple):
    depth: int = 50
    branch_count: int = 2  # kernel sizes 3, 5, 7 and so on; 1 gives ResNeXt
    dilated: bool = True


class PublishedResult(NamedTuple):
    million_parameters: float
    billion_macs: float
    top1_error: float  # in percent, on ImageNet at 224 pixels


PUBLISHED_RESULTS = {
    SKNetConfig(50, branch_count=1): PublishedResult(25.0, 4.24, 22.23),
    SKNetConfig(50): PublishedResult(27.5, 4.47, 20.79),
    SKNetConfig(101): PublishedResult(48.9, 8.46, 20.19),
}


class ModelSize(NamedTuple):
    parameter_count: int
    mac_count: int
    branch_parameter_counts: dict[int, int]  # by kernel size, summed over all units
    attention_parameter_count: int  # summed over all units

    @property
    def unit_parameter_count(self) -> int:
        """The parameter count of all Selective Kernel units."""
        return sum(self.branch_parameter_counts.values()) + self.attention_parameter_count


def create_sknet(config: SKNetConfig) -> nn.Module:
    """Return the model with random weights."""
    if config.depth not in BLOCK_COUNTS_BY_DEPTH or config.branch_count < 1:
        raise DynalensError(f"depth must be 26, 50 or 101, and branch_count at least 1, got {config}.")
    block_counts = BLOCK_COUNTS_BY_DEPTH[config.depth]
    model = ResNet(Bottleneck, block_counts, cardinality=CARDINALITY, base_width=BASE_WIDTH)  # type: ignore[arg-type]
    if config.branch_count == 1:
        return model
    blocks: list[Any] = [module for module in model.modules() if isinstance(module, Bottleneck)]
    for block in blocks:
        block.conv2 = SelectiveKernel(
            block.conv2.in_channels,
            kernel_sizes=range(3, 3 + 2 * config.branch_count, 2),
            dilated=config.dilated,
            stride=block.conv2.stride,
            groups=CARDINALITY,
        )
        block.bn2 = block.act2 = nn.Identity()  # each branch includes normalization and activation
    return model


@lru_cache(32)
def compute_model_size(config: SKNetConfig) -> ModelSize:
    with torch.device("meta"):  # propagates shapes without memory or arithmetic
        model = create_sknet(config)
        x = torch.empty(1, 3, IMAGE_SIZE, IMAGE_SIZE)
    branch_counts: Counter[int] = Counter()
    attention_count = 0
    for unit in model.modules():
        if isinstance(unit, SelectiveKernel):
            for kernel_size, conv, norm in zip(unit.kernel_sizes, unit.convs, unit.norms, strict=True):
                branch_counts[kernel_size] += count_parameters(conv) + count_parameters(norm)
            attention_count += count_parameters(unit.attention)
    return ModelSize(count_parameters(model), count_macs(model, x), dict(branch_counts), attention_count)
