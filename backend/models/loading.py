"""Loads a bundled model, a library model or a checkpoint by name."""

from os import PathLike
from pathlib import Path

from safetensors.torch import load_file
from torch import nn

from dynalens.backend.device import resolve_device
from dynalens.backend.errors import DynalensError
from dynalens.backend.models.checkpoint import load_checkpoint, restore_model
from dynalens.backend.models.pretrained import create_timm_model, create_torchvision_model
from dynalens.backend.models.registry import get_bundled_model_path, list_bundled_models


def load_model(name: str | PathLike[str], *, device: str = "cpu", base: nn.Module | None = None) -> nn.Module:
    """Load a model, downloading its pretrained weights if they are not cached.

    Args:
        name: A name from `dynalens models`, a checkpoint's path, `timm:NAME` or `torchvision:NAME`.
        device: "cpu", "cuda", "cuda:INDEX", "mps", or "auto" for the first usable of CUDA, MPS and the CPU.
        base: For a checkpoint with a custom architecture, a model built by the code that it was trained
            from. It is copied, not modified.

    Returns:
        The model on `device`, in evaluation mode, with its preprocessing and class names attached.

    Raises:
        DynalensError: If `name` is unknown, `device` is unavailable, the download fails, the checkpoint is
            invalid, or a required `base` is missing.
    """
    resolved_device = resolve_device(device)
    library, _, model_name = str(name).partition(":")
    if isinstance(name, str) and name in list_bundled_models():
        model = restore_model(list_bundled_models()[name], load_file(get_bundled_model_path(name)))
    elif library == "timm":
        model = create_timm_model(model_name)
    elif library == "torchvision":
        model = create_torchvision_model(model_name)
    elif Path(name).exists():
        model = load_checkpoint(Path(name), base)
    else:
        raise DynalensError(
            f"There is no model or file {str(name)!r}; pass a name from `dynalens models`, "
            "a checkpoint's path, timm:NAME or torchvision:NAME."
        )
    return model.to(resolved_device).eval()
