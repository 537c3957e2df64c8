"""Compares the branch weights of Selective Kernel units across images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dynalens.backend.analysis.tracing.trace import Trace
from dynalens.backend.array_types import FloatArray
from dynalens.backend.instrumentation.layer_records import SelectiveKernelRecord


@dataclass(frozen=True, eq=False)
class UnitComparison:
    """One Selective Kernel unit, traced on one or more images."""

    layers: tuple[SelectiveKernelRecord, ...]  # one record per image

    @property
    def name(self) -> str:
        return self.layers[0].name

    @property
    def branch_names(self) -> list[str]:
        return [f"{size}×{size}" for size in self.layers[0].kernel_sizes]

    @property
    def widest_branch_weights(self) -> FloatArray:
        """The weight of the last branch, which has the widest kernel: (images, channels)."""
        return np.stack([layer.attention[:, -1] for layer in self.layers])

    @property
    def channel_scores(self) -> FloatArray:
        """The range of each channel's weight across images or, for one image, its distance from uniform."""
        weights = self.widest_branch_weights
        if len(weights) > 1:
            return np.ptp(weights, axis=0)
        return np.abs(weights[0] - 1 / len(self.branch_names))

    @property
    def ranking(self) -> NDArray[np.intp]:
        """Channel indices, by descending `channel_scores`."""
        return np.argsort(-self.channel_scores, kind="stable")

    @property
    def score(self) -> float:
        return float(self.channel_scores.mean())


def compare_attention(traces: Sequence[Trace]) -> list[UnitComparison]:
    """Return one comparison per Selective Kernel unit. All `traces` must come from the same model."""
    layers_by_trace = (trace.filter_layers(SelectiveKernelRecord) for trace in traces)
    return [UnitComparison(layers) for layers in zip(*layers_by_trace, strict=True)]
