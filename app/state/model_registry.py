"""The models that a session can select: the bundled ones, the host's, and those that it has added."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import streamlit as st
from torch import nn

from dynalens.app.server import permissions
from dynalens.app.server.config import read_server_config
from dynalens.app.state.names import make_unique_name
from dynalens.app.state.session_state import ModelSelection, get_session_state
from dynalens.backend import DynalensError, load_model
from dynalens.backend.models.graft.variants import VARIANTS
from dynalens.backend.models.model_card import ModelCard, read_card
from dynalens.backend.models.pretrained import get_pretrained_classes, list_pretrained_models
from dynalens.backend.models.registry import list_bundled_models
from dynalens.backend.models.size_limit import check_parameter_count

# The variants that pages offer to graft, with a description of each one's initial state.
GRAFT_DESCRIPTIONS = {
    "dyrelu_b": "Every curve starts as ReLU, for any photo. Where it replaces another activation, "
    "predictions are wrong until it is trained.",
    "sk": "Both kernels start as the one they replace, so their mix means nothing yet.",
}
MAX_SESSION_MODELS = 20


@dataclass(frozen=True)
class ModelSpec:
    name: str  # the key in URLs and in the shared caches, so it identifies the weights
    title: str
    classes: Sequence[str]  # empty if the classes have no names
    load: Callable[[], nn.Module]  # for a graft, loads its base
    card: ModelCard | None = None
    base: ModelSpec | None = None  # of an untrained graft, whose name is `variant@base`
    variant: str = ""  # of an untrained graft
    nbytes: int = 0  # of an uploaded checkpoint

    @property
    def is_bundled(self) -> bool:
        return self.name in list_bundled_models()


def list_models() -> dict[str, ModelSpec]:
    return list_shared_models() | get_session_state().models


def list_shared_models() -> dict[str, ModelSpec]:
    """The bundled models, and those of `dynalens serve --model`."""
    return _create_shared_specs(read_server_config().model_names)


def list_allowed_library_models() -> list[str]:
    """The library models that this session may load, as `timm:NAME` and `torchvision:NAME`."""
    if permissions.is_local():
        return list(list_pretrained_models())
    return [name for name in read_server_config().model_names if name in list_pretrained_models()]


def select_model_on_all_pages(model_name: str) -> None:
    state = get_session_state()
    state.model_selection = ModelSelection(model_name, state.model_selection.version + 1)


def resolve_library_model(name: str) -> ModelSpec:
    """Look up a typed name, with or without its library prefix. No weights are loaded."""
    allowed_names, name = list_allowed_library_models(), name.strip()
    for full_name in (name, f"timm:{name}", f"torchvision:{name}"):
        if full_name in allowed_names:
            return _make_library_spec(full_name, partial(_load_library_model, full_name))
    if permissions.is_local():
        raise DynalensError(f"Neither timm nor torchvision has a trained network called “{name[:80]}”.")
    raise DynalensError(f"This server's host has not listed “{name[:80]}”.")


def make_untrained_graft(base: ModelSpec, variant: str) -> ModelSpec:
    title = f"Untrained {VARIANTS[variant].label} on {base.title}"
    return ModelSpec(f"{variant}@{base.name}", title, base.classes, base.load, base=base, variant=variant)


def add_linked_model(name: str) -> None:
    """Add the library model or graft that a URL names, if this session may load it."""
    variant, _, base_name = name.rpartition("@")
    if base_name not in list_models() and base_name in list_allowed_library_models():
        add_model(resolve_library_model(base_name))
    if variant in GRAFT_DESCRIPTIONS and base_name in list_models():
        add_model(make_untrained_graft(list_models()[base_name], variant))


def add_model(spec: ModelSpec) -> str:
    """Add `spec` and return its name. Over a limit, the oldest models are evicted with their grafts."""
    if spec.name in list_models():
        return spec.name
    state = get_session_state()
    models, max_bytes = state.models, permissions.get_upload_limit_megabytes() * 2**20
    models[spec.name] = _deduplicate_title(spec, list_models())
    while len(models) > MAX_SESSION_MODELS or sum(model.nbytes for model in models.values()) > max_bytes:
        candidates = [model for model in models.values() if model is not spec.base]
        is_count_exceeded = len(models) > MAX_SESSION_MODELS
        oldest = next(model for model in candidates if is_count_exceeded or model.nbytes)
        for model in candidates:
            if oldest is model or oldest is model.base:
                del models[model.name]
        st.toast("Your list of networks was full, so the oldest one left it.")
    state.session.retained_bytes_by_kind["checkpoints"] = sum(model.nbytes for model in models.values())
    return spec.name


@contextmanager
def redact_path(path: Path, title: str) -> Iterator[None]:
    """Replace the server's `path` with `title` in error messages."""
    try:
        yield
    except DynalensError as error:
        raise DynalensError(str(error).replace(str(path), path.name).replace(path.name, title)) from error


@cache
def _create_shared_specs(host_model_names: tuple[str, ...]) -> dict[str, ModelSpec]:
    specs = {
        name: ModelSpec(name, card.title, card.classes, partial(load_model, name), card)
        for name, card in list_bundled_models().items()
    }
    for name in dict.fromkeys(host_model_names):
        if name in list_pretrained_models():
            specs[name] = _make_library_spec(name, partial(load_model, name))
        elif name not in list_bundled_models():
            path = Path(name)
            try:
                card = read_card(path)
            except DynalensError as error:
                logging.getLogger("dynalens").warning("%s is not offered: %s", name, error)
                continue
            public_name = make_unique_name(f"host:{path.stem.replace('@', '-')}", specs)
            spec = ModelSpec(public_name, path.stem, card.classes, partial(_load_host_checkpoint, path), card)
            specs[public_name] = _deduplicate_title(spec, specs)
    return specs


def _make_library_spec(name: str, load: Callable[[], nn.Module]) -> ModelSpec:
    return ModelSpec(name, name, get_pretrained_classes(name), load)


def _deduplicate_title(spec: ModelSpec, existing_specs: dict[str, ModelSpec]) -> ModelSpec:
    """A selectbox identifies its options by their titles."""
    title = make_unique_name(spec.title, {existing.title for existing in existing_specs.values()})
    return replace(spec, title=title, card=spec.card and spec.card.model_copy(update={"title": title}))


def _load_library_model(name: str) -> nn.Module:
    check_parameter_count(name, name.removeprefix("timm:"), len(get_pretrained_classes(name)))
    return load_model(name)


def _load_host_checkpoint(path: Path) -> nn.Module:
    with redact_path(path, path.name):
        read_card(path)  # raises if the file was deleted after the server started
        return load_model(path)
