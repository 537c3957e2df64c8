"""FRN on 1×1 maps: with a tiny ε it is a sign function, whose gradient vanishes almost everywhere."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from dynalens.backend.array_types import FloatArray
from dynalens.backend.labs.common.mlp import create_mlp, run_optimizer_step
from dynalens.backend.labs.common.synthetic_data import LabeledPoints, generate_points
from dynalens.backend.labs.common.validation import compute_point_accuracy
from dynalens.backend.layers.frn import TLU, FilterResponseNorm
from dynalens.backend.progress import ProgressWrapper

PAPER_EPSILON = 1e-6
EPSILONS = (1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.1, 1.0)
MAP_SIZES = (1, 2, 4, 8)
INPUT_LIMIT = 2  # transfer curves cover ±INPUT_LIMIT
LAYER_WIDTHS = (2, 32, 32, 2)
POINT_COUNT = 256  # in each of the training and validation sets
STEP_COUNT = 200
LEARNING_RATE = 0.01
OPTIMIZER_FACTORIES: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": partial(torch.optim.Adam, lr=LEARNING_RATE, fused=True),
    "sgd": partial(torch.optim.SGD, lr=LEARNING_RATE, momentum=0.9, fused=True),
}


class TransferCurve(NamedTuple):
    x: FloatArray
    output: FloatArray
    slope: FloatArray


class EpsilonRun(NamedTuple):
    losses: FloatArray  # before each step
    epsilons: FloatArray  # (steps, layers)
    validation_accuracy: float


def compute_transfer_curve(epsilon: float, map_size: int = 1) -> TransferCurve:
    """Vary one value of a `map_size`×`map_size` map, with the other values fixed at 1."""
    positive_x = torch.cat([torch.logspace(-4, -1, 31)[:-1], torch.linspace(0.1, INPUT_LIMIT, 39)]).double()
    x = torch.cat([-positive_x.flip(0), positive_x.new_zeros(1), positive_x]).requires_grad_()
    maps = F.pad(x[:, None], (0, map_size**2 - 1), value=1).view(-1, 1, map_size, map_size)
    output = FilterResponseNorm(1, eps=epsilon)(maps)[:, 0, 0, 0]
    [slope] = torch.autograd.grad(output.sum(), x)
    return TransferCurve(x.detach().numpy(), output.detach().numpy(), slope.numpy())


def compute_run_transfer_curves(runs: Mapping[str, EpsilonRun], map_size: int) -> dict[str, TransferCurve]:
    """Return each run's curve at the maximum ε of its first layer."""
    return {
        name: compute_transfer_curve(float(run.epsilons[:, 0].max()), map_size) for name, run in runs.items()
    }


def _get_effective_epsilon(norm: FilterResponseNorm) -> float:
    return norm.eps + (0 if norm.learned_eps is None else abs(norm.learned_eps.item()))


def train_frn_mlp(epsilon: float | None, optimizer_name: str, seed: int) -> EpsilonRun:
    """Train an MLP, whose units are 1×1 maps. If `epsilon` is None, each FRN layer learns its ε."""

    def create_frn_tlu(width: int) -> nn.Module:
        norm = FilterResponseNorm(width, eps=epsilon or PAPER_EPSILON, learn_eps=epsilon is None)
        return nn.Sequential(OrderedDict(norm=norm, act=TLU(width)))

    model = create_mlp(LAYER_WIDTHS, create_frn_tlu, seed)
    norms = [layer for layer in model.modules() if isinstance(layer, FilterResponseNorm)]
    x, labels = generate_points("spirals", 2 * POINT_COUNT, seed)
    optimizer = OPTIMIZER_FACTORIES[optimizer_name](model.parameters())
    losses, epsilons = [], []
    for _ in range(STEP_COUNT):
        epsilons.append([_get_effective_epsilon(norm) for norm in norms])
        loss = F.cross_entropy(model(x[:POINT_COUNT]), labels[:POINT_COUNT])
        losses.append(run_optimizer_step(optimizer, loss))
    validation_points = LabeledPoints(x[POINT_COUNT:], labels[POINT_COUNT:])
    return EpsilonRun(np.array(losses), np.array(epsilons), compute_point_accuracy(validation_points, model))


def compare_epsilons(
    selected_epsilon: float, optimizer_name: str, seed: int, progress: ProgressWrapper = iter
) -> dict[str, EpsilonRun]:
    """Train with the "paper", "selected" and "learned" ε, from the same initial weights."""
    epsilons = {"paper": PAPER_EPSILON, "selected": selected_epsilon, "learned": None}
    return {name: train_frn_mlp(epsilons[name], optimizer_name, seed) for name in progress(list(epsilons))}
