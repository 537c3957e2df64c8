import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn
from torchvision import models
from torchvision.transforms import functional as transforms

from dynalens.backend import DynalensError, DyReLU, attribute, trace
from dynalens.backend.instrumentation.layer_records import DyReLURecord, SelectiveKernelRecord, TLURecord
from dynalens.backend.samples import samples


class MixedCallModel(nn.Module):
    """Calls an in-place module twice, then a function and a tensor method."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3, 8)
        self.norm = nn.BatchNorm2d(4)
        self.act = nn.ReLU(inplace=True)

    def forward(self, x):
        x = self.act(self.act(self.norm(self.conv(x))) - 0.5)
        return F.leaky_relu(x - 0.1, 0.2, inplace=True).mean((2, 3)).tanh()


class CallCounter(nn.Module):
    """Writes to a buffer even in evaluation mode."""

    def __init__(self):
        super().__init__()
        self.call_count = nn.Buffer(torch.zeros(()))

    def forward(self, x):
        self.call_count += 1
        return x


def test_one_layer_per_call_in_execution_order(cat_image):
    result = trace(nn.Sequential(MixedCallModel()), cat_image)
    assert [(layer.name, layer.kind) for layer in result.layers] == [
        ("0.act", "relu"),
        ("0.act#2", "relu"),
        ("0.leaky_relu", "leaky_relu"),
        ("0.tanh", "tanh"),
    ]
    first_relu, second_relu, leaky_relu, tanh = result.layers
    assert first_relu.input.min < 0 == first_relu.output.min  # copied before the in-place call
    np.testing.assert_array_equal(second_relu.input_maps, first_relu.output_maps - 0.5)
    np.testing.assert_allclose(leaky_relu.curve(np.array([-1.0, 1.0]))[0], [-0.2, 1])
    assert tanh.output_maps.shape == (4, 1, 1)


def test_torchvision_resnet_has_17_relu_calls(cat_image):
    names = [layer.name for layer in trace(models.resnet18(), cat_image).layers]
    assert len(names) == 17
    assert names[:3] == ["relu", "layer1.0.relu", "layer1.0.relu#2"]


def test_transformer_channels_are_last_axis(cat_image):
    model = timm.create_model("test_vit")
    channel_counts = {layer.channels for layer in trace(model, cat_image).layers}
    assert channel_counts == {model.blocks[0].mlp.fc1.out_features}


def test_training_model_is_not_modified(cat_image):
    model = MixedCallModel().train()
    original = copy.deepcopy(model)
    result = trace(model, cat_image)
    assert all(module.training for module in model.modules())
    torch.testing.assert_close(model.state_dict(), original.state_dict(), atol=0, rtol=0)
    np.testing.assert_array_equal(result.logits, trace(original.eval(), cat_image).logits)


@pytest.mark.parametrize("training", [False, True])
def test_buffers_gradients_and_hooks_are_preserved(training, cat_image):
    model = nn.Sequential(CallCounter(), MixedCallModel()).train(training)
    conv = model[1].conv
    conv.bias.requires_grad_(False)
    conv.weight.grad = torch.ones_like(conv.weight)
    hook = conv.register_forward_hook(lambda _, x, y: y + 1)

    def snapshot_state():
        return (
            [
                (module.training, dict(module._forward_hooks), dict(module._forward_pre_hooks))
                for module in model.modules()
            ],
            [
                (parameter.requires_grad, None if parameter.grad is None else parameter.grad.tolist())
                for parameter in model.parameters()
            ],
            [tensor.tolist() for tensor in model.state_dict().values()],
        )

    expected_state = snapshot_state()
    result = trace(model, cat_image)
    attribute(model, result, "grad_cam")
    assert snapshot_state() == expected_state
    hook.remove()
    maps_without_hook = trace(model, cat_image).layers[0].input_maps
    np.testing.assert_allclose(result.layers[0].input_maps, maps_without_hook + 1, atol=1e-4)


def test_compiled_model_matches_eager_model(get_model, get_trace):
    result = trace(torch.compile(get_model("relu"), backend="eager"), samples()[0].path)
    assert result.as_json() == get_trace("relu").as_json()


def test_exception_restores_function_mode_and_grad_mode(cat_image):
    with pytest.raises(RuntimeError, match="shapes"):
        trace(nn.Sequential(nn.ReLU(), nn.Linear(5, 5)), cat_image)
    assert not torch.overrides.has_torch_function((torch.ones(1),))
    assert torch.is_grad_enabled()


def test_trace_matches_forward_hooks(get_model):
    model = copy.deepcopy(get_model("dyrelu_b"))
    hook_tensors = {}
    for name, module in model.named_modules():
        if isinstance(module, DyReLU):
            module.register_forward_hook(
                lambda _, x, y, name=name: hook_tensors.update({name: (x[0][0], y[0])})
            )
    image = Image.open(samples()[0].path)
    x = transforms.to_tensor(image.resize((128, 128), Image.Resampling.BILINEAR))
    with torch.no_grad():
        logits = model(transforms.normalize(x, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))[None])[0]

    result = trace(get_model("dyrelu_b"), image)
    assert [layer.name for layer in result.filter_layers(DyReLURecord)] == list(hook_tensors)
    assert (len(hook_tensors), len(result.layers)) == (34, 35)
    for name, tensors in hook_tensors.items():
        layer = result[name]
        for maps, statistics, values in zip(
            (layer.input_maps, layer.output_maps), (layer.input, layer.output), tensors, strict=True
        ):
            np.testing.assert_allclose(maps, values, atol=1e-3)
            expected = values.mean(), values.std(correction=0), values.min(), values.max()
            np.testing.assert_allclose(statistics, [*expected, (values == 0).float().mean()], atol=1e-3)
    top_k = logits.softmax(0).topk(5)
    assert [prediction.index for prediction in result.predictions] == top_k.indices.tolist()
    probabilities = [prediction.probability for prediction in result.predictions]
    np.testing.assert_allclose(probabilities, top_k.values, atol=1e-4)


@pytest.mark.parametrize(
    "model_name", ["relu", "prelu", "mish", "dyrelu_a", "dyrelu_b", "dyrelu_c", "frn_tlu"]
)
def test_curve_reproduces_output(model_name, get_trace):
    for layer in get_trace(model_name).layers:
        outputs = layer.curve(layer.input_maps.reshape(layer.channels, -1)).reshape(layer.input_maps.shape)
        if getattr(layer, "spatial", None) is not None:
            outputs = layer.spatial * outputs
        np.testing.assert_allclose(outputs, layer.output_maps, atol=1e-5)


def test_attention_and_branches_reproduce_output(get_trace):
    units = get_trace("sk").filter_layers(SelectiveKernelRecord)
    assert len(units) == 17
    for unit in units:
        weighted_sum = np.einsum("cm,cmhw->chw", unit.attention, unit.branch_maps)
        np.testing.assert_allclose(weighted_sum, unit.output_maps, atol=1e-5)


def test_thresholds_match_model_parameters(get_trace, get_model):
    layers = get_trace("frn_tlu").filter_layers(TLURecord)
    assert len(layers) == 35
    for layer in layers:
        tau = get_model("frn_tlu").get_submodule(layer.name).tau.detach()
        np.testing.assert_array_equal(layer.as_json()["thresholds"], tau)


def test_concurrent_traces_are_isolated(get_model, get_trace):
    model = get_model("dyrelu_b")
    sample_indices = [0, 1, 2, 3] * 3
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda index: trace(model, samples()[index].path), sample_indices))
    for index, result in zip(sample_indices, results, strict=True):
        for actual, expected in zip(result.layers, get_trace("dyrelu_b", index).layers, strict=True):
            np.testing.assert_allclose(actual.output_maps, expected.output_maps, atol=1e-3)


def test_arrays_are_read_only(get_trace):
    layer = get_trace("dyrelu_b").layers[0]
    for array in (layer.input_maps, layer.output_maps, layer.slopes, get_trace("dyrelu_b").picture):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_non_finite_output_raises(cat_image):
    model = MixedCallModel()
    model.conv.bias.data.fill_(torch.nan)
    with pytest.raises(DynalensError, match="not finite"):
        trace(model, cat_image)
