"""Validates an uploaded or newly trained checkpoint, and adds it to the session's models."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch
from torch import nn

from dynalens.app.server import permissions
from dynalens.app.state.model_registry import (
    ModelSpec,
    add_model,
    list_allowed_library_models,
    list_shared_models,
    redact_path,
)
from dynalens.app.state.query_encoding import UPLOAD
from dynalens.backend import DynalensError, load_model
from dynalens.backend.models.metadata import create_example_input
from dynalens.backend.models.model_card import CUSTOM_ARCHITECTURE, ModelCard, read_card
from dynalens.backend.models.pretrained import resolve_pretrained_tag
from dynalens.backend.models.size_limit import check_parameter_count

MAX_INPUT_SIZE = 640  # in pixels; it determines the size of the model's traces
MAX_TITLE_LENGTH = 60


def add_checkpoint(title: str, data: bytes) -> str:
    """Add the checkpoint if it passes the limits and one forward pass, and return its model name."""
    title = " ".join(title.split())[:MAX_TITLE_LENGTH] or "Checkpoint"
    max_megabytes = permissions.get_upload_limit_megabytes()
    if len(data) > max_megabytes * 2**20:
        raise DynalensError(f"{title} is larger than the limit of {max_megabytes:,} MB.")
    with _write_temporary_checkpoint(title, data) as path:
        card = read_card(path)
        try:
            _validate_card(card, title)
            model = load_model(path)
            with torch.no_grad():
                model(create_example_input(model))
        except (RuntimeError, AssertionError, ValueError, TypeError) as error:
            raise DynalensError(f"The network that {title} describes cannot be built and run.") from error
    name = f"{UPLOAD}:{hashlib.sha256(data).hexdigest()[:32]}"
    load = partial(_load_checkpoint_bytes, title, data)
    return add_model(ModelSpec(name, title, card.classes, load, card, nbytes=len(data)))


def _validate_card(card: ModelCard, title: str) -> None:
    """Check the limits without allocating or downloading weights: a small file can describe a huge model."""
    if card.pretrained_base and not permissions.is_local() and not _is_allowed_base(card.architecture):
        raise DynalensError(
            f"{title} needs {card.architecture} from the model hub, and the host has not listed it."
        )
    if max(card.preprocessing.size) > MAX_INPUT_SIZE:
        raise DynalensError(
            f"{title} has an input size of {max(card.preprocessing.size)} pixels, "
            f"above the app's limit of {MAX_INPUT_SIZE} pixels."
        )
    if card.architecture != CUSTOM_ARCHITECTURE:  # `load_model` rejects a custom architecture
        check_parameter_count(title, card.architecture, len(card.classes))


def _is_allowed_base(architecture: str) -> bool:
    cards = [spec.card for spec in list_shared_models().values() if spec.card]
    base_names = [f"timm:{card.architecture}" for card in cards if card.pretrained_base]
    allowed_names = set(map(resolve_pretrained_tag, [*list_allowed_library_models(), *base_names]))
    return resolve_pretrained_tag(f"timm:{architecture}") in allowed_names


def _load_checkpoint_bytes(title: str, data: bytes) -> nn.Module:
    with _write_temporary_checkpoint(title, data) as path:
        return load_model(path)


@contextmanager
def _write_temporary_checkpoint(title: str, data: bytes) -> Iterator[Path]:
    """safetensors reads metadata only from a file."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "checkpoint.safetensors")
        path.write_bytes(data)
        with redact_path(path, title):
            yield path
