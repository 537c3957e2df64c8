"""The out-of-distribution noise images that CEDA and ACET add to training (Hein et al., 2019)."""

import math
from itertools import count

import torch
from torch import Tensor, nn
from torchvision.transforms.v2.functional import gaussian_blur

from dynalens.backend.labs.overconfidence.pgd import ATTACK_RADIUS, attack_images, create_initial_images
from dynalens.backend.training.train_step import OODSampler

TRAINING_METHODS = "plain", "ceda", "acet"  # "plain" is the paper's term for the baseline
TRAINING_STEP_COUNT = 7
TRAINING_PATH_LENGTH = 1.5  # the sum of the training attack's steps, as a multiple of its radius
NOISE_FRACTION = 0.25  # noise images per training image
BLUR_KERNEL_SIZE = 15
BLUR_SIGMA_RANGE = 1.0, 2.5


def generate_noise_images(images: Tensor, generator: torch.Generator) -> Tensor:
    """Return noise shaped like `images` (N, H, W, 3): half uniform, half `images` with permuted pixels.

    All are then blurred and rescaled to the full range, [0, 255].
    """
    uniform_count = len(images) // 2
    pixels = images[uniform_count:].flatten(1, 2).float()
    permutations = torch.rand(*pixels.shape[:2], 1, generator=generator).argsort(1)
    uniform_noise = 255 * torch.rand(uniform_count, *pixels.shape[1:], generator=generator)
    noise = torch.cat([uniform_noise, pixels.take_along_dim(permutations, 1)]).view(images.shape)
    sigma = torch.empty(()).uniform_(*BLUR_SIGMA_RANGE, generator=generator).item()
    noise = gaussian_blur(noise.permute(0, 3, 1, 2), [BLUR_KERNEL_SIZE] * 2, [sigma] * 2).permute(0, 2, 3, 1)
    noise = noise - noise.amin((1, 2, 3), keepdim=True)
    return 255 * noise / noise.amax((1, 2, 3), keepdim=True).clamp(min=1e-3)


def create_ood_sampler(
    method: str, model: nn.Module, generator: torch.Generator, ramp_batch_count: int = 1
) -> OODSampler | None:
    """Return the sampler of the images that `method` adds to each training batch of `model`.

    ACET's attack takes a few large steps, and its radius grows linearly over `ramp_batch_count` batches.
    """
    if method == "plain":
        return None
    batch_numbers = count(1)

    def sample_noise(images: Tensor) -> Tensor:
        noise = generate_noise_images(images[: math.ceil(NOISE_FRACTION * len(images))], generator)
        if method == "acet":
            radius = ATTACK_RADIUS * min(1, next(batch_numbers) / ramp_batch_count)
            noise = attack_images(
                model.eval(),
                noise,
                generator,
                create_initial_images(noise, torch.rand(len(noise), generator=generator) < 0.5),
                radius=radius,
                step_count=TRAINING_STEP_COUNT,
                step_size=TRAINING_PATH_LENGTH * radius / TRAINING_STEP_COUNT,
            )
            model.train()
        return noise

    return sample_noise
