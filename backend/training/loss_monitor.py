"""Accumulates the training loss, to detect divergence and runs that stall at chance level."""

from typing import NamedTuple

import torch
from torch import Tensor

from dynalens.backend.training import distributed

DIVERGENCE_FACTOR = 100  # a loss of this many times max(chance_loss, 1) has diverged
MIN_LOSS_REDUCTION = 0.01  # the fraction of the reducible loss that counts as better than chance
MIN_REDUCIBLE_LOSS = 0.01  # if all images have the same target, the chance loss is already optimal


class LossSummary(NamedTuple):
    loss: float
    target_entropy: float  # the lower bound of the cross-entropy
    chance_loss: float  # the loss of always predicting the mean target

    @property
    def has_diverged(self) -> bool:
        return not self.loss < DIVERGENCE_FACTOR * max(self.chance_loss, 1)  # also true for NaN

    @property
    def is_at_chance(self) -> bool:
        reducible_loss = self.chance_loss - self.target_entropy
        return (
            reducible_loss > MIN_REDUCIBLE_LOSS
            and self.chance_loss - self.loss < MIN_LOSS_REDUCTION * reducible_loss
        )


class LossMonitor:
    """Sums the losses and targets of one epoch on the device."""

    def __init__(self) -> None:
        self._step_count = 0
        self._sums = torch.zeros(())  # of the loss, the target entropy, and each class's mean target

    def record_step(self, loss: Tensor, targets: Tensor) -> None:
        target_entropy = torch.special.entr(targets).sum(1).mean()
        self._sums = self._sums + torch.cat([loss[None], target_entropy[None], targets.mean(0)])
        self._step_count += 1

    def compute_summary(self) -> LossSummary:
        """Average over the recorded steps of all processes. This synchronizes the device."""
        total_step_count = self._step_count * distributed.get_world_size()
        means = distributed.all_reduce_sum(self._sums).cpu() / total_step_count
        return LossSummary(float(means[0]), float(means[1]), float(torch.special.entr(means[2:]).sum()))
