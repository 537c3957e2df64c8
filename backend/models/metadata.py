"""A model's input preprocessing and class names."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from timm.data import infer_imagenet_subset
from torch import Tensor, nn

from dynalens.backend.data.class_names import get_imagenet_classes
from dynalens.backend.data.preprocessing import Preprocessing
from dynalens.backend.device import get_reference_parameter

METADATA_ATTRIBUTE = "dynalens_interface"  # stored in users' pickled models, so the value must not change


@dataclass(frozen=True)
class ModelMetadata:
    preprocessing: Preprocessing
    classes: tuple[str, ...] = ()

    def get_label(self, index: int, output_count: int) -> str:
        """Return the class name, or "class INDEX" if `output_count` differs from the number of names."""
        return self.classes[index] if len(self.classes) == output_count else f"class {index}"

    def get_labels(self, output_count: int) -> tuple[str, ...]:
        return tuple(self.get_label(index, output_count) for index in range(output_count))


def attach_model_metadata(model: nn.Module, metadata: ModelMetadata) -> None:
    vars(model)[METADATA_ATTRIBUTE] = metadata


def get_model_metadata(model: nn.Module) -> ModelMetadata:
    """Return the attached metadata, else timm's `pretrained_cfg`, else ImageNet preprocessing alone."""
    if metadata := getattr(model, METADATA_ATTRIBUTE, None):
        return metadata
    if not (config := getattr(model, "pretrained_cfg", None)):
        return ModelMetadata(Preprocessing())
    fields = {key: config[key] for key in Preprocessing.model_fields if key in config}
    return ModelMetadata(Preprocessing(size=config["input_size"][1:], **fields), get_timm_classes(config))


def get_timm_classes(config: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the class names that timm infers from a `pretrained_cfg`, or () if there are none."""
    if label_names := config.get("label_names"):
        return tuple(label_names)
    subset = infer_imagenet_subset(dict(config))
    return tuple(get_imagenet_classes(subset).values()) if subset else ()


def create_example_input(model: nn.Module) -> Tensor:
    """Return seeded (1, 3, H, W) Gaussian noise with the model's input size, device and dtype."""
    input_size = get_model_metadata(model).preprocessing.size
    noise = torch.randn(1, 3, *input_size, generator=torch.Generator().manual_seed(0))
    return noise.to(get_reference_parameter(model))
