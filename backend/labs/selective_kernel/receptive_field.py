"""Measures the effective receptive field of each branch of a Selective Kernel unit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dynalens.backend.array_types import FloatArray, UInt8Array
from dynalens.backend.data.transforms import normalize_images
from dynalens.backend.device import get_reference_parameter
from dynalens.backend.instrumentation.interceptor import InterceptedCall, intercept_calls
from dynalens.backend.layers.selective_kernel import SelectiveKernel
from dynalens.backend.models.metadata import get_model_metadata

PROBE_SIZE = 9  # the central output is centered on the central input at both stride 1 and stride 2


@dataclass(frozen=True, eq=False)
class ReceptiveField:
    """Absolute gradients of a branch's central output, summed over channels."""

    kernel_size: int
    dilation: int
    input_gradient: FloatArray  # with respect to the unit's input, around the central position
    image_gradient: FloatArray  # with respect to the model's input

    @property
    def position_count(self) -> int:
        return int(np.count_nonzero(self.input_gradient))

    @property
    def size(self) -> int:
        """The height of the nonzero region of `input_gradient`."""
        rows = np.flatnonzero(self.input_gradient.any(axis=1))
        return int(rows[-1] - rows[0] + 1) if rows.size else 0

    def compute_effective_size(self, fraction: float) -> int:
        """Return the width of the smallest square with `fraction` of `image_gradient`, about its centroid."""
        gradient = self.image_gradient
        total = gradient.sum()
        if total == 0:
            return 0
        coordinates = np.indices(gradient.shape)
        centroid = ((coordinates * gradient).sum(axis=(1, 2), keepdims=True) / total).round().astype(int)
        distances = np.abs(coordinates - centroid).max(axis=0)
        sums_by_distance = np.bincount(distances.ravel(), gradient.ravel())
        return 2 * int(np.searchsorted(sums_by_distance.cumsum(), fraction * total)) + 1


@torch.enable_grad()
def measure_receptive_fields(
    model: nn.Module, layer_name: str, input_image: UInt8Array
) -> list[ReceptiveField]:
    """Return a field for each of the unit's convolutions, then one for a dilated version of the last."""
    unit: Any = model.get_submodule(layer_name)
    preprocessing = get_model_metadata(model).preprocessing
    batch = normalize_images(torch.tensor(input_image[None]), preprocessing, get_reference_parameter(model))
    unit_inputs = {}

    def record_input(call: InterceptedCall) -> Any:
        unit_inputs[call.path] = call.input
        return call.run()

    intercept_calls(model, batch.requires_grad_(), record_input, {SelectiveKernel.explain})
    x = unit_inputs[layer_name]
    # The last units' inputs are smaller than the kernel. Zeros suffice, since a convolution is linear.
    probe = x.new_zeros(1, x.shape[1], PROBE_SIZE, PROBE_SIZE, requires_grad=True)
    return [
        ReceptiveField(
            kernel_size=conv.kernel_size[0],
            dilation=conv.dilation[0],
            input_gradient=_compute_center_gradient(conv, probe, probe)[1:-1, 1:-1],
            image_gradient=_compute_center_gradient(conv, x, batch),
        )
        for conv in (*unit.convs, _create_dilated_conv(unit.convs[-1]))
    ]


def _create_dilated_conv(conv: Any) -> Any:
    """Return the paper's wide branch, a dilated 3×3, with the nine matching weights of the 5×5 `conv`."""
    with torch.device("meta"):
        unit = SelectiveKernel(conv.in_channels, conv.out_channels, stride=conv.stride, groups=conv.groups)
    unit.convs[1].weight = nn.Parameter(conv.weight.detach()[..., ::2, ::2])
    return unit.convs[1]


def _compute_center_gradient(conv: Callable[[Tensor], Tensor], x: Tensor, leaf: Tensor) -> FloatArray:
    """Differentiate the central output of `conv(x)` with respect to `leaf`."""
    y = conv(x)
    center_output = y[..., y.shape[2] // 2, y.shape[3] // 2].sum()
    [gradient] = torch.autograd.grad(center_output, leaf, retain_graph=True)
    return gradient[0].abs().sum(0).float().cpu().numpy()
