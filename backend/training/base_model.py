"""Resolves `TrainingOptions.base` to a model factory and its description."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from dynalens.backend.data.preprocessing import Preprocessing
from dynalens.backend.models.architectures import build_architecture
from dynalens.backend.models.checkpoint import build_model
from dynalens.backend.models.graft.replace import graft_in_place
from dynalens.backend.models.metadata import ModelMetadata, attach_model_metadata, create_example_input
from dynalens.backend.models.model_card import CUSTOM_ARCHITECTURE, GraftStep, ModelCard, read_card
from dynalens.backend.models.registry import list_bundled_models
from dynalens.backend.models.user_factory import call_factory, load_any_model, parse_factory_name
from dynalens.backend.training.options import TrainingOptions

DEFAULT_ARCHITECTURE = "mobilenetv2_050"
DEFAULT_PREPROCESSING = Preprocessing(size=(160, 160), crop_mode="squash", crop_pct=1)
DEFAULT_DROP_RATE = 0.2
RELU_GRAFT = GraftStep(variant="relu")  # timm's MobileNetV2 has ReLU6


@dataclass(frozen=True)
class BaseModelSpec:
    title: str
    architecture: str
    create_model: Callable[[], nn.Module]  # returns a new model on each call, with its metadata attached
    grafts: tuple[GraftStep, ...] = ()  # already applied by `build`
    variant: str | None = None  # None if the base does not declare one
    # The user's factory of a custom architecture, which returns it without grafts.
    base_model_factory: Callable[[], nn.Module] | None = None
    is_default_architecture: bool = False  # the bundled models' architecture, trained from scratch


def resolve_base_model(options: TrainingOptions) -> BaseModelSpec:
    name = options.base
    if not name:
        return BaseModelSpec(
            "MobileNetV2 ×0.5",
            DEFAULT_ARCHITECTURE,
            _create_default_model,
            grafts=(RELU_GRAFT,),
            variant="relu",
            is_default_architecture=True,
        )

    factory_name, checkpoint_path = parse_factory_name(name) or (None, Path(name))
    factory = None
    if factory_name:
        factory = partial(call_factory, factory_name)
        if not checkpoint_path:
            return BaseModelSpec(factory_name, CUSTOM_ARCHITECTURE, factory, base_model_factory=factory)

    library, _, model_name = name.partition(":")
    if library in ("timm", "torchvision") and model_name:
        architecture = model_name if library == "timm" else name
        if options.scratch:
            return BaseModelSpec(model_name, architecture, partial(build_architecture, architecture, 1000))
        model = _remove_auxiliary_head(load_any_model(name))
        return BaseModelSpec(model_name, architecture, partial(copy.deepcopy, model))

    model = load_any_model(name)
    assert checkpoint_path is not None
    card: ModelCard = list_bundled_models().get(name) or read_card(checkpoint_path)

    def build_checkpoint_model() -> nn.Module:
        if not options.scratch:
            return copy.deepcopy(model)
        return build_model(card.model_copy(update={"pretrained_base": False}), factory() if factory else None)

    return BaseModelSpec(
        card.title, card.architecture, build_checkpoint_model, card.grafts, card.variant, factory
    )


def _create_default_model() -> nn.Module:
    model: Any = build_architecture(DEFAULT_ARCHITECTURE, 2)
    attach_model_metadata(model, ModelMetadata(DEFAULT_PREPROCESSING))
    graft_in_place(model, RELU_GRAFT, create_example_input(model))
    model.drop_rate = DEFAULT_DROP_RATE
    return model


def _remove_auxiliary_head(model: Any) -> nn.Module:
    """torchvision's Inception has an auxiliary classifier, whose logits it returns in training mode."""
    if getattr(model, "aux_logits", False) and hasattr(model, "AuxLogits"):
        model.aux_logits = False
        model.AuxLogits = None
    return model
