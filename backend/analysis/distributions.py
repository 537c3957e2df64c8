"""Value ranges, histograms and sparsity of a layer's inputs and outputs."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dynalens.backend.analysis.tracing.trace import Trace
from dynalens.backend.array_types import FloatArray
from dynalens.backend.instrumentation.layer_records import LayerRecord

type ValueRange = tuple[float, float]

TARGET_BIN_COUNT = 48
TRIM_FRACTION = 0.005  # of the values, at each end, may lie outside a chart's range


def compute_trimmed_range(values: FloatArray) -> ValueRange:
    """Return the minimum and maximum of `values`, ignoring `TRIM_FRACTION` of them at each end."""
    flat_values = values.flatten()
    trim_count = int(TRIM_FRACTION * values.size)
    low = float(flat_values.min())
    # Skipped if the minimum is frequent: partitioning among ReLU's zeros takes ten times as long.
    if np.count_nonzero(flat_values == low) <= trim_count:
        flat_values.partition(trim_count)  # NumPy vectorizes this only for a single index
        low = float(flat_values[trim_count])
    flat_values.partition(len(flat_values) - 1 - trim_count)
    return low, float(flat_values[-1 - trim_count])


def compute_axis_range(arrays: Iterable[FloatArray]) -> ValueRange:
    """Return a padded range that covers zero and each array's trimmed range, so outliers do not widen it."""
    bounds = [0.0, *(bound for values in arrays for bound in compute_trimmed_range(values))]
    low, high = min(bounds), max(bounds)
    margin = 0.03 * (high - low) or 1.0
    return low - margin, high + margin


class Histogram(NamedTuple):
    """`fractions`, `floor_fraction`, `underflow` and `overflow` are fractions of all values, and sum to 1."""

    edges: FloatArray
    fractions: FloatArray
    floor_fraction: float  # excluded from the bins, since ReLU's spike at zero would dominate the y axis
    underflow: float
    overflow: float

    @property
    def centers(self) -> FloatArray:
        return (self.edges[:-1] + self.edges[1:]) / 2

    @property
    def out_of_range_fraction(self) -> float:
        return self.underflow + self.overflow


def compute_bin_edges(value_range: ValueRange, thresholds: Sequence[float] = ()) -> FloatArray:
    """Return the edges of about 48 bins that cover `value_range`. Zero and `thresholds` are edges.

    The bin width divides the threshold farthest from zero, unless that lies within half a bin of zero.
    A threshold that is not a multiple of the width splits its bin.
    """
    low, high = value_range
    bin_width = (high - low) / TARGET_BIN_COUNT
    max_abs_threshold = max((abs(threshold) for threshold in thresholds if low < threshold < high), default=0)
    if bin_count := round(max_abs_threshold / bin_width):
        bin_width = max_abs_threshold / bin_count
    edges = bin_width * np.arange(math.floor(low / bin_width), math.ceil(high / bin_width) + 1)
    thresholds_in_range = [threshold for threshold in thresholds if edges[0] < threshold < edges[-1]]
    return np.unique(np.array([*edges, *thresholds_in_range], np.float32))


def compute_histogram(
    values: FloatArray,
    value_range: ValueRange,
    floor: FloatArray | None = None,
    thresholds: Sequence[float] = (),
) -> Histogram:
    """A bin includes its left edge. Zero and `thresholds` are exact; other edges hold to float32 rounding."""
    edges = compute_bin_edges(value_range, thresholds)
    bin_count = len(edges) - 1
    # Index 0 is the underflow, bin_count + 1 is the overflow, and bin_count + 2 is the floor.
    if any(thresholds):
        indices = np.searchsorted(edges, values, side="right").astype(np.uint8)
    else:  # equal bins need no search, and flooring before the offset keeps the sign exact
        low, high = value_range
        bin_width = (high - low) / TARGET_BIN_COUNT
        scaled_values = np.multiply(values, 1 / bin_width, dtype=np.float32)
        np.floor(scaled_values, out=scaled_values)
        scaled_values += 1 - math.floor(low / bin_width)
        indices = scaled_values.clip(0, bin_count + 1, out=scaled_values).astype(np.uint8)
    if floor is not None:
        np.maximum(indices, (values == floor).view(np.uint8) * np.uint8(bin_count + 2), out=indices)
    # Pillow counts bytes five times as fast as NumPy sorts or bins.
    counts = Image.fromarray(indices.reshape(1, -1)).histogram()[: bin_count + 3]
    fractions = np.array(counts) / values.size
    underflow, overflow, floor_fraction = fractions[[0, -2, -1]].tolist()
    return Histogram(edges, fractions[1:-2], floor_fraction, underflow, overflow)


class ActivationHistograms(NamedTuple):
    """Histograms of the values before and after an activation function, with the same bins."""

    before: Histogram
    after: Histogram
    floor_is_zero: bool


def compute_activation_histograms(
    layer: LayerRecord,
    *,
    channel: int | None = None,
    value_range: ValueRange | None = None,
    thresholds: Sequence[float] = (),
) -> ActivationHistograms:
    """Bin the values of `channel`, or of all channels if it is None.

    The lowest floor of those channels is a bin edge. Equal `value_range` and `thresholds` give equal bins.
    """
    channel_slice = _make_channel_slice(channel)
    inputs, outputs = layer.pre_activation_maps[channel_slice], layer.output_maps[channel_slice]
    floor = np.broadcast_to(layer.floor, (layer.channels, 1, 1))[channel_slice]
    value_range = value_range or compute_axis_range([inputs, outputs])
    thresholds = [*thresholds, float(floor.min())]
    return ActivationHistograms(
        before=compute_histogram(inputs, value_range, None, thresholds),
        after=compute_histogram(outputs, value_range, floor, thresholds),
        floor_is_zero=not floor.any(),
    )


def _make_channel_slice(channel: int | None) -> slice:
    return slice(None) if channel is None else slice(channel, channel + 1)


def compute_shared_range(layers: Iterable[LayerRecord]) -> ValueRange:
    """Return one axis range for the inputs and outputs of all `layers`."""
    return compute_axis_range(
        maps for layer in layers for maps in (layer.pre_activation_maps, layer.output_maps)
    )


class Sparsity(NamedTuple):
    zero: float  # fraction of outputs
    negative: float  # fraction of outputs
    lower_branch: float  # fraction of inputs
    inactive_channels: float  # fraction of channels


def compute_sparsity(layer: LayerRecord, channel: int | None = None) -> Sparsity:
    channel_slice = _make_channel_slice(channel)
    outputs = layer.output_maps[channel_slice]
    masks = (
        outputs == 0,
        outputs < 0,
        layer.get_lower_branch_mask()[channel_slice],
        layer.get_inactive_channel_mask()[channel_slice],
    )
    return Sparsity(*(int(np.count_nonzero(mask)) / mask.size for mask in masks))


class DepthProfile(NamedTuple):
    """The name, histograms and sparsity of each layer of a trace, in execution order."""

    names: list[str]
    distributions: list[ActivationHistograms]
    sparsities: list[Sparsity]


def depth_profile(trace: Trace) -> DepthProfile:
    """Summarize every layer on one value range. The released notebook imports this function by name."""
    # The median layer sets the range; wider layers count the remainder as underflow and overflow.
    low, high = np.median([compute_shared_range([layer]) for layer in trace.layers], axis=0).tolist()
    value_range = (1.25 * low, 1.25 * high)
    return DepthProfile(
        [layer.name for layer in trace.layers],
        [compute_activation_histograms(layer, value_range=value_range) for layer in trace.layers],
        [compute_sparsity(layer) for layer in trace.layers],
    )


# Ascending sort keys. Their names are public: they are URL values.
CHANNEL_SORT_KEYS: dict[str, Callable[[LayerRecord], FloatArray]] = {
    "strongest": lambda layer: -(layer.output_maps - layer.floor).mean(axis=(1, 2)),
    "most_contrast": lambda layer: -layer.output_maps.std(axis=(1, 2)),
    "sparsest": lambda layer: -layer.get_lower_branch_mask().mean(axis=(1, 2)),
    "by_number": lambda layer: np.zeros(layer.channels),
}


def order_channels(layer: LayerRecord, sort_key: str) -> NDArray[np.intp]:
    return np.argsort(CHANNEL_SORT_KEYS[sort_key](layer), kind="stable")
