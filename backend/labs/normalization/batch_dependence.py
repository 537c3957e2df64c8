"""Measures how each normalization layer's output for one image depends on the rest of the batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import nn

from dynalens.backend.array_types import FloatArray, UInt8Array
from dynalens.backend.labs.common.seeding import create_generator
from dynalens.backend.labs.normalization.feature_batch import (
    DEFAULT_GROUP_COUNT,
    NORM_FUNCTIONS,
    compute_first_conv_features,
    load_other_samples,
    resize_input_image,
)

OTHER_SAMPLE_COUNTS = range(16)
BRIGHTNESS_FACTORS = tuple(eighths / 8 for eighths in range(17))
RESAMPLING_SEEDS = range(1, 13)


class BatchDependence(NamedTuple):
    """The outputs for one image in a sequence of batches, with one batch per step."""

    variation: str
    step_values: tuple[float, ...]
    default_step: int
    batches: list[UInt8Array]  # the image is at index 0 of each
    features: FloatArray  # (C, H, W), equal in every batch
    outputs: dict[str, FloatArray]  # (steps, C, H, W), keyed like `NORM_FUNCTIONS`
    rms_deviations: dict[str, FloatArray]  # (steps, C), from the output at batch size 1


def measure_batch_dependence(
    model: nn.Module, image: Image.Image, variation: str, other_sample_count: int
) -> BatchDependence:
    """Normalize `image` in batches whose other samples vary.

    Args:
        variation: "brightness" scales their pixels, "number" varies their count, "photos" resamples them.
        other_sample_count: Ignored if `variation` is "number".
    """
    input_image = resize_input_image(image)
    step_values, samples_by_step = _vary_samples(
        load_other_samples(input_image), variation, other_sample_count
    )
    image_features = compute_first_conv_features(model, input_image[None])
    features_by_step = [
        torch.cat([image_features, compute_first_conv_features(model, other_samples)])
        for other_samples in samples_by_step
    ]
    outputs, rms_deviations = {}, {}
    for norm_name, normalize in NORM_FUNCTIONS.items():
        output = torch.stack(
            [normalize(features, DEFAULT_GROUP_COUNT)[0].clone() for features in features_by_step]
        )
        deviation = output - normalize(image_features, DEFAULT_GROUP_COUNT)
        outputs[norm_name] = output.numpy()
        rms_deviations[norm_name] = deviation.square().mean((2, 3)).sqrt().numpy()
    return BatchDependence(
        variation=variation,
        step_values=tuple(step_values),
        default_step=len(step_values) // 2,
        batches=[np.concatenate([input_image[None], other_samples]) for other_samples in samples_by_step],
        features=image_features[0].numpy(),
        outputs=outputs,
        rms_deviations=rms_deviations,
    )


def _vary_samples(
    images: UInt8Array, variation: str, sample_count: int
) -> tuple[Sequence[float], list[UInt8Array]]:
    """Return the varied value and the samples from `images` at each step."""
    match variation:
        case "brightness":
            return BRIGHTNESS_FACTORS, [
                (images[:sample_count] * factor).round().clip(0, 255).astype(np.uint8)
                for factor in BRIGHTNESS_FACTORS
            ]
        case "number":
            return OTHER_SAMPLE_COUNTS, [images[:count] for count in OTHER_SAMPLE_COUNTS]
        case "photos":
            permutations = (
                torch.randperm(len(images), generator=create_generator(seed, "mates"))
                for seed in RESAMPLING_SEEDS
            )
            return RESAMPLING_SEEDS, [images[indices[:sample_count].numpy()] for indices in permutations]
    raise ValueError(f"variation must be 'brightness', 'number' or 'photos', got {variation!r}.")
