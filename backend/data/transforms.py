"""Applies a `Preprocessing`: resizing and cropping in Pillow, then normalization in torch."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from PIL import Image
from timm.data import create_transform
from torch import Tensor
from torchvision.transforms import Compose
from torchvision.transforms.functional import center_crop

from dynalens.backend.array_types import UInt8Array
from dynalens.backend.data.preprocessing import Preprocessing
from dynalens.backend.device import copy_to_device

MAX_ASPECT_RATIO = 16


def resize_and_crop(image: Image.Image, preprocessing: Preprocessing) -> UInt8Array:
    """Resize and crop an RGB `image` to `preprocessing.size`, and return it as (height, width, 3)."""
    max_length = MAX_ASPECT_RATIO * min(image.size)
    if preprocessing.crop_mode == "center" and max(image.size) > max_length:
        # The center crop discards the ends anyway, and upscaling a thin image first could take gigabytes.
        image = center_crop(image, [min(image.height, max_length), min(image.width, max_length)])
    return np.array(_create_resize_transform(preprocessing)(image))


@cache
def _create_resize_transform(preprocessing: Preprocessing) -> Callable[[Image.Image], Image.Image]:
    transform = create_transform(
        (3, *preprocessing.size), normalize=False, **preprocessing.model_dump(exclude={"size"})
    )
    return Compose(transform.transforms[:-1])  # without the final conversion to a tensor


def normalize_images(images: Tensor, preprocessing: Preprocessing, reference_tensor: Tensor) -> Tensor:
    """Normalize `images` (N, H, W, 3) in [0, 255] into a channels-last batch (N, 3, H, W).

    The batch has the device and dtype of `reference_tensor`.
    """
    mean_and_std = torch.tensor([preprocessing.mean, preprocessing.std])[..., None, None]
    mean, std = copy_to_device(mean_and_std, reference_tensor.device)
    batch = copy_to_device(images, reference_tensor.device).permute(0, 3, 1, 2)
    return ((batch / 255 - mean) / std).to(reference_tensor.dtype)
