"""Compares several models at the same relative depth. Channels need not correspond, so none are paired."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dynalens.backend.analysis.curves import QuantileBand, compute_layer_band
from dynalens.backend.analysis.distributions import (
    ActivationHistograms,
    Sparsity,
    ValueRange,
    compute_activation_histograms,
    compute_shared_range,
    compute_sparsity,
)
from dynalens.backend.analysis.tracing.trace import Trace
from dynalens.backend.instrumentation.layer_records import LayerRecord


class LayerSummary(NamedTuple):
    layer: LayerRecord
    band: QuantileBand
    distribution: ActivationHistograms


class AlignedLayers(NamedTuple):
    """One layer of each model, with the axis limits that their charts share."""

    summaries: list[LayerSummary]
    value_range: ValueRange
    max_bin_fraction: float


def align_layers_by_depth(traces: Sequence[Trace]) -> list[list[LayerRecord]]:
    """Return, for each trace, its layer at the relative depth of each layer of `traces[0]`.

    A graft replaces layers one for one, so variants of one base model align exactly.
    """
    depths = np.linspace(0, 1, len(traces[0].layers)).tolist()
    return [[trace.layers[round(depth * (len(trace.layers) - 1))] for depth in depths] for trace in traces]


def compare_aligned_layers(traces: Sequence[Trace], layer_index: int) -> AlignedLayers:
    """Summarize layer `layer_index` of `traces[0]`, and the layer aligned with it in each other trace."""
    layers = [aligned_layers[layer_index] for aligned_layers in align_layers_by_depth(traces)]
    value_range = compute_shared_range(layers)
    thresholds = [float(layer.floor.min()) for layer in layers]
    summaries = [
        LayerSummary(
            layer,
            compute_layer_band(layer, value_range),
            compute_activation_histograms(layer, value_range=value_range, thresholds=thresholds),
        )
        for layer in layers
    ]
    max_bin_fraction = max(
        float(histogram.fractions.max())
        for summary in summaries
        for histogram in (summary.distribution.before, summary.distribution.after)
    )
    return AlignedLayers(summaries, value_range, max_bin_fraction)


def compute_aligned_sparsities(traces: Sequence[Trace]) -> list[list[Sparsity]]:
    """Return, for each trace, the sparsity of the layers that `align_layers_by_depth` selects."""
    return [[compute_sparsity(layer) for layer in layers] for layers in align_layers_by_depth(traces)]
