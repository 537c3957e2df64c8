"""Squeeze-and-excitation gates, in any implementation. A channel has one coefficient, its gate."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dynalens.backend.instrumentation.adapters.base import (
    MULTIPLY_FUNCTIONS,
    CallMatcher,
    LayerAdapter,
    LayerRunner,
    RecordFactory,
)
from dynalens.backend.instrumentation.coefficients import CoefficientSpec
from dynalens.backend.instrumentation.interceptor import InterceptedCall
from dynalens.backend.instrumentation.layer_records import SEGateRecord
from dynalens.backend.instrumentation.transfer_buffer import HostTransferBuffer
from dynalens.backend.layers.broadcasting import broadcast_over_positions


class GateOutput(NamedTuple):
    output: Tensor
    gates: Tensor  # (N, C)


@dataclass(frozen=True)
class SEGate:
    """Replaces an SE block's final multiplication: DY-ReLU with K = 1, slope `gates` and intercept 0."""

    gates: Tensor  # (N, C)
    channel_axis: int

    def explain(self, x: Tensor) -> GateOutput:
        return self.apply_gates(x, self.gates)

    def apply_gates(self, x: Tensor, gates: Tensor) -> GateOutput:
        return GateOutput(x * broadcast_over_positions(gates, x).movedim(1, self.channel_axis), gates)


class SEGateMatcher(CallMatcher):
    """Matches the product of feature maps and the latest sigmoid output."""

    functions = MULTIPLY_FUNCTIONS

    def __init__(self) -> None:
        self.sigmoid_output: Tensor | None = None

    def observe_layer(self, kind: str, result: Any) -> None:
        if kind in ("sigmoid", "hard_sigmoid"):
            self.sigmoid_output = result

    def match_call(self, call: InterceptedCall, run_layer: LayerRunner) -> Tensor | None:
        if len(call.args) != 2 or call.kwargs:
            return None
        is_inplace = call.function is Tensor.mul_
        operand_orders = [call.args] if is_inplace else [call.args, call.args[::-1]]
        for x, factor in operand_orders:
            if gate := self._match_gate(x, factor):
                gate_call = call._replace(
                    function=SEGate.explain,
                    args=(gate, x.clone() if is_inplace else x),  # autograd needs the original values
                    input=x,
                    channels_last=gate.channel_axis != 1,
                )
                output = run_layer(gate_call).output
                return x.copy_(output) if is_inplace else output
        return None

    def _match_gate(self, x: Any, factor: Any) -> SEGate | None:
        """A gate if `factor` is a view of `sigmoid_output` with one value per channel of `x`."""
        if not (isinstance(x, Tensor) and isinstance(factor, Tensor) and self.sigmoid_output is not None):
            return None
        if factor.data_ptr() != self.sigmoid_output.data_ptr() or factor.dim() != x.dim() or x.dim() < 3:
            return None
        varying_axes = [axis for axis in range(1, x.dim()) if factor.shape[axis] > 1 and factor.stride(axis)]
        is_channels_last = varying_axes == [x.dim() - 1]
        is_channels_first = varying_axes == [1] and x.dim() == 4
        if not (is_channels_last or is_channels_first):
            return None
        [channel_axis] = varying_axes
        gates = factor.movedim(channel_axis, 1).flatten(2)[..., 0]
        maps = x.movedim(channel_axis, 1)
        if gates.shape != maps.shape[:2] or maps.numel() <= gates.numel():
            return None
        return SEGate(gates, channel_axis)


class SEGateAdapter(LayerAdapter):
    kinds = ("se",)
    functions = (SEGate.explain,)
    output_type = GateOutput
    coefficient_type = "lines"
    matcher_type = SEGateMatcher

    def extract_coefficients(self, result: GateOutput) -> Tensor:
        return result.gates[..., None]

    def describe_coefficients(self, count: int, settings: Mapping[str, Any]) -> list[CoefficientSpec]:
        return [CoefficientSpec("Gate", 0, 1)]

    def apply_coefficients(
        self, call: InterceptedCall, result: GateOutput, coefficients: Tensor
    ) -> GateOutput:
        return call.args[0].apply_gates(call.input, coefficients[..., 0])

    def split_lines(self, coefficients: Tensor) -> tuple[Tensor, Tensor]:
        return coefficients, torch.zeros_like(coefficients)

    def prepare_record(
        self, call: InterceptedCall, result: GateOutput, buffer: HostTransferBuffer
    ) -> RecordFactory:
        slopes, intercepts = self.split_lines(result.gates[0, :, None])
        get_slopes = buffer.add_tensor(slopes)
        get_intercepts = buffer.add_tensor(intercepts, copy=False)
        return lambda **fields: SEGateRecord(
            slopes=get_slopes(), intercepts=get_intercepts(), spatial=None, ceiling=None, **fields
        )
