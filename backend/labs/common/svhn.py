"""Street View House Numbers (SVHN) and a small CNN for it, used by the labs' precomputed runs."""

import math
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import torch
from torch import nn

from dynalens.backend.data.augmentation import Augmentation
from dynalens.backend.data.datasets import DatasetSplits, read_dataset
from dynalens.backend.data.preprocessing import Preprocessing
from dynalens.backend.data.sources import list_image_files
from dynalens.backend.labs.common.mlp import initialize_weights
from dynalens.backend.models.metadata import ModelMetadata, attach_model_metadata
from dynalens.backend.training.config import TrainingConfig

type LayerFactory = Callable[[int], nn.Module]  # receives the channel count

IMAGE_SIZE = 32
CONV_CHANNELS = 16, 32, 64, 64
AUGMENTATION = Augmentation(IMAGE_SIZE, 0.7, 0.2, flip=False)
CLASS_NAMES = tuple("0123456789")
PREPROCESSING = Preprocessing(
    size=(IMAGE_SIZE, IMAGE_SIZE), crop_mode="squash", crop_pct=1, mean=(0.5,) * 3, std=(0.25,) * 3
)


def create_digit_model(
    seed: int,
    norm_layer: LayerFactory = nn.BatchNorm2d,
    activation_layer: LayerFactory = lambda _: nn.ReLU(),
    *,
    bias: bool = False,
) -> nn.Sequential:
    """Create four 3×3 convolutions and a linear classifier.

    The first convolution has stride 2, and max pooling follows the second and third. The classifier takes
    the flattened feature map: with global average pooling, FRN takes several times as long to start learning.
    """
    layers: list[nn.Module] = []
    for index, (in_channels, out_channels) in enumerate(pairwise((3, *CONV_CHANNELS))):
        layers += [
            nn.Conv2d(in_channels, out_channels, 3, stride=2 if index == 0 else 1, padding=1, bias=bias),
            norm_layer(out_channels),
            activation_layer(out_channels),
        ]
        if index in (1, 2):
            layers.append(nn.MaxPool2d(2))
    feature_count = CONV_CHANNELS[-1] * (IMAGE_SIZE // 8) ** 2
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(feature_count, len(CLASS_NAMES)))
    attach_model_metadata(model, ModelMetadata(PREPROCESSING, CLASS_NAMES))
    return initialize_weights(model, seed, use_kaiming_init=True).to(memory_format=torch.channels_last).eval()


def make_sgd_config(
    *, epochs: int, batch_size: int, learning_rate_multiplier: float = 1, warmup_fraction: float = 0.1
) -> TrainingConfig:
    """Follow the FRN paper: momentum and weight decay, without gradient clipping or label smoothing."""
    return TrainingConfig(
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate_multiplier * 0.1 * batch_size / 256,
        momentum=0.9,
        weight_decay=5e-4,
        warmup_fraction=warmup_fraction,
        augmentation=AUGMENTATION,
        max_gradient_norm=math.inf,
        label_smoothing=0,
        batch_norm_batch_count=0,  # BatchNorm's running statistics are not recomputed after training
    )


def read_digit_dataset(directory: Path) -> DatasetSplits:
    return read_dataset(list_image_files(directory), PREPROCESSING, seed=0, device=torch.device("cpu"))
