"""Batched random resized crop, horizontal flip and color jitter, with independent parameters per image.

torchvision's transforms sample their parameters once per batch, and a loop over images would idle a GPU.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

RANDOM_VALUE_COUNT = 8  # uniform random values per image: 5 for the crop, then 3 for the color jitter
LUMA_WEIGHTS = (0.299, 0.587, 0.114)
MAX_ASPECT_RATIO = 4 / 3


@dataclass(frozen=True)
class Augmentation:
    crop_size: int  # of the square output, in pixels
    min_crop_area: float  # as a fraction of the image's area
    jitter: float  # the maximum relative change of brightness, contrast and saturation
    flip: bool = True  # disable for digits and letters

    def __call__(self, images: Tensor, random_values: Tensor) -> Tensor:
        """Augment uint8 `images` (N, H, W, 3) into floats in [0, 255], (N, crop_size, crop_size, 3).

        `random_values` is (N, RANDOM_VALUE_COUNT), uniform in [0, 1].
        """
        crops = self._crop_and_flip(images.permute(0, 3, 1, 2).float(), random_values[:, :5])
        return self._jitter_color(crops.permute(0, 2, 3, 1), random_values[:, 5:])

    def _crop_and_flip(self, images: Tensor, random_values: Tensor) -> Tensor:
        random_area, random_ratio, random_x, random_y, random_flip = random_values.unbind(1)
        area = self.min_crop_area + (1 - self.min_crop_area) * random_area
        aspect_ratio = torch.exp(math.log(MAX_ASPECT_RATIO) * (2 * random_ratio - 1))
        width = (area * aspect_ratio).sqrt().clamp(max=1)
        height = (area / aspect_ratio).sqrt().clamp(max=1)
        offset_x = (1 - width) * (2 * random_x - 1)
        offset_y = (1 - height) * (2 * random_y - 1)
        if self.flip:
            width = torch.where(random_flip < 0.5, width, -width)
        zero = torch.zeros_like(area)
        theta = torch.stack([width, zero, offset_x, zero, height, offset_y], 1).view(-1, 2, 3)
        grid = F.affine_grid(theta, [len(theta), 3, self.crop_size, self.crop_size], align_corners=False)
        return F.grid_sample(images, grid, padding_mode="border", align_corners=False)

    def _jitter_color(self, images: Tensor, random_values: Tensor) -> Tensor:
        factors = 1 + self.jitter * (2 * random_values - 1)
        brightness, contrast, saturation = factors.T[..., None, None, None]
        images = (images * brightness).clamp(max=255)
        images = torch.lerp(_compute_luma(images).mean((1, 2), keepdim=True), images, contrast).clamp(0, 255)
        return torch.lerp(_compute_luma(images), images, saturation).clamp(0, 255)


def _compute_luma(images: Tensor) -> Tensor:
    red, green, blue = images.split(1, dim=-1)
    return LUMA_WEIGHTS[0] * red + LUMA_WEIGHTS[1] * green + LUMA_WEIGHTS[2] * blue
