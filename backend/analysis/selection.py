"""Selects the layer that a view displays by default."""

from collections.abc import Sequence

import numpy as np

from dynalens.backend.analysis.attention import UnitComparison
from dynalens.backend.analysis.curves import LayerComparison
from dynalens.backend.analysis.interventions.effects import Effect
from dynalens.backend.analysis.interventions.operations import Intervention
from dynalens.backend.analysis.sweeps.sweep import LayerCoefficients
from dynalens.backend.analysis.tracing.token_grid import is_spatial
from dynalens.backend.analysis.tracing.trace import Trace


def find_highest_score_index(comparisons: Sequence[LayerComparison] | Sequence[UnitComparison]) -> int:
    return int(np.argmax([comparison.score for comparison in comparisons]))


def find_spatial_layer_index(trace: Trace, preferred_index: int) -> int:
    """Return the index nearest to `preferred_index` of a layer with spatial maps, if the trace has one."""
    return min(
        range(len(trace.layers)),
        key=lambda index: (not is_spatial(trace.layers[index].output_maps), abs(index - preferred_index)),
    )


def find_widest_range_index(layers: Sequence[LayerCoefficients]) -> int:
    """Return the index of the layer with the coefficient that changes most along a sweep."""
    return int(np.argmax([layer.channel_ranges.max() for layer in layers]))


def find_most_changed_layer_index(effect: Effect, intervention: Intervention) -> int:
    """Consider only the layers that `intervention` applies to."""
    layers = effect.before.layers
    indices = [index for index, layer in enumerate(layers) if intervention.applies_to(layer.name, layer.kind)]
    return max(indices, key=effect.layer_changes.__getitem__)
