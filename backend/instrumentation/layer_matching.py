"""Decides which calls of a forward pass are layers, and names them.

A call of an adapter's function is one layer. A layer that consists of several torch calls, such as an SE
gate, is recognized by its adapter's `CallMatcher`.
"""

from collections import Counter
from collections.abc import Callable
from itertools import chain
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from dynalens.backend.instrumentation.adapters.base import CallMatcher
from dynalens.backend.instrumentation.adapters.registry import get_layer_functions, list_adapters
from dynalens.backend.instrumentation.interceptor import InterceptedCall, intercept_calls
from dynalens.backend.layers.activations import ACTIVATION_FUNCTIONS
from dynalens.backend.layers.dyrelu import DyReLU
from dynalens.backend.torch_compat import RunningStatisticsNormBase, has_own_buffers, unwrap_compiled_model

type LayerHandler = Callable[[str, InterceptedCall], Any]


def intercept_layers(model: nn.Module, batch: Tensor, handler: LayerHandler) -> Any:
    """Like `intercept_calls`, for the layers of a `Trace`. `handler` receives each one's name and call."""
    model = unwrap_compiled_model(model)  # torch.compile's wrapper would also compile the interceptor
    dispatcher = _LayerDispatcher(handler)
    return intercept_calls(
        model, batch, dispatcher.dispatch_call, dispatcher.functions, is_stateful=_is_stateful
    )


def _is_stateful(module: nn.Module) -> bool:
    """Unknown modules, such as quantization observers, may write to their buffers in evaluation mode."""
    return has_own_buffers(module) and not isinstance(module, (RunningStatisticsNormBase, DyReLU))


class _LayerDispatcher:
    """The state of one forward pass. It uses the adapters that are registered when it is created."""

    def __init__(self, handler: LayerHandler) -> None:
        self.handler = handler
        self.call_counts: Counter[str] = Counter()
        self.token_shape: tuple[int, ...] = ()  # of the latest Linear's input, without the channel axis
        self.layer_functions = get_layer_functions()
        self.matchers = [adapter.matcher_type() for adapter in list_adapters() if adapter.matcher_type]
        self.matchers_by_function: dict[Callable[..., Any], list[CallMatcher]] = {}
        for matcher in self.matchers:
            for function in matcher.functions:
                self.matchers_by_function.setdefault(function, []).append(matcher)
        self.functions = {*self.layer_functions, *self.matchers_by_function, F.linear}

    def dispatch_call(self, call: InterceptedCall) -> Any:
        if call.function in self.layer_functions:
            return self._run_single_call_layer(call)
        if call.function is F.linear:
            self.token_shape = call.input.shape[:-1]
        for matcher in self.matchers_by_function.get(call.function, ()):
            if (output := matcher.match_call(call, self._run_matched_layer)) is not None:
                return output
        return call.run()

    def _run_single_call_layer(self, call: InterceptedCall) -> Any:
        if call.input.dim() < 2 or isinstance(call.input, nn.Parameter):
            return call.run()  # applied to a scalar or a weight, not to features
        if self._has_token_layout(call):
            call = call._replace(channels_last=True)
        kind = call.adapter.get_kind(call)
        # A function that a larger module calls is named `block.relu`.
        name = call.path if call.is_module_call else f"{call.path}.{kind}".lstrip(".")
        result = self._run_layer(name, call)
        for matcher in self.matchers:
            matcher.observe_layer(kind, result)
        return result

    def _run_matched_layer(self, call: InterceptedCall) -> Any:
        return self._run_layer(call.path, call)

    def _run_layer(self, name: str, call: InterceptedCall) -> Any:
        name = name or str(call.kind)  # the root module's path is empty
        self.call_counts[name] += 1
        call_count = self.call_counts[name]
        return self.handler(name if call_count == 1 else f"{name}#{call_count}", call)

    def _has_token_layout(self, call: InterceptedCall) -> bool:
        """Channels stay on the last axis through a norm or a split after a Linear. ECA also has them last."""
        x = call.input
        if call.function not in ACTIVATION_FUNCTIONS or x.dim() <= 2:
            return False
        if sum(isinstance(value, Tensor) for value in chain(call.args, call.kwargs.values())) > 1:
            return False  # a per-channel weight, such as PReLU's, determines the channel axis
        return x.shape[:-1] == self.token_shape or x.shape[1:-1] == (1,)
