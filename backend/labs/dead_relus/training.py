"""Trains one small MLP per activation function, with identical initial weights and batches."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from dynalens.backend.array_types import BoolArray, FloatArray, IndexArray
from dynalens.backend.labs.common.mlp import create_mlp, run_optimizer_step
from dynalens.backend.labs.common.seeding import create_generator
from dynalens.backend.labs.common.synthetic_data import LabeledPoints
from dynalens.backend.labs.common.validation import generate_point_splits
from dynalens.backend.labs.dead_relus.unit_statistics import (
    UnitActivity,
    UnitSnapshot,
    measure_unit_activity,
    record_unit_snapshot,
)
from dynalens.backend.layers.activations import ACTIVATIONS
from dynalens.backend.layers.frn import TLU
from dynalens.backend.progress import ProgressWrapper

ACTIVATION_FACTORIES = {
    name: ACTIVATIONS[name].create_module for name in ("relu", "leaky_relu", "swish", "mish")
} | {"tlu": TLU}
HIDDEN_WIDTH = 32
UNIT_COUNT = 2 * HIDDEN_WIDTH
TRAINING_POINT_COUNT = 256
BATCH_SIZE = 32
OUTLIER_DISTANCE = 30.0  # the other points lie within about 1 of the origin
SNAPSHOT_STEPS = range(0, 301, 10)
DIVERGENCE_THRESHOLD = 1e6  # of the loss


class DeadReLUConfig(NamedTuple):
    optimizer: str = "sgd"
    learning_rate: float = 0.05
    initial_bias: float = 0.0  # of every hidden unit
    outlier_count: int = 0
    seed: int = 0


@dataclass
class TrainingRun:
    snapshots: list[UnitSnapshot] = field(default_factory=list)  # at SNAPSHOT_STEPS, until divergence
    divergence_step: int | None = None
    final_activity: UnitActivity | None = None  # None after divergence

    @property
    def is_dead(self) -> BoolArray:
        """Shape (snapshots, units)."""
        return np.stack([snapshot.is_dead for snapshot in self.snapshots])

    @property
    def is_always_negative(self) -> BoolArray:
        """Shape (snapshots, units)."""
        return np.stack([snapshot.is_always_negative for snapshot in self.snapshots])

    @property
    def is_revived(self) -> BoolArray:
        """Shape (snapshots, units): active at this snapshot, but always negative at an earlier one."""
        return np.logical_or.accumulate(self.is_always_negative) & ~self.is_always_negative

    @property
    def dead_counts(self) -> IndexArray:
        return self.is_dead.sum(axis=1)

    @property
    def always_negative_counts(self) -> IndexArray:
        return self.is_always_negative.sum(axis=1)

    @property
    def validation_accuracies(self) -> FloatArray:
        return np.array([snapshot.validation_accuracy for snapshot in self.snapshots])


class ActivationComparison(NamedTuple):
    inliers: LabeledPoints  # the training points, without the outliers
    runs: dict[str, TrainingRun]


def append_outliers(points: LabeledPoints, count: int, seed: int) -> LabeledPoints:
    """Append `count` points at `OUTLIER_DISTANCE`, in random directions independent of their labels."""
    directions = F.normalize(torch.randn(count, 2, generator=create_generator(seed, "outliers")), dim=1)
    x = torch.cat([points.x, OUTLIER_DISTANCE * directions])
    return LabeledPoints(x, torch.cat([points.labels, torch.arange(count) % 2]))


@torch.no_grad()
def create_model(activation_name: str, initial_bias: float, seed: int) -> nn.Sequential:
    widths = (2, HIDDEN_WIDTH, HIDDEN_WIDTH, 2)
    model = create_mlp(widths, ACTIVATION_FACTORIES[activation_name], seed, use_kaiming_init=True)
    for path in ("linear1.bias", "linear2.bias"):
        model.get_parameter(path).fill_(initial_bias)
    return model


def compare_activations(config: DeadReLUConfig, progress: ProgressWrapper = iter) -> ActivationComparison:
    inliers, validation_points = generate_point_splits("moons", TRAINING_POINT_COUNT, config.seed)
    training_points = append_outliers(inliers, config.outlier_count, config.seed)
    models = {name: create_model(name, config.initial_bias, config.seed) for name in ACTIVATION_FACTORIES}
    optimizers = {name: _create_optimizer(model, config) for name, model in models.items()}
    runs = {
        name: TrainingRun([record_unit_snapshot(model, training_points, validation_points)])
        for name, model in models.items()
    }
    generator = create_generator(config.seed, "batches")
    for step in progress(range(1, SNAPSHOT_STEPS[-1] + 1)):
        indices = torch.randint(len(training_points.x), (BATCH_SIZE,), generator=generator)
        x, labels = training_points.x[indices], training_points.labels[indices]
        for name, model in list(models.items()):
            loss = run_optimizer_step(optimizers[name], F.cross_entropy(model(x), labels))
            snapshot = None
            if step in SNAPSHOT_STEPS:
                snapshot = record_unit_snapshot(model, training_points, validation_points)
            if _has_diverged(loss) or (snapshot is not None and _has_diverged(snapshot.loss)):
                runs[name].divergence_step = step
                del models[name]
            elif snapshot is not None:
                runs[name].snapshots.append(snapshot)
    for name, model in models.items():
        runs[name].final_activity = measure_unit_activity(model, training_points, validation_points)
    return ActivationComparison(inliers, runs)


def compute_negative_slopes() -> tuple[FloatArray, dict[str, FloatArray]]:
    """Return a grid of negative inputs, and each activation's derivative on it."""
    x = torch.linspace(-8, -0.01, 160)[:, None].requires_grad_()
    slopes = {}
    for name, create_activation in ACTIVATION_FACTORIES.items():
        [gradient] = torch.autograd.grad(create_activation(1)(x).sum(), x)
        slopes[name] = gradient[:, 0].numpy()
    return x.detach()[:, 0].numpy(), slopes


def _create_optimizer(model: nn.Module, config: DeadReLUConfig) -> torch.optim.Optimizer:
    if config.optimizer == "adam":
        return torch.optim.Adam(model.parameters(), config.learning_rate, fused=True)
    return torch.optim.SGD(model.parameters(), config.learning_rate, momentum=0.9, fused=True)


def _has_diverged(loss: float) -> bool:
    return not loss < DIVERGENCE_THRESHOLD  # unlike >=, also true for NaN
