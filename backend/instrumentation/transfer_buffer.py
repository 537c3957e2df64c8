"""Collects tensors during a forward pass, and copies them from the device in one transfer."""

from collections.abc import Callable

import torch
from torch import Tensor

from dynalens.backend.array_types import FloatArray


class HostTransferBuffer:
    def __init__(self) -> None:
        self._tensors: list[Tensor] = []
        self._arrays: list[FloatArray] = []

    def add_tensor(self, tensor: Tensor, *, copy: bool = True) -> Callable[[], FloatArray]:
        """Snapshot `tensor`. After `copy_to_host`, the returned function gives it as a read-only array.

        Pass `copy=False` only if nothing else can modify `tensor`.
        """
        index = len(self._tensors)
        arrays = self._arrays
        self._tensors.append(
            tensor.detach().to(torch.float32, copy=copy, memory_format=torch.contiguous_format)
        )
        return lambda: arrays[index]

    def copy_to_host(self) -> None:
        """Each device-to-host copy synchronizes the device, so the tensors are concatenated first."""
        device_tensors = [tensor.flatten() for tensor in self._tensors if not tensor.is_cpu]
        sizes = [len(tensor) for tensor in device_tensors]
        host_tensors = iter(torch.cat(device_tensors).cpu().split(sizes) if device_tensors else ())
        for tensor in self._tensors:
            array = (tensor if tensor.is_cpu else next(host_tensors).view(tensor.shape)).numpy()
            array.flags.writeable = False
            self._arrays.append(array)
        self._tensors.clear()
