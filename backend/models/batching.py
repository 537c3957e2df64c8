"""Prepares input batches, and selects batch sizes that fit the device's memory."""

import math
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from torch import Tensor, nn

from dynalens.backend.data.transforms import normalize_images
from dynalens.backend.device import get_free_memory, get_reference_parameter, is_out_of_memory
from dynalens.backend.errors import DynalensError
from dynalens.backend.instrumentation.interceptor import InterceptedCall, intercept_calls
from dynalens.backend.models.metadata import create_example_input, get_model_metadata

MIN_CPU_BATCH_SIZE = 8
CPU_BATCH_PIXELS = 2**18  # larger batches exceed the CPU cache and run slower
MAX_BATCH_SIZE = 256
MAX_GRADIENT_BATCH_SIZE = 64
FREE_MEMORY_FRACTION = 0.4  # the job queue has two workers
LIVE_TENSOR_COUNT = 8  # without autograd: a block's inputs, outputs and kernel workspace

_tensor_sizes_by_model: WeakKeyDictionary[nn.Module, list[int]] = WeakKeyDictionary()


def run_batched[T](
    model: nn.Module, process_batches: Callable[[int], T], *, with_gradients: bool = False
) -> T:
    """Return `process_batches(batch_size)`, retrying with half the batch size after out-of-memory errors."""
    batch_size = 1
    try:
        batch_size = estimate_batch_size(model, with_gradients=with_gradients)
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
    while batch_size:
        try:
            return process_batches(batch_size)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
        # Outside the handler, whose traceback keeps the failed batch's tensors allocated.
        batch_size //= 2
    device = get_reference_parameter(model).device
    raise DynalensError(
        f"Device {device} ran out of memory at batch size 1; free some of its memory, "
        "or use a smaller model or another --device."
    )


def estimate_batch_size(model: nn.Module, *, with_gradients: bool = False) -> int:
    max_batch_size = MAX_GRADIENT_BATCH_SIZE if with_gradients else MAX_BATCH_SIZE
    free_bytes = get_free_memory(get_reference_parameter(model).device)
    if free_bytes is None:
        pixel_count = math.prod(get_model_metadata(model).preprocessing.size)
        return min(max(MIN_CPU_BATCH_SIZE, CPU_BATCH_PIXELS // pixel_count), max_batch_size)
    tensor_sizes = _measure_tensor_bytes(model)
    bytes_per_image = LIVE_TENSOR_COUNT * max(tensor_sizes)
    if with_gradients:
        bytes_per_image += sum(tensor_sizes)
    return min(max(1, int(FREE_MEMORY_FRACTION * free_bytes / bytes_per_image)), max_batch_size)


def _measure_tensor_bytes(model: nn.Module) -> list[int]:
    """Return the byte size of the input and of each tensor that a forward pass allocates, per image."""
    if model in _tensor_sizes_by_model:
        return _tensor_sizes_by_model[model]
    batch = create_example_input(model)
    tensor_sizes = [batch.nbytes]

    def record_size(call: InterceptedCall) -> Any:
        result = call.run()
        outputs = result if isinstance(result, tuple) else (result,)
        for output in outputs:
            # Views and in-place results share the input's storage.
            if isinstance(output, Tensor) and output.untyped_storage() is not call.input.untyped_storage():
                tensor_sizes.append(output.nbytes)
        return result

    intercept_calls(model, batch, record_size)
    return _tensor_sizes_by_model.setdefault(model, tensor_sizes)


def preprocess_batch(model: nn.Module, images: Tensor) -> Tensor:
    """Normalize uint8 `images` (N, H, W, 3) to the model's input (N, 3, H, W).

    Only timm models get the faster channels-last memory format, because other models may call `.view`.
    """
    batch = normalize_images(images, get_model_metadata(model).preprocessing, get_reference_parameter(model))
    return batch if hasattr(model, "pretrained_cfg") else batch.contiguous()
