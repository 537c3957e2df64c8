"""Compares DY-ReLU with ReLU on 2D points, including a ReLU baseline of matching parameter count."""

from itertools import count
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from dynalens.backend.array_types import FloatArray
from dynalens.backend.labs.common.mlp import create_mlp, run_optimizer_step
from dynalens.backend.labs.common.synthetic_data import LabeledPoints, make_plane_grid
from dynalens.backend.labs.common.validation import compute_point_accuracy, generate_point_splits
from dynalens.backend.layers.activations import ACTIVATIONS
from dynalens.backend.layers.dyrelu import DyReLU
from dynalens.backend.models.profiling import count_parameters
from dynalens.backend.progress import ProgressWrapper

TRAINING_POINT_COUNT = 300
LEARNING_RATE = 0.02
GRID_LIMIT = 1.15
GRID_SIZE = 44
# Denser early in training, when the decision boundary changes fastest.
SNAPSHOT_STEPS = (0, 3, 6, 10, 15, 20, 30, 40, 55, 70, 90, 120, 150, 200, 250, 300)


class ModelResult(NamedTuple):
    width: int
    parameter_count: int
    validation_accuracies: FloatArray  # (snapshots,)
    probability_grids: FloatArray  # (snapshots, GRID_SIZE²): the probability of class 1


class BaselineComparison(NamedTuple):
    training_points: LabeledPoints
    ticks: FloatArray
    results: dict[str, ModelResult]  # with the keys of `create_models`


def create_models(width: int, seed: int) -> dict[str, nn.Sequential]:
    """Return the "static", "dynamic" and "wide" MLPs.

    "static" and "dynamic" compute the same function at initialization.
    "wide" is the narrowest ReLU model with at least as many parameters as "dynamic".
    """

    def create_relu_model(hidden_width: int) -> nn.Sequential:
        return create_mlp((2, hidden_width, hidden_width, 2), ACTIVATIONS["relu"].create_module, seed)

    dynamic_model = create_mlp((2, width, width, 2), DyReLU, seed)
    for layer in dynamic_model:
        if isinstance(layer, DyReLU):
            layer.reset_to_relu()
    min_parameter_count = count_parameters(dynamic_model)
    candidates = map(create_relu_model, count(width))
    wide_model = next(model for model in candidates if count_parameters(model) >= min_parameter_count)
    return {"static": create_relu_model(width), "dynamic": dynamic_model, "wide": wide_model}


def compare_with_static_baseline(
    dataset_name: str, width: int, seed: int, progress: ProgressWrapper = iter
) -> BaselineComparison:
    training_points, validation_points = generate_point_splits(dataset_name, TRAINING_POINT_COUNT, seed)
    ticks, grid_points = make_plane_grid(GRID_LIMIT, GRID_SIZE)
    models = create_models(width, seed)
    optimizers = {
        name: torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True)
        for name, model in models.items()
    }
    accuracies: dict[str, list[float]] = {name: [] for name in models}
    probability_grids: dict[str, list[FloatArray]] = {name: [] for name in models}
    for step in progress(range(SNAPSHOT_STEPS[-1] + 1)):
        for name, model in models.items():
            if step > 0:
                loss = F.cross_entropy(model(training_points.x), training_points.labels)
                run_optimizer_step(optimizers[name], loss)
            if step in SNAPSHOT_STEPS:
                with torch.no_grad():
                    accuracies[name].append(compute_point_accuracy(validation_points, model))
                    probability_grids[name].append(model(grid_points).softmax(1)[:, 1].numpy())
    results = {
        name: ModelResult(
            width=len(model.get_parameter("linear1.bias")),
            parameter_count=count_parameters(model),
            validation_accuracies=np.array(accuracies[name]),
            probability_grids=np.stack(probability_grids[name]),
        )
        for name, model in models.items()
    }
    return BaselineComparison(training_points, ticks.numpy(), results)
