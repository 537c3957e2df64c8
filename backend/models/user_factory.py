"""Builds a model from a `package.module:factory` name. This executes user code, so only the CLI uses it."""

import pkgutil
import re
import sys
from pathlib import Path

from pydantic import ValidationError
from torch import nn

from dynalens.backend.data.preprocessing import Preprocessing
from dynalens.backend.device import resolve_device
from dynalens.backend.errors import DynalensError
from dynalens.backend.models.architectures import require_image_input
from dynalens.backend.models.checkpoint import load_checkpoint
from dynalens.backend.models.loading import load_model
from dynalens.backend.models.metadata import ModelMetadata, attach_model_metadata, get_model_metadata
from dynalens.backend.schema import format_validation_error

_FACTORY_PATTERN = re.compile(r"(?!timm:|torchvision:)(?P<factory>[\w.]+:[\w.]+)(?:@(?P<checkpoint>.+))?")


def parse_factory_name(name: str) -> tuple[str, Path | None] | None:
    """Split `package.module:factory[@FILE]` into factory name and checkpoint path; None for other names."""
    if Path(name).exists() or not (match := _FACTORY_PATTERN.fullmatch(name)):
        return None
    checkpoint_path = Path(match["checkpoint"]) if match["checkpoint"] else None
    return match["factory"], checkpoint_path


def call_factory(name: str) -> nn.Module:
    """The model's optional `classes` and `preprocessing` attributes have the `ModelCard` fields' format."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # a console script's sys.path lacks the working directory
    try:
        model = pkgutil.resolve_name(name)()
    except Exception as error:
        raise DynalensError(f"{name} could not build a model: {type(error).__name__}: {error}") from error
    if not isinstance(model, nn.Module):
        raise DynalensError(f"{name} must return a torch.nn.Module, got {type(model).__name__}.")
    defaults = get_model_metadata(model)
    try:
        preprocessing = Preprocessing.model_validate(getattr(model, "preprocessing", defaults.preprocessing))
    except ValidationError as error:
        raise DynalensError(
            f"{name} states an invalid {format_validation_error(error, 'preprocessing')}."
        ) from None
    classes = getattr(model, "classes", None)
    class_names = tuple(map(str, classes)) if isinstance(classes, list | tuple) else defaults.classes
    attach_model_metadata(model, ModelMetadata(preprocessing, class_names))
    return model.eval()


def load_any_model(name: str, *, device: str = "cpu") -> nn.Module:
    """Like `load_model`, but also accepts `package.module:factory`, with `@FILE` to load a checkpoint."""
    if not (parsed_name := parse_factory_name(name)):
        return load_model(name, device=device)
    factory_name, checkpoint_path = parsed_name
    resolved_device = resolve_device(device)
    model = call_factory(factory_name)
    if checkpoint_path:
        model = load_checkpoint(checkpoint_path, model)
    model = model.to(resolved_device)
    require_image_input(model)
    return model
