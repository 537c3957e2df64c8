"""Pretrained timm and torchvision models, with each library's preprocessing and class names."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit
from zipfile import ZipFile

import timm
import torch
import torchvision
from safetensors import safe_open
from torch import nn

from dynalens.backend.data.class_names import get_imagenet_classes
from dynalens.backend.data.preprocessing import Preprocessing
from dynalens.backend.errors import DynalensError
from dynalens.backend.models.downloads import evict_damaged_file, fetch_hub_weights, translate_download_errors
from dynalens.backend.models.metadata import ModelMetadata, attach_model_metadata, get_timm_classes


@cache
def list_pretrained_models() -> Collection[str]:
    """Return the prefixed names, shortest first. timm models are listed both with and without their tag."""
    tagged_names = timm.list_pretrained()
    names = {f"timm:{name}" for name in (*tagged_names, *(name.partition(".")[0] for name in tagged_names))}
    names |= {f"torchvision:{name}" for name in torchvision.models.list_models(torchvision.models)}
    return dict.fromkeys(sorted(names, key=lambda name: (len(name.partition(":")[2]), name))).keys()


def resolve_pretrained_tag(name: str) -> str:
    """Append timm's default tag, as in `timm:resnet18.a1_in1k`. Other names are returned unchanged."""
    config = _get_timm_config(name)
    return f"timm:{config['architecture']}.{config['tag']}" if config.get("tag") else name


def get_pretrained_classes(name: str) -> tuple[str, ...]:
    """Return the class names of a model in `list_pretrained_models()`, without downloading it."""
    if config := _get_timm_config(name):
        return get_timm_classes(config)
    return tuple(get_imagenet_classes().values())


def _get_timm_config(name: str) -> dict[str, Any]:
    """Return the `pretrained_cfg`, or {} if `name` is not a pretrained timm model."""
    if not name.startswith("timm:") or name not in list_pretrained_models():
        return {}
    config = timm.get_pretrained_cfg(name.removeprefix("timm:"))
    return config.to_dict() if config else {}


def create_timm_model(name: str, *, pretrained: bool = True, **model_kwargs: Any) -> nn.Module:
    if not timm.is_model(name):
        raise DynalensError(f"timm has no model {name!r}.")
    if pretrained and not (timm.is_model_pretrained(name) or name in timm.list_pretrained()):
        raise DynalensError(f"timm has no pretrained weights named {name!r}.")
    try:
        config: Any = timm.get_pretrained_cfg(name)
    except RuntimeError:
        architecture, _, tag = name.partition(".")
        raise DynalensError(f"timm has no tag {tag!r} for the model {architecture!r}.") from None
    if not pretrained:
        return timm.create_model(name, **model_kwargs).eval()
    if not config.hf_hub_id:
        with _handle_torch_hub_errors(name, config.url):
            return timm.create_model(name, pretrained=True, **model_kwargs).eval()
    path = fetch_hub_weights(name, config.hf_hub_id)
    # `custom_load` describes the authors' original file; the hub has an ordinary state dict.
    overlay = {"file": str(path), "custom_load": False}
    with _evict_if_damaged(name, path):
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, **model_kwargs).eval()


@contextmanager
def _handle_torch_hub_errors(name: str, url: str) -> Iterator[None]:
    """Translate the errors of a `torch.hub` download, and evict the cached file if it is damaged."""
    url_parts = urlsplit(url)
    path = Path(torch.hub.get_dir(), "checkpoints", PurePosixPath(url_parts.path).name)
    with translate_download_errors(name, url_parts.netloc), _evict_if_damaged(name, path):
        yield


@contextmanager
def _evict_if_damaged(name: str, path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # deserializers raise arbitrary exception types
        if _is_damaged(path):
            raise evict_damaged_file(name, path) from error
        raise


def _is_damaged(path: Path) -> bool:
    try:
        if path.suffix == ".safetensors":
            with safe_open(path, framework="pt"):
                pass
        elif path.suffix == ".npz":
            ZipFile(path).close()
        else:
            torch.load(path, map_location="meta", weights_only=True)
    except (FileNotFoundError, PermissionError, MemoryError):
        return False
    except Exception:
        return True
    return False


def create_torchvision_model(name: str) -> nn.Module:
    if name not in torchvision.models.list_models(torchvision.models):
        raise DynalensError(f"torchvision has no image classifier {name!r}.")
    weights = torchvision.models.get_model_weights(name).DEFAULT
    with _handle_torch_hub_errors(name, weights.url):
        model = torchvision.models.get_model(name, weights=weights)
    preprocessing = convert_torchvision_preset(weights.transforms())
    attach_model_metadata(model, ModelMetadata(preprocessing, get_pretrained_classes(f"torchvision:{name}")))
    return model.eval()


def convert_torchvision_preset(preset: Any) -> Preprocessing:
    """Convert a torchvision `ImageClassification` preset to timm's preprocessing parameters."""
    crop_size = preset.crop_size[0]
    resize_size = preset.resize_size[0]
    return Preprocessing(
        size=(crop_size, crop_size),
        crop_pct=crop_size / (resize_size + 0.5),  # 0.5 ensures floor(crop_size / crop_pct) == resize_size
        interpolation=preset.interpolation.value,
        mean=preset.mean,
        std=preset.std,
    )
