import numpy as np
import pytest
import torch
from torchvision import models

from dynalens.backend import DynalensError, load_model, trace
from dynalens.backend.device import resolve_device


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [
        ("dyrelu_z", "no model or file"),
        ("timm:nonexistent", "timm has no model"),
        ("timm:resnet18.nonexistent", "no pretrained weights"),
        ("torchvision:nonexistent", "no image classifier"),
    ],
)
def test_rejects_unknown_model_name(name, expected_message):
    with pytest.raises(DynalensError, match=expected_message):
        load_model(name)


def test_torchvision_model_uses_preset_preprocessing(monkeypatch, cat_image):
    weights = models.ShuffleNet_V2_X1_5_Weights.DEFAULT  # resize_size is 232, not the default 256
    reference_model = models.shufflenet_v2_x1_5().eval()
    monkeypatch.setattr(models.WeightsEnum, "get_state_dict", lambda *_, **__: reference_model.state_dict())
    result = trace(load_model("torchvision:shufflenet_v2_x1_5"), cat_image)
    batch = weights.transforms()(cat_image)[None]
    expected_image = batch[0].permute(1, 2, 0).numpy() * (0.229, 0.224, 0.225) + (0.485, 0.456, 0.406)
    np.testing.assert_allclose(result.picture / 255, expected_image, atol=1e-5)
    np.testing.assert_allclose(result.logits, reference_model(batch)[0].detach(), atol=1e-5)


@pytest.mark.parametrize(
    ("gpu_count", "has_mps", "expected"), [(1, True, "cuda"), (0, True, "mps"), (0, False, "cpu")]
)
def test_auto_device_priority(monkeypatch, gpu_count, has_mps, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpu_count)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: has_mps)
    monkeypatch.setattr("dynalens.backend.device._probe_gpu", lambda _: "")
    assert resolve_device().type == expected
    assert resolve_device("cpu").type == "cpu"
    with pytest.raises(DynalensError, match="no device 'cuda:7'"):
        resolve_device("cuda:7")
