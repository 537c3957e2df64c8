"""A new dynamic layer kind needs only a module and an adapter. Expected values are computed in NumPy."""

import inspect
import io
import json
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch import Tensor, nn

from dynalens.backend import DynalensError, UseCoefficients, analyse, mean_coefficients, sweep, trace
from dynalens.backend.data.preprocessing import Preprocessing
from dynalens.backend.data.sources import ImageFile
from dynalens.backend.instrumentation.adapters.base import LayerAdapter
from dynalens.backend.instrumentation.adapters.registry import register_adapter, unregister_adapter
from dynalens.backend.instrumentation.coefficients import CoefficientSpec
from dynalens.backend.layers.torch_function import wrap_torch_method
from dynalens.backend.models.metadata import ModelMetadata, attach_model_metadata
from dynalens.backend.samples import samples

PREPROCESSING = Preprocessing(size=(16, 16))


class ShiftOutput(NamedTuple):
    output: Tensor
    shifts: Tensor  # (N, C, 1)


class DynamicShift(nn.Module):
    def forward(self, x):
        return self.explain(x).output

    @wrap_torch_method
    def explain(self, x):
        shifts = x.mean((2, 3)).tanh()[..., None]
        return ShiftOutput(x + shifts[..., None], shifts)


class ShiftAdapter(LayerAdapter):
    kinds = ("shift",)
    functions = (DynamicShift.explain,)
    output_type = ShiftOutput
    coefficient_type = "lines"

    def extract_coefficients(self, result):
        return result.shifts

    def describe_coefficients(self, count, settings):
        return [CoefficientSpec("Shift", -1, 1)]

    def apply_coefficients(self, call, result, coefficients):
        return ShiftOutput(call.input + coefficients[..., None], coefficients)

    def split_lines(self, coefficients):
        return torch.ones_like(coefficients), coefficients


@pytest.fixture
def registered_adapter():
    adapter = ShiftAdapter()
    register_adapter(adapter)
    yield adapter
    unregister_adapter(adapter)


@pytest.fixture
def model():
    """Its logits are the channel means of the output of layer "0"."""
    model = nn.Sequential(DynamicShift(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    attach_model_metadata(model, ModelMetadata(PREPROCESSING))
    return model.eval()


def compute_channel_means(images):
    """The mean of each normalized channel of uint8 images (..., height, width, 3)."""
    return (images.mean(axis=(-3, -2)) / 255 - PREPROCESSING.mean) / PREPROCESSING.std


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_new_kind_takes_under_40_lines():
    first_line = inspect.getsourcelines(ShiftOutput)[1]
    adapter_lines, adapter_first_line = inspect.getsourcelines(ShiftAdapter)
    definition_line_count = adapter_first_line + len(adapter_lines) - first_line
    assert definition_line_count + 1 < 40  # one more line calls `register_adapter`


@pytest.mark.usefixtures("registered_adapter")
def test_new_kind_in_trace(model, cat_image):
    result = trace(model, cat_image)
    expected = np.tanh(compute_channel_means(result.picture))[:, None]
    [layer] = result.layers
    assert (layer.name, layer.kind, layer.coefficient_specs) == ("0", "shift", [("Shift", -1, 1)])
    assert_close(layer.coefficients, expected)
    x = np.array([-1.0, 2.0])
    assert_close(layer.curve(x), x + expected)

    [layer_json] = json.loads(json.dumps(result.as_json()))["layers"]
    assert layer_json["kind"] == "shift"
    assert_close(layer_json["coefficients"], expected)
    with np.load(io.BytesIO(result.as_npz())) as file:
        assert file["kinds"].tolist() == ["shift"]
        assert_close(file["0/coefficients"], expected)


@pytest.mark.usefixtures("registered_adapter")
def test_new_kind_in_sweep(model, cat_image):
    result = sweep(model, cat_image, "brightness", [0.5, 1, 1.5])
    expected = np.tanh(compute_channel_means(result.pictures))
    [layer] = result.curve_layers
    assert (layer.kind, result.attention_layers) == ("shift", [])
    assert_close(layer.coefficients[..., 0], expected)
    for (x, y), shift in zip(layer.compute_curves(2, (-1, 1)), expected[:, 2], strict=True):
        assert_close(y, x + shift)


@pytest.mark.usefixtures("registered_adapter")
def test_new_kind_in_intervention(model, cat_image):
    donor = trace(model, samples()[0].path)
    result = trace(model, cat_image, [UseCoefficients(mean_coefficients([donor]), layer="0", channel=1)])
    channel_means = compute_channel_means(result.picture)
    expected_shifts = np.tanh(channel_means)
    expected_shifts[1] = np.tanh(compute_channel_means(donor.picture))[1]
    assert abs(expected_shifts[1] - np.tanh(channel_means[1])) > 0.01
    assert_close(result["0"].coefficients[:, 0], expected_shifts)
    assert_close(result.logits, channel_means + expected_shifts)


@pytest.mark.usefixtures("registered_adapter")
def test_new_kind_in_dataset_statistics(model):
    paths = [sample.path for sample in samples()[:5]]
    statistics = analyse(model, [ImageFile(path.name, path.read_bytes) for path in paths])
    expected = np.tanh(compute_channel_means(np.stack([trace(model, path).picture for path in paths])))
    [layer] = statistics.dynamic_layers
    assert (layer.kind, layer.coefficient_names) == ("shift", ("Shift",))
    assert_close(layer.mean[:, 0], expected.mean(axis=0))
    assert_close(layer.variance.sum(), expected.var())
    assert layer.quantiles[0, 2] == pytest.approx(np.median(expected), abs=0.002)  # one histogram bin


def test_unregistered_kind_is_not_intercepted(model, cat_image):
    adapter = ShiftAdapter()
    register_adapter(adapter)
    try:
        coefficients = mean_coefficients([trace(model, cat_image)])
    finally:
        unregister_adapter(adapter)
    assert list(coefficients) == ["0"]
    assert "shift" not in [layer.kind for layer in trace(model, cat_image).layers]
    with pytest.raises(DynalensError, match="no layer that UseCoefficients can change"):
        trace(model, cat_image, [UseCoefficients(coefficients)])


def test_conflicting_adapter_is_rejected_without_side_effects(model, cat_image):
    class ConflictingAdapter(ShiftAdapter):
        kinds = ("sk",)

    with pytest.raises(ValueError, match="'sk' is already registered by SelectiveKernelAdapter"):
        register_adapter(ConflictingAdapter())
    assert "sk" not in [layer.kind for layer in trace(model, cat_image).layers]
