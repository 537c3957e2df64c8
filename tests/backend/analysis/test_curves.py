import numpy as np
import pytest

from dynalens.backend.analysis.attention import compare_attention
from dynalens.backend.analysis.curves import (
    CURVE_SHAPES,
    classify_curve_shapes,
    compare_photos,
    compute_channel_curve,
    find_breakpoints,
)
from dynalens.backend.analysis.tracing.trace import Trace
from dynalens.backend.instrumentation.layer_records import DyReLURecord

INPUT_MAP = np.array([[-2, -1], [1, 3]], np.float32)


def make_dyrelu_trace(slopes):
    """Return a trace of one DY-ReLU layer, with `INPUT_MAP` as the input of every channel."""
    slopes = np.array(slopes, np.float32)
    layer = DyReLURecord(
        name="act",
        kind="dyrelu_b",
        input_maps=np.stack([INPUT_MAP] * len(slopes)),
        output_maps=(slopes[..., None, None] * INPUT_MAP).max(axis=1),
        slopes=slopes,
        intercepts=np.zeros_like(slopes),
        spatial=None,
        ceiling=None,
    )
    return Trace(np.zeros((1, 1, 3), np.uint8), np.zeros(0), (), (layer,))


def test_lower_branch_has_smaller_slope_in_either_order():
    [layer] = make_dyrelu_trace([[1, -0.5], [0.2, 0.9]]).layers
    np.testing.assert_array_equal(layer.get_lower_branch_mask(), [INPUT_MAP < 0, INPUT_MAP < 0])


@pytest.mark.parametrize(
    ("slopes", "expected_shape"),
    [
        ((1, 0), "ReLU-like"),
        ((0.02, 0.8), "ReLU-like"),
        ((1, 0.3), "leaky"),
        ((1, -0.6), "V-shaped"),
        ((1, 0.9), "nearly linear"),
        ((0.05, -0.02), "shut off"),
    ],
)
def test_classify_curve_shapes(slopes, expected_shape):
    assert CURVE_SHAPES[classify_curve_shapes(np.array([slopes]))[0]] == expected_shape


@pytest.mark.parametrize(
    ("slopes", "intercepts", "expected"),
    [
        ([1, 0], [0, 0.5], [0.5]),
        ([1, 1], [0, 0.5], []),
        ([-1, 0, 1], [0, 0.5, 0], [-0.5, 0.5]),
        ([-1, 0, 1], [0, -0.5, 0], [0]),  # the line of slope 0 is never the maximum
    ],
)
def test_find_breakpoints(slopes, intercepts, expected):
    assert find_breakpoints(np.array(slopes, float), np.array(intercepts, float)).tolist() == expected


def test_rank_channels_by_variation_or_relu_deviation():
    first_trace = make_dyrelu_trace([[1, 0], [2, 0], [1, 0]])
    second_trace = make_dyrelu_trace([[1, 0], [2, 0], [1, -1]])
    [two_image_layer] = compare_photos([first_trace, second_trace])
    [one_image_layer] = compare_photos([first_trace])
    input_rms = np.sqrt(np.mean(INPUT_MAP**2))
    assert two_image_layer.channel_scores == pytest.approx([0, 0, np.sqrt((1 + 0.25) / 4) / input_rms])
    assert one_image_layer.channel_scores == pytest.approx([0, np.sqrt((1 + 9) / 4) / input_rms, 0])
    assert two_image_layer.ranking[0] == 2
    assert one_image_layer.ranking[0] == 1
    x, y = two_image_layer.compute_curves((-2, 2), [2], subtract_mean=True)
    np.testing.assert_allclose(y[:, 2], [np.minimum(x, 0) / 2, -np.minimum(x, 0) / 2])


@pytest.mark.parametrize("model_name", ["dyrelu_a", "dyrelu_b", "dyrelu_c"])
def test_recorded_samples_lie_on_channel_curve(model_name, get_trace):
    for layer in get_trace(model_name).filter_layers(DyReLURecord):
        curve = compute_channel_curve(layer, 5)
        expected = (np.outer(curve.inputs, curve.slopes) + curve.intercepts).max(axis=1)
        np.testing.assert_allclose(curve.outputs, expected, atol=1e-4)


def test_bundled_model_slopes_depend_on_image(get_trace):
    comparisons = compare_photos([get_trace("dyrelu_b", 0), get_trace("dyrelu_b", 1)])
    record_pairs = (comparison.layers for comparison in comparisons)
    assert np.mean([np.abs(first.slopes - second.slopes).mean() for first, second in record_pairs]) > 0.02


def test_rank_attention_channels_by_difference_between_images(get_trace):
    unit = compare_attention([get_trace("sk", 0), get_trace("sk", 1)])[5]
    first_weights, second_weights = (layer.attention for layer in unit.layers)
    assert unit.branch_names == ["3×3", "5×5"]
    assert unit.ranking[0] == np.abs(first_weights - second_weights)[:, 1].argmax()
