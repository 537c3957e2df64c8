"""Intercepts the torch calls of one forward pass, and identifies the module that made each."""

import copy
import sys
from collections.abc import Callable, Container
from itertools import chain
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from dynalens.backend.instrumentation.adapters.registry import find_adapter_by_function
from dynalens.backend.torch_compat import has_children

if TYPE_CHECKING:
    from dynalens.backend.instrumentation.adapters.base import LayerAdapter


class InterceptedCall(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    path: str  # of `module`
    module: nn.Module  # the innermost one on the call stack
    input: Tensor  # the first tensor argument
    channels_last: bool  # true directly after a Linear, as in transformers and ConvNeXt

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def to_channels_first(self, tensor: Tensor) -> Tensor:
        """A view of this call's input or output as (N, C, ...)."""
        return tensor.movedim(-1, 1) if self.channels_last else tensor

    def to_feature_maps(self, tensor: Tensor) -> Tensor:
        """One image's input or output as (channels, height, width). Windows on other axes become rows."""
        if not self.channels_last and tensor.dim() == 4 and len(tensor) == 1:
            return tensor[0]
        maps = tensor.movedim(-1 if self.channels_last else 1, 0)
        return maps.reshape(len(maps), -1, maps.shape[-1])

    @property
    def is_module_call(self) -> bool:
        """True for `nn.ReLU` or `DyReLU`; false for an `F.relu` inside a larger block."""
        is_method_call = bool(self.args) and self.args[0] is self.module
        return is_method_call or not has_children(self.module)

    @property
    def kind(self) -> str | None:
        """The layer kind, such as "relu" or "dyrelu_b", or None if the call is not a layer."""
        adapter = find_adapter_by_function(self.function)
        return None if adapter is None else adapter.get_kind(self)

    @property
    def adapter(self) -> "LayerAdapter":
        """Raises `LookupError` if the call is not a layer."""
        adapter = find_adapter_by_function(self.function)
        if adapter is None:
            raise LookupError(f"No LayerAdapter is registered for function={self.function!r}.")
        return adapter


class _InterceptorMode(TorchFunctionMode):
    def __init__(
        self,
        paths_by_module_id: dict[int, str],
        functions: Container[Any] | None,
        handler: Callable[[InterceptedCall], Any],
    ) -> None:
        super().__init__()
        self.paths_by_module_id = paths_by_module_id
        self.functions = functions
        self.handler = handler
        self.linear_output: Tensor | None = None

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        call = None
        if self.functions is None or func in self.functions:
            call = self._resolve_call(func, args, kwargs)
        result = func(*args, **kwargs) if call is None else self.handler(call)
        if func is F.linear:
            self.linear_output = result
        return result

    def _resolve_call(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> InterceptedCall | None:
        """None if the call has no tensor argument, or no module of the model is on the call stack."""
        x = next((value for value in chain(args, kwargs.values()) if isinstance(value, Tensor)), None)
        if x is None:
            return None
        # The call stack identifies the module without forward hooks, which would modify a shared model.
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            module: Any = frame.f_locals.get("self")
            if (path := self.paths_by_module_id.get(id(module))) is not None:
                channels_last = x is self.linear_output and x.dim() > 2
                return InterceptedCall(function, args, kwargs, path, module, x, channels_last)
            frame = frame.f_back
        return None


def intercept_calls(
    model: nn.Module,
    batch: Tensor,
    handler: Callable[[InterceptedCall], Any],
    functions: Container[Any] | None = None,
    *,
    is_stateful: Callable[[nn.Module], bool] = lambda _: False,
) -> Any:
    """Return the output of `model` in evaluation mode, without modifying it.

    Args:
        batch: The input. Gradients are recorded only if it requires them.
        handler: Receives each call of one of `functions`, and must return the call's result.
        functions: By default, every torch function that is called on a tensor.
        is_stateful: Selects the modules that write to their buffers even in evaluation mode.
    """
    modules = dict(model.named_modules())
    if any(module.training or is_stateful(module) for module in modules.values()):
        model = create_eval_copy(model)
        modules = dict(model.named_modules())
    mode = _InterceptorMode({id(module): path for path, module in modules.items()}, functions, handler)
    with torch.set_grad_enabled(batch.requires_grad), mode:
        return model(batch)


def get_output(result: Any) -> Tensor:
    """The output tensor in a layer's return value, which may also hold intermediates."""
    return result if isinstance(result, Tensor) else result.output


def create_eval_copy(model: nn.Module) -> nn.Module:
    """A copy in evaluation mode that shares the weights; `model.eval()` would affect other threads."""
    tensor_attributes = (
        value for module in model.modules() for value in vars(module).values() if isinstance(value, Tensor)
    )
    memo = {id(tensor): tensor for tensor in chain(model.parameters(), tensor_attributes)}
    memo |= {id(buffer): buffer.detach().clone() for buffer in model.buffers()}
    return copy.deepcopy(model, memo).eval()
