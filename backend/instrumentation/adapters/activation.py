"""Static activations: every function in `ACTIVATION_FUNCTIONS`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from dynalens.backend.instrumentation.adapters.base import LayerAdapter, RecordFactory
from dynalens.backend.instrumentation.interceptor import InterceptedCall
from dynalens.backend.instrumentation.layer_records import ActivationRecord
from dynalens.backend.instrumentation.transfer_buffer import HostTransferBuffer
from dynalens.backend.layers.activations import ACTIVATION_FUNCTIONS, get_activation_kind


class ActivationAdapter(LayerAdapter):
    functions = ACTIVATION_FUNCTIONS
    output_type = Tensor

    def get_kind(self, call: InterceptedCall) -> str:
        return get_activation_kind(call.function, call.kwargs)

    def prepare_record(self, call: InterceptedCall, result: Any, buffer: HostTransferBuffer) -> RecordFactory:
        return partial(ActivationRecord, function=_bind_arguments(call, buffer))


def _bind_arguments(call: InterceptedCall, buffer: HostTransferBuffer) -> Callable[[Tensor], Tensor]:
    """`call` as a function of its input, with a snapshot of its other arguments (such as PReLU's weight)."""
    function = call.function
    args = [_snapshot_argument(value, buffer) for value in call.args[1:]]
    kwargs = {
        key: _snapshot_argument(value, buffer)
        for key, value in call.kwargs.items()
        if key not in ("input", "out")
    }
    return lambda x: function(
        x, *(get_value() for get_value in args), **{key: get_value() for key, get_value in kwargs.items()}
    )


def _snapshot_argument(value: Any, buffer: HostTransferBuffer) -> Callable[[], Any]:
    if not isinstance(value, Tensor):
        return lambda: value
    get_array = buffer.add_tensor(value)
    return lambda: torch.tensor(get_array())
