"""Device selection, memory queries, precision settings and tensor transfer."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from dynalens.backend.errors import DynalensError, summarize_error

logger = logging.getLogger("dynalens")

_OUT_OF_MEMORY_MARKERS = ("out of memory", "can't allocate memory", "_ALLOC_FAILED")


def resolve_device(name: str = "auto") -> torch.device:
    """Return the device `name`, or for "auto" the first usable of CUDA, Apple MPS and the CPU.

    Raises `DynalensError` if an explicit `name` is unavailable or cannot run a kernel.
    """
    gpu_count = torch.cuda.device_count()
    is_available = {"cuda": gpu_count > 0, "mps": torch.backends.mps.is_available(), "cpu": True}
    device_types = [device_type for device_type in is_available if is_available[device_type]]
    if name == "auto":
        return _find_usable_gpu(gpu_count) if gpu_count else torch.device(device_types[0])
    choices = device_types + [f"cuda:{index}" for index in range(gpu_count)]
    if name not in choices:
        raise DynalensError(f"There is no device {name!r} here; choose auto, {', '.join(choices)}.")
    device = torch.device(name)
    if device.type == "cuda" and (cause := _probe_gpu(device)):
        raise DynalensError(f"{cause} Use --device cpu, or install a torch build for this GPU and driver.")
    return device


def _find_usable_gpu(gpu_count: int) -> torch.device:
    """Falls back to the CPU, with a warning."""
    causes = []
    for index in range(gpu_count):
        device = torch.device("cuda", index)
        if not (cause := _probe_gpu(device)):
            return device
        causes.append(cause)
    logger.warning("Using the CPU. %s", causes[0])
    return torch.device("cpu")


def _probe_gpu(device: torch.device) -> str:
    """Run a kernel on `device`, and return the error message, or "" on success.

    `torch.cuda.device_count` includes GPUs whose driver or architecture is too old for the torch build.
    """
    try:
        torch.ones(1, device=device).add(1).item()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        return f"torch {torch.__version__} cannot use {device}: {summarize_error(error)}"
    return ""


def get_free_memory(device: torch.device) -> int | None:
    """The bytes that this process can still allocate on a GPU; None for the CPU."""
    if device.type == "cuda":
        cached_bytes = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached_bytes
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    return None


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA's allocator has an exception type; MPS, cuBLAS and the CPU raise a generic RuntimeError."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and any(marker in str(error) for marker in _OUT_OF_MEMORY_MARKERS)
    )


@contextmanager
def disable_tf32() -> Iterator[None]:
    """Compute CUDA convolutions and matrix products in IEEE float32. It applies to all threads until exit."""
    convolution, matmul = torch.backends.cudnn.conv, torch.backends.cuda.matmul  # type: ignore[attr-defined]
    previous_precisions = convolution.fp32_precision, matmul.fp32_precision
    convolution.fp32_precision = matmul.fp32_precision = "ieee"
    try:
        yield
    finally:
        convolution.fp32_precision, matmul.fp32_precision = previous_precisions


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"GPU ({torch.cuda.get_device_name(device)})"
    return "Apple GPU (MPS)" if device.type == "mps" else "CPU"


def get_reference_parameter(model: nn.Module) -> torch.Tensor:
    """A tensor with the device and dtype of `model`, to pass to `.to()`."""
    float_parameters = (parameter for parameter in model.parameters() if parameter.is_floating_point())
    return next(float_parameters, torch.empty(0))


def copy_to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """The copy is non-blocking only to CUDA; other devices need the synchronization."""
    return tensor.to(device, non_blocking=device.type == "cuda")
