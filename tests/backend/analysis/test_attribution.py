import copy
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from scipy.stats import pearsonr
from torch import nn

from dynalens.backend import ClassScore, DynalensError, LayerCoefficient, attribute, trace
from dynalens.backend.analysis.attribution import METHODS
from dynalens.backend.models.batching import preprocess_batch
from dynalens.backend.models.registry import list_bundled_models
from dynalens.backend.samples import samples

HORN_PATH = samples()[0].path


def make_quadrant_image(quadrant, margin=0):
    """Return a uniform image with the French horn sample pasted into `quadrant`, a (row, column) pair."""
    row, column = quadrant
    object_size = 160 - 2 * margin
    image = Image.new("RGB", (320, 320), (124, 116, 104))
    horn_image = Image.open(HORN_PATH).resize((object_size, object_size))
    image.paste(horn_image, (160 * column + margin, 160 * row + margin))
    return image


def sum_quadrants(values):
    quadrant_size = len(values) // 2
    return values.reshape(2, quadrant_size, 2, quadrant_size).sum(axis=(1, 3))


@pytest.mark.parametrize("quadrant", [(0, 1), (1, 0)])
@pytest.mark.parametrize("method", METHODS)
def test_class_attribution_localizes_object(method, quadrant, get_model):
    model = get_model("dyrelu_b")
    target = ClassScore(list_bundled_models()["dyrelu_b"].classes.index("French horn"))
    values = attribute(model, trace(model, make_quadrant_image(quadrant)), method, target).values
    sums = sum_quadrants(values.clip(min=0))
    assert sums[quadrant] > 0.4 * sums.sum()
    assert sums[quadrant] == sums.max()


@pytest.mark.parametrize("method", ["integrated_gradients", "occlusion"])
@pytest.mark.parametrize(
    ("model_name", "target"),
    [
        ("dyrelu_b", LayerCoefficient("blocks.0.0.bn1.act", 1, 3)),
        ("sk", LayerCoefficient("blocks.1.0.conv_dw", 1)),
    ],
)
def test_coefficient_attribution_localizes_object(model_name, target, method, get_model):
    model = get_model(model_name)
    values = attribute(model, trace(model, make_quadrant_image((1, 0), margin=40)), method, target).values
    sums = sum_quadrants(np.abs(values))
    assert sums[1, 0] > 0.6 * sums.sum()


@pytest.mark.parametrize("method", METHODS)
def test_attribution_changes_with_shuffled_weights(method, get_model, get_trace):
    model = get_model("dyrelu_b")
    shuffled_model = copy.deepcopy(model).requires_grad_(False)
    for weight in shuffled_model.parameters():
        if weight.dim() > 1:
            weight.copy_(weight.flatten()[torch.randperm(weight.numel())].view_as(weight))
    target = ClassScore(get_trace("dyrelu_b").predictions[0].index)
    trained_map = attribute(model, get_trace("dyrelu_b"), method, target, steps=16).values
    shuffled_map = attribute(
        shuffled_model, trace(shuffled_model, HORN_PATH), method, target, steps=16
    ).values
    assert trained_map.std() > 0
    assert not shuffled_map.std() or pearsonr(trained_map.ravel(), shuffled_map.ravel()).statistic < 0.6


def test_grad_cam_equals_cam_for_pooled_head(get_model, get_trace):
    """Zhou et al.'s CAM needs no gradient: it weights the last feature maps by the classifier's row."""
    model = get_model("relu")
    model_trace = get_trace("relu")
    maps = torch.tensor(model_trace.layers[-1].output_maps)
    cam = torch.einsum("c,chw->hw", model.classifier.weight[4].detach(), maps).relu() / maps[0].numel()
    expected = F.interpolate(cam[None, None], model_trace.picture.shape[:2], mode="bilinear")[0, 0]
    assert expected.any()
    actual = attribute(model, model_trace, "grad_cam", ClassScore(4)).values
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_corner_occlusion_equals_logit_decrease(get_model, get_trace):
    model = get_model("relu")
    model_trace = get_trace("relu")
    top_class = model_trace.predictions[0].index
    batch = preprocess_batch(model, torch.tensor(model_trace.picture[None]))
    window_size = 2 * math.ceil(len(model_trace.picture) / 10)
    batch[..., :window_size, :window_size] = 0
    expected = model_trace.logits[top_class] - model(batch)[0, top_class].item()
    assert attribute(model, model_trace, "occlusion").values[0, 0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("model_name", "target"),
    [("frn_tlu", None), ("sk", None), ("dyrelu_b", LayerCoefficient("blocks.1.0.bn1.act", 0, 2))],
)
def test_integrated_gradients_completeness(model_name, target, get_model, get_trace):
    attribution = attribute(get_model(model_name), get_trace(model_name), "integrated_gradients", target)
    assert attribution.completeness.total == pytest.approx(attribution.values.sum(), rel=1e-3)
    assert attribution.completeness.error <= 0.05


@pytest.mark.parametrize(("tolerance", "expected_steps"), [(10, 32), (-1, 256)])
def test_steps_double_until_tolerance_or_limit(tolerance, expected_steps, monkeypatch, get_model, get_trace):
    monkeypatch.setattr("dynalens.backend.analysis.attribution.MAX_COMPLETENESS_ERROR", tolerance)
    target = LayerCoefficient("blocks.0.0.bn1.act")
    attribution = attribute(get_model("dyrelu_b"), get_trace("dyrelu_b"), "integrated_gradients", target)
    assert attribution.completeness.steps == expected_steps


def test_concurrent_attribution_leaves_model_unchanged(get_model, get_trace):
    model = get_model("dyrelu_b")
    traces = [get_trace("dyrelu_b", sample_index) for sample_index in range(4)]

    def compute_grad_cam(model_trace):
        return attribute(model, model_trace, "grad_cam").values

    sequential_maps = list(map(compute_grad_cam, traces))
    with ThreadPoolExecutor(4) as executor:
        concurrent_maps = list(executor.map(compute_grad_cam, traces * 2))
    np.testing.assert_allclose(concurrent_maps, sequential_maps * 2, atol=1e-5)
    assert not any(module._forward_hooks for module in model.modules())
    assert all(weight.grad is None for weight in model.parameters())


@pytest.mark.parametrize("method", METHODS)
def test_black_image_and_static_model_give_finite_values(method):
    model = nn.Sequential(
        nn.Conv2d(3, 4, 8, 8),
        nn.ReLU(inplace=True),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(4, 3),
    )
    attribution = attribute(model, trace(model, Image.new("RGB", (9, 9))), method)
    assert attribution.values.shape == (224, 224)
    assert np.isfinite(attribution.values).all()
    assert not attribution.completeness or attribution.completeness.error == 0


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"method": "lime"}, "method must be one of .*, got 'lime'"),
        ({"steps": 257}, "steps must be from 2 to 256, got 257"),
        ({"target": ClassScore(20)}, "target.index must be from 0 to 19, got 20"),
        ({"target": LayerCoefficient("bn2.act")}, "must name a dynamic layer .*, got 'bn2.act'"),
        ({"target": LayerCoefficient("bn1.act", 4)}, "target.column=4 .* 16 rows of 4"),
    ],
)
def test_reject_invalid_arguments(arguments, expected_message, get_model, get_trace):
    arguments = {"method": "integrated_gradients"} | arguments
    with pytest.raises(DynalensError, match=expected_message):
        attribute(get_model("dyrelu_b"), get_trace("dyrelu_b"), **arguments)
