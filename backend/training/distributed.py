"""Data-parallel training under `torchrun`. Without `torchrun`, the world size is 1."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist
from torch import Tensor

from dynalens.backend.device import resolve_device
from dynalens.backend.errors import DynalensError


def is_primary() -> bool:
    """Whether this is rank 0, the only process that prints and writes files."""
    return os.environ.get("RANK", "0") == "0"


def get_rank() -> int:
    return dist.get_rank() if get_world_size() > 1 else 0


def get_world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def all_reduce_sum(tensor: Tensor) -> Tensor:
    if get_world_size() > 1:
        tensor = tensor.clone()
        dist.all_reduce(tensor)
    return tensor


@contextmanager
def init_process_group(device_name: str) -> Iterator[torch.device]:
    """Join the process group if launched by `torchrun`, and yield this process's device."""
    if not (dist.is_available() and dist.is_torchelastic_launched()):
        yield resolve_device(device_name)
        return
    device = resolve_device(_get_local_device_name(device_name))
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
    finally:
        dist.destroy_process_group()


def _get_local_device_name(device_name: str) -> str:
    """On CUDA, a node's processes use consecutive GPUs, starting at the index in `device_name`."""
    gpu_count = torch.cuda.device_count()
    if not gpu_count or not (match := re.fullmatch(r"auto|cuda(?::([0-9]+))?", device_name)):
        return device_name
    first_index = int(match[1] or 0)
    process_count = int(os.environ["LOCAL_WORLD_SIZE"])
    if first_index + process_count > gpu_count:
        raise DynalensError(
            f"--nproc-per-node {process_count} with --device {device_name} needs GPUs up to "
            f"cuda:{first_index + process_count - 1}, but the last is cuda:{gpu_count - 1}."
        )
    return f"cuda:{first_index + int(os.environ['LOCAL_RANK'])}"
