"""Compares the records of SE gates and of timm's SK and FRN with forward hooks. All weights are random."""

import copy

import numpy as np
import pytest
import torch
from timm import layers
from timm.models._efficientnet_blocks import SqueezeExcite
from torch import nn
from torchvision.ops import SqueezeExcitation

from dynalens.backend import (
    DyReLU,
    ForceBranch,
    FreezeToReLU,
    LayerCoefficient,
    SetGates,
    SetThreshold,
    Silence,
    UseCoefficients,
    analyse,
    attribute,
    enlarge,
    mean_coefficients,
    sweep,
    trace,
)
from dynalens.backend.data.image_dataset import ImageDataset
from dynalens.backend.data.preprocessing import Preprocessing
from dynalens.backend.data.sources import ImageFile
from dynalens.backend.data.transforms import normalize_images
from dynalens.backend.models.metadata import ModelMetadata, attach_model_metadata
from dynalens.backend.samples import samples
from dynalens.backend.training.metrics import compute_dynamic_metrics

CHANNEL_COUNT = 16
PREPROCESSING = Preprocessing(size=(24, 24))


class SqueezeBlock(nn.Module):
    """Returns `combine(x, z)`, where `z` is a projection of the pooled `x`."""

    def __init__(self, combine):
        super().__init__()
        self.fc = nn.Conv2d(CHANNEL_COUNT, CHANNEL_COUNT, 1)
        self.combine = combine

    def forward(self, x):
        return self.combine(x, self.fc(x.mean((2, 3), keepdim=True)))


GATE_FACTORIES = {
    "timm": lambda: layers.SEModule(CHANNEL_COUNT),
    "efficientnet": lambda: SqueezeExcite(CHANNEL_COUNT),
    "effective": lambda: layers.EffectiveSEModule(CHANNEL_COUNT),
    "eca": lambda: layers.EcaModule(CHANNEL_COUNT),
    "torchvision": lambda: SqueezeExcitation(CHANNEL_COUNT, 4),
    "inplace": lambda: SqueezeBlock(lambda x, z: x.mul_(z.sigmoid())),
}


def create_classifier(*modules):
    """A small classifier in which the paths of `modules` are "1", "2" and so on."""
    model = nn.Sequential(nn.Conv2d(3, CHANNEL_COUNT, 3, 2), *modules, nn.AdaptiveAvgPool2d(1), nn.Flatten())
    attach_model_metadata(model, ModelMetadata(PREPROCESSING))
    return model.eval()


def run_with_hooks(model, input_image, *paths):
    """Return the logits, then an [input, output] pair for each of `paths`."""
    model = copy.deepcopy(model)
    pairs = [[] for _ in paths]
    for path, pair in zip(paths, pairs, strict=True):
        module = model.get_submodule(path)
        module.register_forward_pre_hook(lambda _, x, pair=pair: pair.append(x[0][0].numpy().copy()))
        module.register_forward_hook(lambda _, x, y, pair=pair: pair.append(y[0].numpy().copy()))
    with torch.no_grad():
        logits = model(normalize_images(torch.tensor(input_image[None]), PREPROCESSING, torch.empty(0)))[0]
    return logits, *pairs


def apply_curve_to_input(layer):
    return layer.curve(layer.input_maps.reshape(layer.channels, -1)).reshape(layer.input_maps.shape)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("implementation", GATE_FACTORIES)
def test_gate_is_line_through_origin(implementation, cat_image):
    model = create_classifier(GATE_FACTORIES[implementation]())
    result = trace(model, cat_image)
    logits, (x, y) = run_with_hooks(model, result.picture, "1")
    gate = result["1"]
    assert (gate.kind, gate.slopes.shape) == ("se", (CHANNEL_COUNT, 1))
    assert not gate.intercepts.any()
    assert_close(gate.input_maps, x)
    assert_close(gate.output_maps, y)
    assert_close(apply_curve_to_input(gate), y)
    assert_close(result.logits, logits)
    assert_close(trace(model, cat_image, [SetGates()]).logits, x.mean(axis=(1, 2)))


def test_channels_last_gate(cat_image):
    class ChannelsLastBlock(nn.Module):
        def __init__(self):
            super().__init__()
            self.se = layers.squeeze_excite.SqueezeExciteCl(CHANNEL_COUNT)

        def forward(self, x):
            return self.se(x.movedim(1, -1)).movedim(-1, 1)

    model = create_classifier(ChannelsLastBlock())
    result = trace(model, cat_image)
    _, (_, y) = run_with_hooks(model, result.picture, "1")
    assert_close(apply_curve_to_input(result["1.se"]), y)
    assert trace(model, cat_image, [SetGates(0, layer="1.se", channel=3)]).logits[3] == 0


@pytest.mark.parametrize(
    "combine",
    [
        lambda x, z: x * x.sigmoid(),
        lambda x, z: x * x.mean(1, keepdim=True).sigmoid(),
        lambda x, z: z * z.sigmoid(),
        lambda x, z: x * z + z.sigmoid(),
    ],
    ids=["swish", "spatial attention", "swish of a vector", "no gate"],
)
def test_other_products_are_not_gates(combine, cat_image):
    result = trace(create_classifier(SqueezeBlock(combine)), cat_image)
    assert [layer.kind for layer in result.layers] == ["sigmoid"]


@pytest.mark.parametrize(
    ("options", "kernel_sizes"),
    [
        ({}, (3, 5)),
        ({"split_input": False, "kernel_size": [3, 5, 7]}, (3, 5, 7)),
        ({"stride": 2, "aa_layer": layers.BlurPool2d, "keep_3x3": False}, (3, 5)),
    ],
)
def test_timm_selective_kernel(options, kernel_sizes, cat_image):
    model = create_classifier(layers.SelectiveKernel(CHANNEL_COUNT, 24, **options))
    result = trace(model, cat_image)
    logits, (x, y), (branches, attention) = run_with_hooks(model, result.picture, "1", "1.attn")
    unit = result["1"]
    assert (unit.kind, unit.kernel_sizes) == ("sk", kernel_sizes)
    assert_close(unit.input_maps, x)
    assert_close(unit.attention, attention[..., 0, 0].T)
    assert_close(np.einsum("cm,cmhw->chw", unit.attention, unit.branch_maps), y)
    assert_close(result.logits, logits)
    assert_close(trace(model, cat_image, [ForceBranch(1)]).logits, branches[1].mean(axis=(1, 2)))
    assert enlarge(model, [cat_image]).names == ("1",)


def test_timm_frn(cat_image):
    model = create_classifier(
        layers.FilterResponseNormTlu2d(CHANNEL_COUNT), layers.FilterResponseNormTlu2d(CHANNEL_COUNT, False)
    )
    nn.init.normal_(model[1].tau)
    result = trace(model, cat_image)
    _, (_, y) = run_with_hooks(model, result.picture, "1")
    [tlu] = result.layers
    assert (tlu.name, tlu.kind) == ("1", "tlu")
    assert_close(tlu.thresholds, model[1].tau.detach())
    assert_close(apply_curve_to_input(tlu), y)
    without_threshold = trace(model, cat_image, [SetThreshold()])
    model[1].tau = None
    assert_close(without_threshold.logits, run_with_hooks(model, result.picture)[0])


def test_inner_activations_are_separate_layers(cat_image):
    model = create_classifier(layers.SEModule(CHANNEL_COUNT), layers.SelectiveKernel(CHANNEL_COUNT))
    names = [layer.name for layer in trace(model, cat_image).layers]
    assert names == ["1.act", "1.gate", "1", "2.paths.0.bn.act", "2.paths.1.bn.act", "2.attn.act", "2"]


@pytest.fixture
def mixed_model():
    return create_classifier(
        layers.SEModule(CHANNEL_COUNT),
        DyReLU(CHANNEL_COUNT),
        layers.SelectiveKernel(CHANNEL_COUNT),
        nn.SELU(),
    )


def test_sweep_and_statistics_match_traces(mixed_model):
    paths = [sample.path for sample in samples()[:3]]
    traces = [trace(mixed_model, path) for path in paths]
    statistics = analyse(mixed_model, [ImageFile(path.name, path.read_bytes) for path in paths])
    assert (statistics.coefficient_names[0], statistics.coefficient_names[-1]) == ("Gate", "5×5 weight")
    sweep_result = sweep(mixed_model, paths[0], "blend", [0, 1], other=paths[1])
    assert [layer.kind for layer in sweep_result.layers] == ["se", "dyrelu_b", "sk"]
    for layer in sweep_result.layers:
        assert_close(layer.coefficients, [result[layer.name].coefficients for result in traces[:2]])
        assert_close(statistics.mean_coefficients[layer.name], mean_coefficients(traces)[layer.name])
    x, y = sweep_result.layers[0].compute_curves(5, (-1, 1))[1]
    assert_close(y, traces[1]["1"].curve(x)[5])


def test_interventions_apply_only_to_supported_kinds(mixed_model, cat_image):
    baseline = trace(mixed_model, cat_image)
    donor = trace(mixed_model, samples()[0].path)
    result = trace(mixed_model, cat_image, [UseCoefficients(mean_coefficients([donor]))])
    for name in ("1", "2", "3"):
        assert_close(result[name].coefficients, donor[name].coefficients)
    assert_close(trace(mixed_model, cat_image, [FreezeToReLU()])["1"].slopes, baseline["1"].slopes)
    silenced = trace(mixed_model, cat_image, [Silence(layer="3", channel=2)])
    assert np.flatnonzero(silenced.logits != baseline.logits).tolist() == [2]


def test_variation_excludes_se_gates():
    model = create_classifier(layers.SEModule(CHANNEL_COUNT), DyReLU(CHANNEL_COUNT))
    model[2].reset_to_relu()
    dataset = ImageDataset.from_tensors(torch.randint(256, (2, 16, 16, 3), dtype=torch.uint8), torch.zeros(2))
    assert compute_dynamic_metrics(model, dataset)["variation"] == 0


@pytest.mark.parametrize("implementation", ["timm", "inplace"])
def test_gate_grad_cam_matches_autograd(implementation, cat_image):
    model = create_classifier(GATE_FACTORIES[implementation]())
    result = trace(model, cat_image)
    x = torch.tensor(result["1"].input_maps[None], requires_grad=True)
    gate = model[1](x.clone())[0, 2, 0, 0] / x[0, 2, 0, 0]
    [gradient] = torch.autograd.grad(gate, x)
    cam = (gradient.mean((2, 3), keepdim=True) * x).sum(1, keepdim=True).detach()
    expected = nn.functional.interpolate(cam, PREPROCESSING.size, mode="bilinear")[0, 0]
    assert expected.abs().max() > 1e-4
    assert_close(attribute(model, result, "grad_cam", LayerCoefficient("1", 0, 2)).values, expected)
