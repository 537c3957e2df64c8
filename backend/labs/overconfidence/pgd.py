"""Projected gradient (PGD) attacks that maximize a classifier's confidence."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from dynalens.backend.labs.overconfidence.confidence import compute_confidences
from dynalens.backend.models.batching import preprocess_batch
from dynalens.backend.training.train_step import compute_log_odds

ATTACK_RADIUS = 0.3  # ε, for pixels in [0, 1]
EVALUATION_STEP_COUNT = 200
EVALUATION_STEP_SIZE = ATTACK_RADIUS / 40
GRAY_LEVEL = 255 / 2


def maximize_confidence(
    classify: Callable[[Tensor], Tensor],
    inputs: Tensor,
    generator: torch.Generator,
    *,
    radius: float,
    step_count: int,
    step_size: float,
    value_range: tuple[float, float],
    initial_points: Tensor | None = None,
) -> Tensor:
    """Return the most confident iterate of projected gradient ascent, within L∞ `radius` of each input.

    Args:
        classify: Returns logits.
        initial_points: Projected onto the feasible set. The initialization is random where None or NaN.
    """
    per_sample_shape = -1, *[1] * (inputs.dim() - 1)
    lower_bounds = (inputs - radius).clamp(*value_range)
    upper_bounds = (inputs + radius).clamp(*value_range)
    initial_radii = radius * torch.rand(len(inputs), generator=generator).view(per_sample_shape)
    points = inputs + initial_radii * (2 * torch.rand(inputs.shape, generator=generator) - 1)
    if initial_points is not None:
        points = initial_points.where(initial_points.isfinite(), points)
    points = points.clamp(lower_bounds, upper_bounds)
    best_points = points
    best_log_odds = torch.full((len(inputs),), -torch.inf)
    for step in range(step_count + 1):
        with torch.set_grad_enabled(step < step_count):
            points = points.detach().requires_grad_()
            log_odds = compute_log_odds(classify(points))
        is_improved = (log_odds > best_log_odds).view(per_sample_shape)
        best_points = torch.where(is_improved, points.detach(), best_points)
        best_log_odds = torch.maximum(best_log_odds, log_odds.detach())
        if step < step_count:
            [gradient] = torch.autograd.grad(log_odds, points, torch.ones_like(log_odds))
            points = (points.detach() + step_size * gradient.sign()).clamp(lower_bounds, upper_bounds)
    return best_points


def attack_images(
    model: nn.Module,
    images: Tensor,
    generator: torch.Generator,
    initial_images: Tensor | None = None,
    *,
    radius: float = ATTACK_RADIUS,
    step_count: int = EVALUATION_STEP_COUNT,
    step_size: float = EVALUATION_STEP_SIZE,
) -> Tensor:
    """Attack `model`, in evaluation mode. Images are in [0, 255]; `radius` and `step_size` are for [0, 1]."""
    return maximize_confidence(
        lambda candidates: model(preprocess_batch(model, candidates)),
        images,
        generator,
        radius=255 * radius,
        step_count=step_count,
        step_size=255 * step_size,
        value_range=(0, 255),
        initial_points=initial_images,
    )


def create_initial_images(images: Tensor, is_gray: Tensor) -> Tensor:
    """Return `initial_images` for `attack_images`: gray where `is_gray`, else NaN for a random start.

    A model can learn to output a constant on noise, where a random start has no gradient.
    """
    return torch.where(is_gray, GRAY_LEVEL, torch.nan).view(-1, 1, 1, 1).expand_as(images)


def attack_with_restart(
    model: nn.Module, images: Tensor, generator: torch.Generator, step_count: int = EVALUATION_STEP_COUNT
) -> Tensor:
    """The evaluation attack: return the more confident result of a random start and a gray start."""
    repeated_images = images.repeat(2, 1, 1, 1)
    initial_images = create_initial_images(repeated_images, torch.arange(len(repeated_images)) >= len(images))
    attacked_images = attack_images(model, repeated_images, generator, initial_images, step_count=step_count)
    from_random, from_gray = attacked_images.chunk(2)
    is_random_better = compute_confidences(model, from_random) > compute_confidences(model, from_gray)
    return torch.where(is_random_better.view(-1, 1, 1, 1), from_random, from_gray)
