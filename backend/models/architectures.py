"""Builds timm and torchvision architectures by name, and checks that a model accepts images."""

from typing import Any

import torchvision
from torch import nn

from dynalens.backend.errors import DynalensError
from dynalens.backend.instrumentation.interceptor import InterceptedCall, intercept_calls
from dynalens.backend.models.metadata import create_example_input
from dynalens.backend.models.pretrained import create_timm_model

# The arguments that torchvision sets when it loads pretrained weights, without the auxiliary classifiers.
_INCEPTION_KWARGS = {"transform_input": True, "aux_logits": False, "init_weights": False}
_TORCHVISION_KWARGS: dict[str, dict[str, Any]] = {
    "googlenet": _INCEPTION_KWARGS,
    "inception_v3": _INCEPTION_KWARGS,
    "vit_h_14": {"image_size": 518},
}


def build_architecture(name: str, class_count: int, *, pretrained: bool = False) -> nn.Module:
    """`name` is a timm model name or "torchvision:NAME". `pretrained` is supported only for timm."""
    library, _, model_name = name.rpartition(":")
    if not library:
        return create_timm_model(name, pretrained=pretrained, num_classes=class_count)
    if model_name not in torchvision.models.list_models(torchvision.models):
        raise DynalensError(f"torchvision has no image classifier {model_name!r}.")
    if pretrained:
        raise DynalensError(f"A pretrained base must be a timm architecture, got {name!r}.")
    model_kwargs = _TORCHVISION_KWARGS.get(model_name, {})
    return torchvision.models.get_model(model_name, num_classes=class_count, **model_kwargs).eval()


def require_image_input(model: nn.Module, crop_size: int | None = None) -> None:
    """Raise if the forward pass fails at the model's input size, or on a square crop of `crop_size`."""
    batch = create_example_input(model)[..., :crop_size, :crop_size].contiguous()
    try:
        intercept_calls(model, batch, InterceptedCall.run, ())
    except (RuntimeError, AssertionError, TypeError, ValueError) as error:
        height, width = batch.shape[2:]
        raise DynalensError(f"The model fails on RGB photos of {height}×{width} pixels: {error}") from error
