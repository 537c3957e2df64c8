"""TLU equals ReLU(y − τ) + τ. Trains a TLU model and an initially equivalent ReLU model, which diverge."""

import copy
from collections import OrderedDict
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dynalens.backend.array_types import FloatArray
from dynalens.backend.labs.common.mlp import initialize_weights, run_optimizer_step
from dynalens.backend.labs.normalization.feature_batch import load_sample_crops
from dynalens.backend.layers.broadcasting import broadcast_over_positions
from dynalens.backend.layers.frn import TLU, FilterResponseNorm
from dynalens.backend.progress import ProgressWrapper

THRESHOLDS = tuple(quarters / 4 for quarters in range(-4, 5))
CHANNEL_COUNT = 8
THUMBNAIL_SIZE = 8
STEP_COUNT = 60
LEARNING_RATE = 0.01
MOMENTUM = 0.9
LOGIT_TOLERANCE = 1e-10  # a smaller difference is a rounding error


class ShiftedReLU(TLU):
    def forward(self, x: Tensor) -> Tensor:
        tau = broadcast_over_positions(self.tau, x)
        return F.relu(x - tau) + tau


class EquivalenceResult(NamedTuple):
    losses: dict[str, FloatArray]  # before each step, for the models "tlu", "shifted" and "relu"
    logit_differences: dict[str, FloatArray]  # likewise: the maximum absolute difference from "tlu"
    beta_gradient: FloatArray  # per channel at the first step; comes from the values above τ
    tau_gradient: FloatArray  # likewise; comes from the values below τ

    @property
    def is_initially_equivalent(self) -> bool:
        return bool(self.logit_differences["relu"][0] < LOGIT_TOLERANCE)


def create_thumbnail_batch() -> tuple[Tensor, Tensor]:
    """Return downscaled crops of the sample images, and each crop's sample index as its label."""
    crops = torch.from_numpy(load_sample_crops())
    x = crops.flatten(0, 1).permute(0, 3, 1, 2).double() / 127.5 - 1
    return F.adaptive_avg_pool2d(x, THUMBNAIL_SIZE).contiguous(), torch.arange(len(x)) % crops.shape[1]


def create_tlu_model(next_layer: str, tau: float, seed: int, activation_class: type[TLU] = TLU) -> nn.Module:
    """Create a CNN with no padding: a padded zero does not shift with τ, which no bias can compensate.

    Args:
        next_layer: The convolution after the TLU has a "bias", "no_bias", or a "batchnorm" after it.
    """
    activation = activation_class(CHANNEL_COUNT)
    nn.init.constant_(activation.tau, tau)
    second_norm_class = nn.BatchNorm2d if next_layer == "batchnorm" else FilterResponseNorm
    class_count = len(load_sample_crops()[0])
    # `initialize_weights` seeds each layer from its name.
    layers = OrderedDict[str, nn.Module](
        first=nn.Conv2d(3, CHANNEL_COUNT, 3, bias=False),
        norm=FilterResponseNorm(CHANNEL_COUNT),
        act=activation,
        second=nn.Conv2d(CHANNEL_COUNT, 2 * CHANNEL_COUNT, 3, bias=next_layer == "bias"),
        second_norm=second_norm_class(2 * CHANNEL_COUNT),
        second_act=nn.ReLU(),
        flat=nn.Flatten(),
        head=nn.Linear(2 * CHANNEL_COUNT * (THUMBNAIL_SIZE - 4) ** 2, class_count),
    )
    # In float32, rounding errors alone would make two equivalent models diverge.
    return initialize_weights(nn.Sequential(layers), seed).double()


@torch.no_grad()
def convert_to_relu_model(tlu_model: nn.Module) -> nn.Module:
    """Return a copy with the inner −τ folded into FRN's β, and the outer +τ into the next bias, if any."""
    model: Any = copy.deepcopy(tlu_model)
    model.norm.bias -= model.act.tau
    if model.second.bias is not None:
        model.second.bias += model.second.weight.sum((2, 3)) @ model.act.tau
    model.act = nn.ReLU()
    return model


def train_equivalent_models(
    next_layer: str, tau: float, seed: int, progress: ProgressWrapper = iter
) -> EquivalenceResult:
    x, labels = create_thumbnail_batch()
    tlu_model: Any = create_tlu_model(next_layer, tau, seed)
    models = {
        "tlu": tlu_model,
        "shifted": create_tlu_model(next_layer, tau, seed, ShiftedReLU),
        "relu": convert_to_relu_model(tlu_model),
    }
    beta_gradient, tau_gradient = torch.autograd.grad(
        F.cross_entropy(tlu_model(x), labels), [tlu_model.norm.bias, tlu_model.act.tau]
    )
    optimizer = torch.optim.SGD(nn.ModuleDict(models).parameters(), LEARNING_RATE, MOMENTUM, fused=True)
    losses, logit_differences = [], []
    for _ in progress(range(STEP_COUNT)):
        logits = torch.stack([model(x) for model in models.values()])
        step_losses = torch.stack([F.cross_entropy(model_logits, labels) for model_logits in logits])
        # The models share no parameters, so the sum trains each independently.
        run_optimizer_step(optimizer, step_losses.sum())
        losses.append(step_losses.tolist())
        logit_differences.append((logits - logits[0]).abs().amax((1, 2)).tolist())
    return EquivalenceResult(
        losses=dict(zip(models, np.transpose(losses), strict=True)),
        logit_differences=dict(zip(models, np.transpose(logit_differences), strict=True)),
        beta_gradient=beta_gradient.numpy(),
        tau_gradient=tau_gradient.numpy(),
    )


@torch.no_grad()
def compute_activation_curves(tau: float) -> tuple[FloatArray, dict[str, FloatArray]]:
    """Return inputs and each model's activations. Those of "relu" include the −τ that is folded into β."""
    y = torch.linspace(-2, 2, 17)[:, None]
    tlu, shifted_relu = TLU(1), ShiftedReLU(1)
    tlu.tau[:] = shifted_relu.tau[:] = tau
    outputs = {"tlu": tlu(y), "shifted": shifted_relu(y), "relu": F.relu(y - tau)}
    return y[:, 0].numpy(), {name: output[:, 0].numpy() for name, output in outputs.items()}
