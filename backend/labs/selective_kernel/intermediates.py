"""The intermediate values of a trained Selective Kernel unit's split, fuse and select steps."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from dynalens.backend.array_types import FloatArray
from dynalens.backend.device import get_reference_parameter
from dynalens.backend.instrumentation.layer_records import SelectiveKernelRecord
from dynalens.backend.layers.selective_kernel import fuse_branches, mix_branches


@dataclass(frozen=True, eq=False)
class SelectiveKernelIntermediates:
    """Shapes are for C channels, M branches and d hidden units. The symbols are the paper's."""

    layer: SelectiveKernelRecord
    kernels: tuple[FloatArray, ...]  # (C, k, k) per branch, since the convolutions are depthwise
    branch_maps: FloatArray  # U, (C, M, height, width)
    pooled: FloatArray  # s, (C,)
    hidden: FloatArray  # z, (d,)
    logits: FloatArray  # (C, M)
    attention: FloatArray  # (C, M)
    output_maps: FloatArray  # V, (C, height, width)

    @property
    def summed_maps(self) -> FloatArray:
        return self.branch_maps.sum(axis=1)

    @property
    def weighted_branch_maps(self) -> FloatArray:
        return self.branch_maps * self.attention[..., None, None]

    @property
    def example_channel(self) -> int:
        """The channel in which both branches vary spatially, and differ most from each other."""
        min_branch_std = self.branch_maps.std(axis=(2, 3)).min(axis=1)
        difference_std = (self.branch_maps[:, 0] - self.branch_maps[:, -1]).std(axis=(1, 2))
        return int((min_branch_std * difference_std).argmax())


@torch.no_grad()
def compute_intermediates(model: nn.Module, layer: SelectiveKernelRecord) -> SelectiveKernelIntermediates:
    """Rerun the unit's fuse and select steps on the branches that `layer` recorded in a trace of `model`."""
    unit: Any = model.get_submodule(layer.name)
    branch_maps = layer.branch_maps
    branches = torch.tensor(branch_maps[None]).to(get_reference_parameter(unit)).unbind(2)
    pooled = fuse_branches(branches)
    hidden, logits, attention = unit.attention.compute_intermediates(pooled)
    return SelectiveKernelIntermediates(
        layer=layer,
        kernels=tuple(_to_numpy(conv.weight[:, 0]) for conv in unit.convs),
        branch_maps=branch_maps,
        pooled=_to_numpy(pooled[0]),
        hidden=_to_numpy(hidden[0]),
        logits=_to_numpy(logits[0].T),
        attention=_to_numpy(attention[0].T),
        output_maps=_to_numpy(mix_branches(branches, attention)[0]),
    )


def _to_numpy(tensor: Tensor) -> FloatArray:
    return tensor.detach().float().cpu().numpy()
