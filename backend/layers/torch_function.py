"""Exposes a layer's intermediate results to a `TorchFunctionMode`, without forward hooks."""

from collections.abc import Callable

from torch import Tensor
from torch.overrides import wrap_torch_function


def wrap_torch_method[M, R](method: Callable[[M, Tensor], R]) -> Callable[[M, Tensor], R]:
    """Dispatch `method(self, x)` to a `TorchFunctionMode` as a single call, like `F.relu`.

    The mode receives the method's return value but none of its nested calls. Modes are thread-local,
    so concurrent traces of a shared model are independent, and the model is never modified.
    """

    def get_dispatch_arguments(_module: M, x: Tensor, /) -> tuple[Tensor]:
        return (x,)

    return wrap_torch_function(get_dispatch_arguments)(method)
