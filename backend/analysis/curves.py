"""Measures how DY-ReLU's curves deviate from ReLU, and how they vary across images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynalens.backend.analysis.distributions import ValueRange, compute_axis_range
from dynalens.backend.analysis.tracing.trace import Trace
from dynalens.backend.array_types import FloatArray
from dynalens.backend.instrumentation.layer_records import DyReLURecord, LayerRecord

CURVE_SHAPES = ("ReLU-like", "leaky", "V-shaped", "nearly linear", "shut off")
INPUT_QUANTILE_COUNT = 16  # a channel's curves are compared at this many quantiles of its inputs
MAX_SAMPLE_COUNT = 60  # (input, output) pairs in a `ChannelCurve`


def classify_curve_shapes(slopes: FloatArray) -> NDArray[np.intp]:
    """Return an index into `CURVE_SHAPES` for each row of `slopes`."""
    # The curve is convex, so its minimum slope is the leftmost and its maximum the rightmost.
    left_slopes, right_slopes = slopes.min(axis=1), slopes.max(axis=1)
    max_abs_slopes = np.abs(slopes).max(axis=1)
    conditions = {
        "shut off": max_abs_slopes < 0.1,
        "nearly linear": right_slopes - left_slopes < 0.25 * max_abs_slopes,
        "leaky": left_slopes > 0.1 * right_slopes,
        "V-shaped": left_slopes < -0.1 * right_slopes,
    }
    shape_indices = [CURVE_SHAPES.index(shape) for shape in conditions]
    return np.select(list(conditions.values()), shape_indices, CURVE_SHAPES.index("ReLU-like"))


def find_breakpoints(slopes: FloatArray, intercepts: FloatArray) -> FloatArray:
    """Return, in ascending order, the inputs at which one channel's curve switches between its lines."""
    first, second = np.triu_indices(len(slopes), 1)
    has_intersection = slopes[first] != slopes[second]
    first, second = first[has_intersection], second[has_intersection]
    x = (intercepts[second] - intercepts[first]) / (slopes[first] - slopes[second])  # (b² − b¹) / (a¹ − a²)
    line_outputs = np.outer(x, slopes) + intercepts
    is_on_curve = np.isclose(line_outputs[np.arange(len(x)), first], line_outputs.max(axis=1), atol=1e-5)
    return np.unique(x[is_on_curve])


def compute_static_curve(x: FloatArray, ceiling: float | None) -> FloatArray:
    """Return the output without a hyper-function: ReLU, clipped at `ceiling` if there is one."""
    return np.clip(x, 0, ceiling)


class QuantileBand(NamedTuple):
    """The quantiles of a set of curves at each value of `x`."""

    x: FloatArray
    min: FloatArray
    low: FloatArray  # 5th percentile
    median: FloatArray
    high: FloatArray  # 95th percentile
    max: FloatArray

    @classmethod
    def from_curves(cls, x: FloatArray, curves: FloatArray) -> "QuantileBand":
        return cls(x, *np.quantile(curves.reshape(-1, len(x)), [0, 0.05, 0.5, 0.95, 1], axis=0))


def make_input_grid(value_range: ValueRange, breakpoints: Sequence[FloatArray] = ()) -> FloatArray:
    """Return evenly spaced inputs, plus zero and `breakpoints` so that a plotted line hits every corner."""
    low, high = value_range
    x = np.unique(np.concatenate([np.linspace(low, high, 41), [0], *breakpoints]).astype(np.float32))
    return x[(x >= np.float32(low)) & (x <= np.float32(high))]


def compute_layer_band(layer: LayerRecord, value_range: ValueRange) -> QuantileBand:
    x = make_input_grid(value_range, [np.linspace(-0.5, 0.5, 5)])
    return QuantileBand.from_curves(x, layer.curve(x))


class ChannelCurve(NamedTuple):
    """One channel's curve for one image."""

    slopes: FloatArray
    intercepts: FloatArray
    shape: str  # one of CURVE_SHAPES
    breakpoints: FloatArray  # (breakpoints, 2): x and y
    inputs: FloatArray  # recorded values, sampled at evenly spaced ranks from minimum to maximum
    outputs: FloatArray  # the recorded outputs for `inputs`; for variant C, divided by π


def compute_channel_curve(layer: DyReLURecord, channel: int) -> ChannelCurve:
    slopes, intercepts = (coefficients[channel] for coefficients in layer.broadcast_coefficients())
    scale = np.ones(layer.input_maps.shape[1:], np.float32) if layer.spatial is None else layer.spatial
    is_nonzero = scale > 0
    inputs = layer.input_maps[channel][is_nonzero]
    outputs = layer.output_maps[channel][is_nonzero] / scale[is_nonzero]
    ranks = np.linspace(0, len(inputs) - 1, min(MAX_SAMPLE_COUNT, len(inputs))).round().astype(int)
    sample_indices = np.argsort(inputs)[ranks]
    x = find_breakpoints(slopes, intercepts)
    breakpoints = np.column_stack([x, layer.curve(x)[channel]])
    shape = CURVE_SHAPES[classify_curve_shapes(slopes[None])[0]]
    return ChannelCurve(
        slopes, intercepts, shape, breakpoints, inputs[sample_indices], outputs[sample_indices]
    )


@dataclass(frozen=True, eq=False)
class LayerComparison:
    """One DY-ReLU layer, traced on one or more images.

    A distance is the root-mean-square difference between curves, evaluated at quantiles of each channel's
    recorded inputs and divided by the root mean square of the layer's inputs.
    """

    layers: tuple[DyReLURecord, ...]  # one record per image
    value_range: ValueRange
    channel_relu_deviation: FloatArray  # (images, channels): distance from ReLU
    channel_variation: FloatArray  # (channels,): distance of the images' curves from their mean curve

    @property
    def name(self) -> str:
        return self.layers[0].name

    @property
    def channel_scores(self) -> FloatArray:
        """Each channel's variation across images or, for one image, its deviation from ReLU."""
        return self.channel_variation if len(self.layers) > 1 else self.channel_relu_deviation[0]

    @property
    def ranking(self) -> NDArray[np.intp]:
        """Channel indices, by descending `channel_scores`."""
        return np.argsort(-self.channel_scores, kind="stable")

    @property
    def relu_deviation(self) -> FloatArray:
        """Each image's distance from ReLU, over all channels."""
        return _compute_rms(self.channel_relu_deviation, axis=1)

    @property
    def score(self) -> float:
        return float(_compute_rms(self.channel_scores, axis=0))

    def compute_curves(
        self, value_range: ValueRange, channels: Sequence[int], *, subtract_mean: bool = False
    ) -> tuple[FloatArray, FloatArray]:
        """Return `x`, including the breakpoints of `channels`, and `y`: (images, all channels, points)."""
        breakpoints = [
            find_breakpoints(*(coefficients[channel] for coefficients in layer.broadcast_coefficients()))
            for layer in self.layers
            for channel in channels
        ]
        x = make_input_grid(value_range, breakpoints)
        y = np.stack([layer.curve(x) for layer in self.layers])
        if subtract_mean:
            y = y - y.mean(axis=0)
        return x, y

    def compute_shape_fractions(self) -> FloatArray:
        """Return the fraction of channels, over all images, with each of `CURVE_SHAPES`."""
        shape_indices = classify_curve_shapes(np.concatenate([layer.slopes for layer in self.layers]))
        return np.bincount(shape_indices, minlength=len(CURVE_SHAPES)) / len(shape_indices)


def compare_photos(traces: Sequence[Trace]) -> list[LayerComparison]:
    """Return one comparison per DY-ReLU layer. All `traces` must come from the same model.

    The released notebook imports this function by name.
    """
    layers_by_trace = (trace.filter_layers(DyReLURecord) for trace in traces)
    return [_compare_records(layers) for layers in zip(*layers_by_trace, strict=True)]


def _compare_records(layers: tuple[DyReLURecord, ...]) -> LayerComparison:
    sorted_inputs = [np.sort(layer.input_maps.reshape(layer.channels, -1)) for layer in layers]
    quantile_levels = (np.arange(INPUT_QUANTILE_COUNT) + 0.5) / INPUT_QUANTILE_COUNT
    ranks = (quantile_levels * sorted_inputs[0].shape[1]).astype(int)
    x = np.hstack([inputs[:, ranks] for inputs in sorted_inputs])
    y = np.stack([layer.curve(x) for layer in layers])
    input_rms = float(_compute_rms(x, axis=(0, 1))) or 1.0
    relu_deviation = _compute_rms(y - compute_static_curve(x, layers[0].ceiling), axis=2) / input_rms
    variation = _compute_rms(y - y.mean(axis=0), axis=(0, 2)) / input_rms
    return LayerComparison(layers, compute_axis_range(sorted_inputs), relu_deviation, variation)


def _compute_rms(values: FloatArray, axis: int | tuple[int, ...]) -> FloatArray:
    return np.sqrt(np.square(values).mean(axis=axis))
