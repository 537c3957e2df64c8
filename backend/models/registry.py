"""The bundled models: every checkpoint in `assets/weights`. This module does not import torch."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from dynalens.assets import WEIGHTS_DIRECTORY

if TYPE_CHECKING:
    from dynalens.backend.models.model_card import ModelCard

DEFAULT_MODEL = "dyrelu_b"


def get_bundled_model_path(name: str) -> Path:
    return WEIGHTS_DIRECTORY / f"{name}.safetensors"


@cache
def list_bundled_models() -> dict[str, "ModelCard"]:
    """Return the model cards by name. Models that need no download come first."""
    # Imported lazily: pydantic would take a third of the run time of `dynalens --help`.
    from dynalens.backend.models.model_card import read_card

    cards = {path.stem: read_card(path) for path in WEIGHTS_DIRECTORY.glob("*.safetensors")}
    return dict(sorted(cards.items(), key=lambda item: (item[1].pretrained_base, item[0])))
