"""Trains an MLP on two moons with each training method, and evaluates it far from the training data."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dynalens.backend.labs.common.mlp import create_mlp, run_optimizer_step
from dynalens.backend.labs.common.seeding import create_generator
from dynalens.backend.labs.common.synthetic_data import LabeledPoints, generate_points, make_plane_grid
from dynalens.backend.labs.common.validation import compute_point_accuracy
from dynalens.backend.labs.overconfidence.ood_samples import TRAINING_METHODS
from dynalens.backend.labs.overconfidence.pgd import maximize_confidence
from dynalens.backend.progress import ProgressWrapper

LAYER_WIDTHS = 2, 64, 64, 2
TRAINING_POINT_COUNT = 128
VALIDATION_POINT_COUNT = 1000
STEP_COUNT = 400
LEARNING_RATE = 0.02
ATTACK_STEP_COUNT = 4
AXIS_LIMITS = 1.5, 3, 10, 100, 1000, 100_000  # each probability grid covers ± one of these
GRID_SIZE = 56


class ProbabilityGrid(NamedTuple):
    ticks: Tensor
    probabilities: Tensor  # of class 1, at each grid point

    @property
    def mean_confidence(self) -> float:
        return float(torch.maximum(self.probabilities, 1 - self.probabilities).mean())


class TwoMoonsResult(NamedTuple):
    training_points: LabeledPoints
    noise_limit: float
    grids: dict[str, list[ProbabilityGrid]]  # by method, for each of `AXIS_LIMITS`
    validation_accuracies: dict[str, float]  # by method


def train_two_moons(
    noise_limit: float, attack_radius: float, seed: int, progress: ProgressWrapper = iter
) -> TwoMoonsResult:
    """The noise is uniform within ±`noise_limit`, and ACET perturbs it by up to `attack_radius`."""
    points = generate_points("moons", TRAINING_POINT_COUNT, seed)
    generator = create_generator(seed, "noise")
    models = {method: create_mlp(LAYER_WIDTHS, lambda _: nn.ReLU(), seed) for method in TRAINING_METHODS}
    parameters = [parameter for model in models.values() for parameter in model.parameters()]
    optimizer = torch.optim.Adam(parameters, LEARNING_RATE, fused=True)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEP_COUNT)
    for _ in progress(range(STEP_COUNT)):
        noise = noise_limit * (2 * torch.rand(2 * TRAINING_POINT_COUNT, 2, generator=generator) - 1)
        adversarial_noise = maximize_confidence(
            models["acet"],
            noise,
            generator,
            radius=attack_radius,
            step_count=ATTACK_STEP_COUNT,
            step_size=0.8 * attack_radius,
            value_range=(-noise_limit, noise_limit),
        )
        losses = [F.cross_entropy(model(points.x), points.labels) for model in models.values()]
        losses.append(_compute_ood_loss(models["ceda"], noise))
        losses.append(_compute_ood_loss(models["acet"], adversarial_noise))
        run_optimizer_step(optimizer, torch.stack(losses).sum())
        scheduler.step()
    validation_points = generate_points("moons", VALIDATION_POINT_COUNT, seed + 1)
    return TwoMoonsResult(
        training_points=points,
        noise_limit=noise_limit,
        grids={method: _compute_probability_grids(model) for method, model in models.items()},
        validation_accuracies={
            method: compute_point_accuracy(validation_points, model) for method, model in models.items()
        },
    )


def _compute_ood_loss(model: nn.Module, x: Tensor) -> Tensor:
    return model(x).log_softmax(1).amax(1).mean()


@torch.no_grad()
def _compute_probability_grids(model: nn.Module) -> list[ProbabilityGrid]:
    plane_grids = (make_plane_grid(axis_limit, GRID_SIZE) for axis_limit in AXIS_LIMITS)
    return [ProbabilityGrid(ticks, model(x).softmax(1)[:, 1]) for ticks, x in plane_grids]
