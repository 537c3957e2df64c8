"""Applies a standard convolution (3 to 4 channels) and its separable factorization to an image."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from dynalens.backend.array_types import FloatArray, UInt8Array
from dynalens.backend.data.transforms import normalize_images, resize_and_crop
from dynalens.backend.layers.separable import SeparableConv2d
from dynalens.backend.models.metadata import get_model_metadata

type FilterSource = Literal["designed", "trained", "random"]

OUT_CHANNELS = 4
# Sobel x for red, Sobel y for green, and a sharpening kernel for blue.
DESIGNED_DEPTHWISE = (
    ((-1, 0, 1), (-2, 0, 2), (-1, 0, 1)),
    ((-1, -2, -1), (0, 0, 0), (1, 2, 1)),
    ((0, -1, 0), (-1, 5, -1), (0, -1, 0)),
)
DESIGNED_POINTWISE = ((1, 1, 0), (1, -1, 0), (0, 0, 1), (-1, 1, -1))


@dataclass(frozen=True, eq=False)
class SeparableIntermediates:
    """Maps have shape (channels, height, width)."""

    input_image: UInt8Array
    standard_weight: FloatArray  # W, (OUT_CHANNELS, 3, k, k)
    depthwise_weight: FloatArray  # D, (3, k, k)
    pointwise_weight: FloatArray  # P, (OUT_CHANNELS, 3)
    standard_maps: FloatArray
    depthwise_maps: FloatArray
    separable_maps: FloatArray

    @property
    def difference_maps(self) -> FloatArray:
        return self.separable_maps - self.standard_maps

    @property
    def relative_error(self) -> float:
        """The L2 norm of `difference_maps`, divided by that of `standard_maps`."""
        return float(np.linalg.norm(self.difference_maps) / (np.linalg.norm(self.standard_maps) or 1))


def compose_weights(depthwise: Tensor, pointwise: Tensor) -> Tensor:
    """Return the equivalent standard weight: W[o, c] = P[o, c]·D[c]."""
    return pointwise[..., None, None] * depthwise


def factorize_weight(standard: Tensor) -> tuple[Tensor, Tensor]:
    """Return the D and P that best approximate W in least squares: a rank-1 SVD per input channel."""
    u, singular_values, vh = torch.linalg.svd(standard.transpose(0, 1).flatten(2), full_matrices=False)
    return vh[:, 0].unflatten(1, standard.shape[2:]), (u[..., 0] * singular_values[:, :1]).T


@torch.no_grad()
def compute_intermediates(
    image: Image.Image, model: nn.Module, source: FilterSource, seed: int = 0
) -> SeparableIntermediates:
    """`model` supplies the preprocessing, and the "trained" filters: those of its stem with largest norm."""
    preprocessing = get_model_metadata(model).preprocessing
    input_image = resize_and_crop(image, preprocessing)
    standard, depthwise, pointwise = _create_weights(source, model, seed)
    x = normalize_images(torch.tensor(input_image[None]), preprocessing, standard)
    with torch.device("meta"):  # random initialization would advance the global generator of all threads
        layer = SeparableConv2d(3, OUT_CHANNELS)
    layer.depthwise.weight = nn.Parameter(depthwise[:, None])
    layer.pointwise.weight = nn.Parameter(pointwise[..., None, None])
    return SeparableIntermediates(
        input_image=input_image,
        standard_weight=standard.numpy(),
        depthwise_weight=depthwise.numpy(),
        pointwise_weight=pointwise.numpy(),
        standard_maps=F.conv2d(x, standard)[0].numpy(),
        depthwise_maps=layer.depthwise(x)[0].numpy(),
        separable_maps=layer(x)[0].numpy(),
    )


def _create_weights(source: FilterSource, model: Any, seed: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return W, D and P."""
    if source == "designed":
        depthwise = torch.tensor(DESIGNED_DEPTHWISE).float()
        pointwise = torch.tensor(DESIGNED_POINTWISE).float()
        return compose_weights(depthwise, pointwise), depthwise, pointwise
    if source == "trained":
        stem_weight = model.conv_stem.weight.cpu()
        standard = stem_weight[stem_weight.flatten(1).norm(dim=1).topk(OUT_CHANNELS).indices]
    else:
        standard = torch.randn(OUT_CHANNELS, 3, 3, 3, generator=torch.Generator().manual_seed(seed))
    return standard, *factorize_weight(standard)
