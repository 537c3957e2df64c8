"""Selective Kernel units, this package's and timm's. The coefficients are the branches' weights."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import timm.layers
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dynalens.backend.instrumentation.adapters.base import (
    MULTIPLY_FUNCTIONS,
    CallMatcher,
    LayerAdapter,
    LayerRunner,
    RecordFactory,
)
from dynalens.backend.instrumentation.coefficients import CoefficientSpec
from dynalens.backend.instrumentation.interceptor import InterceptedCall
from dynalens.backend.instrumentation.layer_records import SelectiveKernelRecord
from dynalens.backend.instrumentation.transfer_buffer import HostTransferBuffer
from dynalens.backend.layers.selective_kernel import SelectiveKernel, SelectiveKernelOutput, mix_branches

_TIMM_FIRST_BRANCH_PATH = "paths.0.conv"


@dataclass(frozen=True)
class BranchMixer:
    """Replaces the final multiplication of timm's unit, whose branch activations are separate layers."""

    branches: tuple[Tensor, ...]
    attention: Tensor  # (N, M, C)
    kernel_sizes: tuple[int, ...]
    act = nn.Identity()

    def explain(self, x: Tensor) -> SelectiveKernelOutput:
        output = mix_branches(self.branches, self.attention)
        return SelectiveKernelOutput(output, self.attention, list(self.branches))


class TimmSelectiveKernelMatcher(CallMatcher):
    functions = MULTIPLY_FUNCTIONS | {torch.split, F.conv2d}

    def __init__(self) -> None:
        self.inputs_by_path: dict[str, Tensor] = {}

    def match_call(self, call: InterceptedCall, run_layer: LayerRunner) -> Tensor | None:
        is_in_unit = isinstance(call.module, timm.layers.SelectiveKernel)
        if call.function in MULTIPLY_FUNCTIONS:
            return self._mix_branches(call, call.module, run_layer) if is_in_unit else None
        # A unit either splits its input among the branches, or passes all of it to each branch.
        if is_in_unit:
            self.inputs_by_path[call.path] = call.input
        elif call.path.endswith(_TIMM_FIRST_BRANCH_PATH):
            unit_path = call.path.removesuffix(_TIMM_FIRST_BRANCH_PATH).rstrip(".")
            self.inputs_by_path.setdefault(unit_path, call.input)
        return None

    def _mix_branches(self, call: InterceptedCall, unit: Any, run_layer: LayerRunner) -> Tensor:
        branches, attention = call.args
        convs = [branch.conv for branch in unit.paths]
        kernel_sizes = tuple(conv.dilation[0] * (conv.kernel_size[0] - 1) + 1 for conv in convs)
        mixer = BranchMixer(branches.unbind(1), attention.flatten(2), kernel_sizes)
        x = self.inputs_by_path.pop(call.path)
        result = run_layer(call._replace(function=BranchMixer.explain, args=(mixer, x), input=x))
        return result.output[:, None]  # timm then sums over this branch axis


class SelectiveKernelAdapter(LayerAdapter):
    kinds = ("sk",)
    functions = (SelectiveKernel.explain, BranchMixer.explain)
    output_type = SelectiveKernelOutput
    coefficient_type = "attention"
    matcher_type = TimmSelectiveKernelMatcher
    has_inner_activation = True

    def get_settings(self, call: InterceptedCall) -> dict[str, Any]:
        return {"kernel_sizes": call.args[0].kernel_sizes}

    def extract_coefficients(self, result: SelectiveKernelOutput) -> Tensor:
        return result.attention.mT

    def describe_coefficients(self, count: int, settings: Mapping[str, Any]) -> list[CoefficientSpec]:
        return [CoefficientSpec(f"{size}×{size} weight", 0, 1) for size in settings["kernel_sizes"]]

    def apply_coefficients(
        self, call: InterceptedCall, result: SelectiveKernelOutput, coefficients: Tensor
    ) -> SelectiveKernelOutput:
        branches = [call.args[0].act(branch) for branch in result.branch_inputs]
        return result._replace(output=mix_branches(branches, coefficients.mT), attention=coefficients.mT)

    def prepare_record(
        self, call: InterceptedCall, result: SelectiveKernelOutput, buffer: HostTransferBuffer
    ) -> RecordFactory:
        function = _snapshot_activation(call.args[0].act)
        kernel_sizes = call.args[0].kernel_sizes
        get_attention = buffer.add_tensor(result.attention[0].T)
        get_branch_inputs = buffer.add_tensor(torch.stack(result.branch_inputs, dim=2)[0], copy=False)
        return lambda **fields: SelectiveKernelRecord(
            function=function,
            kernel_sizes=kernel_sizes,
            attention=get_attention(),
            branch_inputs=get_branch_inputs(),
            **fields,
        )

    def run_inner_activation(
        self, call: InterceptedCall, result: SelectiveKernelOutput
    ) -> tuple[Tensor, Tensor]:
        first_branch = result.branch_inputs[0]
        return first_branch, call.args[0].act(first_branch)

    def get_variation_coefficients(self, result: SelectiveKernelOutput) -> Tensor:
        return result.attention


def _snapshot_activation(activation: nn.Module) -> Callable[[Tensor], Tensor]:
    if not activation.state_dict():
        return activation.forward
    return copy.deepcopy(activation).to("cpu", torch.float32).requires_grad_(False)
