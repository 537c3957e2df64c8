"""timm and torchvision architectures, with random weights and small inputs, through every analysis."""

import re
from collections import Counter
from functools import partial

import numpy as np
import pytest
import timm
import torch
from timm import layers
from timm.models._efficientnet_blocks import SqueezeExcite
from torch import nn
from torchvision import models, ops

from dynalens.backend import ClassScore, Effect, Silence, analyse, attribute, sweep, trace
from dynalens.backend.analysis.attention import compare_attention
from dynalens.backend.analysis.curves import compare_photos
from dynalens.backend.analysis.distributions import depth_profile
from dynalens.backend.analysis.model_comparison import compare_aligned_layers
from dynalens.backend.analysis.tracing.token_grid import reshape_tokens_to_grid
from dynalens.backend.data.preprocessing import Preprocessing
from dynalens.backend.data.sources import ImageFile
from dynalens.backend.data.transforms import normalize_images
from dynalens.backend.instrumentation.layer_records import SelectiveKernelRecord
from dynalens.backend.models.metadata import ModelMetadata, attach_model_metadata
from dynalens.backend.samples import samples

IMAGE_SIZE = 64
PREPROCESSING = Preprocessing(size=(IMAGE_SIZE, IMAGE_SIZE))
MODEL_FACTORIES = {
    "ResNet": lambda: timm.create_model("test_resnet"),
    "ResNet with FRN": lambda: timm.create_model("resnetv2_50d_frn", layers=(1, 1, 1, 1)),
    "SK-ResNet": lambda: timm.create_model("skresnet18", layers=(1, 1, 1, 1)),
    "EfficientNet": lambda: timm.create_model("test_efficientnet"),
    "NFNet": lambda: timm.create_model("test_nfnet"),
    "RegNetY": lambda: timm.create_model("regnety_002"),
    "ConvNeXt": lambda: timm.create_model("test_convnext"),
    "MobileViT": lambda: timm.create_model("mobilevit_xxs"),
    "ViT": lambda: timm.create_model("test_vit", img_size=IMAGE_SIZE),
    "EVA-02": lambda: timm.create_model(
        "eva02_tiny_patch14_224", img_size=IMAGE_SIZE, depth=2, num_classes=9
    ),
    "MambaOut": lambda: timm.create_model("test_mambaout"),
    "torchvision ResNet": lambda: models.resnet.ResNet(models.resnet.BasicBlock, [1, 1, 1, 1]),
    "torchvision MobileNetV3": models.mobilenet_v3_small,
    "torchvision SqueezeNet": models.squeezenet1_1,
    "torchvision ViT": lambda: models.VisionTransformer(IMAGE_SIZE, 16, 2, 2, 32, 48),
    "torchvision Swin": lambda: models.SwinTransformer([4, 4], 16, [2, 2], [2, 2], [4, 4]),
}
# Regular expressions for the name prefixes of the layers whose channels are on the last axis.
CHANNELS_LAST_PATTERNS = {
    "ConvNeXt": "stages",
    "MobileViT": r"stages\.\d\.\d\.transformer",
    "ViT": "blocks",
    "EVA-02": "blocks",
    "MambaOut": "stages|head",
    "torchvision ViT": "encoder",
    "torchvision Swin": "features",
}
LAYER_TYPES = (
    *(nn.ReLU, nn.SiLU, nn.GELU, nn.Hardswish, nn.Sigmoid, nn.Hardsigmoid),
    *(layers.GELU, layers.GELUTanh, layers.Sigmoid, timm.models.nfnet.GammaAct),
    *(layers.SEModule, layers.EcaModule, SqueezeExcite, ops.SqueezeExcitation),
    *(layers.SelectiveKernel, layers.FilterResponseNormTlu2d),
)


@pytest.fixture(scope="module", params=MODEL_FACTORIES)
def traced_model(request, cat_image):
    """The architecture's name, the model and its trace."""
    torch.manual_seed(0)
    model = MODEL_FACTORIES[request.param]().eval()
    attach_model_metadata(model, ModelMetadata(PREPROCESSING))
    return request.param, model, trace(model, cat_image)


def test_layers_match_forward_hooks(traced_model):
    architecture, model, result = traced_model
    call_counts = Counter()
    hook_outputs = {}

    def record_output(path, _module, _inputs, output):
        call_counts[path] += 1
        name = path if call_counts[path] == 1 else f"{path}#{call_counts[path]}"
        hook_outputs[name] = output.clone()

    hooks = [
        module.register_forward_hook(partial(record_output, path))
        for path, module in model.named_modules()
        if isinstance(module, LAYER_TYPES)
    ]
    batch = normalize_images(torch.tensor(result.picture[None]), PREPROCESSING, torch.empty(0))
    with torch.no_grad():
        logits = model(batch.contiguous())
    for hook in hooks:
        hook.remove()

    np.testing.assert_allclose(result.logits, logits[0], atol=1e-5)
    assert [layer.name for layer in result.layers] == list(hook_outputs)
    pattern = CHANNELS_LAST_PATTERNS.get(architecture)
    for layer in result.layers:
        channel_axis = -1 if pattern and re.match(pattern, layer.name) else 1
        expected = hook_outputs[layer.name].movedim(channel_axis, 0)
        assert layer.channels == len(expected)
        np.testing.assert_allclose(layer.output_maps.ravel(), expected.flatten(), atol=1e-5)
        if not isinstance(layer, SelectiveKernelRecord):
            curve_outputs = layer.curve(layer.input_maps.reshape(layer.channels, -1))
            np.testing.assert_allclose(curve_outputs.ravel(), expected.flatten(), atol=1e-5)


def test_every_analysis_supports_the_model(traced_model, cat_image, get_trace):
    _, model, result = traced_model
    kind_counts = Counter(layer.kind for layer in result.layers)
    assert len(compare_photos([result])) == kind_counts["se"]
    assert len(compare_attention([result])) == kind_counts["sk"]
    assert len(depth_profile(result).names) == len(result.layers)
    last_layer_summaries = compare_aligned_layers([get_trace("relu"), result], 34).summaries
    assert last_layer_summaries[1].layer is result.layers[-1]

    sweep_result = sweep(model, cat_image, "blur", [3, 0])
    np.testing.assert_allclose(sweep_result.logits[1], result.logits, atol=1e-4)
    statistics = analyse(model, [ImageFile(sample.title, sample.path.read_bytes) for sample in samples()[:2]])
    assert [(layer.name, layer.channels) for layer in statistics.layers] == [
        (layer.name, layer.channels) for layer in result.layers
    ]
    effect = Effect(result, trace(model, cat_image, [Silence(layer=result.layers[0].name)]))
    assert effect.layer_changes[0] == pytest.approx(1)
    for method in "grad_cam", "integrated_gradients":
        values = attribute(model, result, method, steps=2).values
        assert values.shape == PREPROCESSING.size
        assert np.isfinite(values).all()


def test_token_grid_matches_patch_positions(cat_image):
    model = timm.create_model("test_vit", img_size=IMAGE_SIZE, reg_tokens=4).eval()
    attach_model_metadata(
        model, ModelMetadata(Preprocessing(size=PREPROCESSING.size, crop_mode="squash", crop_pct=1))
    )
    original = cat_image.resize(PREPROCESSING.size)
    modified = original.copy()
    modified.paste("red", (48, 16, 64, 32))  # the patch at row 1, column 3
    before, after = (
        reshape_tokens_to_grid(trace(model, image).layers[0].input_maps) for image in (original, modified)
    )
    difference = np.abs(after - before).sum(axis=0)
    assert np.unravel_index(difference.argmax(), difference.shape) == (1, 3)


def test_grad_cam_is_nonzero_for_class_token_model(cat_image):
    model = timm.create_model("test_vit", img_size=IMAGE_SIZE)
    attach_model_metadata(model, ModelMetadata(PREPROCESSING))
    result = trace(model, cat_image)
    assert any(attribute(model, result, "grad_cam", ClassScore(index)).values.any() for index in range(4))
