"""Two-class datasets of 2D points, and a grid on which to evaluate a model."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from dynalens.backend.labs.common.seeding import create_generator

DATASET_NAMES = "moons", "rings", "spirals", "checks"


class LabeledPoints(NamedTuple):
    x: Tensor  # (N, 2), within about ±1
    labels: Tensor  # (N,), alternating 0 and 1


def generate_points(dataset_name: str, count: int, seed: int, noise_std: float = 0.04) -> LabeledPoints:
    generator = create_generator(seed, dataset_name)
    labels = torch.arange(count) % 2
    u1, u2, u3 = torch.rand(3, count, generator=generator)
    class_sign = 1 - 2 * labels
    match dataset_name:
        case "moons":
            angle = math.pi * u1
            x = class_sign * torch.stack([angle.cos() - 0.5, angle.sin() - 0.25]) / 1.5
        case "rings":
            x = (0.35 + 0.55 * labels) * _make_unit_vectors(2 * math.pi * u1)
        case "spirals":
            x = class_sign * (0.1 + 0.85 * u1.sqrt()) * _make_unit_vectors(2.5 * math.pi * u1.sqrt())
        case "checks":
            quadrant_sign = torch.where(u3 < 0.5, 1, -1)
            x = quadrant_sign * torch.stack([0.08 + 0.85 * u1, class_sign * (0.08 + 0.85 * u2)])
        case _:
            raise ValueError(f"dataset_name must be one of {list(DATASET_NAMES)}, got {dataset_name!r}.")
    return LabeledPoints(x.T + noise_std * torch.randn(count, 2, generator=generator), labels)


def _make_unit_vectors(angle: Tensor) -> Tensor:
    return torch.stack([angle.cos(), angle.sin()])


def make_plane_grid(axis_limit: float, grid_size: int) -> tuple[Tensor, Tensor]:
    """Return the axis ticks over ±`axis_limit`, and the (grid_size², 2) points, with x₁ varying fastest."""
    ticks = torch.linspace(-axis_limit, axis_limit, grid_size)
    return ticks, torch.cartesian_prod(ticks, ticks).flip(1)
