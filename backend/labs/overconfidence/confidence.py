"""Softmax confidence, and the statistics that measure how well it detects out-of-distribution inputs."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from dynalens.backend.models.batching import preprocess_batch
from dynalens.backend.schema import FrozenSchema

BIN_EDGES = np.arange(21) / 20


class ConfidenceStatistics(FrozenSchema):
    mean: float  # mean maximum confidence (MMC)
    bin_fractions: tuple[float, ...]  # the histogram over `BIN_EDGES`
    # Detection of these inputs against in-distribution ones. None for the in-distribution set itself.
    auroc: float | None = None
    fpr95: float | None = None

    def compute_fraction_above(self, min_confidence: float) -> float:
        return float(np.dot(self.bin_fractions, BIN_EDGES[:-1] >= min_confidence))


@torch.no_grad()
def compute_probabilities(model: nn.Module, images: Tensor) -> Tensor:
    """Return float64 probabilities, so that values near 1 keep their order."""
    return model(preprocess_batch(model, images)).cpu().double().softmax(1)


def compute_confidences(model: nn.Module, images: Tensor) -> Tensor:
    return compute_probabilities(model, images).amax(1)


def summarize_confidences(
    confidences: ArrayLike, in_distribution_confidences: ArrayLike | None = None
) -> ConfidenceStatistics:
    from scipy.stats import mannwhitneyu  # imported lazily: the page only reads precomputed statistics

    values = np.asarray(confidences, float)
    bin_fractions = np.histogram(values, BIN_EDGES)[0] / len(values)
    auroc = fpr95 = None
    if in_distribution_confidences is not None:
        reference_values = np.asarray(in_distribution_confidences, float)
        auroc = mannwhitneyu(reference_values, values).statistic / (len(reference_values) * len(values))
        fpr95 = float(np.mean(values >= np.quantile(reference_values, 0.05)))
    return ConfidenceStatistics(
        mean=values.mean(), bin_fractions=tuple(bin_fractions.round(5)), auroc=auroc, fpr95=fpr95
    )
