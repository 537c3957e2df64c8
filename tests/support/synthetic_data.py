"""Small models and datasets that train quickly. Commands load the models as factories."""

import numpy as np
import torch
from PIL import Image
from torch import nn

from dynalens.backend.data.image_dataset import ImageDataset

COLORS = ("red", "green", "blue")
MODEL_FACTORY = f"{__name__}:create_model"


def create_model():
    model = nn.Sequential(
        *(nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 3)),
    )
    model.preprocessing = {"size": (16, 16), "crop_mode": "squash", "crop_pct": 1}
    return model


def create_model_without_norms():
    """Without BatchNorm, the gradients do not depend on how a batch is split over processes."""
    model = create_model()
    model[1] = model[4] = nn.Identity()
    return model


def create_model_with_1x1_map():
    model = create_model()
    model[3] = nn.Conv2d(16, 16, 3, stride=16)
    return model


def create_color_teacher():
    model = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 3))
    model[2].load_state_dict({"weight": 10 * torch.eye(3), "bias": torch.zeros(3)})
    model.classes = COLORS
    model.preprocessing = {"size": (8, 8), "mean": (0.5,) * 3, "std": (0.25,) * 3}
    return model


def make_color_images(labels, seed):
    """16×16 noise images, in which the color channel with the label's index is brighter."""
    noise = np.random.default_rng(seed).integers(160, size=(len(labels), 16, 16, 3))
    return (noise + 60 * np.eye(3)[labels][:, None, None]).astype(np.uint8)


def make_color_directory(directory, images_per_class, seed=0, names=COLORS):
    for label, name in enumerate(names):
        (directory / name).mkdir(parents=True, exist_ok=True)
        for index, pixels in enumerate(make_color_images([label] * images_per_class, [seed, label])):
            Image.fromarray(pixels).save(directory / name / f"{name[:3]}{index}.png")
    return directory


def make_color_dataset(image_count, seed, tile_count=2):
    """Each image is tiled `tile_count` times along both axes. The labs' digit model takes 32×32 inputs."""
    labels = torch.arange(image_count) % 3
    images = torch.tensor(make_color_images(labels.tolist(), seed))
    return ImageDataset.from_tensors(images.repeat(1, tile_count, tile_count, 1), labels)
