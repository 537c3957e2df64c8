"""Live predictions on images that belong to none of a model's classes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from torch import Tensor, nn

from dynalens.backend.array_types import UInt8Array
from dynalens.backend.data.transforms import resize_and_crop
from dynalens.backend.labs.common.seeding import create_generator
from dynalens.backend.labs.overconfidence.confidence import compute_confidences, compute_probabilities
from dynalens.backend.labs.overconfidence.ood_samples import TRAINING_METHODS, generate_noise_images
from dynalens.backend.labs.overconfidence.pgd import attack_with_restart
from dynalens.backend.labs.overconfidence.precomputed import load_digit_model
from dynalens.backend.models.metadata import get_model_metadata
from dynalens.backend.progress import ProgressWrapper

SYNTHETIC_IMAGE_SIZE = 128
SYNTHETIC_IMAGE_COUNT = 8
LIVE_STEP_COUNT = 40  # `EVALUATION_STEP_COUNT` would take seconds per page load
SATURATION_THRESHOLD = 0.999
PIXEL_SCALES = 1, 2, 5, 10, 30, 100, 1000, 10_000, 1_000_000  # α


class ImagePrediction(NamedTuple):
    image: UInt8Array
    label: str
    confidence: float


def generate_house_number(number: int, seed: int) -> Image.Image:
    """Draw `number` on a noisy background. SVHN's images cannot be redistributed."""
    generator = np.random.default_rng([number, seed])
    dark_color = generator.integers(0, 110, 3)
    light_color = generator.integers(150, 256, 3)
    if generator.random() < 0.5:
        background_color, text_color = dark_color, light_color
    else:
        background_color, text_color = light_color, dark_color
    background = background_color + generator.normal(0, 12, (SYNTHETIC_IMAGE_SIZE, SYNTHETIC_IMAGE_SIZE, 1))
    image = Image.fromarray(background.clip(0, 255).astype(np.uint8))
    center_x, center_y = SYNTHETIC_IMAGE_SIZE / 2 + generator.uniform(-5, 5, 2)
    ImageDraw.Draw(image).text(
        (center_x, center_y),
        str(number),
        tuple(text_color.tolist()),
        ImageFont.load_default(min(125, 180 // len(str(number)))),
        anchor="mm",
        stroke_width=int(generator.integers(1, 4)),
    )
    return image.filter(ImageFilter.GaussianBlur(generator.uniform(0.5, 1.5)))


def classify_synthetic_digits(model: nn.Module, seed: int) -> list[ImagePrediction]:
    """Return the predictions on generated house numbers, in order of decreasing confidence."""
    generator = create_generator(seed, "plates")
    numbers = torch.randint(1, 100, (SYNTHETIC_IMAGE_COUNT,), generator=generator).tolist()
    images = _resize_for_model(model, [generate_house_number(number, seed) for number in numbers])
    return sorted(_predict_labels(model, images), key=lambda prediction: -prediction.confidence)


def predict_with_digit_models(image: Image.Image, seed: int) -> dict[str, list[ImagePrediction]]:
    """Return, by training method, the predictions on a digit, `image`, noise and adversarial noise."""
    predictions = {}
    for method in TRAINING_METHODS:
        model = load_digit_model(method)
        generator = create_generator(seed, "noise")
        images = _resize_for_model(model, [generate_house_number((seed + 5) % 10, seed), image]).float()
        noise = generate_noise_images(images, generator)[:1]
        adversarial_noise = attack_with_restart(model, noise, generator, LIVE_STEP_COUNT)
        predictions[method] = _predict_labels(model, torch.cat([images, noise, adversarial_noise]))
    return predictions


def compute_confidence_by_scale(
    models: Mapping[str, nn.Module],
    image: Image.Image,
    *,
    clip: bool = False,
    progress: ProgressWrapper = iter,
) -> dict[str, list[float]]:
    """Multiply the pixels of `image` by each of `PIXEL_SCALES`. With `clip`, clamp the products to 255."""
    confidences = {}
    for name in progress(list(models)):
        model = models[name]
        images = torch.tensor(PIXEL_SCALES).view(-1, 1, 1, 1) * _resize_for_model(model, [image]).float()
        confidences[name] = compute_confidences(model, images.clamp(max=255) if clip else images).tolist()
    return confidences


def is_saturated(confidence_by_scale: Sequence[float]) -> bool:
    """Whether the confidence at the largest scale reaches `SATURATION_THRESHOLD`."""
    return confidence_by_scale[-1] >= SATURATION_THRESHOLD


def count_saturated_models(confidence_curves: Iterable[Sequence[float]]) -> int:
    return sum(map(is_saturated, confidence_curves))


def _predict_labels(model: nn.Module, images: Tensor) -> list[ImagePrediction]:
    probabilities = compute_probabilities(model, images)
    labels = get_model_metadata(model).get_labels(probabilities.shape[1])
    return [
        ImagePrediction(image.round().byte().numpy(), labels[int(row.argmax())], float(row.max()))
        for image, row in zip(images.float(), probabilities, strict=True)
    ]


def _resize_for_model(model: nn.Module, images: Sequence[Image.Image]) -> Tensor:
    preprocessing = get_model_metadata(model).preprocessing
    return torch.from_numpy(np.stack([resize_and_crop(image, preprocessing) for image in images]))
