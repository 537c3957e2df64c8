"""Batches of real feature maps, and the five normalization functions that the lab applies to them."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from torchvision.transforms.functional import five_crop

from dynalens.backend.array_types import UInt8Array
from dynalens.backend.data.decoding import open_photo
from dynalens.backend.data.preprocessing import Preprocessing
from dynalens.backend.data.transforms import normalize_images, resize_and_crop
from dynalens.backend.device import get_reference_parameter
from dynalens.backend.layers.frn import FilterResponseNorm
from dynalens.backend.models.metadata import get_model_metadata
from dynalens.backend.samples import samples

MODEL_NAME = "relu"  # the bundled model whose first convolution computes the features
IMAGE_SIZE = 64
CHANNEL_COUNT = 8  # only the first channels are used, so that the page can display all of them
DEFAULT_GROUP_COUNT = 2
GROUP_COUNTS = (1, 2, 4, 8)

# Each layer as initialized, with γ = 1 and β = 0. The second argument is GroupNorm's `num_groups`.
NORM_FUNCTIONS: dict[str, Callable[[Tensor, int], Tensor]] = {
    "batchnorm": lambda x, _: F.batch_norm(x, None, None, training=True),
    "layernorm": lambda x, _: F.layer_norm(x, x.shape[1:]),
    "instancenorm": lambda x, _: F.instance_norm(x),
    "groupnorm": lambda x, group_count: F.group_norm(x, group_count),
    "frn": lambda x, _: FilterResponseNorm(x.shape[1]).requires_grad_(False)(x),
}


def resize_input_image(image: Image.Image) -> UInt8Array:
    return resize_and_crop(image, Preprocessing(size=(IMAGE_SIZE, IMAGE_SIZE)))


@cache
def load_sample_crops() -> UInt8Array:
    """Return (6, sample count, IMAGE_SIZE, IMAGE_SIZE, 3): each full sample image, then its `five_crop`."""
    crops_by_sample = []
    for sample in samples():
        image = open_photo(sample.path)
        crops = image, *five_crop(image, [min(image.size) * 2 // 3])
        crops_by_sample.append([resize_input_image(crop) for crop in crops])
    return np.array(crops_by_sample).swapaxes(0, 1)


def load_other_samples(input_image: UInt8Array) -> UInt8Array:
    """Return the crops of every sample image except `input_image`, with the full images first."""
    crops = load_sample_crops()
    is_other_sample = [not np.array_equal(input_image, full_image) for full_image in crops[0]]
    return np.concatenate(crops[:, is_other_sample])


@torch.no_grad()
def compute_first_conv_features(model: nn.Module, images: UInt8Array) -> Tensor:
    """Return float64 features, so that rounding errors are not mistaken for batch dependence."""
    convolution = next(layer for layer in model.modules() if isinstance(layer, nn.Conv2d))
    batch = normalize_images(
        torch.from_numpy(images), get_model_metadata(model).preprocessing, get_reference_parameter(model)
    )
    return convolution(batch)[:, :CHANNEL_COUNT].cpu().double().contiguous()
