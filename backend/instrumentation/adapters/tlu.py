"""The Thresholded Linear Unit, this package's and timm's. Its thresholds do not depend on the input."""

import torch
from timm.layers import FilterResponseNormTlu2d
from torch import Tensor

from dynalens.backend.instrumentation.adapters.base import (
    CallMatcher,
    LayerAdapter,
    LayerRunner,
    RecordFactory,
)
from dynalens.backend.instrumentation.interceptor import InterceptedCall
from dynalens.backend.instrumentation.layer_records import TLURecord
from dynalens.backend.instrumentation.transfer_buffer import HostTransferBuffer
from dynalens.backend.layers.frn import TLU, TLUOutput, apply_threshold


class TimmTLUMatcher(CallMatcher):
    functions = (torch.maximum,)

    def match_call(self, call: InterceptedCall, run_layer: LayerRunner) -> Tensor | None:
        if not isinstance(call.module, FilterResponseNormTlu2d):
            return None
        thresholds = call.args[1].flatten()
        return run_layer(call._replace(function=apply_threshold, args=(call.input, thresholds))).output


class TLUAdapter(LayerAdapter):
    kinds = ("tlu",)
    functions = (TLU.explain, apply_threshold)
    output_type = TLUOutput
    matcher_type = TimmTLUMatcher

    def prepare_record(
        self, call: InterceptedCall, result: TLUOutput, buffer: HostTransferBuffer
    ) -> RecordFactory:
        get_thresholds = buffer.add_tensor(result.thresholds)
        return lambda **fields: TLURecord(thresholds=get_thresholds(), **fields)

    def get_floor(self, result: TLUOutput) -> Tensor:
        return result.thresholds
