"""A generated substitute for SVHN."""

import numpy as np
import torch

from dynalens.backend.data.image_dataset import ImageDataset
from dynalens.backend.data.transforms import resize_and_crop
from dynalens.backend.labs.common.svhn import PREPROCESSING
from dynalens.backend.labs.overconfidence.predictions import generate_house_number


def make_digit_dataset(image_count):
    images = [
        resize_and_crop(generate_house_number(index % 10, index), PREPROCESSING)
        for index in range(image_count)
    ]
    return ImageDataset.from_tensors(torch.tensor(np.stack(images)), torch.arange(image_count) % 10)
