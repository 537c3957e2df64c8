"""Scores a formula by the validation accuracy of a small MLP that uses it as its activation.

Python overhead dominates at this size, so the models are stacked and trained with batched matrix products.
No operation mixes models, so one that diverges does not affect the others.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from dynalens.backend.labs.common.mlp import run_optimizer_step
from dynalens.backend.labs.common.seeding import create_generator
from dynalens.backend.labs.common.synthetic_data import generate_points
from dynalens.backend.labs.formulas.expression import INITIAL_BETA, Formula

MLP_WIDTHS = 2, 12, 12, 1
STEP_COUNT = 80
LEARNING_RATE = 0.04
TRAINING_SIZE = 128
VALIDATION_SIZE = 400
NOISE_STD = 0.07
CHANCE_ACCURACY = 0.5


class Score(NamedTuple):
    accuracy: float  # `CHANCE_ACCURACY` if training diverged
    loss: float
    has_diverged: bool

    @property
    def sort_key(self) -> tuple[bool, float, float]:
        """Greater is better."""
        return not self.has_diverged, self.accuracy, -self.loss


def create_initial_weights(seed: int) -> list[Tensor]:
    """Return each layer's weight (in, out) and bias (1, out), from PyTorch's default distribution."""
    generator = create_generator(seed, "weights")
    return [
        (2 * torch.rand(row_count, out_features, generator=generator) - 1) * in_features**-0.5
        for in_features, out_features in pairwise(MLP_WIDTHS)
        for row_count in (in_features, 1)
    ]


def generate_task_data(dataset_name: str, seed: int) -> tuple[Tensor, Tensor]:
    """Return inputs with a standard deviation of about 1, and labels. The training rows come first."""
    points = generate_points(dataset_name, TRAINING_SIZE + VALIDATION_SIZE, seed, NOISE_STD)
    return 2 * points.x, points.labels.float()


def score_formulas(formulas: Sequence[Formula], dataset_name: str, seeds: Sequence[int]) -> list[list[Score]]:
    """Return scores indexed by formula, then by seed. A seed determines the data and the initial weights."""
    seed_count = len(seeds)

    def stack_per_model(tensors_by_seed: Sequence[Sequence[Tensor]]) -> list[Tensor]:
        return [torch.stack(tensors * len(formulas)) for tensors in zip(*tensors_by_seed, strict=True)]

    inputs, labels = stack_per_model([generate_task_data(dataset_name, seed) for seed in seeds])
    weights = stack_per_model([create_initial_weights(seed) for seed in seeds])
    betas = [torch.full((len(inputs), 1, width), INITIAL_BETA) for width in MLP_WIDTHS[1:-1]]
    parameters = [tensor.requires_grad_() for tensor in weights + betas]

    def compute_logits_and_losses(rows: slice) -> tuple[Tensor, Tensor]:
        x = torch.baddbmm(weights[1], inputs[:, rows], weights[0])
        for weight, bias, beta in zip(weights[2::2], weights[3::2], betas, strict=True):
            activations = map(Formula.evaluate, formulas, x.split(seed_count), beta.split(seed_count))
            x = torch.baddbmm(bias, torch.cat(list(activations)), weight)
        logits = x.squeeze(2)
        return logits, F.binary_cross_entropy_with_logits(logits, labels[:, rows], reduction="none").mean(1)

    optimizer = torch.optim.Adam(parameters, LEARNING_RATE, fused=True)
    for _ in range(STEP_COUNT):
        run_optimizer_step(optimizer, compute_logits_and_losses(slice(TRAINING_SIZE))[1].sum())
    with torch.no_grad():
        logits, losses = compute_logits_and_losses(slice(TRAINING_SIZE, None))
    accuracies = ((logits > 0) == labels[:, TRAINING_SIZE:]).double().mean(1)
    scores = [
        Score(accuracy.item(), loss.item(), has_diverged=False)
        if loss.isfinite()
        else Score(CHANCE_ACCURACY, torch.inf, has_diverged=True)
        for accuracy, loss in zip(accuracies, losses, strict=True)
    ]
    return [scores[offset : offset + seed_count] for offset in range(0, len(scores), seed_count)]
