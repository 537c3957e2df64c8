"""Preprocessing and predictions of library models match the pipelines of timm and torchvision."""

import numpy as np
import pytest
import timm
import torch
from timm.data import ImageNetInfo, create_transform, resolve_model_data_config
from torchvision import models

from dynalens.backend import DynalensError, load_model, sweep, trace
from dynalens.backend.data.transforms import normalize_images, resize_and_crop
from dynalens.backend.models.metadata import get_model_metadata
from dynalens.backend.models.pretrained import (
    convert_torchvision_preset,
    get_pretrained_classes,
    list_pretrained_models,
    resolve_pretrained_tag,
)


@pytest.fixture(params=[(451, 300), (97, 333)], ids=["landscape", "portrait"])
def image(request, cat_image):
    return cat_image.resize(request.param)


def preprocess_image(image, preprocessing):
    batch = torch.tensor(resize_and_crop(image, preprocessing)[None])
    return normalize_images(batch, preprocessing, torch.empty(0))[0]


def test_preprocessing_matches_all_torchvision_presets(image):
    names = [name.partition(":")[2] for name in list_pretrained_models() if name.startswith("torchvision:")]
    presets = [models.get_model_weights(name).DEFAULT.transforms() for name in names]
    unique_presets = {repr(preset): preset for preset in presets}
    for preset in unique_presets.values():
        torch.testing.assert_close(preprocess_image(image, convert_torchvision_preset(preset)), preset(image))


def test_preprocessing_matches_all_timm_configs(image):
    configs = (timm.get_pretrained_cfg(name) for name in timm.list_pretrained())
    unique_configs = {
        (config.crop_mode, config.crop_pct, config.interpolation, config.mean): config for config in configs
    }
    for config in unique_configs.values():
        model = torch.nn.Module()
        model.pretrained_cfg = config.to_dict()
        expected = create_transform(**resolve_model_data_config(model))(image)
        torch.testing.assert_close(preprocess_image(image, get_model_metadata(model).preprocessing), expected)


def test_predictions_match_torchvision(image, monkeypatch):
    weights = models.SqueezeNet1_1_Weights.DEFAULT
    reference_model = models.squeezenet1_1().eval()  # its random weights replace the download
    monkeypatch.setattr(type(weights), "get_state_dict", lambda *_, **__: reference_model.state_dict())
    result = trace(load_model("torchvision:squeezenet1_1"), image)
    expected = reference_model(weights.transforms()(image)[None])[0].detach()
    np.testing.assert_allclose(result.logits, expected, atol=1e-5)
    assert result.predictions[0].label == weights.meta["categories"][expected.argmax()]


@pytest.mark.hub
def test_predictions_match_timm(image, get_model, monkeypatch):
    result = trace(get_model("timm:mobilenetv2_100"), image)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)  # timm uses the cached file
    reference_model = timm.create_model("mobilenetv2_100", pretrained=True).eval()
    transform = create_transform(**resolve_model_data_config(reference_model))
    expected_top5 = reference_model(transform(image)[None])[0].softmax(0).topk(5)
    probabilities = [prediction.probability for prediction in result.predictions]
    np.testing.assert_allclose(probabilities, expected_top5.values.detach(), atol=1e-5)
    for prediction, index in zip(result.predictions, expected_top5.indices.tolist(), strict=True):
        assert ImageNetInfo().index_to_description(index).startswith(prediction.label)


def test_class_names_match_pretraining_dataset():
    names = get_pretrained_classes("timm:convnext_nano.in12k")
    assert len(set(names)) == 11821
    assert names[5000].split(" (")[0] in ImageNetInfo("imagenet-12k").index_to_description(5000)


def test_resolve_pretrained_tag():
    assert resolve_pretrained_tag("timm:resnet18") == "timm:resnet18.a1_in1k"
    assert resolve_pretrained_tag("timm:resnet18.a1_in1k") == "timm:resnet18.a1_in1k"


def test_headless_model_has_no_predictions(cat_image):
    model = timm.create_model("test_resnet", num_classes=0)
    result = trace(model, cat_image)
    assert result.predictions == ()
    assert result.layers
    with pytest.raises(DynalensError, match="needs a classifier"):
        sweep(model, cat_image, "blur", [0])
