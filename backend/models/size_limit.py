"""Rejects an oversized architecture before its weights use physical memory."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from dynalens.backend.errors import DynalensError
from dynalens.backend.models.architectures import build_architecture

MAX_PARAMETERS = 400_000_000


class _AllocationCounter(TorchFunctionMode):
    """Counts the weights that layers allocate and skips their initialization, so no memory page is written.

    The meta device is many times slower, and cannot build torchvision's RegNets.
    """

    def __init__(self, max_parameters: int, error: DynalensError) -> None:
        super().__init__()
        self.max_parameters = max_parameters
        self.error = error
        self.tensors_by_address: dict[int, Tensor] = {}  # the references prevent address reuse
        self.element_count = 0

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        target = args[0] if args else kwargs.get("tensor")
        is_in_place = function.__name__.endswith("_") and not function.__name__.endswith("__")
        if (
            is_in_place
            and isinstance(target, Tensor)
            and target.untyped_storage().data_ptr() in self.tensors_by_address
        ):
            return target
        result = function(*args, **kwargs)
        if function is torch.empty:
            self.tensors_by_address[result.data_ptr()] = result
            self.element_count += result.numel()
            if self.element_count > self.max_parameters:
                raise self.error
        return result


def check_parameter_count(
    title: str, architecture: str, class_count: int, max_parameters: int = MAX_PARAMETERS
) -> int:
    """Return the approximate parameter count, or raise an error naming `title` above `max_parameters`."""
    error = DynalensError(f"{title} has more than {max_parameters / 1e6:,.0f} million parameters, the limit.")
    with _AllocationCounter(max_parameters, error) as counter:
        build_architecture(architecture, class_count)
    return counter.element_count
