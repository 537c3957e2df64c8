"""Decodes images in parallel batches, and collects them into one tensor."""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dynalens.backend.array_types import UInt8Array
from dynalens.backend.data.directory_layout import LabeledFile
from dynalens.backend.data.preprocessing import Preprocessing
from dynalens.backend.data.transforms import resize_and_crop
from dynalens.backend.errors import DynalensError
from dynalens.backend.progress import ProgressWrapper

MAX_IN_MEMORY_BYTES = 4 * 2**30  # of decoded images; a larger dataset is memory-mapped
GPU_MEMORY_FRACTION = 0.4  # the corresponding limit on CUDA, as a fraction of the free memory


def decode_batches[T](
    items: Sequence[T],
    load_image: Callable[[T], UInt8Array],
    batch_size: int,
    skipped: list[str],
    progress: ProgressWrapper = iter,
) -> Iterator[tuple[Tensor, list[T]]]:
    """Yield up to `batch_size` images at a time, with their items.

    Each item that fails to load adds its message to `skipped`. Raises `DynalensError` if all of them fail.
    """

    def try_load_image(item: T) -> UInt8Array | DynalensError:
        try:
            return load_image(item)
        except DynalensError as error:
            return error

    initial_skipped_count = len(skipped)
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        for batch_items in progress(list(batched(items, batch_size))):
            images, decoded_items = [], []
            for result, item in zip(pool.map(try_load_image, batch_items), batch_items, strict=True):
                if isinstance(result, DynalensError):
                    skipped.append(str(result))
                else:
                    images.append(result)
                    decoded_items.append(item)
            if images:
                yield torch.from_numpy(np.stack(images)), decoded_items
    if len(skipped) - initial_skipped_count == len(items):
        raise DynalensError(f"No file could be read as a photo. {skipped[-1]}")


def make_image_loader(preprocessing: Preprocessing) -> Callable[[LabeledFile], UInt8Array]:
    return lambda labeled_file: resize_and_crop(labeled_file.file.open(), preprocessing)


def materialize_images(
    batches: Iterable[Tensor],
    max_shape: tuple[int, ...],
    device: torch.device,
    spill_directory: Path | None = None,
) -> Tensor:
    """Concatenate uint8 `batches`, of at most `max_shape` in total, on `device`.

    Over the memory limit, and with a `spill_directory`, the result is instead a CPU tensor that memory-maps
    an unnamed temporary file in that directory, so that images are read on demand.
    """
    byte_count = math.prod(max_shape)
    max_bytes = (
        torch.cuda.mem_get_info(device)[0] * GPU_MEMORY_FRACTION
        if device.type == "cuda"
        else MAX_IN_MEMORY_BYTES
    )
    if spill_directory is None or byte_count <= max_bytes:
        images = torch.empty(max_shape, dtype=torch.uint8, device=device)
        image_count = 0
        for batch in batches:
            images[image_count : image_count + len(batch)] = batch
            image_count += len(batch)
        return images[:image_count]
    try:
        with tempfile.TemporaryFile(dir=spill_directory) as file:
            file.writelines(batch.numpy().tobytes() for batch in batches)
            file.flush()
            return torch.from_numpy(np.memmap(file, np.uint8, "r+")).view(-1, *max_shape[1:])
    except OSError as error:
        raise DynalensError(
            f"The decoded photos need {byte_count / 1e9:.1f} GB in {spill_directory}: {error.strerror}."
        ) from None
