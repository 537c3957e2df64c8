"""Measures the set of values over which each normalization layer computes its statistics."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from dynalens.backend.array_types import FloatArray, UInt8Array
from dynalens.backend.labs.normalization.feature_batch import (
    DEFAULT_GROUP_COUNT,
    NORM_FUNCTIONS,
    compute_first_conv_features,
    load_other_samples,
    resize_input_image,
)

OTHER_SAMPLE_COUNT = 3


class ReductionSet(NamedTuple):
    mask: NDArray[np.bool_]  # (N, C, H, W): the inputs on which the selected map's output depends
    center: float  # the layer computes (x - center) / scale on that map
    scale: float


class BatchReductionSets(NamedTuple):
    images: UInt8Array  # the user's image is at index 0
    features: FloatArray  # (N, C, H, W)
    channel: int  # the selected map is features[0, channel]
    reduction_sets: dict[str, ReductionSet]  # keyed like `NORM_FUNCTIONS`


def measure_reduction_set(
    norm_name: str, features: Tensor, channel: int, group_count: int = DEFAULT_GROUP_COUNT
) -> ReductionSet:
    """Find every input with a nonzero gradient from one output of the map `features[0, channel]`."""
    x = features.clone().requires_grad_()
    inputs = features[0, channel].flatten()
    outputs = NORM_FUNCTIONS[norm_name](x, group_count)[0, channel].flatten()
    [gradient] = torch.autograd.grad(outputs[inputs.abs().argmax()], x)
    # Every layer is affine within one map, so its inputs and outputs determine `center` and `scale`.
    outputs = outputs.detach()
    scale = (inputs.std() / outputs.std()).nan_to_num(0, 0)
    center = inputs.mean() - scale * outputs.mean()
    return ReductionSet((gradient != 0).numpy(), center.item(), scale.item())


def measure_batch_reduction_sets(
    model: nn.Module, image: Image.Image, channel: int, group_count: int
) -> BatchReductionSets:
    input_image = resize_input_image(image)
    # Adjacent samples are visually similar, so every second one is used.
    other_samples = load_other_samples(input_image)[: 2 * OTHER_SAMPLE_COUNT : 2]
    images = np.stack([input_image, *other_samples])
    features = compute_first_conv_features(model, images)
    reduction_sets = {
        norm_name: measure_reduction_set(norm_name, features, channel, group_count)
        for norm_name in NORM_FUNCTIONS
    }
    return BatchReductionSets(images, features.numpy(), channel, reduction_sets)
