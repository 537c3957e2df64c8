"""DY-ReLU. Its coefficients are the slopes, then the intercepts; variant A has one row for all channels."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from dynalens.backend.instrumentation.adapters.base import LayerAdapter, RecordFactory
from dynalens.backend.instrumentation.coefficients import CoefficientSpec, describe_dyrelu_coefficients
from dynalens.backend.instrumentation.interceptor import InterceptedCall
from dynalens.backend.instrumentation.layer_records import DyReLURecord
from dynalens.backend.instrumentation.transfer_buffer import HostTransferBuffer
from dynalens.backend.layers.dyrelu import DyReLU, DyReLUOutput

MAX_FLAT_SLOPE = 0.1  # a learned slope is never exactly 0


class DyReLUAdapter(LayerAdapter):
    kinds = ("dyrelu_a", "dyrelu_b", "dyrelu_c")
    functions = (DyReLU.explain,)
    output_type = DyReLUOutput
    coefficient_type = "lines"

    def get_kind(self, call: InterceptedCall) -> str:
        return f"dyrelu_{call.args[0].variant}"

    def get_settings(self, call: InterceptedCall) -> dict[str, Any]:
        return {"ceiling": call.args[0].ceiling}

    def extract_coefficients(self, result: DyReLUOutput) -> Tensor:
        return torch.cat([result.slopes, result.intercepts], dim=2)

    def describe_coefficients(self, count: int, settings: Mapping[str, Any]) -> list[CoefficientSpec]:
        return describe_dyrelu_coefficients(count // 2)

    def apply_coefficients(
        self, call: InterceptedCall, result: DyReLUOutput, coefficients: Tensor
    ) -> DyReLUOutput:
        """The ceiling and variant C's π still apply."""
        return call.args[0].apply_coefficients(call.input, *self.split_lines(coefficients))

    def split_lines(self, coefficients: Tensor) -> tuple[Tensor, Tensor]:
        slopes, intercepts = coefficients.chunk(2, dim=-1)
        return slopes, intercepts

    def prepare_record(
        self, call: InterceptedCall, result: DyReLUOutput, buffer: HostTransferBuffer
    ) -> RecordFactory:
        ceiling = call.args[0].ceiling
        get_slopes = buffer.add_tensor(result.slopes[0])
        get_intercepts = buffer.add_tensor(result.intercepts[0])
        get_spatial = None
        if result.spatial is not None:
            get_spatial = buffer.add_tensor(call.to_feature_maps(result.spatial)[0])
        return lambda **fields: DyReLURecord(
            slopes=get_slopes(),
            intercepts=get_intercepts(),
            spatial=None if get_spatial is None else get_spatial(),
            ceiling=ceiling,
            **fields,
        )

    def find_responsive_channels(self, result: DyReLUOutput, inputs: Tensor) -> Tensor:
        # The maximum of lines is convex, so its steepest and highest points are at the input's extremes.
        extremes = torch.stack([inputs.amin(1), inputs.amax(1)])
        values, line_indices = (extremes[..., None] * result.slopes + result.intercepts).max(-1, keepdim=True)
        slopes = result.slopes[None].take_along_dim(line_indices, -1)
        is_responsive = ((values > 0) & (slopes.abs() > MAX_FLAT_SLOPE)).any(0)[..., 0]
        if inputs.shape[1] > 1:
            is_responsive &= extremes[1] > extremes[0]  # variant C's π varies even if the input is constant
        return is_responsive

    def get_variation_coefficients(self, result: DyReLUOutput) -> Tensor:
        return result.slopes

    def compute_relu_deviation(self, call: InterceptedCall, result: DyReLUOutput) -> Tensor:
        return (result.slopes - call.args[0].relu_slopes).abs().mean()
