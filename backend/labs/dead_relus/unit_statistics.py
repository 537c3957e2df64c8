"""Activity and gradient statistics of an MLP's hidden units.

A unit is active on a point if its pre-activation exceeds its threshold: τ for a TLU, and 0 otherwise.
It is always negative if it is active on no training point, and dead if its slope is also 0 on all of them,
so that no gradient passes through it. Unit indices run through the hidden layers, first to last.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dynalens.backend.array_types import BoolArray, FloatArray
from dynalens.backend.labs.common.synthetic_data import LabeledPoints, make_plane_grid
from dynalens.backend.labs.common.validation import compute_point_accuracy
from dynalens.backend.layers.frn import TLU

GRID_LIMIT = 2.0
GRID_SIZE = 80
SPARSE_EXAMPLE_FRACTION = 0.1  # the target for the example unit's active fraction


class UnitSnapshot(NamedTuple):
    """The loss and the gradients are those of the mean over all training points."""

    loss: float
    validation_accuracy: float
    is_always_negative: BoolArray  # (units,): includes the dead units
    is_dead: BoolArray  # (units,)
    gradient_norms: FloatArray  # (units,): over a unit's incoming weights and bias
    threshold_gradient_norms: FloatArray | None  # (units,): for τ; None without TLUs


class UnitActivity(NamedTuple):
    is_active: BoolArray  # (units, training points)
    is_active_on_grid: BoolArray  # (units, GRID_SIZE²), at the points of `make_plane_grid`
    is_dead: BoolArray  # (units,)
    zero_fraction: float  # of all outputs, those exactly equal to the threshold
    ablated_accuracy: float  # validation accuracy with always-negative units' outputs set to the threshold

    @property
    def active_fractions(self) -> FloatArray:
        """The fraction of training points on which each unit is active."""
        return self.is_active.mean(axis=1)

    @property
    def sparse_example(self) -> int | None:
        """Of the units with an active fraction in (0, 0.5), the nearest to `SPARSE_EXAMPLE_FRACTION`."""
        fractions = self.active_fractions
        units = np.flatnonzero((fractions > 0) & (fractions < 0.5)).tolist()
        return min(units, key=lambda unit: abs(fractions[unit] - SPARSE_EXAMPLE_FRACTION), default=None)

    @property
    def inactive_example(self) -> int | None:
        """The always-negative unit that is active on the largest area of the grid, away from the data."""
        units = np.flatnonzero(self.active_fractions == 0).tolist()
        return max(units, key=lambda unit: self.is_active_on_grid[unit].sum(), default=None)


def record_unit_snapshot(
    model: nn.Sequential, training_points: LabeledPoints, validation_points: LabeledPoints
) -> UnitSnapshot:
    loss = F.cross_entropy(model(training_points.x), training_points.labels)
    parameters = list(model.parameters())
    gradients: dict[Tensor, Tensor] = dict(
        zip(parameters, torch.autograd.grad(loss, parameters), strict=True)
    )
    incoming_gradients = [
        torch.column_stack([gradients[linear.weight], gradients[linear.bias]])
        for linear, _ in _iterate_hidden_layers(model)
    ]
    threshold_norms = [gradients[layer.tau].abs() for layer in model if isinstance(layer, TLU)]
    return UnitSnapshot(
        loss=loss.item(),
        validation_accuracy=compute_point_accuracy(validation_points, model),
        is_always_negative=~_compute_active_mask(model, training_points.x).any(dim=1).numpy(),
        is_dead=_find_dead_units(model, training_points.x),
        gradient_norms=torch.cat([rows.double().norm(dim=1) for rows in incoming_gradients]).numpy(),
        threshold_gradient_norms=torch.cat(threshold_norms).numpy() if threshold_norms else None,
    )


def measure_unit_activity(
    model: nn.Sequential, training_points: LabeledPoints, validation_points: LabeledPoints
) -> UnitActivity:
    input_margins, output_margins = _compute_margins(model, training_points.x)
    is_active = input_margins > 0
    _, grid_points = make_plane_grid(GRID_LIMIT, GRID_SIZE)
    ablated_model = partial(_run_with_ablation, model, ~is_active.any(dim=1))
    return UnitActivity(
        is_active=is_active.numpy(),
        is_active_on_grid=_compute_active_mask(model, grid_points).numpy(),
        is_dead=_find_dead_units(model, training_points.x),
        zero_fraction=(output_margins == 0).float().mean().item(),
        ablated_accuracy=compute_point_accuracy(validation_points, ablated_model),
    )


def _iterate_hidden_layers(model: nn.Sequential) -> Iterator[tuple[Any, nn.Module]]:
    """Yield each hidden layer's `nn.Linear` and activation."""
    layers = list(model)
    return zip(layers[:-1:2], layers[1::2], strict=True)


def _get_threshold(activation: nn.Module) -> Tensor | float:
    return activation.tau if isinstance(activation, TLU) else 0.0


@torch.no_grad()
def _compute_margins(model: nn.Sequential, x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the pre-activations and the outputs minus their thresholds, each of shape (units, points)."""
    input_margins, output_margins = [], []
    for linear, activation in _iterate_hidden_layers(model):
        z = linear(x)
        x = activation(z)
        input_margins.append(z - _get_threshold(activation))
        output_margins.append(x - _get_threshold(activation))
    return torch.cat(input_margins, dim=1).T, torch.cat(output_margins, dim=1).T


def _compute_active_mask(model: nn.Sequential, x: Tensor) -> Tensor:
    input_margins, _ = _compute_margins(model, x)
    return input_margins > 0


def _find_dead_units(model: nn.Sequential, x: Tensor) -> BoolArray:
    """Return a mask of the units whose activation has slope 0 at every point of `x`."""
    slopes: list[Tensor] = []
    for linear, activation in _iterate_hidden_layers(model):
        z = linear(x)
        x = activation(z)
        slopes += torch.autograd.grad(x.sum(), z)
    return ~torch.cat(slopes, dim=1).any(dim=0).numpy()


def _run_with_ablation(model: nn.Sequential, unit_mask: Tensor, x: Tensor) -> Tensor:
    """Run `model` with the output of each unit in `unit_mask` replaced by its threshold."""
    for linear, activation in _iterate_hidden_layers(model):
        layer_mask, unit_mask = unit_mask[: linear.out_features], unit_mask[linear.out_features :]
        x = torch.where(layer_mask, _get_threshold(activation), activation(linear(x)))
    return model[-1](x)
